package record

import (
	"context"
	"slices"
	"sync/atomic"
)

// A Wait is a task's pause on the questions of its child runs. Whatever changes one
// of those runs adds a record of the task in the same write, which ends the Wait.
// Until then the children need not be read again.
type Wait struct {
	// Fits is set once the children are known to fit the program of the graph
	// whose [Cache] has them.
	Fits atomic.Bool
}

// Waiting reports whether running a paused task again would only bring it back
// to the same questions. A task that is paused with no question at or below it
// is not waiting, since a child of it is at a breakpoint.
func (t *Thread) Waiting(ctx context.Context, task *TaskState) (bool, error) {
	if task.Wait != nil || task.LastRetry() != nil {
		return true, nil
	}
	asks := task.asks()
	for i, child := range task.Children() {
		below, err := t.belowSince(ctx, child.ID, task.knownHead(i))
		if err != nil {
			return false, err
		}
		for _, u := range below {
			if u.Status != Paused {
				return false, nil
			}
			asks = asks || u.asks()
		}
	}
	return asks, nil
}

// beginWait gives the task a Wait, if the heads of its children are those that it
// paused on and nothing in them can run.
func (s *TaskState) beginWait() {
	if s.Status != Paused || s.last.stamp == 0 || len(s.heads) == 0 || slices.Contains(s.heads, nil) {
		return
	}
	asks := s.asks()
	for _, head := range s.heads {
		if head.Newest() > s.last.seq {
			return
		}
		for i := range head.Tasks {
			below := &head.Tasks[i]
			switch {
			case below.Status == Done:
			case below.Wait != nil, below.Status == Paused && len(below.heads) == 0 && below.asks():
				asks = true
			default:
				return
			}
		}
	}
	if asks {
		s.Wait = new(Wait)
	}
}

// Touch returns a record that changes nothing about a task, but ends its [Wait].
func Touch(log string, at uint64, index int) Entry {
	return Entry{Log: log, Record: &Task{At: at, Index: index, Status: Unchanged}}
}
