package graph_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// startAndWithdraw starts an effect, and takes that back.
func startAndWithdraw(e *graph.Effect, detail string) error {
	if err := e.Start(detail); err != nil {
		return err
	}
	return e.Withdraw()
}

func TestWithdrawnStartLeavesItsAnswerUnspent(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			down := true
			p := newPlan(t)
			p.node("pay", func(ctx context.Context, t *graph.Task) error {
				e, err := t.Effect(ctx, "order")
				if err != nil {
					return err
				}
				if _, err := query.For(strconv.Itoa(e.Starts)).Ask(t, "pay?"); err != nil {
					return err
				}
				if !down {
					return e.Start("paid")
				}
				if err := startAndWithdraw(e, "refused"); err != nil {
					return err
				}
				return errBoom
			})
			p.chain("pay")
			g := p.nested(depth).saved()
			_, err := g.Invoke(t.Context(), answering(invoke(t, g, graph.Input{}, opts), "yes"), opts)
			wantError(t, err, errBoom)
			equal(t, decisionsOf(t, g), []string{`"pay?" "yes"   false`})

			down = false
			equal(t, invoke(t, g, graph.Resume(), opts).Status, checkpoint.Done)
			equal(t, decisionsOf(t, g), []string{`"pay?" "yes"  paid true`})
		})
	})
}

func TestWithdrawLeavesEarlierStarts(t *testing.T) {
	p := newPlan(t)
	p.node("pay", func(ctx context.Context, task *graph.Task) error {
		if _, err := query.Ask(task, "pay?"); err != nil {
			return err
		}
		e, _ := task.Effect(ctx, "order")
		wantError(t, e.Withdraw(), nil, "no start to withdraw")
		noError(t, e.Start("first"))
		noError(t, startAndWithdraw(e, "second"))
		wantError(t, e.Withdraw(), nil, "no start to withdraw")
		trail.Append(task, fmt.Sprintf("%d/%s", e.Starts, e.Detail))
		return nil
	})
	p.node("look", func(ctx context.Context, t *graph.Task) error {
		e, err := t.Effect(ctx, "order")
		if err == nil {
			trail.Append(t, fmt.Sprintf("%d/%s", e.Starts, e.Detail))
		}
		return err
	})
	p.chain("pay", "look")
	g := p.saved()
	invoke(t, g, answering(invoke(t, g, graph.Input{}), "yes"), graph.Options{Thread: "t", PauseBefore: []string{"look"}})
	wantTrail(t, invoke(t, g, graph.Resume()), "1/first 1/first")
	equal(t, decisionsOf(t, g), []string{`"pay?" "yes"  first true`})
}

func TestStartThatWasSeenCannotBeWithdrawn(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.node("a", func(ctx context.Context, task *graph.Task) error {
			one, _ := task.Effect(ctx, "k")
			noError(t, one.Start("one"))
			two, _ := task.Effect(ctx, "k")
			noError(t, startAndWithdraw(two, "two"))
			wantError(t, one.Withdraw(), nil, "has looked at the effect")
			now, _ := task.Effect(ctx, "k")
			trail.Append(task, fmt.Sprintf("%d/%s", now.Starts, now.Detail))
			return nil
		})
		p.chain("a")
		wantTrail(t, invoke(t, p.on(saver), graph.Input{}), "1/one")
	})
}

func TestChildEffectsLeaveOutWithdrawnStarts(t *testing.T) {
	p := newPlan(t)
	inner := p.child("inner")
	inner.node("pay", func(ctx context.Context, task *graph.Task) error {
		for _, key := range []string{"new", "the parent's"} {
			e, _ := task.Effect(ctx, key)
			noError(t, startAndWithdraw(e, "withdrawn"))
		}
		e, _ := task.Effect(ctx, "kept")
		noError(t, e.Start("kept"))
		return startAndWithdraw(e, "withdrawn")
	})
	inner.chain("pay")
	child := inner.nested(1).bare()
	p.node("call", func(ctx context.Context, task *graph.Task) error {
		own, _ := task.Effect(ctx, "the parent's")
		noError(t, own.Start("the parent's"))
		if _, err := child.Invoke(ctx, graph.Input{}, graph.Options{}); err != nil {
			return err
		}
		effects, err := task.ChildEffects(ctx)
		noError(t, err)
		equal(t, len(effects), 1)
		equal(t, effects[0].Detail, "kept")
		_, err = query.Ask(task, "go on?") // The next attempt has only the stored notes.
		return err
	})
	p.chain("call")
	g := p.saved()
	equal(t, invoke(t, g, answering(invoke(t, g, graph.Input{}), "yes")).Status, checkpoint.Done)
}
