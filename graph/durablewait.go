package graph

import (
	"context"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A task finds its waits again by their keys and their order. A durable step that has
// finished is skipped, with the waits in it, so this file takes those out of that order.

// A durableStep is a call of [Durable] whose function is running. Its task's lock guards it.
type durableStep struct {
	task  *Task
	key   string
	outer *durableStep // outer is the step of the same task that it is inside, if any.
	waits []*question
	saved bool // saved is set once the step has a result.
}

// isSaved reports whether s, which may be nil, or a step around it has a result.
func (s *durableStep) isSaved() bool { return s != nil && (s.saved || s.outer.isSaved()) }

type stepKey struct{}

// stepOf returns the task's innermost step that ctx is inside, or nil.
func (t *Task) stepOf(ctx context.Context) *durableStep {
	step, _ := ctx.Value(stepKey{}).(*durableStep)
	if step == nil || step.task != t {
		return nil
	}
	return step
}

func (t *Task) beginStep(ctx context.Context, key string) *durableStep {
	step := &durableStep{task: t, key: key, outer: t.stepOf(ctx)}
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome != nil {
		t.memo.steps = append(t.memo.steps, step)
	}
	return step
}

func (t *Task) endStep(step *durableStep) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome != nil {
		t.memo.steps = slices.DeleteFunc(t.memo.steps, func(other *durableStep) bool { return other == step })
	}
}

// noteInSteps adds a wait to a step, which may be nil, and to those around that. A
// [Question] has no context to name its step, and counts as inside all that are running.
// At worst, that has it asked once more.
func (m *memo) noteInSteps(step *durableStep, q *question) {
	if q.Kind == record.Question {
		for _, running := range m.steps {
			running.waits = append(running.waits, q)
		}
	}
	for ; step != nil; step = step.outer {
		step.waits = append(step.waits, q)
	}
}

// spend marks the waits that have ended inside a step which has finished, and returns their ids.
func (s *durableStep) spend() []byte {
	var ids []string
	for _, q := range s.waits {
		if q.settled() && !q.spent {
			q.spent = true
			ids = append(ids, q.ID)
		}
	}
	return []byte(strings.Join(ids, " "))
}

// restoreSpent marks the waits whose ids spend has returned.
func (m *memo) restoreSpent(ids []byte) {
	for id := range strings.FieldsSeq(string(ids)) {
		for _, q := range slices.Backward(m.questions) {
			if q.ID == id {
				q.spent = true
				break
			}
		}
	}
}
