package graph_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// ticket is a durable step whose result differs each time it is really run.
func (p plan) ticket(ctx context.Context, key string) (int, error) {
	return graph.Durable(ctx, key, func(context.Context) (int, error) { return p.ran.add(key), nil })
}

func TestDurableOutlivesAPause(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			p := newPlan(t)
			p.node("a", func(ctx context.Context, t *graph.Task) error {
				n, err := p.ticket(ctx, "ticket")
				tally.Add(t, n)
				return errors.Join(err, ask(ctx, t))
			})
			p.chain("a")
			g := p.nested(depth).saved()
			equal(t, tally.Get(invoke(t, g, answering(invoke(t, g, graph.Input{}, opts), "x"), opts)), 1)
			p.wantRan("a:2 ticket:1")
			invoke(t, g, graph.Input{}, opts) // another task, so another step
			p.wantRan("a:3 ticket:2")
		})
	})
}

func TestDurableOutlivesARetryButItsErrorDoesNot(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.node("a", func(ctx context.Context, t *graph.Task) error {
			n, err := graph.Durable(ctx, "k", func(context.Context) (int, error) {
				if p.ran.add("step") == 1 {
					return 0, errBoom
				}
				return t.Attempt(), nil
			})
			level.Set(t, n)
			if err == nil && t.Attempt() == 2 {
				return errBoom
			}
			return err
		}, graph.NodeOptions{Retry: graph.Retry{Attempts: 3, Initial: 1}})
		p.chain("a")
		equal(t, level.Get(invoke(t, p.on(saver), graph.Input{})), 2)
		p.wantRan("a:3 step:2")
	})
}

func TestDurableOutlivesACrash(t *testing.T) {
	p, db := newPlan(t), new(spy)
	p.node("a", func(ctx context.Context, t *graph.Task) error {
		n, err := p.ticket(ctx, "ticket")
		level.Set(t, n)
		return err
	})
	p.chain("a")
	g := p.on(db)
	db.failAt("write", 3) // the input, the step's result, the task's
	fails(t, g, graph.Input{}, errDisk)
	db.hook = nil
	equal(t, level.Get(invoke(t, g, graph.Resume())), 1)
	p.wantRan("a:2 ticket:1")
}

func durably[T any](ctx context.Context, v T) (T, error) {
	return graph.Durable(ctx, "k", func(context.Context) (T, error) { return v, nil })
}

func TestDurableMistakes(t *testing.T) {
	_, err := durably(t.Context(), 1)
	wantError(t, err, nil, "a node's context")
	for word, fn := range map[string]func(context.Context) error{
		"its own key": func(ctx context.Context) error { _, _ = durably(ctx, 1); _, err := durably(ctx, 1); return err },
		"interface":   func(ctx context.Context) error { _, err := durably[any](ctx, 1); return err },
		"NaN":         func(ctx context.Context) error { _, err := durably(ctx, math.NaN()); return err },
	} {
		p := newPlan(t)
		p.node("a", func(ctx context.Context, _ *graph.Task) error { return fn(ctx) })
		p.chain("a")
		fails(t, p.saved(), graph.Input{}, nil, `"k"`, word)
	}
}

func TestDurableGivesWhatARestartWould(t *testing.T) {
	p := newPlan(t)
	var got string
	p.node("a", func(ctx context.Context, _ *graph.Task) (err error) { got, err = durably(ctx, "\xff"); return err })
	p.chain("a")
	invoke(t, p.saved(), graph.Input{})
	equal(t, got, "\uFFFD")
}

// payer returns a plan whose node signs with what it finds of an effect,
// starts it, and then calls after.
func payer(t *testing.T, after func() error, opts ...graph.NodeOptions) plan {
	p := newPlan(t)
	p.node("pay", func(ctx context.Context, t *graph.Task) error {
		e, err := t.Effect(ctx, "order 7")
		if err != nil {
			return err
		}
		trail.Append(t, fmt.Sprintf("%d/%s", e.Starts, e.Detail))
		if err := e.Start(fmt.Sprint("try", e.Starts+1)); err != nil {
			return err
		}
		p.ran.add("paid")
		return after()
	}, opts...)
	p.chain("pay")
	return p
}

func succeeds() error { return nil }

func TestEffectIsStoredBeforeItHappens(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		db := new(spy)
		var dead bool
		db.hook = func(step string) error {
			if step == "write" && dead {
				return errDisk
			}
			return nil
		}
		p := payer(t, func() error { dead = len(childrenOf(t, payerOn(t, db))) == 1; return nil })
		g := p.nested(1).on(db)
		_, err := g.Invoke(t.Context(), graph.Input{}, opts)
		wantError(t, err, errDisk)
		db.hook = nil
		wantTrail(t, invoke(t, g, graph.Resume(), opts), "1/try1")
	})
}

func payerOn(t *testing.T, saver checkpoint.Saver) *graph.Graph { return payer(t, succeeds).on(saver) }

func TestEffectIsSeenByRetriesAndReplays(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		results := []error{errBoom, nil, nil}
		next := func() (err error) { err, results = results[0], results[1:]; return err }
		g := payer(t, next, graph.NodeOptions{Retry: graph.Retry{Attempts: 2, Initial: 1}}).on(saver)
		wantTrail(t, invoke(t, g, graph.Input{}), "1/try1")
		if saver != nil {
			wantTrail(t, invoke(t, g, graph.Replay(), before(t, g, "pay")), "2/try2")
			wantTrail(t, invoke(t, payerOn(t, saver), graph.Input{}, graph.Options{Thread: "other"}), "0/")
		}
	})
}

func TestEffectDoesNotStartWithoutTheClaim(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		db := new(checkpoint.Memory)
		p := payer(t, succeeds)
		outer := p.child("outer")
		outer.node("lose", func(ctx context.Context, _ *graph.Task) error {
			if _, err := db.Claim(ctx, "t", checkpoint.Token{Generation: 1}); err != nil {
				return err
			}
			_, err := p.bare().Invoke(ctx, graph.Input{}, graph.Options{})
			return err
		})
		outer.chain("lose")
		_, err := outer.on(db).Invoke(t.Context(), graph.Input{}, opts)
		wantError(t, err, checkpoint.ErrFenced)
		equal(t, p.ran.get("paid"), 0)
	})
}

func TestEffectStartsOncePerLook(t *testing.T) {
	p := newPlan(t)
	p.node("a", func(ctx context.Context, t *graph.Task) error {
		one, _ := t.Effect(ctx, "k")
		two, _ := t.Effect(ctx, "k")
		if one.Start("") != nil {
			return errBoom
		}
		return two.Start("")
	})
	p.chain("a")
	fails(t, p.saved(), graph.Input{}, nil, "just started")
}
