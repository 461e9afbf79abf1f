package threads

import (
	"context"
	"errors"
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

// AddSchedule stores a new schedule, whose runs act for the context's principal.
func (s *Service) AddSchedule(ctx context.Context, schedule queue.Schedule) (queue.Schedule, error) {
	schedule.Request.Options.Principal = PrincipalOf(ctx).Name
	stored, err := s.queue.SetSchedule(ctx, schedule)
	return stored, scheduleRefusal(err)
}

// UpdateSchedule is [queue.Queue.UpdateSchedule]. If change reports that it has replaced
// the request, the runs act for the context's principal from then on, so that no one's
// input is run in another's name.
func (s *Service) UpdateSchedule(ctx context.Context, id string, change func(*queue.Schedule) (replaced bool, err error)) (queue.Schedule, error) {
	stored, err := s.queue.UpdateSchedule(ctx, id, func(schedule *queue.Schedule) error {
		if schedule.Declared {
			return errDeclared(id)
		}
		replaced, err := change(schedule)
		if replaced {
			schedule.Request.Options.Principal = PrincipalOf(ctx).Name
		}
		return err
	})
	return stored, scheduleRefusal(err)
}

// DeleteSchedule removes a schedule, or fails with [checkpoint.ErrNotFound].
func (s *Service) DeleteSchedule(ctx context.Context, id string) error {
	schedule, err := s.queue.Schedule(ctx, id)
	if err != nil && !IsDamage(err) {
		return err
	}
	if schedule.Declared {
		return errDeclared(id)
	}
	return s.queue.DeleteSchedule(ctx, id)
}

// Schedules yields all schedules, by id.
func (s *Service) Schedules(ctx context.Context) iter.Seq2[queue.Schedule, error] {
	return s.queue.Schedules(ctx)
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
