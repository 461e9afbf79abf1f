package compat

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A program is the user's code that wrote the fixtures, and that resumes them.
type program struct {
	ledger
	agent, workflow *graph.Graph
	onPay           func(ctx context.Context)
}

// A ledger records the work that a program does.
type ledger struct {
	mu   sync.Mutex
	done []string // model replies, tool calls and durable steps
}

func newProgram(t *testing.T, db checkpoint.Saver) *program {
	t.Helper()
	p := &program{onPay: func(context.Context) {}}
	p.agent, p.workflow = must(p.newAgent(db))(t), must(p.newWorkflow(db))(t)
	return p
}

func programGraphs(t *testing.T, db checkpoint.Saver) map[string]*graph.Graph {
	t.Helper()
	return newProgram(t, db).graphs()
}

func (p *program) graphs() map[string]*graph.Graph {
	return map[string]*graph.Graph{"agent": p.agent}
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (l *ledger) did(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done = append(l.done, what)
}

// work returns what has been done since the last call, sorted.
func (l *ledger) work() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	done := l.done
	l.done = nil
	slices.Sort(done)
	return strings.Join(done, ", ")
}

func (p *program) newAgent(db checkpoint.Saver) (*graph.Graph, error) {
	pay := tool.New("pay", "Pay someone.", func(ctx context.Context, in struct{ To string }) (string, error) {
		p.did("pay " + in.To)
		p.onPay(ctx)
		return "paid " + in.To, nil
	})
	return deepagent.New(deepagent.Config{
		Model: modeltest.Func(p.reply), Tools: []tool.Tool{pay}, InterruptOn: agent.Gate("pay"),
		Middleware: []agent.Middleware{todo.New()}, Checkpointer: db,
		SubAgents: []deepagent.SubAgent{
			{Name: "clerk", Description: "Does as told.", SystemPrompt: "Do as told."},
			{Name: "twin", Description: "Knows the conversation.", Mode: compiled.Fork},
		},
	})
}

// reply makes a call for each order on the last line of a user's message, and
// reports the results of calls.
func (p *program) reply(_ context.Context, req model.Request) (reply model.Message, _ error) {
	p.did("reply")
	var results []string
	for _, m := range slices.Backward(req.Messages) {
		if m.Role != model.RoleTool {
			break
		}
		results = slices.Insert(results, 0, m.Text())
	}
	text := req.Messages[len(req.Messages)-1].Text()
	var calls []model.Call
	for order := range strings.SplitSeq(text[strings.LastIndex(text, "\n")+1:], "; ") {
		switch verb, rest, _ := strings.Cut(order, " "); verb {
		case "pay":
			calls = append(calls, modeltest.Call("pay", fmt.Sprintf(`{"To":%q}`, rest)))
		case "write":
			calls = append(calls, modeltest.Call("write_file", fmt.Sprintf(`{"file_path":"/note.md","content":%q}`, rest)))
		case "plan":
			calls = append(calls, modeltest.Call("write_todos", fmt.Sprintf(`{"todos":[{"content":%q,"status":"pending"}]}`, rest)))
		case "clerk", "twin":
			calls = append(calls, deepagent.TaskCall(verb, rest))
		}
	}
	if reply = model.Assistant("", calls...); len(results) > 0 || len(calls) == 0 {
		reply = model.Assistant(fmt.Sprintf("%d seen: %s", len(req.Messages), strings.Join(results, " + ")))
	}
	reply.Parts = append(reply.Parts, model.Part{Kind: model.PartReasoning, Text: "hm", Opaque: &model.Opaque{Provider: "test", Data: []byte(`{"signature":"s"}`)}})
	reply.Usage = model.Usage{Input: 10, Output: 2, CacheRead: 5}
	return reply, nil
}

var (
	item   = state.Value[string]("item")
	trail  = state.List[string]("trail")
	prices = state.Map[int]("prices")
	total  = state.Reduce("total", func(cur, in int) int { return cur + in })
	markup = graph.Question[int, int]{Key: "markup"}
)

// newWorkflow pauses with a channel of each kind written, a join half filled,
// a node deferred, one Send finished and another inside a child.
func (p *program) newWorkflow(db checkpoint.Saver) (*graph.Graph, error) {
	sign := func(_ context.Context, t *graph.Task) error { trail.Append(t, t.Node()); return nil }
	b := graph.New("pricing", item, prices, total)
	b.Node("quote", func(ctx context.Context, t *graph.Task) error {
		name, extra := item.Get(t), 0
		price, err := graph.Durable(ctx, "look up", func(context.Context) (int, error) {
			p.did("look up " + name)
			return len(name), nil
		})
		if err == nil && name == "pears" {
			extra, err = markup.Ask(t, price)
		}
		prices.Put(t, name, price+extra)
		total.Add(t, price+extra)
		return err
	})
	b.Edge(graph.Start, "quote")
	pricing, err := b.Compile(graph.Config{})
	if err != nil {
		return nil, err
	}

	b = graph.New("order", item, trail, prices, total)
	b.Node("open", func(ctx context.Context, t *graph.Task) error {
		prices.Delete(t, "old")
		t.Send("price", item.Of("figs"))
		t.Send("price", item.Of("pears"))
		return sign(ctx, t)
	})
	b.Subgraph("price", pricing)
	b.Node("sum", sign)
	b.Node("close", sign, graph.NodeOptions{Defer: true})
	b.Edge(graph.Start, "open")
	b.Edge("open", "close")
	b.Join([]string{"open", "price"}, "sum")
	return b.Compile(graph.Config{Checkpointer: db})
}
