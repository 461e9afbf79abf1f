package graph

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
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
	schema := g.schema
	if opts.Namespace != "" {
		schema = nil
	}
	snap, err := Archive{g.config.Checkpointer}.state(ctx, &opts, schema)
	return snap, inThread(opts.Thread, err)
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

func (a Archive) state(ctx context.Context, opts *Options, schema *channel.Schema) (_ *Snapshot, err error) {
	defer catch(&err) // types may unmarshal themselves
	thread, err := a.thread(opts.Thread)
	if err != nil {
		return nil, err
	}
	// Read first, so that the state is never older than the status.
	var head checkpoint.Thread
	newest := opts.Checkpoint == 0
	if newest && opts.Namespace == "" {
		if head, err = a.Saver.Thread(ctx, thread.ID); err != nil {
			return nil, err
		}
	}
	at, err := thread.Load(ctx, logOf(opts.Namespace), opts.Checkpoint)
	if err != nil {
		return nil, err
	}
	if at == nil {
		return nil, fmt.Errorf("no checkpoint in namespace %q: %w", opts.Namespace, checkpoint.ErrNotFound)
	}
	snap := newSnapshot(thread.ID, opts.Namespace, stampOf(at.Commit))
	var spent ledger
	if err := spent.decode(head.Data); err != nil {
		return nil, err
	}
	snap.Status = head.Status
	snap.Usage, snap.ThreadUsage = spent.report()
	snap.setTasks(at.Point, newest)
	if err := snap.setValues(schema, at); err != nil {
		return nil, err
	}
	if err := snap.readInterrupts(ctx, thread, at.Point); err != nil {
		return nil, err
	}
	return snap, nil
}

func (s *Snapshot) setValues(schema *channel.Schema, at *record.Loaded) error {
	var folds []channel.Change
	for i := range at.Tasks {
		for _, c := range at.Tasks[i].Writes {
			if schema != nil && c.Kind == channel.Reduce {
				folds = append(folds, c)
			} else if err := at.State.Values.Apply(&c, nil); err != nil {
				return fmt.Errorf("%w: %w", checkpoint.ErrCorrupt, err)
			}
		}
	}
	if schema == nil {
		s.init(nil, nil, fixed(at.State.Values))
		return nil
	}
	values, foreign, err := schema.Load(at.State.Values)
	if err != nil {
		return err
	}
	ops, err := schema.Ops(folds)
	s.init(schema, preview(schema, values, ops), fixed(foreign))
	return err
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
		log := thread.Open(ctx, logOf(opts.Namespace), 0)
		defer log.Close()
		for {
			at, err := log.Next()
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
			if !yield(snap, inThread(thread.ID, err)) || ctx.Err() != nil && err != nil {
				return
			}
		}
	}
}

func pastSnapshot(ctx context.Context, opts *Options, at *record.Point) (*Snapshot, error) {
	replay, err := at.State(ctx)
	if err != nil {
		return nil, fmt.Errorf("checkpoint %d: %w", at.Seq, err)
	}
	snap := newSnapshot(opts.Thread, opts.Namespace, stampOf(at.Commit))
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
	logs, err := a.Saver.Logs(ctx, threadID)
	if err != nil {
		return nil, inThread(threadID, err)
	}
	unlisted := map[string]bool{} // a pruned child has no log
	for _, log := range logs {
		unlisted[log] = true
	}
	all, err := listChildren(ctx, thread, "", unlisted)
	return all, inThread(threadID, err)
}

func listChildren(ctx context.Context, thread *record.Thread, namespace string, unlisted map[string]bool) (all []Child, err error) {
	points, err := thread.Points(ctx, logOf(namespace))
	if err != nil {
		return nil, err
	}
	for _, at := range slices.Backward(points) {
		for i := range at.Tasks {
			for _, c := range childrenOf(namespace, &at.Tasks[i]) {
				if !unlisted[logOf(c.Namespace)] {
					continue
				}
				delete(unlisted, logOf(c.Namespace))
				below, err := listChildren(ctx, thread, c.Namespace, unlisted)
				if err != nil {
					return nil, err
				}
				all = append(append(all, c), below...)
			}
		}
	}
	return all, nil
}
