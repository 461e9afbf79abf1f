package graph_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// manySteps lifts the step limit that an earlier call may have given the run.
var manySteps = graph.Options{Thread: "t", StepLimit: 10_000}

// A traveller does random things to one thread of a maze.
type traveller struct {
	*testing.T
	seed uint64
	rng  *rand.Rand
	db   *spy
	g    *graph.Graph

	known  map[uint64]string // what each checkpoint held when it was made
	points []*graph.Snapshot // those that the thread has now, in every namespace
}

func TestEveryCheckpointLoadsAsItWas(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, seed uint64) {
		v := &traveller{T: t, seed: seed, rng: rand.New(rand.NewPCG(seed, 2)), db: new(spy), known: map[uint64]string{}}
		_, v.g = newMaze(t, seed, v.db)
		update(t, v.g, onThread, ballast.Of(strings.Repeat("x", int(seed%2)*(33<<10))))
		for range 16 {
			v.check()
			v.move()
		}
		v.check()
		finish(t, v.g)
	})
}

func (v *traveller) move() {
	n, anywhere := v.rng.Uint32(), v.points[v.rng.IntN(len(v.points))]
	var edited string
	edit := func(w state.Writer) { scribble(w, n); edited = contents(w) }
	newest := graph.Options{Thread: "t", Namespace: anywhere.Namespace}
	at := [...]graph.Options{onThread, newest, anywhere.At()}[v.rng.IntN(3)]

	switch v.rng.IntN(10) {
	case 0:
		v.run(graph.With(edit), abandoning)
	case 1:
		if at.Namespace == "" {
			at.Abandon = true
			v.run(graph.With(edit), at)
		}
	case 2:
		v.run(graph.Replay(), anywhere.At())
	case 3:
		snap, err := v.g.Update(v.Context(), at, edit)
		if !errors.Is(err, graph.ErrConflict) {
			noError(v.T, err)
			v.known[snap.Checkpoint] = edited
		}
	case 4:
		v.known[updateAs(v.T, v.g, at, graph.End, edit).Checkpoint] = edited
	case 5:
		_, twin := newMaze(v.T, v.seed, copyThread(v.T, v.db))
		noError(v.T, archiveOf(v.g).Prune(v.Context(), "t", 1+v.rng.IntN(3)))
		_, pruned := newMaze(v.T, v.seed, copyThread(v.T, v.db))
		equal(v.T, finish(v.T, pruned), finish(v.T, twin))
	default:
		v.run(proceed(stateOf(v.T, v.g), v.rng.IntN(3)), onThread)
	}
}

// run notes the checkpoints that a call makes. Some calls are cut short.
func (v *traveller) run(in graph.Input, opts graph.Options) {
	opts.Events, opts.Durability = graph.EventValues, graph.Durability(v.rng.IntN(3))
	opts.StepLimit = manySteps.StepLimit
	if v.rng.IntN(3) == 0 {
		opts.StepLimit = 1 + v.rng.IntN(2)
	} else if opts.Durability == graph.Sync {
		v.db.failAt("written", 1+v.rng.Int64N(20))
		defer func() { v.db.hook = nil }()
	}
	for e, err := range v.g.Stream(v.Context(), in, opts) {
		if !errors.Is(err, graph.ErrStepLimit) && !errors.Is(err, errDisk) {
			noError(v.T, err)
		}
		partWay := func(t graph.TaskState) bool { return t.Done }
		if e.Kind == graph.EventValues && !slices.ContainsFunc(e.State.Tasks, partWay) {
			v.see(e.State)
		}
	}
}

func (v *traveller) see(snap *graph.Snapshot) {
	v.Helper()
	got := contents(snap)
	noError(v.T, snap.Err())
	if want, ok := v.known[snap.Checkpoint]; ok && got != want {
		v.Fatalf("checkpoint %d in %q:\ngot  %s\nwant %s", snap.Checkpoint, snap.Namespace, got, want)
	}
	v.known[snap.Checkpoint] = got
}

func (v *traveller) check() {
	v.points = historyOf(v.T, v.g)
	for _, c := range childrenOf(v.T, v.g) {
		v.points = append(v.points, historyOf(v.T, v.g, graph.Options{Thread: "t", Namespace: c.Namespace})...)
	}
	for _, snap := range v.points {
		v.see(snap)
	}
	for range 4 {
		v.see(stateOf(v.T, v.g, v.points[v.rng.IntN(len(v.points))].At()))
	}
}

// finish takes a maze's thread to its end.
func finish(t *testing.T, g *graph.Graph) string {
	t.Helper()
	snap := stateOf(t, g)
	for calls := 0; len(snap.Tasks) > 0; calls++ {
		snap = invoke(t, g, proceed(snap, 100), manySteps)
		if calls == 1000 {
			t.Fatal("the run does not end")
		}
	}
	equal(t, stateOf(t, g).Status, checkpoint.Done)
	return contents(snap)
}

func copyThread(t *testing.T, from checkpoint.Saver) checkpoint.Saver {
	to := new(checkpoint.Memory)
	restoreThread(t, to, from)
	return to
}

// restoreThread replaces the thread in one saver with that in another.
func restoreThread(t *testing.T, to, from checkpoint.Saver) {
	head, err := from.Thread(t.Context(), "t")
	noError(t, err)
	logs, err := from.Logs(t.Context(), "t")
	noError(t, err)
	b := checkpoint.Batch{Delete: true, Status: head.Status}
	for _, log := range logs {
		for r, err := range from.Read(t.Context(), "t", log, 0) {
			noError(t, err)
			b.Append = append(b.Append, r)
		}
	}
	slices.Reverse(b.Append)
	claim, err := to.Claim(t.Context(), "t", checkpoint.Token{})
	noError(t, err)
	noError(t, errors.Join(claim.Write(t.Context(), b), claim.Release(t.Context())))
}
