package threads

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/store"
)

// maxErasePasses bounds the passes over the threads of an owner who keeps making more.
const maxErasePasses = 8

// Erase deletes all that a principal owns: schedules, threads with their runs and
// background tasks, items and assistants. Each goes before what it could make more of. After an
// error, calling it again deletes the rest. Only an admin may erase.
func (s *Service) Erase(ctx context.Context, name string) error {
	if !PrincipalOf(ctx).isAdmin() {
		return forbidden("only an admin may erase what a principal owns")
	}
	if err := id.Check("a principal's", name); err != nil {
		return invalid("%w", err)
	}
	owner := Principal{Name: name}
	schedulesErr := s.eraseSchedules(ctx, owner)
	threadsErr := s.eraseThreads(ctx, owner)
	itemsErr := s.space(store.UserNamespace(name)).Erase(ctx)
	if errors.Is(itemsErr, graph.ErrNoStore) {
		itemsErr = nil
	}
	return errors.Join(schedulesErr, threadsErr, itemsErr, s.eraseAssistants(ctx, owner))
}

func (s *Service) eraseSchedules(ctx context.Context, owner Principal) error {
	var errs []error
	for schedule, err := range s.queue.Schedules(ctx) {
		if err == nil && owner.owns(schedule.Request.Options.Metadata) {
			err = s.DeleteSchedule(ctx, schedule.ID)
		}
		if !errors.Is(err, checkpoint.ErrNotFound) {
			errs = append(errs, err) // One that cannot be read may be theirs.
		}
	}
	return errors.Join(errs...)
}

// eraseThreads goes on until it finds none, since a run or a firing that was under way
// may have made another.
func (s *Service) eraseThreads(ctx context.Context, owner Principal) error {
	for range maxErasePasses {
		var ids []string
		var errs []error
		for head, err := range s.Heads(ctx, checkpoint.Query{Metadata: withOwner(nil, owner.Name)}) {
			if err == nil {
				ids = append(ids, head.ID)
			}
			errs = append(errs, err)
		}
		// A parent is older than its tasks, and they could wake it if they went first.
		for _, id := range slices.Backward(ids) {
			errs = append(errs, s.eraseThread(ctx, id, owner))
		}
		err := errors.Join(errs...)
		if err != nil || len(ids) == 0 {
			return err
		}
	}
	return stale("%q keeps making threads: stop letting them in, and erase again", owner.Name)
}

func (s *Service) eraseThread(ctx context.Context, id string, owner Principal) error {
	t, err := s.Get(ctx, id)
	switch {
	case IsDamage(err): // Its runs cannot be read, and so cannot be cancelled first.
		err = s.archive.Delete(ctx, id)
	case err == nil && owner.owns(t.Head.Metadata):
		err = t.Delete(ctx)
	}
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil
	}
	return err
}
