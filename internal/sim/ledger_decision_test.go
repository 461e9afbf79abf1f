package sim

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks that the stored decisions match what happened.

func (l *ledger) checkDecisions(archive graph.Archive) {
	decisions, err := archive.Decisions(context.Background(), thread)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.violate("the decisions cannot be read: %v", err)
	}
	for _, q := range l.questions {
		if !slices.ContainsFunc(decisions, func(d graph.Decision) bool { return d.ID == q.ID && q.explains(d) }) {
			l.violate("no decision tells what became of %+v", q.bill)
		}
	}
	for _, d := range decisions {
		l.checkDecision(d)
	}
	l.checkAllowedPayments(decisions)
}

// explains reports whether a decision has the answer that mattered: the one
// that led to a payment, or else one that is known to be in force.
func (q *question) explains(d graph.Decision) bool {
	if q.paid != nil {
		return q.paid.answer.is(d) && !d.Started.IsZero() && !d.Started.After(q.paid.at)
	}
	i := slices.IndexFunc(q.answers, func(a *answer) bool { return a.fate == accepted })
	return i < 0 || q.answers[i].is(d)
}

// is reports whether a decision records this answer.
func (a *answer) is(d graph.Decision) bool {
	return a.fate != refused && !a.late && sameJSON(d.Answer, a.Value) && d.By == a.by && !d.Answered.Before(a.sent.Truncate(time.Microsecond))
}

// checkDecision checks that a decision claims nothing that did not happen.
func (l *ledger) checkDecision(d graph.Decision) {
	if d.Under != "" {
		l.checkAllowed(d)
		return
	}
	q := l.question(d.ID)
	if q == nil {
		q = readQuestion(d.Interrupt) // It was dropped before anyone looked.
	}
	if !sameJSON(d.Value, q.Value) {
		l.violate("a decision shows %s, but the question showed %s", d.Value, q.Value)
	}
	var given *answer
	if i := slices.IndexFunc(q.answers, func(a *answer) bool { return a.is(d) }); i >= 0 {
		given = q.answers[i]
	}
	switch {
	case d.Expired && (d.Answer != nil || !q.overdue()):
		l.violate("a decision says that %s expired, with the answer %s and the deadline %v", q.Work, d.Answer, q.Deadline)
	case d.Answer != nil && given == nil:
		l.violate("a decision says that %s answered %s to %s, which is not so", d.By, d.Answer, q.Work)
	case !d.Started.IsZero() && (given == nil || given.amount == 0):
		l.violate("a decision says that %s was started, on the answer %s", q.Work, d.Answer)
	case !d.Finished.IsZero() && !d.Started.IsZero() && q.paid == nil:
		l.violate("a decision says that %s ran to its end, but it never paid", q.Work)
	case !d.Started.IsZero() && q.paid == nil && !q.delegates && l.breaks == 0:
		l.violate("a decision says that %s was started, though it provably did nothing", q.Work)
	case q.byAgent && given != nil:
		l.checkRuling(d, given)
	}
}

func (l *ledger) checkRuling(d graph.Decision, given *answer) {
	ruling, _ := agent.RulingOf(d)
	ran := decodePayment(ruling.Ran) // An amount of 0 is a violation.
	if ruling.Ran != nil && given.question.delegates && sameJSON(ruling.Ran, ruling.Args) {
		ran.Amount = delegationAmount
	}
	wantAmount := 0
	if !d.Started.IsZero() {
		wantAmount = given.amount
	}
	if ruling.Decision != given.decision || ran.Amount != wantAmount {
		l.violate("%s decided to %s %s for %d, but the ruling is to %s, and %s ran",
			given.by, given.decision, given.question.Work, given.amount, ruling.Decision, ruling.Ran)
	}
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
