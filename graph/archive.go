package graph

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// An Archive reads and tidies the threads of a saver. It needs no graph, so it
// works on threads that any program wrote. To list them, use the saver.
//
// Its snapshots decode a channel when it is first read; see [Values.Err].
type Archive struct {
	Saver checkpoint.Saver
}

// State returns the snapshot that opts address: by default the thread's
// newest. It is [checkpoint.ErrNotFound] if there is none. State takes no
// claim, so it can watch a run in progress.
//
// With [Options.Checkpoint] it shows that checkpoint as it was committed, before
// its tasks had results, questions or children.
func (g *Graph) State(ctx context.Context, opts Options) (*Snapshot, error) {
	snap, err := Archive{g.config.Checkpointer}.state(ctx, &opts, g)
	return snap, inThread(opts.Thread, err)
}

// StateAt returns the run in opts.Namespace as it was when its snapshot had the given
// [Snapshot.Seq], with the tasks that had finished by then. It leaves out the status,
// the usage and the interrupts; [Archive.Interrupts] finds the last. If that moment has
// been pruned or rolled back, it returns an earlier one or [checkpoint.ErrNotFound].
func (g *Graph) StateAt(ctx context.Context, opts Options, seq uint64) (*Snapshot, error) {
	snap, err := g.stateAt(ctx, &opts, seq)
	return snap, inThread(opts.Thread, err)
}

func (g *Graph) stateAt(ctx context.Context, opts *Options, seq uint64) (_ *Snapshot, err error) {
	defer catch(&err) // Unmarshalers run here.
	thread, err := Archive{g.config.Checkpointer}.thread(opts.Thread)
	if err != nil {
		return nil, err
	}
	thread.UpTo = seq
	outermost := opts.Namespace == ""
	var values Values
	var at *record.Point
	var stored channel.Stored
	if outermost {
		// The graph's own cache is for the newest state.
		at, stored, err = values.decode(ctx, thread, g.program.Schema, new(recorder.Cache), 0)
	} else {
		at, stored, err = values.load(ctx, thread, record.LogOf(opts.Namespace), 0)
	}
	if at == nil {
		return nil, cmp.Or(err, checkpoint.ErrNotFound)
	}

	snap := newSnapshot(thread.ID, opts.Namespace, recorder.CheckpointOf(at.Commit))
	snap.Values = values
	snap.Seq = max(seq, at.Newest())
	snap.setTasks(at, true)
	if outermost {
		snap.renameNodes(g.program, nil)
		thread.UpTo = 0 // A run's settings may be stored just after its first checkpoint.
		snap.Run, err = loadSettings(ctx, thread, at.Run, stored)
	}
	if err != nil {
		return nil, err
	}
	return snap, nil
}

// History is [Archive.History] on the graph's checkpointer.
func (g *Graph) History(ctx context.Context, opts Options) iter.Seq2[*Snapshot, error] {
	return Archive{g.config.Checkpointer}.History(ctx, opts)
}

// State is like [Graph.State]. With no reducer to call, it cannot show what
// the finished tasks of a part-way step gave to one.
func (a Archive) State(ctx context.Context, opts Options) (*Snapshot, error) {
	snap, err := a.state(ctx, &opts, nil)
	return snap, inThread(opts.Thread, err)
}

func (a Archive) thread(id string) (*record.Thread, error) {
	if a.Saver == nil {
		return nil, ErrNoCheckpointer
	}
	return &record.Thread{Saver: a.Saver, ID: id}, checkThread(id)
}

// state reads a snapshot. The outermost graph, g, is nil if it is unknown.
func (a Archive) state(ctx context.Context, opts *Options, g *Graph) (_ *Snapshot, err error) {
	defer catch(&err) // Unmarshalers run here.
	thread, err := a.thread(opts.Thread)
	if err != nil {
		return nil, err
	}
	newest := opts.Checkpoint == 0
	outermost := opts.Namespace == ""
	if g != nil {
		g.steps.Prime(thread)
	}

	// The head is read first, so that the state is never older than the status.
	var head checkpoint.Thread
	if newest && outermost {
		head, err = a.Saver.Thread(ctx, thread.ID)
		if err != nil {
			return nil, err
		}
	}
	var values Values
	var at *record.Point
	var stored channel.Stored
	if g != nil && outermost {
		at, stored, err = values.decode(ctx, thread, g.program.Schema, &g.cache, opts.Checkpoint)
	} else {
		at, stored, err = values.load(ctx, thread, record.LogOf(opts.Namespace), opts.Checkpoint)
	}
	if err != nil {
		return nil, err
	}
	if at == nil {
		return nil, fmt.Errorf("no checkpoint in namespace %q: %w", opts.Namespace, checkpoint.ErrNotFound)
	}

	snap := newSnapshot(thread.ID, opts.Namespace, recorder.CheckpointOf(at.Commit))
	snap.Values = values
	snap.Status = head.Status
	var spent ledger
	if err := spent.decode(head.Data); err != nil {
		return nil, err
	}
	spent.report(snap)
	if outermost {
		snap.Run, err = loadSettings(ctx, thread, at.Run, stored)
		if err != nil {
			return nil, err
		}
	}
	tasks, err := thread.Unfinished(ctx, opts.Namespace, at)
	if err != nil {
		return nil, err
	}
	snap.setTasks(at, newest)
	snap.setInterrupts(at, tasks)
	if g != nil && outermost {
		snap.renameNodes(g.program, tasks)
	}
	switch {
	case g == nil:
	case !outermost:
		g.steps.KeepParents(thread)
	case newest:
		g.steps.Keep(thread, at, tasks)
	}
	return snap, nil
}

// Interrupts returns those that waited in a thread when its snapshot had the given
// [Snapshot.Seq], or with 0 those that wait now. It reads no state. Any that
// pruning or a rollback has removed since are left out.
func (a Archive) Interrupts(ctx context.Context, threadID string, seq uint64) ([]Interrupt, error) {
	thread, err := a.thread(threadID)
	if err != nil {
		return nil, err
	}
	thread.UpTo = seq
	_, tasks, err := newestStep(ctx, thread)
	return interruptsOf(tasks), inThread(threadID, err)
}

// newestStep returns the outermost run's newest point, and its unfinished tasks.
func newestStep(ctx context.Context, thread *record.Thread) (*record.Point, []*record.Unfinished, error) {
	head, err := thread.Head(ctx, record.RootLog)
	if head == nil {
		return nil, nil, cmp.Or(err, checkpoint.ErrNotFound)
	}
	tasks, err := thread.Unfinished(ctx, "", head)
	return head, tasks, err
}

// History yields the checkpoints of the run that opts address, on all its
// branches, newest first. With [Options.Checkpoint] it starts at that one. Each
// shows the state as it was committed. A thread that does not exist has none.
//
// A damaged checkpoint is yielded as an error, and older ones follow.
func (a Archive) History(ctx context.Context, opts Options) iter.Seq2[*Snapshot, error] {
	return func(yield func(*Snapshot, error) bool) {
		thread, err := a.thread(opts.Thread)
		if err != nil {
			yield(nil, err)
			return
		}
		reader := thread.ReadFrom(ctx, record.LogOf(opts.Namespace), opts.Checkpoint)
		defer reader.Close()
		for {
			at, err := reader.Next()
			if at == nil && err == nil {
				return
			}
			if at != nil && opts.Checkpoint != 0 && at.Seq > opts.Checkpoint {
				continue
			}
			var snap *Snapshot
			if err == nil {
				snap, err = pastSnapshot(ctx, &opts, at)
			}
			more := yield(snap, inThread(thread.ID, err))
			if !more || err != nil && ctx.Err() != nil {
				return
			}
		}
	}
}

// pastSnapshot returns a snapshot whose state is replayed when it is first read.
func pastSnapshot(ctx context.Context, opts *Options, at *record.Point) (*Snapshot, error) {
	replay, err := at.State(ctx)
	if err != nil {
		return nil, fmt.Errorf("checkpoint %d: %w", at.Seq, err)
	}
	snap := newSnapshot(opts.Thread, opts.Namespace, recorder.CheckpointOf(at.Commit))
	snap.setTasks(at, false)
	snap.init(nil, nil, func() (channel.Stored, error) {
		s, err := replay()
		return s.Values, err
	})
	return snap, nil
}

// Children returns every child run that the thread holds, finished or not, in
// the order of their steps, each followed by its own.
func (a Archive) Children(ctx context.Context, threadID string) ([]Child, error) {
	thread, err := a.thread(threadID)
	if err != nil {
		return nil, err
	}
	var all []Child
	err = thread.Walk(ctx, nil, func(namespace string, n record.Note) {
		all = append(all, Child{Namespace: namespace, Name: string(n.Data), Key: n.Key})
	})
	if err != nil {
		return nil, inThread(threadID, err)
	}
	return all, nil
}

// RecentChildren yields the child runs that the run in opts.Namespace has itself
// started, on any branch, newest first. Unlike [Archive.Children] it reads only what
// it yields. An error ends the sequence.
func (a Archive) RecentChildren(ctx context.Context, opts Options) iter.Seq2[Child, error] {
	return func(yield func(Child, error) bool) {
		thread, err := a.thread(opts.Thread)
		if err != nil {
			yield(Child{}, err)
			return
		}
		for child, err := range thread.ChildrenOf(ctx, opts.Namespace) {
			if !yield(Child(child), inThread(opts.Thread, err)) {
				return
			}
		}
	}
}
