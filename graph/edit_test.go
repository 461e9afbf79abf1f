package graph_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

func update(t *testing.T, g *graph.Graph, at graph.Options, updates ...state.Update) *graph.Snapshot {
	t.Helper()
	snap, err := g.Update(t.Context(), at, updates...)
	noError(t, err)
	return snap
}

func updateAs(t *testing.T, g *graph.Graph, at graph.Options, node string, updates ...state.Update) *graph.Snapshot {
	t.Helper()
	snap, err := g.UpdateAs(t.Context(), at, node, updates...)
	noError(t, err)
	return snap
}

// outline returns each checkpoint's step, source, trail and next nodes.
func outline(history []*graph.Snapshot) (lines []string) {
	for _, s := range history {
		lines = append(lines, fmt.Sprint(s.Step, " ", s.Source, " ", trail.Get(s), s.Next()))
	}
	return lines
}

func TestHistory(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		g := newPlan(t).lineOf("a", "b").saved()
		invoke(t, g, graph.With(trail.Of("in")), opts)
		last := invoke(t, g, graph.Input{}, opts)
		history := historyOf(t, g)
		equal(t, outline(history), []string{
			"0 input [in] [a]", "1 step [in a] [b]", "2 step [in a b] []",
			"3 input [in a b] [a]", "4 step [in a b a] [b]", "5 step [in a b a b] []",
		})
		var parent uint64
		for _, s := range history {
			equal(t, s.Parent, parent)
			equal(t, s.Checkpoint > parent && !s.Time.IsZero(), true)
			equal(t, dump(t, stateOf(t, g, s.At())), dump(t, s))
			parent = s.Checkpoint
		}
		equal(t, last.At(), history[5].At())
		equal(t, last.Time, history[5].Time)
		equal(t, outline(historyOf(t, g, history[1].At())), outline(history[:2]))
		for _, err := range g.History(t.Context(), onThread) {
			noError(t, err)
			break
		}
	})
}

func TestAddressesThatDoNotExist(t *testing.T) {
	g := newPlan(t).lineOf("a", "ask").nested(1).saved()
	fails(t, g, graph.Resume(), checkpoint.ErrNotFound)
	fails(t, g, graph.Replay(), checkpoint.ErrNotFound)
	equal(t, historyOf(t, g), nil)
	_, err := g.State(t.Context(), onThread)
	wantError(t, err, checkpoint.ErrNotFound, `"t"`)

	invoke(t, g, graph.Input{})
	child := stateOf(t, g, innermost(t, g))
	for _, at := range []graph.Options{
		{Thread: "t", Checkpoint: 999},
		{Thread: "t", Checkpoint: child.Checkpoint},
		{Thread: "t", Namespace: "sub:nothing"},
		{Thread: "t", Namespace: "sub:"},
		{Thread: "t", Namespace: "sub"},
	} {
		_, read := g.State(t.Context(), at)
		_, edited := g.Update(t.Context(), at)
		_, replayed := g.Invoke(t.Context(), graph.Replay(), at)
		for _, err := range []error{read, edited, replayed} {
			wantError(t, err, checkpoint.ErrNotFound)
		}
	}
	_, err = g.Invoke(t.Context(), graph.Replay(), graph.Options{Thread: "t", Namespace: "x" + child.Namespace})
	wantError(t, err, checkpoint.ErrNotFound)
	_, err = g.Invoke(t.Context(), graph.Resume(), child.At())
	wantError(t, err, nil, "only Replay")
	equal(t, len(historyOf(t, g)), 1)
}

func TestUpdateKeepsWhatIsPending(t *testing.T) {
	p := newPlan(t)
	p.does("a", func(t *graph.Task) { t.Goto("goto"); t.Send("send", level.Of(7)) })
	for _, name := range []string{"edge", "goto", "send"} {
		p.does(name, func(t *graph.Task) { trail.Append(t, fmt.Sprint(name, level.Get(t))) })
	}
	p.chain("a", "edge")
	g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), PauseAfter: []string{"a"}})
	paused := invoke(t, g, graph.Input{})
	snap := update(t, g, onThread, level.Of(1))
	wantNext(t, snap, checkpoint.Paused, "edge goto send")
	equal(t, snap.Source, graph.SourceUpdate)
	equal(t, snap.Parent, paused.Checkpoint)
	equal(t, snap.Tasks, paused.Tasks)
	wantTrail(t, invoke(t, g, graph.Resume()), "edge1 goto1 send7")
}

func TestUpdateKeepsQuestionsAndResults(t *testing.T) {
	atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
		p := newPlan(t).lineOf("a", "ask")
		p.signs("sibling")
		p.Edge("a", "sibling")
		g := p.nested(depth).saved()
		paused := invoke(t, g, graph.Input{})
		update(t, g, onThread, tally.Of(1))
		snap := update(t, g, innermost(t, g), trail.Of("edit"), tally.Of(2))
		wantTrail(t, snap, "a edit sibling")
		equal(t, snap.Interrupts, paused.Interrupts)
		wantNext(t, stateOf(t, g), checkpoint.Paused, paused.Next()[0])
		snap = invoke(t, g, answering(paused, "x"))
		wantTrail(t, snap, "a edit ask=x sibling")
		equal(t, tally.Get(snap), 3)
		p.wantRan("a:1 ask:2 sibling:1")
	})
}

// A finished task's writes are applied after an edit, and would undo it.
func TestUpdateThatAFinishedTaskWouldUndo(t *testing.T) {
	for _, c := range [][2]state.Update{
		{level.Of(1), level.Of(2)},
		{shelf.Of("k", "task"), shelf.Of("k", "edit")},
		{resetTally(1), tally.Of(2)},
		{trail.Of("task"), resetTrail()},
		{state.Messages.Of(note("m", "task")), state.Messages.Of(note("m", "edit"))},
	} {
		p := writers(t, graph.NodeOptions{}, c[0])
		p.node("ask", ask)
		p.chain("ask")
		g := p.saved()
		paused := invoke(t, g, graph.Input{})
		_, err := g.Update(t.Context(), onThread, c[1])
		wantError(t, err, graph.ErrConflict, `node "a"`, "UpdateAs")
		fails(t, g, answering(paused, "x").With(c[1]), graph.ErrConflict)
		equal(t, len(historyOf(t, g)), 1)
		update(t, g, onThread, shelf.Of("other", ""), state.Messages.Of(note("other", "")))
		updateAs(t, g, onThread, "ask", c[1])
	}
}

func TestUpdateOfAnEmptyThread(t *testing.T) {
	g := newPlan(t).lineOf("a", "b").saved()
	wantNext(t, update(t, g, onThread, trail.Of("seed")), checkpoint.Done, "")
	wantTrail(t, invoke(t, g, graph.Input{}), "seed a b")

	other := graph.Options{Thread: "other"}
	wantNext(t, updateAs(t, g, other, graph.Start), checkpoint.Paused, "a")
	wantNext(t, updateAs(t, g, other, "a", trail.Of("as a")), checkpoint.Paused, "b")
	wantTrail(t, invoke(t, g, graph.Resume(), other), "as a b")
}

func TestUpdateAs(t *testing.T) {
	atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
		build := func() (plan, *graph.Graph, *graph.Snapshot) {
			p := newPlan(t).lineOf("ask", "edge")
			p.signs("route", "sibling", "follower")
			p.chain("sibling", "follower")
			p.Route("ask", until(0, "route"), "route", graph.End)
			g := p.nested(depth).saved()
			return p, g, invoke(t, g, graph.Input{})
		}
		p, g, paused := build()
		for _, node := range []string{"", "typo"} {
			_, err := g.UpdateAs(t.Context(), innermost(t, g), node)
			wantError(t, err, nil, "node", node)
		}
		equal(t, updateAs(t, g, innermost(t, g), "ask", trail.Of("edit"), level.Of(-1)).Next(), []string{"edge", "follower", "route"})
		fails(t, g, answering(paused, "x"), graph.ErrAnswer)
		wantTrail(t, invoke(t, g, graph.Resume()), "sibling edit edge follower route")
		p.wantRan("ask:1 edge:1 follower:1 route:1 sibling:1")

		p, g, _ = build()
		equal(t, updateAs(t, g, innermost(t, g), graph.End).Next(), nil)
		snap := invoke(t, g, graph.Resume())
		wantNext(t, snap, checkpoint.Done, "")
		wantTrail(t, snap, "sibling")
		p.wantRan("ask:1 sibling:1")
	})
}

func TestReplay(t *testing.T) {
	p := newPlan(t).lineOf("a", "b")
	g := p.saved()
	end := invoke(t, g, graph.Input{})
	wantTrail(t, invoke(t, g, graph.Replay(), before(t, g, "b")), "a b")
	p.wantRan("a:1 b:2")
	wantNext(t, invoke(t, g, graph.Replay(), end.At()), checkpoint.Done, "")
	p.wantRan("a:1 b:2")
	wantTrail(t, invoke(t, g, graph.Replay().With(trail.Of("edit")), before(t, g, "b")), "a edit b")

	history := historyOf(t, g)
	equal(t, outline(history[2:]), []string{"2 step [a b] []", "2 fork [a] [b]", "3 step [a b] []", "3 fork [a b] []", "2 fork [a edit] [b]", "3 step [a edit b] []"})
	equal(t, history[3].Parent, history[1].Checkpoint)
	equal(t, history[3].Tasks[0].ID != history[1].Tasks[0].ID, true)
}

func TestReplayAsksAgain(t *testing.T) {
	p := newPlan(t).lineOf("a", "ask", "b")
	g := p.saved()
	first := invoke(t, g, graph.Input{})
	invoke(t, g, answering(first, "1"))
	equal(t, len(historyOf(t, g)), 4)
	second := invoke(t, g, graph.Replay(), before(t, g, "ask"))
	wantNext(t, stateOf(t, g), checkpoint.Paused, "ask")
	equal(t, stateOf(t, g).Source, graph.SourceFork)
	fails(t, g, answering(first, "stale"), graph.ErrAnswer)
	wantTrail(t, invoke(t, g, answering(second, "2")), "a ask=2 b")
	p.wantRan("a:1 ask:4 b:2")
}

func TestReplayOfAParentStartsItsChildAfresh(t *testing.T) {
	p := newPlan(t).lineOf("a", "b")
	g := p.nested(1).saved()
	invoke(t, g, graph.Input{})
	wantTrail(t, invoke(t, g, graph.Replay(), before(t, g, "sub")), "a b")
	p.wantRan("a:2 b:2")
	equal(t, len(childrenOf(t, g)), 2)
}

func TestTimeTravelInsideAChild(t *testing.T) {
	atDepths(t, []int{1, 2}, func(t *testing.T, depth int) {
		p := newPlan(t)
		p.Subgraph("sub", p.lineOf("a", "b", "c").nested(depth-1).bare())
		p.signs("first", "sibling", "last")
		p.chain("first", "sub", "last")
		p.Edge("first", "sibling")
		g := p.saved()
		old := invoke(t, g, graph.Input{})
		child := innermost(t, g)
		oldChild := stateOf(t, g, child)
		wantTrail(t, oldChild, "first a b c")

		wantTrail(t, invoke(t, g, graph.Replay(), before(t, g, "c", child)), "first sibling a b c last")
		p.wantRan("a:1 b:1 c:2 first:1 last:2 sibling:1")

		wantTrail(t, update(t, g, before(t, g, "b", child), trail.Of("edit")), "first a edit")
		wantNext(t, stateOf(t, g), checkpoint.Paused, "sub")
		wantTrail(t, invoke(t, g, graph.Resume()), "first sibling a edit b c last")

		updateAs(t, g, before(t, g, "b", child), "b", trail.Of("as b"))
		wantTrail(t, invoke(t, g, graph.Resume()), "first sibling a as b c last")
		p.wantRan("a:1 b:2 c:4 first:1 last:4 sibling:1")

		equal(t, dump(t, stateOf(t, g, old.At())), dump(t, old))
		equal(t, dump(t, stateOf(t, g, oldChild.At())), dump(t, oldChild))
	})
}

func TestReplayInAChildForgetsWhatItsCallerDidNext(t *testing.T) {
	for _, finished := range []bool{true, false} {
		p := newPlan(t)
		one, two := p.lineOf("a", "b").bare(), p.lineOf("c").bare()
		p.node("call", func(ctx context.Context, t *graph.Task) error {
			_, err1 := p.ticket(ctx, "early")
			_, err2 := one.Invoke(ctx, graph.Input{}, graph.Options{})
			_, err3 := p.ticket(ctx, "late")
			_, err4 := two.Invoke(ctx, graph.Input{}, graph.Options{})
			return errors.Join(err1, err2, err3, err4, ask(ctx, t))
		})
		p.chain("call")
		g := p.saved()
		old := invoke(t, g, graph.Input{})
		if finished {
			invoke(t, g, answering(old, "1"))
		}
		children := childrenOf(t, g)
		at := func(i int) graph.Options { return graph.Options{Thread: "t", Namespace: children[i].Namespace} }

		// The node does not list its children, so they can be replayed but not edited.
		_, err := g.Update(t.Context(), at(0), level.Of(1))
		wantError(t, err, nil, "NodeOptions.Calls")
		snap := invoke(t, g, graph.Replay(), before(t, g, "b", at(0)))
		fails(t, g, answering(old, "stale"), graph.ErrAnswer)
		wantTrail(t, invoke(t, g, answering(snap, "2")), "a b c call=2")
		ran := func() string {
			return fmt.Sprint(p.ran.get("early"), p.ran.get("a"), p.ran.get("b"), p.ran.get("late"), p.ran.get("c"))
		}
		equal(t, ran(), "1 1 2 2 2")

		// The second child of the old branch can still be gone back to.
		snap = invoke(t, g, graph.Replay(), before(t, g, "c", at(1)))
		equal(t, ran(), "1 1 2 2 3")
		equal(t, snap.Tasks[0].Children, children)
	}
}

func TestUpdateReachesAListedChild(t *testing.T) {
	p := newPlan(t)
	child := p.lineOf("ask").bare()
	p.node("call", func(ctx context.Context, _ *graph.Task) error {
		_, err := child.Invoke(ctx, graph.Input{}, graph.Options{Key: "call_1", Name: "helper"})
		return err
	}, graph.NodeOptions{Calls: []*graph.Graph{p.lineOf("other").bare(), child}})
	p.chain("call")
	g := p.saved()
	snap := invoke(t, g, graph.Input{})
	equal(t, snap.Tasks[0].Children, []graph.Child{{Namespace: snap.Interrupts[0].Namespace, Name: "helper", Key: "call_1"}})
	update(t, g, innermost(t, g), trail.Of("edit"))
	wantTrail(t, invoke(t, g, answering(snap, "x")), "edit ask=x")
}

func TestNewInputAtAnOldCheckpoint(t *testing.T) {
	p := newPlan(t)
	p.does("reply", func(t *graph.Task) { state.Messages.Add(t, model.Assistant(fmt.Sprint("ai-", p.ran.get("reply")))) })
	p.chain("reply")
	g := p.saved()
	say := func(text string) graph.Input { return graph.With(state.Messages.Of(model.User(text))) }
	one, two := invoke(t, g, say("h1")), invoke(t, g, say("h2"))
	equal(t, texts(invoke(t, g, say("h3"), one.At())), "h1 ai-1 h3 ai-3")
	equal(t, texts(stateOf(t, g)), "h1 ai-1 h3 ai-3")
	equal(t, texts(stateOf(t, g, two.At())), "h1 ai-1 h2 ai-2")
}

var abandoning = graph.Options{Thread: "t", Abandon: true}

func TestAbandon(t *testing.T) {
	p, db := newPlan(t), new(spy)
	hook := graph.NodeOptions{OnAbandon: func(ctx context.Context, t *graph.Task) error {
		shown, _ := query.Asked(t)
		e, err := t.Effect(ctx, "k")
		if err == nil {
			trail.Append(t, fmt.Sprintf("dropped(%s,%d,%d)", shown, level.Get(t), e.Starts))
		}
		return err
	}}
	p.does("done", func(t *graph.Task) { sign(t); t.Send("never"); t.Goto("never") }, hook)
	p.node("ask", func(ctx context.Context, t *graph.Task) error {
		e, _ := t.Effect(ctx, "k")
		return errors.Join(e.Start(""), ask(ctx, t))
	}, hook)
	p.signs("never", "fresh")
	p.Fanout(graph.Start, func(s state.Reader) []graph.Target {
		if level.Get(s) == 1 {
			return []graph.Target{graph.Goto("fresh")}
		}
		return []graph.Target{graph.Goto("done"), graph.Send("ask", level.Of(7))}
	}, "fresh", "done", "ask")
	p.Join([]string{"done", "ask"}, "never")
	g := p.on(db)
	paused, writes := invoke(t, g, graph.Input{}), db.writes.Load()

	in := graph.With(level.Of(1), trail.Of("in"))
	fails(t, g, in, graph.ErrUnfinished, `"ask"`, "Resume", "Abandon")
	equal(t, db.writes.Load(), writes)
	wantTrail(t, invoke(t, g, in, abandoning), "done dropped(ask,7,1) in fresh")
	equal(t, outline(historyOf(t, g))[1], "1 input [done dropped(ask,7,1) in] [fresh]")
	fails(t, g, answering(paused, "x"), graph.ErrAnswer)
}

func TestFailedAbandonChangesNothing(t *testing.T) {
	for word, hook := range map[string]nodeFunc{
		"boom":        func(context.Context, *graph.Task) error { return errBoom },
		"panic: bang": func(context.Context, *graph.Task) error { panic("bang") },
		"not running": ask,
		`"stray"`:     func(_ context.Context, t *graph.Task) error { state.Value[int]("stray").Set(t, 1); return nil },
	} {
		p := newPlan(t)
		p.node("ask", ask, graph.NodeOptions{OnAbandon: hook})
		p.chain("ask")
		g := p.saved()
		paused := invoke(t, g, graph.Input{})
		_, err := g.Invoke(t.Context(), graph.Input{}, abandoning)
		wantError(t, err, nil, `node "ask"`, word)
		wantTrail(t, invoke(t, g, answering(paused, "x")), "ask=x")
	}
}

func TestAbandonDropsResultsThatCannotBeMerged(t *testing.T) {
	touchy := state.Reduce("touchy", func(int, int) int { panic("bang") })
	for _, hook := range []func(*graph.Task, graph.Conflict) error{
		nil,
		func(t *graph.Task, _ graph.Conflict) error { touchy.Add(t, 1); return nil },
	} {
		p := newPlan(t, touchy)
		for _, name := range []string{"a", "b"} {
			p.does(name, func(t *graph.Task) { sign(t); level.Set(t, 1) }, graph.NodeOptions{OnConflict: hook})
		}
		p.node("z", ask)
		p.fork(graph.Start, "a", "b", "z")
		g := p.saved()
		invoke(t, g, graph.Input{})
		invoke(t, g, graph.Input{}, abandoning)
		equal(t, strings.Join(trail.Get(historyOf(t, g)[1]), " "), "a")
	}
}
