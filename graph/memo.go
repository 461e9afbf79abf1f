package graph

import (
	"maps"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A memo is what a task keeps from one attempt to the next. In a saved run it
// is also stored, as notes. The lock of the current attempt's Task guards it.
type memo struct {
	questions []*question
	unsaved   []record.Note // unsaved has the questions that no record holds yet.
	lastAsker *Task         // lastAsker is the latest attempt to ask any question.
	lastEnded *Task         // lastEnded is the latest attempt to have ended.

	// retried counts the attempts that were made before the task paused for a retry, or
	// last discarded its children.
	retried int

	steering []*steering

	results map[string]result // results are those of durable steps, by key.
	steps   []*durableStep    // steps are those that are running.

	numbered map[string]*Task // numbered has the attempt that holds each key of [Task.Numbered].

	receipts map[string]*Task // receipts has the latest attempt to make each write to the store.

	children map[string][]*child // children are the child runs, by key.
	running  sync.WaitGroup      // running counts the calls of children that are under way.

	// unvisited has the stored children that this call has yet to invoke.
	unvisited map[*child]bool

	// diverged is set once this call has given the node cause to take another path
	// than before: it has started a new child, or finished one that had failed.
	diverged bool

	// effects lists those that the children, or runs below them, have started.
	effects []childEffect

	// looked lists those that the task itself has looked up in this call, if its node
	// collects failures.
	looked []effectKey

	// pinned has the ids of the children that must not be replaced; see [Task.Pin].
	pinned map[string]bool

	// inDoubt is set if the task may have started effects whose records are lost.
	inDoubt bool

	// failure is the error for the node's handler, while that runs in the node's place.
	failure error
}

// A childEffect is the log of an effect, and the id of the child that it was started in.
type childEffect struct{ child, log string }

// restoreMemo returns the memo that a task's notes describe, or nil.
func restoreMemo(saved *record.TaskState) *memo {
	if len(saved.Notes) == 0 {
		return nil
	}
	m := &memo{results: map[string]result{}, unvisited: map[*child]bool{}, pinned: map[string]bool{}}
	answers := saved.Answers()
	hasFailed := map[string]bool{}
	discarded := map[string]bool{}
	for _, n := range saved.Notes {
		switch n.Kind {
		case record.Question, record.Sleep, record.SignalWait:
			m.questions = append(m.questions, &question{Note: n, answer: answers[n.ID]})
		case record.Expiry, record.Signal:
			m.endQuestion(&n)
		case record.Steering:
			m.steering = append(m.steering, &steering{key: n.ID, input: n.Data, saved: true})
		case record.Result:
			m.results[n.Key] = result{data: n.Data, done: true}
			m.restoreSpent(n.Digest)
		case record.ChildFailure:
			hasFailed[n.ID] = true
		case record.ChildDiscarded:
			discarded[n.ID] = true
			m.retried = n.N
		case record.ChildPinned:
			m.pinned[n.ID] = true
		case record.ChildEffect:
			m.effects = append(m.effects, childEffect{child: n.ID, log: n.Key})
		case record.ChildEffectWithdrawn:
			m.dropEffect(childEffect{child: n.ID, log: n.Key})
		case record.Doubt:
			m.inDoubt = true
		case record.Failure:
			m.failure = restoreFailure(&n)
		case record.FailureDropped:
			m.failure = nil
		}
	}
	if retry := saved.LastRetry(); retry != nil && saved.Status == record.Pending {
		m.retried = retry.N
	}
	for _, n := range saved.Children() {
		c := &child{key: n.Key, nth: n.N, id: n.ID, name: string(n.Data), hasFailed: hasFailed[n.ID], discarded: discarded[n.ID]}
		c.input.digest = n.Digest
		m.addChild(c)
		m.unvisited[c] = true
	}
	return m
}

// dropEffect forgets the latest start of an effect in a child.
func (m *memo) dropEffect(withdrawn childEffect) {
	for i, e := range slices.Backward(m.effects) {
		if e == withdrawn {
			m.effects = slices.Delete(m.effects, i, i+1)
			return
		}
	}
}

// hasActed reports whether c, or a run below it, has started an effect or been pinned.
func (m *memo) hasActed(c *child) bool {
	return m.pinned[c.id] || slices.ContainsFunc(m.effects, func(e childEffect) bool { return e.child == c.id })
}

func (m *memo) addChild(c *child) {
	if m.children == nil {
		m.children = map[string][]*child{}
	}
	m.children[c.key] = append(m.children[c.key], c)
}

// sortedChildren returns all the children, in the order of their keys.
func (m *memo) sortedChildren() []*child {
	var all []*child
	for _, key := range slices.Sorted(maps.Keys(m.children)) {
		all = append(all, m.children[key]...)
	}
	return all
}

// endAttempt ends the child runs that a closed attempt has left behind, which
// would otherwise go on to write about a step that is over.
func (m *memo) endAttempt(t *Task) {
	for _, children := range m.children {
		for _, c := range children {
			if c.cancel != nil {
				c.cancel()
			}
		}
	}
	m.running.Wait()
	m.steps = nil
	m.lastEnded = t
}

// HasProgress reports whether an earlier call of the graph has left the task a
// question, a durable result or a child that this attempt has yet to come back
// to. Code that dispatches by name can use it to tell a name that never existed
// from one that a deploy has removed, which should be [ErrChanged].
func (t *Task) HasProgress() bool {
	t.mu().Lock()
	defer t.mu().Unlock()
	m := t.memo
	if t.outcome == nil || m == nil {
		return false
	}
	for _, res := range m.results {
		if res.taker == nil {
			return true
		}
	}
	return len(m.unvisited) > 0 || slices.ContainsFunc(m.questions, func(q *question) bool { return q.asker == nil })
}
