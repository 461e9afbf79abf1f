package bolt

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func commits(t testing.TB, db *DB) (n int) {
	t.Helper()
	check(t, db.view(func(tx *bbolt.Tx) error { n = tx.ID(); return nil }))
	return n
}

// grouped holds up one commit, in which first runs, until all of calls have
// queued behind it in order. It returns their errors, and how many commits
// they took. It must run in a synctest bubble.
func grouped(t *testing.T, db *DB, first applyFunc, calls ...func() error) (errs []error, took int) {
	before, proceed := commits(t, db), make(chan struct{})
	errs = make([]error, len(calls))
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := db.commit(func(tx *bbolt.Tx) (bool, error) {
			tx.OnCommit(func() { <-proceed })
			return first(tx)
		}); err != nil {
			t.Error(err)
		}
	})
	for i, call := range calls {
		synctest.Wait()
		wg.Go(func() { errs[i] = call() })
	}
	synctest.Wait()
	close(proceed)
	wg.Wait()
	return errs, commits(t, db) - before - 1
}

func nothing(*bbolt.Tx) (bool, error) { return true, nil }

func writing(c checkpoint.Claim, b checkpoint.Batch) func() error {
	return func() error { return c.Write(ctx, b) }
}

func TestWritersShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, tempPath(t))
		var calls []func() error
		for i := range 64 {
			calls = append(calls, writing(hold(t, db, fmt.Sprint(i)), appending(1, 2, 100)))
		}
		errs, took := grouped(t, db, nothing, calls...)
		check(t, errors.Join(errs...))
		if took != 1 {
			t.Errorf("64 waiting writes took %d commits, want 1", took)
		}
		for i := range 64 {
			wantRecords(t, db, fmt.Sprint(i), 2)
		}
	})
}

// With one processor the count does not depend on the machine's load.
func TestBusyWritersStayInOneGroup(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		const threads, turns = 64, 10
		db := openUnsynced(t, tempPath(t))
		var calls []func() error
		for i := range threads {
			c := hold(t, db, fmt.Sprint(i))
			calls = append(calls, func() (err error) {
				for n := 0; n < turns && err == nil; n++ {
					err = turn(c, n)
				}
				return err
			})
		}
		errs, took := grouped(t, db, nothing, calls...)
		check(t, errors.Join(errs...))
		if took > 2*turns+turns/2 {
			t.Errorf("%d writes on each of %d threads took %d commits", 2*turns, threads, took)
		}
	})
}

func amending(db *DB, id string, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) func() error {
	return func() error { return db.Amend(ctx, id, nil, plan) }
}

func TestFailedPlanSparesItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, refusal, planned := open(t, tempPath(t)), errors.New("refused"), 0
		good := func(a checkpoint.Agenda) (checkpoint.Amendment, error) {
			planned++
			return checkpoint.Amendment{Batch: appending(a.Head.Seq+1, 1, 10)}, nil
		}
		idle := amending(db, "t", func(checkpoint.Agenda) (checkpoint.Amendment, error) { return checkpoint.Amendment{}, nil })
		refuse := amending(db, "t", func(checkpoint.Agenda) (checkpoint.Amendment, error) { return checkpoint.Amendment{}, refusal })
		var recovered any
		crash := func() error {
			defer func() { recovered = recover() }()
			return amending(db, "t", func(checkpoint.Agenda) (checkpoint.Amendment, error) { panic("on purpose") })()
		}
		errs, took := grouped(t, db, nothing, amending(db, "t", good), refuse, crash, idle, amending(db, "t", good))
		for i, want := range []error{nil, refusal, nil, nil, nil} {
			wantErr(t, errs[i], want)
		}
		if !strings.Contains(fmt.Sprint(recovered), "on purpose") {
			t.Errorf("the caller of a plan that panicked recovered %v", recovered)
		}
		wantRecords(t, db, "t", 2)
		if took != 1 || planned != 2 {
			t.Errorf("two amendments took %d commits and %d plans", took, planned)
		}
		_, took = grouped(t, db, nothing, idle, refuse, idle)
		if took != 0 {
			t.Errorf("storing nothing took %d commits", took)
		}
	})
}

func TestFailureSparesItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, tempPath(t))
		write(t, db, "damaged", appending(1, 1, 10))
		flip(t, db, bucketThreads, threadKey("damaged", kindHead, ""), -1)
		disorder := appending(1, 3, 10)
		disorder.Append[2].Seq = 1

		// The write to "fenced" holds its claim when it joins the queue, and
		// loses it to the commit that it waits for.
		usurper := &claim{db: db, thread: "fenced"}
		errs, took := grouped(t, db,
			func(tx *bbolt.Tx) (bool, error) { return usurper.takeOver(tx, checkpoint.Token{Attempt: 1}) },
			writing(hold(t, db, "a"), appending(1, 1, 10)),
			writing(hold(t, db, "fenced"), appending(1, 1, 10)),
			writing(hold(t, db, "disorder"), disorder),
			writing(hold(t, db, "b"), appending(1, 1, 10)),
			writing(hold(t, db, "damaged"), appending(2, 1, 10)),
		)
		for i, want := range []error{nil, checkpoint.ErrFenced, checkpoint.ErrOutOfOrder, nil, checkpoint.ErrCorrupt} {
			wantErr(t, errs[i], want)
		}
		if took != 1 {
			t.Errorf("took %d commits, want 1", took)
		}
		for id, want := range map[string]int{"a": 1, "b": 1, "fenced": 0, "disorder": 0, "damaged": 1} {
			wantRecords(t, db, id, want)
		}
	})
}

// bbolt panics on a damaged page, in the middle of whichever change reads it.
func TestPanicSparesItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, tempPath(t))
		panics := func() error {
			return db.commit(func(*bbolt.Tx) (bool, error) { panic("on purpose") })
		}
		errs, took := grouped(t, db, nothing,
			writing(hold(t, db, "a"), appending(1, 1, 10)),
			panics,
			writing(hold(t, db, "b"), appending(1, 1, 10)),
		)
		for i, want := range []error{nil, checkpoint.ErrCorrupt, nil} {
			wantErr(t, errs[i], want)
		}
		if took != 1 {
			t.Errorf("took %d commits, want 1", took)
		}
		wantRecords(t, db, "a", 1)
		wantRecords(t, db, "b", 1)
	})
}

// One transaction may empty a bucket and fill it again.
func TestDeleteAllThenAppend(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	b := appending(1, 500, 100)
	for i := range 500 {
		b.Append = append(b.Append, checkpoint.Record{Log: fmt.Sprint(i), Seq: 1})
	}
	b.Delete = true
	for range 3 {
		write(t, db, "t", b)
	}
	wantRecords(t, db, "t", 500)

	write(t, db, "t", appending(501, 1, 3*chunkSize))
	addRuns(t, db, "t", 300)
	write(t, db, "t", checkpoint.Batch{Delete: true})
	check(t, db.view(func(tx *bbolt.Tx) error {
		for _, name := range buckets[1:] {
			if n := tx.Bucket(name).Stats().KeyN; n > 0 {
				t.Errorf("%d keys are left in %s", n, name)
			}
		}
		return nil
	}))
}
