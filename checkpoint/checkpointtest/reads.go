package checkpointtest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func testRead(e *env) {
	var seqs []uint64 // These are even, and there are enough to span a saver's pages.
	c := e.claim("t", plain)
	for part := range slices.Chunk(count(1, 1500), 250) {
		var b batch
		for _, n := range part {
			seqs = append(seqs, 2*n)
			b.Append = append(b.Append, records("", 2*n)[0], records("other", n)[0])
		}
		e.must(c.Write(e.ctx, b))
	}
	slices.Reverse(seqs)
	e.wantLog("t", "", seqs...)
	for _, upTo := range []uint64{1, 2, 3, 64, 1023, 1024, 2999, 3000, 3001} {
		e.sameRecords(e.read("t", "", upTo), records("", seqs[1500-upTo/2:]...))
	}

	// A sequence can be left early, and starts afresh each time.
	seq := e.saver.Read(e.ctx, "t", "", 0)
	for range 2 {
		for r, err := range seq {
			e.must(err)
			e.sameRecords([]checkpoint.Record{r}, records("", 3000))
			break
		}
	}

	empty := []checkpoint.Record{{Log: "empty", Seq: 1}, {Log: "empty", Seq: 2, Data: []byte{}}}
	e.must(c.Write(e.ctx, batch{Append: empty}))
	slices.Reverse(empty)
	e.sameRecords(e.read("t", "empty", 0), empty)
}

func testReadIsLazy(e *env) {
	const n, size = 4000, 1 << 10
	rs := records("", count(1, n)...)
	for i := range rs {
		rs[i].Data = make([]byte, size)
	}
	e.write("t", batch{Append: rs})
	got := allocated(func() {
		for _, err := range e.saver.Read(e.ctx, "t", "", 0) {
			e.must(err)
			break
		}
	})
	if got > n*size/4 {
		e.Fatalf("reading the first record of %d bytes allocated %d", n*size, got)
	}
}

// testReadWhileWriting writes from inside the loop, where a saver that held a
// lock, a transaction or its last connection would block.
func testReadWhileWriting(e *env) {
	const n = 600
	other := func(seqs ...uint64) []checkpoint.Record {
		rs := records("", seqs...)
		for i := range rs {
			rs[i].Data = []byte("new")
		}
		return rs
	}
	c := e.claim("t", plain)
	for _, change := range []struct {
		batch
		kept uint64
	}{
		{batch{Append: []checkpoint.Record{{Seq: n + 1, Data: make([]byte, 1<<20)}}}, n},
		{batch{Truncate: map[string]uint64{"": 101}}, 100},
		{batch{Truncate: map[string]uint64{"": 101}, Append: other(count(101, 2*n)...)}, 100},
		{batch{Delete: true}, 0},
		{batch{Delete: true, Append: other(count(1, 2*n)...)}, 0},
	} {
		e.must(c.Write(e.ctx, batch{Delete: true, Append: records("", count(1, n)...)}))
		last := uint64(0)
		kept := uint64(0)
		for r, err := range e.saver.Read(e.ctx, "t", "", 0) {
			e.must(err)
			if last == 0 {
				e.must(c.Write(e.ctx, change.batch))
			} else if r.Seq >= last {
				e.Fatalf("Seq %d came after %d", r.Seq, last)
			}
			last = r.Seq
			if r.Seq <= change.kept {
				kept++
			}
			if r.Seq <= change.kept || string(r.Data) != "new" {
				e.sameRecords([]checkpoint.Record{r}, records("", r.Seq))
			}
		}
		if kept != change.kept {
			e.Fatalf("read %d of the %d records that stayed", kept, change.kept)
		}
	}
}

func testLargeRecord(e *env) {
	data := make([]byte, 64<<20+1024)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:1<<20-1]) // This cannot fail.
	for n := 1<<20 - 1; n < len(data); n *= 2 {
		copy(data[n:], data[:n])
	}
	rs := []checkpoint.Record{{Seq: 1, Data: data}, {Seq: 2, Data: bytes.Clone(data[:100_000])}}
	e.write("t", batch{Append: rs})
	slices.Reverse(rs)
	e.sameRecords(e.read("t", "", 0), rs)
}

var statuses = []checkpoint.Status{checkpoint.Running, checkpoint.Paused, checkpoint.Stopped, checkpoint.Failed, checkpoint.Done}

func testQuery(e *env) {
	e.write("a", batch{Status: checkpoint.Paused, Metadata: meta{"team": "x", "kind": "1"}, Time: epoch})
	e.write("b", batch{Status: checkpoint.Paused, Metadata: meta{"team": "x", "kind": "2"}, Time: epoch})
	e.write("c", batch{Metadata: meta{"team": "x", "kind": "1"}, Time: epoch})
	e.wantList(checkpoint.Query{}, "c", "b", "a")
	e.wantList(checkpoint.Query{Status: checkpoint.Done}, "c")
	e.wantList(checkpoint.Query{Metadata: meta{"team": "x", "kind": "1"}}, "c", "a")
	e.wantList(checkpoint.Query{Status: checkpoint.Paused, Metadata: meta{"kind": "1"}}, "a")
	e.wantList(checkpoint.Query{Metadata: meta{"team": "y"}})
	e.wantList(checkpoint.Query{Metadata: meta{"absent": ""}})

	e.write("b", batch{Delete: true})
	e.write("c", batch{Delete: true})
	for _, now := range statuses {
		e.write("a", batch{Status: now})
		for _, status := range statuses {
			if q := (checkpoint.Query{Status: status}); status == now {
				e.wantList(q, "a")
			} else {
				e.wantList(q)
			}
		}
	}
}

func testQueryOrder(e *env) {
	// Three threads share each time, and the times straddle 1970.
	var want []string
	for i := range 90 {
		id := fmt.Sprintf("%d-%d", i%3, i*37%90)
		e.write(id, batch{Status: checkpoint.Paused, Time: time.UnixMicro(int64(i/3 - 15))})
		want = append(want, id)
	}
	e.write(want[0], batch{Time: epoch}) // Updating a thread does not change its place.
	slices.Reverse(want)
	e.wantList(checkpoint.Query{}, want...)
	for _, err := range e.saver.Threads(e.ctx, checkpoint.Query{}) {
		e.must(err)
		break
	}

	// Working through a list, as a caller will, skips and repeats none.
	var got []string
	for t, err := range e.saver.Threads(e.ctx, checkpoint.Query{Status: checkpoint.Paused}) {
		e.must(err)
		got = append(got, t.ID)
		e.write(t.ID, batch{Delete: true})
	}
	if !slices.Equal(got, want) {
		e.Fatalf("while deleting them, listed %q, want %q", got, want)
	}
}

// testQueryCost sees only this process. A server's plan needs a test of its own.
func testQueryCost(e *env) {
	cost := func() uint64 {
		return allocated(func() { e.wantList(checkpoint.Query{Status: checkpoint.Paused}, "t") })
	}
	e.write("t", batch{Status: checkpoint.Paused})
	alone := cost()
	const n, size = 100, 1 << 10
	for i := range n {
		e.write(fmt.Sprint(i), batch{Data: make([]byte, size)})
	}
	among := cost()
	if among > alone+n*size/4 {
		e.Fatalf("listing one paused thread allocated %d bytes alone, and %d among others", alone, among)
	}
}

func testDamagedHead(e *env) {
	if e.config.Damage == nil {
		e.Skip("Config.Damage is nil")
	}
	for _, id := range []string{"a", "b", "c"} {
		e.write(id, batch{Append: records("", 1), Time: epoch})
	}
	e.config.Damage(e.TB, e.saver, "b")
	_, err := e.saver.Thread(e.ctx, "b")
	e.wantErr("Thread", err, checkpoint.ErrCorrupt)
	var got []string
	for t, err := range e.saver.Threads(e.ctx, checkpoint.Query{}) {
		if errors.Is(err, checkpoint.ErrCorrupt) {
			t.ID = "damaged"
		}
		got = append(got, t.ID)
	}
	if want := []string{"c", "damaged", "a"}; !slices.Equal(got, want) {
		e.Fatalf("listed %q, want %q", got, want)
	}
	e.write("b", batch{Delete: true})
	e.wantMissing("b")
	e.wantList(checkpoint.Query{}, "c", "a")
}

// testRandom compares the saver with [checkpoint.Memory] over seeded batches.
func testRandom(e *env) {
	rng := rand.New(rand.NewPCG(1, 2))
	model := &env{TB: e.TB, ctx: e.ctx, saver: new(checkpoint.Memory)}
	ids := []string{"a", "ab", "b"}
	logs := []string{"", "b", "bb"}
	claims := map[string][2]checkpoint.Claim{}
	for _, id := range ids {
		claims[id] = [2]checkpoint.Claim{e.claim(id, plain), model.claim(id, plain)}
	}
	var seq uint64
	for step := range 300 {
		b := batch{Delete: rng.IntN(40) == 0, Time: epoch.Add(time.Duration(step) * time.Second)}
		if rng.IntN(6) == 0 {
			b.Truncate = map[string]uint64{logs[rng.IntN(3)]: seq - rng.Uint64N(min(seq, 60)+1)}
		}
		for range rng.IntN(8) {
			seq++
			r := checkpoint.Record{Log: logs[rng.IntN(3)], Seq: seq, Data: bytes.Repeat([]byte{byte(seq)}, rng.IntN(2<<rng.IntN(16)))}
			if rng.IntN(30) == 0 {
				r.Seq = rng.Uint64N(seq)
			}
			b.Append = append(b.Append, r)
		}
		if rng.IntN(3) == 0 {
			b.Status = statuses[rng.IntN(len(statuses))]
			b.Metadata = meta{logs[rng.IntN(3)] + "key": logs[rng.IntN(3)]}
		}
		id := ids[rng.IntN(3)]
		err := claims[id][0].Write(e.ctx, b)
		modelErr := claims[id][1].Write(e.ctx, b)
		if modelErr == nil {
			e.must(err)
		} else {
			e.wantErr("Write", err, checkpoint.ErrOutOfOrder)
		}
		if e.config.Reopen != nil && step%100 == 99 {
			e.saver = e.config.Reopen(e.TB, e.saver)
			for id, c := range claims {
				claims[id] = [2]checkpoint.Claim{e.claim(id, plain), c[1]}
			}
		}

		log := logs[rng.IntN(3)]
		upTo := rng.Uint64N(seq+1) * rng.Uint64N(2)
		e.sameRecords(e.read(id, log, upTo), model.read(id, log, upTo))
		names, err := model.saver.Logs(e.ctx, id)
		e.must(err)
		e.wantLogs(id, names...)
		q := checkpoint.Query{Status: b.Status}
		var listed []string
		for _, t := range model.list(q) {
			e.wantHead(t)
			listed = append(listed, t.ID)
		}
		e.wantList(q, listed...)
	}
}
