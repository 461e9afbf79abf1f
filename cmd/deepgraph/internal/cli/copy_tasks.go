package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// This file keeps a thread and its background tasks together in a copy. A task cannot go
// on without its parent, and a parent without its tasks would pass for finished.

// withTasks returns the named threads, each followed by its background tasks. It refuses a
// task that is named without its parent.
func withTasks(ctx context.Context, source *store, named []string) (ids []string, err error) {
	for _, id := range named {
		parent, err := source.ties().Parent(ctx, id)
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) { // Copying the thread reports its damage.
			return nil, err
		}
		if parent.ID != "" && !slices.Contains(named, parent.ID) {
			return nil, refusef("thread %q is a background task of thread %q: name that one, which brings its tasks", id, parent.ID)
		}
		tasks, err := source.ties().Tasks(ctx, id)
		if err != nil {
			return nil, err
		}
		if parent.ID == "" {
			ids = append(ids, id)
		}
		for _, task := range tasks {
			_, err := source.Saver.Thread(ctx, task)
			if !errors.Is(err, checkpoint.ErrNotFound) {
				ids = append(ids, task)
			}
		}
	}
	// These are tasks that their parents have lost track of.
	for _, id := range named {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// checkParentCopied fails for a background task whose parent is at the source, and not at the target.
func checkParentCopied(ctx context.Context, source, target *store, id string) error {
	parent, err := source.ties().Parent(ctx, id)
	if parent.ID == "" || err != nil {
		return err
	}
	there, err := target.Saver.Thread(ctx, parent.ID)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	if err == nil && there.Created.Equal(parent.Created) {
		return nil
	}
	return fmt.Errorf("thread %q is a background task of thread %q, which has to be copied first", id, parent.ID)
}
