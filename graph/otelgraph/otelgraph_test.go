package otelgraph_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/graph/otelgraph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type recording struct {
	*tracetest.InMemoryExporter
	own    trace.Tracer // the application's
	tracer graph.Tracer
}

func record(content bool) recording {
	exporter := tracetest.NewInMemoryExporter()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))
	return recording{exporter, provider.Tracer("app"), otelgraph.New(otelgraph.Config{Provider: provider, Content: content})}
}

func attrs(s tracetest.SpanStub) map[string]string {
	m := map[string]string{}
	for _, a := range s.Attributes {
		m[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	return m
}

// tree draws the spans below parent, with siblings sorted.
func (r recording) tree(parent trace.SpanID, indent string) string {
	var children []string
	for _, s := range r.GetSpans() {
		if s.Parent.SpanID() != parent {
			continue
		}
		line, a := indent+s.Name, attrs(s)
		for _, note := range []string{a["lc_agent_name"], a["deepgraph.stopped"], a["error.type"]} {
			if note != "" {
				line += " [" + note + "]"
			}
		}
		if s.Status.Code == codes.Error {
			line += " FAILED"
		}
		children = append(children, line+"\n"+r.tree(s.SpanContext.SpanID(), indent+"  "))
	}
	slices.Sort(children)
	return strings.Join(children, "")
}

func (r recording) wantTree(t *testing.T, want string) {
	t.Helper()
	if got := "\n" + r.tree(trace.SpanID{}, ""); got != want {
		t.Errorf("the trace is%s\nwant%s", got, want)
	}
}

// want checks the last span of the given name and agent.
func (r recording) want(t *testing.T, name, agentName string, want map[string]string) tracetest.SpanStub {
	t.Helper()
	for _, s := range slices.Backward(r.GetSpans()) {
		if got := attrs(s); s.Name == name && got["lc_agent_name"] == agentName {
			for key, value := range want {
				if got[key] != value {
					t.Errorf("%s of %s: %s is %s, want %s", name, agentName, key, got[key], value)
				}
			}
			return s
		}
	}
	t.Fatalf("%s has no span %q", agentName, name)
	return tracetest.SpanStub{}
}

// team returns an agent that delegates to two subagents, which each call look.
func team(look func(context.Context, struct{ Q string }) (string, error), gates agent.Gates) *graph.Graph {
	m := modeltest.Func(func(_ context.Context, req model.Request) (reply model.Message, _ error) {
		switch {
		case len(req.Messages) > 1:
			reply = model.Assistant("SECRET answer")
		case strings.HasPrefix(req.System, "SECRET lead"):
			reply = model.Assistant("",
				model.Call{ID: "c1", Name: "task", Args: `{"description":"SECRET task","subagent_type":"east"}`},
				model.Call{ID: "c2", Name: "task", Args: `{"description":"SECRET task","subagent_type":"west"}`})
		default:
			reply = model.Assistant("", model.Call{ID: "c3", Name: "look", Args: `{"Q":"SECRET query"}`})
		}
		reply.Usage = model.Usage{Input: 100, Output: 10, CacheRead: 60, CacheWrite: 20, Reasoning: 4}
		return reply, nil
	}).SetInfo(model.Info{Provider: "google_genai", Name: "m"})
	return must(deepagent.New(deepagent.Config{
		Name: "lead", Model: m, SystemPrompt: "SECRET lead", Tools: []tool.Tool{tool.New("look", "Look.", look)},
		SubAgents: []deepagent.SubAgent{
			{Name: "east", Description: "East.", SystemPrompt: "SECRET east"},
			{Name: "west", Description: "West.", SystemPrompt: "SECRET west"},
		},
		InterruptOn: gates, Checkpointer: new(checkpoint.Memory),
	}))
}

func TestSpansNameTheModelThatAnswered(t *testing.T) {
	for name, c := range map[string]struct {
		calls    int // The first model answers only the second call.
		runModel string
	}{"one model": {1, "spare:8b"}, "two models": {2, ""}} {
		t.Run(name, func(t *testing.T) {
			reply := model.Assistant("Hello.")
			reply.Usage = model.Usage{Input: 7}
			first := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
				if req.System != "0" {
					return reply, nil
				}
				return model.Message{}, model.ErrUnavailable
			}).SetInfo(model.Info{Provider: "openai", Name: "first"})
			spare := modeltest.Script(reply).SetInfo(model.Info{Provider: "ollama", Name: "spare:8b"})

			b := graph.New("g")
			b.Node("ask", func(ctx context.Context, task *graph.Task) error {
				for i := c.calls - 1; i >= 0; i-- {
					req := model.Request{System: fmt.Sprint(i), Messages: []model.Message{model.User("Hi.")}}
					if _, err := task.Generate(ctx, model.Fallback(first, spare), req); err != nil {
						return err
					}
				}
				return nil
			})
			b.Edge(graph.Start, "ask")
			r := record(false)
			must(must(b.Compile(graph.Config{})).Invoke(t.Context(), graph.Input{}, graph.Options{Tracer: r.tracer}))

			r.want(t, "chat first", "", map[string]string{
				"gen_ai.request.model": "first", "gen_ai.response.model": "spare:8b", "gen_ai.provider.name": "ollama",
			})
			r.want(t, "invoke_workflow g", "", map[string]string{
				"gen_ai.response.model": c.runModel, "gen_ai.usage.input_tokens": fmt.Sprint(7 * c.calls),
			})
		})
	}
}

func TestSpansHaveWhatWasCharged(t *testing.T) {
	m := modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
		model.Report(ctx, "openai:first", model.Usage{Input: 1e6})
		if req.System == "fail" {
			return model.Message{}, model.ErrUnavailable
		}
		reply := model.Assistant("Hello.")
		reply.Model = "openai:spare"
		reply.Usage = model.Usage{Input: 2e6}
		return reply, nil
	})
	b := graph.New("g")
	b.Node("ask", func(ctx context.Context, task *graph.Task) error {
		for _, name := range []string{"answer", "fail"} {
			m.SetInfo(model.Info{Provider: "openai", Name: name})
			_, _ = task.Generate(ctx, m, model.Request{System: name, Messages: []model.Message{model.User("Hi.")}})
		}
		model.Report(ctx, "ollama:chain:8b", model.Usage{Input: 4e6})
		return nil
	})
	b.Edge(graph.Start, "ask")
	prices := map[string]model.Price{"openai:first": {Input: 0.5}, "openai:spare": {Input: 3}, "ollama:chain:8b": {Input: 10}}
	r := record(true)
	snap := must(must(b.Compile(graph.Config{Prices: prices})).Invoke(t.Context(), graph.Input{}, graph.Options{Tracer: r.tracer}))

	const tokens, cost = "gen_ai.usage.input_tokens", "deepgraph.usage.cost"
	r.want(t, "chat answer", "", map[string]string{tokens: "3000000", cost: "6.5"})
	r.want(t, "chat fail", "", map[string]string{tokens: "1000000", cost: "0.5", "gen_ai.response.model": ""})
	r.want(t, "chat chain:8b", "", map[string]string{tokens: "4000000", cost: "40", "gen_ai.provider.name": "ollama"})
	r.want(t, "invoke_workflow g", "", map[string]string{tokens: "8000000", cost: "47"})
	if total := snap.Usage.Total(); total.Input != 8e6 || total.Cost != 47 {
		t.Errorf("the run was charged %+v", total)
	}
}

func TestParallelSubagents(t *testing.T) {
	r := record(false)
	var both sync.WaitGroup
	both.Add(2)
	g := team(func(ctx context.Context, _ struct{ Q string }) (string, error) {
		_, span := r.own.Start(ctx, "query")
		defer span.End()
		both.Done()
		both.Wait()
		if graph.TaskFrom(ctx).Graph() == "west" {
			return "", errors.New("SECRET failure")
		}
		return "SECRET result", nil
	}, nil)
	ctx, span := r.own.Start(t.Context(), "request")
	must(g.Invoke(ctx, agent.Ask("SECRET question"), graph.Options{Thread: "t", Tracer: r.tracer}))
	span.End()

	r.wantTree(t, `
request
  invoke_agent lead [lead]
    node model [lead]
      chat m [lead]
    node model [lead]
      chat m [lead]
    node tools [lead]
      execute_tool task [lead]
        invoke_agent east [east]
          node model [east]
            chat m [east]
          node model [east]
            chat m [east]
          node tools [east]
            execute_tool look [east]
              query
    node tools [lead]
      execute_tool task [lead]
        invoke_agent west [west]
          node model [west]
            chat m [west]
          node model [west]
            chat m [west]
          node tools [west]
            execute_tool look [west] [_OTHER] FAILED
              query
`)
	chat := r.want(t, "chat m", "west", map[string]string{
		"gen_ai.operation.name": "chat", "gen_ai.provider.name": "gcp.gemini", "gen_ai.request.model": "m",
		"gen_ai.conversation.id": "t", "gen_ai.response.finish_reasons": "[stop]", "lc_subagent_tool_call_id": "c2",
		"gen_ai.usage.input_tokens": "100", "gen_ai.usage.output_tokens": "10", "gen_ai.usage.reasoning.output_tokens": "4",
		"gen_ai.usage.cache_read.input_tokens": "60", "gen_ai.usage.cache_creation.input_tokens": "20",
	})
	if chat.SpanKind != trace.SpanKindClient {
		t.Errorf("a model call's kind is %v", chat.SpanKind)
	}
	r.want(t, "execute_tool look", "east", map[string]string{
		"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look", "gen_ai.tool.call.id": "c3", "gen_ai.tool.type": "function",
	})
	for _, name := range []string{"lead", "east", "west"} {
		r.want(t, "invoke_agent "+name, name, map[string]string{
			"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.provider.name": "gcp.gemini",
			"gen_ai.usage.input_tokens": "200", "gen_ai.usage.output_tokens": "20",
		})
	}
	for _, s := range r.GetSpans() {
		if text := fmt.Sprint(attrs(s), s.Status, s.Events); strings.Contains(text, "SECRET") {
			t.Errorf("%s has content that was not asked for: %s", s.Name, text)
		}
	}
}

func TestPauseIsNotAnError(t *testing.T) {
	r := record(false)
	g := team(func(context.Context, struct{ Q string }) (string, error) { return "ok", nil }, agent.Gate("look"))
	opts := graph.Options{Thread: "t", Tracer: r.tracer}
	res := must(g.Invoke(t.Context(), agent.Ask("go"), opts))
	for _, name := range []string{"execute_tool look", "node tools", "invoke_agent east"} {
		r.want(t, name, "east", map[string]string{"deepgraph.stopped": "paused"})
	}
	r.want(t, "invoke_agent lead", "lead", map[string]string{"deepgraph.stopped": "paused"})

	approvals := agent.Approvals(res)
	must(g.Invoke(t.Context(), graph.Resume(approvals[0].Approve(), approvals[1].Approve()), opts))
	r.want(t, "invoke_agent east", "east", map[string]string{"deepgraph.stopped": "", "gen_ai.usage.input_tokens": "100"})
	if tree := r.tree(trace.SpanID{}, ""); strings.Contains(tree, "FAILED") {
		t.Errorf("the trace is\n%s", tree)
	}
}

func TestContent(t *testing.T) {
	r := record(true)
	echo := tool.New("echo", "Echo.", func(context.Context, struct{ Q string }) (string, error) { return "caf\xe9", nil })
	m := modeltest.Script(model.Assistant("", model.Call{ID: "c1", Name: "echo", Args: `{"Q":"x"}`}), model.Assistant("Done."))
	g := must(agent.New(agent.Config{Model: m, SystemPrompt: "Help.", Tools: []tool.Tool{echo}}))
	question := model.User("Go.")
	question.Parts = append(question.Parts, model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: "image/png", Data: []byte("pixels")}})
	must(g.Invoke(t.Context(), graph.With(state.Messages.Of(question)), graph.Options{Tracer: r.tracer}))

	r.want(t, "invoke_agent agent", "", nil)
	r.want(t, "execute_tool echo", "", map[string]string{"gen_ai.tool.call.arguments": `{"Q":"x"}`, "gen_ai.tool.call.result": "caf\uFFFD"})
	r.want(t, "chat scripted", "", map[string]string{
		"gen_ai.system_instructions": `[{"type":"text","content":"Help."}]`,
		"gen_ai.tool.definitions":    `[{"type":"function","name":"echo"}]`,
		"gen_ai.input.messages": `[{"role":"user","parts":[{"type":"text","content":"Go."},{"type":"image","mime_type":"image/png"}]},` +
			`{"role":"assistant","parts":[{"type":"tool_call","id":"c1","name":"echo","arguments":{"Q":"x"}}]},` +
			`{"role":"tool","parts":[{"type":"tool_call_response","id":"c1","response":"caf\ufffd"}]}]`,
		"gen_ai.output.messages": `[{"role":"assistant","parts":[{"type":"text","content":"Done."}],"finish_reason":"stop"}]`,
	})
}

func TestFailures(t *testing.T) {
	r := record(true)
	m := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if len(req.Messages) > 1 {
			return model.Message{}, &model.Error{Kind: model.ErrRateLimit, Message: "slow down"}
		}
		return model.Assistant("", model.Call{ID: "c1", Name: "missing", Args: `{"cut`}, modeltest.Call("crash", "{}")), nil
	})
	crash := tool.New("crash", "Crash.", func(context.Context, struct{}) (string, error) { panic("oops") })
	g := must(agent.New(agent.Config{Name: "a", Model: m, Tools: []tool.Tool{crash}}))
	if _, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{Tracer: r.tracer}); !errors.Is(err, model.ErrRateLimit) {
		t.Fatal(err)
	}
	r.wantTree(t, `
invoke_agent a [a] [rate_limit] FAILED
  node model [a]
    chat scripted [a]
  node model [a] [rate_limit] FAILED
    chat scripted [a] [rate_limit] FAILED
  node tools [a]
    execute_tool crash [a] [panic] FAILED
  node tools [a]
    execute_tool missing [a] [tool_error] FAILED
`)
	chat := r.want(t, "chat scripted", "a", map[string]string{"gen_ai.output.messages": "", "gen_ai.response.finish_reasons": ""})
	if !strings.Contains(chat.Status.Description, "slow down") || !strings.Contains(attrs(chat)["gen_ai.input.messages"], `"arguments":"{\"cut"`) {
		t.Errorf("the failed call has %v and %v", chat.Status, attrs(chat))
	}
}

func TestWorkflowInsideAnAgent(t *testing.T) {
	r := record(false)
	b := graph.New("review")
	b.Node("check", func(ctx context.Context, t *graph.Task) error {
		_, end := t.Trace(ctx, graph.Span{Kind: "lint", Name: "go"})
		end(graph.Outcome{})
		return nil
	})
	b.Edge(graph.Start, "check")
	review := must(b.Compile(graph.Config{}))
	run := tool.New("run", "Run.", func(ctx context.Context, _ struct{}) (string, error) {
		_, err := review.Invoke(ctx, graph.With(), graph.Options{})
		return "ok", err
	})
	m := modeltest.Script(model.Assistant("", modeltest.Call("run", "{}")), model.Assistant("done"))
	g := must(agent.New(agent.Config{Name: "a", Model: m, Tools: []tool.Tool{run}}))
	must(g.Invoke(t.Context(), agent.Ask("go"), graph.Options{Tracer: r.tracer}))
	r.wantTree(t, `
invoke_agent a [a]
  node model [a]
    chat scripted [a]
  node model [a]
    chat scripted [a]
  node tools [a]
    execute_tool run [a]
      invoke_workflow review [a]
        node check [a]
          lint go [a]
`)
	r.want(t, "invoke_workflow review", "a", map[string]string{"gen_ai.workflow.name": "review"})
}

func TestDrainIsNotAnError(t *testing.T) {
	r, drain := record(false), make(chan struct{})
	close(drain)
	g := must(agent.New(agent.Config{Name: "a", Model: modeltest.Script()}))
	if _, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{Tracer: r.tracer, Drain: drain}); !errors.Is(err, graph.ErrDrained) {
		t.Fatal(err)
	}
	r.wantTree(t, "\ninvoke_agent a [a] [drained]\n")
}

func TestFunctionSubagents(t *testing.T) {
	r := record(false)
	inner := modeltest.Script(model.Message{Parts: []model.Part{model.Text("ok")}, Usage: model.Usage{Input: 7}})
	b := graph.New("steps")
	b.Edge(graph.Start, graph.End)
	steps := must(b.Compile(graph.Config{}))
	var calls []model.Call
	var subagents []compiled.SubAgent
	for name, fn := range map[string]func(context.Context, compiled.Request) error{
		"asks": func(ctx context.Context, req compiled.Request) error {
			_, err := graph.TaskFrom(ctx).Generate(ctx, inner, model.Request{Messages: req.Messages})
			return err
		},
		"runs": func(ctx context.Context, _ compiled.Request) error {
			_, err := steps.Invoke(ctx, graph.With(), graph.Options{})
			return err
		},
		"fails":  func(context.Context, compiled.Request) error { return errors.New("no luck") },
		"panics": func(context.Context, compiled.Request) error { panic("boom") },
	} {
		run := func(ctx context.Context, req compiled.Request) (compiled.Result, error) {
			return compiled.Text("ok"), fn(ctx, req)
		}
		subagents = append(subagents, compiled.SubAgent{Name: name, Description: "A function.", Runnable: compiled.Func(run)})
		call := deepagent.TaskCall(name, "Go.")
		call.ID = "to-" + name
		calls = append(calls, call)
	}
	g := must(deepagent.New(deepagent.Config{
		Name: "lead", Model: modeltest.Script(model.Assistant("", calls...), model.Assistant("done")), CompiledSubAgents: subagents,
	}))
	must(g.Invoke(t.Context(), agent.Ask("go"), graph.Options{Tracer: r.tracer}))
	r.wantTree(t, `
invoke_agent lead [lead]
  node model [lead]
    chat scripted [lead]
  node model [lead]
    chat scripted [lead]
  node tools [lead]
    execute_tool task [lead]
      invoke_agent asks [asks]
        chat scripted [asks]
  node tools [lead]
    execute_tool task [lead]
      invoke_agent runs [runs]
        invoke_workflow steps [runs]
  node tools [lead]
    execute_tool task [lead] [_OTHER] FAILED
      invoke_agent fails [fails] [_OTHER] FAILED
  node tools [lead]
    execute_tool task [lead] [panic] FAILED
      invoke_agent panics [panics] [panic] FAILED
`)
	r.want(t, "invoke_agent asks", "asks", map[string]string{"lc_subagent_tool_call_id": "to-asks", "gen_ai.usage.input_tokens": "7"})
}
