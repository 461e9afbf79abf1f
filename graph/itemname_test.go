package graph_test

import (
	"context"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// itemsOf returns the item of each waiting interrupt, in order.
func itemsOf(t *testing.T, g *graph.Graph) (all []string) {
	t.Helper()
	items, err := g.InterruptItems(t.Context(), "t")
	noError(t, err)
	for _, in := range stateOf(t, g).Interrupts {
		all = append(all, items[in.ID])
	}
	return all
}

func askAbout[I any](ctx context.Context, _ I) (int, error) {
	_, err := query.Ask(graph.TaskFrom(ctx), "?")
	return 0, err
}

func TestAnInterruptsItemKeepsItsPlaceAsOthersFinish(t *testing.T) {
	saver := new(checkpoint.Memory)
	g := mapping(t, askAbout[string]).on(saver)
	snap := invoke(t, g, graph.With(words.Of("a", "b", "c")))
	equal(t, itemsOf(t, g), []string{`words[0]="a"`, `words[1]="b"`, `words[2]="c"`})
	invoke(t, g, givingJSON(snap, `"yes"`))
	equal(t, itemsOf(t, mapping(t, askAbout[string]).on(saver)), []string{`words[1]="b"`, `words[2]="c"`})
}

func TestAnInterruptsItemNamesThoseAroundIt(t *testing.T) {
	pages := state.List[int]("pages")
	for want, listed := range map[string]bool{`words[0]="a" > pages[0]=7`: true, `words[0]="a" > read[0]`: false} {
		inner := graph.New("inner", pages, lengths.Private())
		graph.Map(inner, "read", pages, lengths.Private(), askAbout[int])
		inner.Edge(graph.Start, "read")
		child, err := inner.Compile(graph.Config{})
		noError(t, err)
		var opts graph.NodeOptions
		if listed {
			opts.Calls = []*graph.Graph{child}
		}
		g := mapping(t, func(ctx context.Context, _ string) (int, error) {
			_, err := child.Invoke(ctx, graph.With(pages.Of(7)), graph.Options{})
			return 0, err
		}, opts).saved()
		invoke(t, g, graph.With(words.Of("a")))
		equal(t, itemsOf(t, g), []string{want})
	}
}

func TestAnInterruptsItemHasASendsArgumentsAndNothingInternal(t *testing.T) {
	secret, secrets := state.Value[string]("secret").Internal(), state.List[string]("secrets").Internal()
	p := newPlan(t, secret, secrets, lengths)
	p.does("spread", func(t *graph.Task) {
		secrets.Append(t, "key")
		t.Send("ask", level.Of(1), secret.Of("key"))
	})
	p.node("ask", ask)
	p.node("plain", ask)
	graph.Map(p.Builder, "each", secrets, lengths, askAbout[string])
	p.chain("spread")
	p.fork("spread", "each", "plain")
	g := p.saved()
	invoke(t, g, graph.Input{})
	equal(t, itemsOf(t, g), []string{"secrets[0]", "", "level=1"})
}
