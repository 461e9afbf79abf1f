package bolt

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"
	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/checkpointtest"
)

var ctx = context.Background()

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "runs.db") }

func open(t testing.TB, path string) *DB {
	t.Helper()
	db, err := Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

// openUnsynced is for tests that count, and need not wait for the disk.
func openUnsynced(t testing.TB, path string) *DB {
	db := open(t, path)
	db.bolt.NoSync, db.bolt.NoGrowSync = true, true
	return db
}

func hold(t testing.TB, db *DB, id string) checkpoint.Claim {
	t.Helper()
	c, err := db.Claim(ctx, id, checkpoint.Token{})
	check(t, err)
	return c
}

func write(t testing.TB, db *DB, id string, b checkpoint.Batch) {
	t.Helper()
	c := hold(t, db, id)
	check(t, errors.Join(c.Write(ctx, b), c.Release(ctx)))
}

func noise(seed uint64, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}

// appending returns a batch of n records of noise, from Seq first.
func appending(first uint64, n, size int) checkpoint.Batch {
	var b checkpoint.Batch
	for seq := first; len(b.Append) < n; seq++ {
		b.Append = append(b.Append, checkpoint.Record{Seq: seq, Data: noise(seq, size)})
	}
	return b
}

// readAll counts the records of a log made by appending, and checks their data.
func readAll(t testing.TB, db *DB, id string, upTo uint64) (n int, err error) {
	t.Helper()
	for r, err := range db.Read(ctx, id, "", upTo) {
		if err != nil {
			return n, err
		}
		n++
		if !bytes.Equal(r.Data, noise(r.Seq, len(r.Data))) {
			t.Fatalf("record %d of %q has the wrong data", r.Seq, id)
		}
	}
	return n, nil
}

func wantRecords(t testing.TB, db *DB, id string, want int) {
	t.Helper()
	if n, err := readAll(t, db, id, 0); n != want || err != nil {
		t.Fatalf("read %d records of %q and error %v, want %d", n, id, err, want)
	}
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	check(t, err)
	return b
}

func wantPrivate(t testing.TB, path string) {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	if runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Fatalf("mode is %v, want 0600", info.Mode())
	}
}

// flip changes one byte of a stored value, counting from its end if at < 0.
func flip(t testing.TB, db *DB, bucket, key []byte, at int) {
	t.Helper()
	check(t, db.update(func(tx *bbolt.Tx) error {
		v := bytes.Clone(tx.Bucket(bucket).Get(key))
		v[(at+len(v))%len(v)] ^= 1
		return tx.Bucket(bucket).Put(key, v)
	}))
}

func TestContract(t *testing.T) {
	checked := func(t testing.TB, path string) checkpoint.Saver {
		db := open(t, path)
		t.Cleanup(func() {
			if db.checkUsable() == nil {
				check(t, db.survey(allPages).damage) // no false alarms, after any history
			}
		})
		return db
	}
	checkpointtest.Run(t, checkpointtest.Config{
		New: func(t testing.TB) checkpoint.Saver { return checked(t, tempPath(t)) },
		Reopen: func(t testing.TB, s checkpoint.Saver) checkpoint.Saver {
			check(t, s.(*DB).Close())
			return checked(t, s.(*DB).path)
		},
		DamageMessage: func(t testing.TB, s checkpoint.Saver, id, key string) {
			flip(t, s.(*DB), bucketInbox, inbox{thread: id}.key(key), -1)
		},
		DamageItem: func(t testing.TB, s checkpoint.Saver, at checkpoint.Address) {
			flip(t, s.(*DB), bucketItems, itemKey(at), -1)
		},
		CountItems: func(t testing.TB, s checkpoint.Saver) int { return entriesIn(t, s.(*DB), bucketItems) },
		Damage: func(t testing.TB, s checkpoint.Saver, id string) {
			flip(t, s.(*DB), bucketThreads, threadKey(id, kindHead, ""), -1)
		},
	})
}

func TestCreate(t *testing.T) {
	for name, prepare := range map[string]func(path string) error{
		"missing": func(string) error { return nil },
		"empty":   func(path string) error { return os.WriteFile(path, nil, 0o644) },
		"killed while being created": func(path string) error {
			db, err := bbolt.Open(path, 0o600, nil)
			check(t, err)
			return db.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			check(t, prepare(path))
			if _, err := OpenReadOnly(path); err == nil {
				t.Fatal("OpenReadOnly found a database")
			}
			write(t, open(t, path), "t", appending(1, 1, 10))
			wantPrivate(t, path)
		})
	}
	_, err := Open(filepath.Join(t.TempDir(), "missing", "runs.db"))
	wantErr(t, err, os.ErrNotExist)
	_, err = Open(t.TempDir())
	wantErr(t, err, ErrNotDatabase)
}

func TestRefusedFilesAreUntouched(t *testing.T) {
	content := func(b []byte) func(string) {
		return func(path string) { check(t, os.WriteFile(path, b, 0o600)) }
	}
	foreign := func(options *bbolt.Options) func(string) {
		return func(path string) {
			db, err := bbolt.Open(path, 0o600, options)
			check(t, err)
			check(t, db.Update(func(tx *bbolt.Tx) error {
				_, err := tx.CreateBucket(bucketThreads)
				return err
			}))
			check(t, db.Close())
		}
	}
	for name, c := range map[string]struct {
		make func(path string)
		want error
	}{
		"one byte":            {content([]byte("\n")), ErrNotDatabase},
		"one page":            {content(noise(1, 5000)), ErrNotDatabase},
		"noise":               {content(noise(1, 100_000)), ErrNotDatabase},
		"zeros":               {content(make([]byte, 100_000)), ErrNotDatabase},
		"other bbolt":         {foreign(nil), ErrNotDatabase},
		"with no free list":   {foreign(&bbolt.Options{NoFreelistSync: true}), ErrNotDatabase},
		"with different page": {foreign(&bbolt.Options{PageSize: 1024}), ErrNotDatabase},
		"newer": {func(path string) {
			db := open(t, path)
			check(t, db.update(func(tx *bbolt.Tx) error {
				return errors.Join(tx.DeleteBucket(bucketChunks), put(tx.Bucket(bucketFormat), keyVersion, []byte{formatVersion + 1}))
			}))
			check(t, db.Close())
		}, checkpoint.ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			c.make(path)
			before := readFile(t, path)
			_, err := OpenReadOnly(path)
			wantErr(t, err, c.want)
			wantErr(t, Compact(path), c.want)
			_, err = Open(path)
			wantErr(t, err, c.want)
			if !strings.Contains(err.Error(), path) {
				t.Errorf("error %q does not name the file", err)
			}
			if !bytes.Equal(readFile(t, path), before) {
				t.Error("the file changed")
			}
		})
	}
}

func TestReadOnly(t *testing.T) {
	path := tempPath(t)
	db := open(t, path)
	write(t, db, "t", appending(1, 3, 10))
	check(t, db.Close())
	check(t, os.Chmod(path, 0o400))

	_, err := Open(path)
	wantErr(t, err, checkpoint.ErrReadOnly)
	wantErr(t, Compact(path), checkpoint.ErrReadOnly)
	for range 2 { // readers share the file
		db, err := OpenReadOnly(path)
		check(t, err)
		t.Cleanup(func() { check(t, db.Close()) })
		wantRecords(t, db, "t", 3)
		_, err = db.Claim(ctx, "t", checkpoint.Token{})
		wantErr(t, err, checkpoint.ErrReadOnly)
		wantErr(t, publish(db, "t"), checkpoint.ErrReadOnly)
	}
}

func TestLockWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		holder, began := open(t, path), time.Now()
		_, err := Open(path)
		wantErr(t, err, ErrLocked)
		if time.Since(began) > time.Second {
			t.Errorf("Open waited %v on the test's clock", time.Since(began))
		}
		if runtime.GOOS == "windows" {
			return // an open file cannot be replaced
		}

		// The file is replaced, as by Compact, while another waits for it.
		waiter := make(chan error)
		go func() {
			_, err := lock(path, false)
			waiter <- err
		}()
		synctest.Wait()
		check(t, holder.copyTo(path+".new"))
		check(t, errors.Join(holder.replace(path+".new"), holder.Close()))
		wantErr(t, <-waiter, ErrLocked)
	})
}

func TestClosed(t *testing.T) {
	db := open(t, tempPath(t))
	c := hold(t, db, "t")
	check(t, db.Close())
	_, claimErr := db.Claim(ctx, "u", checkpoint.Token{})
	_, threadErr := db.Thread(ctx, "t")
	_, logsErr := db.Logs(ctx, "t")
	_, readErr := readAll(t, db, "t", 0)
	_, listErr := listAll(db, checkpoint.Query{})
	_, runErr := db.Run(ctx, "t", "0")
	_, runsErr := listRuns(db, checkpoint.RunQuery{})
	_, backlogErr := db.Backlog(ctx)
	for _, err := range []error{runErr, runsErr, backlogErr, publish(db, "t")} {
		wantErr(t, err, ErrClosed)
	}
	for _, err := range []error{claimErr, threadErr, logsErr, readErr, listErr, c.Write(ctx, checkpoint.Batch{}), c.Write(ctx, appending(1, 1, 1))} {
		wantErr(t, err, ErrClosed)
	}
	check(t, c.Release(ctx))
}

func listAll(db *DB, q checkpoint.Query) (heads []checkpoint.Thread, errs error) {
	for t, err := range db.Threads(ctx, q) {
		errs = errors.Join(errs, err)
		if err == nil {
			heads = append(heads, t)
		}
	}
	return heads, errs
}

func listRuns(db *DB, q checkpoint.RunQuery) (runs []checkpoint.Run, _ error) {
	for r, err := range db.Runs(ctx, q) {
		if err != nil {
			return runs, err
		}
		runs = append(runs, r)
	}
	return runs, nil
}

func TestCompact(t *testing.T) {
	path := tempPath(t)
	wantErr(t, Compact(path), os.ErrNotExist)
	db := open(t, path)
	write(t, db, "kept", appending(1, 3, 40_000))
	write(t, db, "gone", appending(1, 50, 40_000))
	write(t, db, "gone", checkpoint.Batch{Delete: true})
	_, err := db.Claim(ctx, "gone", checkpoint.Token{Generation: 5})
	check(t, err)
	queue := []byte("later") // a bucket from a later release
	check(t, db.update(func(tx *bbolt.Tx) error {
		b, err := tx.CreateBucket(queue)
		return errors.Join(err, put(b, queue, queue))
	}))
	check(t, db.Close())

	check(t, os.WriteFile(path+".compacting", []byte("left by a crash"), 0o644))
	name := path
	if link := path + ".link"; os.Symlink(path, link) == nil { // Windows may not allow it
		name = link
	}
	check(t, Compact(name))
	wantPrivate(t, path)
	if size := len(readFile(t, path)); size > 150_000+12*db.pageSize {
		t.Errorf("120,000 bytes of records take %d", size)
	}
	_, err = os.Stat(path + ".compacting")
	wantErr(t, err, os.ErrNotExist)

	db = open(t, path)
	write(t, db, "kept", appending(4, 1, 10))
	wantRecords(t, db, "kept", 4)
	_, err = db.Claim(ctx, "gone", checkpoint.Token{Generation: 5})
	wantErr(t, err, checkpoint.ErrFenced)
	check(t, db.view(func(tx *bbolt.Tx) error {
		if _, ok := unseal(queue, tx.Bucket(queue).Get(queue)); !ok {
			t.Error("the unknown bucket was lost")
		}
		return nil
	}))
}
