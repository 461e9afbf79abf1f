package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Run implements [checkpoint.RunSaver].
func (db *DB) Run(ctx context.Context, thread, id string) (checkpoint.Run, error) {
	var r checkpoint.Run
	if err := ctx.Err(); err != nil {
		return r, err
	}
	err := db.view(func(tx *bbolt.Tx) error {
		runs := runTable{tx, thread}
		at, err := runs.find(id)
		if err == nil {
			r, err = runs.load(at)
		}
		return err
	})
	if err != nil {
		return r, db.threadError(thread, runError(id, err))
	}
	return r, nil
}

// Backlog implements [checkpoint.RunSaver].
func (db *DB) Backlog(ctx context.Context) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	var n uint64
	err := db.view(func(tx *bbolt.Tx) (err error) {
		n, err = counter(tx, keyBacklog, 0)
		return err
	})
	return int(n), fileError(db.path, err)
}

func runError(id string, err error) error {
	return fmt.Errorf("run %q: %w", id, err)
}

// A slot is where a run is filed, in its thread and in the index of stages.
type slot struct {
	stage checkpoint.Stage
	seq   uint64
}

const slotSize = 9

func (s slot) append(b []byte) []byte {
	return binary.BigEndian.AppendUint64(append(b, byte(s.stage)), s.seq)
}

// parseSlot returns the slot that b starts with, or a zero one if b is short.
func parseSlot(b []byte) slot {
	if len(b) < slotSize {
		return slot{}
	}
	return slot{checkpoint.Stage(b[0]), binary.BigEndian.Uint64(b[1:])}
}

// A runTable is one thread's runs, within a transaction.
type runTable struct {
	tx     *bbolt.Tx
	thread string
}

// bucket keeps open runs beside their thread's head, so that replacing one
// dirties no other page. The rest would only push the heads apart.
func (t runTable) bucket(stage checkpoint.Stage) *bbolt.Bucket {
	if stage == checkpoint.Open {
		return t.tx.Bucket(bucketThreads)
	}
	return t.tx.Bucket(bucketRuns)
}

func (t runTable) prefix() []byte           { return threadKey(t.thread, kindRun, "") }
func (t runTable) key(at slot) []byte       { return at.append(t.prefix()) }
func (t runTable) nameKey(id string) []byte { return threadKey(t.thread, kindName, id) }
func (t runTable) stageKey(at slot) []byte  { return append(at.append(nil), t.thread...) }

func (t runTable) find(id string) (slot, error) {
	body, err := get(t.tx.Bucket(bucketRuns), t.nameKey(id), "its name")
	if err == nil && body == nil {
		err = checkpoint.ErrNotFound
	}
	return parseSlot(body), err
}

func (t runTable) load(at slot) (checkpoint.Run, error) {
	key := t.key(at)
	return t.decode(key, t.bucket(at.stage).Get(key))
}

func (t runTable) decode(key, v []byte) (checkpoint.Run, error) {
	body, ok := unseal(key, v)
	d := decoder{rest: body}
	id := d.field()
	if !ok || d.bad || len(key) < slotSize {
		return checkpoint.Run{}, corrupt("a run is missing or fails its checksum")
	}
	at := parseSlot(key[len(key)-slotSize:])
	return checkpoint.Run{Thread: t.thread, ID: string(id), Seq: at.seq, Stage: at.stage, Data: append([]byte(nil), d.rest...)}, nil
}

// open returns the open runs, by ascending Seq.
func (t runTable) open() ([]checkpoint.Run, error) {
	entries, intact := scan(t.bucket(checkpoint.Open), t.prefix())
	if !intact {
		return nil, corrupt("its runs cannot be listed")
	}
	var runs []checkpoint.Run
	for _, e := range entries {
		r, err := t.decode(e.key, e.value)
		if err != nil {
			return nil, err
		}
		runs = append(runs, r)
	}
	return runs, nil
}

func (t runTable) put(r checkpoint.Run) error {
	if r.Stage < checkpoint.Open || r.Stage > checkpoint.Closed {
		return fmt.Errorf("there is no stage %d", r.Stage)
	}
	was, err := t.find(r.ID)
	switch {
	case err != nil && !errors.Is(err, checkpoint.ErrNotFound):
	case r.Seq == 0 && err == nil:
		err = checkpoint.ErrExists
	case r.Seq == 0:
		r.Seq, err = counter(t.tx, keyLastRun, +1)
	case r.Seq != was.seq:
		err = checkpoint.ErrNotFound
	case r.Stage != was.stage:
		err = t.vacate(was)
	}
	at := slot{r.Stage, r.Seq}
	if err == nil && at != was {
		err = errors.Join(put(t.tx.Bucket(bucketRuns), t.nameKey(r.ID), at.append(nil)), t.index(at))
	}
	if err != nil {
		return err
	}
	return putBlank(t.bucket(r.Stage), t.key(at), append(appendField(blank(2+len(r.ID)+len(r.Data)), r.ID), r.Data...))
}

func (t runTable) remove(id string) error {
	at, err := t.find(id)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound):
		return nil
	case err != nil:
		return err
	}
	return errors.Join(t.vacate(at), t.tx.Bucket(bucketRuns).Delete(t.nameKey(id)))
}

// vacate leaves only the run's name.
func (t runTable) vacate(at slot) error {
	return errors.Join(t.unindex(at), t.bucket(at.stage).Delete(t.key(at)))
}

func (t runTable) index(at slot) (err error) {
	if at.stage == checkpoint.Open {
		_, err = counter(t.tx, keyBacklog, +1)
	}
	return errors.Join(err, put(t.tx.Bucket(bucketStages), t.stageKey(at), nil))
}

func (t runTable) unindex(at slot) (err error) {
	if at.stage == checkpoint.Open {
		_, err = counter(t.tx, keyBacklog, -1)
	}
	return errors.Join(err, t.tx.Bucket(bucketStages).Delete(t.stageKey(at)))
}

// removeAll works on damaged runs too, since that is how to be rid of them.
func (t runTable) removeAll() (err error) {
	var slots []slot
	sure := true
	drop := func(b *bbolt.Bucket, kind byte) {
		prefix := threadKey(t.thread, kind, "")
		entries, intact := scan(b, prefix)
		sure = sure && intact
		for _, e := range entries {
			if err = errors.Join(err, b.Delete(e.key)); kind == kindRun {
				slots = append(slots, parseSlot(e.key[len(prefix):]))
			}
		}
	}
	drop(t.bucket(checkpoint.Open), kindRun)
	drop(t.bucket(checkpoint.Closed), kindRun)
	drop(t.tx.Bucket(bucketRuns), kindName)
	if !sure {
		slots = t.indexed()
	}
	for _, at := range slots {
		err = errors.Join(err, t.unindex(at))
	}
	return err
}

// indexed searches the whole index of stages, for want of readable keys.
func (t runTable) indexed() (slots []slot) {
	c := t.tx.Bucket(bucketStages).Cursor()
	for k, v := c.First(); k != nil; k, v = c.Next() {
		if at := parseSlot(k); keyIntact(k, v) && bytes.Equal(k, t.stageKey(at)) {
			slots = append(slots, at)
		}
	}
	return slots
}
