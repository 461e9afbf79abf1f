package graph_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// decisionsOf returns the thread's decisions as "value answer by effect finished".
func decisionsOf(t *testing.T, g *graph.Graph) []string {
	t.Helper()
	decisions, err := archiveOf(g).Decisions(t.Context(), "t")
	noError(t, err)
	var lines []string
	for _, d := range decisions {
		equal(t, d.Asked.IsZero(), false)
		equal(t, d.Answered.IsZero(), d.Answer == nil)
		lines = append(lines, fmt.Sprintf("%s %s %s %s %t", d.Value, d.Answer, d.By, d.Effect, !d.Finished.IsZero()))
	}
	return lines
}

func TestDecisionsOutliveTheirCheckpoints(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		p := newPlan(t)
		p.node("pay", func(ctx context.Context, t *graph.Task) error {
			answer, err := query.Ask(t, "pay?")
			if err != nil {
				return err
			}
			effect, err := t.Effect(ctx, "order")
			if err != nil {
				return err
			}
			return effect.Start("paid " + answer)
		})
		p.chain("pay")
		g := p.nested(depth).saved()
		paused := invoke(t, g, graph.Input{})
		equal(t, decisionsOf(t, g), []string{`"pay?"    false`})
		head, err := g.Checkpointer().Thread(t.Context(), "t")
		noError(t, err)

		invoke(t, g, answering(paused, "5"), graph.Options{Thread: "t", Principal: "first"})
		noError(t, archiveOf(g).Rollback(t.Context(), head, nil))
		invoke(t, g, answering(paused, "6"), graph.Options{Thread: "t", Principal: "second"})
		noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
		equal(t, decisionsOf(t, g), []string{`"pay?" "5" first paid 5 true`, `"pay?" "6" second paid 6 true`})

		// What the rollback would need has now been pruned.
		wantError(t, archiveOf(g).Rollback(t.Context(), head, nil), checkpoint.ErrNotFound, "pruned")
		equal(t, stateOf(t, g).Status, checkpoint.Done)
	})
}

func TestAChangedQuestionIsAskedAgain(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		amount := "pay 5?"
		p := newPlan(t)
		p.node("pay", func(_ context.Context, t *graph.Task) error {
			answer, err := query.Ask(t, amount)
			trail.Append(t, amount+answer)
			return err
		})
		p.chain("pay")
		g := p.nested(depth).saved()
		first := invoke(t, g, graph.Input{})
		amount = "pay 5000?"
		second := invoke(t, g, answering(first, "yes"))
		equal(t, len(second.Interrupts), 1)
		equal(t, string(second.Interrupts[0].Value), `"pay 5000?"`)
		fails(t, g, answering(first, "yes"), graph.ErrAnswer)
		wantTrail(t, invoke(t, g, answering(second, "no")), "pay 5000?no")
		equal(t, decisionsOf(t, g), []string{`"pay 5?" "yes"   false`, `"pay 5000?" "no"   true`})
	})
}
