package editor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

var errPruned = fmt.Errorf("the point to roll back to has been pruned: %w", checkpoint.ErrNotFound)

// Rollback returns the write that removes what was saved since the thread's
// head was to.
func Rollback(ctx context.Context, t *record.Thread, to checkpoint.Thread) (checkpoint.Batch, error) {
	logs, err := t.Saver.Logs(ctx, t.ID)
	if err != nil {
		return checkpoint.Batch{}, err
	}
	if err := checkNotPruned(ctx, t, logs, to.Seq); err != nil {
		return checkpoint.Batch{}, err
	}
	batch := checkpoint.Batch{Status: cmp.Or(to.Status, checkpoint.Done), Truncate: map[string]uint64{}}
	for _, log := range logs {
		if record.KindOf(log) != record.Kept {
			batch.Truncate[log] = to.Seq + 1
		}
	}
	return batch, nil
}

// checkNotPruned returns an error unless the thread still holds all that it
// needed when its newest record was upTo.
func checkNotPruned(ctx context.Context, t *record.Thread, logs []string, upTo uint64) error {
	reader := t.Read(ctx, record.RootLog, 0)
	defer reader.Close()

	// The first commit after upTo followed one that was there at the time.
	var parent uint64
	for {
		at, err := reader.Next()
		switch {
		case errors.Is(err, checkpoint.ErrCorrupt) && ctx.Err() == nil:
			continue // A rollback is a way to be rid of damage.
		case err != nil:
			return err
		case at == nil && parent != 0:
			return errPruned
		case at == nil:
			return nil
		case at.Seq > upTo:
			parent = at.Parent
		case parent > at.Seq:
			return errPruned
		default:
			return checkChildrenKept(ctx, t, logs, record.RootLog, upTo, 0)
		}
	}
}

// checkChildrenKept returns an error if a child that was unfinished work of log
// at upTo has been pruned since.
func checkChildrenKept(ctx context.Context, t *record.Thread, logs []string, log string, upTo uint64, depth int) error {
	if upTo == 0 || depth > record.MaxDepth {
		return nil
	}
	reader := t.Read(ctx, log, upTo)
	defer reader.Close()
	at, err := reader.Next()
	if at == nil {
		return err
	}
	for i := range at.Tasks {
		if at.Tasks[i].Status == record.Done {
			continue
		}
		for _, child := range at.Tasks[i].Children() {
			if _, kept := slices.BinarySearch(logs, child.ID); !kept {
				return errPruned
			}
			if err := checkChildrenKept(ctx, t, logs, child.ID, upTo, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
