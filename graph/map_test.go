package graph_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

var (
	words    = state.List[string]("words").PerRun()
	lengths  = state.List[int]("lengths")
	failures = state.List[graph.Failure]("failures").PerRun()
)

// mapping returns a plan that maps the words with fn in the node "each", and then signs
// "report". Each word that starts is counted.
func mapping(t *testing.T, fn func(context.Context, string) (int, error), opts ...graph.NodeOptions) plan {
	p := newPlan(t, words, lengths, failures)
	graph.Map(p.Builder, "each", words, lengths, func(ctx context.Context, word string) (int, error) {
		p.ran.add(word)
		return fn(ctx, word)
	}, opts...)
	p.does("report", func(t *graph.Task) { trail.Append(t, fmt.Sprint(lengths.Get(t))) })
	p.chain("each", "report")
	return p
}

// measure returns a word's length, and fails for "bad".
func measure(_ context.Context, word string) (int, error) {
	if word == "bad" {
		return 0, errBoom
	}
	return len(word), nil
}

func TestAMapKeepsOrderAndGoesOnWithNoItems(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		synctest.Test(t, func(t *testing.T) {
			g := mapping(t, func(_ context.Context, word string) (int, error) {
				time.Sleep(time.Duration(len(word)) * time.Second)
				return len(word), nil
			}).on(saver)
			wantTrail(t, invoke(t, g, graph.With(words.Of("ccc", "a", "bb"))), "[3 1 2]")
			snap := invoke(t, g, graph.With())
			equal(t, trail.Get(snap)[len(trail.Get(snap))-1], "[]")
		})
	})
}

func TestAMapArrivesAtAJoinAndItsRouteSeesTheResults(t *testing.T) {
	p := mapping(t, measure)
	p.signs("other", "joined", "long")
	p.chain("other")
	p.Join([]string{"each", "other"}, "joined")
	p.Route("each", func(s state.Reader) string {
		if len(lengths.Get(s)) > 1 {
			return "long"
		}
		return graph.End
	}, "long", graph.End)
	wantTrail(t, invoke(t, p.saved(), graph.With(words.Of("a", "b"))), "other joined long [1 1]")
}

func TestAnItemUsesTheChannelsOfItsGraph(t *testing.T) {
	secret := state.Value[int]("secret").Private()
	seen := state.List[string]("seen").Private()
	p := newPlan(t, words, lengths, secret, seen)
	graph.Map(p.Builder, "each", words, lengths, func(ctx context.Context, word string) (int, error) {
		task := graph.TaskFrom(ctx)
		seen.Append(task, task.Graph()+"/"+task.Node())
		tally.Add(task, 1)
		_, err := query.For(word).Ask(task, word)
		return secret.Get(task), err
	})
	p.chain("each")
	saver := new(checkpoint.Memory)
	snap := invoke(t, p.on(saver), graph.With(words.Of("a", "b"), secret.Of(7), tally.Of(10)))
	equal(t, snap.Interrupts[1].Node, "each")

	snap = invoke(t, p.on(saver), answering(snap, "yes"))
	equal(t, lengths.Get(snap), []int{7, 7})
	equal(t, seen.Get(snap), []string{"main/each", "main/each"})
	equal(t, tally.Get(snap), 12)
}

func TestAnItemSharesItsGraphsLocal(t *testing.T) {
	var cache graph.Local[int]
	p := newPlan(t, words, lengths)
	p.does("fill", func(t *graph.Task) { *cache.Get(t) = 5 })
	graph.Map(p.Builder, "each", words, lengths, func(ctx context.Context, _ string) (int, error) {
		return *cache.Get(graph.TaskFrom(ctx)), nil
	})
	p.chain("fill", "each")
	equal(t, lengths.Get(invoke(t, p.bare(), graph.With(words.Of("a")))), []int{5})
}

func TestAMapResumesOnlyItsUnfinishedItems(t *testing.T) {
	mended := false
	p := mapping(t, func(ctx context.Context, word string) (int, error) {
		if mended {
			return 0, nil
		}
		return measure(ctx, word)
	}, graph.NodeOptions{Concurrency: 1})
	saver := new(checkpoint.Memory)
	_, err := p.on(saver).Invoke(t.Context(), graph.With(words.Of("a", "bad", "c")), onThread)
	equal(t, err.Error(), `node "each" with words[1]="bad": boom`)
	equal(t, errorAs[*graph.NodeError](t, err).Item, `words[1]="bad"`)

	mended = true
	wantTrail(t, invoke(t, p.on(saver), graph.Resume()), "[1 0 0]")
	p.wantRan("a:1 bad:2 c:1 report:1")
}

func overwriteWords(all ...string) state.Update {
	return func(w state.Writer) { words.Overwrite(w, all...) }
}

func TestAFailedItemCanBeReplaced(t *testing.T) {
	p := mapping(t, measure, graph.NodeOptions{Concurrency: 1})
	g := p.saved()
	fails(t, g, graph.With(words.Of("a", "bad", "c")), errBoom)
	fails(t, g, graph.Resume().With(words.Of("more")), graph.ErrConflict, `the 3 items of channel "words"`)
	_, err := g.Update(t.Context(), onThread, overwriteWords("other", "good", "c"))
	wantError(t, err, graph.ErrConflict, "saved work on words[0]")

	snap := invoke(t, g, graph.Resume().With(overwriteWords("a", "good", "cc")))
	wantTrail(t, snap, "[1 4 2]")
	equal(t, words.Get(snap), []string{"a", "good", "cc"})
	p.wantRan("a:1 bad:1 cc:1 good:1 report:1")
}

// Each item asks twice, and then runs a child that reads the edited channels.
func TestItemsSeeAnEditOfTheState(t *testing.T) {
	peek := prebuilt(t, func(_ context.Context, t *graph.Task) error {
		_, err := query.Ask(t, "child")
		tally.Add(t, level.Get(t)+len(trail.Get(t)))
		return err
	}, level, trail, tally)
	p := mapping(t, func(ctx context.Context, word string) (int, error) {
		task := graph.TaskFrom(ctx)
		if word == "quick" {
			return level.Get(task), nil
		}
		if _, err := query.Ask(task, word); err != nil {
			return 0, err
		}
		_, err := peek.Invoke(ctx, graph.With(), graph.Options{})
		return level.Get(task), err
	})
	saver := new(checkpoint.Memory)
	snap := invoke(t, p.on(saver), graph.With(words.Of("quick", "slow"), level.Of(1)))
	_, err := p.on(saver).Update(t.Context(), onThread, overwriteWords("quick", "other"))
	wantError(t, err, graph.ErrConflict, "saved work on words[1]")
	_, err = p.on(saver).Update(t.Context(), onThread, level.Of(20), trail.Of("edit"), tally.Of(300))
	noError(t, err)

	snap = invoke(t, p.on(saver), answering(snap, "yes"))
	noError(t, graph.Archive{Saver: saver}.Prune(t.Context(), "t", 1))
	snap = invoke(t, p.on(saver), answering(snap, "yes"))
	wantTrail(t, snap, "edit [1 20]")
	equal(t, tally.Get(snap), 321)
	equal(t, p.ran.get("quick"), 1)
}

func TestAFailureListsWhatWasStarted(t *testing.T) {
	child := prebuilt(t, startCharge)
	p := mapping(t, func(ctx context.Context, word string) (_ int, err error) {
		switch word {
		case "itself":
			err = startCharge(ctx, graph.TaskFrom(ctx))
		case "child":
			_, err = child.Invoke(ctx, graph.With(), graph.Options{})
		}
		return 0, errors.Join(err, errBoom)
	}, graph.NodeOptions{Failures: failures, Concurrency: 1})
	var started [][]string
	for _, f := range failures.Get(invoke(t, p.saved(), graph.With(words.Of("nothing", "itself", "child")))) {
		started = append(started, f.Started)
	}
	equal(t, started, [][]string{nil, {"charge"}, {"an effect of a child"}})
}

func TestAFailureNamesTheItemsAroundIt(t *testing.T) {
	documents, sizes := state.List[string]("documents"), state.List[int]("sizes")
	inner := mapping(t, measure, graph.NodeOptions{Failures: failures}).bare()
	p := newPlan(t, documents, sizes, failures)
	graph.Map(p.Builder, "read", documents, sizes, func(ctx context.Context, _ string) (int, error) {
		_, err := inner.Invoke(ctx, graph.With(words.Of("bad")), graph.Options{})
		return 0, err
	})
	p.chain("read")
	snap := invoke(t, p.saved(), graph.With(documents.Of("a.pdf", "b.pdf")))
	equal(t, failures.Get(snap)[1].Item, `documents[1]="b.pdf" > words[0]="bad"`)
}

func TestAMapSurvivesARenameAndANewVersionOfItsResults(t *testing.T) {
	askLong := func(ctx context.Context, word string) (n int, err error) {
		if len(word) > 1 {
			_, err = query.Ask(graph.TaskFrom(ctx), word)
		}
		return len(word), err
	}
	saver := new(checkpoint.Memory)
	snap := invoke(t, mapping(t, askLong).on(saver), graph.With(words.Of("a", "bb")))

	sizes := state.List[string]("sizes").Formerly("lengths").Version(2, state.From(1, func(n int) (string, error) {
		return fmt.Sprint("old ", n), nil
	}))
	p := newPlan(t, words, sizes, failures)
	graph.Map(p.Builder, "size", words, sizes, func(ctx context.Context, word string) (string, error) {
		n, err := askLong(ctx, word)
		return fmt.Sprint("new ", n), err
	}, graph.NodeOptions{Formerly: []string{"each"}})
	p.chain("size")
	g := p.on(saver)
	noError(t, g.CheckThread(t.Context(), "t"))
	equal(t, sizes.Get(invoke(t, g, answering(snap, "yes"))), []string{"old 1", "new 2"})
}

func TestFailuresAreCollectedAfterTheirRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := mapping(t, func(ctx context.Context, word string) (int, error) {
			sign(graph.TaskFrom(ctx))
			if word == "wild" {
				panic("wild")
			}
			return measure(ctx, word)
		}, graph.NodeOptions{Failures: failures, Retry: graph.Retry{Attempts: 2}})
		snap := invoke(t, p.saved(), graph.With(words.Of("a", "bad", "wild", "dd")))
		wantTrail(t, snap, "each each [1 2]")
		p.wantRan("a:1 bad:2 dd:1 report:1 wild:1")
		equal(t, failures.Get(snap), []graph.Failure{
			{Node: "each", Index: 1, Item: `words[1]="bad"`, Error: "boom"},
			{Node: "each", Index: 2, Item: `words[2]="wild"`, Error: "panic: wild"},
		})
	})
}

func TestAnOutageIsNotCollected(t *testing.T) {
	down := true
	p := mapping(t, func(ctx context.Context, word string) (int, error) {
		if down && word == "a" {
			return 0, model.ErrUnavailable
		}
		return measure(ctx, word)
	}, graph.NodeOptions{Failures: failures})
	g := p.saved()
	fails(t, g, graph.With(words.Of("a", "bad")), model.ErrUnavailable)
	down = false
	snap := invoke(t, g, graph.Resume())
	wantTrail(t, snap, "[1]")
	equal(t, len(failures.Get(snap)), 1)
	p.wantRan("a:2 bad:1 report:1")
}

func TestTheHandlerOfAMapIsForTheWholeNode(t *testing.T) {
	p := mapping(t, measure, graph.NodeOptions{OnError: func(_ context.Context, t *graph.Task, err error) error {
		trail.Append(t, err.Error())
		return nil
	}})
	wantTrail(t, invoke(t, p.saved(), graph.With(words.Of("a", "bad"))), `node "each" with words[1]="bad": boom`)
}

// sending returns a plan that sends levels 0 to n-1 to the node "each".
func sending(t *testing.T, n int, fn nodeFunc, opts graph.NodeOptions) plan {
	p := newPlan(t, failures)
	p.Fanout(graph.Start, func(state.Reader) (sends []graph.Target) {
		for i := range n {
			sends = append(sends, graph.Send("each", level.Of(i)))
		}
		return sends
	}, "each")
	p.Node("each", fn, opts)
	return p
}

func failAtTwo(_ context.Context, t *graph.Task) error {
	if level.Get(t) == 2 {
		return errBoom
	}
	return nil
}

func TestASendsFailureNamesItsArguments(t *testing.T) {
	fails(t, sending(t, 4, failAtTwo, graph.NodeOptions{}).bare(), graph.With(), errBoom, `node "each" with level=2: boom`)

	p := sending(t, 3, func(context.Context, *graph.Task) error { return errBoom }, graph.NodeOptions{Failures: failures})
	p.signs("beside", "after")
	p.chain("beside")
	p.Edge("each", "after")
	snap := invoke(t, p.saved(), graph.With())
	wantTrail(t, snap, "beside after")
	equal(t, failures.Get(snap)[2], graph.Failure{Node: "each", Index: 2, Item: "level=2", Error: "boom"})
}

type titled struct{ Body, Title string }

func (d titled) String() string { return d.Title }

func TestAnItemIsDescribedBriefly(t *testing.T) {
	document := state.Value[titled]("document")
	body := state.Value[string]("body")
	hidden := state.Value[string]("hidden").Internal()
	p := newPlan(t, document, body, hidden)
	p.flaky("each", 1)
	p.Fanout(graph.Start, func(state.Reader) []graph.Target {
		long := strings.Repeat("é\x1b", 10_000)
		return []graph.Target{graph.Send("each", document.Of(titled{long, "a\nb"}), hidden.Of("key"), body.Of(long))}
	}, "each")
	_, err := p.bare().Invoke(t.Context(), graph.With(), graph.Options{})
	item := errorAs[*graph.NodeError](t, err).Item
	if !strings.HasPrefix(item, `document="a\nb", body="é\u001b`) || len(item) > 200 {
		t.Errorf("the item is %q", item)
	}
}

func TestAnErrorGivesThePathThroughChildren(t *testing.T) {
	inner := mapping(t, measure).bare()
	p := newPlan(t)
	p.node("read", func(ctx context.Context, _ *graph.Task) error {
		_, err := inner.Invoke(ctx, graph.With(words.Of("bad")), graph.Options{Key: "a.pdf"})
		return err
	})
	p.chain("read")
	fails(t, p.nested(1).bare(), graph.With(), errBoom, `node "sub": node "read": child "a.pdf": node "each" with words[0]="bad": boom`)
}

// A gauge finds the most tasks that were in it at once.
type gauge struct{ now, most atomic.Int64 }

func (g *gauge) stay(d time.Duration) {
	n := g.now.Add(1)
	for most := g.most.Load(); n > most && !g.most.CompareAndSwap(most, n); {
		most = g.most.Load()
	}
	time.Sleep(d)
	g.now.Add(-1)
}

func TestANodesConcurrencyHoldsBackOnlyThatNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var each gauge
		start := time.Now()
		p := sending(t, 30, func(_ context.Context, t *graph.Task) error {
			each.stay(time.Second)
			tally.Add(t, 1)
			return nil
		}, graph.NodeOptions{Concurrency: 3})
		p.does("other", func(t *graph.Task) { trail.Append(t, time.Since(start).String()) })
		p.Fanout(graph.Start, func(state.Reader) []graph.Target { return []graph.Target{graph.Send("other")} }, "other")
		snap := invoke(t, p.saved(), graph.With())
		wantTrail(t, snap, "0s")
		equal(t, []int64{each.most.Load(), int64(tally.Get(snap))}, []int64{3, 30})
		equal(t, time.Since(start), 10*time.Second)
	})
}

func TestAMapObeysTheLowerConcurrency(t *testing.T) {
	for _, c := range []struct{ node, run, want int }{{2, 0, 2}, {0, 3, 3}, {4, 2, 2}, {0, 0, 6}} {
		synctest.Test(t, func(t *testing.T) {
			var each gauge
			p := mapping(t, func(context.Context, string) (int, error) {
				each.stay(time.Second)
				return 0, nil
			}, graph.NodeOptions{Concurrency: c.node})
			invoke(t, p.bare(), graph.With(words.Of("a", "b", "c", "d", "e", "f")), graph.Options{Concurrency: c.run})
			equal(t, int(each.most.Load()), c.want)
		})
	}
}

func TestAnItemCannotRoute(t *testing.T) {
	for _, route := range []func(*graph.Task){func(t *graph.Task) { t.Goto("report") }, func(t *graph.Task) { t.Exit() }} {
		p := mapping(t, func(ctx context.Context, _ string) (int, error) {
			route(graph.TaskFrom(ctx))
			return 0, nil
		})
		fails(t, p.bare(), graph.With(words.Of("a")), nil, "an item of a Map cannot choose")
	}
}

func TestAGraphIsMapped(t *testing.T) {
	word := state.Value[string]("word")
	p := newPlan(t, words, lengths, failures)
	inner := p.child("measure", word)
	inner.node("count", func(_ context.Context, t *graph.Task) error {
		if word.Get(t) == "skip" {
			return nil
		}
		answer, err := query.Ask(t, word.Get(t))
		level.Set(t, len(word.Get(t)+answer))
		return err
	})
	inner.chain("count")
	graph.MapGraph(p.Builder, "each", words, lengths, inner.bare(), word, level, graph.NodeOptions{Failures: failures})
	p.chain("each")
	g := p.saved()

	snap := invoke(t, g, graph.With(words.Of("a", "skip", "bb"), level.Of(50)))
	snap = invoke(t, g, answering(snap, "!"))
	equal(t, lengths.Get(snap), []int{2, 3})
	equal(t, level.Get(snap), 50)
	wantError(t, errors.New(failures.Get(snap)[0].Error), nil, `graph "measure" ended without writing its result to channel "level"`)
}

func TestMistakesInAMap(t *testing.T) {
	double := func(_ context.Context, s string) (string, error) { return s + s, nil }
	stranger := state.Value[string]("stranger")
	for want, add := range map[string]func(plan){
		`node "each": channel "lengths" is not declared`: func(p plan) { graph.Map(p.Builder, "each", words, lengths, measure) },
		`node "each": channel "failures" is not declared`: func(p plan) {
			graph.Map(p.Builder, "each", words, trail, double, graph.NodeOptions{Failures: failures})
		},
		"for its items and its results": func(p plan) { graph.Map(p.Builder, "each", words, words, double) },
		`node "each" has no function`:   func(p plan) { graph.Map(p.Builder, "each", words, trail, nil) },
		"not made with a constructor":   func(p plan) { graph.Map(p.Builder, "each", state.ListChannel[string]{}, trail, double) },
		"has a nil graph":               func(p plan) { graph.MapGraph(p.Builder, "each", words, trail, nil, stranger, stranger) },
		"negative Concurrency":          func(p plan) { graph.Map(p.Builder, "each", words, trail, double, graph.NodeOptions{Concurrency: -1}) },
		`graph "inner": channel "stranger" is not declared`: func(p plan) {
			inner := p.child("inner")
			inner.signs("a")
			inner.chain("a")
			graph.MapGraph(p.Builder, "each", words, trail, inner.bare(), stranger, stranger)
		},
	} {
		p := newPlan(t, words)
		add(p)
		p.chain("each")
		_, err := p.Compile(graph.Config{})
		wantError(t, err, nil, want)
	}
}
