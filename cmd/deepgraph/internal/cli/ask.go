package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// decide asks about all that is waiting, so that the calls then run in
// parallel. A person may take hours, so the database is closed meanwhile. It is
// open again if there is a way to go on, which is when there are answers or the
// thread has come due. Otherwise decide returns nil.
func (r *runner) decide(ctx context.Context, p *display.Prompter, snap *graph.Snapshot) (*start, error) {
	var requests []display.Request
	for _, in := range snap.Interrupts {
		if a, ok := agent.ApprovalOf(in); ok && !r.later[in.ID] {
			requests = append(requests, display.Request{Approval: a, Replaces: r.replaced(ctx, in, a)})
		}
	}
	r.store.close()
	replies, err := r.ask(ctx, p, snap, requests, agent.Questions(snap))
	if errors.Is(err, display.ErrQuit) {
		return nil, nil
	}
	if err != nil || len(replies) == 0 && !threads.Overdue(snap.Due()) {
		return nil, err
	}
	replies = r.dropExpired(snap, replies)
	if err := r.reopen(ctx, snap, replies); err != nil {
		r.reportLost(replies)
		return nil, err
	}
	answers, err := threads.Answers(snap, r.dropExpired(snap, replies)...) // The file may have been long in opening.
	if err != nil {
		return nil, err
	}
	return new(resumeWith(snap, answers)), nil
}

// dropExpired leaves out the replies whose deadline has come, so that they cost none of the others.
func (r *runner) dropExpired(snap *graph.Snapshot, replies []threads.Reply) []threads.Reply {
	for _, a := range agent.Approvals(snap) {
		i := slices.IndexFunc(replies, func(reply threads.Reply) bool { return reply.ID == a.ID })
		if i >= 0 && threads.Overdue(a.Deadline) {
			r.log.Block("! ", fmt.Sprintf("Approval %s (%s) expired at %s, so the decision did not take effect.", a.ID, a.Tool, localTime(a.Deadline)))
			replies = slices.Delete(replies, i, i+1)
		}
	}
	for _, q := range agent.Questions(snap) {
		i := slices.IndexFunc(replies, func(reply threads.Reply) bool { return reply.ID == q.ID })
		if i >= 0 && threads.Overdue(q.Deadline) {
			r.log.Block("! ", fmt.Sprintf("Question %s expired at %s, so the answer did not take effect.", q.ID, localTime(q.Deadline)))
			replies = slices.Delete(replies, i, i+1)
		}
	}
	return replies
}

// ask collects answers, and then decisions. If the person quits part-way, none of them counts.
func (r *runner) ask(ctx context.Context, p *display.Prompter, snap *graph.Snapshot, requests []display.Request, questions []agent.Question) ([]threads.Reply, error) {
	// Each reply is checked as it is given, so that a bad one costs none of the others.
	check := func(reply threads.Reply) error {
		_, err := threads.Answers(snap, reply)
		if errors.Is(err, graph.ErrExpired) {
			return nil // No other reply would do better, and dropExpired reports it.
		}
		if bad, ok := errors.AsType[*threads.ReplyError](err); ok {
			return errors.New(bad.Problem)
		}
		return err
	}
	var prompts []prompt
	for _, q := range questions {
		prompts = append(prompts, prompt{q.ID, q.Deadline, func() (threads.Reply, error) { return p.Answer(ctx, q, check) }})
	}
	always := map[string]bool{} // It has the scopes that have just been allowed.
	for _, request := range requests {
		prompts = append(prompts, prompt{request.ID, request.Deadline, func() (threads.Reply, error) {
			if always[request.Scope] {
				r.log.Request(request)
				r.log.Printf("That is always allowed too.")
				return threads.Reply{ID: request.ID, Decision: agent.Approve, Always: true}, nil
			}
			reply, err := p.Ask(ctx, request, check)
			always[request.Scope] = err == nil && reply.Always
			return reply, err
		}})
	}
	return r.collect(prompts)
}

// A prompt gets the person's reply to one interrupt.
type prompt struct {
	id       string
	deadline time.Time
	ask      func() (threads.Reply, error)
}

func (r *runner) collect(prompts []prompt) ([]threads.Reply, error) {
	var replies []threads.Reply
	for _, next := range prompts {
		if r.later[next.id] || threads.Overdue(next.deadline) {
			continue
		}
		reply, err := next.ask()
		switch {
		case err == nil:
			replies = append(replies, reply)
		case errors.Is(err, display.ErrLater):
			r.later[next.id] = true
		case errors.Is(err, display.ErrQuit):
			r.reportLost(replies)
			return nil, err
		default:
			return nil, fmt.Errorf("asking on the terminal: %w", err)
		}
	}
	return replies, nil
}

func (r *runner) reportLost(replies []threads.Reply) {
	if len(replies) > 0 {
		r.log.Printf("The %s just made did not take effect.", count(len(replies), "decision"))
	}
}

// reopen opens the database, and checks that the calls that were decided are
// still waiting as they were shown.
func (r *runner) reopen(ctx context.Context, shown *graph.Snapshot, replies []threads.Reply) error {
	s, err := r.awaitStore(ctx)
	if err != nil {
		return err
	}
	r.store = s
	now, err := s.State(ctx, graph.Options{Thread: r.thread})
	if err != nil {
		return err
	}
	for _, reply := range replies {
		before, _ := threads.Waiting(shown, reply.ID) // The reply was checked against it.
		after, err := threads.Waiting(now, reply.ID)
		if err != nil || !bytes.Equal(before[0].Value, after[0].Value) {
			approval, ok := agent.ApprovalOf(before[0])
			if !ok {
				return fmt.Errorf("question %s has been answered or dropped elsewhere", reply.ID)
			}
			return fmt.Errorf("approval %s (%s) has been answered or dropped elsewhere", reply.ID, approval.Tool)
		}
	}
	return nil
}

// replaced returns the text that a write_file would replace, if there is any.
func (r *runner) replaced(ctx context.Context, in graph.Interrupt, a agent.Approval) *string {
	var args struct {
		Path string `json:"file_path"`
	}
	err := json.Unmarshal(a.Args, &args)
	if err != nil || a.Tool != "write_file" {
		return nil
	}
	if route, key, ok := r.agent.Stored(args.Path); ok {
		return r.storedText(ctx, route, key)
	}
	backend := r.agent.Disk
	if backend != nil {
		text, err := files.ReadText(ctx, backend, args.Path, 0)
		if err != nil {
			return nil
		}
		return &text
	}
	snap, err := r.store.State(ctx, graph.Options{Thread: r.thread, Namespace: in.Namespace})
	if err != nil {
		return nil
	}
	content, ok := files.Channel.Get(snap, path.Join("/", args.Path))
	if !ok {
		return nil
	}
	return new(string(content))
}

// storedText returns a file of the store as the thread's run finds it, if it is there.
func (r *runner) storedText(ctx context.Context, route agentfile.Route, key string) *string {
	snap, err := r.store.State(ctx, graph.Options{Thread: r.thread})
	if err != nil {
		return nil
	}
	item, err := route.Space().In(r.store.Saver).For(snap.Run.Principal).Get(ctx, key)
	if err != nil {
		return nil
	}
	return new(string(item.Value))
}
