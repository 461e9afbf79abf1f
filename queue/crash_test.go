package queue_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A machine starts one process after another on the same storage. Each runs an
// agent whose subagent calls the tool "work". That takes an hour, unless its
// thread is "bad", where it ends the process after a while.
type machine struct {
	t       *testing.T
	db      *checkpoint.Memory
	crashIn time.Duration
}

// delegateOnce has an agent hand its message to a subagent, which calls "work".
func delegateOnce(_ context.Context, req model.Request) (model.Message, error) {
	last := req.Messages[len(req.Messages)-1]
	switch {
	case last.Role == model.RoleTool:
		return model.Assistant("done"), nil
	case last.Text() == "start":
		return model.Assistant("", deepagent.TaskCall("general-purpose", "work")), nil
	}
	return model.Assistant("", modeltest.Call("work", "{}")), nil
}

// start returns a new process's queue, and the function that ends the process.
// Nothing that it writes after that is stored.
func (m machine) start(config queue.Config) (s *shop, died <-chan struct{}, crash func()) {
	var dead atomic.Bool
	life, end := context.WithCancel(m.t.Context())
	crash = func() {
		dead.Store(true)
		end()
	}
	db := refusing(checkpoint.ErrFenced, &dead, anyWrite)
	db.Memory = m.db
	work := tool.New("work", "Work.", func(ctx context.Context, _ struct{}) (string, error) {
		takes := time.Hour
		bad := graph.TaskFrom(ctx).Thread() == "bad"
		if bad {
			takes = m.crashIn
		}
		select {
		case <-time.After(takes):
		case <-ctx.Done():
			return "", ctx.Err()
		}
		if bad {
			crash()
		}
		return "ok", nil
	})
	g, err := deepagent.New(deepagent.Config{Model: modeltest.Func(delegateOnce), Tools: []tool.Tool{work}, Checkpointer: db})
	noError(m.t, err)
	return openFor(m.t, g, config), life.Done(), crash
}

func (m machine) submit(threads ...string) (runs []queue.Run) {
	s, _, _ := m.start(queue.Config{Executor: idle{}})
	defer s.kill()
	for _, thread := range threads {
		runs = append(runs, s.submit(queue.Request{Graph: "shop", Input: agent.Ask("start"), Options: graph.Options{Thread: thread}}))
	}
	return runs
}

func TestARunThatCrashesItsProcessFailsAlone(t *testing.T) {
	for _, crashIn := range []time.Duration{time.Millisecond, 10 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			m := machine{t: t, db: new(checkpoint.Memory), crashIn: crashIn}
			runs := m.submit("a", "b", "c", "bad", "d", "e", "f")
			var s *shop
			for crashes, stable := 0, false; !stable; crashes++ {
				if crashes > 30 {
					t.Fatal("the process is still crashing")
				}
				var died <-chan struct{}
				s, died, _ = m.start(queue.Config{Sweep: time.Hour})
				select {
				case <-died:
					s.kill()
				case <-time.After(24 * time.Hour):
					stable = true
				}
			}
			for _, run := range runs {
				run = s.look(run)
				if run.Thread == "bad" {
					equal(t, strings.Contains(fmt.Sprint(run.Err), "crashing its process"), true)
				} else {
					equal(t, run.Status, queue.Done)
				}
			}
		})
	}
}

func TestOneKillDoesNotSlowRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := machine{t: t, db: new(checkpoint.Memory)}
		runs := m.submit("a", "b", "c", "d")
		s, _, crash := m.start(queue.Config{})
		time.Sleep(time.Minute)
		crash()
		s.kill()

		s, _, _ = m.start(queue.Config{})
		began := time.Now()
		for _, run := range runs {
			s.wait(run, nil)
		}
		equal(t, time.Since(began), time.Hour)
	})
}

// crashUntilEnded restarts a process until its one run ends, and returns that run.
// The graph ends the process by calling crash.
func crashUntilEnded(t *testing.T, build func(db checkpoint.Saver, crash func()) *graph.Graph) queue.Run {
	disk := new(checkpoint.Memory)
	for range 200 {
		var dead atomic.Bool
		db := refusing(checkpoint.ErrFenced, &dead, anyWrite)
		db.Memory = disk
		s := openFor(t, build(db, func() { dead.Store(true) }), queue.Config{})
		run, err := s.Submit(t.Context(), queue.Request{Graph: "shop", ID: "r", Options: graph.Options{Thread: "t"}})
		noError(t, err)
		time.Sleep(2 * time.Second)
		s.kill()
		run = s.look(run)
		if run.Status.Ended() {
			return run
		}
	}
	t.Fatal("the process is still crashing")
	return queue.Run{}
}

func TestARunThatSavesButGetsNoFurtherIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := crashUntilEnded(t, func(db checkpoint.Saver, crash func()) *graph.Graph {
			child := oneNode(t, graph.Config{}, func(context.Context, *graph.Task) error {
				time.Sleep(time.Second)
				crash()
				return nil
			}, order)
			return oneNode(t, graph.Config{Checkpointer: db}, func(ctx context.Context, _ *graph.Task) error {
				_, err := child.Invoke(ctx, graph.With(order.Of(time.Now().String())), graph.Options{})
				return err
			})
		})
		equal(t, strings.Contains(fmt.Sprint(run.Err), "crashing its process"), true)
	})
}

func TestARunThatGetsFurtherOutlivesAnyNumberOfCrashes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const steps = 100
		run := crashUntilEnded(t, func(db checkpoint.Saver, crash func()) *graph.Graph {
			ran := 0
			b := graph.New("g")
			b.Node("work", func(_ context.Context, t *graph.Task) error {
				ran++
				if ran == 2 {
					time.Sleep(time.Second)
					crash()
				}
				if t.Step() < steps {
					t.Goto("work")
				}
				return nil
			}, graph.NodeOptions{Goto: []string{"work", graph.End}})
			b.Edge(graph.Start, "work")
			g, err := b.Compile(graph.Config{Checkpointer: db})
			noError(t, err)
			return g
		})
		equal(t, run.Status, queue.Done)
		equal(t, run.Attempt >= steps-1, true)
	})
}

// panicky is an executor and a saver that panic where the queue's own
// goroutines call them.
type panicky struct {
	checkpoint.RunSaver
	on atomic.Bool
}

func (*panicky) Wake(context.Context, string) error   { panic("bang") }
func (*panicky) Revive(context.Context, string) error { panic("bang") }

func (p *panicky) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if p.on.Load() {
		panic("bang")
	}
	return p.RunSaver.Amend(ctx, thread, claim, plan)
}

func TestNoPanicEndsTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &panicky{RunSaver: new(checkpoint.Memory)}
		s := openShop(t, db, queue.Config{Executor: db})
		s.submit(request("a"))
		s.submit(request("hold"))
		last := s.submit(request("c"))
		time.Sleep(time.Minute)

		s = openShop(t, db, queue.Config{})
		synctest.Wait()
		db.on.Store(true)
		close(s.release)
		time.Sleep(time.Hour) // The first run's events are due to expire meanwhile.
		db.on.Store(false)
		wantTrail(t, s.wait(last, nil), "in first:a second:a in first:hold second:hold in first:c second:c")
	})
}
