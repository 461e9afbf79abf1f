package editor

import (
	"context"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/eventlog"
)

// Copy returns the write that makes another thread with the history of t. It has
// none of the questions and answers that tasks would go on from, nor the events of
// queued runs, nor the signals that a rollback would give back.
func Copy(ctx context.Context, t *record.Thread) (checkpoint.Batch, error) {
	var none checkpoint.Batch
	head, err := t.Saver.Thread(ctx, t.ID)
	if err != nil {
		return none, err
	}
	logs, err := t.Saver.Logs(ctx, t.ID)
	if err != nil {
		return none, err
	}
	batch := checkpoint.Batch{Seq: head.Seq, Data: head.Data, Status: checkpoint.Stopped}
	if head.Status == checkpoint.Done {
		batch.Status = checkpoint.Done
	}
	for _, log := range logs {
		if strings.HasPrefix(log, eventlog.Prefix) || log == eventlog.Items || log == record.SignalLog {
			continue
		}
		records, err := copyLog(ctx, t, log)
		if err != nil {
			return none, err
		}
		batch.Append = append(batch.Append, records...)
	}

	// Format 1 has its decisions only in the notes that are left out.
	decisions, err := t.Format1Decisions(ctx)
	for _, d := range decisions {
		batch.Seq++
		batch.Append = append(batch.Append, record.Encode(record.DecisionLog, batch.Seq, d))
	}
	return batch, err
}

// copyLog returns a log's records, oldest first.
func copyLog(ctx context.Context, t *record.Thread, log string) ([]checkpoint.Record, error) {
	var records []checkpoint.Record
	for stored, err := range t.Saver.Read(ctx, t.ID, log, 0) {
		if err == nil && record.HoldsCheckpoints(log) {
			stored, err = withoutQuestions(log, stored)
		}
		if err != nil {
			return nil, err
		}
		stored.Log = log
		records = append(records, stored)
	}
	slices.Reverse(records)
	return records, nil
}

func withoutQuestions(log string, stored checkpoint.Record) (checkpoint.Record, error) {
	rec, err := record.Decode(stored)
	task, isTask := rec.(*record.Task)
	if err != nil || !isTask {
		return stored, err
	}
	forgetQuestions(task)
	return record.Encode(log, stored.Seq, task), nil
}
