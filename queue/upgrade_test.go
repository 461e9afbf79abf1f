package queue_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

type basket struct{ Item string }

// baskets is what a later build makes of the channel order.
var baskets = state.Value[basket]("basket").Formerly("order").Version(2, state.From(1, func(item string) (basket, error) {
	if item == "odd" {
		return basket{}, errBoom
	}
	return basket{item}, nil
}))

// laterShop returns the next build of a shop's graph, with its channel converted and its
// second node renamed. That node asks about the item "ask", and sleeps on "sleep".
func laterShop(t *testing.T, db checkpoint.Saver, version int) *graph.Graph {
	b := graph.New("shop", baskets, trail)
	b.Node("first", func(context.Context, *graph.Task) error { return nil })
	b.Node("last", func(ctx context.Context, t *graph.Task) (err error) {
		item := baskets.Get(t).Item
		switch item {
		case "ask":
			_, err = query.Ask(t, "sure?")
		case "sleep":
			err = graph.Sleep(ctx, "nap", time.Hour)
		}
		trail.Append(t, "last:"+item)
		return err
	}, graph.NodeOptions{Formerly: []string{"second"}})
	b.Edge(graph.Start, "first")
	b.Edge("first", "last")
	g, err := b.Compile(graph.Config{Checkpointer: db, Version: version})
	noError(t, err)
	return g
}

// A mixedCluster has a process of each build. They execute only when they are told to.
type mixedCluster struct{ old, later *shop }

func inMixedCluster(t *testing.T, version int, test func(*testing.T, mixedCluster)) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		config := queue.Config{Executor: idle{}}
		test(t, mixedCluster{openShop(t, db, config), openFor(t, laterShop(t, db, version), config)})
	})
}

// work gives the thread to a worker, once any wait for another try is over.
func (s *shop) work() {
	s.t.Helper()
	time.Sleep(10 * time.Minute)
	generation, err := s.Generation(s.t.Context(), "t")
	noError(s.t, err)
	noError(s.t, s.Execute(s.t.Context(), "t", checkpoint.Token{Generation: generation}))
}

func (s *shop) wantWaitingForABuild(run queue.Run) {
	s.t.Helper()
	equal(s.t, strings.Contains(s.wantWaiting(run, queue.ForOutage).Err.Error(), "newer build"), true)
}

func laterRequest(item string) queue.Request {
	return queue.Request{Graph: "shop", Input: graph.With(baskets.Of(basket{item})), Options: graph.Options{Thread: "t"}}
}

func TestAQueuedRunIsUpgradedWithItsBreakpoints(t *testing.T) {
	inMixedCluster(t, 1, func(t *testing.T, c mixedCluster) {
		req := patient("a")
		req.Options.PauseBefore = []string{"second"}
		run := c.old.submit(req)
		stranded, err := queue.Preflight(t.Context(), c.later.Graphs())
		noError(t, err)
		equal(t, stranded, nil)

		c.later.work()
		equal(t, c.later.wait(run, nil).Next(), []string{"last"})
		run = c.old.submit(resuming())
		c.later.work()
		wantTrail(t, c.later.wait(run, nil), "in last:a")
	})
}

func TestAnOldWorkerLeavesAnUpgradedThreadToANewOne(t *testing.T) {
	for name, version := range map[string]int{"by the graph's version": 1, "by the channel": 0} {
		t.Run(name, func(t *testing.T) {
			inMixedCluster(t, version, func(t *testing.T, c mixedCluster) {
				// The old worker cannot take the new server's input.
				run := c.later.submit(laterRequest("ask"))
				c.old.work()
				c.old.wantWaitingForABuild(run)
				c.later.work()
				asked := c.old.wait(run, nil).Interrupts[0]

				// Nor can it take the old server's answer, which is not lost.
				run = c.old.submit(resuming(query.Answer(asked.ID, "yes")))
				c.old.work()
				c.old.wantWaitingForABuild(run)
				c.later.work()
				wantTrail(t, c.old.wait(run, nil), "last:ask")

				run = c.old.submit(patient("b"))
				c.old.work()
				c.old.wantWaitingForABuild(run)
				c.later.work()
				wantTrail(t, c.old.wait(run, nil), "last:ask in last:b")
				c.old.wantRan("")
			})
		})
	}
}

func TestAnOldWorkerLeavesAnUpgradedSleeperToANewOne(t *testing.T) {
	inMixedCluster(t, 1, func(t *testing.T, c mixedCluster) {
		run := c.later.submit(laterRequest("sleep"))
		c.later.work()
		time.Sleep(time.Hour)
		c.old.work()
		c.old.wantWaitingForABuild(run)
		c.later.work()
		wantTrail(t, c.later.wait(run, nil), "last:sleep")
	})
}

func TestARunFailsAndLosesNothingIfNoNewWorkerComes(t *testing.T) {
	inMixedCluster(t, 1, func(t *testing.T, c mixedCluster) {
		c.later.submit(laterRequest("ask"))
		c.later.work()
		run := c.old.submit(c.later.yes())
		for range 11 {
			c.old.work()
		}
		c.old.wait(run, graph.ErrChanged)

		run = c.later.submit(c.later.yes())
		c.later.work()
		wantTrail(t, c.later.wait(run, nil), "last:ask")
	})
}

func TestAChildTakesSteeringFromAVersionedAndRenamedGraph(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		release := make(chan struct{})
		child := oneNode(t, graph.Config{}, func(ctx context.Context, t *graph.Task) error {
			<-release
			return t.TakeSteering(ctx)
		}, baskets, trail)
		g := oneNode(t, graph.Config{Checkpointer: db, Version: 2}, func(ctx context.Context, _ *graph.Task) error {
			_, err := child.Invoke(ctx, graph.Input{}, graph.Options{})
			return err
		}, baskets, trail)
		later := openFor(t, g, queue.Config{})
		old := openFor(t, oneNode(t, graph.Config{Checkpointer: db, Version: 1}, func(context.Context, *graph.Task) error { return nil }, order, trail),
			queue.Config{Executor: idle{}})

		run := later.submit(laterRequest("a"))
		old.submit(with(patient("b"), queue.Steer))
		close(release)
		equal(t, baskets.Get(later.wait(run, nil)), basket{"b"})
	})
}

func TestPreflightChecksThreadsAndTheRunsThatWait(t *testing.T) {
	inMixedCluster(t, 1, func(t *testing.T, c mixedCluster) {
		c.old.submit(patient("ask"))
		c.old.work()
		submit := func(thread, item string, breakpoints ...string) {
			req := patient(item)
			req.Options = graph.Options{Thread: thread, PauseAfter: breakpoints}
			c.old.submit(req)
		}
		submit("fits", "a", "*")
		submit("input", "odd")
		submit("input", "odd")
		submit("breakpoint", "a", "first")
		for thread, pause := range map[string][]string{"direct": {"first"}, "done": nil, "state": nil} {
			_, err := c.old.graph.Invoke(t.Context(), graph.With(order.Of("odd")), graph.Options{Thread: thread, PauseAfter: pause})
			noError(t, err)
		}
		submit("state", "a")

		want := func(graphs map[string]*graph.Graph, reasons map[string]string) {
			t.Helper()
			stranded, err := queue.Preflight(t.Context(), graphs)
			noError(t, err)
			equal(t, len(stranded), len(reasons))
			for _, s := range stranded {
				if reasons[s.Thread] == "" || !strings.Contains(s.Err.Error(), reasons[s.Thread]) {
					t.Errorf("thread %q is stranded by %v, want %q", s.Thread, s.Err, reasons[s.Thread])
				}
			}
		}
		want(c.old.Graphs(), nil)
		want(c.later.Graphs(), map[string]string{"input": "boom", "direct": "boom", "state": "boom"})
		bare := oneNode(t, graph.Config{Checkpointer: c.old.db}, func(context.Context, *graph.Task) error { return nil }, order, trail)
		want(map[string]*graph.Graph{"shop": bare, "other": c.old.graph}, map[string]string{"t": `node "second"`, "breakpoint": `node "first"`})
		gone := `graph "shop"`
		want(map[string]*graph.Graph{"other": c.old.graph}, map[string]string{"t": gone, "fits": gone, "input": gone, "breakpoint": gone, "state": gone})
	})
}

func TestPreflightChecksSchedules(t *testing.T) {
	inMixedCluster(t, 1, func(t *testing.T, c mixedCluster) {
		for id, item := range map[string]string{"fits": "a", "fails": "odd", "off": "odd", "over": "odd"} {
			req := queue.Request{Graph: "shop", Input: graph.With(order.Of(item)), Options: graph.Options{Thread: id}}
			_, err := c.old.SetSchedule(t.Context(), queue.Schedule{ID: id, Cron: "0 9 * * *", Request: req, Disabled: id == "off"})
			noError(t, err)
		}
		noError(t, graph.Archive{Saver: c.old.db}.Delete(t.Context(), "over"))
		stranded, err := queue.Preflight(t.Context(), c.later.Graphs())
		noError(t, err)
		equal(t, len(stranded), 1)
		wantError(t, stranded[0].Err, errBoom)
		equal(t, strings.HasPrefix(stranded[0].Err.Error(), `schedule "fails"`), true)
	})
}
