package recorder

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// An Effect is the latest start of something that cannot be taken back.
type Effect struct {
	Log    string
	Starts int
	Detail string
}

// effects holds those that this call has changed, by their logs.
type effects struct {
	mu      sync.Mutex
	changed map[string]Effect

	// unseen has those whose latest start no task has looked at. Only such a start
	// can be withdrawn, or a question about it could pass for one about the next.
	unseen map[string]bool
}

// Effect returns the effect that has the given log.
func (t *Thread) Effect(ctx context.Context, log string) (Effect, error) {
	t.effects.mu.Lock()
	effect, known := t.effects.changed[log]
	delete(t.effects.unseen, log)
	t.effects.mu.Unlock()
	effect.Log = log
	if known || !t.Saved() {
		return effect, nil
	}
	for rec, err := range record.Records[*record.Task](ctx, &t.Thread, log) {
		if err == nil && len(rec.Notes) != 1 {
			err = fmt.Errorf("%w: record %d is not an effect", checkpoint.ErrCorrupt, rec.Seq)
		}
		if err != nil {
			return effect, t.FailRead(ctx, err)
		}
		return Effect{Log: log, Starts: rec.Notes[0].N, Detail: string(rec.Notes[0].Data)}, nil
	}
	return effect, nil
}

// A Start is one start of an effect, and what the thread should link it to.
type Start struct {
	Before, After Effect

	// Question is the id of the one whose answer allowed the start, if any.
	Question string

	// Callers are the tasks that the starting task is nested in.
	Callers []Caller
}

// A Caller is a task of a log's newest checkpoint, and the id of a child of it.
type Caller struct {
	Log   *Log
	Index int
	Child string
}

// StartEffect stores a start, and all that is queued before it, whatever the mode.
func (t *Thread) StartEffect(s *Start) error {
	event := record.Decision{Event: record.Started, Data: []byte(s.After.Detail)}
	return t.changeEffect(s.Before, s.After, s.links(record.ChildEffect, event))
}

// WithdrawStart takes back an effect's latest start, and stores that likewise.
func (t *Thread) WithdrawStart(s *Start) error {
	event := record.Decision{Event: record.StartWithdrawn}
	return t.changeEffect(s.After, s.Before, s.links(record.ChildEffectWithdrawn, event))
}

// links returns a note of the given kind for each caller, and the event for the question.
func (s *Start) links(kind record.NoteKind, event record.Decision) []record.Entry {
	var entries []record.Entry
	for _, c := range s.Callers {
		entries = append(entries, c.Log.noteEntry(c.Index, record.Note{Kind: kind, ID: c.Child, Key: s.After.Log}))
	}
	if s.Question != "" {
		event.ID = s.Question
		event.Key = s.After.Log
		entries = append(entries, DecisionEntry(event))
	}
	return entries
}

// changeEffect stores an effect's new count in one write with its links, unless
// another task has changed the effect since it was from.
func (t *Thread) changeEffect(from, to Effect, links []record.Entry) error {
	err := t.queueEffect(from, to, links)
	if err != nil || !t.Saved() {
		return err
	}
	return t.Flush()
}

// queueEffect holds the lock while it queues, so that the log's last record is
// always the latest change.
func (t *Thread) queueEffect(from, to Effect, links []record.Entry) error {
	e := &t.effects
	e.mu.Lock()
	defer e.mu.Unlock()
	withdraws := to.Starts < from.Starts
	if current, known := e.changed[from.Log]; known && current != from {
		return errors.New("another task has just started the same effect")
	}
	if withdraws && !e.unseen[from.Log] {
		return errors.New("the start cannot be withdrawn, since a task has looked at the effect and may act on it")
	}
	if e.changed == nil {
		e.changed = map[string]Effect{}
		e.unseen = map[string]bool{}
	}
	e.changed[to.Log] = to
	e.unseen[to.Log] = !withdraws
	if t.Saved() {
		note := record.Note{Kind: record.Effect, N: to.Starts, Data: []byte(to.Detail)}
		count := record.Entry{Log: to.Log, Record: &record.Task{Status: record.Unchanged, Notes: []record.Note{note}}}
		t.Add(append([]record.Entry{count}, links...)...)
	}
	return nil
}
