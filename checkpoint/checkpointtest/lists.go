package checkpointtest

import (
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var awake = checkpoint.Query{Status: checkpoint.Paused, SkipAsleep: true}

func ownedBy(name string) meta { return meta{checkpoint.OwnerKey: name} }

func testAsleep(e *env) {
	e.inboxSaver()
	for _, step := range []struct {
		batch  batch
		asleep bool
	}{
		{batch{Status: checkpoint.Paused, Asleep: true}, true},
		{batch{Metadata: meta{"asleep": "no"}}, true},
		{batch{Status: checkpoint.Paused}, false},
		{batch{Asleep: true, Data: []byte("x")}, false},
		{batch{Status: checkpoint.Paused, Asleep: true}, true},
		{batch{Status: checkpoint.Running, Asleep: true}, false},
		{batch{Status: checkpoint.Paused, Asleep: true}, true},
		{batch{Delete: true, Data: []byte("x")}, false},
	} {
		e.write("t", step.batch)
		head := e.head("t")
		if head.Asleep != step.asleep {
			e.Fatalf("after %+v, got head %+v", step.batch, head)
		}
		for _, q := range []checkpoint.Query{{}, {SkipAsleep: true}, {Status: checkpoint.Paused}, awake} {
			var want []string
			if q.Match(head) {
				want = []string{"t"}
			}
			e.wantList(q, want...)
		}
	}

	// Those that sleep and those that do not are listed in one order, over several pages.
	var paused, waiting []string
	for i := range 70 {
		id := fmt.Sprintf("%02d", i)
		asleep := i%3 == 0 || i > 45
		e.write(id, batch{Status: checkpoint.Paused, Asleep: asleep, Time: epoch.Add(time.Duration(i/2) * time.Second)})
		paused = slices.Insert(paused, 0, id)
		if !asleep {
			waiting = slices.Insert(waiting, 0, id)
		}
	}
	if e.config.Reopen != nil {
		e.saver = e.config.Reopen(e.TB, e.saver)
	}
	e.wantList(checkpoint.Query{Status: checkpoint.Paused}, paused...)
	e.wantList(awake, waiting...)
}

func testOwners(e *env) {
	e.inboxSaver()
	const other = "ana\x00\xff"
	e.write("a", batch{Metadata: ownedBy("ana"), Status: checkpoint.Paused, Asleep: true, Time: later(1)})
	e.write("b", batch{Metadata: ownedBy(other), Time: later(2)})
	e.write("c", batch{Metadata: meta{"k": "v"}, Time: later(3)})
	e.wantList(checkpoint.Query{Metadata: ownedBy("an")})
	e.wantList(checkpoint.Query{Metadata: ownedBy(other)}, "b")

	e.write("c", batch{Metadata: ownedBy("ana")})
	e.write("b", batch{Metadata: ownedBy("ana")})
	e.wantList(checkpoint.Query{Metadata: ownedBy(other)})
	e.wantList(checkpoint.Query{Metadata: ownedBy("ana")}, "c", "b", "a")
	e.wantList(checkpoint.Query{Metadata: ownedBy("ana"), Status: checkpoint.Paused}, "a")
	e.wantList(checkpoint.Query{Metadata: ownedBy("ana"), SkipAsleep: true}, "c", "b")
	e.wantList(checkpoint.Query{Metadata: meta{checkpoint.OwnerKey: "ana", "k": "v"}}, "c")

	e.write("a", batch{Delete: true})
	e.write("b", batch{Metadata: ownedBy("")})
	e.wantList(checkpoint.Query{Metadata: ownedBy("ana")}, "c")
	e.wantList(checkpoint.Query{}, "c", "b")
}

func testAsleepCost(e *env) {
	e.wantPassedOver(awake, batch{Status: checkpoint.Paused}, batch{Status: checkpoint.Paused, Asleep: true})
}

func testOwnersCost(e *env) {
	e.wantPassedOver(checkpoint.Query{Metadata: ownedBy("ana")}, batch{Metadata: ownedBy("ana")}, batch{Metadata: ownedBy("bo")})
}

// wantPassedOver checks that q finds a thread without reading the others. It sees
// only this process. A server's plan needs a test of its own.
func (e *env) wantPassedOver(q checkpoint.Query, sought, other batch) {
	e.inboxSaver()
	cost := func() uint64 {
		return allocated(func() { e.wantList(q, "t") })
	}
	e.write("t", sought)
	alone := cost()
	const n, size = 100, 1 << 10
	other.Data = make([]byte, size)
	for i := range n {
		e.write(fmt.Sprint(i), other)
	}
	among := cost()
	if among > alone+n*size/4 {
		e.Fatalf("Threads(%+v) allocated %d bytes alone, and %d among others", q, alone, among)
	}
}
