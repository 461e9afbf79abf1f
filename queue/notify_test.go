package queue_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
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
