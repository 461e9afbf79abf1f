package graph

import (
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/state"
)

// ID identifies the task. It stays the same across retries, pauses and
// restarts, so it can serve as an idempotency key. A replay has new ids.
func (t *Task) ID() string { return record.TaskID(t.salt, int(t.index)) }

// Node returns the name of the task's node.
func (t *Task) Node() string { return t.code.name }

// Graph returns the name of the task's run: [Options.Name], or the graph's.
func (t *Task) Graph() string { return t.run.name }

// Thread returns the id of the thread, or "" if the run is not saved.
func (t *Task) Thread() string { return t.run.session.thread.ID }

// Namespace returns the path to the task's run, which is "" for the outermost.
func (t *Task) Namespace() string { return t.run.log.Namespace }

// Path returns the nodes that lead to the task, outermost first and ending with its own.
// It has their present names, where a namespace keeps those that a run began under.
func (t *Task) Path() []string {
	var nodes []string
	for at := t; at != nil; at = at.run.caller {
		nodes = append(nodes, at.Node())
	}
	slices.Reverse(nodes)
	return nodes
}

// Principal returns who the run acts for: the [Options.Principal] of the call
// that started it, whoever has resumed it since.
func (t *Task) Principal() string { return t.run.session.settings.Principal }

// Step returns the number of the checkpoint that this step will make.
func (t *Task) Step() int { return int(t.step) }

// Attempt returns 1, or more on a retry. It starts again after a restart, except
// for one that ends a retry's long wait, or under [Retry.Afresh].
func (t *Task) Attempt() int { return int(t.attempt) }

// Label returns one of the run's labels.
func (t *Task) Label(key string) string { return t.run.labels[key] }

// AddLabels lays labels over the run's, on the progress, tokens, spans and child
// runs that the task makes until undo is called. [Task.Label] does not see them.
func (t *Task) AddLabels(labels map[string]string) (undo func()) {
	t.mu().Lock()
	defer t.mu().Unlock()
	before := t.labels
	t.labels = new(overlay(t.labelsLocked(), maps.Clone(labels)))
	return func() {
		t.mu().Lock()
		defer t.mu().Unlock()
		t.labels = before
	}
}

// currentLabels returns those of the task's own work, and whether it is still open.
func (t *Task) currentLabels() (labels map[string]string, open bool) {
	t.mu().Lock()
	defer t.mu().Unlock()
	return t.labelsLocked(), t.outcome != nil
}

func (t *Task) labelsLocked() map[string]string {
	if t.labels == nil {
		return t.run.labels
	}
	return *t.labels
}

// Declares reports whether the task's graph has the channel c.
func (t *Task) Declares(c state.Channel) bool { return t.run.graph.Declares(c) }
