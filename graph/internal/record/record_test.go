package record_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const childLog = "child"

// samples is a thread that uses every field. A record's Seq is its place, from 1.
func samples() []record.Record {
	long := []byte(`"` + string(bytes.Repeat([]byte("x"), 130)) + `"`)
	put := channel.Change{Channel: "l", Kind: channel.List, Verb: channel.Put, Data: long}
	shared := channel.Change{Channel: "m", Kind: channel.Map, Verb: channel.Put, Up: true, Key: "k", Data: []byte("1")}
	send := record.Target{Node: "b", Send: true, Args: []channel.Change{put, put}}
	return []record.Record{
		&record.Commit{Seq: 1, Full: true, Time: 1e15, Salt: 1 << 63, Changes: []channel.Change{put}, Next: []record.Target{{Node: "a"}}},
		&record.Task{Seq: 2, At: 1, Status: record.Done, Writes: []channel.Change{shared}, Next: []record.Target{send}, Exit: &record.Exit{}, Handled: true},
		&record.Commit{
			Seq: 3, Parent: 1, Step: 1, Source: record.Step, Break: true, Merged: []uint64{2}, Next: []record.Target{{Node: "c"}},
			Joins: []record.Join{{Node: "j", N: 1, Arrived: []string{"a"}}}, Deferred: []string{"d"},
		},
		&record.Task{Seq: 4, At: 3, Index: 1, Status: record.Paused, Error: "e", Open: []string{"id"}, Notes: []record.Note{
			{Kind: record.Question, Seq: 2, Key: "k", N: 1, ID: "id", Data: []byte("1"), Schema: []byte("true")},
			{Kind: record.Child, ID: childLog},
		}},
		&record.Commit{
			Seq: 5, Full: true, DropSends: true, Exit: &record.Exit{Targets: []record.Target{{Node: "c"}}}, Handback: []channel.Change{shared},
			Changes: []channel.Change{{Channel: "l", Kind: channel.List, Verb: channel.Inherit, Data: []byte("[0,1]")}},
			Base:    &record.Base{Log: record.RootLog, At: 3, Salt: 7, Index: 1, Graph: "g", Arguments: []string{"s"}},
		},
	}
}

func encoded() (all []checkpoint.Record) {
	for i, r := range samples() {
		all = append(all, record.Encode(record.RootLog, uint64(i+1), r))
	}
	all[4].Log = childLog
	return all
}

func TestRoundTrip(t *testing.T) {
	for i, stored := range encoded() {
		if got, err := record.Decode(stored); err != nil || !reflect.DeepEqual(got, samples()[i]) {
			t.Errorf("got %+v and error %v, want %+v", got, err, samples()[i])
		}
	}
}

func TestFormat1IsRead(t *testing.T) {
	for i, stored := range []string{
		"01430101010000010001020001016300000001016a01010161010164000000b248c88d",
		"0154030101016501026964020002016b010269640231087472756503000000056368696c64000000000000491f5173",
		"0143000000000000010001016c020600000a5b302c315d000100000101016300000100030701016701017301016d030201016b0231f8e97fbd",
	} {
		data, _ := hex.DecodeString(stored)
		got, err := record.Decode(checkpoint.Record{Seq: uint64(3 + i), Data: data})
		if want := samples()[2+i]; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v and error %v, want %+v", got, err, want)
		}
	}
}

// format2Samples has a record of each kind, with what format 1 did not have.
func format2Samples() []record.Record {
	later := []record.Field{{Tag: 9, Data: []byte("x")}}
	internal := channel.Change{Channel: "v", Kind: channel.Value, Access: channel.Internal, Verb: channel.Set, Data: []byte("1")}
	return []record.Record{
		&record.Commit{Seq: 2, Run: 1, Changes: []channel.Change{internal}, Base: &record.Base{At: 1, Carries: true}, Fields: later},
		&record.Task{Seq: 2, Notes: []record.Note{{Kind: record.Child, Digest: []byte("d"), Fields: later}}, Fields: later},
		&record.Run{Seq: 2, ID: 1, Data: []byte("{}"), Fields: later},
		&record.Decision{Seq: 2, Event: record.Answered, ID: "q", Time: 5, Namespace: "s", Node: "n", Key: "k", By: "b", Data: []byte("1"), Fields: later},
	}
}

// If this fails, stored threads no longer load: add a tagged field instead.
func TestFormatIsStable(t *testing.T) {
	want := []string{
		"024300000000000000000101760101000002310200000000000100010000000001000101090002785bbd7ace",
		"025400000000000103000000000000026401090002780000000001090002786f9ef5d5",
		"025201047b7d010900027805e105ae",
		"0244010171050173016e016b0162023101090002780e00862b",
	}
	for i, sample := range format2Samples() {
		stored := record.Encode(record.RootLog, 2, sample)
		if got := hex.EncodeToString(stored.Data); got != want[i] {
			t.Errorf("record %d is now %s", i, got)
		}
		got, err := record.Decode(stored)
		if err != nil || !reflect.DeepEqual(got, sample) {
			t.Errorf("got %+v and error %v, want %+v", got, err, sample)
		}
	}
}

func TestFieldThatMustBeUnderstood(t *testing.T) {
	required := []record.Field{{Tag: 9, Required: true}}
	for _, r := range []record.Record{
		&record.Commit{Fields: required},
		&record.Task{Notes: []record.Note{{Fields: required}}},
		&record.Run{Fields: required},
		&record.Decision{Fields: required},
	} {
		_, err := record.Decode(record.Encode(record.RootLog, 1, r))
		if !errors.Is(err, checkpoint.ErrNewerFormat) {
			t.Errorf("%T gave error %v", r, err)
		}
	}
}

func TestAnyDamageIsNoticed(t *testing.T) {
	for _, stored := range slices.Concat(encoded(), encodedEdits()) {
		damaged := []checkpoint.Record{{Seq: stored.Seq + 1, Data: stored.Data}}
		for i := range stored.Data {
			flipped := slices.Clone(stored.Data)
			flipped[i] ^= 1 << (i % 8)
			damaged = append(damaged, checkpoint.Record{Seq: stored.Seq, Data: flipped}, checkpoint.Record{Seq: stored.Seq, Data: stored.Data[:i]})
			if i < len(body(stored)) {
				damaged = append(damaged, sealed(stored, stored.Data[:i]))
			}
		}
		for _, r := range append(damaged, sealed(stored, append(body(stored), 0))) {
			if _, err := record.Decode(r); !errors.Is(err, checkpoint.ErrCorrupt) {
				t.Fatalf("%x gave error %v", r.Data, err)
			}
		}
	}
}

func body(r checkpoint.Record) []byte { return slices.Clone(r.Data[:len(r.Data)-crc32.Size]) }

// sealed returns r with another body and a checksum to match.
func sealed(r checkpoint.Record, body []byte) checkpoint.Record {
	sum := crc32.Checksum(binary.LittleEndian.AppendUint64(slices.Clone(body), r.Seq), crc32.MakeTable(crc32.Castagnoli))
	r.Data = binary.LittleEndian.AppendUint32(slices.Clone(body), sum)
	return r
}

// FuzzDecode puts any bytes, with a valid checksum, in the place of one record
// of a thread, and reads all of the thread.
func FuzzDecode(f *testing.F) {
	for i, r := range slices.Concat(encoded(), encodedEdits()) {
		f.Add(uint8(i), body(r))
	}
	f.Fuzz(func(t *testing.T, place uint8, data []byte) {
		all, edits := encoded(), encodedEdits()
		i := int(place) % (len(all) + len(edits))
		if i >= len(all) {
			i -= len(all)
			all = edits
		}
		stored := &all[i]
		*stored = sealed(*stored, data)
		r, err := record.Decode(*stored)
		if typed(t, err) {
			again, err := record.Decode(record.Encode(stored.Log, stored.Seq, r))
			if err != nil || !reflect.DeepEqual(again, r) {
				t.Fatalf("%+v came back as %+v, with error %v", r, again, err)
			}
		}

		thread := threadOf(t, all)
		readAll(t, thread, record.RootLog)
		readAll(t, thread, childLog)
	})
}

func threadOf(t *testing.T, records []checkpoint.Record) *record.Thread {
	thread := &record.Thread{Saver: new(checkpoint.Memory), ID: "t"}
	claim, err := thread.Saver.Claim(t.Context(), "t", checkpoint.Token{})
	if err != nil || claim.Write(t.Context(), checkpoint.Batch{Append: records}) != nil {
		t.Fatal("the thread cannot be stored")
	}
	return thread
}

// typed reports whether err is nil. Any other must be one that callers know.
func typed(t *testing.T, err error) bool {
	if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) && !errors.Is(err, checkpoint.ErrNewerFormat) {
		t.Fatalf("untyped error: %v", err)
	}
	return err == nil
}

func readAll(t *testing.T, thread *record.Thread, name string) {
	log := thread.Read(t.Context(), name, 0)
	defer log.Close()
	for {
		at, err := log.Next()
		if !typed(t, err) {
			continue
		}
		if at == nil {
			return
		}
		for i := range at.Tasks {
			at.Tasks[i].Questions()
			at.Tasks[i].Children()
		}
		s, err := at.Replay(t.Context())
		if !typed(t, err) {
			continue
		}
		typed(t, at.ExpandWrites(s.Values))
		for _, raw := range s.Values {
			_, _ = raw.MarshalJSON() // what it holds may be anything
		}
		kept, err := log.Keep(t.Context(), name, []*record.Point{at})
		if typed(t, err) {
			if _, err := record.Decode(kept[0]); err != nil {
				t.Fatalf("pruning to %+v left a record that cannot be read: %v", at.Commit, err)
			}
		}
	}
}
