package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// receiptFor returns the id of a write by the task of ctx. It is stored, and tells
// nothing of the item, since it outlasts an erasure.
func receiptFor(ctx context.Context, at checkpoint.Address, step string) checkpoint.Receipt {
	t := graph.TaskFrom(ctx)
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %x %x %x", t.ID(), step, at.Key, at.Namespace))
	return checkpoint.Receipt{Thread: t.Thread(), Key: "store/" + hex.EncodeToString(sum[:16])}
}

func (p place) hasReceipt(ctx context.Context, r checkpoint.Receipt) (bool, error) {
	_, err := p.saver.Message(ctx, r.Thread, r.Key)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return false, nil
	}
	return err == nil, p.failed(ctx, err)
}

// commitOnce commits a task's write, unless an earlier attempt has.
func (w write) commitOnce(ctx context.Context, step string) error {
	w.receipt = receiptFor(ctx, w.at, step)
	if !w.task.Reserve(w.receipt.Key) {
		return itemError(w.at, invalid("the task has already written it: give each write its own Options.Step"))
	}
	done, err := w.hasReceipt(ctx, w.receipt)
	if err == nil && !done {
		err = w.commit(ctx)
	}
	if err != nil {
		w.task.Release(w.receipt.Key)
	}
	return err
}

// Wrote reports whether the task of ctx, in this attempt or an earlier one, has made
// its write to an item with the given [Options.Step].
func (s Space[T]) Wrote(ctx context.Context, key, step string) (bool, error) {
	p, at, err := s.openItem(ctx, key)
	if err != nil || p.task == nil {
		return false, err
	}
	return p.hasReceipt(ctx, receiptFor(ctx, at, step))
}
