package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// This file deletes a thread for prune, together with its background tasks.

var errUnfinished = errors.New("to delete it even so, add --abandon")

func unfinished(thread, what string) error {
	return fmt.Errorf("thread %q %s: %w", thread, what, errUnfinished)
}

// remove looks at the thread again as it deletes it, since others may share the
// database.
func (p pruning) remove(ctx context.Context, s *store, id string) error {
	claim, err := s.Saver.Claim(ctx, id, checkpoint.Token{})
	if err != nil {
		return err
	}
	defer release(ctx, claim)
	if err := p.checkUnneeded(ctx, s, id); err != nil {
		return err
	}
	tasks, err := s.ties().Tasks(ctx, id)
	if err != nil {
		return err
	}
	finished := func(now checkpoint.Agenda) bool {
		return now.Head.Status == checkpoint.Done && len(now.Open) == 0 && p.oldEnough(now.Head)
	}
	if err := p.deleteIf(ctx, s, id, claim, finished); err != nil {
		return err
	}
	for _, task := range tasks {
		if err := p.removeTask(ctx, s, task); err != nil {
			return err
		}
	}
	return nil
}

func (p pruning) removeTask(ctx context.Context, s *store, id string) error {
	claim, err := s.Saver.Claim(ctx, id, checkpoint.Token{})
	if err != nil {
		return err
	}
	defer release(ctx, claim)
	return p.deleteIf(ctx, s, id, claim, func(now checkpoint.Agenda) bool { return len(now.Open) == 0 && isAtRest(now.Head.Status) })
}

// isAtRest reports whether a thread has finished, failed or been cancelled.
func isAtRest(status checkpoint.Status) bool {
	return status != checkpoint.Paused && status != checkpoint.Running
}

func (p pruning) deleteIf(ctx context.Context, s *store, id string, claim checkpoint.Claim, idle func(checkpoint.Agenda) bool) error {
	if p.abandon { // Otherwise a thread with a schedule has been refused.
		if err := s.ties().DropSchedules(ctx, id); err != nil {
			return err
		}
	}
	return s.inboxSaver().Amend(ctx, id, claim, func(now checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if now.Exists() && !idle(now) && !p.abandon {
			return a, unfinished(id, "has a queued run or new work")
		}
		a.Batch.Delete = true
		return a, nil
	})
}

// checkUnneeded fails with errUnfinished if deleting a finished thread would lose work that
// its own status does not show.
func (p pruning) checkUnneeded(ctx context.Context, s *store, id string) error {
	if p.abandon {
		return nil
	}
	tasks, err := s.ties().Tasks(ctx, id)
	if err != nil {
		return err
	}
	// In this order, a report on its way is seen in one place or the next.
	for _, task := range tasks {
		ended, err := s.taskHasEnded(ctx, task)
		if err != nil {
			return err
		}
		if !ended {
			return unfinished(id, "has the unfinished background task "+task)
		}
	}
	for _, thread := range append(tasks, id) {
		expected, err := s.ties().ExpectsWork(ctx, thread)
		if err != nil {
			return err
		}
		if expected {
			return unfinished(id, "has a schedule, or a message or report that is yet to be read")
		}
	}
	return s.checkReportRead(ctx, id)
}

// checkReportRead fails with errUnfinished for a background task whose parent has yet to
// read its report. The parent takes the task's files only then.
func (s *store) checkReportRead(ctx context.Context, id string) error {
	parent, err := s.ties().Parent(ctx, id)
	if errors.Is(err, checkpoint.ErrCorrupt) {
		return nil // Deleting is a way to be rid of damage.
	}
	if parent.ID == "" || err != nil {
		return err
	}
	unread, err := s.ties().HasReport(ctx, parent.ID, id)
	if !unread || err != nil {
		return err
	}
	return unfinished(id, fmt.Sprintf("has sent a report that thread %q is yet to read", parent.ID))
}

func (s *store) taskHasEnded(ctx context.Context, id string) (bool, error) {
	// The runs are read first, since one that ends meanwhile may leave a pause.
	for _, err := range s.inboxSaver().Runs(ctx, checkpoint.RunQuery{Thread: id, Stage: checkpoint.Open}) {
		return false, err
	}
	snap, err := s.State(ctx, graph.Options{Thread: id})
	if errors.Is(err, checkpoint.ErrNotFound) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return isAtRest(snap.Status) && len(snap.Interrupts) == 0, nil // One call may wait though another has failed.
}

func (s *store) ties() threads.Ties { return threads.Ties{Saver: s.inboxSaver()} }

// withoutSpared returns those of some finished threads that a sweep may delete. A background
// task goes with its parent, and not before.
func (p pruning) withoutSpared(ctx context.Context, s *store, ids []string) (chosen []string, err error) {
	for _, id := range ids {
		parent, err := s.ties().Parent(ctx, id)
		isTask := parent.ID != ""
		if err == nil && !isTask {
			err = p.checkUnneeded(ctx, s, id)
		}
		switch {
		case isTask || errors.Is(err, errUnfinished):
		case err != nil:
			return nil, err
		default:
			chosen = append(chosen, id)
		}
	}
	return chosen, nil
}
