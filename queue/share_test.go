package queue_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// round is the default Sweep.
const round = 15 * time.Second

// A database is a saver that several queues share. It counts their listings of runs,
// and remembers what they claim.
type database struct {
	*checkpoint.Memory
	listings atomic.Int64

	mu     sync.Mutex
	claims map[string]bool
}

func newDatabase() *database {
	return &database{Memory: new(checkpoint.Memory), claims: map[string]bool{}}
}

func (d *database) Runs(ctx context.Context, q checkpoint.RunQuery) iter.Seq2[checkpoint.Run, error] {
	d.listings.Add(1)
	return d.Memory.Runs(ctx, q)
}

func (d *database) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.claims[thread] = true
	return d.Memory.Claim(ctx, thread, token)
}

func (d *database) claimed() map[string]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.claims)
}

// A reviver is an executor that executes nothing, and counts the calls of Revive.
type reviver struct {
	idle
	calls atomic.Int64

	// fault, if it is set, is how they end.
	fault func(context.Context) error
}

func (r *reviver) Revive(ctx context.Context, _ string) error {
	r.calls.Add(1)
	if r.fault != nil {
		return r.fault(ctx)
	}
	return nil
}

// openFleet opens n queues, some time apart.
func openFleet(t *testing.T, db checkpoint.RunSaver, n int, config queue.Config) (fleet []*shop) {
	for range n {
		fleet = append(fleet, openShop(t, db, config))
		time.Sleep(round / 7)
	}
	return fleet
}

// finishRound sleeps until a round is about to end.
func finishRound() {
	time.Sleep(time.Until(time.Now().Truncate(round).Add(round - 1)))
	synctest.Wait()
}

// inRounds returns how much a count grows in so many whole rounds.
func inRounds(rounds int, count *atomic.Int64) int64 {
	finishRound()
	before := count.Load()
	time.Sleep(time.Duration(rounds) * round)
	synctest.Wait()
	return count.Load() - before
}

func TestAFleetSweepsAsOftenAsOneQueue(t *testing.T) {
	faults := map[string]func(context.Context) error{
		"healthy":     nil,
		"no executor": func(context.Context) error { return errBoom },
	}
	for name, fault := range faults {
		for _, size := range []int{1, 30} {
			t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					db := newDatabase()
					executor := &reviver{fault: fault}
					openFleet(t, db, size, queue.Config{Executor: executor})[0].submit(request("a"))
					addEnded(t, db, "ended", past{runs: 1})
					equal(t, inRounds(100, &executor.calls), 100)
					equal(t, inRounds(100, &db.listings), 200)
					equal(t, len(endedRuns(t, db)), 0)
				})
			})
		}
	}
}

func TestSweepsLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		fleet := openFleet(t, db, 2, queue.Config{Executor: idle{}})
		time.Sleep(3000 * round)
		for _, s := range fleet {
			noError(t, s.Shutdown(t.Context()))
		}

		// Only so many claims can ever be left by processes that are killed.
		equal(t, len(db.claimed()) <= 1024, true)
		for name := range db.claimed() {
			held, err := db.Claimed(t.Context(), name)
			noError(t, err)
			equal(t, held, false)

			req := request("a")
			req.Options.Thread = name
			_, err = fleet[0].Submit(t.Context(), req)
			equal(t, err != nil, true)
		}
		for head, err := range db.Threads(t.Context(), checkpoint.Query{}) {
			noError(t, err)
			t.Fatalf("there is a thread %q", head.ID)
		}
	})
}

func TestAQueueThatCannotSweepLeavesItToOneThatCan(t *testing.T) {
	faults := map[string]func(ctx context.Context, thaw <-chan struct{}){
		"refused":   func(context.Context, <-chan struct{}) {},
		"timed out": func(ctx context.Context, _ <-chan struct{}) { <-ctx.Done() },
		"frozen":    func(_ context.Context, thaw <-chan struct{}) { <-thaw },
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				thaw := make(chan struct{})
				defer close(thaw)
				broken := &reviver{fault: func(ctx context.Context) error {
					fault(ctx, thaw)
					return errBoom
				}}
				db := newDatabase()
				openFleet(t, db, 3, queue.Config{Executor: broken})[0].submit(request("a"))
				healthy := new(reviver)
				openShop(t, db, queue.Config{Executor: healthy})

				// Each of the three can spoil one round.
				equal(t, inRounds(20, &healthy.calls) >= 17, true)
			})
		})
	}
}

func TestAQueueSweepsAtOnceWhenTheLastHasShutDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		first := openShop(t, db, queue.Config{Executor: idle{}})
		first.submit(request("a"))
		noError(t, first.Shutdown(t.Context()))

		executor := new(reviver)
		openShop(t, db, queue.Config{Executor: executor})
		synctest.Wait()
		equal(t, executor.calls.Load(), 1)
	})
}

// unclaimable is a saver that refuses every claim.
type unclaimable struct{ checkpoint.RunSaver }

func (unclaimable) Claim(context.Context, string, checkpoint.Token) (checkpoint.Claim, error) {
	return nil, checkpoint.ErrFull
}

func TestAQueueThatCannotShareSweepsByItself(t *testing.T) {
	others := map[string]func(checkpoint.RunSaver) (checkpoint.RunSaver, queue.Config){
		"no claims": func(db checkpoint.RunSaver) (checkpoint.RunSaver, queue.Config) {
			return unclaimable{db}, queue.Config{}
		},
		"another Retention": func(db checkpoint.RunSaver) (checkpoint.RunSaver, queue.Config) {
			return db, queue.Config{Retention: time.Minute}
		},
	}
	for name, differ := range others {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := newDatabase()
				openFleet(t, db, 5, queue.Config{Executor: idle{}})[0].submit(request("a"))
				executor := new(reviver)
				saver, config := differ(db)
				config.Executor = executor
				openShop(t, saver, config)
				equal(t, inRounds(20, &executor.calls), 20)
			})
		})
	}
}

func TestAnIdleQueueCommitsNothing(t *testing.T) {
	for _, executor := range []queue.Executor{nil, idle{}} {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "runs.db")
			db, err := bolt.Open(path)
			noError(t, err)
			t.Cleanup(func() { _ = db.Close() })
			before, err := os.ReadFile(path)
			noError(t, err)

			openShop(t, db, queue.Config{Executor: executor})
			time.Sleep(20 * round)
			after, err := os.ReadFile(path)
			noError(t, err)
			equal(t, string(after) == string(before), true)
		})
	}
}

// A waker is an executor that passes on when it is woken.
type waker struct {
	idle
	woken chan time.Time
}

func (w waker) Wake(context.Context, string) error {
	w.woken <- time.Now()
	return nil
}

func TestARetryIsPunctualThoughItsProcessIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		s := openShop(t, db, queue.Config{})
		s.setTrouble(&model.Error{Kind: model.ErrRateLimit, RetryAfter: 100 * time.Second})
		due := s.wantWaiting(s.submit(request("flaky")), queue.ForOutage).Until
		s.kill()

		executor := waker{woken: make(chan time.Time, 20)}
		openFleet(t, db, 20, queue.Config{Executor: executor})
		equal(t, (<-executor.woken).Equal(due), true)
		time.Sleep(time.Minute)
		equal(t, len(executor.woken) < 3, true)
	})
}

// outbid is a saver on which every claim goes to someone else.
type outbid struct{ checkpoint.RunSaver }

func (outbid) Claim(context.Context, string, checkpoint.Token) (checkpoint.Claim, error) {
	return nil, checkpoint.ErrClaimed
}

func TestAQueueThatNeverSweepsKnowsWhatIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		worker := openShop(t, db.Memory, queue.Config{})
		worker.submit(patient("ask"))
		held := []queue.Run{worker.submit(patient("b")), worker.submit(patient("c"))}
		worker.kill()

		s := openShop(t, outbid{db}, queue.Config{Executor: idle{}, Limit: 3})
		other := request("a")
		other.Options.Thread = "other"
		s.submit(other)
		equal(t, db.listings.Load(), 0)
		s.submit(other)
		s.submit(other)
		s.refuses(other, queue.ErrFull)
		equal(t, db.listings.Load(), 1)

		// The room that they left goes with them.
		for _, run := range held {
			noError(t, s.Cancel(t.Context(), run.Thread, run.ID))
		}
		time.Sleep(round + 1)
		s.refuses(other, queue.ErrFull)
	})
}
