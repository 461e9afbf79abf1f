package graph_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

var request model.Request

// costing returns a model whose every reply uses the given tokens.
func costing(tokens int64) model.Model {
	reply := model.Assistant("two words")
	reply.Usage = model.Usage{Input: tokens - 1, Output: 1}
	return modeltest.Script(reply)
}

// generates is a node that makes one call of 10 tokens.
func generates(ctx context.Context, t *graph.Task) error {
	reply, err := t.Generate(ctx, costing(10), request)
	state.Messages.Add(t, reply)
	return err
}

func spent(a graph.Accounts) string {
	all := map[string]string{}
	for name, u := range a {
		all[name] = fmt.Sprint(u.Calls, "/", u.Total())
	}
	return fmt.Sprint(all)
}

// spender calls the model once, then twice in a child, around a question.
func spender(t *testing.T, child graph.Budget) plan {
	p := newPlan(t)
	c := p.child("child")
	c.node("c1", generates)
	c.node("ask", ask)
	c.node("c2", generates)
	c.chain("c1", "ask", "c2")
	p.node("a", generates)
	p.Subgraph("sub", c.compile(graph.Config{Budget: child}))
	p.chain("a", "sub")
	return p
}

func TestUsage(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		g := spender(t, graph.Budget{}).saved()
		want := func(live *graph.Snapshot, run, thread string) {
			t.Helper()
			for _, snap := range []*graph.Snapshot{live, stateOf(t, g)} {
				equal(t, spent(snap.Usage), run)
				equal(t, spent(snap.ThreadUsage), thread)
			}
		}
		snap := invoke(t, g, answering(invoke(t, g, graph.Input{}, opts), "x"), opts)
		want(snap, "map[child:2/20 main:1/10]", "map[child:2/20 main:1/10]")
		equal(t, snap.Usage.Total(), graph.Usage{Usage: model.Usage{Input: 27, Output: 3}, Calls: 3})
		want(invoke(t, g, graph.Input{}, opts), "map[child:1/10 main:1/10]", "map[child:3/30 main:2/20]")

		// A branch that is left was paid for all the same.
		history := historyOf(t, g)
		want(invoke(t, g, graph.Replay(), history[len(history)-1].At()), "map[child:2/20 main:1/10]", "map[child:4/40 main:2/20]")

		// A replay of an earlier run is not charged to the latest.
		want(invoke(t, g, graph.Replay(), before(t, g, "sub")), "map[child:1/10]", "map[child:5/50 main:2/20]")
	})
}

func TestBudget(t *testing.T) {
	for _, c := range []struct {
		outer, child graph.Budget
		word         string
	}{
		{outer: graph.Budget{Calls: 2}, word: `"main" may make 2`},
		{outer: graph.Budget{Tokens: 11}, word: `"main" may use 11 tokens and has used 20`},
		{child: graph.Budget{Calls: 1}, word: `"child" may make 1`},
		{child: graph.Budget{Tokens: 10}, word: `"child" may use 10`},
	} {
		g := spender(t, c.child).compile(graph.Config{Checkpointer: new(checkpoint.Memory), Budget: c.outer})
		for range 2 { // each input has a budget of its own
			snap := fails(t, g, answering(invoke(t, g, graph.Input{}, abandoning), "x"), graph.ErrBudget, c.word)
			equal(t, snap.Usage.Total().Calls, 2)
		}
		if c.child == (graph.Budget{}) {
			equal(t, invoke(t, g, graph.Resume(), graph.Options{Thread: "t", Budget: graph.Budget{Calls: 3, Tokens: 21}}).Status, checkpoint.Done)
		}
	}
}

func TestRollbackDoesNotRenewABudget(t *testing.T) {
	for _, c := range []struct {
		outer, child graph.Budget
		laterRuns    int
	}{
		{outer: graph.Budget{Calls: 3}, laterRuns: 1},
		{outer: graph.Budget{Calls: 3}, laterRuns: 3},
		{child: graph.Budget{Calls: 2}},
		{child: graph.Budget{Calls: 2}, laterRuns: 2},
	} {
		db := new(checkpoint.Memory)
		g := spender(t, c.child).compile(graph.Config{Checkpointer: db, Budget: c.outer})
		paused := invoke(t, g, graph.Input{}, onThread)
		head, err := db.Thread(t.Context(), "t")
		noError(t, err)
		invoke(t, g, answering(paused, "x"), onThread)
		for range c.laterRuns {
			invoke(t, g, graph.Input{}, abandoning)
		}
		total := stateOf(t, g).ThreadUsage

		for range 2 { // A rollback can be repeated.
			noError(t, graph.Archive{Saver: db}.Rollback(t.Context(), head, nil))
			equal(t, spent(stateOf(t, g).Usage), "map[child:2/20 main:1/10]")
			equal(t, stateOf(t, g).ThreadUsage, total)
		}
		fails(t, g, answering(paused, "y"), graph.ErrBudget, "may make")
	}
}

func TestPruningDropsTheUsageLogOfOldRuns(t *testing.T) {
	p, db := newPlan(t), new(checkpoint.Memory)
	p.node("a", generates)
	p.chain("a")
	g := p.on(db)
	for range 3 {
		invoke(t, g, graph.Input{}, onThread)
	}
	logs, err := db.Logs(t.Context(), "t")
	noError(t, err)
	equal(t, slices.Contains(logs, "usage"), true)

	noError(t, graph.Archive{Saver: db}.Prune(t.Context(), "t", 1))
	logs, err = db.Logs(t.Context(), "t")
	noError(t, err)
	equal(t, slices.Contains(logs, "usage"), false)
	equal(t, spent(stateOf(t, g).ThreadUsage), "map[main:3/30]")
}

func TestBudgetOfCallsHoldsInParallel(t *testing.T) {
	p := newPlan(t)
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		if _, err := t.Generate(ctx, costing(1), request); err == nil {
			tally.Add(t, 1)
		}
		return nil
	})
	p.scatter("call", 50)
	equal(t, tally.Get(invoke(t, p.compile(graph.Config{Budget: graph.Budget{Calls: 7}}), graph.Input{})), 7)
}

// A spanLog is a tracer that notes the path to each span as it ends.
type spanLog struct {
	mu    sync.Mutex
	lines []string
}

func (l *spanLog) Start(ctx context.Context, s graph.Span) (context.Context, func(graph.Outcome)) {
	above, _ := ctx.Value(l).(string)
	path := fmt.Sprintf("%s/%s %s", above, s.Kind, s.Name)
	return context.WithValue(ctx, l, path), func(o graph.Outcome) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lines = append(l.lines, fmt.Sprint(s.Thread, path, " ", errors.Is(o.Err, graph.ErrPaused), o.Message != nil))
	}
}

func TestTracer(t *testing.T) {
	p := newPlan(t)
	p.node("a", func(ctx context.Context, t *graph.Task) error {
		ctx, end := t.Trace(ctx, graph.Span{Kind: "own", Name: fmt.Sprint(t.Traced())})
		defer end(graph.Outcome{})
		return generates(ctx, t)
	})
	p.Subgraph("sub", p.lineOf("ask").bare())
	p.chain("a", "sub")
	invoke(t, p.saved(), graph.Input{})

	log := new(spanLog)
	invoke(t, p.saved(), graph.Input{}, graph.Options{Thread: "t", Tracer: log})
	slices.Reverse(log.lines)
	equal(t, log.lines, []string{
		"t/run main true false",
		"t/run main/task sub true false",
		"t/run main/task sub/run line of ask true false",
		"t/run main/task sub/run line of ask/task ask true false",
		"t/run main/task a false false",
		"t/run main/task a/own true false false",
		"t/run main/task a/own true/model scripted false true",
	})
}
