package graph

import (
	"errors"

	"github.com/deepgraph-go/deepgraph/model"
)

// IsOutage reports whether err is one that passes by itself: a model that is
// unavailable or rate limited. A queue tries such a run again later.
func IsOutage(err error) bool {
	return errors.Is(err, model.ErrUnavailable) || errors.Is(err, model.ErrRateLimit)
}

// Resumable reports whether err is no fault of the task's work, and will pass
// or can be mended: an outage, a bad key, [ErrChanged], or a used-up budget of
// the task's run or of one above it.
//
// A node should return such an error instead of working around it. The other
// tasks of the step then finish, the run stops, and [Resume] continues every
// child where it was.
func (t *Task) Resumable(err error) bool { return t.run.resumable(err) }

func (r *run) resumable(err error) bool {
	if IsOutage(err) || errors.Is(err, model.ErrAuth) || errors.Is(err, ErrChanged) {
		return true
	}
	if _, ok := errors.AsType[*restoredFailure](err); ok {
		return true
	}
	budget, ok := errors.AsType[*budgetError](err)
	if !ok {
		return false
	}
	for ; r != nil; r = r.parent() {
		if budget.holder == r {
			return true
		}
	}
	return false
}

// A budgetError is an [ErrBudget] that knows whose budget it is about.
type budgetError struct {
	holder *run
	text   string
}

func (e *budgetError) Error() string { return e.text }
func (e *budgetError) Unwrap() error { return ErrBudget }
