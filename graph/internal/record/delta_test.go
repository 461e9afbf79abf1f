package record_test

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/delta"
)

// version returns the JSON of a long text that ends with a name.
func version(name string) []byte { return []byte(`"` + strings.Repeat("x", 300) + name + `"`) }

// change returns the delta between two versions of the channel "v".
func change(from, to string) channel.Change {
	return channel.Change{Channel: "v", Kind: channel.Value, Verb: channel.Set, Delta: true, Data: delta.Make(version(from), version(to))}
}

// edits is a thread with a delta in each place that may have one.
func edits() []record.Record {
	whole := channel.Change{Channel: "v", Kind: channel.Value, Verb: channel.Set, Data: version("a")}
	shared := change("abcde", "abcdef")
	shared.Up = true
	two := []record.Target{{Node: "a"}, {Node: "b"}}
	return []record.Record{
		&record.Commit{Full: true, Changes: []channel.Change{whole}, Next: two},
		&record.Task{At: 1, Status: record.Done, Writes: []channel.Change{change("a", "a-")}},
		&record.Task{At: 1, Index: 1, Status: record.Done, Writes: []channel.Change{change("a", "ab"), change("ab", "abc")}},
		&record.Commit{Parent: 1, Merged: []uint64{2, 3}, Next: two},
		&record.Commit{Parent: 4, Changes: []channel.Change{change("abc", "abcd")}, Next: two},
		&record.Commit{Full: true, Base: &record.Base{At: 5}, Changes: []channel.Change{change("abcd", "abcde")}},
		&record.Commit{Parent: 6, Changes: []channel.Change{shared}},
	}
}

func encodeEdits(records []record.Record) (all []checkpoint.Record) {
	for i, r := range records {
		log := record.RootLog
		if i >= 5 {
			log = childLog
		}
		all = append(all, record.Encode(log, uint64(i+1), r))
	}
	return all
}

func encodedEdits() []checkpoint.Record { return encodeEdits(edits()) }

// loadEdits returns the value at the end of [edits], which depends on all of it.
func loadEdits(t *testing.T, records []record.Record) (value, handback []byte, err error) {
	at, err := threadOf(t, encodeEdits(records)).Load(t.Context(), childLog, 0)
	if err != nil {
		return nil, nil, err
	}
	value, err = at.State.Values["v"].MarshalJSON()
	return value, at.State.Handback[0].Data, err
}

// If this fails, stored threads no longer load.
func TestDeltaIsStable(t *testing.T) {
	const want = "0243060000000000000001017601010300187dcfc9e6e50400026603b20200000000000000000000e473a20e"
	if got := hex.EncodeToString(encodedEdits()[6].Data); got != want {
		t.Errorf("the record is now %s", got)
	}
	value, handback, err := loadEdits(t, edits())
	if want := version("abcdef"); err != nil || !slices.Equal(value, want) || !slices.Equal(handback, want) {
		t.Errorf("got %s, %s and error %v", value, handback, err)
	}
}

// The records' own checksums hold here, as after a fault in the writer.
func TestDamagedDeltaNeverGivesAWrongValue(t *testing.T) {
	records := edits()
	refused := 0
	for _, r := range records {
		var changes []channel.Change
		switch r := r.(type) {
		case *record.Commit:
			changes = r.Changes
		case *record.Task:
			changes = r.Writes
		}
		for _, c := range changes {
			for bit := range 8 * len(c.Data) {
				c.Data[bit/8] ^= 1 << (bit % 8)
				value, _, err := loadEdits(t, records)
				c.Data[bit/8] ^= 1 << (bit % 8)
				switch {
				case errors.Is(err, checkpoint.ErrCorrupt):
					refused++
				case err != nil || !slices.Equal(value, version("abcdef")):
					t.Fatalf("got %s and error %v", value, err)
				}
			}
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestDeltaWithNoBase(t *testing.T) {
	records := edits()
	records[0].(*record.Commit).Changes = nil
	if _, _, err := loadEdits(t, records); !errors.Is(err, checkpoint.ErrCorrupt) {
		t.Errorf("got error %v", err)
	}
}

func TestDeltaOutOfPlace(t *testing.T) {
	changes := []channel.Change{change("a", "ab")}
	for _, r := range []record.Record{
		&record.Commit{Handback: changes},
		&record.Commit{Next: []record.Target{{Node: "a", Args: changes}}},
		&record.Task{Writes: []channel.Change{{Channel: "l", Kind: channel.List, Verb: channel.Put, Delta: true}}},
		&record.Task{Writes: []channel.Change{{Channel: "m", Kind: channel.Map, Verb: channel.Delete, Delta: true}}},
	} {
		if _, err := record.Decode(record.Encode(record.RootLog, 1, r)); !errors.Is(err, checkpoint.ErrCorrupt) {
			t.Errorf("%+v gave error %v", r, err)
		}
	}
}
