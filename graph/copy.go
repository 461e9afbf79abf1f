package graph

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// Copy makes a new thread with the state, history, decisions and usage of another, and
// the given metadata. It fails with [checkpoint.ErrExists] if there is a thread by that
// name, and with [checkpoint.ErrClaimed] while a run is working on the original.
//
// Unfinished work stays with the original, so that it is not done twice. The copy's last step
// is ended as by [Graph.UpdateAs] with [End]. Its history has no answers, so a replay asks again.
func (g *Graph) Copy(ctx context.Context, from, to string, metadata map[string]string) error {
	archive := Archive{g.config.Checkpointer}
	original, err := archive.thread(from)
	if err := errors.Join(err, checkThread(to)); err != nil {
		return err
	}
	claim, err := archive.Saver.Claim(ctx, from, checkpoint.Token{})
	if err != nil {
		return inThread(from, err)
	}
	batch, err := editor.Copy(ctx, original)
	_ = claim.Release(ctx) // At worst it ends with the process.
	if err != nil {
		return inThread(from, err)
	}
	if batch.Status != checkpoint.Done {
		batch, err = g.endStepOf(ctx, to, batch)
		if err != nil {
			return err
		}
	}
	batch.Metadata = metadata
	return archive.rewrite(ctx, to, nil, func(*record.Thread) (checkpoint.Batch, error) {
		_, err := archive.Saver.Thread(ctx, to)
		if err == nil {
			return batch, fmt.Errorf("it %w", checkpoint.ErrExists)
		}
		if errors.Is(err, checkpoint.ErrNotFound) {
			return batch, nil
		}
		return batch, err
	})
}

// endStepOf takes the write that makes a thread, and returns one that makes it with its last
// step ended. It works in memory, so that no crash can leave a copy that has work to do.
func (g *Graph) endStepOf(ctx context.Context, id string, batch checkpoint.Batch) (checkpoint.Batch, error) {
	staged := &Graph{config: g.config, program: g.program, nodes: g.nodes}
	staged.config.Checkpointer = new(checkpoint.Memory)
	archive := Archive{staged.config.Checkpointer}
	err := archive.rewrite(ctx, id, nil, func(*record.Thread) (checkpoint.Batch, error) { return batch, nil })
	if err != nil {
		return batch, err
	}
	if _, err := staged.UpdateAs(ctx, Options{Thread: id}, End); err != nil {
		return batch, err
	}
	return editor.Copy(ctx, &record.Thread{Saver: archive.Saver, ID: id})
}
