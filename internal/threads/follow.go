package threads

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A Follower finds the runs of a thread in the order that they execute. The thread need not
// exist yet, and has no runs while the principal does not see it. It is not safe for concurrent use.
type Follower struct {
	service *Service
	thread  string
	changed <-chan struct{}

	// known has the runs that have been listed, and waiting those of them that are yet to be yielded.
	known   map[string]bool
	waiting []string

	// newest is the highest [queue.Run.After] among the known runs.
	newest uint64
}

// Follow returns a follower of a thread, which works until ctx ends. It yields the runs that have
// yet to end, those that are submitted later, and those that have ended for which replays holds.
// That is asked of each, newest first, until it refuses one that had started in its turn.
func (s *Service) Follow(ctx context.Context, thread string, replays func(queue.Run) bool) (*Follower, error) {
	if err := CheckID("thread", thread); err != nil {
		return nil, err
	}
	f := &Follower{service: s, thread: thread, changed: s.queue.Checkpointer().Watch(ctx, thread), known: map[string]bool{}}
	if seen, err := f.sees(ctx); !seen {
		return f, err
	}
	open, err := s.collect(ctx, queue.Query{Thread: thread, Open: true})
	if err != nil {
		return nil, err
	}
	for _, run := range open {
		f.add(run, true)
	}
	for run, err := range s.runs(ctx, queue.Query{Thread: thread}) {
		if IsDamage(err) || f.known[run.ID] {
			continue
		}
		if err != nil {
			return nil, err
		}
		wanted := !run.Status.Ended() || replays(run)
		f.add(run, wanted)
		if !wanted && run.Attempt > 0 && !run.Overtook {
			break
		}
	}
	return f, nil
}

func (f *Follower) sees(ctx context.Context) (bool, error) {
	err := f.service.checkSees(ctx, f.thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (f *Follower) add(run queue.Run, wanted bool) {
	f.known[run.ID] = true
	f.newest = max(f.newest, run.After)
	if wanted {
		f.waiting = append(f.waiting, run.ID)
	}
}

// Runs yields each run once it has started, or has ended without that. It leaves out one
// that has joined another. An error ends the sequence, and so does the end of ctx.
func (f *Follower) Runs(ctx context.Context) iter.Seq2[queue.Run, error] {
	return func(yield func(queue.Run, error) bool) {
		for {
			ready, err := f.ready(ctx)
			if err != nil {
				yield(queue.Run{}, err)
				return
			}
			for _, run := range ready {
				if !yield(run, nil) {
					return
				}
			}
			select {
			case <-f.changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// ready takes the runs that can be yielded now.
func (f *Follower) ready(ctx context.Context) ([]queue.Run, error) {
	if seen, err := f.sees(ctx); !seen {
		return nil, err
	}
	if err := f.listNew(ctx); err != nil {
		return nil, err
	}
	var ready []queue.Run
	var left []string
	for _, id := range f.waiting {
		run, err := f.service.queue.Run(ctx, f.thread, id)
		switch {
		case errors.Is(err, checkpoint.ErrNotFound) || IsDamage(err) || run.Joined != "":
		case err != nil:
			return nil, err
		case run.Attempt > 0 || run.Status.Ended():
			ready = append(ready, run)
		default:
			left = append(left, id)
		}
	}
	f.waiting = left
	slices.SortFunc(ready, func(a, b queue.Run) int { return cmp.Or(cmp.Compare(a.After, b.After), a.Created.Compare(b.Created)) })

	// The id may have passed to another's thread while the runs were read.
	if seen, err := f.sees(ctx); !seen {
		return nil, err
	}
	return ready, nil
}

// listNew adds the runs that have been submitted since the last look. If the newest known
// ones have been deleted, the older ones that it comes to have started before those.
func (f *Follower) listNew(ctx context.Context) error {
	head, err := f.service.archive.Saver.Thread(ctx, f.thread)
	if errors.Is(err, checkpoint.ErrNotFound) || err == nil && head.Seq < f.newest {
		f.known, f.waiting, f.newest = map[string]bool{}, nil, 0 // The thread has been deleted.
	}
	newest := f.newest
	for run, err := range f.service.runs(ctx, queue.Query{Thread: f.thread}) {
		if IsDamage(err) {
			continue
		}
		if err != nil || f.known[run.ID] || run.Attempt > 0 && run.After < newest {
			return err
		}
		f.add(run, true)
	}
	return nil
}

// Replaced reports whether the thread has an unfinished run that was to stop the given one.
func (s *Service) Replaced(ctx context.Context, run queue.Run) (bool, error) {
	open, err := s.collect(ctx, queue.Query{Thread: run.Thread, Open: true})
	return slices.ContainsFunc(open, func(other queue.Run) bool {
		return other.ID != run.ID && (other.IfBusy == queue.Interrupt || other.IfBusy == queue.Rollback) && isActive(other)
	}), err
}
