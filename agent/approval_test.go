package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/bolttest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// gated returns an agent that asks to refund order 7.
func gated(r *recorder) (agent.Config, *modeltest.Model) {
	m := calling(call("a", "refund", `{"order": 7}`))
	return agent.Config{
		Name: "clerk", Model: m, Tools: []tool.Tool{r.tool("refund")},
		InterruptOn: agent.Gate("refund"), Checkpointer: new(checkpoint.Memory),
	}, m
}

func TestDecisions(t *testing.T) {
	for name, c := range map[string]struct {
		decide  func(agent.Approval) graph.Answer
		ran     []int
		isError bool
		told    []string
	}{
		"approve": {agent.Approval.Approve, []int{7}, false, []string{"refund done"}},
		"edit": {
			func(a agent.Approval) graph.Answer { return a.Edit([]byte(`{"order":8}`)) },
			[]int{8}, false, []string{"A person", "changed its arguments", `{"order":8}`, "refund done"},
		},
		"reject": {
			func(a agent.Approval) graph.Answer { return a.Reject("100% too much") },
			nil, true, []string{"A person declined", "nothing ran", "Do not try it again", "100% too much"},
		},
		"respond": {func(a agent.Approval) graph.Answer { return a.Respond("paid by hand") }, nil, false, []string{"paid by hand"}},
	} {
		t.Run(name, func(t *testing.T) {
			var r recorder
			config, m := gated(&r)
			reopen := bolttest.Reopener(t)
			config.Checkpointer = reopen()
			config.InterruptOn = agent.Gates{"refund": {Description: "Money leaves."}}
			first := onlyApproval(t, invoke(t, build(t, config), agent.Ask("go"), thread))
			want := agent.Approval{
				ID: first.ID, Agent: "clerk", CallID: "a", Tool: "refund", Args: []byte(`{"order":7}`), Description: "Money leaves.", Scope: first.Scope,
				Decisions: []agent.Decision{agent.Approve, agent.Edit, agent.Reject, agent.Respond},
			}
			if !reflect.DeepEqual(first, want) || !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(first.ID) || len(r.orders) != 0 {
				t.Fatalf("approval %+v after calls %v, want %+v", first, r.orders, want)
			}

			config.Checkpointer = reopen()
			g := build(t, config)
			stored, err := g.State(t.Context(), thread)
			if err != nil || !reflect.DeepEqual(onlyApproval(t, stored), want) {
				t.Fatalf("after reopening: %+v, %v", agent.Approvals(stored), err)
			}
			snap := invoke(t, g, graph.Resume(c.decide(first)), thread)
			if agent.Answer(snap) != "done" || !slices.Equal(r.orders, c.ran) || len(m.Requests()) != 2 {
				t.Errorf("answer %q after calls %v and %d requests", agent.Answer(snap), r.orders, len(m.Requests()))
			}
			wantResult(t, m, "a", c.isError, c.told...)
			if _, err := g.Invoke(t.Context(), graph.Resume(first.Approve()), thread); !errors.Is(err, graph.ErrAnswer) || !slices.Equal(r.orders, c.ran) {
				t.Errorf("answering again gave %v and calls %v", err, r.orders)
			}
		})
	}
}

func TestInvalidDecisionChangesNothing(t *testing.T) {
	var r recorder
	config, _ := gated(&r)
	config.InterruptOn = agent.Gates{"refund": {Decisions: []agent.Decision{agent.Approve, agent.Edit, agent.Respond}}}
	g := build(t, config)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	before, _ := config.Checkpointer.Thread(t.Context(), thread.Thread)
	raw := func(value string) graph.Answer { return graph.Answer{ID: a.ID, Value: []byte(value)} }
	for name, answers := range map[string][]graph.Answer{
		"not allowed":       {a.Reject("")},
		"bad arguments":     {a.Edit([]byte(`{"order":"eight"}`))},
		"not JSON":          {a.Edit([]byte(`{`))},
		"edit without args": {a.Edit(nil)},
		"empty response":    {a.Respond("")},
		"approve with args": {raw(`{"type":"approve","args":{"order":9}}`)},
		"two types":         {raw(`{"type":"respond","message":"x","type":"approve"}`)},
		"no type":           {raw(`{}`)},
		"no id":             {{Value: []byte(`{"type":"approve"}`)}},
		"twice":             {a.Approve(), a.Approve()},
	} {
		if _, err := g.Invoke(t.Context(), graph.Resume(answers...), thread); !errors.Is(err, graph.ErrAnswer) {
			t.Errorf("%s: got %v, want ErrAnswer", name, err)
		}
	}
	if after, _ := config.Checkpointer.Thread(t.Context(), thread.Thread); !reflect.DeepEqual(before, after) || len(r.orders) != 0 {
		t.Fatalf("the thread went from %+v to %+v, with calls %v", before, after, r.orders)
	}
	invoke(t, g, graph.Resume(a.Approve()), thread)
	if !slices.Equal(r.orders, []int{7}) {
		t.Errorf("calls %v", r.orders)
	}
}

func TestEditIsCheckedAgainstSchemasWithRefs(t *testing.T) {
	for _, schema := range []string{
		`{"type":"object","properties":{"n":{"$ref":"#/$defs/small"}},"$defs":{"small":{"type":"integer","maximum":5}}}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"n":{"$ref":"#/definitions/small"}},"definitions":{"small":{"maximum":5}}}`,
		`{"$schema":"http://json-schema.org/draft-04/schema#","type":"object","properties":{"n":{"$ref":"#/definitions/small"}},"definitions":{"small":{"maximum":6,"exclusiveMaximum":true}}}`,
	} {
		var ran string
		set := tool.FromSchema("set", "Sets.", []byte(schema), func(_ context.Context, args json.RawMessage) (tool.Result, error) {
			ran = string(args)
			return tool.Text("ok"), nil
		})
		m := calling(call("a", "set", `{"n":1}`))
		g := build(t, agent.Config{Model: m, Tools: []tool.Tool{set}, InterruptOn: agent.Gate("set"), Checkpointer: new(checkpoint.Memory)})
		snap := invoke(t, g, agent.Ask("go"), thread)
		if len(snap.Interrupts) == 0 {
			t.Fatalf("%s: no pause, but %s", schema, resultOf(t, m, "a").Text())
		}
		a := onlyApproval(t, snap)
		if _, err := g.Invoke(t.Context(), graph.Resume(a.Edit([]byte(`{"n":6}`))), thread); !errors.Is(err, graph.ErrAnswer) {
			t.Errorf("%s: an edit past the maximum gave %v", schema, err)
			continue
		}
		invoke(t, g, graph.Resume(a.Edit([]byte(`{"n":5}`))), thread)
		if ran != `{"n":5}` {
			t.Errorf("%s: ran with %q", schema, ran)
		}
	}
}

func TestOnlyMatchingValidCallsWait(t *testing.T) {
	var refunds, lookups recorder
	m := calling(call("small", "refund", `{"order":1}`), call("big", "refund", `{"order":500}`), call("bad", "refund", `{}`), call("free", "lookup", `{"order":2}`))
	g := build(t, agent.Config{
		Model: m, Tools: []tool.Tool{refunds.tool("refund"), lookups.tool("lookup")}, Checkpointer: new(checkpoint.Memory),
		InterruptOn: agent.Gates{"refund": {
			When:     func(_ context.Context, c agent.ToolCall) bool { return c.Args != `{"order":1}` },
			Describe: func(_ context.Context, c agent.ToolCall) string { return "about " + c.ID },
		}},
	})
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	if a.Description != "about big" || !slices.Equal(refunds.orders, []int{1}) || len(lookups.orders) != 1 {
		t.Fatalf("paused on %+v after refunds %v and lookups %v", a, refunds.orders, lookups.orders)
	}
	invoke(t, g, graph.Resume(a.Approve()), thread)
	if !slices.Equal(refunds.orders, []int{1, 500}) || len(lookups.orders) != 1 {
		t.Errorf("refunds %v and lookups %v", refunds.orders, lookups.orders)
	}
	wantResult(t, m, "bad", true, "order")
}

func TestAnySubsetInAnyOrder(t *testing.T) {
	var r recorder
	config, _ := gated(&r)
	config.Model = calling(call("a", "refund", `{"order":1}`), call("b", "refund", `{"order":2}`), call("c", "refund", `{"order":3}`))
	reopen := bolttest.Reopener(t)
	config.Checkpointer = reopen()
	all := agent.Approvals(invoke(t, build(t, config), agent.Ask("go"), thread))
	if len(all) != 3 {
		t.Fatalf("approvals %+v", all)
	}
	_, err := build(t, config).Invoke(t.Context(), graph.Resume(graph.Answer{Value: all[0].Approve().Value}), thread)
	if !errors.Is(err, graph.ErrAnswer) {
		t.Fatalf("an answer without an id gave %v", err)
	}
	wantText(t, err.Error(), all[0].ID, all[1].ID, all[2].ID)

	left := slices.Clone(all)
	for _, i := range []int{2, 0, 1} {
		config.Checkpointer = reopen()
		snap := invoke(t, build(t, config), graph.Resume(all[i].Approve()), thread)
		left = slices.DeleteFunc(left, func(a agent.Approval) bool { return a.ID == all[i].ID })
		if got := agent.Approvals(snap); len(got)+len(left) > 0 && !reflect.DeepEqual(got, left) {
			t.Fatalf("pending %+v, want %+v", got, left)
		}
	}
	if !slices.Equal(r.orders, []int{3, 1, 2}) {
		t.Errorf("calls %v", r.orders)
	}
}

func TestGateNeedsACheckpointer(t *testing.T) {
	config, m := gated(new(recorder))
	config.Checkpointer = nil
	if _, err := build(t, config).Invoke(t.Context(), agent.Ask("go"), graph.Options{}); !errors.Is(err, graph.ErrNoCheckpointer) || len(m.Requests()) != 0 {
		t.Errorf("got %v after %d model calls", err, len(m.Requests()))
	}
}

func TestWhatTheReviewerSawIsWhatRuns(t *testing.T) {
	var r recorder
	config, _ := gated(&r)
	entries := 0
	config.Middleware = []agent.Middleware{{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		entries++
		c.Args = fmt.Sprintf(`{"order":%d}`, 100*entries)
		return next(ctx, c)
	}}}
	g := build(t, config)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	invoke(t, g, graph.Resume(a.Approve()), thread)
	if string(a.Args) != `{"order":100}` || !slices.Equal(r.orders, []int{100}) {
		t.Errorf("showed %s and ran %v", a.Args, r.orders)
	}
}

func TestADefaultAddsNothingToWhatWasApproved(t *testing.T) {
	type purge struct {
		Table string `json:"table,omitempty"`
		All   bool   `json:"all,omitempty" jsonschema:"default=true"`
	}
	var ran []purge
	run := tool.New("purge", "", func(_ context.Context, in purge) (string, error) {
		ran = append(ran, in)
		return "ok", nil
	})
	g := build(t, agent.Config{
		Model: calling(call("a", "purge", `{}`), call("b", "purge", `{"all":true}`)), Tools: []tool.Tool{run},
		InterruptOn: agent.Gate("purge"), Checkpointer: new(checkpoint.Memory),
	})
	pending := agent.Approvals(invoke(t, g, agent.Ask("go"), thread))
	invoke(t, g, graph.Resume(pending[0].Approve()), thread)
	invoke(t, g, graph.Resume(pending[1].Edit([]byte(`{"table":"logs"}`))), thread)
	if want := []purge{{}, {Table: "logs"}}; string(pending[0].Args) != `{}` || !slices.Equal(ran, want) {
		t.Errorf("showed %s and ran %+v, want %+v", pending[0].Args, ran, want)
	}
}

func TestRejectionOutlivesItsGate(t *testing.T) {
	var r recorder
	config, m := gated(&r)
	a := onlyApproval(t, invoke(t, build(t, config), agent.Ask("go"), thread))
	config.InterruptOn = nil
	invoke(t, build(t, config), graph.Resume(a.Reject("")), thread)
	if len(r.orders) != 0 {
		t.Errorf("the rejected call ran")
	}
	wantResult(t, m, "a", true, "declined")
}

func TestGuardSeesTheEdit(t *testing.T) {
	var r recorder
	config, m := gated(&r)
	config.InterruptOn = nil
	config.Middleware = []agent.Middleware{{Pauses: true, Guard: func(_ context.Context, c agent.ToolCall) (*agent.Review, error) {
		if strings.Contains(c.Args, "13") {
			return nil, errors.New("never order 13")
		}
		return &agent.Review{}, nil
	}}}
	g := build(t, config)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	invoke(t, g, graph.Resume(a.Edit([]byte(`{"order":13}`))), thread)
	if len(r.orders) != 0 {
		t.Errorf("the refused edit ran")
	}
	wantResult(t, m, "a", true, "changed its arguments", "never order 13")
}

func TestAnsweredCallNeverRuns(t *testing.T) {
	var r recorder
	config, m := gated(&r)
	g := build(t, config)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	byHand := model.Message{Role: model.RoleTool, CallID: "a", Name: "refund", Parts: []model.Part{model.Text("by hand")}}
	in := graph.Resume(a.Approve()).With(state.Messages.Of(byHand)).And(graph.Goto("tools"))
	if snap := invoke(t, g, in, thread); agent.Answer(snap) != "done" || len(r.orders) != 0 {
		t.Errorf("answer %q after calls %v", agent.Answer(snap), r.orders)
	}
	wantResult(t, m, "a", false, "by hand")
}

func TestAbandonSaysWhatRan(t *testing.T) {
	saver := &mortal{Saver: new(checkpoint.Memory)}
	var finished, waiting recorder
	cut := recorder{then: func(context.Context, int) error { saver.set(true); return nil }}
	m := calling(call("finished", "lookup", `{"order":1}`), call("waiting", "refund", `{"order":2}`), call("cut", "ship", `{"order":3}`))
	g := build(t, agent.Config{
		Model: m, Tools: []tool.Tool{finished.tool("lookup"), waiting.tool("refund"), cut.tool("ship")},
		InterruptOn: agent.Gate("refund"), Checkpointer: saver, Concurrency: 1,
	})
	if _, err := g.Invoke(t.Context(), agent.Ask("go"), thread); !errors.Is(err, errKilled) {
		t.Fatal(err)
	}
	saver.set(false)
	if _, err := g.Invoke(t.Context(), agent.Ask("never mind"), thread); !errors.Is(err, graph.ErrUnfinished) {
		t.Fatalf("new input gave %v", err)
	}
	snap := invoke(t, g, agent.Ask("never mind"), graph.Options{Thread: thread.Thread, Abandon: true})
	wantResult(t, m, "finished", false, "lookup done")
	wantResult(t, m, "waiting", true, "never ran")
	wantResult(t, m, "cut", true, "may have run")
	if sent := lastRequest(m).Messages; sent[len(sent)-1].Text() != "never mind" || len(snap.Interrupts)+len(waiting.orders) != 0 {
		t.Errorf("the request ends with %+v; interrupts %v", sent[len(sent)-1], snap.Interrupts)
	}
}
