package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// fileKey is the thread metadata that holds the agent file's absolute path.
const fileKey = "agent_file"

var errInterrupted = errors.New("interrupted")

// A start is how a call of the graph begins.
type start struct {
	input   graph.Input
	abandon bool
	pending []agent.Approval // before it
	waiting []agent.Approval // those that input leaves unanswered
}

// interruptible returns a context that a signal ends. Until stop is called no
// signal ends the process, so that servers are never left behind.
func interruptible(ctx context.Context) (_ context.Context, stop func()) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func (a *app) openAgent(ctx context.Context, purpose agentfile.Purpose) (*agentfile.Agent, error) {
	file, err := agentfile.Load(a.file)
	if err != nil {
		return nil, err
	}
	opened, err := file.Open(ctx, agentfile.Options{Purpose: purpose, Providers: a.Providers, Private: a.storeFiles()})
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	return opened, err
}

// execute runs the file's agent on a thread, from where plan says, and reports
// how that ended.
func (a *app) execute(ctx context.Context, thread string, how access, plan func(context.Context, *store) (start, error)) error {
	snap, err := a.advance(ctx, thread, how, plan)
	if snap == nil {
		return err
	}
	return a.report(snap, err)
}

// advance returns a snapshot if the run began. By then it has let go of the
// database, the servers and the signals.
func (a *app) advance(ctx context.Context, thread string, how access, plan func(context.Context, *store) (start, error)) (*graph.Snapshot, error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	slog.SetDefault(slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{ReplaceAttr: dropTime})))

	opened, err := a.openAgent(ctx, agentfile.Run)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	s, err := a.openStore(how)
	if err != nil {
		return nil, err
	}
	defer s.close()
	next, err := plan(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := a.refuseStrangers(opened, next.pending); err != nil {
		return nil, err
	}
	g, err := opened.Graph(s.Saver)
	if err != nil {
		return nil, err
	}

	r := runner{app: a, graph: g, store: s, backend: opened.Config.Backend, thread: thread, later: map[string]bool{}}
	a.log.Printf("Thread %s", display.Line(thread))
	snap, err := r.converse(ctx, next)
	switch {
	case err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()):
		err = errInterrupted
	case snap != nil:
	case errors.Is(err, graph.ErrAnswer):
		err = refusal{err}
	case errors.Is(err, graph.ErrChanged):
		err = refusef("%s does not describe the agent that this thread needs: %w", a.file, err)
	}
	return snap, err
}

// refuseStrangers keeps a decision from being spent on an agent that could not
// carry it out, as when the thread was started with another file.
func (a *app) refuseStrangers(opened *agentfile.Agent, pending []agent.Approval) error {
	for _, p := range pending {
		if !slices.ContainsFunc(opened.Outlines, func(o deepagent.Outline) bool { return o.Name == p.Agent && slices.Contains(o.Tools, p.Tool) }) {
			return refusef("an approval is waiting for the tool %q of the agent %q, which %s does not have: "+
				"name the thread's own file with -f, or drop the work with run --abandon", p.Tool, p.Agent, a.file)
		}
	}
	return nil
}

func dropTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}

// A runner takes a thread as far as it can go.
type runner struct {
	*app
	graph   *graph.Graph
	store   *store
	backend files.Backend // nil if the files are in the thread
	thread  string
	later   map[string]bool // approvals not to ask about again
}

// converse runs the graph, and on a terminal answers its pauses.
func (r *runner) converse(ctx context.Context, next start) (*graph.Snapshot, error) {
	snap, err := r.stream(ctx, next)
	prompter := display.NewPrompter(r.Stdin, r.log)
	for prompter != nil && !r.json && err == nil && snap.Status == checkpoint.Paused {
		r.prompted = true
		var answers []graph.Answer
		if answers, err = r.ask(ctx, prompter, snap); len(answers) == 0 {
			break
		}
		var after *graph.Snapshot
		if after, err = r.stream(ctx, resumeWith(agent.Approvals(snap), answers)); after != nil {
			snap = after
		}
	}
	return snap, err
}

func (r *runner) stream(ctx context.Context, from start) (snap *graph.Snapshot, err error) {
	file, err := filepath.Abs(r.file)
	if err != nil {
		return nil, err
	}
	opts := graph.Options{Thread: r.thread, Abandon: from.abandon, Events: display.Events, Metadata: map[string]string{fileKey: file}}
	progress := r.log.Progress(from.waiting)
	defer progress.Close()
	for e, runErr := range r.graph.Stream(ctx, from.input, opts) {
		if progress.Event(e); e.Kind == graph.EventEnd {
			snap, err = e.State, runErr
		}
	}
	return snap, err
}

// ask collects decisions on all that is waiting, so that the calls then run in
// parallel. If the person quits part-way, none of them counts.
func (r *runner) ask(ctx context.Context, p *display.Prompter, snap *graph.Snapshot) (answers []graph.Answer, _ error) {
	for _, in := range snap.Interrupts {
		approval, ok := agent.ApprovalOf(in)
		if !ok || r.later[in.ID] {
			continue
		}
		request := display.Request{Approval: approval, Replaces: r.replaced(ctx, in, approval)}
		answer, err := p.Ask(ctx, request, func(answer graph.Answer) error {
			// The resume would refuse it too, but with the other answers.
			return tool.FromSchema("answer", "An answer.", in.Schema, unused).Validate(string(answer.Value))
		})
		switch {
		case err == nil:
			answers = append(answers, answer)
		case errors.Is(err, display.ErrLater):
			r.later[in.ID] = true
		case errors.Is(err, display.ErrQuit):
			if len(answers) > 0 {
				r.log.Printf("The %s just made did not take effect.", count(len(answers), "decision"))
			}
			return nil, nil
		default:
			return nil, fmt.Errorf("asking for approval: %w", err)
		}
	}
	return answers, nil
}

func unused(context.Context, json.RawMessage) (tool.Result, error) {
	return tool.Result{}, errors.ErrUnsupported
}

// replaced returns the text that a write_file would replace, if there is any.
func (r *runner) replaced(ctx context.Context, in graph.Interrupt, a agent.Approval) *string {
	var args struct {
		Path string `json:"file_path"`
	}
	if a.Tool != "write_file" || json.Unmarshal(a.Args, &args) != nil {
		return nil
	}
	if r.backend != nil {
		if text, err := files.ReadText(ctx, r.backend, args.Path, 0); err == nil {
			return &text
		}
	} else if snap, err := r.store.State(ctx, graph.Options{Thread: r.thread, Namespace: in.Namespace}); err == nil {
		if content, ok := files.Channel.Get(snap, path.Join("/", args.Path)); ok {
			return new(string(content))
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
