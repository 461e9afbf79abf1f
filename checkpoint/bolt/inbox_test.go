package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func letter(key string, size int) checkpoint.Message {
	return checkpoint.Message{Thread: "t", Key: key, To: "task", Sent: noon, Due: noon, Data: noise(1, size)}
}

func posting(messages ...checkpoint.Message) checkpoint.Batch {
	return checkpoint.Batch{Post: messages}
}

// collect returns the messages that are intact, and the errors among them.
func collect(listing iter.Seq2[checkpoint.Message, error]) (messages []checkpoint.Message, errs error) {
	for m, err := range listing {
		errs = errors.Join(errs, err)
		if err == nil {
			messages = append(messages, m)
		}
	}
	return messages, errs
}

func wantMessages(t *testing.T, listing iter.Seq2[checkpoint.Message, error], want ...checkpoint.Message) {
	t.Helper()
	got, err := collect(listing)
	check(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %d messages, which are not the %d that are wanted", len(got), len(want))
	}
}

func amendInbox(db *DB, thread string, keys []string, a checkpoint.Amendment) error {
	return db.AmendInbox(ctx, thread, keys, func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error) { return a, nil })
}

func storedVersion(t *testing.T, db *DB) (version uint64) {
	check(t, db.view(func(tx *bbolt.Tx) error {
		body, err := get(tx.Bucket(bucketFormat), keyVersion, "the version")
		version, _ = binary.Uvarint(body)
		return err
	}))
	return version
}

// inboxEntries counts the entries in the buckets of format 2.
func inboxEntries(t *testing.T, db *DB) (n int) {
	check(t, db.view(func(tx *bbolt.Tx) error {
		for _, name := range format2Buckets {
			n += tx.Bucket(name).Stats().KeyN
		}
		return nil
	}))
	return n
}

func TestFirstFormatGainsAnInbox(t *testing.T) {
	for name, a := range map[string]checkpoint.Amendment{
		"message":    {Batch: posting(letter("a", 3*chunkSize))},
		"parked run": {Put: []checkpoint.Run{{ID: "a", Stage: checkpoint.Open, Parked: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			db := open(t, tempPath(t))
			write(t, db, "t", checkpoint.Batch{Delete: true, Drop: []string{"a"}, Append: appending(1, 5, 10).Append})
			check(t, db.Close())

			db, err := OpenReadOnly(db.path)
			check(t, err)
			wantMessages(t, db.Messages(ctx, "t", ""))
			wantMessages(t, db.Due(ctx))
			_, err = db.Message(ctx, "t", "a")
			wantErr(t, err, checkpoint.ErrNotFound)
			wantErr(t, amendInbox(db, "t", nil, a), checkpoint.ErrReadOnly)
			before := storedVersion(t, db)
			check(t, db.Close())

			db = open(t, db.path)
			check(t, amendInbox(db, "t", []string{"a"}, a))
			check(t, db.Close())
			check(t, Compact(db.path))
			db = open(t, db.path)
			wantRecords(t, db, "t", 5)
			wantMessages(t, db.Messages(ctx, "t", "task"), a.Batch.Post...)
			if after := storedVersion(t, db); before != 1 || after != 2 {
				t.Errorf("the format went from %d to %d, want from 1 to 2", before, after)
			}

			check(t, db.update(func(tx *bbolt.Tx) error { return tx.DeleteBucket(bucketInbox) }))
			check(t, db.Close())
			_, err = Open(db.path)
			wantErr(t, err, checkpoint.ErrCorrupt)
		})
	}
}

// Each way to be rid of a message removes all of it, damaged or not.
func TestRemovingAMessage(t *testing.T) {
	in := inbox{thread: "t"}
	large := letter("a", 3*chunkSize)
	for damage, c := range map[string]struct {
		bucket, key []byte
		at          int
	}{
		"nothing": {},
		"entry":   {bucketInbox, in.key("a"), sealSize + 7},
		"key":     {bucketInbox, in.key("a"), 0},
		"chunk":   {bucketPayloads, in.payloadKey("a", 1), -1},
		"address": {bucketInbox, in.addressKey(large), 0},
		"due":     {bucketDue, in.dueKey(large), 0},
	} {
		for remedy, b := range map[string]checkpoint.Batch{
			"drop":    {Drop: []string{"a"}},
			"delete":  {Delete: true},
			"replace": posting(checkpoint.Message{Key: "a"}),
		} {
			t.Run(damage+"/"+remedy, func(t *testing.T) {
				db := openUnsynced(t, tempPath(t))
				write(t, db, "u", posting(large))
				others := inboxEntries(t, db)
				write(t, db, "t", posting(large))
				if c.bucket != nil {
					flip(t, db, c.bucket, c.key, c.at)
					_, messagesErr := collect(db.Messages(ctx, "t", "task"))
					due, dueErr := collect(db.Due(ctx))
					wantErr(t, errors.Join(messagesErr, dueErr), checkpoint.ErrCorrupt)
					if len(due) == 0 || due[len(due)-1].Thread != "u" {
						t.Errorf("Due stopped at the damage, with %v", due)
					}
				}
				if c.bucket != nil && !bytes.Equal(c.bucket, bucketDue) {
					wantErr(t, amendInbox(db, "t", []string{"a"}, checkpoint.Amendment{}), checkpoint.ErrCorrupt)
				}
				write(t, db, "t", b)
				if left := inboxEntries(t, db) - others; left != len(b.Post) {
					t.Errorf("%d entries are left, want %d", left, len(b.Post))
				}
			})
		}
	}
}

func TestLargeMessageIsWrittenOnce(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	const size = 4 << 20
	write(t, db, "t", posting(letter("a", size)))
	if used := bytesInUse(t, db); used > size+size/20 {
		t.Errorf("a message of %d bytes takes %d", size, used)
	}
	pages, _ := work(db, func() { write(t, db, "t", posting(letter("b", 100))) })
	if pages > 5 {
		t.Errorf("the message after a large one dirties %d pages", pages)
	}
}

// addSleepers adds threads that each have a parked run and a message with a due time.
func addSleepers(t testing.TB, db *DB, threads int) {
	for first := 0; first < threads; first += 1000 {
		check(t, db.update(func(tx *bbolt.Tx) (err error) {
			for i := first; i < min(first+1000, threads) && err == nil; i++ {
				m := letter("sleep", 50)
				m.Due = noon.Add(time.Duration(i%10) * time.Hour)
				run := checkpoint.Run{ID: "run", Stage: checkpoint.Open, Parked: true, Data: headData}
				err = applyAmendment(tx, fmt.Sprintf("%08d", i), checkpoint.Amendment{Batch: posting(m), Put: []checkpoint.Run{run}}, false)
			}
			return err
		}))
	}
}

// fire unparks a sleeper's run and clears its message's due time, and then drops the message.
func fire(db *DB, due checkpoint.Message) error {
	err := db.AmendInbox(ctx, due.Thread, []string{due.Key}, func(a checkpoint.Agenda, in checkpoint.Inbox) (checkpoint.Amendment, error) {
		m := in.Found[due.Key]
		m.Due = time.Time{}
		a.Open[0].Parked = false
		return checkpoint.Amendment{Batch: posting(m), Put: a.Open}, nil
	})
	if err != nil {
		return err
	}
	return amendInbox(db, due.Thread, nil, checkpoint.Amendment{Batch: checkpoint.Batch{Drop: []string{due.Key}}})
}

func BenchmarkSleepers(b *testing.B) {
	db := open(b, tempPath(b))
	addSleepers(b, db, 100_000)
	b.Run("first due", func(b *testing.B) {
		for b.Loop() {
			for _, err := range db.Due(ctx) {
				check(b, err)
				break
			}
		}
	})
	b.Run("empty inbox", func(b *testing.B) {
		for b.Loop() {
			_, err := collect(db.Messages(ctx, "00000500x", "task"))
			check(b, err)
		}
	})
	b.Run("fire 10,000", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			db := open(b, tempPath(b))
			addSleepers(b, db, 100_000)
			check(b, db.checkPages())
			b.StartTimer()
			due, err := collect(db.Due(ctx))
			check(b, err)
			var next atomic.Int64
			var wg sync.WaitGroup
			for range 64 {
				wg.Go(func() {
					for i := next.Add(1); i <= 10_000; i = next.Add(1) {
						if err := fire(db, due[i-1]); err != nil {
							b.Error(err)
						}
					}
				})
			}
			wg.Wait()
		}
	})
}
