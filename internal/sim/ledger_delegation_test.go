package sim

import (
	"slices"
	"time"
)

// This file checks that a gated delegation runs only once it is approved, and
// that one approval lasts for all of the subagent's work.

// delegationAmount stands in a question and its answers for "the subagent may run".
const delegationAmount = 1

// addGatedDelegation records a task call that needs approval.
func (l *ledger) addGatedDelegation(c *toolCall) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gatedDelegations = append(l.gatedDelegations, c)
}

// checkDelegated checks that each gated delegation above a piece of work has
// been approved, and records that the approval was acted on.
func (l *ledger) checkDelegated(id string) {
	for _, c := range l.gatedDelegations {
		if !within(id, c.subjob()) {
			continue
		}
		a := l.latestAnswer(c.work())
		switch {
		case a == nil || a.amount != delegationAmount:
			l.violate("%s is at work, and no one has approved %s", id, c.work())
		case a.question.paid == nil:
			l.counts["delegation: approved"]++
			a.question.paid = &payment{work: c.work(), at: time.Now(), answer: a}
		}
	}
}

// latestAnswer returns the first standing answer to the latest question about
// a piece of work that has one, or nil.
func (l *ledger) latestAnswer(work string) *answer {
	for _, q := range slices.Backward(l.questions) {
		i := slices.IndexFunc(q.answers, (*answer).stands)
		if q.Work == work && i >= 0 {
			return q.answers[i]
		}
	}
	return nil
}

// checkNotUnderWay checks that no one is asked about a delegation whose
// subagent has saved work, which a rejection would throw away.
func (l *ledger) checkNotUnderWay(q *question) {
	for _, c := range l.gatedDelegations {
		saved := func(w *work) bool { return within(w.id, c.subjob()) && !w.lost && !w.undone }
		if c.work() == q.Work && slices.ContainsFunc(l.works, saved) {
			l.violate("%s is asked about again, though its subagent is under way", q.Work)
		}
	}
}
