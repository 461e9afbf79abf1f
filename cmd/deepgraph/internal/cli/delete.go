package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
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
	tasks, err := inbox.Tasks(ctx, s.Saver, id)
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
	tasks, err := inbox.Tasks(ctx, s.Saver, id)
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
		for m, err := range s.inboxSaver().Messages(ctx, thread, "") {
			if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
				return err
			}
			if inbox.BringsWork(m) {
				return unfinished(id, "has a schedule, or a message or report that is yet to be read")
			}
		}
	}
	return nil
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

// hasParent reports whether a thread is a background task whose parent may still ask about it.
func (s *store) hasParent(ctx context.Context, id string) (bool, error) {
	link, err := inbox.ReadLink(ctx, s.inboxSaver(), id)
	if link == nil || err != nil {
		return false, err
	}
	parent, err := s.Saver.Thread(ctx, link.Parent)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return false, nil
	}
	return link.IsParent(parent), err
}

// withoutSpared returns those of some finished threads that a sweep may delete. A background
// task goes with its parent, and not before.
func (p pruning) withoutSpared(ctx context.Context, s *store, ids []string) (chosen []string, err error) {
	for _, id := range ids {
		isTask, err := s.hasParent(ctx, id)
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
