package deferred_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/deferred"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/bolttest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

var thread = graph.Options{Thread: "t"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// shop returns 500 tools, all named shop_*, which count their calls.
func shop(calls *atomic.Int64) []tool.Tool {
	type args struct {
		Order int `json:"orderNumber,omitempty"`
	}
	run := func(context.Context, args) (string, error) {
		calls.Add(1)
		return "done", nil
	}
	tools := []tool.Tool{
		tool.New("shop_refund", "Pays money back to a customer.", run),
		tool.New("shop_listRepositories", "Shows what is on GitHub.", run),
		tool.New("shop_weather", "查询天气", run),
	}
	for i := len(tools); i < 500; i++ {
		tools = append(tools, tool.New(fmt.Sprint("shop_report_", i), "Writes a report for a customer, at some length.", run))
	}
	return tools
}

func search(query string) model.Call {
	return modeltest.Call(deferred.SearchTool, string(must(json.Marshal(map[string]string{"query": query}))))
}

// script returns a model that makes one call in each reply, and then answers.
func script(calls ...model.Call) *modeltest.Model {
	var replies atomic.Int64
	return modeltest.Func(func(context.Context, model.Request) (model.Message, error) {
		n := int(replies.Add(1))
		if n > len(calls) {
			return model.Assistant("Done."), nil
		}
		return model.Assistant("", calls[n-1]), nil
	})
}

// offered returns the shop's tools in a model's nth request, or in its last for -1.
func offered(m *modeltest.Model, n int) []string {
	requests := m.Requests()
	var names []string
	for _, spec := range requests[(n+len(requests))%len(requests)].Tools {
		if strings.HasPrefix(spec.Name, "shop_") {
			names = append(names, spec.Name)
		}
	}
	return names
}

func wantOffered(t *testing.T, m *modeltest.Model, n int, want ...string) {
	t.Helper()
	if got := offered(m, n); !slices.Equal(got, want) {
		t.Errorf("request %d offers %q, want %q", n, got, want)
	}
}

func run(t *testing.T, m model.Model) {
	t.Helper()
	g := must(agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{deferred.New(shop(new(atomic.Int64))...)}}))
	must(g.Invoke(t.Context(), agent.Ask("Go."), graph.Options{}))
}

func TestSearch(t *testing.T) {
	for query, want := range map[string]string{
		"refunding a customer":        "shop_refund",
		"PAY":                         "shop_refund",
		"list repository":             "shop_listRepositories",
		"github":                      "shop_listRepositories",
		"今天的天气":                       "shop_weather",
		"refund, with shop_report_77": "shop_report_77",
		"order number":                "shop_weather",
	} {
		m := script(search(query))
		run(t, m)
		if got := offered(m, 1); len(got) == 0 || len(got) > 5 || got[0] != want {
			t.Errorf("%q found %q, want %s first", query, got, want)
		}
	}
}

func TestRequestsStaySmallAndOnlyGrowAtTheEnd(t *testing.T) {
	m := script(search("zebra"), search("shop_report_9, shop_weather"), search("money"), search("天气"), modeltest.Call("shop_report_4", `{"guess":1}`))
	run(t, m)
	if size := len(must(json.Marshal(m.Requests()[0].Tools))); size > 2000 {
		t.Errorf("the first request has %d bytes of tools", size)
	}
	wantOffered(t, m, 1)
	wantOffered(t, m, 2, "shop_report_9", "shop_weather")
	wantOffered(t, m, 4, "shop_report_9", "shop_weather", "shop_refund")
	wantOffered(t, m, 5, "shop_report_9", "shop_weather", "shop_refund", "shop_report_4")
}

func TestParallelSearchesAddUp(t *testing.T) {
	m := modeltest.Script(model.Assistant("", search("money"), search("github"), search("refund")), model.Assistant("Done."))
	run(t, m)
	wantOffered(t, m, 1, "shop_listRepositories", "shop_refund")
}

func TestLongThreadKeepsTheToolsInUse(t *testing.T) {
	var calls []model.Call
	for i := 10; i < 200; i += 2 {
		calls = append(calls, search(fmt.Sprintf("shop_report_%d shop_report_%d", i, i+1)), modeltest.Call("shop_refund", "{}"))
	}
	m := script(calls...)
	run(t, m)
	for n := 2; n <= len(calls); n++ {
		if got := offered(m, n); len(got) > 64 || !slices.Contains(got, "shop_refund") {
			t.Fatalf("request %d offers %q", n, got)
		}
	}
}

func TestFoundToolOutlastsAnApprovalARestartAndASummary(t *testing.T) {
	var calls atomic.Int64
	reopen := bolttest.Reopener(t)
	start := func(m model.Model) *graph.Graph {
		summarizer := modeltest.Script(model.Assistant("They talked."), model.Assistant("They talked more."))
		return must(deepagent.New(deepagent.Config{
			Model: m, Tools: shop(&calls), DeferTools: []string{"shop_*"}, InterruptOn: agent.Gate(agent.Writes), Checkpointer: reopen(),
			Middleware: []agent.Middleware{compact.New(compact.Config{Window: 8000, Model: summarizer})},
		}))
	}
	paused := must(start(script(search("money"), modeltest.Call("shop_refund", "{}"))).Invoke(t.Context(), agent.Ask(strings.Repeat("Go on. ", 1500)), thread))
	pending := agent.Approvals(paused)
	if len(pending) != 1 || pending[0].Tool != "shop_refund" || calls.Load() != 0 {
		t.Fatalf("%d calls ran, and these wait: %+v", calls.Load(), pending)
	}

	m := script()
	must(start(m).Invoke(t.Context(), graph.Resume(pending[0].Approve()), thread))
	wantOffered(t, m, -1, "shop_refund")

	m = script()
	must(start(m).Invoke(t.Context(), agent.Ask(strings.Repeat("And again. ", 1600)), thread))
	if sent := string(must(json.Marshal(m.Requests()[0].Messages))); !strings.Contains(sent, "They talked.") || strings.Contains(sent, "shop_refund") {
		t.Errorf("the search was not summarized away: %.500s", sent)
	}
	wantOffered(t, m, -1, "shop_refund")
	if calls.Load() != 1 {
		t.Errorf("the approved call ran %d times", calls.Load())
	}
}

func TestSubagentsSearchTheirOwnTools(t *testing.T) {
	var calls atomic.Int64
	tools := shop(&calls)
	parent := script(search("github"), deepagent.TaskCall("heir", "Go."), deepagent.TaskCall("narrow", "Go."), deepagent.TaskCall("fork", "Go."))
	heir := script(search("money"), modeltest.Call("shop_refund", "{}"))
	narrow, fork := script(search("money github 天气")), script()
	g := must(deepagent.New(deepagent.Config{
		Model: parent, Tools: tools, DeferTools: []string{"*"}, InterruptOn: agent.Gate("shop_ref*"), Checkpointer: new(checkpoint.Memory),
		Profile: deepagent.Profile{ExcludedTools: []string{"shop_weather"}},
		SubAgents: []deepagent.SubAgent{
			{Name: "heir", Description: "d", SystemPrompt: "s", Model: heir},
			{Name: "narrow", Description: "d", SystemPrompt: "s", Model: narrow, Tools: tools[1:3]},
			{Name: "fork", Description: "d", Mode: compiled.Fork, Model: fork},
		},
	}))
	pending := agent.Approvals(must(g.Invoke(t.Context(), agent.Ask("Go."), thread)))
	must(g.Invoke(t.Context(), graph.Resume(pending[0].Approve()), thread))

	wantOffered(t, heir, 0)
	wantOffered(t, heir, -1, "shop_refund")
	wantOffered(t, narrow, -1, "shop_listRepositories")
	wantOffered(t, fork, 0, "shop_listRepositories")
	wantOffered(t, parent, -1, "shop_listRepositories")
	if calls.Load() != 1 {
		t.Errorf("%d calls ran", calls.Load())
	}
}

func TestPatternThatMatchesNothing(t *testing.T) {
	_, err := deepagent.New(deepagent.Config{Model: script(), Tools: shop(nil), DeferTools: []string{"shpo_*"}})
	if err == nil || !strings.Contains(err.Error(), `"shpo_*"`) {
		t.Errorf("got %v", err)
	}
}

// bulky returns 60 tools of 2.5 KB each, in three groups that a search tells apart.
func bulky() []tool.Tool {
	var tools []tool.Tool
	for i := range 60 {
		description := []string{"apples", "pears", "plums"}[i/20] + strings.Repeat(" long words", 225)
		tools = append(tools, tool.New(fmt.Sprint("shop_", i), description, func(context.Context, struct{}) (string, error) { return "done", nil }))
	}
	return tools
}

func TestFoundToolsNeverFillTheWindow(t *testing.T) {
	const window = 16_000
	for _, declared := range []int{window, 0} {
		var calls []model.Call
		for _, query := range []string{"apples", "pears", "plums"} {
			calls = append(calls, modeltest.Call(deferred.SearchTool, `{"limit":20,"query":"`+query+`"}`))
		}
		accepted, overflows := script(append(calls, search("shop_0"))...), 0
		m := modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
			switch {
			case len(must(json.Marshal(req))) > 4*window:
				overflows++
				return model.Message{}, model.ErrOverflow
			case len(req.Tools) == 0:
				return model.Assistant("They searched."), nil
			}
			return accepted.Generate(ctx, req, nil)
		}).SetInfo(model.Info{ContextWindow: declared})
		g := must(deepagent.New(deepagent.Config{Model: m, Tools: bulky(), DeferTools: []string{"*"}, Checkpointer: new(checkpoint.Memory)}))
		for range 2 {
			_, err := g.Invoke(t.Context(), agent.Ask("Go."), thread)
			if err != nil {
				t.Fatalf("with a window of %d: %v", declared, err)
			}
		}
		if got := offered(accepted, 3); !slices.Contains(got, "shop_40") {
			t.Errorf("with a window of %d, the best match is not among %q", declared, got)
		}
		if got := offered(accepted, -1); !slices.Contains(got, "shop_0") {
			t.Errorf("with a window of %d, a tool that was found again is not among %q", declared, got)
		}
		if declared > 0 && overflows > 0 {
			t.Errorf("%d requests exceeded a known window", overflows)
		}
	}
}

func TestSearchSaysWhatThereIsNoRoomFor(t *testing.T) {
	m := script(search("shop_7")).SetInfo(model.Info{ContextWindow: 1000})
	g := must(agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{deferred.New(bulky()[7])}}))
	must(g.Invoke(t.Context(), agent.Ask("Go."), graph.Options{}))
	wantOffered(t, m, 1)
	if got := m.Requests()[1].Messages[2].Text(); !strings.Contains(got, "no room for shop_7") || strings.Contains(got, "can now call") {
		t.Errorf("the model is told %q", got)
	}
}

func TestForkHasTheToolsThatItsHistoryCalls(t *testing.T) {
	fork := script()
	g := must(deepagent.New(deepagent.Config{
		Model: script(modeltest.Call("shop_refund", "{}"), deepagent.TaskCall("fork", "Go.")), Tools: shop(new(atomic.Int64)), DeferTools: []string{"*"},
		SubAgents: []deepagent.SubAgent{{Name: "fork", Description: "d", Mode: compiled.Fork, Model: fork}},
	}))
	must(g.Invoke(t.Context(), agent.Ask("Go."), graph.Options{}))
	wantOffered(t, fork, 0, "shop_refund")
}

func TestProfileAppliesToTheSearchTool(t *testing.T) {
	m := script()
	config := deepagent.Config{Model: m, Tools: shop(nil), DeferTools: []string{"*"}}
	config.Profile.ToolDescriptions = map[string]string{deferred.SearchTool: "Look here."}
	must(must(deepagent.New(config)).Invoke(t.Context(), agent.Ask("Go."), graph.Options{}))
	if !slices.ContainsFunc(m.Requests()[0].Tools, func(s model.ToolSpec) bool { return s.Description == "Look here." }) {
		t.Error("the profile's description was not sent")
	}

	config.Profile.ExcludedTools = []string{deferred.SearchTool}
	_, err := deepagent.New(config)
	if err == nil || !strings.Contains(err.Error(), "excludes tool_search") {
		t.Errorf("got %v", err)
	}
}

func TestUnknownToolAmongManyPointsToTheSearch(t *testing.T) {
	var tools []tool.Tool
	for i := range 101 {
		tools = append(tools, tool.New(fmt.Sprint("tool_", i), "Acts.", func(context.Context, struct{}) (string, error) { return "", nil }))
	}
	for defers, c := range map[bool]agent.Config{true: {Middleware: []agent.Middleware{deferred.New(tools...)}}, false: {Tools: tools}} {
		m := modeltest.Script(model.Assistant("", modeltest.Call("nope", "{}")), model.Assistant("done"))
		c.Model = m
		g, err := agent.New(c)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{}); err != nil {
			t.Fatal(err)
		}
		if told := m.Requests()[1].Messages[2].Text(); strings.Contains(told, deferred.SearchTool) != defers {
			t.Errorf("with tools deferred (%t), the model is told %q", defers, told)
		}
	}
}

func TestFoundToolOutlastsARename(t *testing.T) {
	db, m, tools := new(checkpoint.Memory), script(search("money")), shop(new(atomic.Int64))
	ask := func() {
		g := must(agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{deferred.New(tools...)}, Checkpointer: db}))
		must(g.Invoke(t.Context(), agent.Ask("Go."), thread))
	}
	ask()
	tools[0].Name = "shop_repay"
	tools[0].Formerly = []string{"shop_refund"}
	ask()
	wantOffered(t, m, -1, "shop_repay")
}
