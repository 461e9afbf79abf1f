package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestLoopAndConversation(t *testing.T) {
	var r recorder
	m := calling(call("a", "refund", `{"order":7}`))
	g := build(t, agent.Config{Model: m, SystemPrompt: "Be brief.", Tools: []tool.Tool{r.tool("refund")}, Checkpointer: new(checkpoint.Memory)})

	if got := agent.Answer(invoke(t, g, agent.Ask("Refund 7"), thread)); got != "done" || !slices.Equal(r.orders, []int{7}) {
		t.Fatalf("answer %q after calls %v", got, r.orders)
	}
	snap := invoke(t, g, agent.Ask("Thanks"), thread)
	var got []string
	for _, msg := range lastRequest(m).Messages {
		got = append(got, string(msg.Role)+":"+msg.Text())
	}
	if want := []string{"user:Refund 7", "assistant:", "tool:refund done", "assistant:done", "user:Thanks"}; !slices.Equal(got, want) {
		t.Errorf("the model saw %q, want %q", got, want)
	}
	if req := lastRequest(m); req.System != "Be brief." || len(req.Tools) != 1 || agent.Answer(snap) != "done again" {
		t.Errorf("system %q, tools %v, answer %q", req.System, req.Tools, agent.Answer(snap))
	}
	if snap.Usage["agent"].Calls != 1 || snap.ThreadUsage["agent"].Calls != 3 {
		t.Errorf("usage of the run %v and of the thread %v, want 1 and 3 calls", snap.Usage, snap.ThreadUsage)
	}
}

func TestBuildReportsEveryMistake(t *testing.T) {
	var r recorder
	_, err := agent.New(agent.Config{
		Name:           "clerk",
		Model:          model.Named("anthropic:some-model"),
		Tools:          []tool.Tool{r.tool("refund"), r.tool("refund"), r.tool("bad name")},
		Middleware:     []agent.Middleware{{Name: "twice"}, {Name: "twice", Err: errors.New("its own mistake")}},
		InterruptOn:    agent.Gates{"refnud": {}, "refund": {Decisions: []agent.Decision{"maybe"}}},
		ResponseFormat: agent.FormatFromSchema([]byte(`{"type":7}`)),
	})
	if err == nil {
		t.Fatal("it built")
	}
	wantText(t, err.Error(), `"clerk"`, "deepgraph/model/anthropic", `two tools are named "refund"`, "bad name",
		`two middleware are named "twice"`, "its own mistake", `"refnud"`, `"maybe"`, "ResponseFormat")
	if _, err := agent.New(agent.Config{}); err == nil {
		t.Error("it built without a model")
	}
}

func TestFailuresBecomeResults(t *testing.T) {
	var r recorder
	m := calling(
		call("ok", "refund", `{"order":1}`), call("invalid", "refund", `{"order":"x","extra":1}`),
		call("garbled", "refund", `{"order":`), call("unknown", "refnud", `{}`),
		call("error", "fail", ``), call("panic", "explode", `{}`), call("deadline", "slow", `{}`),
	)
	fail := tool.New("fail", "Fails.", func(context.Context, struct{}) (string, error) { return "", errors.New("out of stock") })
	explode := tool.New("explode", "Panics.", func(context.Context, struct{}) (string, error) { panic("boom") })
	slow := tool.New("slow", "Times out.", func(context.Context, struct{}) (string, error) { return "", context.DeadlineExceeded })
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund"), fail, explode, slow}})

	if got := agent.Answer(invoke(t, g, agent.Ask("go"), graph.Options{})); got != "done" || len(r.orders) != 1 {
		t.Fatalf("answer %q after calls %v", got, r.orders)
	}
	wantResult(t, m, "ok", false, "refund done")
	wantResult(t, m, "invalid", true, "order", "extra")
	wantResult(t, m, "garbled", true, "JSON")
	wantResult(t, m, "unknown", true, `"refnud"`, `"refund"`)
	wantResult(t, m, "error", true, "out of stock")
	wantResult(t, m, "panic", true, "boom")
	wantResult(t, m, "deadline", true, "deadline")
}

func TestCancellationUnwinds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := recorder{then: func(ctx context.Context, n int) error {
		if n == 1 {
			cancel()
		}
		return ctx.Err()
	}}
	m := calling(call("a", "refund", `{"order":1}`))
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}, Checkpointer: new(checkpoint.Memory)})
	if snap, err := g.Invoke(ctx, agent.Ask("go"), thread); !errors.Is(err, context.Canceled) || snap.Status != checkpoint.Stopped {
		t.Fatalf("got %v with status %q", err, snap.Status)
	}
	invoke(t, g, graph.Resume(), thread)
	wantResult(t, m, "a", false, "refund done")
	if len(r.keys) != 2 || r.keys[0] != r.keys[1] || len(m.Requests()) != 2 {
		t.Errorf("keys %q after %d model calls, want one key twice after 2", r.keys, len(m.Requests()))
	}
}

func TestConcurrency(t *testing.T) {
	for _, c := range []struct{ limit, want int }{{0, 16}, {3, 3}} {
		synctest.Test(t, func(t *testing.T) {
			var running atomic.Int32
			release := make(chan struct{})
			r := recorder{then: func(context.Context, int) error {
				running.Add(1)
				<-release
				return nil
			}}
			var calls []model.Call
			for i := range 20 {
				calls = append(calls, call(fmt.Sprint("c", i), "refund", `{"order":1}`))
			}
			m := calling(calls...)
			g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}, Concurrency: c.limit})
			var wg sync.WaitGroup
			wg.Go(func() { invoke(t, g, agent.Ask("go"), graph.Options{}) })
			synctest.Wait()
			if got := int(running.Load()); got != c.want {
				t.Errorf("%d calls ran at once, want %d", got, c.want)
			}
			close(release)
			wg.Wait()
			for i, msg := range lastRequest(m).Messages[2:] {
				if msg.CallID != calls[i].ID {
					t.Errorf("result %d answers %q: results must be in call order", i, msg.CallID)
				}
			}
		})
	}
}

func TestCallIDsAreMadeUnique(t *testing.T) {
	var r recorder
	reply := model.Assistant("", call("x", "refund", `{"order":1}`), call("x", "refund", `{"order":2}`), call("", "refund", `{"order":3}`))
	replies := append(slices.Repeat([]model.Message{reply}, 12), model.Assistant("done"))
	g := build(t, agent.Config{Model: modeltest.Script(replies...), Tools: []tool.Tool{r.tool("refund")}})
	ids := map[string]int{}
	for _, m := range state.Messages.Get(invoke(t, g, agent.Ask("go"), graph.Options{})) {
		for _, c := range m.Calls() {
			ids[c.ID]++
		}
	}
	keys := slices.Compact(slices.Sorted(slices.Values(r.keys)))
	if len(ids) != 36 || ids["x"] != 1 || ids[""] != 0 || len(keys) != 36 {
		t.Errorf("36 calls got ids %v and %d idempotency keys", ids, len(keys))
	}
	if reply.Calls()[1].ID != "x" {
		t.Error("the model's own message was changed")
	}
}

func TestMiddlewareOrder(t *testing.T) {
	var log []string
	logging := func(name string) agent.Middleware {
		note := func(s string) { log = append(log, s+" "+name) }
		return agent.Middleware{
			Name: name, Prompt: "Section " + name + ".",
			Before: func(context.Context, *graph.Task) error { note("before"); return nil },
			After:  func(context.Context, *graph.Task) error { note("after"); return nil },
			Model: func(ctx context.Context, c agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
				note("model")
				c.System += "+" + name
				return next(ctx, c)
			},
			Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
				note("tool")
				return next(ctx, c)
			},
			Guard: func(context.Context, agent.ToolCall) (*agent.Review, error) { note("guard"); return nil, nil },
		}
	}
	var r recorder
	m := calling(call("a", "refund", `{"order":1}`))
	g := build(t, agent.Config{Model: m, SystemPrompt: "Base.", Tools: []tool.Tool{r.tool("refund")}, Middleware: []agent.Middleware{logging("1"), logging("2")}})
	invoke(t, g, agent.Ask("go"), graph.Options{})
	want := []string{"before 1", "before 2", "model 1", "model 2", "tool 1", "tool 2", "guard 1", "guard 2", "model 1", "model 2", "after 2", "after 1"}
	if !slices.Equal(log, want) {
		t.Errorf("hooks ran as %q, want %q", log, want)
	}
	if got := lastRequest(m).System; got != "Base.\n\nSection 1.\n\nSection 2.+1+2" {
		t.Errorf("system prompt %q", got)
	}
}

func TestAfterCanContinue(t *testing.T) {
	nudge := agent.Middleware{After: func(_ context.Context, t *graph.Task) error {
		if agent.Answer(t) == "draft" {
			state.Messages.Add(t, model.User("Improve it."))
		}
		return nil
	}}
	g := build(t, agent.Config{Model: modeltest.Script(model.Assistant("draft"), model.Assistant("final")), Middleware: []agent.Middleware{nudge}})
	if got := agent.Answer(invoke(t, g, agent.Ask("go"), graph.Options{})); got != "final" {
		t.Errorf("answer %q", got)
	}
}

func TestHookDeadlineFailsOnlyTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := recorder{then: func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }}
		var cause error
		limit := agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			res, err := next(ctx, c)
			cause = res.Cause
			return res, err
		}}
		m := calling(call("a", "refund", `{"order":1}`))
		invoke(t, build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}, Middleware: []agent.Middleware{limit}}), agent.Ask("go"), graph.Options{})
		wantResult(t, m, "a", true, "deadline")
		if !errors.Is(cause, context.DeadlineExceeded) {
			t.Errorf("the hook saw the cause %v", cause)
		}
	})
}

func TestParallelWritesAreSettledInCallOrder(t *testing.T) {
	chosen := state.Value[int]("chosen")
	choose := tool.New("choose", "Chooses.", func(ctx context.Context, in order) (string, error) {
		chosen.Set(graph.TaskFrom(ctx), in.Order)
		return "chose", nil
	})
	m := calling(call("a", "choose", `{"order":1}`), call("b", "choose", `{"order":2}`))
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{choose}, Channels: []state.Channel{chosen}, Checkpointer: new(checkpoint.Memory)})
	invoke(t, g, agent.Ask("go"), thread)
	snap, err := g.State(t.Context(), thread)
	if err != nil || chosen.Get(snap) != 2 {
		t.Fatalf("stored %d, %v; want the later call's 2", chosen.Get(snap), err)
	}
	wantResult(t, m, "b", false, "chose", "earlier call", `"chosen"`)
	if got := resultOf(t, m, "a").Text(); got != "chose" {
		t.Errorf("the earlier call's result is %q", got)
	}
}

func TestBrokenHistoryIsRepairedInTheRequest(t *testing.T) {
	result := func(id string) model.Message {
		return model.Message{Role: model.RoleTool, CallID: id, Parts: []model.Part{model.Text("result " + id)}}
	}
	seeded := []model.Message{
		model.User("first"), result("orphan"),
		model.Assistant("", call("lost", "refund", `{}`), call("late", "refund", `{}`)),
		model.User("second"), result("late"),
	}
	m := modeltest.Func(func(context.Context, model.Request) (model.Message, error) { return model.Assistant("ok"), nil })
	snap := invoke(t, build(t, agent.Config{Model: m}), graph.With(state.Messages.Of(seeded...)), graph.Options{})
	var got []string
	for _, msg := range lastRequest(m).Messages {
		got = append(got, string(msg.Role)+msg.CallID)
	}
	if want := []string{"user", "assistant", "toollost", "toollate", "user"}; !slices.Equal(got, want) {
		t.Errorf("the model saw %q, want %q", got, want)
	}
	wantResult(t, m, "lost", true, "may or may not")
	if n := len(state.Messages.Get(snap)); n != len(seeded)+1 {
		t.Errorf("%d messages are stored, want the history untouched", n)
	}
}

func TestRepairIsNotRedoneEachTurn(t *testing.T) {
	const turns = 500
	var r recorder
	arrays := map[*model.Message]bool{}
	m := modelFunc(func(req model.Request) model.Message {
		arrays[&req.Messages[0]] = true
		if req.Messages[2].CallID != "lost" {
			t.Errorf("the request has no result for the lost call")
		}
		if len(req.Messages) == 4+2*turns {
			return model.Assistant("done")
		}
		return model.Assistant("", call("", "refund", `{"order":1}`))
	})
	seeded := state.Messages.Of(model.User("first"), model.Assistant("", call("lost", "refund", `{}`)), model.User("second"))
	invoke(t, build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}}), graph.With(seeded), graph.Options{})
	if len(r.orders) != turns || len(arrays) > 40 {
		t.Errorf("%d turns copied the history %d times", len(r.orders), len(arrays))
	}
}

// modelFunc is a model that sees its requests as they are, not copies.
type modelFunc func(model.Request) model.Message

func (modelFunc) Info() model.Info { return model.Info{} }

func (f modelFunc) Generate(_ context.Context, req model.Request, _ func(model.Delta)) (model.Message, error) {
	return f(req), nil
}

func TestUnusableReplies(t *testing.T) {
	cut := func(m model.Message) model.Message { m.Stop = model.StopLength; return m }
	for name, c := range map[string]struct {
		reply       model.Message
		told, cause string
	}{
		"cut off in a call": {cut(model.Assistant("", call("", "refund", `{"order":1}`))), "cut off", "output token limit"},
		"cut off in text":   {cut(model.Assistant("The answer i")), "cut off", "output token limit"},
		"unparseable":       {model.Assistant("", call("", "refund", `{"order":1`)), "JSON", "not JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			var r recorder
			config := agent.Config{Tools: []tool.Tool{r.tool("refund")}, Retries: 2, Checkpointer: new(checkpoint.Memory)}
			m := modeltest.Script(c.reply, c.reply, c.reply, c.reply)
			config.Model = m
			snap, err := build(t, config).Invoke(t.Context(), agent.Ask("go"), thread)
			if !errors.Is(err, agent.ErrBadReply) || snap.Status != checkpoint.Failed || len(m.Requests()) != 3 || agent.Answer(snap) != "" {
				t.Fatalf("got %v after %d requests, want ErrBadReply after 3", err, len(m.Requests()))
			}
			wantText(t, err.Error(), c.cause, "Retries is 2")
			sent := lastRequest(m).Messages
			wantText(t, sent[len(sent)-1].Text(), c.told)
			if len(r.orders) != 0 {
				t.Errorf("the tool ran with %v", r.orders)
			}

			// A good reply in between starts the count again.
			good := model.Assistant("", call("", "refund", `{"order":2}`))
			config.Model = modeltest.Script(c.reply, c.reply, good, c.reply, c.reply, model.Assistant("done"))
			if got := agent.Answer(invoke(t, build(t, config), graph.Resume(), thread)); got != "done" || !slices.Equal(r.orders, []int{2}) {
				t.Errorf("after resuming: answer %q, calls %v", got, r.orders)
			}
		})
	}
}

func TestTokensCarryMessageIDAndAgentName(t *testing.T) {
	g := build(t, agent.Config{Name: "clerk", Model: modeltest.Script(model.Assistant("one two three"))})
	text := map[string]string{}
	for e, err := range g.Stream(t.Context(), agent.Ask("go"), graph.Options{Events: graph.EventToken}) {
		switch {
		case err != nil:
			t.Fatal(err)
		case e.Kind == graph.EventToken:
			text[e.Labels[compiled.LabelAgent]+" "+e.MessageID] += e.Delta.Text
		default:
			if key := "clerk " + state.Messages.Get(e.State)[1].ID; len(text) != 1 || text[key] != "one two three" {
				t.Errorf("streamed %q, want the reply under %q", text, key)
			}
		}
	}
}

func TestTurnCostsTwoWrites(t *testing.T) {
	var r recorder
	const turns = 20
	replies := append(slices.Repeat([]model.Message{model.Assistant("", call("", "refund", `{"order":1}`))}, turns), model.Assistant("done"))
	saver := &mortal{Saver: new(checkpoint.Memory)}
	invoke(t, build(t, agent.Config{Model: modeltest.Script(replies...), Tools: []tool.Tool{r.tool("refund")}, Checkpointer: saver}), agent.Ask("go"), thread)
	if want := 1 + 2*turns + 1; saver.writes != want {
		t.Errorf("%d writes, want %d: the input, two a turn, and the answer", saver.writes, want)
	}
}

func TestReplyWrittenByAnEditRunsItsCalls(t *testing.T) {
	var r recorder
	m := calling()
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}, Checkpointer: new(checkpoint.Memory)})
	edit := state.Messages.Of(model.User("go"), model.Assistant("", call("a", "refund", `{"order":9}`)))
	if _, err := g.UpdateAs(t.Context(), thread, "model", edit); err != nil {
		t.Fatal(err)
	}
	if got := agent.Answer(invoke(t, g, graph.Resume(), thread)); got != "done" || !slices.Equal(r.orders, []int{9}) {
		t.Errorf("answer %q after calls %v", got, r.orders)
	}
}
