package checkpointtest

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func testMissing(e *env) {
	e.wantMissing("t")
	e.wantList(checkpoint.Query{})
	e.write("t", batch{Append: records("a", 1)})
	e.wantLog("t", "")
	e.wantLog("t", "b")
	e.wantMissing("u")
}

func testEmptyBatch(e *env) {
	empty := []batch{{}, {Truncate: map[string]uint64{}, Append: []checkpoint.Record{}, Metadata: meta{}}}
	e.write("t", empty...)
	e.wantMissing("t")

	e.write("t", batch{Time: epoch})
	e.write("t", empty...)
	e.wantHead(checkpoint.Thread{ID: "t", Status: checkpoint.Done, Created: epoch, Updated: epoch})

	for id, b := range map[string]batch{
		"truncate": {Truncate: map[string]uint64{"": 1}},
		"append":   {Append: records("", 1)},
		"status":   {Status: checkpoint.Done},
		"metadata": {Metadata: meta{"k": ""}},
		"data":     {Data: []byte{}},
		"created":  {Created: epoch},
		"seq":      {Seq: 1},
	} {
		e.write(id, b)
		if got := e.head(id).Status; got != checkpoint.Done {
			e.Fatalf("new thread %q has status %q", id, got)
		}
	}
}

func testHead(e *env) {
	want := checkpoint.Thread{ID: "t", Created: epoch, Updated: epoch}
	step := func(b batch) {
		e.Helper()
		b.Time = epoch
		e.write("t", b)
		e.wantHead(want)
		e.sameHead(e.list(checkpoint.Query{})[0], want)
	}
	want.Status = checkpoint.Running
	want.Metadata = meta{"a": "1", "b": "2"}
	want.Data = []byte("\x00\xff")
	step(batch{Status: checkpoint.Running, Metadata: meta{"a": "1", "b": "2", "c": ""}, Data: []byte("\x00\xff")})

	want.Seq = 9 // It is the highest in any log, whatever the order of appending.
	step(batch{Append: slices.Concat(records("a", 9), records("b", 4))})
	step(batch{Append: records("b", 5)})
	step(batch{Seq: 8})
	want.Seq = 1 << 63
	step(batch{Seq: 1 << 63, Append: records("b", 10)})

	want.Metadata = meta{"b": "2", `"é'`: `\{}`}
	step(batch{Metadata: meta{"a": "", `"é'`: `\{}`}})
	want.Metadata["b"] = "3"
	step(batch{Metadata: meta{"b": "3"}})

	want.Data = []byte("x")
	step(batch{Data: []byte("x")})
	want.Data = nil
	step(batch{Data: []byte{}})

	want.Status = checkpoint.Paused
	step(batch{Status: checkpoint.Paused})
}

func testTimes(e *env) {
	zone := time.FixedZone("", 5*3600)
	created := epoch.Add(123456 * time.Microsecond)
	e.write("t", batch{Time: created.Add(999).In(zone)})
	want := checkpoint.Thread{ID: "t", Status: checkpoint.Done, Created: created, Updated: created}
	e.wantHead(want)
	if t := e.head("t"); t.Created.Location() != time.UTC || t.Updated.Location() != time.UTC {
		e.Fatalf("times %v and %v are not in UTC", t.Created, t.Updated)
	}

	want.Updated = epoch.AddDate(-70, 0, 0) // A saver keeps the writer's time, even one that goes backwards.
	e.write("t", batch{Time: want.Updated})
	e.wantHead(want)

	e.write("t", batch{Status: checkpoint.Done})
	if t := e.head("t"); time.Since(t.Updated).Abs() > time.Hour || !t.Created.Equal(created) {
		e.Fatalf("after a write with no Time, Created is %v and Updated %v", t.Created, t.Updated)
	}

	// Created counts only for a new thread.
	e.write("u", batch{Created: created.Add(999).In(zone), Time: want.Updated}, batch{Created: epoch, Time: want.Updated})
	want.ID = "u"
	e.wantHead(want)
	e.write("v", batch{Time: epoch})
	e.wantList(checkpoint.Query{}, "u", "t", "v")
}

func testOrder(e *env) {
	c := e.claim("t", plain)
	refuse := func(seqs ...uint64) {
		e.Helper()
		e.wantErr("Write", c.Write(e.ctx, batch{Append: records("", seqs...)}), checkpoint.ErrOutOfOrder)
	}
	refuse(0)
	e.wantMissing("t")
	e.must(c.Write(e.ctx, batch{Append: records("", 5)}))
	refuse(5)
	refuse(4)
	refuse(6, 6)
	refuse(8, 7)

	// Each log has an order of its own, and Seq has all 64 bits.
	e.must(c.Write(e.ctx, batch{Append: slices.Concat(records("", 6), records("a", 1), records("", 1<<63, math.MaxUint64))}))
	refuse(7)
	e.wantLog("t", "", math.MaxUint64, 1<<63, 6, 5)
	e.sameRecords(e.read("t", "", math.MaxUint64-1), records("", 1<<63, 6, 5))
	e.wantLog("t", "a", 1)
}

func testAtomic(e *env) {
	e.write("t", batch{Append: records("a", 1, 2), Status: checkpoint.Paused, Metadata: meta{"k": "v"}, Data: []byte("d")})
	before := e.head("t")
	c := e.claim("t", plain)
	for _, del := range []bool{false, true} {
		e.wantErr("Write", c.Write(e.ctx, batch{
			Delete:   del,
			Truncate: map[string]uint64{"a": 2},
			Append:   slices.Concat(records("a", 7), records("b", 9, 8)),
			Status:   checkpoint.Failed,
			Metadata: meta{"k": "changed"},
			Data:     []byte("changed"),
		}), checkpoint.ErrOutOfOrder)
		e.wantHead(before)
		e.wantLogs("t", "a")
		e.wantLog("t", "a", 2, 1)
		e.wantList(checkpoint.Query{Status: checkpoint.Paused}, "t")
		e.wantList(checkpoint.Query{Status: checkpoint.Failed})
	}
	e.must(c.Write(e.ctx, batch{Append: records("a", 3)}))
}

func testTruncate(e *env) {
	e.write("u", batch{Append: records("a", 1, 9)})
	e.write("t",
		batch{Append: slices.Concat(records("a", 2, 4, 6), records("b", 3, 7), records("c", 1, 5), records("d", 8), records("e", 1))},
		batch{Truncate: map[string]uint64{"a": 4, "b": 4, "c": 0, "d": 9, "none": 1}})
	e.wantLog("t", "a", 2)
	e.wantLog("t", "b", 3)
	e.wantLog("t", "c")
	e.wantLog("t", "d", 8)
	e.wantLog("u", "a", 9, 1)
	e.wantLogs("t", "a", "b", "d", "e")

	e.write("t", batch{Truncate: map[string]uint64{"d": 8}}, batch{Append: records("a", 3)})
	e.wantLog("t", "a", 3, 2)
	e.wantLogs("t", "a", "b", "e")
	if got := e.head("t").Seq; got != 8 {
		e.Fatalf("Seq is %d after truncating, want 8 still", got)
	}
}

func testDelete(e *env) {
	full := batch{Append: slices.Concat(records("", 1), records("a", 2)), Status: checkpoint.Paused, Metadata: meta{"k": "v"}, Data: []byte("d"), Time: epoch}
	e.write("u", full)
	c := e.claim("t", token(3, 1))
	for _, b := range []batch{{Delete: true}, full, {Delete: true}} {
		e.must(c.Write(e.ctx, b))
	}
	e.wantMissing("t")
	e.wantLog("t", "a")
	e.wantLog("u", "a", 2)
	e.wantList(checkpoint.Query{}, "u")
	e.wantList(checkpoint.Query{Status: checkpoint.Paused}, "u")
	e.refused("t", plain, checkpoint.ErrClaimed)
	e.refused("t", token(3, 1), checkpoint.ErrFenced)

	later := epoch.Add(time.Hour)
	e.must(c.Write(e.ctx, batch{Append: records("a", 1), Time: later}))
	e.wantHead(checkpoint.Thread{ID: "t", Status: checkpoint.Done, Created: later, Updated: later, Seq: 1})
	e.wantLog("t", "a", 1)
}

func testFieldOrder(e *env) {
	e.write("t",
		batch{Append: records("a", 1, 5, 9), Status: checkpoint.Paused, Metadata: meta{"old": "v"}, Data: []byte("d"), Time: epoch},
		batch{Truncate: map[string]uint64{"a": 5}, Append: records("a", 2, 6)})
	e.wantLog("t", "a", 6, 2, 1)

	later := epoch.Add(time.Hour)
	e.write("t", batch{Delete: true, Append: records("a", 1), Metadata: meta{"new": "v"}, Time: later})
	e.wantLog("t", "a", 1)
	e.wantHead(checkpoint.Thread{ID: "t", Status: checkpoint.Done, Metadata: meta{"new": "v"}, Created: later, Updated: later, Seq: 1})
	e.wantList(checkpoint.Query{}, "t")
	e.wantList(checkpoint.Query{Status: checkpoint.Paused})
}

// testNames uses names that run together, or that a collation would reorder.
// oddNames are ids that a careless saver would confuse, or choke on.
var oddNames = []string{"a", "ab", "b", "A", "a/", "a/b", "a\x01", "a ", "%", "_", `'";--`, "é", "e\u0301", "\U0010FFFF", strings.Repeat("é", 128)}

func testNames(e *env) {
	names := slices.Clone(oddNames)
	logs := slices.Sorted(slices.Values(append(names, "")))
	for i, id := range names {
		b := batch{Time: epoch}
		for _, log := range logs {
			b.Append = append(b.Append, records(log, uint64(i+1))...)
		}
		e.write(id, b)
	}
	e.write(names[0], batch{Delete: true})
	e.wantMissing(names[0])
	for i, id := range names[1:] {
		e.wantLogs(id, logs...)
		for _, log := range logs {
			e.wantLog(id, log, uint64(i+2))
		}
	}
	ids := slices.Sorted(slices.Values(names[1:]))
	slices.Reverse(ids)
	e.wantList(checkpoint.Query{}, ids...)
}

func testAliasing(e *env) {
	b := batch{Append: records("", 1, 2), Metadata: meta{"k": "v"}, Data: []byte("data"), Time: epoch}
	want := checkpoint.Thread{ID: "t", Status: checkpoint.Done, Metadata: maps.Clone(b.Metadata), Created: epoch, Updated: epoch, Seq: 2, Data: []byte("data")}
	scribble := func(rs []checkpoint.Record, data []byte, m meta) {
		for i := range rs {
			clear(rs[i].Data[:cap(rs[i].Data)])
			rs[i].Seq = 99
		}
		clear(data[:cap(data)])
		clear(m)
		e.wantHead(want)
		e.wantLog("t", "", 2, 1)
	}
	e.write("t", b)
	scribble(b.Append, b.Data, b.Metadata)
	t := e.head("t")
	scribble(e.read("t", "", 0), t.Data, t.Metadata)
	t = e.list(checkpoint.Query{})[0]
	scribble(nil, t.Data, t.Metadata)
	logs, err := e.saver.Logs(e.ctx, "t")
	e.must(err)
	for i := range logs {
		logs[i] = "changed"
	}
	e.wantLogs("t", "")

	// One result does not reach into the next, nor change with later writes.
	rs := e.read("t", "", 0)
	t = e.head("t")
	e.sameRecords(rs, records("", 2, 1))
	clear(rs[0].Data[:cap(rs[0].Data)])
	e.write("t", batch{Metadata: meta{"k": "new"}, Data: []byte("DATA")}, batch{Delete: true})
	for range 4 {
		e.write("u", batch{Delete: true, Append: records("other", count(1, 200)...)})
	}
	e.sameRecords(rs[1:], records("", 1))
	e.sameHead(t, want)
}

func testContext(e *env) {
	c := e.claim("t", plain)
	e.must(c.Write(e.ctx, batch{Append: records("", 1)}))
	ctx, cancel := context.WithCancel(e.ctx)
	cancel()

	errs := map[string]error{"Write": c.Write(ctx, batch{Append: records("", 2)}), "Read": nil, "Threads": nil}
	_, errs["Claim"] = e.saver.Claim(ctx, "u", plain)
	_, errs["Thread"] = e.saver.Thread(ctx, "t")
	_, errs["Logs"] = e.saver.Logs(ctx, "t")
	for _, err := range e.saver.Threads(ctx, checkpoint.Query{}) {
		errs["Threads"] = err
	}
	for _, err := range e.saver.Read(ctx, "t", "", 0) {
		if errs["Read"] != nil {
			e.Fatalf("Read went on after an error")
		}
		errs["Read"] = err
	}
	for method, err := range errs {
		e.wantErr(method, err, context.Canceled)
	}
	e.wantLog("t", "", 1)
	e.must(c.Release(ctx))
	e.claim("t", plain)
	e.claim("u", plain)
}

func testDurable(e *env) {
	if e.config.Reopen == nil {
		e.Skip("Config.Reopen is nil")
	}
	e.write("gone", batch{Append: records("", 1)}, batch{Delete: true})
	e.claim("unwritten", token(1, 1))
	c := e.claim("t", token(2, 2))
	e.must(c.Write(e.ctx, batch{Append: records("a", 1, 2, 3), Metadata: meta{"k": "v"}, Data: []byte("d")}))
	e.must(c.Write(e.ctx, batch{Truncate: map[string]uint64{"a": 3}, Status: checkpoint.Paused}))
	before := e.head("t")

	e.saver = e.config.Reopen(e.TB, e.saver)
	e.wantHead(before)
	e.wantLog("t", "a", 2, 1)
	e.wantMissing("gone")
	e.wantList(checkpoint.Query{Status: checkpoint.Paused}, "t")
	e.refused("t", token(2, 2), checkpoint.ErrFenced)
	e.refused("unwritten", token(1, 1), checkpoint.ErrFenced)

	e.write("t", batch{Append: records("a", 4)}) // The old claim ended with its process.
	e.wantLog("t", "a", 4, 2, 1)
}
