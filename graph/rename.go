package graph

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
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
func (t *Task) upgradeChildren(ctx context.Context, call *childCall) (err error) {
	defer catch(&err) // Unmarshalers and reducers run here.
	thread := &t.run.session.thread
	for _, id := range t.renameChildren(call) {
		same, err := thread.SameInputUpgraded(ctx, id, call.graph.program, call.input.writes, call.input.targets)
		if errors.Is(err, ErrChanged) {
			t.mu().Lock()
			defer t.mu().Unlock()
			t.haltLocked(err)
			return err
		}
		if err != nil {
			return thread.FailRead(ctx, err)
		}
		if same {
			t.adoptInput(id, call)
			return nil
		}
	}
	return nil
}

// renameChildren files the stored children of a call under today's key and name. If
// none of them has the call's input, it returns their ids.
func (t *Task) renameChildren(call *childCall) (mismatched []string) {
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
		case c.id == "" || !t.sameName(c, call):
		case c.matches(call):
			return nil
		case m.unvisited[c]:
			mismatched = append(mismatched, c.id)
		}
	}
	return mismatched
}

// adoptInput gives the child with the given id the digest of the call's input.
func (t *Task) adoptInput(id string, call *childCall) {
	t.mu().Lock()
	defer t.mu().Unlock()
	for _, c := range t.memo.children[call.key()] {
		if c.id == id {
			c.input.digest = call.input.digest
		}
	}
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
