package graph_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// waitsOf returns the waits between the attempts of a node that always gives err.
func waitsOf(t *testing.T, retry graph.Retry, fail func() error) (waits []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		var last time.Time
		p.node("a", func(_ context.Context, t *graph.Task) error {
			if t.Attempt() > 1 {
				waits = append(waits, time.Since(last))
			}
			last = time.Now()
			return fail()
		}, graph.NodeOptions{Retry: retry})
		p.chain("a")
		fails(t, p.bare(), graph.Input{}, nil, `node "a"`)
		equal(t, time.Since(last), 0)
	})
	return waits
}

func boom() error { return errBoom }

func TestRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPlan(t), time.Now()
		var seen []string
		p.node("a", func(_ context.Context, t *graph.Task) error {
			seen = append(seen, fmt.Sprint(t.Attempt(), time.Since(start), trail.Get(t)))
			sign(t)
			if t.Attempt() < 3 {
				t.Goto("never")
				return errBoom
			}
			return nil
		}, graph.NodeOptions{Retry: graph.Retry{Attempts: 3, Initial: 10 * time.Millisecond, NoJitter: true}})
		p.signs("never")
		p.chain("a")
		wantTrail(t, invoke(t, p.saved(), graph.Input{}), "a")
		equal(t, seen, []string{"1 0s []", "2 10ms []", "3 30ms []"})
	})
}

func TestRetryWaits(t *testing.T) {
	equal(t, len(waitsOf(t, graph.Retry{}, boom)), 0)
	equal(t, fmt.Sprint(waitsOf(t, graph.Retry{Attempts: 11, NoJitter: true}, boom)), "[500ms 1s 2s 4s 8s 16s 32s 1m4s 2m8s 2m8s]")
	equal(t, fmt.Sprint(waitsOf(t, graph.Retry{Attempts: 5, Initial: time.Second, Factor: 3, Max: 10 * time.Second, NoJitter: true}, boom)), "[1s 3s 9s 10s]")

	distinct := map[time.Duration]bool{}
	for _, wait := range waitsOf(t, graph.Retry{Attempts: 1100, Initial: time.Second, Max: time.Second}, boom) {
		distinct[wait] = true
		if wait < time.Second || wait > 1500*time.Millisecond {
			t.Fatalf("waited %v", wait)
		}
	}
	equal(t, len(distinct) > 1000, true)
}

func TestWhatIsRetried(t *testing.T) {
	twice := graph.Retry{Attempts: 2}
	equal(t, len(waitsOf(t, twice, func() error { panic("bang") })), 0)
	for _, err := range []error{graph.ErrLimit, graph.ErrStepLimit, graph.ErrBudget} {
		equal(t, len(waitsOf(t, twice, func() error { return fmt.Errorf("child: %w", err) })), 0)
	}
	twice.If = func(err error) bool { return !errors.Is(err, errBoom) }
	equal(t, len(waitsOf(t, twice, boom)), 0)
	equal(t, len(waitsOf(t, twice, func() error { panic("bang") })), 1)
	twice.If = func(error) bool { panic("bang") }
	equal(t, len(waitsOf(t, twice, boom)), 0)
}

func TestCancelDuringBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPlan(t), time.Now()
		p.flaky("a", 9, graph.NodeOptions{Retry: graph.Retry{Attempts: 2, Initial: time.Minute}})
		p.chain("a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		snap, err := p.saved().Invoke(ctx, graph.Input{}, onThread)
		wantError(t, err, context.DeadlineExceeded)
		wantNext(t, snap, checkpoint.Stopped, "a")
		equal(t, time.Since(start), time.Second)
	})
}

func TestTimeout(t *testing.T) {
	const limit = 50 * time.Millisecond
	deaf := func(_ context.Context, t *graph.Task) error { sign(t); time.Sleep(2 * limit); return nil }
	inChild := func(ctx context.Context, _ *graph.Task) error {
		c := newPlan(t)
		c.Node("inner", blocks)
		c.chain("inner")
		_, err := c.bare().Invoke(ctx, graph.Input{}, graph.Options{})
		return err
	}
	for _, fn := range []nodeFunc{blocks, deaf, inChild} {
		synctest.Test(t, func(t *testing.T) {
			p := newPlan(t)
			p.node("a", fn, graph.NodeOptions{Timeout: limit, Retry: graph.Retry{Attempts: 2}})
			p.chain("a")
			g := p.saved()
			wantNext(t, fails(t, g, graph.Input{}, graph.ErrTimeout, `node "a"`, "50ms"), checkpoint.Failed, "a")
			wantTrail(t, stateOf(t, g), "")
			p.wantRan("a:2")
		})
	}
}

func TestTimeoutIsPerAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.does("a", func(t *graph.Task) { time.Sleep(time.Duration(7-2*t.Attempt()) * time.Second); sign(t) },
			graph.NodeOptions{Timeout: 4 * time.Second, Retry: graph.Retry{Attempts: 3}})
		p.chain("a")
		wantTrail(t, invoke(t, p.bare(), graph.Input{}), "a")
		p.wantRan("a:2")
	})
}

func recovers(_ context.Context, t *graph.Task, err error) error {
	trail.Append(t, "handled "+err.Error())
	t.Goto("rescue")
	return nil
}

func TestErrorHandler(t *testing.T) {
	for _, sibling := range []bool{false, true} {
		for _, kinds := range []graph.EventKind{0, graph.EventValues, graph.EventUpdate, graph.EventToken, graph.EventTaskEnd, graph.EventProgress} {
			eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
				p := newPlan(t)
				p.flaky("a", 2, graph.NodeOptions{OnError: recovers, Retry: graph.Retry{Attempts: 2, Initial: 1}})
				p.signs("rescue", "edge", "route", "join")
				p.does("sibling", func(*graph.Task) {})
				p.chain("a", "edge")
				p.Route("a", until(1, "route"), "route")
				p.Join([]string{"a"}, "join")
				if sibling {
					p.chain("sibling")
				}
				events := eventsOf(t, p.on(saver), graph.Input{}, kinds)
				wantTrail(t, events[len(events)-1].State, "handled boom rescue")
				equal(t, p.ran.get("a"), 2)
			})
		}
	}
}

func TestHandledTaskOutlivesAPause(t *testing.T) {
	p := newPlan(t)
	p.flaky("a", 1, graph.NodeOptions{OnError: recovers})
	p.node("ask", ask)
	p.signs("rescue", "edge")
	p.chain("a", "edge")
	p.chain("ask")
	g := p.saved()
	wantTrail(t, invoke(t, g, answering(invoke(t, g, graph.Input{}), "x")), "handled boom ask=x rescue")
}

func TestOnlyTheHandlerRunsAgain(t *testing.T) {
	p, errHandler := newPlan(t), errors.New("the handler broke")
	p.flaky("a", 1, graph.NodeOptions{OnError: func(ctx context.Context, t *graph.Task, err error) error {
		if p.ran.add("handler") == 1 {
			return errHandler
		}
		return recovers(ctx, t, err)
	}})
	p.signs("rescue")
	p.chain("a")
	g := p.saved()
	fails(t, g, graph.Input{}, errHandler)
	wantTrail(t, invoke(t, g, graph.Resume()), "handled boom rescue")
	p.wantRan("a:1 handler:2 rescue:1")
}

func TestAResumableFailureThatIsNotHandledRunsTheNodeAgain(t *testing.T) {
	for name, handle := range map[string]func(error) error{
		"passed on": func(err error) error { return fmt.Errorf("no luck: %w", err) },
		"replaced":  func(error) error { return errBoom },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlan(t)
			down := model.ErrUnavailable
			p.node("a", func(_ context.Context, t *graph.Task) error { sign(t); return down }, graph.NodeOptions{
				OnError: func(_ context.Context, _ *graph.Task, err error) error { return handle(err) },
			})
			p.chain("a")
			g := p.saved()
			fails(t, g, graph.Input{}, nil)
			down = nil
			wantTrail(t, invoke(t, g, graph.Resume()), "a")
		})
	}
}

func TestAHandlerThatRestartsStillKnowsAnOutage(t *testing.T) {
	for answer, want := range map[string]string{"wait": "a:2", "give up": "a:1"} {
		p := newPlan(t)
		down := model.ErrRateLimit
		p.node("a", func(context.Context, *graph.Task) error { return down }, graph.NodeOptions{
			OnError: func(_ context.Context, t *graph.Task, failure error) error {
				answer, err := query.Ask(t, "wait?")
				if answer == "wait" && errors.Is(failure, model.ErrRateLimit) && t.Resumable(failure) {
					return failure
				}
				return err
			},
		})
		p.chain("a")
		g := p.saved()
		paused := invoke(t, g, graph.Input{})
		down = nil
		wantNext(t, invoke(t, g, answering(paused, answer)), checkpoint.Done, "")
		p.wantRan(want)
	}
}

func TestAHandlerKeepsItsPlaceThroughItsOwnOutage(t *testing.T) {
	p := newPlan(t)
	down := fmt.Errorf("the backup: %w", model.ErrUnavailable)
	p.node("a", func(context.Context, *graph.Task) error { return fmt.Errorf("the first: %w", model.ErrUnavailable) }, graph.NodeOptions{
		OnError: func(context.Context, *graph.Task, error) error { return down },
	})
	p.chain("a")
	g := p.saved()
	fails(t, g, graph.Input{}, model.ErrUnavailable, "the backup")
	down = nil
	invoke(t, g, graph.Resume())
	p.wantRan("a:1")
}

func TestHandlerOfASubgraph(t *testing.T) {
	p := newPlan(t)
	c := p.lineOf("first")
	c.flaky("bad", 1)
	c.Edge("first", "bad")
	triage := p.lineOf("ask").bare()
	g := withSub(p, c, graph.NodeOptions{OnError: func(ctx context.Context, t *graph.Task, cause error) error {
		trail.Append(t, cause.Error())
		_, err := triage.Invoke(ctx, graph.Input{}, graph.Options{})
		return err
	}}).saved()
	wantTrail(t, invoke(t, g, answering(invoke(t, g, graph.Input{}), "x")), `node "bad": boom ask=x`)
	p.wantRan("ask:2 bad:1 first:1")
}
