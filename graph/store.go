package graph

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/taskstore"
)

// ErrNoStore means that something needs the store, and the checkpointer is not a
// [checkpoint.StoreSaver].
var ErrNoStore = taskstore.ErrNoStore

// checkStoreNeeds returns an error if the graph is known to need a store, and saver has none.
func (g *Graph) checkStoreNeeds(saver checkpoint.Saver) error {
	if !g.config.NeedsStore {
		return nil
	}
	if _, err := taskstore.Check(saver); err != nil {
		return fmt.Errorf("it uses the store: %w", err)
	}
	return nil
}

// A storeTask is a task as a [taskstore.Task].
type storeTask struct{ t *Task }

func (s storeTask) Saver() (checkpoint.StoreSaver, error) {
	thread := &s.t.run.session.thread
	if !thread.Saved() {
		return nil, fmt.Errorf("the store is in the run's checkpointer: %w", ErrNoCheckpointer)
	}
	return taskstore.Check(thread.Saver)
}

func (s storeTask) Begin(ctx context.Context) error {
	if err := s.t.checkRunning(); err != nil {
		return err
	}
	if err := s.t.run.session.thread.Flush(); err != nil {
		return err
	}
	return s.t.Confirm(ctx)
}

func (s storeTask) Reserve(receipt string) bool {
	free := true // A task that may start no more work is refused by Begin.
	_ = s.t.withMemo(func(m *memo) error {
		free = m.receipts[receipt] != s.t
		if m.receipts == nil {
			m.receipts = map[string]*Task{}
		}
		m.receipts[receipt] = s.t
		return nil
	})
	return free
}

func (s storeTask) Release(receipt string) {
	_ = s.t.withMemo(func(m *memo) error { // A task that has ended has no more use for it.
		delete(m.receipts, receipt)
		return nil
	})
}

func (s storeTask) Fail(err error) error { return s.t.run.session.thread.Fail(err) }
