package postgres

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/lazyclaim"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

// block has a plan keep a thread, and a lane of db, until the returned function is called.
func block(t *testing.T, db *DB, thread string) (unblock func()) {
	entered, leave := make(chan struct{}), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		_ = db.Amend(t.Context(), thread, nil, func(checkpoint.Agenda) (a checkpoint.Amendment, _ error) {
			close(entered)
			<-leave
			return a, nil
		})
	})
	<-entered
	return func() {
		close(leave)
		wg.Wait()
	}
}

// inOneGroup makes the calls, each of one write, so that they queue for the same lane.
// It returns a channel for the error of each.
func inOneGroup(t *testing.T, db *DB, calls ...func() error) (results []chan error) {
	var unblocks []func()
	for i := range lanes {
		unblocks = append(unblocks, block(t, db, fmt.Sprint("lane", i)))
	}
	for _, call := range calls {
		result := make(chan error, 1)
		results = append(results, result)
		go func() { result <- call() }()
	}
	for queued := 0; queued < len(calls); runtime.Gosched() {
		db.commits.mu.Lock()
		queued = len(db.commits.queued)
		db.commits.mu.Unlock()
	}
	for _, unblock := range unblocks {
		unblock()
	}
	return results
}

func writing(t *testing.T, c checkpoint.Claim, seq uint64) func() error {
	return func() error { return c.Write(t.Context(), record(seq)) }
}

func TestWaitingChangesShareATransaction(t *testing.T) {
	t.Parallel()
	db := mustOpen(t, servicetest.Database(t))
	calls := []func() error{func() error { return submit(t.Context(), db, "queued", "r") }}
	for i := range 20 {
		calls = append(calls, writing(t, hold(t, db, fmt.Sprint(i), plain), 1))
	}
	for _, result := range inOneGroup(t, db, calls...) {
		must(t, <-result)
	}
	if got := value[string](t, db, `SELECT count(*) || ' in ' || count(DISTINCT xmin::text) FROM deepgraph_threads`); got != "21 in 1" {
		t.Fatalf("the threads and their transactions are %s, want 21 in 1", got)
	}
	if n := value[int](t, db, `SELECT count(*) FROM deepgraph_claims`); n != 20 {
		t.Fatalf("%d threads have a row of claims, want the 20 that are held", n)
	}
}

func TestNoChangeFailsBecauseOfAnother(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	db, other := mustOpen(t, url), mustOpen(t, url)
	late, lost := hold(t, db, "late", plain), hold(t, db, "lost", plain)
	must(t, late.Write(ctx, record(5)))
	hold(t, other, "lost", checkpoint.Token{Generation: 1})
	must(t, submit(ctx, db, "twice", "r"))
	errRefused, errPanicked := errors.New("refused"), errors.New("panicked")
	planning := func(plan func() error) error {
		return db.Amend(ctx, "planned", nil, func(checkpoint.Agenda) (a checkpoint.Amendment, _ error) { return a, plan() })
	}

	good := hold(t, db, "good", plain)
	seq := uint64(0)
	for want, bad := range map[error]func() error{
		checkpoint.ErrOutOfOrder: writing(t, late, 4),
		checkpoint.ErrFenced:     writing(t, lost, 1),
		checkpoint.ErrExists:     func() error { return submit(ctx, db, "twice", "r") },
		errRefused:               func() error { return planning(func() error { return errRefused }) },
		errPanicked: func() (err error) {
			defer func() {
				if recover() != nil {
					err = errPanicked
				}
			}()
			return planning(func() error { panic("bang") })
		},
	} {
		seq++
		results := inOneGroup(t, db, bad, writing(t, good, seq), func() error { return submit(ctx, db, "queued", fmt.Sprint(seq)) })
		wantErr(t, <-results[0], want)
		must(t, <-results[1])
		must(t, <-results[2])
	}
	if got := value[string](t, db, `SELECT (SELECT count(*) FROM deepgraph_records) || ' ' || (SELECT count(*) FROM deepgraph_runs)`); got != "6 6" {
		t.Fatalf("the records and runs are %s, want 6 6", got)
	}
}

func TestALockedThreadHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	url := servicetest.Database(t)
	db, other := mustOpen(t, url), mustOpen(t, url)
	locked, free := hold(t, db, "locked", plain), hold(t, db, "free", plain)
	unblock := block(t, other, "locked")
	results := inOneGroup(t, db, writing(t, locked, 1), writing(t, free, 1))
	must(t, <-results[1])
	if len(results[0]) > 0 {
		t.Fatal("the write of the free thread waited for that of the locked one")
	}
	unblock()
	must(t, <-results[0])
}

func TestAQueuedWriteEndsWithItsContext(t *testing.T) {
	t.Parallel()
	db := mustOpen(t, servicetest.Database(t))
	c := hold(t, db, "t", plain)
	unblock := block(t, db, "t")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for queued := 0; queued == 0; runtime.Gosched() {
			db.commits.mu.Lock()
			queued = len(db.commits.queued)
			db.commits.mu.Unlock()
		}
		cancel()
	}()
	wantErr(t, c.Write(ctx, record(1)), context.Canceled)
	unblock()
	must(t, c.Write(t.Context(), record(1)))
}

func TestALazyClaimIsTakenByItsFirstAmendment(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	db, other := mustOpen(t, url), mustOpen(t, url)
	hold(t, db, "first", plain) // This takes the advisory lock.
	lazily := func() checkpoint.Claim {
		c, err := db.Claim(lazyclaim.Allow(ctx), "t", plain)
		must(t, err)
		return c
	}
	amend := func(c checkpoint.Claim, seq uint64) error {
		return db.Amend(ctx, "t", c, func(checkpoint.Agenda) (checkpoint.Amendment, error) {
			return checkpoint.Amendment{Batch: record(seq)}, nil
		})
	}

	loser := lazily()
	wantErr(t, loser.Write(ctx, record(1)), checkpoint.ErrFenced)
	holder := hold(t, other, "t", plain)
	wantErr(t, amend(loser, 1), checkpoint.ErrClaimed)
	must(t, loser.Release(ctx))
	must(t, holder.Write(ctx, record(1)))

	must(t, other.Close())
	winner := lazily()
	must(t, amend(winner, 2))
	must(t, winner.Write(ctx, record(3)))
	wantErr(t, claimErr(t, db, "t"), checkpoint.ErrClaimed)
	must(t, winner.Release(ctx))
	must(t, claimErr(t, db, "t"))
}
