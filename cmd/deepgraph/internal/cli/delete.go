package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// This file deletes a thread for prune, together with its background tasks.

var errUnfinished = errors.New("to delete it even so, add --abandon")

// withAdvice adds errUnfinished to an error which says that a thread is still needed.
func withAdvice(err error) error {
	if _, needed := errors.AsType[*threads.NeededError](err); needed {
		return fmt.Errorf("%w: %w", err, errUnfinished)
	}
	return err
}

// remove checks the thread as it deletes it, since others may share the database.
func (p pruning) remove(ctx context.Context, s *store, id string) error {
	if p.abandon {
		return s.Delete(ctx, id)
	}
	return withAdvice(s.ties().DeleteUnneeded(ctx, id, func(now checkpoint.Agenda) error {
		finished := now.Head.Status == checkpoint.Done && len(now.Open) == 0 && p.oldEnough(now.Head)
		if now.Exists() && !finished {
			return fmt.Errorf("thread %q has a queued run or new work: %w", id, errUnfinished)
		}
		return nil
	}))
}

func (s *store) ties() threads.Ties { return threads.Ties{Saver: s.inboxSaver()} }

// withoutSpared returns those of some finished threads that a sweep may delete. A background
// task goes with its parent, and not before. Unless this is a dry run, remove checks the rest.
func (p pruning) withoutSpared(ctx context.Context, s *store, ids []string) (chosen []string, err error) {
	for _, id := range ids {
		parent, err := s.ties().Parent(ctx, id)
		isTask := parent.ID != ""
		if err == nil && !isTask && p.dryRun {
			err = withAdvice(s.ties().CheckUnneeded(ctx, id))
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
