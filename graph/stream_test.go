package graph_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// describe returns an event's depth, step, node and payload.
func describe(e graph.Event) string {
	var what string
	switch e.Kind {
	case graph.EventValues:
		what = fmt.Sprint("values ", trail.Get(e.State))
	case graph.EventUpdate:
		what = fmt.Sprint("update ", e.Update.Channels())
	case graph.EventToken:
		what = "token " + strings.TrimSpace(e.Delta.Text)
	case graph.EventTaskStart:
		what = "start"
	case graph.EventTaskEnd:
		what = fmt.Sprint("end ", e.Err)
	case graph.EventProgress:
		what = fmt.Sprint("progress ", e.Progress)
	case graph.EventInterrupt:
		what = "interrupt " + string(e.Interrupt.Value)
	case graph.EventEnd:
		what = "result " + string(e.State.Status)
	}
	return fmt.Sprintf("%s%d%s %s", strings.Repeat(">", strings.Count(e.Namespace, ":")), e.Step, e.Node, what)
}

func describeAll(events []graph.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, describe(e))
	}
	return lines
}

func chatty(t *testing.T) *graph.Graph {
	p := newPlan(t)
	c := p.child("child")
	c.node("talk", func(ctx context.Context, t *graph.Task) error {
		t.Progress(50)
		if _, err := t.Generate(graph.Mute(ctx), costing(1), request); err != nil {
			return err
		}
		return generates(ctx, t)
	})
	c.node("ask", ask)
	c.chain("talk", "ask")
	p.signs("a")
	p.Subgraph("sub", c.compile(graph.Config{Labels: map[string]string{"who": "child"}}))
	p.chain("a", "sub")
	return p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), Labels: map[string]string{"who": "main", "app": "x"}})
}

func TestStream(t *testing.T) {
	g := chatty(t)
	events := eventsOf(t, g, graph.Input{}, 0)
	equal(t, describeAll(events), []string{
		"0 values []", "1a start", "1a update [trail]", "1a end <nil>", "1 values [a]", "2sub start",
		">0 values [a]", ">1talk start", ">1talk progress 50", ">1talk token two", ">1talk token words",
		">1talk update [messages]", ">1talk end <nil>", ">1 values [a]",
		">2ask start", `>2ask interrupt "ask"`, ">2ask end paused", "2sub end paused", "1 result paused",
	})
	for i, e := range events {
		equal(t, e.Seq, i+1)
		equal(t, e.TaskID != "", e.Node != "")
		who := "main"
		if e.Namespace != "" {
			who = "child"
		}
		equal(t, e.Labels, map[string]string{"who": who, "app": "x"})
	}
	end := events[len(events)-1].State
	equal(t, *events[15].Interrupt, end.Interrupts[0])
	equal(t, events[5].TaskID, end.Tasks[0].ID)
	id := state.Messages.Get(events[11].Update)[0].ID
	equal(t, []string{events[9].MessageID, events[11].MessageID}, []string{id, id})

	equal(t, describeAll(eventsOf(t, g, answering(end, "x"), graph.EventValues|graph.EventUpdate)), []string{
		"1 values [a]", ">1 values [a]", ">2ask update [trail]", ">2 values [a ask=x]",
		"2sub update [messages trail]", "2 values [a ask=x]", "2 result done",
	})
}

func TestStreamSelectsKinds(t *testing.T) {
	for kind := graph.EventValues; kind <= graph.EventEnd; kind <<= 1 {
		seen := graph.EventKind(0)
		for _, e := range eventsOf(t, chatty(t), graph.Input{}, kind) {
			seen |= e.Kind
		}
		equal(t, seen, kind|graph.EventEnd)
	}
}

func TestUpdateEventHoldsOnlyTheTasksWrites(t *testing.T) {
	text := state.Reduce("text", func(cur, in string) string { return cur + in })
	p := newPlan(t, text)
	p.does("a", func(t *graph.Task) {
		text.Add(t, "a1")
		text.Add(t, "a2")
		trail.Append(t, "a1", "a2")
		shelf.Delete(t, "k")
		state.Messages.Remove(t, "m")
		tally.Overwrite(t, 3)
	})
	p.does("b", func(t *graph.Task) { text.Add(t, "b") })
	p.chain("a", "b")
	events := eventsOf(t, p.saved(), graph.With(trail.Of("in"), level.Of(1), state.Messages.Of(note("m", ""))), graph.EventUpdate)
	a := events[0].Update
	equal(t, fmt.Sprintln(text.Get(a), trail.Get(a), level.Get(a), tally.Get(a), a.Removed, a.Overwritten), "a1a2 [a1 a2] 0 3 map[messages:[m] shelf:[k]] [tally]\n")
	equal(t, text.Get(events[1].Update), "b")
	equal(t, text.Get(events[2].State), "a1a2b")
}

func TestStreamEndsWithTheError(t *testing.T) {
	p := newPlan(t)
	p.flaky("a", 1)
	p.chain("a")
	g := p.saved()
	collect := func() (lines []string, last graph.Event, lastErr error) {
		for e, err := range g.Stream(t.Context(), graph.Input{}, graph.Options{Thread: "t", Events: graph.EventTaskEnd | graph.EventUpdate}) {
			noError(t, lastErr)
			last, lastErr = e, err
			if e.Kind != graph.EventEnd {
				lines = append(lines, describe(e))
			}
		}
		return lines, last, lastErr
	}
	lines, end, err := collect()
	equal(t, lines, []string{"1a end boom"})
	wantError(t, err, errBoom)
	wantNext(t, end.State, checkpoint.Failed, "a")

	lines, end, err = collect()
	wantError(t, err, graph.ErrUnfinished)
	equal(t, lines == nil && end.Kind == graph.EventEnd && end.State == nil, true)
}

func TestEventsAreSavedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := newPlan(t), new(spy)
		db.hook = func(step string) error {
			if step == "write" {
				time.Sleep(time.Second)
			}
			return nil
		}
		p.signs("a", "b", "c")
		p.node("ask", ask)
		p.chain("a", "ask")
		p.fork("a", "b", "c")
		g := p.nested(1).on(db)
		for e, err := range g.Stream(t.Context(), graph.Input{}, graph.Options{Thread: "t", Events: graph.EventUpdate | graph.EventInterrupt}) {
			noError(t, err)
			switch e.Kind {
			case graph.EventUpdate:
				saved := trail.Get(stateOf(t, g, graph.Options{Thread: "t", Namespace: e.Namespace}))
				equal(t, strings.Contains(fmt.Sprint(saved), e.Node), true)
			case graph.EventInterrupt:
				equal(t, stateOf(t, g).Interrupts, []graph.Interrupt{*e.Interrupt})
			}
		}
	})
}

func TestSlowReaderSlowsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		p := newPlan(t)
		p.does("a", func(t *graph.Task) {
			for i := range 1000 {
				t.Progress(i)
				sent.Add(1)
			}
		})
		p.chain("a")
		read := 0
		for e, err := range p.nested(1).bare().Stream(t.Context(), graph.Input{}, graph.Options{Events: graph.EventProgress}) {
			noError(t, err)
			synctest.Wait()
			if e.Kind == graph.EventProgress {
				equal(t, e.Progress, any(read))
				read++
			}
			if ahead := int(sent.Load()) - read; ahead > 64 {
				t.Fatalf("the run is %d events ahead", ahead)
			}
		}
		equal(t, read, 1000)
	})
}

func TestLeavingAStream(t *testing.T) {
	for _, how := range []string{"break", "panic", "cancel"} {
		synctest.Test(t, func(t *testing.T) {
			var busy atomic.Int64
			p, db := newPlan(t), new(spy)
			p.signs("quick")
			p.node("slow", func(ctx context.Context, t *graph.Task) error {
				busy.Add(1)
				defer busy.Add(-1)
				<-ctx.Done()
				for range 100 { // more than a stream holds
					t.Progress("tidying up")
					time.Sleep(time.Second)
				}
				return ctx.Err()
			})
			p.chain("quick")
			p.scatter("slow", 3)
			g := p.nested(2).on(db)

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			func() {
				defer func() { equal(t, recover() != nil, how == "panic") }()
				for e, err := range g.Stream(ctx, graph.Input{}, onThread) {
					if e.Kind == graph.EventEnd {
						wantError(t, err, context.Canceled)
					}
					if e.Kind != graph.EventUpdate {
						continue
					}
					synctest.Wait()
					equal(t, busy.Load(), 3)
					switch how {
					case "break":
						return
					case "panic":
						panic("bang")
					}
					cancel()
				}
			}()
			equal(t, busy.Load(), 0)
			writes := db.writes.Load()
			time.Sleep(time.Hour)
			equal(t, db.writes.Load(), writes)
			wantNext(t, stateOf(t, g), checkpoint.Stopped, "sub")
			inner := stateOf(t, g, innermost(t, g))
			wantTrail(t, inner, "quick")
			equal(t, inner.Next(), []string{"slow", "slow", "slow"})
		})
	}
}

func TestStreamInsideANode(t *testing.T) {
	p := newPlan(t)
	child := p.lineOf("a", "ask").bare()
	var inner []string
	p.node("watch", func(ctx context.Context, _ *graph.Task) (err error) {
		var e graph.Event
		for e, err = range child.Stream(ctx, graph.Input{}, graph.Options{Events: graph.EventTaskStart, Labels: map[string]string{"call": "1"}}) {
			inner = append(inner, describe(e)+e.Labels["call"])
		}
		return err
	})
	p.chain("watch")
	equal(t, describeAll(eventsOf(t, p.saved(), graph.Input{}, graph.EventUpdate)), []string{">1a update [trail]", "0 result paused"})
	equal(t, inner, []string{">1a start1", ">2ask start1", ">1 result paused1"})
}
