package postgres

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

var takeover = checkpoint.Token{Generation: 1, Attempt: 1}

func claimErr(t testing.TB, db *DB, thread string) error {
	_, err := db.Claim(t.Context(), thread, plain)
	return err
}

func TestKilledProcessFreesItsClaims(t *testing.T) {
	if url := os.Getenv("POSTGRES_TEST_CHILD_URL"); url != "" {
		db := mustOpen(t, url)
		hold(t, db, "plain", plain)
		hold(t, db, "taken", takeover)
		fmt.Println("held")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	url := servicetest.Database(t)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "POSTGRES_TEST_CHILD_URL="+url)
	_, err := child.StdinPipe() // which it waits on
	must(t, err)
	out, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() }) // it was killed
	_, err = fmt.Fscanf(out, "held\n")
	must(t, err)

	db := mustOpen(t, url)
	wantErr(t, claimErr(t, db, "plain"), checkpoint.ErrClaimed)
	wantErr(t, claimErr(t, db, "taken"), checkpoint.ErrClaimed)
	must(t, child.Process.Kill())
	until(t, checkpoint.ErrClaimed, func() error { return claimErr(t, db, "plain") })
	hold(t, db, "taken", plain)
	_, err = db.Claim(t.Context(), "taken", takeover)
	wantErr(t, err, checkpoint.ErrFenced)
}

func TestManyClaimsNeedOneLock(t *testing.T) {
	t.Parallel()
	db := mustOpen(t, servicetest.Database(t))
	const workers, each = 20, 100
	claims := make([]checkpoint.Claim, workers*each)
	all := func(fn func(i int) error) {
		var wg sync.WaitGroup
		errs := make([]error, len(claims))
		for w := range workers {
			wg.Go(func() {
				for i := w * each; i < (w+1)*each; i++ {
					errs[i] = fn(i)
				}
			})
		}
		wg.Wait()
		must(t, errors.Join(errs...))
	}
	all(func(i int) (err error) {
		claims[i], err = db.Claim(t.Context(), fmt.Sprint(i), plain)
		return err
	})
	const ours = ` pg_stat_activity WHERE datname = current_database() AND application_name = 'deepgraph'`
	connections := value[int](t, db, `SELECT count(*) FROM`+ours)
	locks := value[int](t, db, `SELECT count(*) FROM pg_locks NATURAL JOIN`+ours+` AND locktype = 'advisory'`)
	if connections > 11 || locks != 1 {
		t.Errorf("%d claims took %d connections and %d locks", len(claims), connections, locks)
	}

	all(func(i int) error { return claims[i].Release(t.Context()) })
	must(t, submit(t.Context(), db, "unclaimed", "r"))
	if rows := value[int](t, db, `SELECT count(*) FROM deepgraph_claims`); rows != 0 {
		t.Errorf("%d rows of claims are left", rows)
	}
}

func TestLostLock(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	db, other := mustOpen(t, url), mustOpen(t, url)
	lost, kept := hold(t, db, "lost", plain), hold(t, db, "kept", plain)

	func() {
		db.owner.connLock <- struct{}{} // so that it cannot lock again yet
		defer func() { <-db.owner.connLock }()
		servicetest.Exec(t, url, `SELECT pg_terminate_backend($1, 60000)`, db.owner.conn.PgConn().PID())
		must(t, hold(t, other, "lost", plain).Release(ctx))
	}()
	// Even once the other has come and gone.
	wantErr(t, lost.Write(ctx, checkpoint.Batch{}), checkpoint.ErrFenced)
	wantErr(t, lost.Write(ctx, record(1)), checkpoint.ErrFenced)
	must(t, kept.Write(ctx, record(1)))

	// With no call to prompt it, the lock comes back.
	missing := errors.New("the lock is not held")
	until(t, missing, func() error {
		if value[bool](t, other, `SELECT pg_try_advisory_xact_lock_shared($1)`, db.owner.id) {
			return missing
		}
		return nil
	})
	wantErr(t, claimErr(t, other, "kept"), checkpoint.ErrClaimed)
	wantErr(t, lost.Write(ctx, record(1)), checkpoint.ErrFenced)
}

// After a network fault, the server may think that the old connection lives.
func TestLockIsTakenFromAStaleSession(t *testing.T) {
	t.Parallel()
	db := mustOpen(t, servicetest.Database(t))
	hold(t, db, "t", plain)
	db.owner.connLock <- struct{}{}
	stale := db.owner.conn
	defer disconnect(stale)
	db.owner.conn = nil
	<-db.owner.connLock
	must(t, db.reconcile(t.Context()))
	if stale.Ping(t.Context()) == nil {
		t.Fatal("the stale session is still there")
	}
}

func TestFrozenAmendDoesNotBlockATakeover(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	db, other := mustOpen(t, url), mustOpen(t, url)
	err := db.Amend(ctx, "t", hold(t, db, "t", plain), func(checkpoint.Agenda) (checkpoint.Amendment, error) {
		hold(t, other, "t", takeover)
		return checkpoint.Amendment{Batch: record(1)}, nil
	})
	wantErr(t, err, checkpoint.ErrUnavailable)
	_, err = other.Thread(ctx, "t")
	wantErr(t, err, checkpoint.ErrNotFound)
}

func TestRestart(t *testing.T) {
	t.Parallel()
	server, ctx := servicetest.StartPostgres(t), t.Context()
	db := mustOpen(t, server.Addr)
	db.signals.interval = time.Hour
	kept, dropped := hold(t, db, "kept", takeover), hold(t, db, "dropped", plain)
	must(t, kept.Write(ctx, record(1)))
	changes := db.Watch(ctx, "watched")
	await(t, changes)

	server.Stop()
	_, readErr := db.Thread(ctx, "kept")
	_, openErr := Open(ctx, server.Addr)
	for _, err := range []error{
		readErr, openErr, kept.Write(ctx, record(2)), kept.Write(ctx, checkpoint.Batch{}),
		claimErr(t, db, "new"), submit(ctx, db, "new", "r"), dropped.Release(ctx),
	} {
		wantErr(t, err, checkpoint.ErrUnavailable)
		wantNoPassword(t, err, db.pool.Config().ConnConfig.Password)
	}
	wantErr(t, dropped.Write(ctx, record(1)), checkpoint.ErrFenced)
	await(t, changes)

	server.Start()
	wantErr(t, kept.Write(ctx, record(1)), checkpoint.ErrOutOfOrder) // it survived the crash
	must(t, kept.Write(ctx, record(2)))
	hold(t, db, "new", plain)
	other := mustOpen(t, server.Addr)
	wantErr(t, claimErr(t, other, "kept"), checkpoint.ErrClaimed)
	hold(t, other, "dropped", plain)

	deaf := errors.New("it is not listening")
	until(t, deaf, func() error {
		if value[bool](t, other, `SELECT EXISTS (SELECT FROM deepgraph_watchers)`) {
			return nil
		}
		return deaf
	})
	changes = db.Watch(ctx, "later")
	must(t, submit(ctx, other, "later", "r"))
	await(t, changes)
}
