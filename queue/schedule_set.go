package queue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/cron"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// maxScheduleID leaves room for a time in the ids of a schedule's runs and threads.
const maxScheduleID = 200

func checkScheduleID(name string) error {
	if len(name) > maxScheduleID {
		return fmt.Errorf("its id may be %d bytes, and is %d", maxScheduleID, len(name))
	}
	return id.Check("schedule", name)
}

// newSchedule checks a schedule, and returns it as if it were stored for the first time.
func (q *Queue) newSchedule(s Schedule) (*storedSchedule, error) {
	if q.inbox == nil {
		return nil, q.errNoInbox("a schedule")
	}
	r := &storedSchedule{id: cmp.Or(s.ID, uuid.NewString()), Version: formatVersion, Created: now()}
	r.Updated = r.Created
	next, err := s.NextAfter(r.Created)
	if err == nil {
		r.Next = next.UTC()
		r.scheduleSettings, err = q.settingsOf(s)
	}
	err = cmp.Or(checkScheduleID(r.id), err)
	if err != nil {
		return nil, fmt.Errorf("%w %.200q: %w", ErrSchedule, r.id, err)
	}
	return r, nil
}

func (q *Queue) settingsOf(s Schedule) (scheduleSettings, error) {
	req := s.Request
	g, err := q.graph(req.Graph)
	if err != nil {
		return scheduleSettings{}, err
	}
	input, err := g.EncodeInput(req.Input)
	if err != nil {
		return scheduleSettings{}, err
	}
	req.detach()
	c := newCall(input, &req.Options)
	err = checkScheduled(req, c)
	if err != nil {
		return scheduleSettings{}, err
	}
	if len(s.Data) > 0 && !json.Valid(s.Data) {
		return scheduleSettings{}, errors.New("its Data must be JSON")
	}
	record, err := c.encode()
	size := len(record) + len(s.Data)
	if size > inbox.MaxData {
		err = fmt.Errorf("%w: its request and data may be 1 MiB, and are %d bytes", graph.ErrLimit, size)
	}
	settings := scheduleSettings{
		Cron: s.Cron, Zone: s.Zone, Until: s.Until.UTC(), Disabled: s.Disabled, Data: s.Data,
		Graph: req.Graph, Thread: req.Options.Thread, Call: c, Metadata: req.Options.Metadata, Temporary: req.Temporary, RunData: req.Data,
	}
	return settings, cmp.Or(err, inbox.CheckDue(s.Until))
}

// checkScheduled refuses a request that a schedule could not submit again and again.
func checkScheduled(req Request, c *call) error {
	switch {
	case req.ID != "" || req.IfBusy != "" || req.Delay != 0:
		return errors.New("its request cannot have ID, IfBusy or Delay: each firing has an id of its own, and is skipped if the thread is busy")
	case c.mode() != modeNew || c.Checkpoint != 0 || c.Namespace != "":
		return errors.New("its request must have new input, and no Checkpoint or Namespace")
	case req.Temporary && req.Options.Thread != "":
		return errors.New("its request cannot have both Temporary and Options.Thread: the first firing would delete the thread, and the schedule with it")
	case c.StepLimit < 0 || c.Concurrency < 0 || c.Tokens < 0 || c.Calls < 0 || c.Cost < 0:
		return errors.New("its StepLimit, Concurrency and Budget cannot be negative")
	}
	req.Options.Thread = cmp.Or(req.Options.Thread, "its own")
	return req.check()
}

func (q *Queue) setSchedule(ctx context.Context, s Schedule, declared bool) (*storedSchedule, error) {
	for {
		r, err := q.newSchedule(s)
		if err != nil {
			return nil, err
		}
		r.Declared = declared
		old, err := q.loadSchedule(ctx, r.id)
		switch {
		case errors.Is(err, checkpoint.ErrNotFound):
		case err != nil:
			return nil, err
		case declared && !old.Declared:
			return nil, fmt.Errorf("%w %q: one with that id %w and was not declared: delete it, or choose another id", ErrSchedule, r.id, checkpoint.ErrExists)
		default:
			r.Declared = old.Declared
		}
		err = q.replaceSchedule(ctx, old, r, s.Request.MustExist)
		if !errors.Is(err, errScheduleMoved) {
			return r, err
		}
	}
}

// replaceSchedule stores a new schedule in place of old, which may be nil.
func (q *Queue) replaceSchedule(ctx context.Context, old, r *storedSchedule, mustExist bool) error {
	if old != nil && sameSettings(old, r) {
		*r = *old
		return nil
	}
	if old != nil {
		r.takeOver(old)
	} else if !r.Declared && !r.Until.IsZero() && r.Next.After(r.Until) {
		return fmt.Errorf("%w %q: it would end before its first firing, at %s", ErrSchedule, r.id, r.Next.Format(time.RFC3339))
	}

	// A declared schedule outlives its thread, since the next start would bring it back.
	needsAnchor := r.Thread != "" && r.Anchor == "" && !r.Declared
	if needsAnchor {
		if err := q.anchor(ctx, r, mustExist); err != nil {
			return err
		}
	}
	err := q.saveSchedule(ctx, r, r.due())
	if needsAnchor && errors.Is(err, errScheduleMoved) {
		q.dropAnchor(ctx, r)
	}
	if err == nil && old != nil && old.Anchor != r.Anchor {
		q.dropAnchor(ctx, old)
	}
	return err
}

func sameSettings(a, b *storedSchedule) bool {
	first, errFirst := json.Marshal(a.scheduleSettings)
	second, errSecond := json.Marshal(b.scheduleSettings)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}

// takeOver gives a new schedule the history of the one that it replaces.
func (r *storedSchedule) takeOver(old *storedSchedule) {
	r.was = old.was
	r.Created = old.Created
	r.Reached = old.Reached
	r.Starting = old.Starting
	r.Last = old.Last
	r.Skipped = old.Skipped
	if r.Thread == old.Thread {
		r.Anchor = old.Anchor
	}
	switch {
	case r.Cron == old.Cron && r.Zone == old.Zone && !old.next().IsZero():
		r.Next = old.Next
	case !r.Next.After(r.Reached): // The clock has stepped back.
		times, _ := cron.Parse(r.Cron, r.Zone) // It has just been checked.
		r.Next = times.Next(r.Reached).UTC()
	}
}

// anchor ties a schedule to its thread, which it creates if need be.
func (q *Queue) anchor(ctx context.Context, r *storedSchedule, mustExist bool) error {
	r.Anchor = schedulePrefix + id.New()
	return q.amendInbox(ctx, r.Thread, nil, func(l *line, _ checkpoint.Inbox) error {
		if l.head.Status == "" && mustExist {
			return fmt.Errorf("thread %q: %w", r.Thread, checkpoint.ErrNotFound)
		}
		if err := checkOwner(l.head, r.Metadata); err != nil {
			return err
		}
		if l.head.Status == "" {
			l.batch.Time = now()
			l.batch.Metadata = r.Metadata
		}
		inbox.Post(&l.batch, checkpoint.Message{Key: r.Anchor})
		return nil
	})
}

// declareTimeout bounds how long New waits for the storage.
const declareTimeout = time.Minute

// declareSchedules brings the stored schedules in line with [Config.Schedules]. If one
// of those has a mistake, it changes nothing.
func (q *Queue) declareSchedules() error {
	if q.config.Schedules == nil {
		return nil
	}
	listed := map[string]bool{}
	for _, s := range q.config.Schedules {
		if s.ID == "" || listed[s.ID] {
			return fmt.Errorf("%w %.200q: each of Config.Schedules needs an ID of its own", ErrSchedule, s.ID)
		}
		listed[s.ID] = true
		if _, err := q.newSchedule(s); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), declareTimeout)
	defer cancel()
	for _, s := range q.config.Schedules {
		_, err := q.setSchedule(ctx, s, true)
		if errors.Is(err, checkpoint.ErrCorrupt) {
			q.log(slog.LevelWarn, "a damaged schedule starts afresh", "schedule", s.ID, "error", err)
			_ = q.DeleteSchedule(ctx, s.ID) // If this fails, so does the next line.
			_, err = q.setSchedule(ctx, s, true)
		}
		if err != nil {
			return err
		}
	}
	for r, err := range q.storedSchedules(ctx) {
		if err == nil && r.Declared && !listed[r.id] {
			q.log(slog.LevelInfo, "a schedule is no longer declared, and is deleted", "schedule", r.id)
			err = ignore(q.DeleteSchedule(ctx, r.id), checkpoint.ErrNotFound)
		}
		if err != nil && !damaged(err) {
			return err
		}
	}
	return nil
}
