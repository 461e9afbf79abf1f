// Package taskstore is what the engine lends package store of a running task.
package taskstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// ErrNoStore means that a saver is not a [checkpoint.StoreSaver].
var ErrNoStore = errors.New("the checkpointer has no store")

// Check returns the store of a saver, or why it has none.
func Check(saver checkpoint.Saver) (checkpoint.StoreSaver, error) {
	s, ok := saver.(checkpoint.StoreSaver)
	if !ok {
		return nil, fmt.Errorf("%w: it is a %T, and must be a checkpoint.StoreSaver, as bbolt, PostgreSQL and memory are", ErrNoStore, saver)
	}
	return s, nil
}

// Key finds a [Task] in a node's context.
type Key struct{}

// A Task is one attempt of a task.
type Task interface {
	// Saver returns the run's checkpointer, or why it has no store.
	Saver() (checkpoint.StoreSaver, error)

	// Begin comes before a write. It stores the run's earlier work, so that a
	// restart finds this same task, and checks that the run holds its thread.
	Begin(ctx context.Context) error

	// Reserve reports whether this attempt had yet to use the receipt, and Release
	// frees the receipt of a write that failed.
	Reserve(receipt string) bool
	Release(receipt string)

	// Fail ends the call with a failure of the storage, as the run's own write would.
	Fail(err error) error
}
