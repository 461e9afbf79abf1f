package api

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

// authors finds the runs that saved a thread's checkpoints. It reads each run at
// most once, newest first, and no further back than it must.
type authors struct {
	read  []queue.Run
	next  func() (queue.Run, error, bool)
	close func()
}

// authorsOf returns those of a thread. The caller must close them.
func authorsOf(ctx context.Context, t *threads.Thread) *authors {
	next, stop := iter.Pull2(t.Runs(ctx))
	return &authors{next: next, close: stop}
}

// of returns the zero Run for a checkpoint that no queued run saved, or whose run is gone.
func (a *authors) of(snap *graph.Snapshot) (queue.Run, error) {
	saved := func(run queue.Run) bool { return run.After < snap.Checkpoint && snap.Checkpoint <= run.UpTo }
	if i := slices.IndexFunc(a.read, saved); i >= 0 {
		return a.read[i], nil
	}
	for {
		run, err, more := a.next()
		if threads.IsDamage(err) {
			continue
		}
		if err != nil || !more {
			return queue.Run{}, err
		}
		a.read = append(a.read, run)
		if saved(run) {
			return run, nil
		}
	}
}

// showState is [showState] with the metadata of the state's run.
func (a *authors) showState(snap *graph.Snapshot) (*wire.State, error) {
	shown, err := showState(snap)
	if err != nil || snap == nil {
		return shown, err
	}
	run, err := a.of(snap)
	shown.Metadata = metadataOf(snap, run)
	return shown, err
}

// sourceOf returns the clients' word for what made a checkpoint.
func sourceOf(snap *graph.Snapshot) string {
	if snap.Source == graph.SourceStep {
		return "loop"
	}
	return string(snap.Source)
}

// metadataOf returns that of a checkpoint, given the run that saved it or the zero Run.
func metadataOf(snap *graph.Snapshot, run queue.Run) wire.Object {
	metadata := wire.Object{}
	if run.ID != "" {
		maps.Copy(metadata, dataOf(run).Metadata)
		metadata["run_id"] = wire.Quote(run.ID)
		metadata[threads.GraphKey] = wire.Quote(run.Graph)
		metadata[assistantKey] = wire.Quote(assistantOf(run))
	}
	metadata["thread_id"] = wire.Quote(snap.Thread)
	metadata["source"] = wire.Quote(sourceOf(snap))
	metadata["step"] = strconv.AppendInt(nil, int64(snap.Step), 10)
	return metadata
}
