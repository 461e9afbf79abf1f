package main

import (
	"fmt"
	"os/user"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

const billingAgent = plainAgent + `tools: []
subagents:
  - name: billing
    description: Refunds orders.
    system_prompt: You refund.
    tools: [lookup, refund]
    interrupt_on: {refund: true}
`

// billing plays billingAgent, which gives each word of its prompt to a
// subagent as an order to refund.
func billing(r chatRequest) chatReply {
	var calls []chatCall
	for word := range strings.FieldsSeq(r.prompt()) {
		if strings.Contains(r.system(), "You refund.") {
			calls = append(calls, chatCall{"refund", `{"order":` + word + `}`})
		} else {
			calls = append(calls, task("billing", word))
		}
	}
	return callThenReport(calls...)(r)
}

// pausedRefunds returns a project whose thread "t" waits to refund the orders.
func pausedRefunds(t *testing.T, orders string) (*project, *fakeShop, []pendingCall) {
	p := newProject(t)
	p.write("agent.yaml", billingAgent+shopProgram)
	p.model(billing)
	shop := p.shop()
	return p, shop, p.result(3, "run", "--thread", "t", orders).Approvals
}

func TestEveryDecision(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "1 2 3 4 5 6")
	equal(t, "approvals", len(pending), 6)
	for i, a := range pending {
		equal(t, "approval", fmt.Sprintf("%s %s %s %v", a.Agent, a.Tool, a.Args, a.InDoubt), fmt.Sprintf(`billing refund {"order":%d} false`, i+1))
	}
	equal(t, "refunds before any approval", shop.refunds(), nil)

	r := p.result(3, "resume", "t", "--approve", pending[0].ID, "--approve", pending[1].ID[:8])
	equal(t, "still waiting", r.Approvals, pending[2:])
	equal(t, "refunds", shop.refunds(), []int{1, 2})

	r = p.result(0, "resume", "t", "--edit", pending[2].ID[:8]+`={"order": 30}`, "--reject", pending[3].ID+"=too late, a=b",
		"--reject", pending[4].ID, "--respond", pending[5].ID+"=paid in cash, x=1")
	contains(t, r.Answer, "refunded 1", "refunded 2", "refunded 30", "too late, a=b", "paid in cash, x=1")
	equal(t, "refunds", shop.refunds(), []int{1, 2, 30})
	equal(t, "model calls across the pauses", r.Usage.Calls, 14)

	contains(t, p.result(2, "resume", "t", "--approve", pending[0].ID).Error, "the thread has none")
	equal(t, "refunds after a second approval", shop.refunds(), []int{1, 2, 30})
}

func TestProgressShowsWhatWasDecided(t *testing.T) {
	p, _, pending := pausedRefunds(t, "1 2 3")
	out := p.run(3, "resume", "t", "--edit", pending[0].ID+`={"order": 9}`, "--respond", pending[1].ID+"=paid").
		logs("✓ [billing] refund order=9 (edited)", "✓ [billing] refund order=2 (answered, not run)", "? [agent] billing: 3 (waiting")
	equal(t, "the call is shown as it was before the edit", strings.Contains(out.stderr, "order=1"), false)
}

func TestBadDecisionChangesNothing(t *testing.T) {
	// Of 17 ids, two start with the same digit.
	p, shop, pending := pausedRefunds(t, "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17")
	shared, seen := "", map[string]bool{}
	for _, a := range pending {
		if seen[a.ID[:1]] {
			shared = a.ID[:1]
		}
		seen[a.ID[:1]] = true
	}
	good, id := pending[0].ID, pending[1].ID
	before := p.run(0, "show", "t", "--json").stdout

	for _, c := range []struct{ flag, value, want string }{
		{"--approve", shared, "ambiguous"},
		{"--approve", "zz", good},
		{"--approve", "", "needs the ID"},
		{"--approve", id + "=x", "only an ID"},
		{"--reject", good, "two decisions"},
		{"--respond", id, "cannot be empty"},
		{"--edit", id + "={order: 1}", "ID=JSON"},
		{"--edit", id + "=null", "ID=JSON"},
		{"--edit", id + `={"order":"one"}`, "order"},
	} {
		contains(t, p.result(2, "resume", "t", "--approve", good, c.flag, c.value).Error, c.want)
	}
	p.run(2, "resume", "other", "--approve", good).logs(`no thread "other"`)

	p.write("other.yaml", plainAgent)
	p.run(2, "resume", "t", "-f", "other.yaml", "--approve", good).logs("last ran with", `"billing"`, "-f")

	equal(t, "the thread", p.run(0, "show", "t", "--json").stdout, before)
	equal(t, "refunds", shop.refunds(), nil)
}

func TestARepeatedPrefixDecidesNoOtherCall(t *testing.T) {
	// Of 17 ids, two start with the same digit. All but one of those are rejected.
	p, shop, pending := pausedRefunds(t, "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17")
	var left string
	for i, a := range pending {
		if slices.ContainsFunc(pending[:i], func(b pendingCall) bool { return b.ID[0] == a.ID[0] }) {
			left = a.ID
		}
	}
	args := []string{"resume", "t"}
	for _, a := range pending {
		if a.ID != left {
			args = append(args, "--reject", a.ID)
		}
	}
	p.run(3, args...)
	p.run(2, "resume", "t", "--approve", left[:1]).logs("no longer waiting", "whole id")
	equal(t, "refunds", shop.refunds(), nil)
}

func TestShowListsDecisions(t *testing.T) {
	p, _, pending := pausedRefunds(t, "1 2 3")
	p.run(3, "resume", "t", "--edit", pending[0].ID+`={"order":9}`, "--reject", pending[1].ID+"=too late")
	me, err := user.Current()
	must(t, err)
	p.run(0, "show", "t").prints("acts for "+me.Username, `billing refund {"order":1}`, `ran with {"order":9}`, "not run: too late", "MODEL", "openai:")
	contains(t, p.run(0, "show", "t", "--json").stdout,
		`"principal":"`+me.Username, `"by":"`+me.Username, `"status":"finished"`, `"ran":{"order":9}`, `"status":"waiting"`, `"cost":0`)
}

func TestOnlyAllowedDecisions(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+shopProgram+"interrupt_on: {refund: {allowed_decisions: [approve, reject]}}\n")
	p.model(callThenReport(refund(7)))
	p.shop()

	// What is piped in is not a person's answer.
	out := p.command("run", "--thread", "t", "Refund.").input(strings.NewReader("a\ny\n")).start().wait(3)
	id := p.result(3, "resume", "t").Approvals[0].ID
	equal(t, "stdout", out.logs("agent wants to call refund", "order: 7", "deepgraph resume t --approve "+id).stdout, "")
	p.run(2, "resume", "t", "--edit", id+`={"order":8}`).logs(`one of ["approve" "reject"]`)
	p.run(2, "resume", "t", "--respond", id+"=done").logs(`one of ["approve" "reject"]`)
	p.run(0, "resume", "t", "--approve", id).prints("refunded 7")
}

func TestAbandon(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "1")
	p.run(2, "run", "--thread", "t", "2").logs("deepgraph resume t", "--abandon")
	equal(t, "approvals after the refusal", p.result(3, "resume", "t").Approvals, pending)

	next := p.result(3, "run", "--thread", "t", "--abandon", "2").Approvals
	equal(t, "approvals", len(next), 1)
	p.run(2, "resume", "t", "--approve", pending[0].ID)
	p.run(0, "resume", "t", "--approve", next[0].ID)
	equal(t, "refunds", shop.refunds(), []int{2})
}

// hangingSubagent returns a project in which one subagent finishes, and the
// other's model hangs the first time that it is called.
func hangingSubagent(t *testing.T) (*project, *fakeModel, *fakeShop, *process) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+shopProgram)
	shop := p.shop()
	hung := make(chan bool, 1)
	var hasHung atomic.Bool
	m := p.model(func(r chatRequest) chatReply {
		switch r.prompt() {
		case "quick":
			return callThenReport(refund(1))(r)
		case "slow":
			if !hasHung.Swap(true) {
				hung <- true
				<-r.ctx.Done()
			}
			return say("at last")
		}
		return callThenReport(task("general-purpose", "quick"), task("general-purpose", "slow"))(r)
	})
	run := p.start("run", "--thread", "t", "--json", "Go.")
	receive(t, hung)
	run.stderr.await(t, "✓ [agent] general-purpose: quick")
	return p, m, shop, run
}

func TestKilledRunResumes(t *testing.T) {
	p, m, shop, run := hangingSubagent(t)
	run.kill()
	before := len(m.requests())

	p.run(0, "show", "t").prints("Thread t: stopped", "deepgraph resume t")
	p.run(0, "threads", "--status", "stopped").prints("\nt ")
	p.run(2, "run", "--thread", "t", "More.").logs("deepgraph resume t")
	equal(t, "answer", p.result(0, "resume", "t").Answer, "refunded 1 | at last")
	equal(t, "model calls on resuming", len(m.requests())-before, 2)
	equal(t, "refunds", shop.refunds(), []int{1})
}

func TestKilledCallIsInDoubt(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "7")
	shop.stall.Store(true)
	run := p.start("resume", "t", "--approve", pending[0].ID)
	receive(t, shop.stalled)
	run.kill()
	shop.stall.Store(false)

	p.run(2, "resume", "t", "--approve", pending[0].ID)
	doubt := p.result(3, "resume", "t").Approvals[0]
	equal(t, "in doubt, under a new id", doubt.InDoubt && doubt.ID != pending[0].ID, true)
	advice := p.run(3, "resume", "t").logs("IN DOUBT").stderr
	equal(t, "a line to paste approves it", strings.Contains(advice, "--approve "+doubt.ID), false)

	equal(t, "answer", p.result(0, "resume", "t", "--respond", doubt.ID+"=it went through").Answer, "it went through")
	equal(t, "refunds", shop.refunds(), []int{7})
	shown := decode[struct {
		Decisions []struct{ Decision, Status string }
	}](p.run(0, "show", "t", "--json"))
	equal(t, "decisions", fmt.Sprint(shown.Decisions), "[{approve started} {respond answered}]")
}

func TestFileInUse(t *testing.T) {
	p, _, _, _ := hangingSubagent(t)
	others := []*process{p.start("threads"), p.start("show", "t"), p.start("resume", "t"), p.start("run", "hi"), p.start("prune", "--all")}
	for _, other := range others {
		other.wait(1).logs("deepgraph.db", "another process has the file open")
	}
}
