package graph_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// lineOf returns a graph of signing nodes in a row; one called "ask" asks.
func (p plan) lineOf(names ...string) plan {
	c := p.child("line of " + names[0])
	for _, name := range names {
		if name == "ask" {
			c.node(name, ask)
		} else {
			c.signs(name)
		}
	}
	c.chain(names...)
	return c
}

func TestChildHandsBackOnlyItsWrites(t *testing.T) {
	atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
		eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
			p := newPlan(t)
			for _, name := range []string{"c1", "c2"} {
				c := p.child(name)
				c.does(name, func(t *graph.Task) {
					trail.Append(t, fmt.Sprint(name, trail.Get(t)))
					tally.Add(t, tally.Get(t))
					shelf.Put(t, name, "x")
					shelf.Delete(t, "for "+name)
					state.Messages.Add(t, note(name, name))
				})
				c.chain(name)
				p.Subgraph(name, c.nested(depth).bare())
				p.chain(name)
			}
			g := p.on(saver)
			snap := invoke(t, g, graph.With(trail.Of("p"), tally.Of(5), level.Of(1), shelf.Of("for c1", ""), state.Messages.Of(note("p", "p"))))
			wantTrail(t, snap, "p c1[p] c2[p]")
			equal(t, [3]int{tally.Get(snap), shelf.Len(snap), level.Get(snap)}, [3]int{15, 2, 1})
			equal(t, texts(snap), "p c1 c2")
			if saver != nil {
				equal(t, dump(t, stateOf(t, g)), dump(t, snap))
			}
		})
	})
}

func TestChildSeesTheCallingTask(t *testing.T) {
	p := newPlan(t)
	c := p.child("child")
	c.node("ask", ask)
	c.does("look", func(t *graph.Task) { shelf.Put(t, "saw", fmt.Sprint(trail.Get(t), level.Get(t), tally.Get(t))) })
	c.chain("ask", "look")
	child := c.bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		trail.Append(t, "before")
		tally.Add(t, 1)
		_, err := child.Invoke(ctx, graph.Input{}, graph.Options{})
		trail.Append(t, fmt.Sprint("after ", len(trail.Get(t))))
		return err
	})
	p.Fanout(graph.Start, func(state.Reader) []graph.Target { return []graph.Target{graph.Send("call", level.Of(7))} }, "call")
	g := p.saved()
	snap := invoke(t, g, answering(invoke(t, g, graph.With(trail.Of("in"), level.Of(1), tally.Of(2))), "x"))
	equal(t, dump(t, snap), `map[level:1 shelf:{"saw":"[in before ask=x] 7 3"} tally:3 trail:["in","before","ask=x","after 3"]]`)
}

func TestPrivateChannelsDoNotCross(t *testing.T) {
	secret := state.List[string]("secret")
	for _, c := range [][2]state.Channel{{secret.Private(), secret}, {secret, secret.Private()}, {secret, state.Value[int]("secret").Private()}} {
		p := newPlan(t, c[0])
		child := p.child("child", c[1])
		child.does("peek", func(t *graph.Task) {
			if list, ok := c[1].(state.ListChannel[string]); ok {
				level.Set(t, len(list.Get(t)))
				list.Append(t, "child's")
			}
		})
		child.chain("peek")
		snap := invoke(t, withSub(p, child).saved(), graph.With(secret.Of("parent's")))
		equal(t, level.Get(snap), 0)
		equal(t, secret.Get(snap), []string{"parent's"})
	}
}

func withSub(p, child plan, opts ...graph.SubgraphOption) plan {
	p.Subgraph("sub", child.bare(), opts...)
	p.chain("sub")
	return p
}

func TestChildArgumentsAreItsOwn(t *testing.T) {
	p := newPlan(t)
	child := p.lineOf("ask").bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		res, err := child.Invoke(ctx, graph.With(trail.Of("arg"), tally.Of(1)), graph.Options{})
		if err == nil {
			shelf.Put(t, "got", fmt.Sprint(trail.Get(res), tally.Get(res), level.Get(res)))
		}
		return err
	})
	p.chain("call")
	g := p.saved()
	snap := invoke(t, g, answering(invoke(t, g, graph.With(trail.Of("in"), tally.Of(5), level.Of(3))), "x"))
	equal(t, dump(t, snap), `map[level:3 shelf:{"got":"[arg ask=x] 1 3"} tally:5 trail:["in"]]`)
}

func TestTwoCallsInOneNode(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		c := p.child("add")
		c.does("add", func(t *graph.Task) { tally.Add(t, level.Get(t)) })
		c.chain("add")
		adder, key := c.bare(), func(n int) string { return fmt.Sprint(n) }
		p.node("call", func(ctx context.Context, t *graph.Task) error {
			sum := 2
			for _, n := range []int{3, 10} {
				res, err := adder.Invoke(ctx, graph.With(tally.Of(sum), level.Of(n)), graph.Options{Key: key(n)})
				if err != nil {
					return err
				}
				sum = tally.Get(res)
			}
			level.Set(t, sum)
			return nil
		})
		p.chain("call")
		equal(t, level.Get(invoke(t, p.on(saver), graph.Input{})), 15)

		key = func(int) string { return "" }
		fails(t, p.on(saver), graph.Input{}, nil, "Options.Key")
	})
}

func TestChildStartsAfreshInEachRun(t *testing.T) {
	p := newPlan(t)
	c := p.child("echo")
	c.does("echo", func(t *graph.Task) { state.Messages.Add(t, model.Assistant(texts(t))) })
	c.chain("echo")
	echo := c.bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		res, err := echo.Invoke(ctx, graph.With(state.Messages.Of(model.User("hi"))), graph.Options{})
		trail.Append(t, texts(res))
		return err
	})
	p.chain("call")
	g := p.saved()
	invoke(t, g, graph.Input{})
	equal(t, trail.Get(invoke(t, g, graph.Input{})), []string{"hi hi", "hi hi"})
}

func TestConcurrentChildrenOfOneTask(t *testing.T) {
	p := newPlan(t)
	c := p.child("child")
	c.signs("a")
	c.does("ask", func(t *graph.Task) {
		answer, _ := query.Ask(t, t.Graph())
		shelf.Put(t, t.Graph(), answer)
	})
	c.chain("a", "ask")
	child := c.bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		var wg sync.WaitGroup
		errs := make([]error, 2)
		for i, key := range []string{"x", "y"} {
			if t.HasChild(key) {
				p.ran.add("found")
			}
			wg.Go(func() { _, errs[i] = child.Invoke(ctx, graph.Input{}, graph.Options{Key: key, Name: key}) })
		}
		wg.Wait()
		return errors.Join(errs...)
	})
	p.chain("call")
	g := p.saved()
	snap := invoke(t, g, graph.Input{})
	for range 2 {
		name, _ := query.Read(snap.Interrupts[0])
		snap = invoke(t, g, graph.Resume(query.Answer(snap.Interrupts[0].ID, "for "+name)))
	}
	equal(t, dump(t, snap), `map[shelf:{"x":"for x","y":"for y"} trail:["a","a"]]`)
	p.wantRan("a:2 ask:4 call:3 found:4")
}

func TestChildConflictsWithItsCaller(t *testing.T) {
	p := newPlan(t)
	var caller *graph.Task
	c := p.child("child")
	c.does("set", func(t *graph.Task) { level.Set(t, 1); level.Set(caller, 2) })
	c.chain("set")
	child := c.bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		caller = t
		_, err := child.Invoke(ctx, graph.Input{}, graph.Options{})
		return err
	})
	p.chain("call")
	fails(t, p.bare(), graph.Input{}, graph.ErrConflict, `"level"`)
}

func TestExit(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		c := p.child("child")
		c.signs("a_child", "never")
		c.does("b_child", func(t *graph.Task) { sign(t); t.Send("never"); t.Exit(graph.Goto("p")) })
		c.does("c_child", func(t *graph.Task) { t.Exit(graph.Send("sent", level.Of(4))) })
		c.chain("a_child", "b_child", "never")
		c.Edge("a_child", "c_child")
		p.signs("p")
		p.does("sent", func(t *graph.Task) { trail.Append(t, fmt.Sprint(level.Get(t))) })
		wantTrail(t, invoke(t, withSub(p, c).on(saver), graph.With(trail.Of("init"))), "init a_child b_child p 4")
	})
}

func TestExitOutlivesAPause(t *testing.T) {
	p := newPlan(t)
	c := p.lineOf("ask", "never")
	c.does("leave", func(t *graph.Task) { t.Exit(graph.Send("p", trail.Of("arg"))) })
	c.chain("leave")
	child := c.bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		if _, err := child.Invoke(ctx, graph.Input{}, graph.Options{}); err != nil {
			return err
		}
		return ask(ctx, t)
	})
	p.does("p", func(t *graph.Task) { trail.Append(t, trail.Get(t)...) })
	p.chain("call")
	g := p.saved()
	snap := invoke(t, g, answering(invoke(t, g, graph.Input{}), "1"))
	wantTrail(t, invoke(t, g, answering(snap, "2")), "ask=1 call=2 arg")
}

func TestExitToAnUndeclaredTarget(t *testing.T) {
	for _, to := range []string{"unknown", "unlisted"} {
		p := newPlan(t)
		c := p.child("child")
		c.does("leave", func(t *graph.Task) { t.Exit(graph.Goto(to)) })
		c.chain("leave")
		p.signs("unlisted")
		fails(t, withSub(p, c, graph.NodeOptions{Goto: []string{}}).bare(), graph.Input{}, nil, to)
	}
}

func TestChildContinuesAfterAFailure(t *testing.T) {
	p := newPlan(t)
	c := p.lineOf("a")
	c.flaky("b", 1)
	c.Edge("a", "b")
	g := c.nested(2).saved()
	fails(t, g, graph.Input{}, errBoom, `node "sub": node "sub": node "b"`)
	wantTrail(t, invoke(t, g, graph.Resume()), "a b")
	p.wantRan("a:1 b:2")
}

func TestChildContinuesAfterARetry(t *testing.T) {
	retry := graph.NodeOptions{Retry: graph.Retry{Attempts: 2, Initial: 1}}
	build := func(t *testing.T) (p, c plan) {
		p = newPlan(t)
		c = p.lineOf("a")
		c.flaky("b", 1)
		c.Edge("a", "b")
		return p, c
	}
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p, c := build(t)
		wantTrail(t, invoke(t, withSub(p, c, retry).on(saver), graph.Input{}), "a b")
		p.wantRan("a:1 b:2")
	})
	// A graph compiled anew for each attempt is loaded from what the last saved.
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		p, c := build(t)
		p.Node("call", func(ctx context.Context, _ *graph.Task) error {
			_, err := c.bare().Invoke(ctx, graph.Input{}, graph.Options{})
			return err
		}, retry)
		p.chain("call")
		wantTrail(t, invoke(t, p.saved(), graph.Input{}, opts), "a b")
		p.wantRan("a:1 b:2")
	})
}

func TestChildUsesItsParentsCheckpointer(t *testing.T) {
	p, own := newPlan(t), new(spy)
	child, opts := p.lineOf("ask").on(own), graph.Options{}
	p.node("call", func(ctx context.Context, _ *graph.Task) error {
		_, err := child.Invoke(ctx, graph.Input{}, opts)
		return err
	})
	p.chain("call")
	wantNext(t, invoke(t, p.saved(), graph.Input{}), checkpoint.Paused, "call")
	equal(t, own.writes.Load(), 0)

	// With a thread of its own it is no child, and its pause is not its caller's.
	opts = onThread
	wantNext(t, invoke(t, p.saved(), graph.Input{}), checkpoint.Done, "")
	wantNext(t, stateOf(t, child), checkpoint.Paused, "ask")
}

func TestChildCallMistakes(t *testing.T) {
	p := newPlan(t)
	clash := graph.New("clash", state.Value[string]("level"))
	clash.Edge(graph.Start, graph.End)
	clashing, err := clash.Compile(graph.Config{})
	noError(t, err)
	child, in := p.lineOf("a").bare(), graph.Resume()
	p.node("call", func(ctx context.Context, _ *graph.Task) error {
		_, err := child.Invoke(ctx, in, graph.Options{})
		return err
	})
	p.chain("call")
	fails(t, p.saved(), graph.Input{}, nil, "continues by itself")
	in = graph.With(state.Value[int]("undeclared").Of(1))
	fails(t, p.saved(), graph.Input{}, nil, `"undeclared"`)
	child, in = clashing, graph.Input{}
	fails(t, p.saved(), graph.Input{}, nil, `"level"`, "in the child")
}

func TestTaskDescribesItself(t *testing.T) {
	p := newPlan(t)
	c := p.child("child")
	var got []string
	c.signs("first")
	c.node("ask", func(ctx context.Context, t *graph.Task) error {
		got = append(got, fmt.Sprintln(t.ID(), t.Namespace(), t.Node(), t.Graph(), t.Thread(), t.Step(), t.Attempt(), t.Label("k"), graph.TaskFrom(ctx) == t))
		return ask(ctx, t)
	})
	c.chain("first", "ask")
	g := withSub(p, c).compile(graph.Config{Checkpointer: new(checkpoint.Memory), Labels: map[string]string{"k": "v"}})
	snap := invoke(t, g, graph.Input{})
	at := innermost(t, g)
	want := fmt.Sprintln(stateOf(t, g, at).Tasks[0].ID, at.Namespace, "ask child t 2 1 v true")
	invoke(t, g, answering(snap, "x"))
	equal(t, got, []string{want, want})
	equal(t, graph.TaskFrom(t.Context()), nil)
}

func TestLocal(t *testing.T) {
	var visits, other graph.Local[int]
	p := newPlan(t)
	visit := func(t *graph.Task) {
		*visits.Get(t)++
		trail.Append(t, fmt.Sprint(*visits.Get(t)+*other.Get(t)))
	}
	c := p.child("child")
	c.does("c", visit)
	c.chain("c")
	p.Subgraph("sub", c.bare())
	p.does("a", visit)
	p.does("b", visit)
	p.chain("a", "sub", "b")
	g := p.saved()
	invoke(t, g, graph.Input{})
	wantTrail(t, invoke(t, g, graph.Input{}), "1 1 2 1 1 2")
}

// calling returns a node that invokes g without listing it.
func calling(g *graph.Graph) nodeFunc {
	return func(ctx context.Context, _ *graph.Task) error {
		_, err := g.Invoke(ctx, graph.Input{}, graph.Options{})
		return err
	}
}

func TestDepthLimit(t *testing.T) {
	g := newPlan(t).lineOf("ask").nested(32).saved()
	wantTrail(t, invoke(t, g, answering(invoke(t, g, graph.Input{}), "x")), "ask=x")

	p := newPlan(t)
	p.node("again", func(ctx context.Context, _ *graph.Task) error {
		_, err := g.Invoke(ctx, graph.Input{}, graph.Options{})
		return err
	}, graph.NodeOptions{Retry: graph.Retry{Attempts: 2}})
	p.chain("again")
	g = p.saved()
	fails(t, g, graph.Input{}, graph.ErrLimit, "32 deep")
	p.wantRan("again:33")
}
