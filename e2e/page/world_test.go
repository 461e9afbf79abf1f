//go:build e2e

package page

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A world is several servers on one database, with a scripted model.
type world struct {
	urls   []string
	graphs map[string]*graph.Graph
	queue  *queue.Queue // the one that executes

	mu      sync.Mutex
	scripts map[string][]reply // by a conversation's first message
	gates   map[string]chan struct{}
	effects []string
}

// A reply is one turn of a script. Past the last, the model repeats what it was told.
type reply struct {
	Text  string
	Calls []model.Call
	Error string

	// With a gate, the model stops at the "|" in Text until that is released.
	Gate string
}

// callers has whoever calls each of the servers.
var callers = []server.Principal{
	{Name: "user0", Role: agent.RoleAdmin}, {Name: "user1", Role: agent.RoleAdmin}, {Name: "user2", Role: agent.RoleReviewer},
	{Name: "user3"}, {Role: agent.RoleAdmin},
}

func newWorld(t *testing.T, token, prefix string) (*world, error) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "runs.db"))
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = db.Close() })
	w := &world{scripts: map[string][]reply{}, gates: map[string]chan struct{}{}}
	if err := errors.Join(w.build(db), w.restart()); err != nil {
		return nil, err
	}
	t.Cleanup(w.stop)
	for _, caller := range callers {
		name := func(*http.Request) (server.Principal, error) { return caller, nil }
		s, err := server.New(w.queue, server.Config{Token: token, Authenticate: name})
		if err != nil {
			return nil, err
		}
		mux := http.NewServeMux()
		mux.Handle(prefix+"/", http.StripPrefix(prefix, s))
		web := httptest.NewServer(mux)
		t.Cleanup(web.Close)
		t.Cleanup(s.Close)
		w.urls = append(w.urls, web.URL+prefix+"/")
	}
	return w, nil
}

// stop cuts short whatever is executing.
func (w *world) stop() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = w.queue.Shutdown(now)
}

// restart leaves the servers with a queue that only submits and reads, and has
// a new one find their runs by its sweep.
func (w *world) restart() (err error) {
	if w.queue != nil {
		w.stop()
	}
	w.queue, err = queue.New(queue.Config{Graphs: w.graphs, Sweep: 200 * time.Millisecond})
	return err
}

func (w *world) learn(scripts map[string][]reply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.scripts, scripts)
}

func (w *world) gate(name string) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gates[name] == nil {
		w.gates[name] = make(chan struct{})
	}
	return w.gates[name]
}

func (w *world) await(ctx context.Context, gate string) error {
	select {
	case <-w.gate(gate):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *world) record(effect string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.effects = append(w.effects, effect)
}

func (w *world) effectsSoFar() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.effects)
}

func (*world) Info() model.Info { return model.Info{Provider: "test", Name: "scripted"} }

func (w *world) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	w.mu.Lock()
	script := w.scripts[req.Messages[0].Text()]
	w.mu.Unlock()
	turn := 0
	for _, m := range req.Messages {
		if m.Role == model.RoleAssistant {
			turn++
		}
	}
	r := reply{Text: "Heard: " + req.Messages[len(req.Messages)-1].Text()}
	if turn < len(script) {
		r = script[turn]
	}
	if r.Error != "" {
		return model.Message{}, errors.New(r.Error)
	}
	if r.Gate != "" {
		start, rest, _ := strings.Cut(r.Text, "|")
		emit(model.Delta{Kind: model.PartText, Text: start})
		if err := w.await(ctx, r.Gate); err != nil {
			return model.Message{}, err
		}
		emit(model.Delta{Kind: model.PartText, Text: rest})
		r.Text = start + rest
	}
	m := model.Assistant(r.Text, r.Calls...)
	m.Usage = model.Usage{Input: 1000, Output: 50}
	return m, nil
}

// tool returns one that records its arguments, and then waits for the gate that they name, if any.
func (w *world) tool(name, schema string) tool.Tool {
	return tool.FromSchema(name, "A test's tool.", json.RawMessage(schema), func(ctx context.Context, args json.RawMessage) (tool.Result, error) {
		w.record(name + " " + string(args))
		var in struct{ Gate string }
		if err := json.Unmarshal(args, &in); err != nil || in.Gate == "" {
			return tool.Text("ran " + string(args)), err
		}
		return tool.Text("ran late"), w.await(ctx, in.Gate)
	})
}

var shipped = graph.Signal[string]{Name: "shipped"}

func (w *world) build(db *bolt.DB) error {
	tools := []tool.Tool{
		w.tool("refund", `{"type":"object","required":["amount"],"properties":{"amount":{"type":"number","maximum":500}}}`),
		w.tool("publish", `{"type":"object"}`),
		w.tool("look", `{"type":"object"}`),
		w.tool("offer", `{"type":"object"}`),
		w.tool("bid", `{"type":"object"}`),
		tool.New("nap", "Sleep.", func(ctx context.Context, _ struct{}) (string, error) {
			return "rested", graph.SleepUntil(ctx, "follow-up", time.Date(2200, 6, 15, 12, 0, 0, 0, time.UTC))
		}),
		tool.New("track", "Wait.", func(ctx context.Context, _ struct{}) (string, error) { return shipped.Wait(ctx) }),
	}
	gates := agent.Gates{"refund": {}, "publish": {Role: agent.RoleAdmin, Decisions: []agent.Decision{agent.Approve, agent.Reject}}, "edit_file": {}}
	gates["offer"] = agent.Review{Expires: 48 * time.Hour}
	gates["bid"] = agent.Review{Expires: 5 * time.Second}
	billing, err := deepagent.New(deepagent.Config{
		Name: "billing", Model: w, Tools: tools, InterruptOn: gates,
		SubAgents: []deepagent.SubAgent{{Name: "clerk", Description: "Refunds.", SystemPrompt: "Refund."}},
	})
	if err != nil {
		return err
	}
	support, err := deepagent.New(deepagent.Config{
		Name: "support", Model: w, Tools: tools, InterruptOn: gates, Checkpointer: db,
		Signals:           []graph.AnySignal{shipped},
		Middleware:        []agent.Middleware{agent.AskUser(agent.AskUserConfig{}), todo.New()},
		Prices:            map[string]model.Price{"test:scripted": {Input: 2, Output: 10}},
		CompiledSubAgents: []compiled.SubAgent{{Name: "billing", Description: "Payments.", Runnable: compiled.Graph(billing)}},
	})
	if err != nil {
		return err
	}

	type plan struct {
		Days int `json:"days" jsonschema:"minimum=1"`
	}
	b := graph.New("survey", state.Messages)
	b.Node("ask", func(_ context.Context, t *graph.Task) error {
		sure, err := graph.Question[string, bool]{Key: "sure"}.Ask(t, "Go ahead?")
		if err != nil {
			return err
		}
		name, err := graph.Question[string, string]{Key: "name"}.Ask(t, "What should it be called?")
		if err != nil {
			return err
		}
		p, err := graph.Question[plan, plan]{Key: "plan"}.Ask(t, plan{Days: 3})
		if err == nil {
			w.record(fmt.Sprintf("survey %t %q %d", sure, name, p.Days))
		}
		return err
	})
	b.Edge(graph.Start, "ask")
	survey, err := b.Compile(graph.Config{Checkpointer: db})
	if err != nil {
		return err
	}
	triage, err := w.triage(db, billing)
	if err != nil {
		return err
	}
	order, err := w.order(db)
	w.graphs = map[string]*graph.Graph{"support": support, "survey": survey, "order": order, "triage": triage}
	return err
}
