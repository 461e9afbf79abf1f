package recorder

import (
	"context"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// This file is a call's use of its thread's inbox.

// HasInbox reports whether the thread has one.
func (t *Thread) HasInbox() bool {
	_, ok := t.Saver.(checkpoint.InboxSaver)
	return ok
}

// Messages returns those at an address that no task has reserved, oldest first.
func (t *Thread) Messages(ctx context.Context, to string) ([]checkpoint.Message, error) {
	saver, ok := t.Saver.(checkpoint.InboxSaver)
	if !ok {
		return nil, nil
	}
	var free []checkpoint.Message
	for m, err := range saver.Messages(ctx, t.ID, to) {
		if err != nil {
			return nil, t.FailRead(ctx, err)
		}
		if _, reserved := t.reserved.Load(m.Key); !reserved {
			free = append(free, m)
		}
	}
	return free, nil
}

// Reserve gives the caller a message, unless another task has just got it.
func (t *Thread) Reserve(m checkpoint.Message) bool {
	_, lost := t.reserved.LoadOrStore(m.Key, true)
	return !lost
}

// ReserveSignal is reserveSignal for a signal that has had several names, the oldest first.
func (t *Thread) ReserveSignal(ctx context.Context, names []string, deadline time.Time) (*checkpoint.Message, error) {
	for _, name := range names {
		m, err := t.reserveSignal(ctx, name, deadline)
		if m != nil || err != nil {
			return m, err
		}
	}
	return nil, nil
}

// reserveSignal reserves the oldest signal with the given name, or returns nil. If
// the deadline is not zero and has come, the signal must have been sent before it.
func (t *Thread) reserveSignal(ctx context.Context, name string, deadline time.Time) (*checkpoint.Message, error) {
	saver, ok := t.Saver.(checkpoint.InboxSaver)
	if !ok {
		return nil, nil
	}
	// Until then any signal is in time, though a clock that was ahead may have stamped it.
	hasCome := !deadline.IsZero() && !deadline.After(time.Now())
	for m, err := range saver.Messages(ctx, t.ID, inbox.SignalAddress(name)) {
		switch {
		case err != nil:
			return nil, t.FailRead(ctx, err)
		case hasCome && !m.Sent.Before(deadline):
			return nil, nil
		case t.Reserve(m):
			return &m, nil
		}
	}
	return nil, nil
}

// AddTakingSignals is like [Thread.Add], and takes signals from the inbox in the same write.
func (t *Thread) AddTakingSignals(signals []checkpoint.Message, entries ...record.Entry) {
	var keys []string
	for _, m := range signals {
		keys = append(keys, m.Key)
		entries = append(entries, record.TakenSignal(m))
	}
	t.journal.AddTaking(keys, entries...)
}

// findWake settles what becomes of the wake message of a paused thread, if it has
// one, when that pause ends. A queue may have parked a run until the message is due,
// so it is told of a call that is not its own.
func (t *Thread) findWake(ctx context.Context) error {
	saver, ok := t.Saver.(checkpoint.InboxSaver)
	if !ok || t.Found.Status != checkpoint.Paused {
		return nil
	}
	if t.borrowed {
		t.journal.OnPauseEnd = func(b *checkpoint.Batch) { inbox.Drop(b, inbox.WakeKey) }
		return nil
	}
	_, err := saver.Message(ctx, t.ID, inbox.WakeKey)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound):
		return nil
	case err != nil && !isDamage(err):
		return err
	}
	t.journal.OnPauseEnd = func(b *checkpoint.Batch) { inbox.Post(b, inbox.PauseEnded()) }
	return nil
}

// Post queues a message for the thread's own inbox.
func (t *Thread) Post(m checkpoint.Message) {
	t.journal.Change(func(b *checkpoint.Batch) { inbox.Post(b, m) })
}

// SetWake queues the thread's wake message. Nil means that it is to have none.
func (t *Thread) SetWake(m *checkpoint.Message) {
	switch {
	case m != nil && t.HasInbox():
		t.Post(*m)
	case t.journal.OnPauseEnd != nil:
		t.journal.Change(t.journal.OnPauseEnd)
	}
}
