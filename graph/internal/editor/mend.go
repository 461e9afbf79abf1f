package editor

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A Mending is the write that puts in order a thread which has lost records.
type Mending struct {
	Batch   checkpoint.Batch
	Dropped int // Dropped counts the checkpoints that needed a record which is lost.

	// InDoubt is set if an effect may have started with no record left of that.
	InDoubt bool

	thread *record.Thread
	seq    uint64         // seq is the thread's highest so far.
	added  []record.Entry // added has the new records, which follow all that are kept.
}

// Mend works that out, given the logs that lack records, and whether others may.
func Mend(ctx context.Context, t *record.Thread, harmed []string, unknown bool) (*Mending, error) {
	head, err := t.Saver.Thread(ctx, t.ID)
	if err != nil {
		return nil, err
	}
	logs, err := t.Saver.Logs(ctx, t.ID)
	if err != nil {
		return nil, err
	}
	m := &Mending{thread: t, seq: head.Seq, InDoubt: unknown || slices.ContainsFunc(harmed, record.IsEffectLog)}
	if !m.InDoubt && !slices.ContainsFunc(harmed, record.HoldsCheckpoints) {
		return m, nil
	}
	m.Batch = checkpoint.Batch{Time: head.Updated, Truncate: map[string]uint64{}}
	for _, log := range logs {
		if !record.HoldsCheckpoints(log) {
			continue
		}
		if err := m.keepReadable(ctx, log); err != nil {
			return nil, err
		}
	}
	if m.InDoubt {
		if err := m.recountEffects(ctx, logs, harmed); err != nil {
			return nil, err
		}
	}
	for _, e := range m.added {
		m.seq++
		m.Batch.Append = append(m.Batch.Append, record.Encode(e.Log, m.seq, e.Record))
	}
	return m, nil
}

// keepReadable rewrites a log with the checkpoints that can still be loaded.
func (m *Mending) keepReadable(ctx context.Context, log string) error {
	reader := m.thread.Read(ctx, log, 0)
	defer reader.Close()
	var kept []*record.Point
	for {
		at, err := reader.Next()
		if at == nil && err == nil {
			break
		}
		if err == nil {
			_, err = at.State(ctx)
		}
		switch {
		case err == nil:
			kept = append(kept, at)
		case errors.Is(err, checkpoint.ErrCorrupt), errors.Is(err, checkpoint.ErrNotFound):
			m.Dropped++
		default:
			return err
		}
	}
	if m.InDoubt && len(kept) > 0 {
		for task := range reader.TaskRecords() {
			forgetQuestions(task)
		}
		m.doubtTasks(log, kept[0])
	}
	records, err := reader.Keep(ctx, log, kept)
	m.Batch.Truncate[log] = 0
	m.Batch.Append = append(m.Batch.Append, records...)
	return err
}

// forgetQuestions takes a record's questions and answers out, so that its task starts
// again and asks afresh. It is done to old steps too, since a rollback can bring one back.
func forgetQuestions(task *record.Task) {
	task.Notes = slices.DeleteFunc(slices.Clone(task.Notes), func(n record.Note) bool {
		return n.Kind == record.Question || n.Kind == record.Answer || n.Kind == record.Withdrawal
	})
	task.Open = nil
	if task.Status == record.Paused {
		task.Status = record.Pending
	}
}

// doubtTasks has the unfinished tasks of a point find every effect started.
func (m *Mending) doubtTasks(log string, at *record.Point) {
	for i := range at.Tasks {
		if at.Tasks[i].Status == record.Done {
			continue
		}
		doubt := &record.Task{At: at.Seq, Index: i, Status: record.Unchanged, Notes: []record.Note{{Kind: record.Doubt}}}
		m.added = append(m.added, record.Entry{Log: log, Record: doubt})
	}
}

// recountEffects gives one more start to each effect whose log lacks records, or is
// gone although a decision says that it started. A replay then finds it too.
func (m *Mending) recountEffects(ctx context.Context, logs, harmed []string) error {
	effects := map[string]record.Note{}
	for _, log := range harmed {
		if record.IsEffectLog(log) {
			effects[log] = record.Note{}
		}
	}
	for d, err := range record.Records[*record.Decision](ctx, m.thread, record.DecisionLog) {
		if err != nil {
			return err
		}
		known, isHarmed := effects[d.Key]
		_, exists := slices.BinarySearch(logs, d.Key)
		if d.Event == record.Started && known.Data == nil && (isHarmed || !exists) {
			effects[d.Key] = record.Note{Data: d.Data}
		}
	}
	for _, log := range slices.Sorted(maps.Keys(effects)) {
		note := record.Note{Kind: record.Effect, N: 1, Data: effects[log].Data}
		for older, err := range record.Records[*record.Task](ctx, m.thread, log) {
			if err != nil {
				return err
			}
			for _, n := range older.Notes {
				note.N = max(note.N, n.N+1)
			}
		}
		m.added = append(m.added, record.Entry{Log: log, Record: &record.Task{Status: record.Unchanged, Notes: []record.Note{note}}})
	}
	return nil
}
