package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// scratch returns the path for a new database, and a function that removes it.
// It is under the working folder, since the temporary one may be in memory.
func scratch() (path string, remove func()) {
	dir := must(os.MkdirTemp(".", "scratch-"))
	return filepath.Join(dir, "bench.db"), func() { check(os.RemoveAll(dir)) }
}

// inParallel calls do with each number below n, from the given number of goroutines.
func inParallel(n, goroutines int, do func(int)) {
	var wg sync.WaitGroup
	for first := range goroutines {
		wg.Go(func() {
			for i := first; i < n; i += goroutines {
				do(i)
			}
		})
	}
	wg.Wait()
}

// durableTurns runs a deep agent for some turns on each of some threads at
// once, on a new file, and returns the seconds and bytes that a turn took.
func durableTurns(threads, turnsEach int, profile deepagent.Profile) (perTurn, bytesPerTurn float64) {
	path, remove := scratch()
	defer remove()
	db := must(bolt.Open(path))
	var calls counter
	g := must(deepagent.New(deepagent.Config{Model: ourLooper(turnsEach), Tools: ourTools(&calls), Checkpointer: db, Profile: profile}))
	elapsed := seconds(func() {
		inParallel(threads, threads, func(i int) {
			expect("the answer", ask(g, graph.Options{Thread: strconv.Itoa(i)}), "done")
		})
	})
	calls.expectRun("done", threads*turnsEach)
	checkpoints := 0
	for snap, err := range g.History(ctx, graph.Options{Thread: "0"}) {
		must(snap, err)
		checkpoints++
	}
	expect("the number of checkpoints", checkpoints, 2*turnsEach+2)
	for i := range threads { // An archive has no graph, so it must read the file.
		snap := must(graph.Archive{Saver: db}.State(ctx, graph.Options{Thread: strconv.Itoa(i)}))
		stored := state.Messages.Get(snap)
		expect("the number of stored messages", len(stored), 2*turnsEach+2)
		expect("the last stored result", stored[len(stored)-2].Text(), turns[turnsEach-1].result)
	}
	check(db.Close())

	raw := must(bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true}))
	var size int64
	check(raw.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil }))
	check(raw.Close())
	total := float64(threads * turnsEach)
	return elapsed / total, float64(size) / total
}

func turnTime(threads int) func() float64 {
	return func() float64 {
		perTurn, _ := durableTurns(threads, agentTurns, deepagent.Profile{})
		return perTurn
	}
}

// bareCommit returns the seconds that bbolt takes to commit 1 KiB.
func bareCommit() float64 {
	const commits = 2 * agentTurns
	path, remove := scratch()
	defer remove()
	db := must(bbolt.Open(path, 0o600, nil))
	elapsed := seconds(func() {
		for i := range commits {
			check(db.Update(func(tx *bbolt.Tx) error {
				bucket := must(tx.CreateBucketIfNotExists([]byte("log")))
				key := binary.BigEndian.AppendUint64(nil, uint64(i))
				return bucket.Put(key, []byte(turns[i].result))
			}))
		}
	})
	check(db.View(func(tx *bbolt.Tx) error {
		expect("the number of keys", tx.Bucket([]byte("log")).Stats().KeyN, commits)
		return nil
	}))
	check(db.Close())
	return elapsed / commits
}

func durableTurnCommits() []figure {
	times := interleave(15, turnTime(1), bareCommit)
	return []figure{{times[0] / times[1], fmt.Sprintf("%s a turn; a bare commit %s", duration(times[0]), duration(times[1]))}}
}

func durableScaling() []figure {
	times := interleave(7, turnTime(1), turnTime(64))
	return []figure{{times[0] / times[1], fmt.Sprintf("%.0f turns a second on 64 threads; %.0f on 1", 1/times[1], 1/times[0])}}
}

func durableGrowth() []figure {
	var bytes [2][]float64
	sampler := func(i, turnsEach int) func() float64 {
		return func() float64 {
			perTurn, size := durableTurns(1, turnsEach, deepagent.Profile{ExcludedMiddleware: []string{compact.Name}})
			bytes[i] = append(bytes[i], size)
			return perTurn
		}
	}
	times := interleave(7, sampler(0, agentTurns), sampler(1, longTurns))
	short := median(bytes[0])
	long := median(bytes[1])
	return []figure{
		{short, fmt.Sprintf("%.0f KB for 200 turns", short*agentTurns/1000)},
		{times[1] / times[0], fmt.Sprintf("%s a turn at 2,000 turns; %s at 200", duration(times[1]), duration(times[0]))},
		{long / short, fmt.Sprintf("%.0f bytes a turn at 2,000 turns; %.0f at 200", long, short)},
	}
}

// growth compares some work on a file made for 100,000 of something with the
// same on one made for 10,000. Prepare fills a file and returns the work.
func growth(unit string, prepare func(path string, n int) (work, finish func())) []figure {
	var samplers []func() float64
	for _, n := range []int{10_000, 100_000} {
		path, remove := scratch()
		defer remove()
		work, finish := prepare(path, n)
		defer finish()
		samplers = append(samplers, repeated(work))
	}
	times := interleave(9, samplers...)
	return []figure{{times[1] / times[0], fmt.Sprintf("%s with 100,000 %s; %s with 10,000", duration(times[1]), unit, duration(times[0]))}}
}

func reopenGrowth() []figure {
	return growth("steps", func(path string, steps int) (work, finish func()) {
		thread := graph.Options{Thread: "counter"}
		db := must(bolt.Open(path))
		// Every durability mode stores the same records; this one fills the file soonest.
		g := loopGraph(steps, graph.Config{Checkpointer: db, StepLimit: steps})
		must(g.Invoke(ctx, graph.Input{}, graph.Options{Thread: thread.Thread, Durability: graph.Async}))
		check(db.Close())
		return func() {
			db := must(bolt.Open(path))
			g := loopGraph(steps, graph.Config{Checkpointer: db})
			snap := must(g.State(ctx, thread))
			expect("the count", count.Get(snap), steps)
			check(db.Close())
		}, func() {}
	})
}

func pendingListGrowth() []figure {
	const paused = 100
	return growth("threads", func(path string, threads int) (work, finish func()) {
		db := must(bolt.Open(path))
		b := graph.New("maybe", count)
		b.Node("ask", func(_ context.Context, t *graph.Task) (err error) {
			if count.Get(t)%(threads/paused) == 0 {
				_, err = graph.Question[string, bool]{Key: "ok"}.Ask(t, "Go on?")
			}
			return err
		})
		b.Edge(graph.Start, "ask")
		g := must(b.Compile(graph.Config{Checkpointer: db}))
		inParallel(threads, 499, func(i int) {
			must(g.Invoke(ctx, graph.With(count.Of(i)), graph.Options{Thread: strconv.Itoa(i), Durability: graph.Exit}))
		})
		return func() {
			listed := 0
			for head, err := range db.Threads(ctx, checkpoint.Query{Status: checkpoint.Paused}) {
				expect("the status", must(head, err).Status, checkpoint.Paused)
				listed++
			}
			expect("the number of paused threads", listed, paused)
		}, func() { check(db.Close()) }
	})
}
