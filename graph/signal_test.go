package graph_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

var (
	bell     = graph.Signal[string]{Name: "bell"}
	withBell = graph.Config{Signals: []graph.AnySignal{bell}}
)

// listening returns a node that appends so many bells. If timeout is not zero, it
// appends "none" for each that does not come in time.
func listening(bells int, timeout time.Duration) nodeFunc {
	return func(ctx context.Context, t *graph.Task) error {
		wait := bell.Wait
		if timeout != 0 {
			wait = func(ctx context.Context) (string, error) { return bell.WaitFor(ctx, timeout) }
		}
		for range bells {
			rung, err := wait(ctx)
			if errors.Is(err, graph.ErrExpired) {
				rung, err = "none", nil
			}
			if err != nil {
				return err
			}
			trail.Append(t, rung)
		}
		return nil
	}
}

// belled returns a graph whose subgraph, which alone declares the bell, is p.
func belled(p plan) *graph.Graph {
	outer := p.child("outer")
	outer.Subgraph("sub", p.compile(withBell))
	outer.chain("sub")
	return outer.saved()
}

func listener(t *testing.T, bells int, timeout time.Duration) *graph.Graph {
	p := newPlan(t)
	p.node("a", listening(bells, timeout))
	p.chain("a")
	return belled(p)
}

func ring(t *testing.T, g *graph.Graph, id, value string) {
	t.Helper()
	noError(t, g.Signal(t.Context(), "t", bell.Of(id, value)))
}

func TestSignalsAreTakenOnceAndInOrder(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		g := listener(t, 2, 0)
		snap := invoke(t, g, graph.Input{}, opts)
		equal(t, snap.Waits[0].Key, "bell")
		equal(t, snap.Due(), time.Time{})
		equal(t, len(dueTimes(t, g)), 0)

		ring(t, g, "z", "one")
		ring(t, g, "z", "again")
		equal(t, len(dueTimes(t, g)), 1)
		equal(t, invoke(t, g, graph.Resume(), opts).Status, checkpoint.Paused)
		equal(t, len(dueTimes(t, g)), 0)

		ring(t, g, "z", "again")
		for _, value := range []string{"two", "three", "four"} {
			ring(t, g, "", value)
		}
		wantTrail(t, invoke(t, g, graph.Resume(), opts), "one two")
		wantTrail(t, invoke(t, g, graph.Input{}, opts), "one two three four") // These came before their waits.
	})
}

func TestParallelTasksEachTakeTheirOwnSignal(t *testing.T) {
	p := newPlan(t)
	for _, name := range []string{"a", "b", "c"} {
		p.node(name, listening(1, 0))
		p.chain(name)
	}
	g := belled(p)
	invoke(t, g, graph.Input{})
	ring(t, g, "", "one")
	equal(t, len(invoke(t, g, graph.Resume()).Waits), 2)
	ring(t, g, "", "two")
	ring(t, g, "", "three")
	wantTrail(t, invoke(t, g, graph.Resume()), "one two three")
}

func TestASignalThatComesAsItsTaskPausesMakesTheThreadDue(t *testing.T) {
	var g *graph.Graph
	p := newPlan(t)
	p.node("a", func(ctx context.Context, _ *graph.Task) error {
		_, err := bell.Wait(ctx)
		ring(t, g, "", "late")
		return err
	})
	p.chain("a")
	g = belled(p)
	equal(t, invoke(t, g, graph.Input{}).Status, checkpoint.Paused)
	equal(t, len(dueTimes(t, g)), 1)
}

func TestASignalBeatsItsTimeoutOnlyIfItWasSentInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := listener(t, 1, time.Hour)
		wantDue(t, g, invoke(t, g, graph.Input{}), time.Now().Add(time.Hour))
		ring(t, g, "", "early")
		time.Sleep(2 * time.Hour)
		wantTrail(t, invoke(t, g, graph.Resume()), "early")

		invoke(t, g, graph.Input{})
		time.Sleep(time.Hour)
		ring(t, g, "", "late")
		wantTrail(t, invoke(t, g, graph.Resume()), "early none")
		wantTrail(t, invoke(t, g, graph.Input{}), "early none late")
	})
}

func TestATimeoutOfZeroOnlyLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := listener(t, 2, -1)
		wantTrail(t, invoke(t, g, graph.Input{}), "none none")
		ring(t, g, "", "there")
		wantTrail(t, invoke(t, g, graph.Input{}), "none none there none")
	})
}

func TestARollbackGivesSignalsBack(t *testing.T) {
	g := listener(t, 2, 0)
	invoke(t, g, graph.Input{})
	head, err := g.Checkpointer().Thread(t.Context(), "t")
	noError(t, err)
	ring(t, g, "id", "one")
	ring(t, g, "", "two")
	invoke(t, g, graph.Resume())

	noError(t, graph.Archive{Saver: g.Checkpointer()}.Rollback(t.Context(), head, nil))
	equal(t, len(dueTimes(t, g)), 1)
	wantTrail(t, invoke(t, g, graph.Wake()), "one two")
}

func TestPruningDropsSignalsThatNoRollbackCouldGiveBack(t *testing.T) {
	g := listener(t, 1, 0)
	invoke(t, g, graph.Input{})
	ring(t, g, "", "one")
	invoke(t, g, graph.Resume())
	noError(t, graph.Archive{Saver: g.Checkpointer()}.Prune(t.Context(), "t", 1))
	logs, err := g.Checkpointer().Logs(t.Context(), "t")
	noError(t, err)
	equal(t, strings.Contains(strings.Join(logs, " "), "signals"), false)
}

func TestABadSignalIsRefusedByName(t *testing.T) {
	g := listener(t, 1, 0)
	send := func(d graph.Delivery) error { return g.Signal(t.Context(), "t", d) }
	wantError(t, send(bell.Of("", "")), checkpoint.ErrNotFound, `"t"`)
	invoke(t, g, graph.Input{})

	wantError(t, send(graph.Signal[string]{Name: "bel"}.Of("", "")), graph.ErrSignal, `"bel"`, `["bell"]`)
	wantError(t, send(graph.Signal[int]{Name: "bell"}.Of("", 7)), graph.ErrSignal, `"bell"`, "string")
	wantError(t, send(graph.Delivery{Signal: "bell", Value: json.RawMessage(`"open`)}), graph.ErrSignal)
	wantError(t, send(graph.Delivery{Signal: "bell"}), graph.ErrSignal)
	wantError(t, send(bell.Of(strings.Repeat("x", 257), "")), graph.ErrSignal, "256 bytes")
	wantError(t, send(bell.Of("", strings.Repeat("x", 1<<20))), graph.ErrLimit, "1 MiB")
	equal(t, len(dueTimes(t, g)), 0)

	for i := range 1000 {
		ring(t, g, fmt.Sprint(i), "")
	}
	wantError(t, send(bell.Of("", "")), graph.ErrInboxFull)
	ring(t, g, "7", "") // A repeat is no more for the inbox to hold.
	invoke(t, g, graph.Resume())
	ring(t, g, "", "")
}

func TestSignalsAreCheckedWhenTheGraphIsBuilt(t *testing.T) {
	p := newPlan(t)
	p.node("a", listening(1, 0))
	p.chain("a")
	compile := func(saver checkpoint.Saver, signals ...graph.AnySignal) error {
		_, err := p.Compile(graph.Config{Checkpointer: saver, Signals: signals})
		return err
	}
	wantError(t, compile(noInbox{new(checkpoint.Memory)}, bell), graph.ErrNoInbox, "signals")
	wantError(t, compile(nil, graph.Signal[int]{Name: "a/b"}), nil, `"a/b"`)
	wantError(t, compile(nil, bell, graph.Signal[int]{Name: "bell"}), nil, "string", "int")
	fails(t, p.compile(withBell), graph.Input{}, graph.ErrNoCheckpointer)
	fails(t, p.saved(), graph.Input{}, nil, `"bell"`, "Config.Signals")
}

// Each bubble's clock starts afresh, so the second finds the first one's signal in its future.
func TestASignalIsInTimeAfterTheClockHasSteppedBack(t *testing.T) {
	knock := graph.Signal[string]{Name: "knock"}
	p := newPlan(t)
	p.node("a", listening(1, time.Minute))
	p.chain("a")
	g := p.compile(graph.Config{Signals: []graph.AnySignal{bell, knock}, Checkpointer: new(checkpoint.Memory)})
	opts := graph.Options{Thread: "t", Abandon: true}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour)
		invoke(t, g, graph.Input{}, opts)
		noError(t, g.Signal(t.Context(), "t", knock.Of("", "from the future")))
	})
	synctest.Test(t, func(t *testing.T) {
		invoke(t, g, graph.Input{}, opts)
		ring(t, g, "", "in time")
		snap := invoke(t, g, graph.Wake(), graph.Options{Thread: "t"})
		equal(t, snap.Status, checkpoint.Done)
		equal(t, strings.Join(trail.Get(snap), ","), "in time")
	})
}

func TestWaitsInsideDurableStepsAreEachTheirOwn(t *testing.T) {
	waits := map[string]func(context.Context) (string, error){
		"signal": bell.Wait,
		"sleep": func(ctx context.Context) (string, error) {
			err := graph.Sleep(ctx, "nap", time.Hour)
			return fmt.Sprint(time.Now().UTC().Hour()), err
		},
		"question": func(ctx context.Context) (string, error) { return query.Ask(graph.TaskFrom(ctx), "same") },
	}
	for kind, wait := range waits {
		synctest.Test(t, func(t *testing.T) {
			p := newPlan(t)
			nested := func(ctx context.Context) (string, error) { return graph.Durable(ctx, "inner", wait) }
			p.node("a", func(ctx context.Context, t *graph.Task) error {
				first, err := graph.Durable(ctx, "first", wait)
				if err != nil {
					return err
				}
				second, err := graph.Durable(ctx, "second", nested)
				if err != nil {
					return err
				}
				third, err := wait(ctx)
				trail.Append(t, first, second, third)
				return err
			})
			p.chain("a")
			g := belled(p)
			snap := invoke(t, g, graph.Input{})
			for _, value := range []string{"1", "2", "3"} {
				equal(t, snap.Status, checkpoint.Paused)
				time.Sleep(time.Hour)
				if kind == "signal" {
					ring(t, g, "", value)
				}
				snap = invoke(t, g, answering(snap, value))
			}
			wantTrail(t, snap, "1 2 3")
		})
	}
}

func TestAnErrorHandlerHasWaitsOfItsOwnAndKeepsItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.node("a", func(ctx context.Context, _ *graph.Task) error {
			_, err := bell.WaitFor(ctx, time.Hour)
			return errors.Join(errBoom, err)
		}, graph.NodeOptions{OnError: func(ctx context.Context, t *graph.Task, err error) error {
			trail.Append(t, fmt.Sprint(errors.Is(err, graph.ErrExpired), errors.Is(err, errBoom), errors.Is(err, graph.ErrTimeout)))
			return listening(1, 24*time.Hour)(ctx, t)
		}})
		p.chain("a")
		g := belled(p)
		invoke(t, g, graph.Input{})
		time.Sleep(time.Hour)
		wantDue(t, g, invoke(t, g, graph.Resume()), time.Now().Add(24*time.Hour))
		ring(t, g, "", "grace")
		wantTrail(t, invoke(t, g, graph.Resume()), "true true false grace")
	})
}

func TestASignalCanBeRenamedUnderItsWaits(t *testing.T) {
	db := new(checkpoint.Memory)
	build := func(s graph.Signal[string]) *graph.Graph {
		p := newPlan(t)
		p.node("a", func(ctx context.Context, t *graph.Task) error {
			for range 3 {
				rung, err := s.Wait(ctx)
				if err != nil {
					return err
				}
				trail.Append(t, rung)
			}
			return nil
		})
		p.chain("a")
		return p.compile(graph.Config{Checkpointer: db, Signals: []graph.AnySignal{s}})
	}
	old := build(bell)
	invoke(t, old, graph.Input{})
	ring(t, old, "id", "one")
	invoke(t, old, graph.Resume())

	chime := graph.Signal[string]{Name: "chime"}
	wantError(t, build(chime).CheckThread(t.Context(), "t"), graph.ErrChanged, `"bell"`, "Formerly")

	chime.Formerly = []string{"bell"}
	g := build(chime)
	noError(t, g.CheckThread(t.Context(), "t"))
	noError(t, g.Signal(t.Context(), "t", chime.Of("id", "again")))
	noError(t, g.Signal(t.Context(), "t", chime.Of("", "two")))
	equal(t, len(dueTimes(t, g)), 1)
	ring(t, g, "", "three")
	wantTrail(t, invoke(t, g, graph.Wake()), "one two three")
}
