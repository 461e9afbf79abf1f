package sim

import (
	"encoding/json"
	"fmt"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file makes the requests of the thread's users.

var people = []string{"ana", "bo", "cy"}

func (d *driver) newRequest(format string, args ...any) *request {
	d.requests++
	id := fmt.Sprint("#", d.requests)
	return &request{id: id, name: id + " " + fmt.Sprintf(format, args...), options: graph.Options{Thread: thread}}
}

// newInput returns a request that starts a run, with a user and limits of its own.
func (d *driver) newInput() *request {
	id := fmt.Sprint("in", len(d.ledger.runs)+1)
	r := d.newRequest("input %s", id)
	r.starts = true
	p := d.process
	r.input = graph.With(inputs.Of(id), latestInput.Of(id), p.withJob(id), p.minutes.Of(p.stamp(preamble)))
	if d.plan.agent != nil {
		r.input = agent.Ask(id).With(inputs.Of(id), latestInput.Of(id), p.withJob(id), p.minutes.Of(p.stamp(preamble)))
	}
	if d.chance(40) {
		r.options.Abandon = true
		r.name += ", abandoning"
	}
	r.blocked = !r.options.Abandon && d.view.unfinished()
	c := d.chooseCaller(id, &r.options)
	d.chooseLimits(r)
	r.run = d.ledger.addRun(id, c, r.options)
	return r
}

func (d *driver) chooseLimits(r *request) {
	o := &r.options
	if d.chance(20) {
		o.Budget.Calls = int64(d.between(1, 4))
	}
	if d.chance(10) {
		o.Budget.Tokens = int64(d.between(5, 40))
	}
	if d.chance(15) {
		o.Budget.Cost = float64(d.between(1, 10))
	}
	if o.Budget != (graph.Budget{}) {
		r.name += fmt.Sprintf(", budget %+v", o.Budget)
	}
	if d.chance(20) {
		o.PauseBefore = d.chooseBreakpoint()
		r.name += fmt.Sprint(", pausing before ", o.PauseBefore)
	}
	o.StepLimit = pick(d.dice, 0, 500)
	o.Concurrency = pick(d.dice, 0, 0, 0, 1)
}

func (d *driver) chooseBreakpoint() []string {
	if d.plan.agent != nil {
		return []string{toolsNode}
	}
	stage := pick(d.dice, d.plan.flow.stages...)
	return []string{d.code.today(pick(d.dice, stage...).name)}
}

// resume returns a request that continues the run, and answers some of its questions.
func (d *driver) resume() *request {
	var questions []*question
	for _, in := range d.view.interrupts {
		q := d.ledger.question(in.ID)
		answers := d.healed || d.chance(75)
		if q.overdue() {
			answers = !d.healed && d.chance(25)
		}
		if answers {
			questions = append(questions, q)
		}
	}
	r := d.answer(questions...)
	if d.view.status == checkpoint.Failed {
		r.options.Budget = d.ledger.raise(r.run.id, d.dice)
	}
	if r.options.Budget != (graph.Budget{}) {
		r.name += fmt.Sprintf(", budget %+v", r.options.Budget)
	}
	return r
}

// resumeAsAnother returns a resume that would give the run another context.
func (d *driver) resumeAsAnother() *request {
	r := d.resume()
	r.options.Context = tenant.Of("another tenant")
	r.otherContext = true
	r.name += ", as another tenant"
	return r
}

// answer returns a resume in which one person answers the questions.
func (d *driver) answer(questions ...*question) *request {
	by := pick(d.dice, people...)
	r := d.newRequest("resume by %s", by)
	r.run = d.ledger.runs[d.view.latest()]
	r.options.Principal = by
	var answers []graph.Answer
	for _, q := range questions {
		a := d.decide(q)
		a.by = by
		d.ledger.addAnswer(a)
		r.answers = append(r.answers, a)
		r.name += fmt.Sprintf(", %s %s", a.decision, q.Work)
		if a.always {
			r.name += " always"
		}
		answers = append(answers, a.Answer)
	}
	r.input = graph.Resume(answers...)
	return r
}

func (d *driver) decide(q *question) *answer {
	a := &answer{question: q}
	a.decision = pick(d.dice, agent.Approve, agent.Approve, agent.Approve, agent.Reject)
	// Only an answer that would run something is bound to the code that asked.
	mustRun := d.code.change != ""
	if mustRun {
		a.decision = agent.Approve
	}
	if a.decision == agent.Approve {
		a.amount = q.Amount
	}
	approval, ok := agent.ApprovalOf(q.Interrupt)
	asked, forUser := agent.QuestionOf(q.Interrupt)
	switch {
	case forUser:
		a.Answer = asked.Answer(pick(d.dice, yes, no))
	case !ok:
		a.Answer = confirm.Answer(q.ID, a.decision == agent.Approve)
	case d.chance(20) && !q.delegates:
		a.decision, a.amount = agent.Edit, d.between(1, 99)
		a.Answer = approval.Edit(encodePayment(approval.Tool, payArgs{Work: q.Work, Amount: a.amount}))
	case d.chance(10) && !mustRun:
		a.decision, a.amount = agent.Respond, 0
		a.Answer = approval.Respond("It is settled.")
	case a.decision == agent.Approve && approval.Scope != "" && !q.delegates && d.chance(50):
		a.always = true
		a.Answer = approval.AllowAlways()
	case a.decision == agent.Approve:
		a.Answer = approval.Approve()
	default:
		a.Answer = approval.Reject("No.")
	}
	return a
}

// invalidAnswer returns a resume with one answer that is stale, repeated or
// malformed. A sound answer may come with it, and must not count either.
func (d *driver) invalidAnswer() *request {
	bad := pick(d.dice, d.ledger.questions...)
	questions := []*question{bad}
	if len(d.view.interrupts) > 0 && d.view.interrupts[0].ID != bad.ID {
		questions = append(questions, d.ledger.question(d.view.interrupts[0].ID))
	}
	r := d.answer(questions...)
	r.invalid = true
	r.name += ", the first answer invalid"
	answers := r.input.Answers()
	if d.view.waitsFor(bad.ID) {
		answers[0].Value = json.RawMessage(`{"type":"edit","args":{"amount":"all"}}`)
		if asked, ok := agent.QuestionOf(bad.Interrupt); ok {
			answers[0] = asked.Answer("perhaps")
		}
	}
	r.input = graph.Resume(answers...)
	return r
}
