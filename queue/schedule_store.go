package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// schedulePrefix begins the key of a schedule's message in [checkpoint.ScheduleInbox], where
// its id follows. It also begins that of an anchor.
const schedulePrefix = inbox.SchedulePrefix

// A storedSchedule is the data of that message.
type storedSchedule struct {
	id string

	// was is the message that it was read from, or the zero Message.
	was checkpoint.Message

	Version int `json:"v"`
	scheduleSettings

	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`

	// Anchor is the key of an empty message in the inbox of the schedule's thread.
	// However the thread is deleted, that goes with it, and the schedule is then over.
	// [inbox.Schedules] reads this field and Thread too.
	Anchor string `json:"anchor,omitempty"`

	// Next is the earliest time that has yet to be dealt with, and Reached the latest that has been.
	Next    time.Time `json:"next"`
	Reached time.Time `json:"reached,omitzero"`

	// Starting is a firing whose run may not be stored yet.
	Starting *storedFiring `json:"starting,omitempty"`
	Last     *storedFiring `json:"last,omitempty"`
	Skipped  *storedFiring `json:"skipped,omitempty"`

	// Error is why the latest try was put off.
	Error *storedError `json:"error,omitempty"`
}

// scheduleSettings are the part of a stored schedule that its owner chooses.
type scheduleSettings struct {
	Cron     string          `json:"cron"`
	Zone     string          `json:"zone,omitempty"`
	Until    time.Time       `json:"until,omitzero"`
	Disabled bool            `json:"disabled,omitempty"`
	Declared bool            `json:"declared,omitempty"`
	Data     json.RawMessage `json:"data,omitempty"`

	Graph     string            `json:"graph"`
	Thread    string            `json:"thread,omitempty"`
	Call      *call             `json:"call"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	Temporary bool              `json:"temporary,omitempty"`
	RunData   json.RawMessage   `json:"run_data,omitempty"`
}

// A storedFiring is a [Firing] as a schedule keeps it.
type storedFiring struct {
	Time   time.Time    `json:"time"`
	Thread string       `json:"thread"`
	Run    string       `json:"run,omitempty"`
	Status Status       `json:"status,omitempty"`
	Error  *storedError `json:"error,omitempty"`
}

func (f *storedFiring) show() *Firing {
	if f == nil {
		return nil
	}
	return &Firing{Time: f.Time, Thread: f.Thread, Run: f.Run, Status: f.Status, Err: f.Error.restore()}
}

// next returns the time of the next firing, or the zero time if there will be none.
func (r *storedSchedule) next() time.Time {
	if r.Disabled || !r.Until.IsZero() && r.Next.After(r.Until) {
		return time.Time{}
	}
	return r.Next
}

// due returns when the clock must next see to the schedule, or the zero time.
func (r *storedSchedule) due() time.Time {
	if r.Starting != nil {
		return r.Starting.Time
	}
	return r.next()
}

// request returns the schedule's request, without its input.
func (r *storedSchedule) request() Request {
	req := Request{Graph: r.Graph, Options: r.Call.options(), Temporary: r.Temporary, Data: r.RunData}
	req.Options.Thread = r.Thread
	req.Options.Metadata = r.Metadata
	req.detach()
	return req
}

func errNoSchedule(id string) error {
	return fmt.Errorf("schedule %.200q: %w", id, checkpoint.ErrNotFound)
}

func (q *Queue) loadSchedule(ctx context.Context, id string) (*storedSchedule, error) {
	if q.inbox == nil || checkScheduleID(id) != nil {
		return nil, errNoSchedule(id)
	}
	m, err := q.inbox.Message(ctx, checkpoint.ScheduleInbox, schedulePrefix+id)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil, errNoSchedule(id)
	}
	if err != nil {
		return nil, err
	}
	return q.openSchedule(ctx, id, m)
}

func decodeSchedule(id string, m checkpoint.Message) (*storedSchedule, error) {
	r := &storedSchedule{id: id, was: m}
	err := json.Unmarshal(m.Data, r)
	switch {
	case r.Version > formatVersion:
		return nil, fmt.Errorf("schedule %q: %w", id, checkpoint.ErrNewerFormat)
	case err != nil || r.Call == nil || r.Next.IsZero():
		return nil, fmt.Errorf("schedule %q cannot be read, so delete it: %w", id, checkpoint.ErrCorrupt)
	}
	return r, nil
}

// openSchedule decodes a schedule. One whose thread has been deleted is removed, and not found.
func (q *Queue) openSchedule(ctx context.Context, id string, m checkpoint.Message) (*storedSchedule, error) {
	r, err := decodeSchedule(id, m)
	if err != nil || r.Anchor == "" {
		return r, err
	}
	_, err = q.inbox.Message(ctx, r.Thread, r.Anchor)
	if err == nil || damaged(err) {
		return r, nil
	}
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return nil, err
	}
	err = q.dropSchedule(ctx, r)
	if errors.Is(err, errScheduleMoved) {
		return q.loadSchedule(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	return nil, errNoSchedule(id)
}

// errScheduleMoved means that a schedule was not written, since someone else has done so first.
var errScheduleMoved = errors.New("the schedule has changed since it was read")

// amendSchedule writes to the inbox of schedules, if r is still stored as it was read.
func (q *Queue) amendSchedule(ctx context.Context, r *storedSchedule, change func(*checkpoint.Batch)) error {
	key := schedulePrefix + r.id
	return q.amendInbox(ctx, checkpoint.ScheduleInbox, []string{key}, func(l *line, in checkpoint.Inbox) error {
		if !bytes.Equal(in.Found[key].Data, r.was.Data) {
			return errScheduleMoved
		}
		change(&l.batch)
		return nil
	})
}

// saveSchedule stores a schedule with a due time, which may be zero.
func (q *Queue) saveSchedule(ctx context.Context, r *storedSchedule, due time.Time) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	m := checkpoint.Message{Key: schedulePrefix + r.id, Sent: r.due(), Due: due, Data: data}
	err = q.amendSchedule(ctx, r, func(b *checkpoint.Batch) { inbox.Post(b, m) })
	if err == nil {
		r.was = m
	}
	return err
}

func (q *Queue) dropSchedule(ctx context.Context, r *storedSchedule) error {
	err := q.amendSchedule(ctx, r, func(b *checkpoint.Batch) { inbox.Drop(b, schedulePrefix+r.id) })
	if err == nil {
		q.dropAnchor(ctx, r)
	}
	return err
}

// dropAnchor removes the anchor of a schedule that is not stored. One that is left does no harm.
func (q *Queue) dropAnchor(ctx context.Context, r *storedSchedule) {
	if r.Anchor == "" {
		return
	}
	_ = q.amendInbox(ctx, r.Thread, nil, func(l *line, _ checkpoint.Inbox) error {
		inbox.Drop(&l.batch, r.Anchor)
		return nil
	})
}
