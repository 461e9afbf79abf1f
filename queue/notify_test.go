package queue_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A pager collects notices, and returns what its hook does.
type pager struct {
	mu      sync.Mutex
	notices []queue.Notice
	hook    func(context.Context) error
}

func (p *pager) notify(ctx context.Context, n queue.Notice) error {
	p.mu.Lock()
	p.notices = append(p.notices, n)
	hook := p.hook
	p.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(ctx)
}

// take returns the notices since it was last called, and replaces the hook.
func (p *pager) take(hook func(context.Context) error) []queue.Notice {
	p.mu.Lock()
	defer p.mu.Unlock()
	notices := p.notices
	p.notices = nil
	p.hook = hook
	return notices
}

func withPager(t *testing.T, test func(*testing.T, *shop, *pager)) {
	synctest.Test(t, func(t *testing.T) {
		p := new(pager)
		test(t, openFor(t, waiterOn(t, new(checkpoint.Memory)), queue.Config{Notify: p.notify}), p)
	})
}

func TestEachPauseAndEndIsNoticed(t *testing.T) {
	withPager(t, func(t *testing.T, s *shop, p *pager) {
		run := s.submit(request("ask"))
		notices := p.take(nil)
		equal(t, len(notices), 1)
		equal(t, notices[0].Run, s.look(run))
		equal(t, notices[0].Interrupts, s.state().Interrupts)

		s.submit(s.yes())
		equal(t, p.take(nil)[0].Run.Status, queue.Done)

		run = s.submit(request("sleep"))
		s.submit(resuming())
		equal(t, len(p.take(nil)), 0)
		noError(t, s.Cancel(t.Context(), "t", run.ID))
		s.wantEmptyInbox()
		wantError(t, p.take(nil)[0].Run.Err, context.Canceled)
	})
}

func TestANoticeOutlastsFailuresItsProcessAndItsRun(t *testing.T) {
	withPager(t, func(t *testing.T, s *shop, p *pager) {
		p.take(func(context.Context) error { panic("bang") })
		req := request("a")
		req.Temporary = true
		s.submit(req)
		pass(24 * time.Hour)
		tries := p.take(nil)
		if len(tries) < 24 || len(tries) > 50 {
			t.Fatalf("there were %d tries in a day", len(tries))
		}

		s.kill()
		s = openFor(t, s.graph, queue.Config{Notify: p.notify})
		pass(2 * time.Hour)
		equal(t, p.take(nil), tries[:1])
		_, err := s.db.Thread(t.Context(), "t")
		wantError(t, err, checkpoint.ErrNotFound)
	})
}

func TestASlowHookHoldsUpNoTimer(t *testing.T) {
	withPager(t, func(t *testing.T, s *shop, p *pager) {
		p.take(func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		for range 200 {
			s.submit(request("a"))
		}
		req := request("later")
		req.Delay = time.Second
		due := time.Now().Add(req.Delay)
		s.wait(s.submit(req), nil)
		equal(t, time.Now(), due)
		equal(t, len(p.take(nil)), 64)
	})
}

// askingBeside returns a graph with a node that asks, with a deadline, beside one that fails.
func askingBeside(t *testing.T, failure error) *graph.Graph {
	b := graph.New("g", order, trail)
	b.Node("ask", waiter)
	b.Node("trouble", func(context.Context, *graph.Task) error { return failure })
	b.Edge(graph.Start, "ask")
	b.Edge(graph.Start, "trouble")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory), Concurrency: 1})
	noError(t, err)
	return g
}

func TestAQuestionBesideAFailureIsNoticedOnce(t *testing.T) {
	for _, failure := range []error{model.ErrUnavailable, model.ErrAuth} {
		synctest.Test(t, func(t *testing.T) {
			p := new(pager)
			s := openFor(t, askingBeside(t, failure), queue.Config{Notify: p.notify})
			s.submit(request("ask"))
			pass(nap / 2)
			notices := p.take(nil)
			equal(t, len(notices), 1)
			equal(t, len(notices[0].Interrupts), 1)
			equal(t, notices[0].Interrupts, s.state().Interrupts)
		})
	}
}

func TestAnExpiredQuestionOfAFailedThreadHoldsUpNoSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openFor(t, askingBeside(t, model.ErrAuth), queue.Config{})
		_, err := s.SetSchedule(t.Context(), queue.Schedule{Cron: "@hourly", Request: request("ask")})
		noError(t, err)
		pass(2 * time.Hour)
		s.wantRuns("failed")
		pass(time.Hour)
		s.wantRuns("failed failed")
	})
}
