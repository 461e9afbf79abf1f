package graph

import (
	"cmp"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// Retry says how a failed node is tried again. The zero Retry never does.
//
// Each attempt starts with no writes, but keeps the answers, durable results
// and child runs of those before. A pause, a drain, a cancellation or a
// storage failure is never retried.
type Retry struct {
	// Attempts is the most there may be, the first included.
	Attempts int

	// The wait is Initial (default 500ms) after the first failure, and grows
	// by Factor (default 2) up to Max (default 128s).
	Initial, Max time.Duration
	Factor       float64

	// NoJitter turns off a random addition of up to half of each wait.
	NoJitter bool

	// If picks the errors to retry. The default picks all but panics,
	// [ErrChanged], and exceeded limits and budgets.
	If func(error) bool
}

func (p *Retry) valid() bool {
	return p.Attempts >= 0 && p.Initial >= 0 && p.Max >= 0 && p.Factor >= 0
}

// wants reports whether to try again after the given attempt has failed with err.
func (p *Retry) wants(err error, attempt int) bool {
	if attempt >= p.Attempts {
		return false
	}
	if p.If != nil {
		defer catch(new(error)) // The node's error is the one worth reporting.
		return p.If(err)
	}
	for _, final := range []error{ErrLimit, ErrStepLimit, ErrBudget, ErrChanged} {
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
