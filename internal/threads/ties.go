package threads

import (
	"context"
	"errors"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// Ties finds what belongs with a thread that is to be copied or deleted: its parent, its
// background tasks and its schedules. It is for one who holds the database, and checks no role.
type Ties struct {
	Saver checkpoint.InboxSaver
}

// Tasks returns the ids of the background tasks that a thread has started. Some may have been deleted.
func (t Ties) Tasks(ctx context.Context, thread string) ([]string, error) {
	return inbox.Tasks(ctx, t.Saver, thread)
}

// Parent returns the head of the thread that started a background task. It returns the zero
// head if that has been deleted, or the thread is no task.
func (t Ties) Parent(ctx context.Context, task string) (checkpoint.Thread, error) {
	link, err := inbox.ReadLink(ctx, t.Saver, task)
	if link == nil || err != nil {
		return checkpoint.Thread{}, err
	}
	parent, err := t.Saver.Thread(ctx, link.Parent)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return checkpoint.Thread{}, err
	}
	if !link.IsParent(parent) {
		return checkpoint.Thread{}, nil
	}
	return parent, nil
}

// Schedules returns a thread's schedules, as they are stored in [checkpoint.ScheduleInbox].
func (t Ties) Schedules(ctx context.Context, thread string) ([]checkpoint.Message, error) {
	return inbox.Schedules(ctx, t.Saver, thread)
}

// DropSchedules removes the schedules of a thread that is about to be deleted.
func (t Ties) DropSchedules(ctx context.Context, thread string) error {
	return inbox.DropSchedules(ctx, t.Saver, thread)
}

// ExpectsWork reports whether a thread has steering, a report or a schedule, which are to
// give it more work though it may be done.
func (t Ties) ExpectsWork(ctx context.Context, thread string) (bool, error) {
	return t.hasMessage(ctx, thread, inbox.BringsWork)
}

// HasReport reports whether a parent has yet to read a report of the given task.
func (t Ties) HasReport(ctx context.Context, parent, task string) (bool, error) {
	return t.hasMessage(ctx, parent, func(m checkpoint.Message) bool { return strings.HasPrefix(m.Key, inbox.ReportPrefix+task+"/") })
}

func (t Ties) hasMessage(ctx context.Context, thread string, match func(checkpoint.Message) bool) (bool, error) {
	for m, err := range t.Saver.Messages(ctx, thread, "") {
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return false, err
		}
		if match(m) {
			return true, nil
		}
	}
	return false, nil
}
