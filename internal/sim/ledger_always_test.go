package sim

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks that "always allow" holds for the later first starts of one agent's
// gated tool, and for nothing else.

// addPayCall records a call of the gated tool that an agent has just made.
func (l *ledger) addPayCall(work string, by *agentPlan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.payCalls[work] = payCallRecord{agent: by, allowedBy: l.standingFor(by)}
}

// A payCallRecord has the agent of such a call, and the standing answers when it was made.
type payCallRecord struct {
	agent     *agentPlan
	allowedBy []*answer
}

// standingFor returns the answers that may be in force, and that always allow an agent to pay.
func (l *ledger) standingFor(agent *agentPlan) (standing []*answer) {
	for _, q := range l.questions {
		for _, a := range q.answers {
			if a.always && a.stands() && l.payCalls[q.Work].agent == agent {
				standing = append(standing, a)
			}
		}
	}
	return standing
}

// isAlwaysAllowed reports whether a standing answer allows a payment.
func (l *ledger) isAlwaysAllowed(m *payment, earlier int) bool {
	return m.gated && earlier == 0 && len(l.standingFor(l.payCalls[m.work].agent)) > 0
}

// checkNotAllowed checks that no one is asked about a call that a standing answer allows.
// An upgrade renames the tool, which ends those.
func (l *ledger) checkNotAllowed(q *question) {
	q.edition = l.layout.edition
	holds := func(a *answer) bool { return a.fate == accepted && a.question.edition == q.edition }
	if !slices.ContainsFunc(l.payCalls[q.Work].allowedBy, holds) {
		return
	}
	if q.Starts == 0 {
		l.violate("%s is asked about, though it is always allowed", q.Work)
	}
	l.counts["question: in doubt, though always allowed"]++
}

// checkAllowed checks a decision that names a standing answer as its cause.
func (l *ledger) checkAllowed(d graph.Decision) {
	q, under := readQuestion(d.Interrupt), l.question(d.Under)
	given := func(a *answer) bool { return a.always && a.is(d) }
	switch {
	case under == nil || !slices.ContainsFunc(under.answers, given):
		l.violate("a decision says that %s has always allowed %s, which is not so", d.By, q.Work)
	case q.Starts > 0 || l.payCalls[q.Work].agent != l.payCalls[under.Work].agent:
		l.violate("%+v is allowed by the answer about %s", q.bill, under.Work)
	case !d.Finished.IsZero() && l.paymentsOf(q.Work) == 0:
		l.violate("a decision says that %s ran to its end, but it never paid", q.Work)
	}
}

// checkAllowedPayments checks that a decision tells of each payment that no one was asked about.
func (l *ledger) checkAllowedPayments(decisions []graph.Decision) {
	for _, m := range l.payments {
		tells := func(d graph.Decision) bool {
			return d.Under != "" && !d.Started.IsZero() && readQuestion(d.Interrupt).Work == m.work
		}
		if m.gated && m.answer == nil && !slices.ContainsFunc(decisions, tells) {
			l.violate("no decision tells what allowed %s to pay", m.work)
		}
	}
}
