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

// effects holds those that this call has started, by their logs.
type effects struct {
	mu      sync.Mutex
	started map[string]Effect
}

// Effect returns the effect that has the given log.
func (t *Thread) Effect(ctx context.Context, log string) (Effect, error) {
	t.effects.mu.Lock()
	effect, known := t.effects.started[log]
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

// A Start is a new start of an effect, and what the thread should link it to.
type Start struct {
	Effect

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
func (t *Thread) StartEffect(s Start) error {
	if !t.effects.advance(s.Effect) {
		return errors.New("another task has just started the same effect")
	}
	if !t.Saved() {
		return nil
	}
	note := record.Note{Kind: record.Effect, N: s.Starts, Data: []byte(s.Detail)}
	entries := []record.Entry{{Log: s.Log, Record: &record.Task{Status: record.Unchanged, Notes: []record.Note{note}}}}
	for _, c := range s.Callers {
		entries = append(entries, c.Log.noteEntry(c.Index, record.Note{Kind: record.ChildEffect, ID: c.Child, Key: s.Log}))
	}
	if s.Question != "" {
		entries = append(entries, DecisionEntry(record.Decision{Event: record.Started, ID: s.Question, Data: note.Data}))
	}
	t.Add(entries...)
	return t.Flush()
}

// advance counts a start, unless another task has already counted that one.
func (e *effects) advance(effect Effect) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.started[effect.Log].Starts >= effect.Starts {
		return false
	}
	if e.started == nil {
		e.started = map[string]Effect{}
	}
	e.started[effect.Log] = effect
	return true
}
