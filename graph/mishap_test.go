package graph_test

import (
	"context"
	"io/fs"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A faultyTracer panics as a span starts, or else as it ends.
type faultyTracer struct{ atStart bool }

func (f faultyTracer) Start(ctx context.Context, _ graph.Span) (context.Context, func(graph.Outcome)) {
	if f.atStart {
		panic("bang")
	}
	return ctx, func(graph.Outcome) { panic("bang") }
}

func TestTracerThatPanicsIsLogged(t *testing.T) {
	defer log.SetOutput(log.Writer())
	for _, tracer := range []faultyTracer{{true}, {false}} {
		var logged strings.Builder
		log.SetOutput(&logged) // where the default slog handler writes
		p := newPlan(t)
		p.signs("a", "b")
		p.node("c", generates)
		p.fork(graph.Start, "a", "b", "c")
		snap := invoke(t, p.saved(), graph.Input{}, graph.Options{Thread: "t", Tracer: tracer})
		wantNext(t, snap, checkpoint.Done, "")
		p.wantRan("a:1 b:1 c:1")
		equal(t, strings.Count(logged.String(), "the tracer panicked"), 5) // the run, its tasks and the model call
	}
}

func TestNilPointerAsAnError(t *testing.T) {
	var none *fs.PathError
	for name, build := range map[string]func(plan){
		"node": func(p plan) {
			p.node("z", func(context.Context, *graph.Task) error { return none }, graph.NodeOptions{Retry: graph.Retry{Attempts: 2, Initial: 1}})
		},
		"error handler": func(p plan) {
			p.flaky("z", 1, graph.NodeOptions{OnError: func(context.Context, *graph.Task, error) error { return none }})
		},
		"conflict hook": func(p plan) {
			p.does("z", func(t *graph.Task) { level.Set(t, 2) }, graph.NodeOptions{OnConflict: func(*graph.Task, graph.Conflict) error { return none }})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlan(t)
			p.does("a", func(t *graph.Task) { level.Set(t, 1) })
			build(p)
			p.fork(graph.Start, "a", "z")
			fails(t, p.saved(), graph.Input{}, nil, `node "z"`, "nil *fs.PathError")
		})
	}
}

func TestAsyncWaitsForASaverThatIsFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db, stuck := newPlan(t), new(spy), make(chan struct{})
		db.hook = func(step string) error {
			if step == "write" {
				<-stuck
			}
			return nil
		}
		const steps = 6
		p.does("grow", func(t *graph.Task) {
			if t.Step() == 1 {
				synctest.Wait() // until the input's write is under way
			}
			trail.Append(t, strings.Repeat("x", 5<<20))
			if t.Step() < steps {
				t.Goto("grow")
			}
		})
		p.chain("grow")
		g, ended := p.on(db), make(chan error)
		go func() {
			_, err := g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "t", Durability: graph.Async})
			ended <- err
		}()
		time.Sleep(time.Second) // which passes once everything else is blocked
		ran := p.ran.get("grow")
		close(stuck)
		noError(t, <-ended)
		equal(t, ran, 4) // the fourth takes the queue past 16 MiB
		p.wantRan("grow:6")
	})
}

func TestResumeOfAFinishedThreadChangesNothing(t *testing.T) {
	p, db := newPlan(t), new(spy)
	p.signs("a")
	p.chain("a")
	g := p.on(db)
	fails(t, g, graph.Resume(), checkpoint.ErrNotFound, "nothing to resume")
	done := invoke(t, g, graph.Input{})
	db.writes.Store(0)

	again := invoke(t, g, graph.Resume())
	wantNext(t, again, checkpoint.Done, "")
	equal(t, again.At(), done.At())
	fails(t, g, graph.Resume(query.Answer("stale", "yes")), graph.ErrAnswer)
	equal(t, db.writes.Load(), 0)
	p.wantRan("a:1")
}
