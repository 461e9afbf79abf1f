package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

type (
	claim  struct{ Amount int }
	ruling struct{ Heard string }
)

var (
	claimed = state.Value[claim]("claim")
	ruled   = state.Value[ruling]("ruling")
)

// judge calls the tool "pay" if it has that, and then rules on what it was asked.
func judge(t *testing.T, c agent.Config) *graph.Graph {
	c.Model = modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if len(c.Tools) > 0 && len(req.Messages) == 1 {
			return model.Assistant("", modeltest.Call("pay", "{}")), nil
		}
		answer, err := json.Marshal(ruling{Heard: req.Messages[0].Text()})
		return model.Assistant(string(answer)), err
	})
	c.Model.(*modeltest.Model).SetInfo(model.Info{NativeOutput: true})
	return build(t, c)
}

func compile(t *testing.T, b *graph.Builder, first string) *graph.Graph {
	t.Helper()
	b.Edge(graph.Start, first)
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestAnAgentNodeIsTyped(t *testing.T) {
	text := state.Value[string]("text")
	b := graph.New("court", claimed, ruled, text, state.Messages)
	agent.Node(b, "rule", claimed, ruled, judge(t, agent.Config{ResponseFormat: agent.FormatOf[ruling]()}))
	agent.Node(b, "echo", text, text, judge(t, agent.Config{}))
	b.Edge("rule", "echo")
	g := compile(t, b, "rule")

	input := graph.With(claimed.Of(claim{7}), text.Of("<plain>"), state.Messages.Of(model.User("unrelated")))
	snap := invoke(t, g, input, graph.Options{Thread: "t"})
	wantText(t, ruled.Get(snap).Heard, `{"Amount":7}`)
	wantText(t, text.Get(snap), `{"Heard":"\u003cplain\u003e"}`)
	if n := len(state.Messages.Get(snap)); n != 1 {
		t.Errorf("the workflow's conversation has %d messages, want only its own", n)
	}

	_, err := g.Invoke(t.Context(), graph.With(), graph.Options{Thread: "empty"})
	wantText(t, fmt.Sprint(err), `channel "claim" holds nothing`)
}

func TestMappedAgentsAskForApprovalEach(t *testing.T) {
	claims := state.List[claim]("claims")
	rulings := state.List[ruling]("rulings")
	paid := 0
	pay := tool.New("pay", "Pays.", func(context.Context, struct{}) (string, error) {
		paid++
		return "paid", nil
	})
	config := agent.Config{Name: "judge", Tools: []tool.Tool{pay}, InterruptOn: agent.Gate("pay"), ResponseFormat: agent.FormatOf[ruling]()}
	b := graph.New("court", claims, rulings)
	agent.Map(b, "rule", claims, rulings, judge(t, config))
	g := compile(t, b, "rule")

	thread := graph.Options{Thread: "t"}
	snap := invoke(t, g, graph.With(claims.Of(claim{1}, claim{2})), thread)
	for _, approval := range slices.Backward(agent.Approvals(snap)) {
		snap = invoke(t, g, graph.Resume(approval.Approve()), thread)
	}
	want := []ruling{{`{"Amount":1}`}, {`{"Amount":2}`}}
	if !slices.Equal(rulings.Get(snap), want) || paid != 2 || snap.Usage["judge"].Calls != 4 {
		t.Errorf("got %v after %d payments and the usage %v, want %v after 2 payments and 4 calls", rulings.Get(snap), paid, snap.Usage, want)
	}
}

// courtOf returns a graph whose agent is given an I, and asks before it pays.
func courtOf[I any](t *testing.T, saver checkpoint.Saver) *graph.Graph {
	pay := tool.New("pay", "Pays.", func(context.Context, struct{}) (string, error) { return "paid", nil })
	config := agent.Config{Tools: []tool.Tool{pay}, InterruptOn: agent.Gate("pay"), ResponseFormat: agent.FormatOf[ruling]()}
	in := state.Value[I]("claim")
	b := graph.New("court", in, ruled)
	agent.Node(b, "rule", in, ruled, judge(t, config))
	b.Edge(graph.Start, "rule")
	g, err := b.Compile(graph.Config{Checkpointer: saver})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestAnAgentNodeOutlivesANewFieldButNotAnEdit(t *testing.T) {
	type widerClaim struct {
		Amount int
		Urgent bool
	}
	saver := new(checkpoint.Memory)
	thread := graph.Options{Thread: "deployed"}
	snap := invoke(t, courtOf[claim](t, saver), graph.With(claimed.Of(claim{7})), thread)
	snap = invoke(t, courtOf[widerClaim](t, saver), graph.Resume(onlyApproval(t, snap).Approve()), thread)
	wantText(t, ruled.Get(snap).Heard, `{"Amount":7}`)

	thread.Thread = "edited"
	g := courtOf[claim](t, saver)
	snap = invoke(t, g, graph.With(claimed.Of(claim{7})), thread)
	_, err := g.Invoke(t.Context(), graph.Resume(onlyApproval(t, snap).Approve()).With(claimed.Of(claim{8})), thread)
	if !errors.Is(err, graph.ErrChanged) {
		t.Errorf("after an edit of its input, the node gave the error %v", err)
	}
}

func TestAnAgentNodeThatCannotWorkIsRefused(t *testing.T) {
	type hidden struct{ amount int } //nolint:unused // JSON would drop it.
	opaque := state.Value[hidden]("opaque")
	typed := judge(t, agent.Config{ResponseFormat: agent.FormatOf[ruling]()})
	for want, add := range map[string]func(*graph.Builder){
		"agent.FormatOf[agent_test.ruling]()": func(b *graph.Builder) { agent.Node(b, "rule", claimed, ruled, judge(t, agent.Config{})) },
		"agent.FormatOf[agent_test.claim]()":  func(b *graph.Builder) { agent.Node(b, "rule", claimed, claimed, typed) },
		`channel "other" is not declared`:     func(b *graph.Builder) { agent.Node(b, "rule", state.Value[int]("other"), ruled, typed) },
		"its input, a agent_test.hidden":      func(b *graph.Builder) { agent.Node(b, "rule", opaque, ruled, typed) },
		"has a nil graph":                     func(b *graph.Builder) { agent.Node(b, "rule", claimed, ruled, nil) },
	} {
		b := graph.New("court", claimed, ruled, opaque)
		add(b)
		b.Edge(graph.Start, "rule")
		_, err := b.Compile(graph.Config{})
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestTheResponseOfASubgraphSaysWhereItIs(t *testing.T) {
	b := graph.New("court", state.Messages)
	b.Subgraph("rule", judge(t, agent.Config{ResponseFormat: agent.FormatOf[ruling]()}))
	b.Node("read", func(_ context.Context, t *graph.Task) error {
		_, err := agent.Response[ruling](t)
		return err
	})
	b.Edge("rule", "read")
	snap, err := compile(t, b, "rule").Invoke(t.Context(), agent.Ask("go"), graph.Options{Thread: "t"})
	wantText(t, fmt.Sprint(err), "agent.Node")
	_, err = agent.Response[ruling](snap)
	wantText(t, fmt.Sprint(err), "agent.Node")
}
