package graph_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// choosy returns a plan whose node runs a child, which counts its runs, and fails with
// the error that judge gives for that count.
func choosy(t *testing.T, retry graph.Retry, inChild nodeFunc, judge func(int) error) plan {
	p := newPlan(t)
	child := prebuilt(t, func(ctx context.Context, t *graph.Task) error {
		if err := inChild(ctx, t); err != nil {
			return err
		}
		level.Set(t, p.ran.add("child"))
		return nil
	}, level, trail)
	p.node("judge", func(ctx context.Context, t *graph.Task) error {
		if _, err := child.Invoke(ctx, graph.With(), graph.Options{}); err != nil {
			return err
		}
		return judge(level.Get(t))
	}, graph.NodeOptions{Retry: retry})
	p.chain("judge")
	return p
}

func wantThird(n int) error {
	if n < 3 {
		return fmt.Errorf("answer %d: %w", n, errBoom)
	}
	return nil
}

func TestARetryAsksAfreshOnlyIfTold(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		synctest.Test(t, func(t *testing.T) {
			p := choosy(t, graph.Retry{Attempts: 3, Afresh: true}, idle, wantThird)
			equal(t, level.Get(invoke(t, p.on(saver), graph.With())), 3)

			p = choosy(t, graph.Retry{Attempts: 3}, idle, wantThird)
			fails(t, p.on(saver), graph.With(), errBoom, "answer 1")
			p.wantRan("child:1 judge:3")
		})
	})
}

func TestAFreshChildSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := choosy(t, graph.Retry{Attempts: 3, Afresh: true, Initial: time.Hour, Max: time.Hour, NoJitter: true}, ask, wantThird)
		saver := new(checkpoint.Memory)
		snap := invoke(t, p.on(saver), graph.With())
		invoke(t, p.on(saver), answering(snap, "a"))
		time.Sleep(time.Hour)

		// The second child asks for itself, and its pause discards nothing.
		snap = invoke(t, p.on(saver), graph.Resume())
		invoke(t, p.on(saver), answering(snap, "b"))
		time.Sleep(time.Hour)
		snap = invoke(t, p.on(saver), graph.Resume())
		wantTrail(t, invoke(t, p.on(saver), answering(snap, "c")), "work=c")
		equal(t, p.ran.get("child"), 3)
	})
}

func TestPausesOfFreshChildrenGiveNoMoreAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := choosy(t, graph.Retry{Attempts: 3, Afresh: true}, ask, func(int) error { return errBoom })
		g := p.saved()
		in := graph.With()
		for range 2 { // A resume after the last attempt has three more.
			snap := invoke(t, g, in)
			for range 2 {
				snap = invoke(t, g, answering(snap, "yes"))
			}
			fails(t, g, answering(snap, "yes"), errBoom)
			in = graph.Resume()
		}
		equal(t, p.ran.get("child"), 6)
	})
}

func TestAChildThatHasTakenASignalIsNotAskedAfresh(t *testing.T) {
	arrival := graph.Signal[int]{Name: "arrival"}
	p := choosy(t, graph.Retry{Attempts: 3, Afresh: true}, func(ctx context.Context, _ *graph.Task) error {
		_, err := arrival.Wait(ctx)
		return err
	}, wantThird)
	g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), Signals: []graph.AnySignal{arrival}})
	invoke(t, g, graph.With())
	noError(t, g.Signal(t.Context(), "t", arrival.Of("", 1)))
	for range 2 {
		fails(t, g, graph.Resume(), errBoom, "answer 1", "taken a signal")
	}
}

func TestAResumeAfterTheLastAttemptAsksAfresh(t *testing.T) {
	p := choosy(t, graph.Retry{Afresh: true}, idle, wantThird)
	saver := new(checkpoint.Memory)
	fails(t, p.on(saver), graph.With(), errBoom, "answer 1")
	fails(t, p.on(saver), graph.Resume(), errBoom, "answer 2")
}

func TestAnOutageDiscardsNoChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := choosy(t, graph.Retry{Attempts: 3, Afresh: true}, idle, func(int) error { return model.ErrUnavailable })
		fails(t, p.saved(), graph.With(), model.ErrUnavailable)
		p.wantRan("child:1 judge:3")
	})
}

func startCharge(ctx context.Context, t *graph.Task) error {
	effect, err := t.Effect(ctx, "charge")
	if err != nil {
		return err
	}
	return effect.Start("")
}

func TestAChildThatHasActedIsNotAskedAfresh(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := choosy(t, graph.Retry{Attempts: 3, Afresh: true}, startCharge, wantThird)
		fails(t, p.on(saver), graph.With(), errBoom, `child "prebuilt" has started an effect`)
		p.wantRan("child:1 judge:1")
		if saver != nil {
			fails(t, p.on(saver), graph.Resume(), errBoom, "answer 1")
		}
	})
}

func TestAChildInADurableStepDoesNotHoldBackARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		charge := prebuilt(t, startCharge)
		p.node("judge", func(ctx context.Context, t *graph.Task) error {
			_, err := graph.Durable(ctx, "charge", func(ctx context.Context) (int, error) {
				_, err := charge.Invoke(ctx, graph.With(), graph.Options{})
				return p.ran.add("charge"), err
			})
			if err != nil {
				return err
			}
			return wantThird(t.Attempt())
		}, graph.NodeOptions{Retry: graph.Retry{Attempts: 3, Afresh: true}})
		p.chain("judge")
		invoke(t, p.saved(), graph.With())
		p.wantRan("charge:1 judge:3")
	})
}
