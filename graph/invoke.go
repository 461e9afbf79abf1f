package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/state"
)

// An Input says how a call starts. The zero Input starts a new run from
// [Start] and writes nothing.
type Input struct {
	mode    inputMode
	updates []state.Update
	answers []Answer
	targets []Target
}

type inputMode uint8

const (
	newRun inputMode = iota
	resume
	replay
)

// With starts a new run from [Start], after writing updates to the thread's
// state.
//
// For a child run, updates are its arguments: a channel that they write starts
// empty instead of with the parent's value, and is not handed back.
func With(updates ...state.Update) Input { return Input{updates: updates} }

// Resume continues a thread's unfinished work, answering any subset of its
// interrupts. With no answers it continues after a crash, failure, drain or
// breakpoint. If one answer is invalid, nothing changes.
//
// On a finished thread it runs nothing and returns the final state, so it is
// safe to call after a crash that may have come too late to matter.
func Resume(answers ...Answer) Input { return Input{mode: resume, answers: answers} }

// Replay runs again from [Options.Checkpoint], on a new branch that becomes
// the thread's newest. Results and answers after that point are forgotten, and
// the old branch stays in the history.
func Replay() Input { return Input{mode: replay} }

// With returns the input with more updates, which are written before anything runs.
func (in Input) With(updates ...state.Update) Input {
	in.updates = slices.Concat(in.updates, updates)
	return in
}

// And returns the input with more targets, which run in its first step. If that
// step is already planned, their writes apply after those of its tasks.
func (in Input) And(targets ...Target) Input {
	in.targets = slices.Concat(in.targets, targets)
	return in
}

// Answers returns the answers that were given to [Resume].
func (in Input) Answers() []Answer { return slices.Clone(in.answers) }

// Options say where and how one call runs.
type Options struct {
	// Thread is where the run is saved: up to 256 bytes of text. It is
	// required with a checkpointer. Inside a node, leave it empty to run as a
	// child; setting it starts an independent run.
	Thread string

	// Namespace and Checkpoint address a point in the thread's history; see
	// [Snapshot.At]. Empty means the outermost graph, and 0 its newest.
	Namespace  string
	Checkpoint uint64

	// Abandon lets new input drop the thread's unfinished work. The writes of
	// finished tasks are kept.
	Abandon bool

	// Key tells apart the child runs of one task, so that each finds its own
	// checkpoints when the task restarts. The default is the graph's name. A
	// child that has started continues, and does not read its input again.
	Key string

	// Name replaces the graph's name for this run, in [Task.Graph],
	// [Snapshot.Usage] and traces.
	Name string

	// These replace the graph's [Config] when set. Labels are added to it.
	StepLimit, Concurrency  int
	Budget                  Budget
	PauseBefore, PauseAfter []string
	Labels                  map[string]string

	// Events selects what [Graph.Stream] yields. Zero means everything.
	Events EventKind

	// The rest apply to the outermost run, and children follow it.

	// Durability says when the run waits for the checkpointer.
	Durability Durability

	// Drain, once closed, stops the run and its children at their next step
	// boundary with [ErrDrained]. It cancels nothing.
	Drain <-chan struct{}

	// Metadata is merged into the thread's; see [checkpoint.Query].
	Metadata map[string]string

	// Claim, if set, is a claim on Thread that the caller holds and will
	// release, such as a takeover. Otherwise the call takes a plain one.
	Claim checkpoint.Claim

	// Tracer, if set, is told of each run, task and model call.
	Tracer Tracer
}

// Durability says when a run waits for its checkpointer. Every mode stores
// the same history, and stores it all before the call returns.
type Durability uint8

const (
	// Sync saves each result before anything depends on it or hears of it.
	Sync Durability = iota
	// Async saves in the background. A kill may lose the latest steps, which
	// then run again.
	Async
	// Exit saves when the call ends. A kill loses the call.
	Exit
)

// Invoke runs the graph until it finishes, pauses or fails, and returns the
// state that it reached. A pause is not an error: the snapshot's Status is
// [checkpoint.Paused]. Once the run has begun, the snapshot comes with any
// error. Cancelling ctx cancels every task and waits for them.
//
// Called with a node's context, it runs the graph as that task's child, and a
// pause is [ErrPaused].
func (g *Graph) Invoke(ctx context.Context, in Input, opts Options) (*Snapshot, error) {
	return g.invoke(ctx, &in, &opts, nil)
}

func (g *Graph) invoke(ctx context.Context, in *Input, opts *Options, events *stream) (snap *Snapshot, err error) {
	if err := g.checkSettings(opts.StepLimit, opts.Concurrency, opts.Budget, opts.PauseBefore, opts.PauseAfter); err != nil {
		return nil, err
	}
	t := TaskFrom(ctx)
	if t != nil && opts.Thread == "" {
		return t.runChild(ctx, g, in, opts, events)
	}
	s, err := g.openSession(ctx, opts)
	if err != nil {
		if t != nil && t.Thread() == opts.Thread {
			err = fmt.Errorf("to run graph %q as a child, leave Options.Thread empty: %w", g.name, err)
		}
		return nil, err
	}
	defer s.release(ctx)
	r := s.newRun(g)
	if err := r.configure(nil, opts, events); err != nil {
		return nil, err
	}
	if err := r.begin(ctx, in, opts); err != nil {
		return nil, s.wrap(err)
	}
	return r.end(ctx, r.loop(ctx))
}

// begin brings the outermost run to its first step. If it fails, it has
// stored nothing.
func (r *run) begin(ctx context.Context, in *Input, opts *Options) error {
	s := r.session
	switch {
	case ctx.Err() != nil:
		return cancelled(ctx)
	case !s.saved() && (in.mode != newRun || opts.Checkpoint != 0):
		return fmt.Errorf("nothing to continue from: %w", ErrNoCheckpointer)
	case opts.Namespace != "" && in.mode != replay:
		return errors.New("only Replay takes a Namespace: send input and answers to the outermost graph")
	case in.mode == resume:
		return r.resume(ctx, in, opts)
	case in.mode == replay:
		return r.replay(ctx, in, opts)
	}
	if s.saved() {
		at, err := s.branchPoint(ctx, record.RootLog, opts.Checkpoint)
		if err == nil {
			_, err = r.load(ctx, at)
		}
		if err != nil {
			return err
		}
		if at != 0 {
			r.tasks = nil
		}
		if len(r.tasks) > 0 && !opts.Abandon {
			return fmt.Errorf("%w at %q, %s with graph.Resume, or drop it with Options.Abandon", ErrUnfinished, r.next(), wayOn(s.found))
		}
	}
	return r.start(ctx, in)
}

// wayOn says why a thread is unfinished, and what a resume would do about it.
func wayOn(status checkpoint.Status) string {
	switch status {
	case checkpoint.Paused:
		return "where it is paused: answer or continue it"
	case checkpoint.Failed:
		return "where its last run failed: retry it"
	default:
		return "where its last run was cancelled or cut short: continue it"
	}
}

// end stores how the outermost run ended.
func (r *run) end(ctx context.Context, err error) (*Snapshot, error) {
	s := r.session
	status := statusOf(ctx, err)
	if status == checkpoint.Paused {
		err = nil
	}
	snap := r.snapshot(status)
	if !s.saved() {
		return snap, err
	}
	s.journal.SetStatus(status)
	saveErr := s.journal.Close()
	if saveErr == nil && r.keep() {
		snap.frozen.Protect()
	}
	if saveErr == nil && len(r.tasks) > 0 {
		// Interrupts are kept where they were raised, so read them as State does.
		saveErr = snap.readTasks(context.WithoutCancel(ctx), s.thread)
	}
	if saveErr != nil && !errors.Is(err, saveErr) {
		err = errors.Join(s.wrap(saveErr), err)
		snap.Status = checkpoint.Failed
	}
	return snap, err
}

func statusOf(ctx context.Context, err error) checkpoint.Status {
	// Compared by identity: a node's own error may wrap these.
	switch {
	case err == nil:
		return checkpoint.Done
	case is(err, ErrPaused):
		return checkpoint.Paused
	case is(err, ErrDrained), ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return checkpoint.Stopped
	}
	return checkpoint.Failed
}

func is(err, sentinel error) bool {
	return err == sentinel //nolint:errorlint // a wrapped one is some other run's
}

// cancelled returns the error of a done context, with its cause.
func cancelled(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return ctx.Err()
}
