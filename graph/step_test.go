package graph_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// scatter starts the graph with n Sends to node, whose level is their index.
func (p plan) scatter(node string, n int) {
	p.Fanout(graph.Start, func(state.Reader) []graph.Target {
		all := make([]graph.Target, n)
		for i := range all {
			all[i] = graph.Send(node, level.Of(i))
		}
		return all
	}, node)
}

// blocks is a node that runs until it is cancelled.
func blocks(ctx context.Context, t *graph.Task) error {
	sign(t)
	<-ctx.Done()
	return ctx.Err()
}

func TestWriteOrderIgnoresTiming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(10) {
			delays := rand.New(rand.NewPCG(seed, 0)).Perm(13)
			p := newPlan(t)
			for i, name := range []string{"c", "a", "b"} {
				p.does(name, func(t *graph.Task) { time.Sleep(time.Duration(delays[10+i])); sign(t) })
				p.chain(name)
			}
			p.does("0", func(t *graph.Task) {
				time.Sleep(time.Duration(delays[level.Get(t)]))
				trail.Append(t, fmt.Sprint(level.Get(t), len(trail.Get(t))))
			})
			p.scatter("0", 10)
			g := p.saved()
			const want = "a b c 0 0 1 0 2 0 3 0 4 0 5 0 6 0 7 0 8 0 9 0"
			wantTrail(t, invoke(t, g, graph.Input{}), want)
			wantTrail(t, stateOf(t, g), want)
		}
	})
}

func TestSendsKeepTheOrderOfTheirSenders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		for i, name := range []string{"a", "b"} {
			p.does(name, func(t *graph.Task) {
				time.Sleep(time.Duration(2 - i))
				t.Send("work", level.Of(2*i))
				t.Send("work", level.Of(2*i+1))
			})
			p.chain(name, "z")
		}
		p.signs("z")
		p.does("work", func(t *graph.Task) { trail.Append(t, fmt.Sprint(level.Get(t))) })
		wantTrail(t, invoke(t, p.bare(), graph.Input{}), "z 0 1 2 3")

		g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), PauseBefore: []string{"work"}})
		invoke(t, g, graph.Input{})
		wantTrail(t, invoke(t, g, graph.Resume()), "z 0 1 2 3")
	})
}

func TestConcurrency(t *testing.T) {
	for _, c := range []struct{ config, option, want int }{{0, 0, 200}, {1, 0, 1}, {7, 0, 7}, {7, 50, 50}, {500, 0, 200}} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			busy, most := 0, 0
			change := func(by int) {
				mu.Lock()
				defer mu.Unlock()
				busy += by
				most = max(most, busy)
			}
			p := newPlan(t)
			p.does("work", func(t *graph.Task) { change(1); time.Sleep(time.Second); change(-1); tally.Add(t, 1) })
			p.scatter("work", 200)
			g, start := p.compile(graph.Config{Concurrency: c.config}), time.Now()
			equal(t, tally.Get(invoke(t, g, graph.Input{}, graph.Options{Concurrency: c.option})), 200)
			equal(t, most, c.want)
			equal(t, time.Since(start), time.Duration((199+c.want)/c.want)*time.Second)
		})
	}
}

func TestStepLimit(t *testing.T) {
	p := newPlan(t)
	p.does("count", func(t *graph.Task) { level.Set(t, level.Get(t)+1) })
	p.chain("count")
	p.Route("count", until(6, "count"), "count", graph.End)
	g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), StepLimit: 3})
	snap := fails(t, g, graph.Input{}, graph.ErrStepLimit, `"count"`, "StepLimit")
	wantNext(t, snap, checkpoint.Failed, "count")
	equal(t, level.Get(stateOf(t, g)), 3)
	equal(t, level.Get(invoke(t, g, graph.Resume())), 6) // exactly the limit is enough

	// A child takes its parent's limit, and counts its own steps.
	outer := p.nested(1).bare()
	invoke(t, outer, graph.Input{}, graph.Options{StepLimit: 6})
	_, err := outer.Invoke(t.Context(), graph.Input{}, graph.Options{StepLimit: 5})
	wantError(t, err, graph.ErrStepLimit)

	equal(t, level.Get(fails(t, p.bare(), graph.With(level.Of(-20_000)), graph.ErrStepLimit)), -10_000)
}

func TestFailureCancelsSiblings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.signs("done")
		p.node("slow", blocks)
		p.node("bad", func(context.Context, *graph.Task) error { time.Sleep(time.Second); return errBoom })
		p.fork(graph.Start, "bad", "done", "slow")
		g := p.saved()
		snap, err := g.Invoke(t.Context(), graph.Input{}, onThread)
		equal(t, *errorAs[*graph.NodeError](t, err), graph.NodeError{Node: "bad", Err: errBoom})
		for _, snap := range []*graph.Snapshot{snap, stateOf(t, g)} {
			wantNext(t, snap, checkpoint.Failed, "bad slow")
			wantTrail(t, snap, "done")
			equal(t, []string{snap.Tasks[0].Error, snap.Tasks[2].Error}, []string{"boom", ""})
		}
	})
}

func TestFinishedSiblingIsKept(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		p := newPlan(t)
		p.does("one", func(t *graph.Task) { tally.Add(t, 2) })
		p.node("two", func(_ context.Context, t *graph.Task) error {
			tally.Add(t, 3)
			if p.ran.get("two") <= 4 {
				return errBoom
			}
			return nil
		}, graph.NodeOptions{Retry: graph.Retry{Attempts: 2, Initial: 1}})
		p.fork(graph.Start, "one", "two")
		g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), Concurrency: 1})

		for _, in := range []graph.Input{graph.With(tally.Of(1)), graph.Resume()} {
			live, err := g.Invoke(t.Context(), in, opts)
			wantError(t, err, errBoom)
			for _, head := range []*graph.Snapshot{live, stateOf(t, g)} {
				equal(t, tally.Get(head), 3)
				wantNext(t, head, checkpoint.Failed, "two")
			}
			byID := stateOf(t, g, live.At())
			equal(t, tally.Get(byID), 1)
			wantNext(t, byID, "", "one two")
		}
		p.wantRan("one:1 two:4")
		equal(t, tally.Get(invoke(t, g, graph.Resume(), opts)), 6)
		p.wantRan("one:1 two:5")
		equal(t, len(historyOf(t, g)), 2)
	})
}

func TestCancel(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			synctest.Test(t, func(t *testing.T) {
				var ended atomic.Bool
				p := newPlan(t)
				p.signs("done", "after")
				p.does("late", func(t *graph.Task) { time.Sleep(time.Hour); sign(t) }) // succeeds regardless
				p.node("slow", func(ctx context.Context, t *graph.Task) error {
					if ended.Load() {
						return nil
					}
					defer ended.Store(true)
					return blocks(ctx, t)
				}, graph.NodeOptions{Retry: graph.Retry{Attempts: 3}, OnError: func(context.Context, *graph.Task, error) error { return nil }})
				p.fork(graph.Start, "done", "late", "slow")
				p.Edge("slow", "after")
				g := p.nested(depth).saved()

				ctx, cancel := context.WithCancelCause(t.Context())
				time.AfterFunc(time.Second, func() { cancel(errBoom) })
				snap, err := g.Invoke(ctx, graph.Input{}, opts)
				wantError(t, err, context.Canceled)
				wantError(t, err, errBoom)
				equal(t, ended.Load(), true)
				equal(t, [2]checkpoint.Status{snap.Status, stateOf(t, g).Status}, [2]checkpoint.Status{checkpoint.Stopped, checkpoint.Stopped})
				inner := stateOf(t, g, innermost(t, g))
				equal(t, inner.Next(), []string{"slow"})
				wantTrail(t, inner, "done late")

				wantTrail(t, invoke(t, g, graph.Resume(), opts), "done late after")
				p.wantRan("after:1 done:1 late:1 slow:2")
			})
		})
	})
}

func TestCancelledBeforeTheStart(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t).lineOf("a")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		g := p.on(saver)
		_, err := g.Invoke(ctx, graph.Input{}, usual(g, nil))
		wantError(t, err, context.Canceled)
		p.wantRan("")
	})
}

func TestNodeReportsACancellationOfItsOwn(t *testing.T) {
	p := newPlan(t)
	p.node("a", func(context.Context, *graph.Task) error { return context.Canceled })
	p.chain("a")
	wantNext(t, fails(t, p.saved(), graph.Input{}, context.Canceled, `node "a"`), checkpoint.Failed, "a")
}

// A bomb panics when it is encoded, or if it holds 1, when it is decoded.
type bomb int

func (b bomb) MarshalJSON() ([]byte, error) {
	if b != 1 {
		panic("bang")
	}
	return []byte("1"), nil
}

func (*bomb) UnmarshalJSON([]byte) error { panic("bang") }

func TestPanics(t *testing.T) {
	touchy := state.Reduce("touchy", func(cur, in int) int {
		if cur+in > 1 {
			panic("bang")
		}
		return cur + in
	})
	bombs := state.Value[bomb]("bombs")
	bang := func(*graph.Task) { panic("bang") }
	for name, build := range map[string]func(plan){
		"node":  func(p plan) { p.does("z", bang) },
		"route": func(p plan) { p.signs("z"); p.Route("z", func(state.Reader) string { panic("bang") }, graph.End) },
		"send arguments": func(p plan) {
			p.does("z", func(t *graph.Task) { t.Send("a", func(state.Writer) { panic("bang") }) })
		},
		"reducer on read":   func(p plan) { p.does("z", func(t *graph.Task) { touchy.Add(t, 2); touchy.Get(t) }) },
		"reducer on commit": func(p plan) { p.does("z", func(t *graph.Task) { touchy.Add(t, 1) }) },
		"marshaler":         func(p plan) { p.does("z", func(t *graph.Task) { bombs.Set(t, 0) }) },
		"unmarshaler":       func(p plan) { p.does("z", func(t *graph.Task) { bombs.Set(t, 1) }) },
		"question": func(p plan) {
			p.does("z", func(t *graph.Task) { _, _ = graph.Question[bomb, bool]{}.Ask(t, 0) })
		},
		"error handler": func(p plan) {
			p.flaky("z", 1, graph.NodeOptions{OnError: func(context.Context, *graph.Task, error) error { panic("bang") }})
		},
		"conflict hook": func(p plan) {
			p.does("z", func(t *graph.Task) { level.Set(t, 2) }, graph.NodeOptions{OnConflict: func(*graph.Task, graph.Conflict) error { panic("bang") }})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlan(t, touchy, bombs)
			p.does("a", func(t *graph.Task) { touchy.Add(t, 1); level.Set(t, 1) })
			build(p)
			p.fork(graph.Start, "a", "z")
			g := p.saved()
			var err error
			for _, last := range g.Stream(t.Context(), graph.Input{}, onThread) {
				err = last
			}
			wantError(t, err, nil, `node "z"`)
			caught := errorAs[*graph.PanicError](t, err)
			equal(t, caught.Value, "bang")
			equal(t, strings.Contains(string(caught.Stack), "step_test.go"), true)
			equal(t, stateOf(t, g).Tasks[1].Error, "panic: bang")
		})
	}
}

func TestPanicInInput(t *testing.T) {
	db := new(spy)
	g := newPlan(t).lineOf("a").on(db)
	bang := func(state.Writer) { panic("bang") }
	_, err := g.Invoke(t.Context(), graph.With(bang), onThread)
	_ = errorAs[*graph.PanicError](t, err)
	_, err = g.Update(t.Context(), onThread, bang)
	_ = errorAs[*graph.PanicError](t, err)
	equal(t, db.writes.Load(), 0)
	invoke(t, g, graph.Input{})
}

func TestUndeclaredChannel(t *testing.T) {
	stray, retyped := state.List[int]("stray"), state.Value[string]("level")
	for word, fn := range map[string]func(*graph.Task){
		`"stray" is not declared`: func(t *graph.Task) { stray.Append(t, 1) },
		`"stray" is not`:          func(t *graph.Task) { stray.Get(t) },
		`"stray"`:                 func(t *graph.Task) { t.Send("a", stray.Of(1)) },
		"used as a value of str":  func(t *graph.Task) { retyped.Set(t, "x") },
		"constructor":             func(t *graph.Task) { state.ValueChannel[int]{}.Get(t) },
	} {
		p := newPlan(t)
		p.does("a", func(t *graph.Task) { sign(t); fn(t) })
		p.chain("a")
		wantTrail(t, fails(t, p.bare(), graph.Input{}, nil, `node "a"`, word), "")
	}

	g := newPlan(t).lineOf("a").saved()
	fails(t, g, graph.With(stray.Of()), nil, `"stray"`)
	snap := invoke(t, g, graph.Input{})
	noError(t, snap.Err())
	equal(t, stray.Get(snap), nil)
	wantError(t, snap.Err(), nil, `"stray"`)

	for _, snap := range []*graph.Snapshot{stateOf(t, g), historyOf(t, g)[0]} {
		equal(t, state.ValueChannel[int]{}.Get(snap), 0)
		wantError(t, snap.Err(), nil, "constructor")
	}
}

func TestDrain(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			drain := make(chan struct{})
			p := newPlan(t)
			p.node("a", func(ctx context.Context, t *graph.Task) error { close(drain); sign(t); return ctx.Err() })
			p.signs("b")
			p.chain("a", "b")
			g, draining := p.nested(depth).saved(), opts
			draining.Drain = drain
			snap, err := g.Invoke(t.Context(), graph.Input{}, draining)
			wantError(t, err, graph.ErrDrained)
			equal(t, [2]checkpoint.Status{snap.Status, stateOf(t, g).Status}, [2]checkpoint.Status{checkpoint.Stopped, checkpoint.Stopped})
			p.wantRan("a:1")
			wantTrail(t, invoke(t, g, graph.Resume(), opts), "a b")
			p.wantRan("a:1 b:1")
		})
	})
}

func TestDrainInTheLastStep(t *testing.T) {
	drain := make(chan struct{})
	p := newPlan(t)
	p.does("a", func(*graph.Task) { close(drain) })
	p.chain("a")
	wantNext(t, invoke(t, p.nested(1).saved(), graph.Input{}, graph.Options{Thread: "t", Drain: drain}), checkpoint.Done, "")
}

func TestTaskAfterItsNodeReturned(t *testing.T) {
	p := newPlan(t)
	child := p.lineOf("never").bare()
	var (
		stale *graph.Task
		old   context.Context
		errs  []error
	)
	p.node("a", func(ctx context.Context, t *graph.Task) error { old, stale = ctx, t; return nil })
	p.does("b", func(*graph.Task) {
		sign(stale)
		stale.Goto("a")
		stale.Progress("late")
		_, asked := query.Ask(stale, "?")
		_, invoked := child.Invoke(old, graph.Input{}, graph.Options{})
		_, stepped := graph.Durable(old, "k", func(context.Context) (int, error) { panic("not run") })
		_, generated := stale.Generate(old, costing(1), request)
		effect, _ := stale.Effect(old, "k")
		errs = []error{asked, invoked, stepped, generated, effect.Start("")}
	})
	p.chain("a", "b")
	events := eventsOf(t, p.saved(), graph.Input{}, graph.EventProgress)
	equal(t, len(events), 1)
	wantTrail(t, events[0].State, "")
	p.wantRan("a:1 b:1")
	for _, err := range errs {
		wantError(t, err, nil, `node "a" is not running`)
	}
}

// A node may give up on work that it began in a goroutine.
func TestWorkThatOutlivesItsNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := newPlan(t), new(spy)
		c := p.child("child")
		c.does("slow", func(t *graph.Task) { time.Sleep(time.Minute); sign(t) })
		c.chain("slow")
		child := c.bare()
		errs := make(chan error, 2)
		p.signs("a")
		p.node("b", func(ctx context.Context, _ *graph.Task) error {
			go func() {
				_, err := graph.Durable(ctx, "k", func(context.Context) (int, error) { time.Sleep(time.Hour); return 1, nil })
				errs <- err
			}()
			go func() {
				_, err := child.Invoke(ctx, graph.Input{}, graph.Options{})
				errs <- err
			}()
			time.Sleep(time.Second)
			return nil
		})
		p.fork(graph.Start, "a", "b")
		g := p.on(db)
		wantTrail(t, invoke(t, g, graph.Input{}), "a")
		equal(t, stateOf(t, g, innermost(t, g)).Next(), nil) // the run waited for its child
		writes := db.writes.Load()
		wantError(t, errors.Join(<-errs, <-errs), nil, "not running")
		equal(t, db.writes.Load(), writes)
	})
}

func TestRunsShareAGraph(t *testing.T) {
	p := newPlan(t).lineOf("a", "ask", "b")
	g := p.nested(1).saved()
	var wg sync.WaitGroup
	got := make([]string, 16)
	for i := range got {
		wg.Go(func() {
			opts := graph.Options{Thread: fmt.Sprint(i)}
			snap, err := g.Invoke(t.Context(), graph.Input{}, opts)
			if err == nil {
				snap, err = g.Invoke(t.Context(), answering(snap, opts.Thread), opts)
			}
			got[i] = fmt.Sprint(trail.Get(snap), err)
		})
	}
	wg.Wait()
	for i := range got {
		equal(t, got[i], fmt.Sprintf("[a ask=%d b] <nil>", i))
	}
}
