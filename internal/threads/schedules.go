package threads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// ScheduleKey is the key of a thread's metadata that names the schedule which runs on it.
const ScheduleKey = "cron_id"

// CanSchedule reports whether the saver can keep schedules.
func (s *Service) CanSchedule() bool {
	_, ok := s.archive.Saver.(checkpoint.InboxSaver)
	return ok
}

// AddSchedule stores a new schedule. The context's principal owns it and the threads that
// it makes, unless they are an admin and its thread is not their own.
func (s *Service) AddSchedule(ctx context.Context, schedule queue.Schedule) (queue.Schedule, error) {
	owner, err := s.permitSchedule(ctx, schedule.Request.Options.Thread)
	if err != nil {
		return queue.Schedule{}, err
	}
	err = s.attribute(ctx, &schedule.Request.Options, owner)
	if err != nil {
		return queue.Schedule{}, err
	}
	stored, err := s.queue.SetSchedule(ctx, schedule)
	return stored, scheduleRefusal(err)
}

// attribute gives a schedule's options its owner, and says who its runs act for: that
// owner, or else its thread's, or else the context's principal.
func (s *Service) attribute(ctx context.Context, opts *graph.Options, owner string) (err error) {
	opts.Metadata = withOwner(opts.Metadata, owner)
	if owner == "" && opts.Thread != "" {
		owner, err = s.ownerFor(ctx, opts.Thread)
	}
	opts.Principal = actsFor(ctx, owner)
	return err
}

// permitSchedule returns who owns a new schedule on a thread, or with "" on threads of its own.
func (s *Service) permitSchedule(ctx context.Context, thread string) (owner string, err error) {
	p := PrincipalOf(ctx)
	if thread == "" {
		return p.Name, nil
	}
	t, err := s.Get(ctx, thread)
	switch {
	case err != nil:
		return "", err
	case p.owns(t.Head.Metadata):
		return p.Name, t.permitWork(ctx)
	case !p.isAdmin():
		return "", errNotOwner(thread)
	}
	return "", nil
}

// schedule returns one that the principal may change, or [checkpoint.ErrNotFound].
func (s *Service) schedule(ctx context.Context, id string) (queue.Schedule, error) {
	schedule, err := s.queue.Schedule(ctx, id)
	others := err == nil && !PrincipalOf(ctx).controls(schedule.Request.Options.Metadata)
	if others || hidesDamage(ctx, err) {
		return queue.Schedule{}, errNoSchedule(id)
	}
	return schedule, err
}

func errNoSchedule(id string) error {
	return fmt.Errorf("schedule %.200q: %w", id, checkpoint.ErrNotFound)
}

// UpdateSchedule is [queue.Queue.UpdateSchedule]. If change reports that it has replaced
// the request, that is attributed as a new schedule's is, and the owner stays.
func (s *Service) UpdateSchedule(ctx context.Context, id string, change func(*queue.Schedule) (replaced bool, err error)) (queue.Schedule, error) {
	if _, err := s.schedule(ctx, id); err != nil {
		return queue.Schedule{}, err
	}
	stored, err := s.queue.UpdateSchedule(ctx, id, func(schedule *queue.Schedule) error {
		metadata := schedule.Request.Options.Metadata
		if !PrincipalOf(ctx).controls(metadata) {
			return errNoSchedule(id)
		}
		if schedule.Declared {
			return errDeclared(id)
		}
		replaced, err := change(schedule)
		if err != nil || !replaced {
			return err
		}
		return s.attribute(ctx, &schedule.Request.Options, metadata[checkpoint.OwnerKey])
	})
	return stored, scheduleRefusal(err)
}

// DeleteSchedule removes a schedule, or fails with [checkpoint.ErrNotFound].
func (s *Service) DeleteSchedule(ctx context.Context, id string) error {
	schedule, err := s.schedule(ctx, id)
	if err != nil && !IsDamage(err) {
		return err
	}
	if schedule.Declared {
		return errDeclared(id)
	}
	return s.queue.DeleteSchedule(ctx, id)
}

// Schedules yields the schedules that the principal may change, by id.
func (s *Service) Schedules(ctx context.Context) iter.Seq2[queue.Schedule, error] {
	return func(yield func(queue.Schedule, error) bool) {
		for schedule, err := range s.queue.Schedules(ctx) {
			others := err == nil && !PrincipalOf(ctx).controls(schedule.Request.Options.Metadata)
			if !others && !hidesDamage(ctx, err) && !yield(schedule, err) {
				return
			}
		}
	}
}

// checkSchedulesActFor refuses a thread's new owner if a schedule runs on it for someone else.
func (s *Service) checkSchedulesActFor(ctx context.Context, thread, owner string) error {
	if !s.CanSchedule() {
		return nil
	}
	for schedule, err := range s.queue.Schedules(ctx) {
		if IsDamage(err) {
			continue // It cannot fire.
		}
		if err != nil {
			return err
		}
		opts := &schedule.Request.Options
		if opts.Thread == thread && cmp.Or(opts.Principal, owner) != owner {
			return invalid("schedule %q runs on thread %q for %q: delete it first", schedule.ID, thread, opts.Principal)
		}
	}
	return nil
}

func errDeclared(id string) error {
	return invalid("schedule %q is declared in the agent file or the server's program, whose next start would undo this: change it there", id)
}

func scheduleRefusal(err error) error {
	if errors.Is(err, queue.ErrSchedule) || errors.Is(err, graph.ErrNoInbox) {
		return invalid("%w", err)
	}
	return err
}
