package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// Retry says how a failed node is tried again. The zero Retry never does.
//
// Each attempt starts with no writes, but keeps the answers, durable results
// and child runs of those before. A pause, a drain, a cancellation or a
// storage failure is never retried.
//
// A wait of over five minutes is slept as by [Sleep], if the thread has an inbox.
type Retry struct {
	// Attempts is the most there may be, the first included.
	Attempts int

	// The wait is Initial (default 500ms) after the first failure, and grows
	// by Factor (default 2) up to Max (default 128s).
	Initial, Max time.Duration
	Factor       float64

	// NoJitter turns off a random addition of up to half of each wait.
	NoJitter bool

	// Afresh makes a failed attempt discard its child runs, so that the next asks
	// them again instead of getting their saved answers. It keeps those inside a
	// [Durable] step that has finished, and all of them after a failure that is
	// [Task.Resumable]. If a child has started an effect, such as an approved call, or
	// has been pinned (see [Task.Pin]), nothing is discarded and there is no further attempt.
	Afresh bool

	// If picks the errors to retry. The default picks all but panics,
	// [ErrChanged], [ErrExpired], and exceeded limits and budgets.
	If func(error) bool
}

func (p *Retry) valid() bool {
	return p.Attempts >= 0 && p.Initial >= 0 && p.Max >= 0 && p.Factor >= 0
}

// wants reports whether to try again after the given attempt has failed with err.
func (p *Retry) wants(err error, attempt int) bool {
	if attempt >= p.Attempts || errors.Is(err, errHasActed) {
		return false
	}
	if p.If != nil {
		defer catch(new(error)) // The node's error is the one worth reporting.
		return p.If(err)
	}
	for _, final := range []error{ErrLimit, ErrStepLimit, ErrBudget, ErrChanged, ErrExpired} {
		if errors.Is(err, final) {
			return false
		}
	}
	_, panicked := errors.AsType[*PanicError](err)
	return !panicked
}

// delay returns how long to wait after the given attempt.
func (p *Retry) delay(attempt int) time.Duration {
	policy := backoff.Policy{Initial: cmp.Or(p.Initial, 500*time.Millisecond), Max: cmp.Or(p.Max, 128*time.Second), Factor: p.Factor}
	if !p.NoJitter {
		policy.Jitter = 0.5
	}
	return policy.Delay(attempt)
}

// longRetry is the longest wait that a task sits out in its goroutine. It is above
// any that the defaults give.
const longRetry = 5 * time.Minute

// retry makes the further attempts that a task's node asks for, after the given one has failed.
func (r *run) retry(ctx context.Context, i, attempt int) {
	k := &r.tasks[i]
	policy := &r.code(i).Retry
	for ; k.status == failed && policy.wants(k.err, attempt); attempt++ {
		delay := policy.delay(attempt)
		if delay > longRetry && r.session.thread.HasInbox() {
			k.pauseForRetry(attempt, time.Now().Add(delay))
			return
		}
		if err := backoff.Sleep(ctx, delay); err != nil {
			k.moveTo(pending, cancelled(ctx))
			return
		}
		r.attempt(ctx, i, attempt+1, false)
	}
}

var errHasActed = errors.New("it cannot start afresh without repeating or losing that")

// discardChildren discards the children of a closed attempt that failed with cause, and
// returns the error that the attempt ends with. A child that is at a question stays.
func (t *Task) discardChildren(ctx context.Context, cause error) error {
	if t.memo == nil {
		return cause
	}
	children := slices.DeleteFunc(t.memo.sortedChildren(), func(c *child) bool { return c.id == "" || c.discarded })
	for _, c := range children {
		if (c.taker == t || c.lastCaller == t) && !c.step.isSaved() && t.memo.hasActed(c) {
			return fmt.Errorf("%w (child %q has started an effect or taken a signal, and %w)", cause, c.key, errHasActed)
		}
	}

	// The count is saved, or each pause of a fresh child would start it again.
	attempts := t.Attempt()
	if attempts >= t.code.Retry.Attempts {
		attempts = 0
	}
	for _, c := range children {
		replaceable, err := t.replaceable(ctx, c)
		if err != nil {
			return err
		}
		if replaceable {
			c.discarded = true
			t.run.log.SaveNote(int(t.index), record.Note{Kind: record.ChildDiscarded, ID: c.id, N: attempts})
		}
	}
	return cause
}

// pauseForRetry pauses a task that has failed so many attempts, until the next is due.
func (k *task) pauseForRetry(attempts int, due time.Time) {
	if k.memo == nil {
		k.memo = new(memo)
	}
	wait := k.memo.addQuestion(record.Note{Kind: record.RetryWait, N: attempts, Fields: record.DueFields(due)})
	wait.asker = new(Task) // No attempt has asked for it, and it is all that the task waits for.
	k.memo.lastAsker = wait.asker
	k.moveTo(paused, ErrPaused)
}

// takeRetried returns how many attempts were made before a pause for a retry. The
// memo may be nil.
func (m *memo) takeRetried() int {
	if m == nil {
		return 0
	}
	attempts := m.retried
	m.retried = 0
	return attempts
}
