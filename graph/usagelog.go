package graph

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A thread's head has the books of only its latest run and of unfinished
// children, so that it stays small. Books that are closed go to the usage log.
// A rollback opens them again, since the work that it brings back must not get
// its budget a second time.

// switchRun makes the run with the given id the one that usage is counted for.
func (s *session) switchRun(id uint64) {
	s.ledger.noteVersion(s.graph)
	s.saveClosed(s.ledger.switchRun(runBooks{ID: id}))
}

// closeBudget closes the books of a child that has finished.
func (s *session) closeBudget(childID string) { s.saveClosed(s.ledger.closeBudget(childID)) }

func (s *session) saveClosed(closed runBooks) {
	if s.thread.Saved() && !closed.empty() {
		s.thread.Add(record.Entry{Log: record.UsageLog, Record: closed.record()})
	}
}

func (b runBooks) empty() bool { return len(b.Run) == 0 && len(b.Budgets) == 0 }

func (b runBooks) record() *record.Run {
	data, _ := json.Marshal(b) // Finite numbers always encode.
	return &record.Run{ID: b.ID, Data: data}
}

// reopenBooks adds to a rollback the books of the run and the children that
// were at work when the thread's newest record was upTo. If it fails, it has
// not changed the batch.
func reopenBooks(ctx context.Context, thread *record.Thread, upTo uint64, batch *checkpoint.Batch) error {
	if upTo == 0 {
		return nil
	}
	reader := thread.Read(ctx, record.RootLog, upTo)
	defer reader.Close()
	at, err := reader.Next()
	if at == nil {
		return err
	}
	run, children, err := closedSince(ctx, thread, at.Run, upTo)
	if err != nil {
		return err
	}
	head, err := thread.Saver.Thread(ctx, thread.ID)
	if err != nil {
		return err
	}
	var l ledger
	if err := l.decode(head.Data); err != nil {
		return err
	}

	if closed := l.switchRun(run); !closed.empty() {
		batch.Append = append(batch.Append, record.Encode(record.UsageLog, head.Seq+1, closed.record()))
	}
	l.books.Budgets = overlay(children, l.books.Budgets)
	l.dirty = l.dirty || len(children) > 0
	batch.Data = l.encode()
	return nil
}

// closedSince returns the newest books of a run, and of each of its children,
// among those that were closed after the record seq.
func closedSince(ctx context.Context, thread *record.Thread, runID, seq uint64) (run runBooks, children Accounts, err error) {
	run.ID = runID
	for rec, err := range record.Records[*record.Run](ctx, thread, record.UsageLog) {
		if err != nil || rec.Seq <= seq {
			return run, children, err
		}
		if rec.ID != runID {
			continue
		}
		var closed runBooks
		if err := json.Unmarshal(rec.Data, &closed); err != nil {
			return run, children, fmt.Errorf("%w: a run's usage: %w", checkpoint.ErrCorrupt, err)
		}
		if run.Run == nil && closed.Run != nil {
			run = closed
		}
		children = overlay(closed.Budgets, children)
	}
	return run, children, nil
}
