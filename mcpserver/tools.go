package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
)

// These keys of a thread's metadata are stored.
const (
	toolKey = "mcp_tool" // It names the tool that started the thread.
	taskKey = "mcp_task" // It has the start of the latest task.

	// cutKey has the checkpoint that the thread was at when its caller ended its background
	// tasks. What it had answered there is not the result.
	cutKey = "mcp_cancelled_at"
)

const (
	maxTask    = 4 << 20
	maxExcerpt = 200
	maxListed  = 20

	// poll is how often a call looks at a task whose run it cannot wait for.
	poll = 250 * time.Millisecond

	// stopTime bounds the stopping of a task.
	stopTime = 10 * time.Second
)

type startArgs struct {
	Task   string `json:"task" jsonschema:"The whole task: the goal, the facts that it needs, and what to report"`
	Thread string `json:"thread,omitempty" jsonschema:"The thread of a finished task, to go on with its conversation. Leave it out for a new task"`
}

type resultArgs struct {
	Thread string `json:"thread,omitempty" jsonschema:"The task's thread. Leave it out to list your latest tasks"`
}

type cancelArgs struct {
	Thread string `json:"thread" jsonschema:"The task's thread"`
}

// principalOf returns whom the thread service acts for. Only an admin may have no name, so
// it is [served.find] that keeps such a caller from other threads.
func principalOf(caller string) threads.Principal {
	if caller == "" {
		return threads.Principal{Role: agent.RoleAdmin}
	}
	return threads.Principal{Name: caller, Role: agent.RoleUser}
}

// find returns a thread that the caller started with this tool. Any other is missing to them.
func (s *served) find(ctx context.Context, caller, id string) (*threads.Thread, error) {
	t, err := s.service.Get(ctx, id)
	if errors.Is(err, checkpoint.ErrNotFound) || err == nil && !s.startedBy(caller, t) {
		return nil, fmt.Errorf("you have given %s no task with the thread %.100q", s.Name, id)
	}
	return t, err
}

func (s *served) startedBy(caller string, t *threads.Thread) bool {
	return t.Head.Metadata[toolKey] == s.Name && t.Head.Metadata[checkpoint.OwnerKey] == caller
}

func (s *served) start(ctx context.Context, caller string, args startArgs) (reply, error) {
	switch {
	case strings.TrimSpace(args.Task) == "":
		return reply{}, errors.New("the task is empty: say what is to be done")
	case len(args.Task) > maxTask:
		return reply{}, fmt.Errorf("a task may be at most %d MiB", maxTask>>20)
	}
	excerpt := strings.ReplaceAll(text.Truncate(args.Task, maxExcerpt), "\x00", "") // PostgreSQL takes no NUL.
	req := queue.Request{
		Graph: s.Graph, Input: agent.Ask(args.Task), IfBusy: queue.Reject, MustExist: args.Thread != "",
		Options: graph.Options{Thread: args.Thread, Metadata: map[string]string{toolKey: s.Name, taskKey: excerpt}},
	}
	if args.Thread == "" {
		req.Options.Thread = uuid.NewString()
	} else {
		err := s.checkFinished(ctx, caller, args.Thread)
		if err != nil {
			return reply{}, err
		}
	}
	// A cancellation must not leave it unknown whether there is a run to stop.
	run, err := s.service.Submit(context.WithoutCancel(ctx), req)
	if err != nil {
		return reply{}, err
	}
	r, err := s.await(ctx, run.Thread)
	if withdrawn(ctx) {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
		defer cancel()
		return reply{}, errors.Join(ctx.Err(), s.end(stopping, run.Thread))
	}
	if err != nil {
		return reply{}, fmt.Errorf("the task has started in thread %q, but cannot be read now: ask %s later: %w", run.Thread, s.Name+resultSuffix, err)
	}
	return r, nil
}

// withdrawn reports whether the client has cancelled a call. When a connection ends, the
// SDK gives the context another cause, and the task goes on.
func withdrawn(ctx context.Context) bool {
	return context.Cause(ctx) == context.Canceled //nolint:errorlint // A wrapped one is such another cause.
}

// checkFinished keeps a follow-up from dropping unfinished work, or from waiting unseen behind it.
func (s *served) checkFinished(ctx context.Context, caller, id string) error {
	t, err := s.find(ctx, caller, id)
	if err != nil {
		return err
	}
	snap, err := t.State(ctx, "")
	if err != nil {
		return err
	}
	if len(t.Open) > 0 || snap != nil && len(snap.Tasks) > 0 {
		return fmt.Errorf("thread %q has an unfinished task, and was not given this one: see how it stands with %s, or end it with %s",
			id, s.Name+resultSuffix, s.Name+cancelSuffix)
	}
	return nil
}

func (s *served) result(ctx context.Context, caller string, args resultArgs) (reply, error) {
	if args.Thread == "" {
		return s.list(ctx, caller)
	}
	_, err := s.find(ctx, caller, args.Thread)
	if err != nil {
		return reply{}, err
	}
	return s.await(ctx, args.Thread)
}

// list returns the caller's latest tasks.
func (s *served) list(ctx context.Context, caller string) (reply, error) {
	if caller == "" {
		return reply{}, errors.New("this server does not know its callers by name, so it lists no tasks: give the thread")
	}
	var r reply
	for head, err := range s.service.Heads(ctx, checkpoint.Query{Metadata: map[string]string{toolKey: s.Name}}) {
		if err != nil {
			return reply{}, err
		}
		r.Tasks = append(r.Tasks, listedTask{Thread: head.ID, Task: head.Metadata[taskKey], Started: timestamp(head.Created)})
		if len(r.Tasks) == maxListed {
			break
		}
	}
	if len(r.Tasks) == 0 {
		r.Detail = "You have given no tasks."
	}
	return r, nil
}

// await returns how a task stands once it needs a person or has ended, or has been waited
// for long enough.
func (s *served) await(ctx context.Context, id string) (reply, error) {
	deadline := time.Now().Add(s.Wait)
	for {
		family, err := s.service.Family(ctx, id)
		if err != nil {
			return reply{}, err
		}
		r, err := s.describe(ctx, family)
		if err != nil || r.Status != working || r.idleUntil.After(deadline) || !time.Now().Before(deadline) {
			return r, err
		}
		select {
		case <-s.draining:
			return r, nil
		default:
		}
		s.rest(ctx, family.Parent)
		if ctx.Err() != nil {
			return reply{}, ctx.Err()
		}
	}
}

// rest waits a moment, or until the thread's run ends.
func (s *served) rest(ctx context.Context, t *threads.Thread) {
	briefly, cancel := context.WithTimeout(ctx, poll)
	defer cancel()
	run, running := t.Current()
	if running {
		_, _ = s.service.Wait(briefly, run) // The thread is read again.
		return
	}
	<-briefly.Done()
}

func (s *served) cancel(ctx context.Context, caller string, args cancelArgs) (reply, error) {
	_, err := s.find(ctx, caller, args.Thread)
	if err != nil {
		return reply{}, err
	}
	stopping, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	err = s.end(stopping, args.Thread)
	if err != nil {
		return reply{}, fmt.Errorf("the task has yet to end, so cancel it again: %w", err)
	}
	return s.await(ctx, args.Thread)
}

// end stops a thread and its background tasks, and drops their unfinished work, so that no
// one approves what the caller no longer wants. A task's end can wake its parent, so it goes
// round until all are at rest.
func (s *served) end(ctx context.Context, id string) error {
	endedATask := false
	for {
		family, err := s.service.Family(ctx, id)
		if err != nil {
			return err
		}
		changed := false
		for _, t := range membersOf(family) {
			had, err := s.endOne(ctx, t)
			// Someone else may just have answered the thread, or resumed it.
			if err != nil && !errors.Is(err, queue.ErrBusy) && !errors.Is(err, checkpoint.ErrClaimed) {
				return err
			}
			changed = changed || had
			endedATask = endedATask || had && t != family.Parent
		}
		if family.Settled && !changed {
			if endedATask {
				return s.markCut(ctx, family.Parent)
			}
			return nil
		}
		err = backoff.Sleep(ctx, poll/10)
		if err != nil {
			return err
		}
	}
}

func (s *served) markCut(ctx context.Context, t *threads.Thread) error {
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil {
		return err
	}
	return s.service.MergeMetadata(ctx, t.Head.ID, map[string]string{cutKey: checkpointOf(snap)})
}

func checkpointOf(snap *graph.Snapshot) string { return strconv.FormatUint(snap.Checkpoint, 10) }

// endOne stops a thread's runs or, if it has none, drops its unfinished work. It reports
// whether there was either.
func (s *served) endOne(ctx context.Context, t *threads.Thread) (had bool, err error) {
	if len(t.Open) > 0 {
		return true, s.service.Stop(ctx, t.Open, threads.StopOptions{Wait: true})
	}
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil || len(snap.Tasks) == 0 {
		return false, err
	}
	name, err := t.GraphName(ctx)
	if err != nil {
		return true, err
	}
	g := s.service.Graph(name)
	if g == nil {
		return true, fmt.Errorf("thread %q belongs to the graph %q, which this server lacks", t.Head.ID, name)
	}
	// A user may not edit a thread that waits for a reviewer, or a background task. Ending
	// one's step runs nothing, so it is done as an admin.
	_, err = t.Update(threads.WithPrincipal(ctx, principalOf("")), g, threads.Edit{AsNode: graph.End})
	return true, err
}

func membersOf(family *threads.Family) []*threads.Thread {
	return slices.Concat([]*threads.Thread{family.Parent}, family.Tasks)
}
