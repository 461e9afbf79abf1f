package queue

import (
	"context"
	"log/slog"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
)

// This file finishes what the deletion of a thread has left to do. See [inbox.Deletion].

// fireDeletion tells a deleted task's parent, or deletes a deleted parent's tasks.
func (q *Queue) fireDeletion(ctx context.Context, due checkpoint.Message) error {
	finished, failure := q.finishDeletion(ctx, due)
	if refused(failure) || ctx.Err() != nil {
		return failure
	}
	if failure != nil {
		q.log(slog.LevelWarn, "the deletion of a thread could not be finished, and will be tried again", "thread", due.Thread, "error", failure)
	}
	return q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		if finished && failure == nil {
			inbox.Drop(&l.batch, m.Key)
		} else {
			l.postpone(m, taskRetry)
		}
		return nil
	})
}

func (q *Queue) finishDeletion(ctx context.Context, due checkpoint.Message) (finished bool, err error) {
	m, err := q.inbox.Message(ctx, due.Thread, due.Key)
	if err != nil {
		return true, ignore(err, checkpoint.ErrNotFound)
	}
	deletion, err := inbox.Decode[inbox.Deletion](m)
	if err != nil {
		return false, err
	}
	if deletion.Link != nil {
		report := tasks.NewReport(due.Thread, tasks.Cancelled)
		report.Error = "its thread was deleted"
		return true, q.postReport(ctx, deletion.Link, report, strings.TrimPrefix(due.Key, inbox.DeletionPrefix))
	}
	working, err := inbox.DeleteOrphans(ctx, q.inbox, deletion.Tasks)
	if err != nil {
		return false, err
	}
	for _, task := range working {
		if err := q.stopOrphan(ctx, task); err != nil {
			return false, err
		}
	}
	return len(working) == 0, nil
}

// stopOrphan cancels the runs of a task whose parent is gone.
func (q *Queue) stopOrphan(ctx context.Context, task string) error {
	err := q.amend(ctx, task, nil, func(l *line) error {
		for _, e := range l.unfinished() {
			e.hush()
			e.stop(false)
		}
		return nil
	})
	if err == nil {
		q.wake(ctx, task)
	}
	return err
}
