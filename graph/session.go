package graph

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/solo"
)

// A session is one call from outside: what the outermost run and all its
// children share. It brings that run to its first step, and stores how it ended.
type session struct {
	graph  *Graph
	thread recorder.Thread
	ledger ledger
	member *member // member is nil unless the thread shares a budget with others.
	drain  <-chan struct{}
	tracer Tracer
	solo   solo.Router // solo is nil unless a test runs a node alone.

	// settings are those of the outermost run. They are fixed before it starts.
	settings Run

	// replaying is set if the call went back to a checkpoint, and so has not checked
	// the children that wait beside it.
	replaying bool

	// unused has the ids of the answers that no task is known to have been given.
	unused struct {
		sync.Mutex
		ids     map[string]bool
		checked bool    // checked is set once those that started an effect have been left out.
		misfits []error // misfits says why answers were given back.
	}
}

// openSession claims the thread, if the graph has a checkpointer. If it
// succeeds, the caller must release s.thread.
func openSession(ctx context.Context, g *Graph, opts *Options) (*session, error) {
	s := &session{graph: g, drain: opts.Drain, tracer: opts.Tracer}
	if TaskFrom(ctx) == nil {
		s.solo = solo.From(ctx)
	}
	saver := g.config.Checkpointer
	switch {
	case opts.Durability > Exit:
		return nil, fmt.Errorf("unknown Durability %d", opts.Durability)
	case saver == nil && opts.Thread != "":
		return nil, fmt.Errorf("graph %q cannot save thread %q: %w", g.Name(), opts.Thread, ErrNoCheckpointer)
	case saver == nil:
		return s, nil
	}
	if err := checkThread(opts.Thread); err != nil {
		return nil, err
	}
	err := s.thread.Open(ctx, recorder.Options{
		Saver:      saver,
		ID:         opts.Thread,
		Claim:      opts.Claim,
		Durability: recorder.Durability(opts.Durability),
		Metadata:   opts.Metadata,
		Data:       s.ledger.encode,
	})
	if err != nil {
		return nil, err
	}
	g.steps.Prime(&s.thread.Thread)

	err = s.ledger.decode(s.thread.Found.Data)
	if err == nil {
		err = s.ledger.checkVersion(g)
	}
	if err == nil {
		err = s.joinPool(ctx)
	}
	mayBeFormat1 := s.thread.Found.Seq > 0 && s.ledger.books.ID == 0
	if err == nil && mayBeFormat1 {
		err = s.thread.Migrate(ctx)
	}
	if err != nil {
		s.thread.Release(ctx)
		return nil, inThread(opts.Thread, err)
	}
	return s, nil
}

func checkThread(thread string) error {
	if thread == "" {
		return errors.New("a graph with a checkpointer needs Options.Thread")
	}
	return id.Check("thread", thread)
}

// begin returns the outermost run, ready for its first step. If it refuses the
// call, it has stored nothing.
func (s *session) begin(ctx context.Context, in *Input, opts *Options, events *stream) (_ *run, err error) {
	defer catch(&err) // Updates, routes, hooks and unmarshalers run here.
	switch {
	case ctx.Err() != nil:
		return nil, cancelled(ctx)
	case opts.Context.err != nil:
		return nil, opts.Context.err
	case !s.thread.Saved() && (in.mode != newRun || opts.Checkpoint != 0):
		return nil, fmt.Errorf("nothing to continue from: %w", ErrNoCheckpointer)
	case s.graph.background != nil && opts.Claim == nil:
		return nil, ErrNoQueue
	case opts.Namespace != "" && in.mode != replay:
		return nil, errors.New("only Replay takes a Namespace: send input and answers to the outermost graph")
	}

	if err := s.member.checkParent(ctx); err != nil {
		return nil, err
	}
	r := &run{session: s, graph: s.graph}
	r.events.listen(events)
	switch in.mode {
	case resume, wake:
		return r, s.resume(ctx, r, in, opts)
	case replay:
		s.replaying = true
		return r, s.replay(ctx, r, in, opts)
	}
	return r, s.start(ctx, r, in, opts)
}

// end stores how the outermost run ended, and returns what Invoke does.
func (s *session) end(ctx context.Context, r *run, err error) (*Snapshot, error) {
	status := statusOf(ctx, err)
	if status == checkpoint.Paused {
		err = nil
	}
	snap := r.snapshot(status)
	if r.log.Shared {
		snap.frozen.Protect()
	}
	snap.Run = s.settings
	s.ledger.report(snap)
	if !s.thread.Saved() {
		return snap, err
	}

	saveErr := s.saveEnd(context.WithoutCancel(ctx), r, snap, err)
	if saveErr != nil && !errors.Is(err, saveErr) {
		err = errors.Join(inThread(s.thread.ID, saveErr), err)
		snap.Status = checkpoint.Failed
	}
	return snap, s.withMisfits(err)
}

func (s *session) saveEnd(ctx context.Context, r *run, snap *Snapshot, runErr error) error {
	if err := s.member.publishEnd(ctx, s.drain); err != nil {
		return s.thread.Fail(err)
	}
	if errors.Is(runErr, ErrChanged) {
		withdrawn, err := s.withdrawAnswers(ctx)
		if err != nil {
			return err
		}
		if withdrawn {
			snap.Status = checkpoint.Paused
		}
	}
	if snap.Status != checkpoint.Paused { // A pause is stored with what it waits for.
		s.thread.SetStatus(snap.Status)
	}
	if err := s.thread.Close(); err != nil {
		return err
	}
	if s.graph.cache.Keep(r.log) {
		snap.frozen.Protect()
	}
	if len(r.tasks) == 0 {
		s.graph.steps.Forget(&s.thread.Thread)
		return nil
	}
	// Interrupts are kept where they were raised, so read them as State does.
	head, tasks, err := newestStep(ctx, &s.thread.Thread)
	if err != nil {
		return err
	}
	if snap.Status == checkpoint.Paused {
		if err := s.savePause(ctx, tasks); err != nil {
			return err
		}
	}
	snap.setTasks(head, true)
	snap.setInterrupts(head, tasks)
	snap.renameNodes(s.graph.program, tasks)
	for _, task := range tasks {
		if task.Wait != nil && !s.replaying {
			task.Wait.Fits.Store(true) // This call has either checked the children or run them.
		}
	}
	s.graph.steps.Keep(&s.thread.Thread, head, tasks)
	return nil
}

// draining reports whether the caller has asked the run to stop between steps.
func (s *session) draining() bool {
	select {
	case <-s.drain:
		return true
	default:
		return false
	}
}
