package graph_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
)

var sound = graph.Options{Thread: "sound"}

// A file holds the threads "t" and "sound", each paused after running a, b and c.
type file struct {
	plan
	path string
	db   *bolt.DB
	g    *graph.Graph
}

func newFile(t *testing.T, path string) *file {
	f := &file{plan: newPlan(t), path: path}
	for _, name := range []string{"a", "b", "c"} {
		f.does(name, func(t *graph.Task) { sign(t); shelf.Put(t, name, t.Thread()+" wrote "+name) })
	}
	f.does("ask", func(t *graph.Task) {
		answer, _ := query.Ask(t, "the question of "+t.Thread())
		trail.Append(t, "ask="+answer)
	})
	f.chain("a", "b", "c", "ask")
	f.reopen(bolt.Open)
	invoke(t, f.g, graph.Input{})
	invoke(t, f.g, graph.Input{}, sound)
	return f
}

func tempFile(t *testing.T) string { return filepath.Join(t.TempDir(), "runs.db") }

func (f *file) reopen(open func(string) (*bolt.DB, error)) {
	if f.db != nil {
		noError(f.t, f.db.Close())
	}
	db, err := open(f.path)
	noError(f.t, err)
	f.t.Cleanup(func() { noError(f.t, db.Close()) })
	f.db, f.g = db, f.on(db)
}

// flip changes one bit of each copy of text in the file.
func (f *file) flip(text string) {
	noError(f.t, f.db.Close())
	data, err := os.ReadFile(f.path)
	noError(f.t, err)
	flipped := []byte(text)
	flipped[0] ^= 1
	equal(f.t, bytes.Contains(data, []byte(text)), true)
	noError(f.t, os.WriteFile(f.path, bytes.ReplaceAll(data, []byte(text), flipped), 0o600))
	f.reopen(bolt.Open)
}

// rewrite changes the record that holds text, in a way that the saver cannot notice.
func (f *file) rewrite(text string, change func(*checkpoint.Record)) {
	b := checkpoint.Batch{Truncate: map[string]uint64{"": 0}}
	for r, err := range f.db.Read(f.t.Context(), "t", "", 0) {
		noError(f.t, err)
		if bytes.Contains(r.Data, []byte(text)) {
			change(&r)
		}
		b.Append = slices.Insert(b.Append, 0, r)
	}
	claim, err := f.db.Claim(f.t.Context(), "t", checkpoint.Token{})
	noError(f.t, err)
	noError(f.t, errors.Join(claim.Write(f.t.Context(), b), claim.Release(f.t.Context())))
}

// resealed returns a change that flips bits of one byte and mends the checksum.
func resealed(at int, bits byte) func(*checkpoint.Record) {
	return func(r *checkpoint.Record) {
		r.Data[at] ^= bits
		body := r.Data[:len(r.Data)-4]
		sum := crc32.Checksum(binary.LittleEndian.AppendUint64(slices.Clone(body), r.Seq), crc32.MakeTable(crc32.Castagnoli))
		r.Data = binary.LittleEndian.AppendUint32(body, sum)
	}
}

func TestDamagedRecord(t *testing.T) {
	rewriting := func(change func(*checkpoint.Record)) func(*file, string) {
		return func(f *file, text string) { f.rewrite(text, change) }
	}
	for name, c := range map[string]struct {
		damage func(*file, string)
		want   error
	}{
		"flipped on disk": {(*file).flip, checkpoint.ErrCorrupt},
		"flipped before":  {rewriting(func(r *checkpoint.Record) { r.Data[9] ^= 1 }), checkpoint.ErrCorrupt},
		"truncated":       {rewriting(func(r *checkpoint.Record) { r.Data = r.Data[:len(r.Data)/2] }), checkpoint.ErrCorrupt},
		"mistyped":        {rewriting(resealed(1, 'C'^'T')), checkpoint.ErrCorrupt},
		"newer format":    {rewriting(resealed(0, 0x80)), checkpoint.ErrNewerFormat},
	} {
		// The damage is in an old checkpoint, in the newest, or in its question.
		for text, intact := range map[string]int{"t wrote b": 2, "t wrote c": 3, "the question of t": 4} {
			t.Run(name+"/"+text, func(t *testing.T) {
				f := newFile(t, tempFile(t))
				early := before(t, f.g, "b")
				c.damage(f, text)

				_, err := f.g.State(t.Context(), onThread)
				wantError(t, err, c.want, `"t"`)
				fails(t, f.g, graph.Resume(), c.want)
				fails(t, f.g, graph.Input{}, c.want)
				wantError(t, archiveOf(f.g).Prune(t.Context(), "t", 1), c.want)
				readable := 0
				for _, err := range f.g.History(t.Context(), onThread) {
					if err == nil {
						readable++
					} else {
						wantError(t, err, c.want)
					}
				}
				equal(t, readable, intact)
				equal(t, invoke(t, f.g, answering(stateOf(t, f.g, sound), "x"), sound).Status, checkpoint.Done)

				wantTrail(t, stateOf(t, f.g, early), "a")
				paused := invoke(t, f.g, graph.Replay(), early)
				wantTrail(t, invoke(t, f.g, answering(paused, "x")), "a b c ask=x")
				noError(t, archiveOf(f.g).Prune(t.Context(), "t", 1))
				equal(t, len(historyOf(t, f.g)), 1)
			})
		}
	}
}

func TestDamagedChild(t *testing.T) {
	f := newFile(t, tempFile(t))
	f.plan = f.nested(1)
	f.reopen(bolt.Open)
	noError(t, archiveOf(f.g).Delete(t.Context(), "t"))
	paused := invoke(t, f.g, graph.Input{})
	f.flip("t wrote b")
	fails(t, f.g, answering(paused, "x"), checkpoint.ErrCorrupt)
	wantTrail(t, invoke(t, f.g, answering(invoke(t, f.g, graph.Replay(), paused.At()), "x")), "a b c ask=x")
}

func TestReadOnlyFile(t *testing.T) {
	f := newFile(t, tempFile(t))
	noError(t, os.Chmod(f.path, 0o400))
	f.reopen(bolt.OpenReadOnly)
	paused := stateOf(t, f.g)
	equal(t, len(historyOf(t, f.g)), 4)
	fails(t, f.g, answering(paused, "x"), checkpoint.ErrReadOnly)
	_, err := f.g.Update(t.Context(), onThread)
	wantError(t, err, checkpoint.ErrReadOnly)
	wantError(t, archiveOf(f.g).Delete(t.Context(), "t"), checkpoint.ErrReadOnly)
	f.wantRan("a:2 ask:2 b:2 c:2")

	noError(t, os.Chmod(f.path, 0o600))
	f.reopen(bolt.Open)
	wantTrail(t, invoke(t, f.g, answering(paused, "x")), "a b c ask=x")
}
