package graph

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/text"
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
		if t.code.collects() {
			t.memo = cmp.Or(t.memo, new(memo))
			t.memo.looked = append(t.memo.looked, effectKey{key: key, log: effect.log})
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

// An effectKey is the key of an effect, if that is known, and its log.
type effectKey struct{ key, log string }

// startedEffects describes the effects that a task which has ended, or a run below it, may
// have started: each by its detail, or else by its key. The memo may be nil.
func (r *run) startedEffects(ctx context.Context, m *memo) ([]string, error) {
	if m == nil {
		return nil, nil
	}
	keys := slices.Clone(m.looked)
	for _, e := range m.effects {
		keys = append(keys, effectKey{key: "an effect of a child", log: e.log})
	}
	var started []string
	listed := map[string]bool{}
	for _, k := range keys {
		if listed[k.log] {
			continue
		}
		listed[k.log] = true
		stored, err := r.session.thread.Effect(ctx, k.log)
		if err != nil {
			return nil, err
		}
		if stored.Starts > 0 {
			started = append(started, text.Truncate(cmp.Or(stored.Detail, k.key), maxItemText))
		}
	}
	if len(m.pinned) > 0 {
		started = append(started, "a child that has taken a signal, or started work elsewhere")
	}
	return started, nil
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
