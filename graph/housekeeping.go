package graph

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// Delete removes a thread, if there is one, with its schedules and background tasks. It
// fails with [checkpoint.ErrClaimed] while a run is working on the thread itself. A task
// that is at work is stopped and deleted by its queue, at the next sweep. If the thread
// is a task that has yet to report, a queue tells its parent.
func (a Archive) Delete(ctx context.Context, threadID string) error {
	if _, err := a.thread(threadID); err != nil {
		return err
	}
	claim, err := a.Saver.Claim(ctx, threadID, checkpoint.Token{})
	if err != nil {
		return err
	}
	// A claim that cannot be released frees itself with its process.
	defer func() { _ = claim.Release(context.WithoutCancel(ctx)) }()
	saver, hasInbox := a.Saver.(checkpoint.InboxSaver)
	if !hasInbox {
		return inThread(threadID, claim.Write(ctx, checkpoint.Batch{Delete: true}))
	}
	contents, err := inbox.Read(ctx, saver, threadID)
	if err == nil {
		err = contents.Delete(ctx, saver, claim, nil)
	}
	return inThread(threadID, err)
}

// Prune drops a thread's history, all but its keep newest checkpoints, and the
// child runs that have finished. Those that stay load as before, and
// unfinished work at any depth still resumes, so a checkpoint that a child of
// it started from stays too. Effects and decisions are kept. Like Delete, Prune
// takes the claim.
func (a Archive) Prune(ctx context.Context, threadID string, keep int) error {
	if keep < 1 {
		return fmt.Errorf("prune must keep at least 1 checkpoint, not %d: to keep none, delete the thread", keep)
	}
	return a.rewrite(ctx, threadID, nil, func(thread *record.Thread) (checkpoint.Batch, error) {
		return editor.Prune(ctx, thread, keep)
	})
}

// Rollback removes what was saved since the thread's head was to, at any
// depth, and restores that status. Usage, effects and decisions stay, since they
// cannot be taken back. Signals that were taken return to the inbox.
// If that point has been pruned, it changes nothing and
// fails with [checkpoint.ErrNotFound]. If claim is nil it takes one.
func (a Archive) Rollback(ctx context.Context, to checkpoint.Thread, claim checkpoint.Claim) error {
	return a.rewrite(ctx, to.ID, claim, func(thread *record.Thread) (checkpoint.Batch, error) {
		batch, err := editor.Rollback(ctx, thread, to)
		if err != nil {
			return batch, err
		}
		err = restoreInbox(ctx, thread, to, &batch)
		if err == nil || errors.Is(err, checkpoint.ErrCorrupt) {
			err = reopenBooks(ctx, thread, to.Seq, &batch)
		}
		if errors.Is(err, checkpoint.ErrCorrupt) {
			return batch, nil // A rollback is a way to be rid of damage.
		}
		return batch, err
	})
}

// rewrite makes the write that plan returns, under claim or else under its own.
func (a Archive) rewrite(ctx context.Context, threadID string, claim checkpoint.Claim, plan func(*record.Thread) (checkpoint.Batch, error)) error {
	thread, err := a.thread(threadID)
	if err != nil {
		return err
	}
	ownClaim := claim != nil
	if claim == nil {
		claim, err = a.Saver.Claim(ctx, threadID, checkpoint.Token{})
		if err != nil {
			return err
		}
		// A claim that cannot be released frees itself with its process.
		defer func() { _ = claim.Release(context.WithoutCancel(ctx)) }()
	}
	batch, err := plan(thread)
	if err == nil && len(batch.Truncate) > 0 {
		err = keepEventItems(ctx, thread, &batch, ownClaim)
	}
	if err == nil {
		err = claim.Write(ctx, batch)
	}
	return inThread(threadID, err)
}
