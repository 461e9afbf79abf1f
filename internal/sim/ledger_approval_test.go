package sim

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks that what a person approved is exactly what runs, once.

// A question is an interrupt as a person was shown it.
type question struct {
	graph.Interrupt
	bill
	byAgent   bool    // It is an [agent.Approval].
	delegates bool    // It is about a task call.
	edition   edition // that asked it
	answers   []*answer
	paid      *payment // under it
}

// An answer is what a person sent to a question.
type answer struct {
	graph.Answer
	question *question
	by       string
	decision agent.Decision
	amount   int  // that it allows to be paid, or 0
	always   bool // It also allows the agent's later payments.
	sent     time.Time
	late     bool // It was sent after the deadline.
	fate     fate
}

// stands reports whether the answer may be in force.
func (a *answer) stands() bool { return !a.late && (a.fate == accepted || a.fate == uncertain) }

// A payment is one execution of something that cannot be taken back.
type payment struct {
	work    string
	invoice string
	amount  int
	gated   bool

	at     time.Time
	answer *answer // that allowed it
}

func readQuestion(in graph.Interrupt) *question {
	q := &question{Interrupt: in}
	if asked, ok := agent.QuestionOf(in); ok {
		q.bill = bill{Work: asked.Text}
		return q
	}
	approval, ok := agent.ApprovalOf(in)
	if !ok {
		q.bill, _ = confirm.Read(in)
		return q
	}
	q.byAgent = true
	if approval.Tool == deepagent.TaskTool || approval.Tool == deepagent.FollowUpTool {
		var task deepagent.TaskArgs
		_ = json.Unmarshal(approval.Args, &task) // A question without its work is a violation.
		given := order{Job: task.Description}
		_ = json.Unmarshal([]byte(task.Description), &given) // Only a typed subagent's is JSON.
		parent := strings.TrimSuffix(given.Job, ">"+approval.CallID)
		q.bill = bill{Work: parent + ":" + approval.CallID, Amount: delegationAmount, Starts: approval.Starts}
		q.delegates = true
		return q
	}
	args := decodePayment(approval.Args) // A question without its work is a violation.
	q.bill = bill{Work: args.Work, Amount: args.Amount, Starts: approval.Starts}
	return q
}

func (q *question) rollBack(to time.Time) {
	for _, a := range q.answers {
		if a.stands() && a.sent.After(to) {
			a.fate = undone
		}
	}
}

// question returns the question with an interrupt's id, or nil.
func (l *ledger) question(id string) *question {
	i := slices.IndexFunc(l.questions, func(q *question) bool { return q.ID == id })
	if i < 0 {
		return nil
	}
	return l.questions[i]
}

// checkQuestions records the questions that wait, and checks that each should.
func (l *ledger) checkQuestions(v *view) {
	for _, in := range v.interrupts {
		shown := readQuestion(in)
		q := l.question(in.ID)
		if q == nil {
			q = shown
			l.questions = append(l.questions, q)
			l.tracef("  it asks about %+v", q.bill)
			l.checkDoubt(q)
			l.checkNotAllowed(q)
		}
		if q.bill != shown.bill || inputOf(q.Work) != v.latest() {
			l.violate("an interrupt of %s that showed %+v shows %s", v.latest(), q.bill, in.Value)
		}
		if w := l.current[q.Work]; w != nil && !w.lost {
			l.violate("%s is asked about, though it has finished with %s", q.Work, w.receipt)
		}
		l.checkNotUnderWay(q)
		l.checkDeadline(q, shown)
		for _, a := range q.answers {
			if a.fate == accepted {
				l.violate("%s still waits, though its answer was accepted", q.Work)
			}
			if a.fate == uncertain {
				a.fate = refused
			}
		}
	}
}

// addAnswer records an answer that is about to be sent.
func (l *ledger) addAnswer(a *answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a.sent, a.fate = time.Now(), uncertain
	a.late = a.question.overdue()
	a.question.answers = append(a.question.answers, a)
}

// pay records a payment by a version of the program, and checks that it is allowed.
func (l *ledger) pay(m payment, changed change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  %s pays %d", m.work, m.amount)
	m.at = time.Now()
	earlier := l.paymentsOf(m.invoice)
	l.payments = append(l.payments, &m)
	if changed != "" {
		l.violate("%s pays under %s, which no one approved", m.work, changed)
	}
	m.answer = l.approvalOf(&m, earlier)
	l.countComeback(&m)
	if m.answer == nil && !m.gated && earlier == 0 {
		l.counts["payment: not gated"]++
		return
	}
	if m.answer == nil && l.isAlwaysAllowed(&m, earlier) {
		l.counts["payment: always allowed"]++
		return
	}
	if m.answer == nil {
		l.violate("%s pays %d after %d earlier payments, and no one has approved that", m.work, m.amount, earlier)
		return
	}
	m.answer.question.paid = &m
	if earlier == 0 {
		l.counts["payment: approved"]++
	} else {
		l.counts["payment: approved again, in doubt"]++
	}
}

// paymentsOf returns how often an invoice has been paid.
func (l *ledger) paymentsOf(invoice string) (n int) {
	for _, m := range l.payments {
		if m.invoice == invoice {
			n++
		}
	}
	return n
}

// approvalOf returns an unspent answer that allows a payment, from someone who
// was told of the earlier ones, or nil.
func (l *ledger) approvalOf(m *payment, earlier int) *answer {
	for _, q := range slices.Backward(l.questions) {
		if q.Work != m.work || q.paid != nil || q.Starts < earlier {
			continue
		}
		for _, a := range q.answers {
			if a.stands() && a.amount == m.amount {
				return a
			}
		}
	}
	return nil
}

// declined records that a workflow was told not to pay a bill.
func (l *ledger) declined(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkDeclined(id, "no")
}

// checkDeclined checks that a payment which was not made had been declined.
func (l *ledger) checkDeclined(id, result string) {
	declines := func(a *answer) bool { return a.stands() && a.amount == 0 }
	for _, q := range l.questions {
		if q.Work == id && slices.ContainsFunc(q.answers, declines) {
			return
		}
	}
	l.violate("no one has declined %s, and its result is %q", id, result)
}
