package graph_test

import (
	"context"
	"errors"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

func TestACopyCannotSpendAnAnswerOfTheOriginal(t *testing.T) {
	p := newPlan(t)
	inner := p.child("inner")
	inner.signs("step")
	inner.chain("step")
	p.Subgraph("sibling", inner.bare())
	down, uses := true, map[string]int{}
	p.node("pay", func(ctx context.Context, task *graph.Task) error {
		if err := ask(ctx, task); err != nil {
			return err
		}
		if down {
			return errors.New("the bank is down")
		}
		uses[task.Thread()]++
		return nil
	})
	p.fork(graph.Start, "pay", "sibling")
	g := p.saved()
	original := invoke(t, g, graph.With())
	_, err := g.Invoke(t.Context(), answering(original, "yes"), graph.Options{Thread: original.Thread})
	equal(t, errorAs[*graph.NodeError](t, err).Node, "pay")
	down = false

	noError(t, g.Copy(t.Context(), original.Thread, "copy", map[string]string{"team": "a"}))
	copied := invoke(t, g, graph.Resume(), graph.Options{Thread: "copy"})
	wantNext(t, copied, checkpoint.Done, "")
	wantTrail(t, copied, "step")

	// Replaying a child brings back the tasks beside it, with all that they had.
	replayed := invoke(t, g, graph.Replay(), graph.Options{Thread: "copy", Namespace: childrenOf(t, g)[0].Namespace})
	equal(t, len(replayed.Interrupts), 1)
	invoke(t, g, graph.Resume())
	equal(t, uses, map[string]int{original.Thread: 1})

	wantError(t, g.Copy(t.Context(), original.Thread, "copy", nil), checkpoint.ErrExists)
	wantError(t, g.Copy(t.Context(), "missing", "other", nil), checkpoint.ErrNotFound)
}

func TestABranchFromTheOriginHasNothingOfTheOthers(t *testing.T) {
	saver := new(checkpoint.Memory)
	p := newPlan(t)
	p.signs("a")
	p.node("b", ask)
	p.chain("a", "b")
	g := p.on(saver)
	old := invoke(t, g, graph.With(trail.Of("old")))
	head, err := saver.Thread(t.Context(), old.Thread)
	noError(t, err)
	invoke(t, g, graph.With(trail.Of("new")), graph.Options{Thread: old.Thread, Checkpoint: graph.Origin})
	wantTrail(t, stateOf(t, p.on(saver)), "new a")
	equal(t, len(historyOf(t, g)), 4)
	fails(t, g, answering(old, "yes"), graph.ErrAnswer)

	archive := graph.Archive{Saver: saver}
	noError(t, archive.Rollback(t.Context(), head, nil))
	wantTrail(t, stateOf(t, g), "old a")
	fresh := invoke(t, g, graph.With(trail.Of("new")), graph.Options{Thread: old.Thread, Checkpoint: graph.Origin})
	noError(t, archive.Prune(t.Context(), old.Thread, 3))
	wantNext(t, invoke(t, p.on(saver), answering(fresh, "yes")), checkpoint.Done, "")
}
