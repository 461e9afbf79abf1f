package threads

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

// status works out how a thread stands, from its head and its unfinished runs.
// It is the only place that does.
func (s *Service) status(ctx context.Context, head checkpoint.Thread, open []queue.Run) (checkpoint.Status, error) {
	if slices.ContainsFunc(open, isActive) {
		return checkpoint.Running, nil // A pending run counts as running.
	}
	if head.Status != checkpoint.Running {
		return head.Status, nil
	}
	died, err := s.died(ctx, head)
	if err != nil || !died {
		return checkpoint.Running, err
	}
	return checkpoint.Stopped, nil
}

// isActive reports whether an unfinished run makes its thread busy. Input that
// waits behind a pause does not, and nor does a run that sleeps or is delayed. One
// that has joined another leaves the matter to that.
func isActive(run queue.Run) bool {
	parked := Sleeps(run) || waitsFor(run, queue.ForStart)
	return !parked && !waitsFor(run, queue.ForPause) && run.Joined == ""
}

// storedAs returns the statuses that are stored for threads which have any of the
// given ones, unless a queued run makes them busy.
func storedAs(statuses []checkpoint.Status) []checkpoint.Status {
	stored := slices.Clone(statuses)
	if slices.Contains(stored, checkpoint.Stopped) && !slices.Contains(stored, checkpoint.Running) {
		stored = append(stored, checkpoint.Running) // Its process may have died.
	}
	return stored
}

// died reports whether the process that left a head Running is gone. If the
// saver cannot tell, the process is taken to be alive.
func (s *Service) died(ctx context.Context, head checkpoint.Thread) (bool, error) {
	claims, ok := s.archive.Saver.(checkpoint.ClaimReader)
	if !ok {
		return false, nil
	}
	claimed, err := claims.Claimed(ctx, head.ID)
	if err != nil || claimed {
		return false, err
	}
	// The run may simply have ended since its head was read.
	now, err := s.archive.Saver.Thread(ctx, head.ID)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return false, nil
	}
	return now.Status == checkpoint.Running && now.Seq == head.Seq, err
}
