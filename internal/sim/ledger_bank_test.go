package sim

import "slices"

// This file checks that a payment which the bank turned away costs no approval
// and raises no doubt, unless a fault kept the product from storing that.

// turnedAway records that a payment provably did not happen.
func (l *ledger) turnedAway(m payment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  %s meets a fault: %s", m.work, bankDown)
	l.counts["fault: "+string(bankDown)]++
	m.answer = l.approvalOf(&m, l.paymentsOf(m.invoice))
	l.unpaid = append(l.unpaid, m)
}

// countComeback counts a payment that was turned away before, under the same answer or none.
func (l *ledger) countComeback(m *payment) {
	same := func(earlier payment) bool { return earlier.work == m.work && earlier.answer == m.answer }
	switch {
	case !slices.ContainsFunc(l.unpaid, same):
	case m.answer == nil && !m.gated:
		l.counts["payment: not gated, once the bank is back"]++
	default:
		l.counts["payment: same approval, once the bank is back"]++
	}
}

// checkDoubt checks that each start which a new question tells of was a payment,
// or may have been cut off by a kill or by the storage.
func (l *ledger) checkDoubt(q *question) {
	invoice := q.Work
	if !q.byAgent {
		invoice = invoiceOf(q.Work)
	}
	unexplained := q.Starts - l.paymentsOf(invoice)
	if q.delegates || unexplained <= 0 {
		return
	}
	if unexplained > l.breaks {
		l.violate("%s is in doubt after %d starts, though some of them provably did nothing", q.Work, q.Starts)
	}
	if slices.ContainsFunc(l.unpaid, func(m payment) bool { return m.invoice == invoice }) {
		l.counts["question: in doubt, though the bank was down"]++
	}
}
