package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file checks that a request fails only for a true reason.

// A request is one call of the graph, direct or queued.
type request struct {
	name    string
	id      string // of its queued run
	input   graph.Input
	options graph.Options
	ifBusy  queue.Strategy
	run     *run // that it starts or continues
	starts  bool // It is new input.
	queued  bool
	slept   bool // Its run has been seen to wait for a time or a signal.
	answers []*answer

	// downtime is how long it stays in a queue that has shut down.
	downtime time.Duration

	// undoneTo is where a queue would roll it back to, if that is known.
	undoneTo *mark

	// These say what may go wrong.
	invalid      bool // An answer is stale or malformed, so it must be refused.
	mayBeLate    bool // An answer's deadline had come by the time that it was delivered.
	otherContext bool // It names a context that is not its run's, so it must be refused.
	blocked      bool // It is new input that may find unfinished work.
	stopped      bool // It has been cancelled or drained.
	change       change
}

// delivered records that the request reaches the product now.
func (r *request) delivered() {
	r.mayBeLate = slices.ContainsFunc(r.answers, func(a *answer) bool { return a.question.overdue() })
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isStorageFault(err error) bool {
	return isAny(err, errKilled, checkpoint.ErrUnavailable, checkpoint.ErrFull)
}

// conclude checks how a request has ended, given the sites at which faults
// struck, and records its fate.
func (l *ledger) conclude(r *request, err error, struck []site) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  %s ends: %s", r.name, describe(err))
	fate, outcome := l.judge(r, err, struck)
	l.counts["request: "+outcome]++
	if (r.invalid || r.otherContext) && fate == accepted {
		l.violate("%s is accepted", r.name)
	}
	l.checkTimely(r, fate)
	if r.starts && r.run.fate == uncertain {
		r.run.fate = fate
	}
	if !r.starts && fate == accepted {
		r.run.raised(r.options.Budget)
	}
	for _, a := range r.answers {
		a.fate = fate
		if m := a.question.paid; fate == refused && m != nil && m.answer == a {
			l.violate("%s is refused, but has paid %s", r.name, m.work)
		}
	}
}

// judge returns the fate of a request that has ended with err, and a name for
// that outcome. It lists every error that a request may have.
func (l *ledger) judge(r *request, err error, struck []site) (fate, string) {
	storageFailed := slices.Contains(struck, atWrite) || slices.Contains(struck, atRead) || slices.Contains(struck, atInboxRead)
	callFailed := slices.Contains(struck, atCall)
	switch {
	case err == nil:
		return accepted, "accepted"
	case isStorageFault(err) && storageFailed:
		return uncertain, "cut off by a kill or by the storage"
	case isAny(err, context.Canceled, graph.ErrDrained) && r.stopped:
		return uncertain, "stopped"
	case errors.Is(err, graph.ErrAnswer) && (r.invalid || r.mayBeLate):
		return refused, "refused answer"
	case errors.Is(err, graph.ErrUnfinished) && r.blocked:
		return refused, "refused input"
	case errors.Is(err, queue.ErrBusy) && r.ifBusy == queue.Reject:
		return refused, "refused input"
	case strings.Contains(err.Error(), "Options.Context") && r.otherContext:
		return refused, "refused context"
	case errors.Is(err, graph.ErrChanged) && r.change != "":
		return refused, "refused by changed code"
	case errors.Is(err, graph.ErrBudget):
		return accepted, l.checkBudgetError(r.run, err)
	case errors.Is(err, model.ErrAuth) && callFailed,
		graph.IsOutage(err) && (callFailed || slices.Contains(struck, atBank)) && !r.queued: // A queue waits an outage out.
		return accepted, "failed by a model or a service"
	}
	l.violate("%s fails for no good reason: %v", r.name, err)
	return uncertain, "failed"
}

// describe names an error for the trace. Its text would not do, since that can
// depend on which of two tasks noticed a fault first.
func describe(err error) string {
	if err == nil {
		return "ok"
	}
	kinds := []error{
		errKilled, checkpoint.ErrUnavailable, checkpoint.ErrFull, context.Canceled, graph.ErrDrained, graph.ErrAnswer,
		graph.ErrUnfinished, graph.ErrChanged, graph.ErrBudget, model.ErrUnavailable, model.ErrRateLimit, model.ErrAuth,
	}
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return err.Error()
}

// neverApplied records that a request was rolled back before it had saved anything.
func (l *ledger) neverApplied(r *request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.starts {
		r.run.fate = undone
	}
	for _, a := range r.answers {
		a.fate = undone
	}
}
