package graph

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// An Effect is something that cannot be taken back, such as a payment. The
// thread counts how often it was started, so that a task which finds it
// started, yet has no result, can ask instead of doing it again.
//
// When a question guards the effect, ask it under [Question.For] the number of
// starts. Otherwise the answer that allowed one start also allows the next.
//
// The count belongs to the thread, not to a branch: a replay sees it too, and
// it outlives pruning and rollbacks. Only [Archive.Delete] resets it.
type Effect struct {
	Starts int    // Starts is how many times Start has succeeded, less those withdrawn.
	Detail string // Detail was given to the latest of them.

	task  *Task
	log   string
	start *recorder.Start // start is the one that Withdraw would take back.
}

// Effect returns the thread's effect with the given key.
func (t *Task) Effect(ctx context.Context, key string) (*Effect, error) {
	effect, err := t.effect(ctx, record.EffectLog(key))
	if err != nil {
		return nil, err
	}
	t.withOutcome(func(*planner.Outcome) {
		if t.memo != nil && t.memo.inDoubt {
			effect.Starts = max(effect.Starts, 1)
		}
	})
	return effect, nil
}

func (t *Task) effect(ctx context.Context, log string) (*Effect, error) {
	stored, err := t.run.session.thread.Effect(ctx, log)
	if err != nil {
		return nil, err
	}
	return &Effect{Starts: stored.Starts, Detail: stored.Detail, task: t, log: log}, nil
}

// ChildEffects returns the effects that the task's children, and the runs below
// them, have started in any of its attempts, in order. A withdrawn start does
// not count.
func (t *Task) ChildEffects(ctx context.Context) ([]*Effect, error) {
	var started []childEffect
	t.withOutcome(func(*planner.Outcome) {
		if t.memo != nil {
			started = slices.Clone(t.memo.effects)
		}
	})
	var effects []*Effect
	listed := map[string]bool{}
	for _, s := range started {
		if listed[s.log] {
			continue
		}
		listed[s.log] = true
		effect, err := t.effect(ctx, s.log)
		if err != nil {
			return nil, err
		}
		if effect.Starts > 0 { // A fork or a rollback may have cut off the note of a withdrawal.
			effects = append(effects, effect)
		}
	}
	return effects, nil
}

// Start records that the effect is about to happen. In every durability mode
// it returns only when that, and all the run's earlier work, is stored under a
// claim that still holds. If it fails, do not go ahead.
func (e *Effect) Start(detail string) error {
	t := e.task
	start := &recorder.Start{
		Before: recorder.Effect{Log: e.log, Starts: e.Starts, Detail: e.Detail},
		After:  recorder.Effect{Log: e.log, Starts: e.Starts + 1, Detail: detail},
	}
	err := t.withMemo(func(m *memo) error {
		if answers := m.answersGiven(t); len(answers) > 0 {
			start.Question = answers[len(answers)-1]
		}
		return nil
	})
	if err != nil {
		return err
	}
	for r := t.run; r.caller != nil; r = r.parent() {
		start.Callers = append(start.Callers, r.caller.noteChildEffect(record.LogOf(r.log.Namespace), e.log))
	}
	if err := t.run.session.thread.StartEffect(start); err != nil {
		return err
	}
	e.Starts = start.After.Starts
	e.Detail = detail
	e.start = start
	return nil
}

// Withdraw takes back the start that e has just made. Call it only when the
// effect provably did not happen, as when a connection was refused. The count and
// the detail are then as before, so the answer that allowed that start allows
// another, and the thread's decisions no longer show it.
//
// Like Start, it returns only when that is stored. It fails if [Task.Effect] has
// shown the start to anyone meanwhile. If it fails, take the start to stand.
func (e *Effect) Withdraw() error {
	t, start := e.task, e.start
	if start == nil {
		return errors.New("there is no start to withdraw: call Withdraw once, on the Effect whose Start succeeded")
	}
	if err := t.checkRunning(); err != nil {
		return err
	}
	e.start = nil
	if err := t.run.session.thread.WithdrawStart(start); err != nil {
		return err
	}
	for r := t.run; r.caller != nil; r = r.parent() {
		r.caller.dropChildEffect(record.LogOf(r.log.Namespace), e.log)
	}
	e.Starts = start.Before.Starts
	e.Detail = start.Before.Detail
	return nil
}

// noteChildEffect remembers that an effect is starting in a child of the task,
// and returns where to store that.
func (t *Task) noteChildEffect(childID, log string) recorder.Caller {
	t.mu().Lock()
	defer t.mu().Unlock()
	t.memo.effects = append(t.memo.effects, childEffect{child: childID, log: log})
	return recorder.Caller{Log: t.run.log, Index: int(t.index), Child: childID}
}

// dropChildEffect undoes one noteChildEffect.
func (t *Task) dropChildEffect(childID, log string) {
	t.mu().Lock()
	defer t.mu().Unlock()
	t.memo.dropEffect(childEffect{child: childID, log: log})
}
