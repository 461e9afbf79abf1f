package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/cron"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A Schedule submits a run at each of a series of times. It is stored, and any queue
// on the same storage may fire it. Of the firings that are missed while no queue is
// running, only the latest is made up.
//
// A firing is skipped while the work of the one before is unfinished, or the
// schedule's thread is busy or paused. It drops work that has failed or been cancelled.
type Schedule struct {
	// ID names the schedule, in up to 200 bytes. The default is a random UUID.
	ID string

	// Cron is five fields, such as "0 9 * * mon-fri", or a shorthand such as "@daily".
	// It is read in Zone, an IANA name such as "Europe/Paris". The default is UTC.
	Cron, Zone string

	// Until, if it is set, is the latest time of a firing.
	Until time.Time

	// Disabled stops the firings. None is made up afterwards.
	Disabled bool

	// Request is what each firing submits. It must have new input, and no ID, IfBusy
	// or Delay. With no Options.Thread each firing has a thread of its own, which
	// Temporary deletes once its work has ended. Otherwise the thread is created now,
	// unless MustExist is set, and deleting it deletes the schedule. The input's
	// messages get new ids at each firing.
	Request Request

	// Data is the caller's own JSON. With the request, it may be 1 MiB.
	Data json.RawMessage

	// The queue sets the remaining fields.

	// Declared is set if the schedule comes from [Config.Schedules].
	Declared bool

	Created, Updated time.Time

	// Next is the time of the next firing, or zero if there will be none.
	Next time.Time

	// Last is the latest firing that started a run. Skipped is the latest that did
	// not, if that came afterwards. Either may be nil.
	Last, Skipped *Firing

	// Err says why the schedule cannot fire for now, as when the queue is full or
	// lacks its graph. It is tried again at least once a minute.
	Err error
}

// NextAfter returns the first time after t that Cron and Zone give, in that zone, or
// what is wrong with them. It ignores the other fields, and needs no queue.
func (s Schedule) NextAfter(t time.Time) (time.Time, error) {
	times, err := cron.Parse(s.Cron, s.Zone)
	if err != nil {
		return time.Time{}, err
	}
	return times.Next(t), nil
}

// A Firing is what became of one of a schedule's times.
type Firing struct {
	Time time.Time

	// Thread and Run name the run that it started. If it was skipped, Thread is the
	// one that was in the way.
	Thread, Run string

	// Status is that of the run, or of the resume that has continued it after a pause.
	// It is empty if there is no run, or that has been deleted by hand.
	Status Status

	// Err says why the run failed, or why the firing was skipped, which is [ErrBusy].
	Err error
}

// ErrSchedule means that a schedule was refused for a mistake in it.
var ErrSchedule = errors.New("invalid schedule")

// SetSchedule stores a schedule in place of any with its id, and returns it as it is
// stored. If its times stay the same, so does its next firing, even if that is overdue.
func (q *Queue) SetSchedule(ctx context.Context, s Schedule) (Schedule, error) {
	r, err := q.setSchedule(ctx, s, false)
	if err != nil {
		return Schedule{}, err
	}
	return q.showSchedule(ctx, r)
}

// UpdateSchedule stores what change makes of a schedule, or fails with
// [checkpoint.ErrNotFound]. It calls change again if the schedule has changed meanwhile.
func (q *Queue) UpdateSchedule(ctx context.Context, id string, change func(*Schedule) error) (Schedule, error) {
	for {
		old, err := q.loadSchedule(ctx, id)
		if err != nil {
			return Schedule{}, err
		}
		s, err := q.showSchedule(ctx, old)
		if err != nil {
			return Schedule{}, err
		}
		_, err = q.decodeInput(old.Graph, old.Call.Input)
		if err != nil {
			return Schedule{}, fmt.Errorf("%w %q: it can only be replaced or deleted here: %w", ErrSchedule, id, err)
		}
		if err := change(&s); err != nil {
			return Schedule{}, err
		}
		s.ID = id
		r, err := q.newSchedule(s)
		if err != nil {
			return Schedule{}, err
		}
		r.Declared = old.Declared
		err = q.replaceSchedule(ctx, old, r, true)
		if err == nil {
			return q.showSchedule(ctx, r)
		}
		if !errors.Is(err, errScheduleMoved) {
			return Schedule{}, err
		}
	}
}

// Schedule returns a schedule, or [checkpoint.ErrNotFound].
func (q *Queue) Schedule(ctx context.Context, id string) (Schedule, error) {
	r, err := q.loadSchedule(ctx, id)
	if err != nil {
		return Schedule{}, err
	}
	return q.showSchedule(ctx, r)
}

// Schedules yields all schedules, by id. One that cannot be read is yielded as an
// error, and the rest follow.
func (q *Queue) Schedules(ctx context.Context) iter.Seq2[Schedule, error] {
	return func(yield func(Schedule, error) bool) {
		for r, err := range q.storedSchedules(ctx) {
			var s Schedule
			if err == nil {
				s, err = q.showSchedule(ctx, r)
			}
			if !yield(s, err) {
				return
			}
		}
	}
}

// DeleteSchedule removes a schedule, or fails with [checkpoint.ErrNotFound]. The runs
// that it has started go on.
func (q *Queue) DeleteSchedule(ctx context.Context, id string) error {
	for {
		r, err := q.loadSchedule(ctx, id)
		if damaged(err) {
			return q.amendInbox(ctx, checkpoint.ScheduleInbox, nil, func(l *line, _ checkpoint.Inbox) error {
				inbox.Drop(&l.batch, schedulePrefix+id)
				return nil
			})
		}
		if err == nil {
			err = q.dropSchedule(ctx, r)
		}
		if !errors.Is(err, errScheduleMoved) {
			return err
		}
	}
}

// storedSchedules is Schedules, in their stored form.
func (q *Queue) storedSchedules(ctx context.Context) iter.Seq2[*storedSchedule, error] {
	return func(yield func(*storedSchedule, error) bool) {
		if q.inbox == nil {
			return
		}
		for m, err := range q.inbox.Messages(ctx, checkpoint.ScheduleInbox, "") {
			var r *storedSchedule
			if err == nil {
				r, err = q.openSchedule(ctx, strings.TrimPrefix(m.Key, schedulePrefix), m)
			}
			if !errors.Is(err, checkpoint.ErrNotFound) && !yield(r, err) {
				return
			}
		}
	}
}

// showSchedule returns a schedule as callers see it.
func (q *Queue) showSchedule(ctx context.Context, r *storedSchedule) (Schedule, error) {
	s := Schedule{
		ID: r.id, Cron: r.Cron, Zone: r.Zone, Until: r.Until, Disabled: r.Disabled, Data: r.Data,
		Declared: r.Declared, Created: r.Created, Updated: r.Updated, Next: r.next(), Skipped: r.Skipped.show(),
	}
	s.Request = r.request()
	s.Request.Input, s.Err = q.decodeInput(r.Graph, r.Call.Input)
	if s.Err == nil {
		s.Err = r.Error.restore()
	}
	last, err := q.withOutcome(ctx, r.Last)
	s.Last = last.show()
	return s, err
}

// withOutcome returns a firing, which may be nil, with what has become of its run.
func (q *Queue) withOutcome(ctx context.Context, f *storedFiring) (*storedFiring, error) {
	if f == nil {
		return nil, nil
	}
	e, err := q.entry(ctx, f.Thread, f.Run)
	if err == nil && e.Outcome == Paused {
		e, err = q.continuation(ctx, e)
	}
	if errors.Is(err, checkpoint.ErrNotFound) || damaged(err) {
		return f, nil
	}
	if err != nil {
		return nil, err
	}
	run := q.show(e)
	return &storedFiring{Time: f.Time, Thread: f.Thread, Run: f.Run, Status: run.Status, Error: storeError(run.Err)}, nil
}

// continuation returns the first resume after a paused run that has not paused too,
// or else that run.
func (q *Queue) continuation(ctx context.Context, paused *entry) (*entry, error) {
	found := paused
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: paused.stored.Thread}) {
		if err != nil {
			return nil, err
		}
		if e.stored.Seq <= paused.stored.Seq {
			break
		}
		refused := e.decided() && !e.Applied && e.Outcome != Done
		if e.Role == roleResume && !e.leftPaused() && !refused {
			found = e
		}
	}
	return found, nil
}
