package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// refunder returns an agent whose model calls refund once, with the given gated tool.
func refunder(t *testing.T, db checkpoint.Saver, m model.Model, refund tool.Tool) *graph.Graph {
	return build(t, agent.Config{Model: m, Tools: []tool.Tool{refund}, InterruptOn: agent.Gate(refund.Name), Checkpointer: db})
}

func takes[In any](name string) tool.Tool {
	return tool.New(name, "Acts.", func(context.Context, In) (string, error) { return "the new tool ran", nil })
}

var changedTools = map[string]tool.Tool{
	"renamed": takes[order]("pay_back"),
	"retyped": takes[struct {
		Order float64 `json:"order"`
	}]("refund"),
	"extended": takes[struct {
		Order int  `json:"order"`
		All   bool `json:"all,omitempty"`
	}]("refund"),
}

func TestAChangedToolLeavesItsApprovalWaiting(t *testing.T) {
	for name, changed := range changedTools {
		t.Run(name, func(t *testing.T) {
			var r recorder
			db, m := new(checkpoint.Memory), calling(call("c", "refund", `{"order":7}`))
			old := refunder(t, db, m, r.tool("refund"))
			request := onlyApproval(t, invoke(t, old, agent.Ask("go"), thread))

			for _, answer := range []graph.Answer{request.Approve(), request.Edit([]byte(`{"order":8}`))} {
				snap, err := refunder(t, db, m, changed).Invoke(t.Context(), graph.Resume(answer), thread)
				if !errors.Is(err, graph.ErrChanged) || onlyApproval(t, snap).ID != request.ID {
					t.Fatalf("got error %v", err)
				}
			}
			invoke(t, old, graph.Resume(request.Approve()), thread)
			if !slices.Equal(r.orders, []int{7}) {
				t.Errorf("the refunds were %v", r.orders)
			}
		})
	}
}

func TestAnApprovalThatWasStoredAndNeverUsedWaitsAgain(t *testing.T) {
	var r recorder
	db, m := new(checkpoint.Memory), calling(call("c", "refund", `{"order":7}`))
	old := refunder(t, db, m, r.tool("refund"))
	request := onlyApproval(t, invoke(t, old, agent.Ask("go"), thread))

	drain := make(chan struct{})
	close(drain)
	_, err := old.Invoke(t.Context(), graph.Resume(request.Approve()), graph.Options{Thread: thread.Thread, Drain: drain})
	if !errors.Is(err, graph.ErrDrained) {
		t.Fatalf("got error %v", err)
	}
	snap, err := refunder(t, db, m, changedTools["renamed"]).Invoke(t.Context(), graph.Resume(), thread)
	if !errors.Is(err, graph.ErrChanged) || onlyApproval(t, snap).ID != request.ID {
		t.Fatalf("got error %v", err)
	}
	invoke(t, old, graph.Resume(request.Approve()), thread)
	if !slices.Equal(r.orders, []int{7}) {
		t.Errorf("the refunds were %v", r.orders)
	}
}

func TestACallOfAChangedToolCanBeDeclined(t *testing.T) {
	for name, changed := range changedTools {
		t.Run(name, func(t *testing.T) {
			db, m := new(checkpoint.Memory), calling(call("c", "refund", `{"order":7}`))
			request := onlyApproval(t, invoke(t, refunder(t, db, m, takes[order]("refund")), agent.Ask("go"), thread))
			invoke(t, refunder(t, db, m, changed), graph.Resume(request.Respond("ask again")), thread)
			wantResult(t, m, "c", false, "ask again")
		})
	}
}

func TestRewordingAToolIsNoChange(t *testing.T) {
	db, m := new(checkpoint.Memory), calling(call("c", "refund", `{"order":7}`))
	request := onlyApproval(t, invoke(t, refunder(t, db, m, takes[order]("refund")), agent.Ask("go"), thread))
	reworded := takes[struct {
		Order int `json:"order" jsonschema:"description=Its number"`
	}]("refund")
	invoke(t, refunder(t, db, m, reworded), graph.Resume(request.Approve()), thread)
	wantResult(t, m, "c", false, "the new tool ran")
}

func TestAStartedCallOfARenamedToolIsNotOfferedAgain(t *testing.T) {
	db, m := &mortal{Saver: new(checkpoint.Memory)}, calling(call("c", "refund", `{"order":7}`))
	r := recorder{then: func(context.Context, int) error { db.set(true); return nil }}
	refund := r.tool("refund")
	refund.NotRepeatable = true
	_, err := build(t, agent.Config{Model: m, Tools: []tool.Tool{refund}, Checkpointer: db}).Invoke(t.Context(), agent.Ask("go"), thread)
	if !errors.Is(err, errKilled) {
		t.Fatalf("got error %v", err)
	}
	db.set(false)
	refund.Name = "pay_back"
	_, err = build(t, agent.Config{Model: m, Tools: []tool.Tool{refund}, Checkpointer: db}).Invoke(t.Context(), graph.Resume(), thread)
	if !errors.Is(err, graph.ErrChanged) {
		t.Errorf("got error %v", err)
	}
}

func TestRulingsSayWhatRan(t *testing.T) {
	db := new(checkpoint.Memory)
	m := calling(call("a", "refund", `{"order":1}`), call("b", "refund", `{"order":2}`), call("c", "refund", `{"order":3}`), call("d", "refund", `{"order":4}`))
	g := refunder(t, db, m, takes[order]("refund"))
	pending := agent.Approvals(invoke(t, g, agent.Ask("go"), thread))
	answers := graph.Resume(pending[0].Approve(), pending[1].Edit([]byte(`{"order":9}`)), pending[2].Reject("no"))
	invoke(t, g, answers, graph.Options{Thread: "t", Principal: "reviewer"})

	decisions, err := graph.Archive{Saver: db}.Decisions(t.Context(), "t")
	var got []string
	for _, d := range decisions {
		r, _ := agent.RulingOf(d)
		got = append(got, fmt.Sprintf("%s %s/%s/%s/%s", r.Args, r.Decision, d.By, r.Message, r.Ran))
	}
	slices.Sort(got)
	want := []string{`{"order":1} approve/reviewer//{"order":1}`, `{"order":2} edit/reviewer//{"order":9}`, `{"order":3} reject/reviewer/no/`, `{"order":4} ///`}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and error %v, want %q", got, err, want)
	}
}
