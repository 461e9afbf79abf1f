package graph

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// This file matches what was stored under former names with today's children and nodes.

// formerKeys returns the keys that earlier builds may have given the child of a call.
func (t *Task) formerKeys(call *childCall) []string {
	switch {
	case t.code.subgraph:
		return t.code.Formerly
	case call.opts.Key == "":
		return slices.Concat(call.opts.Formerly, call.graph.program.Formerly)
	}
	return call.opts.Formerly
}

// wasNamed reports whether an earlier build may have given the call's child that name.
func (call *childCall) wasNamed(name string) bool {
	return slices.Contains(call.opts.Formerly, name) || call.opts.Name == "" && call.graph.program.Called(name)
}

// upgradeChildren lets a call find the child that an earlier build started for it under
// a former key or name, or with input of a former version. It changes only the memo.
func (t *Task) upgradeChildren(ctx context.Context, call *childCall) error {
	for _, stored := range t.renameChildren(call) {
		same, err := t.hadInput(ctx, stored, call)
		if err == nil && !same {
			continue
		}
		t.mu().Lock()
		defer t.mu().Unlock()
		if errors.Is(err, ErrChanged) {
			t.haltLocked(err)
		}
		if same {
			stored.child.input.digest = call.input.digest
		}
		return err
	}
	return nil
}

// A storedChild is a child, and the id that it had when the task was last locked.
type storedChild struct {
	child *child
	id    string
}

// An oldInput is what a graph makes of a stored child's input.
type oldInput struct {
	graph *Graph
	id    string
	input *recorder.OldInput
}

// hadInput reports whether a child was started with the call's input, under former names
// or versions.
func (t *Task) hadInput(ctx context.Context, stored storedChild, call *childCall) (_ bool, err error) {
	defer catch(&err) // Unmarshalers and reducers run here.
	old := stored.child.oldInput.Load()
	if old == nil || old.graph != call.graph || old.id != stored.id {
		thread := &t.run.session.thread
		input, err := thread.OldInput(ctx, stored.id, call.graph.program)
		if errors.Is(err, ErrChanged) {
			return false, err
		}
		if err != nil {
			return false, thread.FailRead(ctx, err)
		}
		old = &oldInput{graph: call.graph, id: stored.id, input: input}
		stored.child.oldInput.Store(old)
	}
	return old.input.Matches(call.input.writes, call.input.targets)
}

// renameChildren files the stored children of a call under today's key and name. If
// none of them has the call's input, it returns them.
func (t *Task) renameChildren(call *childCall) (mismatched []storedChild) {
	t.mu().Lock()
	defer t.mu().Unlock()
	m := t.memo
	if t.outcome == nil || m == nil || len(m.unvisited) == 0 {
		return nil
	}

	// A child keeps its own key, under which a replacement takes its place in the log.
	key := call.key()
	for _, former := range t.formerKeys(call) {
		if former != key && len(m.children[former]) > 0 {
			m.children[key] = slices.Concat(m.children[former], m.children[key])
			delete(m.children, former)
		}
	}
	for _, c := range m.children[key] {
		if m.unvisited[c] && call.wasNamed(c.name) {
			c.name = call.name()
		}
	}
	for _, c := range m.children[key] {
		switch {
		case c.id == "" || c.discarded || !t.sameName(c, call):
		case c.matches(call):
			return nil
		case m.unvisited[c]:
			mismatched = append(mismatched, storedChild{c, c.id})
		}
	}
	return mismatched
}

// childNote returns the note of a child that a call has just started.
func (t *Task) childNote(c *child, call *childCall) record.Note {
	note := record.Note{Kind: record.Child, Key: c.key, N: c.nth, ID: c.id, Data: []byte(c.name), Digest: call.input.digest}
	if !t.code.subgraph && call.opts.Name == "" && slices.Contains(t.code.Calls, call.graph) {
		note.MarkListed()
	}
	return note
}

// renameNodes gives the tasks, interrupts and waits of a snapshot of p's run the names that
// their nodes have today. Tasks are the run's unfinished ones, at every depth.
func (s *Snapshot) renameNodes(p *program.Program, tasks []*record.Unfinished) {
	if !p.RenamesNodes {
		return
	}
	for i := range s.Tasks {
		s.Tasks[i].Node = p.CurrentName(s.Tasks[i].Node)
	}

	programs := map[string]*program.Program{record.RootLog: p} // It has those that are known, by log.
	for _, task := range tasks {
		owner := programs[task.Log()]
		if owner == nil || owner.Node(task.Target.Node) == nil {
			continue
		}
		for _, child := range task.Children() {
			programs[child.ID] = owner.Node(task.Target.Node).Callee(child.Key, string(child.Data))
		}
	}
	rename := func(namespace string, node *string) {
		if owner := programs[record.LogOf(namespace)]; owner != nil {
			*node = owner.CurrentName(*node)
		}
	}
	for i := range s.Interrupts {
		rename(s.Interrupts[i].Namespace, &s.Interrupts[i].Node)
	}
	for i := range s.Waits {
		rename(s.Waits[i].Namespace, &s.Waits[i].Node)
	}
}
