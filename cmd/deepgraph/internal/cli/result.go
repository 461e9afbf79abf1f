package cli

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// A result is what run and resume print with --json.
type result struct {
	Thread    string            `json:"thread"`
	Status    checkpoint.Status `json:"status"` // Status is done, paused or failed.
	Answer    string            `json:"answer"`
	Error     string            `json:"error"`
	Approvals []approval        `json:"approvals"`
	Questions []questionView    `json:"questions,omitempty"` // These are the interrupts that are not approvals.
	Usage     threads.Usage     `json:"usage"`
	threads.Timing
}

type approval struct {
	ID       string          `json:"id"`
	Agent    string          `json:"agent"`
	Tool     string          `json:"tool"`
	Args     json.RawMessage `json:"args"`
	InDoubt  bool            `json:"in_doubt"`
	Deadline time.Time       `json:"deadline,omitzero"`
}

func approvalsOf(snap *graph.Snapshot) []approval {
	all := []approval{}
	for _, a := range answerable(snap) {
		all = append(all, approval{a.ID, a.Agent, a.Tool, a.Args, a.InDoubt, a.Deadline.UTC()})
	}
	return all
}

func newResult(o threads.Outcome) result {
	return result{o.Thread, o.Status, o.Answer, o.Error, approvalsOf(o.Snapshot()), questionsOf(o.Snapshot()), o.Usage, o.Timing}
}

// report says how a run ended, and how to go on from there.
func (a *app) report(snap *graph.Snapshot, runErr error) error {
	return a.reportOutcome(threads.OutcomeOf(snap.Thread, snap, runErr))
}

func (a *app) reportOutcome(o threads.Outcome) error {
	r := newResult(o)
	var err error
	switch {
	case a.json:
		err = a.reply(r)
	case r.Answer != "":
		err = a.replyText("", r.Answer)
	}
	switch r.Status {
	case checkpoint.Failed:
		a.status = exitFailed
		a.printError(errors.New(o.Error))
		if o.OverBudget {
			a.log.Printf("So far: %s. To go further, raise the budget in %s.", describeUsage(r.Usage), display.Line(a.file))
		}
		a.log.Printf("The thread is saved. To continue it:\n  %s", a.commandFor("resume", r.Thread, a.file))
	case checkpoint.Paused:
		a.status = exitPaused
		a.reportPause(o)
	default:
		a.log.Printf("Done: %s.", describeUsage(r.Usage))
	}
	return err
}

// reportPause says what a run waits for.
func (a *app) reportPause(o threads.Outcome) {
	pending := answerable(o.Snapshot())
	questions := openQuestions(o.Snapshot())
	if !a.json && !a.prompted {
		for _, q := range questions {
			a.log.Question(q)
		}
		for _, approval := range pending {
			a.log.Request(display.Request{Approval: approval})
		}
	}
	var waiting []string
	if len(questions) > 0 {
		waiting = append(waiting, count(len(questions), "question"))
	}
	if len(pending) > 0 {
		waiting = append(waiting, count(len(pending), "approval"))
	}
	if len(waiting) > 0 {
		a.log.Printf("Paused, with %s waiting.", strings.Join(waiting, " and "))
	} else {
		a.log.Printf("Paused, with nothing to decide.")
	}
	printTiming(a.log, o.Timing)
	a.adviseResume(a.log, o.Thread, a.file, o.Pause)
}

// adviseResume prints the commands that continue a thread. For a request that the
// caller may not answer, it says who may instead.
func (a *app) adviseResume(to *display.Screen, thread, file string, pause threads.Pause) {
	pending := answerable(pause.Snapshot())
	questions := openQuestions(pause.Snapshot())
	if len(pending)+len(questions) == 0 {
		to.Printf("To continue:\n  %s", a.commandFor("resume", thread, file))
		return
	}
	var ownQuestions []agent.Question
	for _, q := range questions {
		if pause.Deciders[q.ID] == "" {
			ownQuestions = append(ownQuestions, q)
			continue
		}
		to.Printf("Question %s waits for the thread's owner.", display.Line(q.ID))
	}
	var own []agent.Approval
	for _, p := range pending {
		role := pause.Deciders[p.ID]
		if role == "" {
			own = append(own, p)
			continue
		}
		to.Printf("Approval %s waits for someone with the role %s, which your token lacks.", display.Line(p.ID), display.Line(string(role)))
	}
	if len(own)+len(ownQuestions) == 0 {
		return
	}
	to.Printf("To be asked on a terminal:\n  %s", a.commandFor("resume", thread, file))
	for _, q := range ownQuestions {
		// With nothing after the equals sign, a line that is pasted whole answers nothing.
		to.Printf("Or add your answer to this:\n  %s=", a.commandFor("resume", thread, file, "--answer", q.ID))
	}
	if len(own) > 0 {
		to.Printf("Or decide with --approve ID, --reject ID[=REASON], --edit ID=JSON or --respond ID=TEXT:")
	}
	for _, p := range own {
		// A line that is easily pasted must not repeat a call in doubt.
		flag := agent.Approve
		if p.InDoubt || !slices.Contains(p.Decisions, flag) {
			flag = agent.Reject
		}
		if slices.Contains(p.Decisions, flag) {
			to.Printf("  %s", a.commandFor("resume", thread, file, "--"+string(flag), p.ID))
		}
	}
}
