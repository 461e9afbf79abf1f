package threads

import (
	"context"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/unneeded"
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
	return inbox.Parent(ctx, t.Saver, task)
}

// Schedules returns a thread's schedules, as they are stored in [checkpoint.ScheduleInbox].
func (t Ties) Schedules(ctx context.Context, thread string) ([]checkpoint.Message, error) {
	return inbox.Schedules(ctx, t.Saver, thread)
}

// A NeededError says why deleting a thread would lose something that has yet to happen.
type NeededError = unneeded.Error

// CheckUnneeded fails with a [NeededError] if deleting a finished thread would lose work
// that its own status does not show.
func (t Ties) CheckUnneeded(ctx context.Context, thread string) error {
	contents, err := inbox.Read(ctx, t.Saver, thread)
	if err != nil {
		return err
	}
	return unneeded.Check(ctx, t.Saver, contents)
}

// DeleteUnneeded is [graph.Archive.Delete] for a thread that passes CheckUnneeded under its
// claim, and then check in the commit that deletes it.
func (t Ties) DeleteUnneeded(ctx context.Context, thread string, check func(checkpoint.Agenda) error) error {
	claim, err := t.Saver.Claim(ctx, thread, checkpoint.Token{})
	if err != nil {
		return err
	}
	// A claim that cannot be released frees itself with its process.
	defer func() { _ = claim.Release(context.WithoutCancel(ctx)) }()
	contents, err := inbox.Read(ctx, t.Saver, thread)
	if err != nil {
		return err
	}
	if err := unneeded.Check(ctx, t.Saver, contents); err != nil {
		return err
	}
	return contents.Delete(ctx, t.Saver, claim, check)
}
