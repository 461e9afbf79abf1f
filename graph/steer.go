package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A steering is an input that a task has been given from the inbox.
type steering struct {
	key   string
	input []byte
	saved bool  // saved is set once the input has left the inbox.
	taker *Task // taker is the latest attempt to have written it.
}

// TakeSteering writes to the task the input that a queue has been asked to steer the
// thread with, oldest first. An agent calls it before each model call. The input
// leaves the inbox in the write that saves the task's result, so it is applied once.
//
// A child run gets only input whose channels it shares with the outermost run. A
// subagent has a conversation of its own, and so gets no messages.
func (t *Task) TakeSteering(ctx context.Context) error {
	thread := &t.run.session.thread
	if !thread.HasInbox() {
		return nil
	}
	messages, err := thread.Messages(ctx, inbox.Steering)
	if err != nil {
		return err
	}
	var fresh []*steering
	for _, m := range messages {
		if !t.fitsSteering(m.Data) {
			break // What follows must not pass it.
		}
		if thread.Reserve(m) {
			fresh = append(fresh, &steering{key: m.Key, input: m.Data})
		}
	}
	for _, s := range t.claimSteering(fresh) {
		in, err := t.run.graph.decodeInput(s.input, t.run.session.graph)
		if err != nil {
			return fmt.Errorf("steering: %w", err)
		}
		t.pin()
		for _, update := range in.edit.Updates {
			update(t)
		}
	}
	return nil
}

// claimSteering adds to the task's steering, and returns all that this attempt has yet to write.
func (t *Task) claimSteering(fresh []*steering) []*steering {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.checkRunningLocked() != nil || t.memo == nil && len(fresh) == 0 {
		return nil
	}
	if t.memo == nil {
		t.memo = new(memo)
	}
	t.memo.steering = append(t.memo.steering, fresh...)
	unwritten := slices.DeleteFunc(slices.Clone(t.memo.steering), func(s *steering) bool { return s.taker == t })
	for _, s := range unwritten {
		s.taker = t
	}
	return unwritten
}

// fitsSteering reports whether the task can write an encoded input, and whether
// those writes would reach the outermost run.
func (t *Task) fitsSteering(input []byte) bool {
	stored, err := channel.Decode[storedInput](input)
	if err != nil {
		return false
	}
	for _, w := range stored.Writes {
		if !reachesOutermost(t.run.plan.Scope, w.Channel) {
			return false
		}
	}
	_, err = t.run.graph.decodeInput(input, t.run.session.graph)
	return err == nil
}

func reachesOutermost(scope *program.Scope, name string) bool {
	for ; scope.Parent != nil; scope = scope.Parent {
		slot, found := scope.Schema.Current(name)
		if !found || !scope.Shares(slot) {
			return false
		}
	}
	return true
}

// hasSteering reports whether m, which may be nil, has any.
func (m *memo) hasSteering() bool { return m != nil && len(m.steering) > 0 }

// takeSteering returns the notes of the steering that a task which is done takes
// from the inbox. They let it write that again, if its step cannot commit.
func (m *memo) takeSteering() []record.Note {
	var notes []record.Note
	for _, s := range m.steering {
		if !s.saved && s.taker == m.lastEnded {
			s.saved = true
			notes = append(notes, record.Note{Kind: record.Steering, ID: s.key, Data: s.input})
		}
	}
	return notes
}
