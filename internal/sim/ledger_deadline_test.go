package sim

import (
	"slices"
	"strings"
	"time"
)

// This file checks that a question expires at its deadline, and only if no one has
// answered it by then.

// asks records that a question about a piece of work is put, or put again.
func (l *ledger) asks(id string, expires time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deadlines[id] = append(l.deadlines[id], dueAfter(expires))
}

// checkDeadline checks that a question has the deadline that it was asked with, and keeps it.
func (l *ledger) checkDeadline(q, shown *question) {
	asked := l.deadlines[q.Work]
	if len(asked) == 0 { // A call in doubt that has no gate never expires.
		asked = []time.Time{{}}
	}
	if !q.Deadline.Equal(shown.Deadline) || !slices.ContainsFunc(asked, q.Deadline.Equal) {
		l.violate("the question about %s has the deadline %v, and was asked with one of %v", q.Work, shown.Deadline, asked)
	}
}

// overdue reports whether the question's deadline has come.
func (q *question) overdue() bool { return !q.Deadline.IsZero() && !time.Now().Before(q.Deadline) }

// expiredText is part of what a model is told of an approval that has expired.
const expiredText = "expired before anyone answered"

// expired checks that a workflow was right to be told that its bill has expired.
func (l *ledger) expired(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkExpired(id)
	l.counts["deadline: a question expired"]++
}

// checkExpiredCall checks that a model was right to be told so of a call.
func (l *ledger) checkExpiredCall(id, text string) {
	l.checkExpired(id)
	inDoubt := strings.Contains(text, "may already have taken effect")
	switch {
	case inDoubt:
		l.counts["deadline: an approval expired, in doubt"]++
	case l.paymentsOf(id) > 0:
		l.violate("%s has paid, and the model is told %q", id, text)
	default:
		l.counts["deadline: an approval expired"]++
	}
}

func (l *ledger) checkExpired(id string) {
	l.tracef("  %s has expired", id)
	answered := func(deadline time.Time) bool {
		return slices.ContainsFunc(l.questions, func(q *question) bool {
			won := slices.ContainsFunc(q.answers, func(a *answer) bool { return a.fate == accepted })
			return q.Work == id && q.Deadline.Equal(deadline) && won
		})
	}
	missed := func(deadline time.Time) bool {
		return !deadline.IsZero() && !deadline.After(time.Now()) && !answered(deadline)
	}
	if !slices.ContainsFunc(l.deadlines[id], missed) {
		l.violate("%s has expired, though no deadline of it has passed unanswered", id)
	}
}

// checkTimely checks the fate of a request's answers against their deadlines.
func (l *ledger) checkTimely(r *request, f fate) {
	for _, a := range r.answers {
		switch {
		case a.late && f == accepted:
			l.violate("%s is accepted, though it came after the deadline of %s", r.name, a.question.Work)
		case a.late && f == refused:
			l.counts["deadline: a late answer lost"]++
		case f == accepted && r.downtime > 0 && a.question.overdue():
			l.counts["deadline: a timely answer won, though it executed late"]++
		}
	}
}
