// Package unneeded tells whether a finished thread can be deleted without losing anything
// that has yet to happen. The queue and the command both ask it, so that they agree.
package unneeded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// An Error says why a thread is still needed.
type Error struct{ thread, why string }

func (e *Error) Error() string { return fmt.Sprintf("thread %q %s", e.thread, e.why) }

const pending = "has a schedule, a delayed run, or a message, report or notice that is yet to be read"

// Check fails with an [Error] if deleting the thread with the given inbox would lose work
// that its own status does not show.
func Check(ctx context.Context, saver checkpoint.InboxSaver, c *inbox.Contents) error {
	if err := CheckTasks(ctx, saver, c); err != nil {
		return err
	}
	if c.Pending {
		return &Error{c.Thread, pending}
	}
	if len(c.Tasks) == 0 {
		return checkReportRead(ctx, saver, c.Thread)
	}
	// A report may have left its task since the inbox was listed.
	unread, err := hasSteering(ctx, saver, c.Thread, inbox.ReportPrefix)
	if unread {
		return &Error{c.Thread, pending}
	}
	return err
}

// CheckTasks fails with an [Error] if a background task of the thread has yet to end, or to tell it so.
func CheckTasks(ctx context.Context, saver checkpoint.InboxSaver, c *inbox.Contents) error {
	for _, task := range c.Tasks {
		// In this order, a run that ends meanwhile is seen by its outcome.
		ended, err := hasEnded(ctx, saver, task)
		if err != nil {
			return err
		}
		if !ended {
			return &Error{c.Thread, "has the unfinished background task " + task}
		}
		theirs, err := inbox.Read(ctx, saver, task)
		if err != nil {
			return err
		}
		if theirs.Pending {
			return &Error{c.Thread, "has the background task " + task + ", which " + pending}
		}
	}
	return nil
}

func hasEnded(ctx context.Context, saver checkpoint.InboxSaver, task string) (bool, error) {
	// The runs are read first, since one that ends meanwhile may leave a pause.
	for _, err := range saver.Runs(ctx, checkpoint.RunQuery{Thread: task, Stage: checkpoint.Open}) {
		return false, err
	}
	head, err := saver.Thread(ctx, task)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound) || head.Status == checkpoint.Done:
		return true, nil
	case err != nil || head.Status == checkpoint.Paused || head.Status == checkpoint.Running:
		return false, err
	}
	// One call may wait for an answer though another has failed.
	snap, err := graph.Archive{Saver: saver}.State(ctx, graph.Options{Thread: task})
	if errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, checkpoint.ErrCorrupt) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	answerable := func(in graph.Interrupt) bool { return in.Deadline.IsZero() || in.Deadline.After(time.Now()) }
	return !slices.ContainsFunc(snap.Interrupts, answerable), nil
}

// checkReportRead fails for a background task whose parent has yet to read its report.
// The parent takes the task's files only then.
func checkReportRead(ctx context.Context, saver checkpoint.InboxSaver, task string) error {
	parent, err := inbox.Parent(ctx, saver, task)
	if errors.Is(err, checkpoint.ErrCorrupt) {
		return nil // Deleting is a way to be rid of damage.
	}
	if err != nil || parent.ID == "" {
		return err
	}
	unread, err := hasSteering(ctx, saver, parent.ID, inbox.ReportPrefix+task+"/")
	if unread {
		return &Error{task, fmt.Sprintf("has sent a report that thread %q is yet to read", parent.ID)}
	}
	return err
}

// hasSteering reports whether a thread has any whose key has the given prefix.
func hasSteering(ctx context.Context, saver checkpoint.InboxSaver, thread, prefix string) (bool, error) {
	for m, err := range saver.Messages(ctx, thread, inbox.Steering) {
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return false, err
		}
		if strings.HasPrefix(m.Key, prefix) {
			return true, nil
		}
	}
	return false, nil
}
