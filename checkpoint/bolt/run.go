package bolt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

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

// A slot is the part of a run's keys that orders it, both within its thread and
// in the index of stages.
type slot struct {
	stage checkpoint.Stage
	seq   uint64
}

const slotSize = 9

// parked is the stage in the slot of a parked run, which callers see as Open. It
// lists those runs apart, so that the others can be found without passing them.
const parked = 0x80 | checkpoint.Open

// slotStages has every stage that a slot can have.
var slotStages = []checkpoint.Stage{checkpoint.Open, parked, checkpoint.Ended, checkpoint.Closed}

// slotStage returns the stage in r's slot.
func slotStage(r checkpoint.Run) checkpoint.Stage {
	if r.Stage == checkpoint.Open && r.Parked {
		return parked
	}
	return r.Stage
}

// run returns what the slot says of a thread's run.
func (s slot) run(thread string) checkpoint.Run {
	if s.stage == parked {
		return checkpoint.Run{Thread: thread, Seq: s.seq, Stage: checkpoint.Open, Parked: true}
	}
	return checkpoint.Run{Thread: thread, Seq: s.seq, Stage: s.stage}
}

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

// A runTable is one thread's runs, within a transaction. Each run has three
// entries: the run itself under its slot, its slot under its id (the name
// entry), and a key in the index of stages. The backlog counts the open runs in
// that index that are not parked.
type runTable struct {
	tx     *bbolt.Tx
	thread string
}

// bucket returns the bucket for runs of a stage. Open runs lie beside their
// thread's head, so that replacing one dirties no other page. The others are
// kept elsewhere, so that heads stay close together.
func (t runTable) bucket(stage checkpoint.Stage) *bbolt.Bucket {
	if stage == checkpoint.Open || stage == parked {
		return t.tx.Bucket(bucketThreads)
	}
	return t.tx.Bucket(bucketRuns)
}

func (t runTable) prefix() []byte           { return threadKey(t.thread, kindRun, "") }
func (t runTable) key(at slot) []byte       { return at.append(t.prefix()) }
func (t runTable) nameKey(id string) []byte { return threadKey(t.thread, kindName, id) }
func (t runTable) stageKey(at slot) []byte  { return append(at.append(nil), t.thread...) }

// find returns the slot of the run with the given id.
func (t runTable) find(id string) (slot, error) {
	body, err := get(t.tx.Bucket(bucketRuns), t.nameKey(id), "its name")
	if err == nil && body == nil {
		err = checkpoint.ErrNotFound
	}
	return parseSlot(body), err
}

// load returns a run. If that is damaged, it returns all but its data with the error.
func (t runTable) load(at slot) (checkpoint.Run, error) {
	key := t.key(at)
	r, err := t.decode(key, t.bucket(at.stage).Get(key))
	if err == nil {
		return r, nil
	}
	r = at.run(t.thread)
	prefix := t.nameKey("")
	names, _ := scan(t.tx.Bucket(bucketRuns), prefix)
	for _, e := range names {
		if body, ok := unseal(e.key, e.value); ok && parseSlot(body) == at {
			r.ID = string(e.key[len(prefix):])
		}
	}
	return r, err
}

func (t runTable) decode(key, v []byte) (checkpoint.Run, error) {
	body, ok := unseal(key, v)
	d := decoder{rest: body}
	id := d.field()
	if !ok || d.bad || len(key) < slotSize {
		return checkpoint.Run{}, corrupt("a run is missing or fails its checksum")
	}
	r := parseSlot(key[len(key)-slotSize:]).run(t.thread)
	r.ID = string(id)
	r.Data = append([]byte(nil), d.rest...)
	return r, nil
}

// open returns the open runs, by ascending Seq. One that is damaged has no data.
func (t runTable) open() ([]checkpoint.Run, error) {
	runs, err := t.scanRuns(checkpoint.Open)
	if err != nil {
		runs, err = t.openByName()
	}
	// The keys of parked runs come after the others.
	slices.SortFunc(runs, func(a, b checkpoint.Run) int { return cmp.Compare(a.Seq, b.Seq) })
	return runs, err
}

// openByName finds the open runs by their name entries, for when their own are damaged.
func (t runTable) openByName() ([]checkpoint.Run, error) {
	names, intact := scan(t.tx.Bucket(bucketRuns), t.nameKey(""))
	var runs []checkpoint.Run
	for _, e := range names {
		body, ok := unseal(e.key, e.value)
		intact = intact && ok
		at := parseSlot(body)
		if at.stage != checkpoint.Open && at.stage != parked {
			continue
		}
		r, _ := t.load(at) // A damaged one has no data.
		runs = append(runs, r)
	}
	if !intact {
		return nil, corrupt("its runs cannot be listed; %s", salvage)
	}
	return runs, nil
}

// locate is like find, but searches the runs themselves if the name entry is damaged.
func (t runTable) locate(id string) (slot, error) {
	at, err := t.find(id)
	if !errors.Is(err, checkpoint.ErrCorrupt) {
		return at, err
	}
	for _, stage := range []checkpoint.Stage{checkpoint.Open, checkpoint.Closed} {
		runs, err := t.scanRuns(stage)
		if err != nil {
			return slot{}, err
		}
		i := slices.IndexFunc(runs, func(r checkpoint.Run) bool { return r.ID == id })
		if i >= 0 {
			return slot{slotStage(runs[i]), runs[i].Seq}, nil
		}
	}
	return slot{}, checkpoint.ErrNotFound
}

// scanRuns returns the runs in the bucket of the given stage.
func (t runTable) scanRuns(stage checkpoint.Stage) ([]checkpoint.Run, error) {
	entries, intact := scan(t.bucket(stage), t.prefix())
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

// put adds r if its Seq is zero, and otherwise replaces the run with its id and Seq.
func (t runTable) put(r checkpoint.Run) error {
	if r.Stage < checkpoint.Open || r.Stage > checkpoint.Closed {
		return fmt.Errorf("there is no stage %d", r.Stage)
	}
	stage := slotStage(r)
	if stage == parked {
		if err := upgradeFormat(t.tx); err != nil {
			return err
		}
	}
	was, err := t.locate(r.ID)
	switch {
	case err != nil && !errors.Is(err, checkpoint.ErrNotFound):
		return err
	case r.Seq == 0 && err == nil:
		err = checkpoint.ErrExists
	case r.Seq == 0:
		r.Seq, err = counter(t.tx, keyLastRun, +1)
	case r.Seq != was.seq:
		err = checkpoint.ErrNotFound
	case stage != was.stage:
		err = t.clearSlot(was)
	}
	if err != nil {
		return err
	}

	at := slot{stage, r.Seq}
	if at != was {
		if err := put(t.tx.Bucket(bucketRuns), t.nameKey(r.ID), at.append(nil)); err != nil {
			return err
		}
		if err := t.index(at); err != nil {
			return err
		}
	}
	v := newValue(2 + len(r.ID) + len(r.Data))
	v = appendField(v, r.ID)
	v = append(v, r.Data...)
	return putValue(t.bucket(r.Stage), t.key(at), v)
}

func (t runTable) remove(id string) error {
	at, err := t.locate(id)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound):
		return nil
	case err != nil:
		return err
	}
	return errors.Join(t.clearSlot(at), t.tx.Bucket(bucketRuns).Delete(t.nameKey(id)))
}

// clearSlot deletes the run in a slot and its key in the index, but not its name entry.
func (t runTable) clearSlot(at slot) error {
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

// removeAll deletes the thread's runs, even if they are damaged.
func (t runTable) removeAll() (err error) {
	var slots []slot
	sure := true
	drop := func(b *bbolt.Bucket, kind byte) {
		prefix := threadKey(t.thread, kind, "")
		entries, intact := scan(b, prefix)
		sure = sure && intact
		for _, e := range entries {
			err = errors.Join(err, b.Delete(e.key))
			if kind == kindRun {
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

// indexed finds the thread's slots by searching the whole index of stages. It is
// for when the thread's own keys are damaged.
func (t runTable) indexed() (slots []slot) {
	c := t.tx.Bucket(bucketStages).Cursor()
	for k, v := c.First(); k != nil; k, v = c.Next() {
		if at := parseSlot(k); keyIntact(k, v) && bytes.Equal(k, t.stageKey(at)) {
			slots = append(slots, at)
		}
	}
	return slots
}
