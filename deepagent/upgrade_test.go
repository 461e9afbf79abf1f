package deepagent_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A desk is an agent whose compiled subagent has a subagent that must get a payment
// approved. Beside it are a finished subagent and a finished call, and a compiled
// subagent whose graph has the same name.
type desk struct {
	db                   checkpoint.Saver
	calls                tally
	lead, billing, clerk *modeltest.Model
}

// A release is what one build of a desk calls its parts.
type release struct {
	billing compiled.SubAgent
	clerk   deepagent.SubAgent
	pay     tool.Tool
}

func newDesk() *desk {
	return &desk{
		db:      new(checkpoint.Memory),
		lead:    script("All done.", turn(task("t1", "billing", "Refund."), task("t2", "scout", "Look."))),
		billing: script("Billed.", turn(task("t3", "clerk", "Pay."))),
		clerk:   script("Paid.", turn(call("c1", "pay", `{"text":"ana"}`), call("c2", "look", `{}`))),
	}
}

func (d *desk) first() release {
	return release{billing: compiled.SubAgent{Name: "billing", Description: "Bills."}, clerk: worker("clerk"), pay: d.calls.tool("pay")}
}

func (d *desk) second() release {
	r := release{clerk: worker("cashier"), pay: d.calls.tool("transfer")}
	r.billing = compiled.SubAgent{Name: "accounts", Description: "Bills."}.Formerly("billing")
	r.clerk.Formerly = []string{"clerk"}
	r.pay.Formerly = []string{"pay"}
	return r
}

func (d *desk) build(t *testing.T, r release) *graph.Graph {
	r.clerk.Model = d.clerk
	r.clerk.Tools = []tool.Tool{r.pay, d.calls.tool("look")}
	r.clerk.InterruptOn = agent.Gate(r.pay.Name)
	r.billing.Runnable = compiled.Graph(build(t, deepagent.Config{Model: d.billing, SubAgents: []deepagent.SubAgent{r.clerk}}))
	scout := compiled.SubAgent{Name: "scout", Description: "Looks.", Runnable: compiled.Graph(build(t, deepagent.Config{Model: script("Seen.")}))}
	return build(t, deepagent.Config{Model: d.lead, CompiledSubAgents: []compiled.SubAgent{r.billing, scout}, Checkpointer: d.db})
}

func wantOneApproval(t *testing.T, snap *graph.Snapshot) agent.Approval {
	t.Helper()
	pending := agent.Approvals(snap)
	if len(pending) != 1 {
		t.Fatalf("%d approvals wait, want 1", len(pending))
	}
	return pending[0]
}

func wantResumable(t *testing.T, g *graph.Graph) {
	t.Helper()
	stranded, err := g.Preflight(t.Context(), checkpoint.Query{})
	if err != nil || len(stranded) > 0 {
		t.Fatalf("the preflight found %v, with error %v", stranded, err)
	}
}

func TestADeepApprovalOutlivesRenames(t *testing.T) {
	d := newDesk()
	request := wantOneApproval(t, invoke(t, d.build(t, d.first()), agent.Ask("go")))
	g := d.build(t, d.second())
	wantResumable(t, g)
	if again := wantOneApproval(t, invoke(t, g, graph.Resume())); again.ID != request.ID {
		t.Fatalf("the approval is now %+v", again)
	}

	invoke(t, g, graph.Resume(request.Approve()))
	d.calls.want(t, "look", "transfer ana")
	wantReport(t, d.lead, "t1", "Billed.")
	wantReport(t, d.lead, "t2", "Seen.")
	if n := len(d.lead.Requests()) + len(d.billing.Requests()) + len(d.clerk.Requests()); n != 6 {
		t.Errorf("the models were called %d times, want 6", n)
	}
	if name := resultOf(t, d.clerk, "c1").Name; name != "pay" {
		t.Errorf("the result is named %q, unlike its call", name)
	}
	wantNoText(t, descriptionOf(t, d.lead, deepagent.TaskTool), "billing")
	wantNoText(t, strings.Join(extraTools(t, d.clerk), " "), "pay")
}

func TestAStartedCallIsStillInDoubtAfterRenames(t *testing.T) {
	d := newDesk()
	first := d.first()
	first.pay = tool.New("pay", "A test tool.", func(context.Context, textArgs) (string, error) { return "", model.ErrUnavailable })
	old := d.build(t, first)
	request := wantOneApproval(t, invoke(t, old, agent.Ask("go")))
	if _, err := old.Invoke(t.Context(), graph.Resume(request.Approve()), thread); !errors.Is(err, model.ErrUnavailable) {
		t.Fatalf("got error %v", err)
	}

	unknown := d.second()
	unknown.pay.Formerly = nil
	if err := d.build(t, unknown).CheckThread(t.Context(), "t"); !errors.Is(err, graph.ErrChanged) {
		t.Errorf("with the tool gone, the check gave %v", err)
	}
	g := d.build(t, d.second())
	wantResumable(t, g)
	doubt := wantOneApproval(t, invoke(t, g, graph.Resume()))
	if !doubt.InDoubt || doubt.Tool != "transfer" {
		t.Errorf("the approval is %+v", doubt)
	}
	d.calls.want(t, "look")
}

func TestPreflightFindsWhatAResumeWouldRefuse(t *testing.T) {
	for want, change := range map[string]func(*release){
		`subagent "billing"`: func(r *release) { r.billing = compiled.SubAgent{Name: "accounts", Description: "Bills."} },
		`subagent "clerk"`:   func(r *release) { r.clerk.Formerly = nil },
		`tool "pay"`:         func(r *release) { r.pay.Formerly = nil },
		`the arguments of tool "transfer"`: func(r *release) {
			r.pay = tool.New("transfer", "Pays.", func(context.Context, struct{ Cents int }) (string, error) { return "", nil })
			r.pay.Formerly = []string{"pay"}
		},
	} {
		t.Run(want, func(t *testing.T) {
			d := newDesk()
			request := wantOneApproval(t, invoke(t, d.build(t, d.first()), agent.Ask("go")))
			changed := d.second()
			change(&changed)
			g := d.build(t, changed)
			stranded, err := g.Preflight(t.Context(), checkpoint.Query{})
			if err != nil || len(stranded) != 1 || !errors.Is(stranded[0].Err, graph.ErrChanged) {
				t.Fatalf("the preflight found %v, with error %v", stranded, err)
			}
			wantText(t, stranded[0].Err.Error(), want)

			_, err = g.Invoke(t.Context(), graph.Resume(request.Approve()), thread)
			if !errors.Is(err, graph.ErrChanged) {
				t.Fatalf("the resume gave %v", err)
			}
			wantText(t, err.Error(), want)
		})
	}
}

func TestAFormerNameIsNoWayPastAGate(t *testing.T) {
	d := newDesk()
	r := d.second()
	g := build(t, deepagent.Config{
		Model:        script("Done.", turn(task("t1", "clerk", "Pay."), call("c1", "pay", `{}`))),
		Tools:        []tool.Tool{r.pay},
		SubAgents:    []deepagent.SubAgent{r.clerk},
		Checkpointer: d.db,
		InterruptOn: agent.Gates{"transfer": {}, deepagent.TaskTool: {When: func(_ context.Context, call agent.ToolCall) bool {
			return strings.Contains(call.Args, "cashier")
		}}},
	})
	pending := agent.Approvals(invoke(t, g, agent.Ask("go")))
	if len(pending) != 2 || pending[1].Tool != "transfer" {
		t.Errorf("these wait: %+v", pending)
	}
}

func TestAFormerNameMustBeFree(t *testing.T) {
	d := newDesk()
	first, second := d.first(), d.second()
	wantBuildError(t, deepagent.Config{
		Model:     d.lead,
		Tools:     []tool.Tool{second.pay, first.pay},
		SubAgents: []deepagent.SubAgent{second.clerk, first.clerk},
	}, `tool "transfer" was formerly "pay"`, `subagent "cashier" was formerly "clerk"`)
}
