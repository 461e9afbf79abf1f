package checkpoint_test

import (
	"fmt"
	"iter"
	"runtime"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/checkpointtest"
)

func TestMemory(t *testing.T) {
	checkpointtest.Run(t, checkpointtest.Config{
		New:        func(testing.TB) checkpoint.Saver { return new(checkpoint.Memory) },
		CountItems: func(_ testing.TB, s checkpoint.Saver) int { return s.(*checkpoint.Memory).CountItems() },
	})
}

func readFirst[T any](t *testing.T, listing iter.Seq2[T, error]) {
	t.Helper()
	for _, err := range listing {
		if err == nil {
			return
		}
	}
	t.Fatal("nothing is listed")
}

func TestMemoryListsLazily(t *testing.T) {
	ctx := t.Context()
	m := new(checkpoint.Memory)
	add := func(thread, run string) {
		err := m.Amend(ctx, thread, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) {
			return checkpoint.Amendment{Put: []checkpoint.Run{{ID: run, Stage: checkpoint.Ended}}}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for i := range 5000 {
		add(fmt.Sprint(i), "only")
		add("long", fmt.Sprint(i))
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, q := range []checkpoint.Query{{}, {Status: checkpoint.Done}} {
		readFirst(t, m.Threads(ctx, q))
	}
	for _, q := range []checkpoint.RunQuery{{}, {Thread: "long"}, {Stage: checkpoint.Ended}} {
		readFirst(t, m.Runs(ctx, q))
	}
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 20_000 {
		t.Errorf("reading the first of each listing allocated %d bytes", n)
	}
}
