package queue_test

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// shaky is a saver whose writes fail as a test says.
type shaky struct {
	*checkpoint.Memory

	mu     sync.Mutex
	writes int
	fault  func(n int, b checkpoint.Batch) (fail, apply bool)
	err    error // The default is ErrUnavailable.

	// keepsClaims makes it a saver that cannot release a claim in an amendment.
	keepsClaims bool
}

func (s *shaky) next(b checkpoint.Batch) (apply bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	fail, apply := s.fault(s.writes, b)
	if fail {
		return apply, cmp.Or(s.err, checkpoint.ErrUnavailable)
	}
	return true, nil
}

type shakyClaim struct {
	checkpoint.Claim
	saver *shaky
}

func (s *shaky) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	claim, err := s.Memory.Claim(ctx, thread, token)
	return shakyClaim{claim, s}, err
}

func (c shakyClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	apply, fault := c.saver.next(b)
	if apply {
		return cmp.Or(c.Claim.Write(ctx, b), fault)
	}
	return fault
}

func (s *shaky) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if c, ok := claim.(shakyClaim); ok {
		claim = c.Claim
	}
	var fault error
	err := s.Memory.Amend(ctx, thread, claim, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		agenda.CanRelease = agenda.CanRelease && !s.keepsClaims
		a, err := plan(agenda)
		apply := true
		if err == nil {
			apply, fault = s.next(a.Batch)
		}
		if !apply {
			err = fault
		}
		return a, err
	})
	return cmp.Or(err, fault)
}

// Each write in turn is the first of an outage, and is lost or only seems to
// be. The queue outlives the outage, or a new one takes its place.
func TestFailureAtEveryWrite(t *testing.T) {
	const want = "in first:a second:a in first:ask second:ask yes in first:b"
	for _, applied := range []bool{false, true} {
		for _, restart := range []bool{false, true} {
			for at, reached := 1, true; reached; at++ {
				synctest.Test(t, func(t *testing.T) {
					db := &shaky{Memory: new(checkpoint.Memory)}
					db.fault = func(n int, _ checkpoint.Batch) (bool, bool) { return n >= at && n < at+3, applied && n == at }
					s := openShop(t, db, queue.Config{})
					do := func(id string, req queue.Request) *graph.Snapshot {
						req.ID = id
						run, err := s.Submit(t.Context(), req)
						for err != nil {
							wantError(t, err, checkpoint.ErrUnavailable)
							run, err = s.Submit(t.Context(), req)
						}
						synctest.Wait()
						if restart {
							s.kill()
							s = openShop(t, db, queue.Config{})
						}
						return s.wait(run, nil)
					}
					do("1", request("a"))
					paused := do("2", request("ask"))
					do("3", resuming(query.Answer(paused.Interrupts[0].ID, "yes")))
					breakpoint := request("b")
					breakpoint.Options.PauseBefore = []string{"second"}
					t.Logf("write %d, applied %v, restart %v", at, applied, restart)
					wantTrail(t, do("4", breakpoint), want)
					s.wantRuns("done paused done paused")
					reached = db.writes >= at
				})
				if t.Failed() {
					return
				}
			}
		}
	}
}

func TestShutdownLeavesRunsForTheNextQueue(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		held, next := s.submit(request("hold")), s.submit(request("b"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantError(t, s.Shutdown(ctx), context.DeadlineExceeded)
		s.wantRuns("pending pending")

		s = openShop(t, s.db, queue.Config{})
		close(s.release)
		wantTrail(t, s.wait(next, nil), "in first:hold second:hold in first:b second:b")
		s.wantRan("second:hold first:b second:b")
		var attempts, seqs []int
		for e, err := range s.Stream(t.Context(), "t", held.ID, queue.StreamOptions{}) {
			noError(t, err)
			attempts, seqs = append(attempts, e.Attempt), append(seqs, e.Seq)
		}
		equal(t, slices.Compact(attempts), []int{1, 2})
		equal(t, slices.IsSorted(seqs), true)
	})
}

func TestShutdownWaitsForTheCurrentStep(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.submit(request("hold"))
		s.submit(request("b"))
		time.AfterFunc(time.Minute, func() { close(s.release) })
		noError(t, s.Shutdown(t.Context()))
		s.wantRuns("done pending")
	})
}

func TestCancelOfARunWhoseProcessDied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, dead := &shaky{Memory: new(checkpoint.Memory)}, false
		db.fault = func(int, checkpoint.Batch) (bool, bool) { return dead, false }
		s := openShop(t, db, queue.Config{})
		held := s.submit(request("hold"))
		noError(t, s.Cancel(t.Context(), "t", held.ID))
		db.mu.Lock()
		dead = true
		db.mu.Unlock()
		s.kill()
		equal(t, s.state().Status, checkpoint.Running)

		s = openShop(t, db.Memory, queue.Config{})
		s.wait(held, context.Canceled)
		equal(t, s.state().Status, checkpoint.Stopped)
		s.wantRan("")
	})
}

// byHand is an executor that leaves everything to the test.
type byHand struct{ revived chan string }

func (byHand) Wake(context.Context, string) error { return errBoom }

func (e byHand) Revive(ctx context.Context, thread string) error {
	select {
	case e.revived <- thread:
	case <-ctx.Done():
	}
	return nil
}

func TestTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		executor := byHand{make(chan string)}
		s := openShop(t, new(checkpoint.Memory), queue.Config{Executor: executor})
		generation := func() uint64 {
			g, err := s.Generation(t.Context(), "t")
			noError(t, err)
			return g
		}
		equal(t, generation(), 0)
		run := s.submit(request("hold"))
		equal(t, <-executor.revived, "t") // though Wake failed

		old, displaced := checkpoint.Token{Generation: generation(), Attempt: 9}, make(chan error)
		go func() { displaced <- s.Execute(t.Context(), "t", old) }()
		time.Sleep(time.Second)

		other := openShop(t, s.db, queue.Config{Executor: executor})
		close(other.release)
		latest := checkpoint.Token{Generation: generation(), Attempt: 1}
		noError(t, other.Execute(t.Context(), "t", latest))
		before := s.events(run, queue.StreamOptions{})

		wantError(t, <-displaced, checkpoint.ErrFenced) // though nothing released its node
		equal(t, s.events(run, queue.StreamOptions{}), before)
		wantTrail(t, s.state(), "in first:hold second:hold")
		equal(t, generation(), 0)

		noError(t, graph.Archive{Saver: s.db}.Delete(t.Context(), "t"))
		s.submit(request("b"))
		wantError(t, s.Execute(t.Context(), "t", old), checkpoint.ErrFenced)
		equal(t, generation() > latest.Generation, true)
	})
}

func TestANodesOwnFailureIsNotRetried(t *testing.T) {
	for _, what := range []string{"outage", "drained", "exit"} {
		inShop(t, func(t *testing.T, s *shop) {
			s.submit(request(what))
			time.Sleep(time.Minute)
			s.wantRuns("failed")
			s.wantRan("first:" + what + " second:" + what)
		})
	}
}

func TestProgressThatPanicsIsReplaced(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		run := s.submit(request("bomb"))
		var all string
		for e, err := range s.Stream(t.Context(), "t", run.ID, queue.StreamOptions{Events: graph.EventProgress}) {
			noError(t, err)
			if progress, ok := e.Progress.(json.RawMessage); ok {
				all += string(progress)
			}
		}
		equal(t, all, `"progress that cannot be stored: panic: bang"`)
	})
}

func TestARunCancelledBetweenAttemptsHasItsState(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		held := s.submit(request("hold"))
		s.kill()
		noError(t, s.Cancel(t.Context(), "t", held.ID))

		// The attempt that ends it is itself stopped as soon as it has begun.
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		db := &shaky{Memory: s.db.(*checkpoint.Memory), fault: func(int, checkpoint.Batch) (bool, bool) { stop(); return false, false }}
		s = openShop(t, db, queue.Config{Executor: idle{}})
		noError(t, s.Execute(ctx, "t", checkpoint.Token{}))
		snap := s.wait(held, context.Canceled)
		equal(t, snap != nil, true)
		equal(t, snap.Next(), []string{"second"})
	})
}

// watched is a saver that says when it is asked to release a claim.
type watched struct {
	*shaky
	releasing func()
}

type watchedClaim struct {
	checkpoint.Claim
	releasing func()
}

func (w watched) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	claim, err := w.shaky.Claim(ctx, thread, token)
	return watchedClaim{claim, w.releasing}, err
}

func (w watched) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if c, ok := claim.(watchedClaim); ok {
		claim = c.Claim
	}
	return w.shaky.Amend(ctx, thread, claim, plan)
}

func (c watchedClaim) Release(ctx context.Context) error {
	c.releasing()
	return c.Claim.Release(ctx)
}

func TestTheLastRunNeverEndsUnderAClaim(t *testing.T) {
	for _, keepsClaims := range []bool{false, true} {
		for at, reached := 2, true; reached; at++ {
			synctest.Test(t, func(t *testing.T) {
				db := &shaky{Memory: new(checkpoint.Memory), keepsClaims: keepsClaims}
				db.fault = func(n int, _ checkpoint.Batch) (bool, bool) { return n == at, false }
				s := openShop(t, watched{db, func() {
					open, _ := db.Backlog(t.Context())
					claimed, _ := db.Claimed(t.Context(), "t")
					if open == 0 && claimed {
						t.Errorf("write %d: the run had ended while its thread was claimed", at)
					}
				}}, queue.Config{})
				s.wait(s.submit(request("a")), nil)
				reached = db.writes >= at
			})
		}
	}
}

func TestAToolThatIgnoresItsContextDoesNotHoldShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		g := oneNode(t, graph.Config{Checkpointer: new(checkpoint.Memory)}, func(context.Context, *graph.Task) error {
			<-stuck
			return nil
		})
		s := openFor(t, g, queue.Config{})
		run := s.submit(queue.Request{Graph: "shop", Options: graph.Options{Thread: "t"}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		wantError(t, s.Shutdown(ctx), context.DeadlineExceeded)
		equal(t, time.Since(start), time.Minute+time.Second)

		close(stuck)
		openFor(t, g, queue.Config{}).wait(run, nil)
	})
}
