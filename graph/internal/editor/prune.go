package editor

import (
	"cmp"
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// Prune returns the write that drops all of a thread's history but its keep
// newest checkpoints and what its unfinished work needs.
func Prune(ctx context.Context, t *record.Thread, keep int) (checkpoint.Batch, error) {
	var none checkpoint.Batch
	head, err := t.Saver.Thread(ctx, t.ID)
	if err != nil {
		return none, err
	}
	reader := t.Read(ctx, record.RootLog, 0)
	defer reader.Close()
	newest, err := reader.Next()
	if newest == nil {
		return none, err
	}
	children, bases, err := liveChildren(ctx, t, newest)
	if err != nil {
		return none, err
	}
	kept, err := keptPoints(reader, newest, keep, bases)
	if err != nil {
		return none, err
	}
	commits, err := reader.Keep(ctx, record.RootLog, kept)
	if err != nil {
		return none, err
	}
	runs, err := keptRuns(ctx, t, record.RunLog, kept)
	if err != nil {
		return none, err
	}
	usage, err := keptRuns(ctx, t, record.UsageLog, kept)
	if err != nil {
		return none, err
	}
	signals, err := keptSignals(ctx, t, kept)
	if err != nil {
		return none, err
	}
	decisions, err := t.Format1Decisions(ctx) // They are in the records that will go.
	if err != nil {
		return none, err
	}
	logs, err := t.Saver.Logs(ctx, t.ID)
	if err != nil {
		return none, err
	}

	batch := checkpoint.Batch{Time: head.Updated, Truncate: map[string]uint64{}, Append: slices.Concat(commits, runs, usage, signals)}
	for i, d := range decisions {
		batch.Append = append(batch.Append, record.Encode(record.DecisionLog, head.Seq+1+uint64(i), d))
	}
	for _, log := range logs {
		rewritten := log == record.RunLog || log == record.UsageLog || log == record.SignalLog
		if rewritten || record.KindOf(log) == record.Checkpoints && !children[log] {
			batch.Truncate[log] = 0
		}
		if record.IsChildList(log) {
			listed, err := keptChildren(ctx, t, log, children)
			if err != nil {
				return none, err
			}
			batch.Truncate[log] = 0
			batch.Append = append(batch.Append, listed...)
		}
	}
	return batch, nil
}

// liveChildren returns the logs that the thread's unfinished tasks will come
// back to, and the outermost run's commits that those inherit from.
func liveChildren(ctx context.Context, t *record.Thread, newest *record.Point) (logs map[string]bool, bases []uint64, err error) {
	tasks, err := t.Unfinished(ctx, "", newest)
	if err != nil {
		return nil, nil, err
	}
	logs = map[string]bool{}
	for _, task := range tasks {
		for _, child := range task.Children() {
			logs[child.ID] = true
			if task.Caller != nil {
				continue
			}
			saved, err := t.Load(ctx, child.ID, 0)
			if err != nil {
				return nil, nil, err
			}
			if saved != nil && saved.State.Base != nil {
				bases = append(bases, saved.State.Base.At)
			}
		}
	}
	return logs, bases, nil
}

// keptPoints returns the keep newest points, and the older ones among bases.
func keptPoints(reader *record.Reader, newest *record.Point, keep int, bases []uint64) ([]*record.Point, error) {
	oldestBase := slices.Min(append(bases, newest.Seq))
	kept := []*record.Point{newest}
	for n := 1; n < keep || kept[len(kept)-1].Seq > oldestBase; n++ {
		at, err := reader.Next()
		if at == nil {
			return kept, err
		}
		if n < keep || slices.Contains(bases, at.Seq) {
			kept = append(kept, at)
		}
	}
	return kept, nil
}

// keptSignals returns the records of the signals that a rollback to one of the points
// would give back, oldest first.
func keptSignals(ctx context.Context, t *record.Thread, points []*record.Point) ([]checkpoint.Record, error) {
	oldest := slices.MinFunc(points, func(a, b *record.Point) int { return cmp.Compare(a.Seq, b.Seq) })
	var kept []checkpoint.Record
	for taken, err := range record.Records[*record.Task](ctx, t, record.SignalLog) {
		if err != nil {
			return nil, err
		}
		if taken.Seq < oldest.Seq {
			break
		}
		kept = append(kept, record.Encode(record.SignalLog, taken.Seq, taken))
	}
	slices.Reverse(kept)
	return kept, nil
}

// keptRuns returns a log's records of the runs that the points belong to, oldest first.
func keptRuns(ctx context.Context, t *record.Thread, log string, points []*record.Point) ([]checkpoint.Record, error) {
	wanted := map[uint64]bool{}
	for _, at := range points {
		wanted[at.Run] = true
	}
	var kept []checkpoint.Record
	for run, err := range record.Records[*record.Run](ctx, t, log) {
		if err != nil {
			return nil, err
		}
		if wanted[run.ID] {
			kept = append(kept, record.Encode(log, run.Seq, run))
		}
	}
	slices.Reverse(kept)
	return kept, nil
}

// keptChildren returns a list's records of the children whose logs are live, oldest first.
func keptChildren(ctx context.Context, t *record.Thread, list string, live map[string]bool) ([]checkpoint.Record, error) {
	var kept []checkpoint.Record
	for rec, err := range record.Records[*record.Task](ctx, t, list) {
		if err != nil {
			return nil, err
		}
		child, err := record.ChildRunOf(rec)
		if err != nil {
			return nil, err
		}
		if live[record.LogOf(child.Namespace)] {
			kept = append(kept, record.Encode(list, rec.Seq, rec))
		}
	}
	slices.Reverse(kept)
	return kept, nil
}
