package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// Damage says what a thread has lost.
type Damage struct {
	Logs []string // Logs names those that lack some or all of their records.
	Head bool     // Head is set if its status is not known.

	// Unknown is set if it may also lack records of logs that cannot be named.
	Unknown bool
}

// Mend puts in order a thread that has been copied from damaged storage without what
// could not be read, and says in words what it has changed. It takes the claim.
//
// It drops the checkpoints that need a lost record. If the start of an effect may be
// among those, it drops all answers too, and the unfinished tasks then find each of
// their effects started, so their calls are in doubt. A thread whose unfinished work
// may have changed is left stopped, and its queued runs fail, so that only a person
// continues it.
func (a Archive) Mend(ctx context.Context, threadID string, d Damage) (changes []string, err error) {
	thread, err := a.thread(threadID)
	if err != nil {
		return nil, err
	}
	claim, err := a.Saver.Claim(ctx, threadID, checkpoint.Token{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = claim.Release(context.WithoutCancel(ctx)) }() // At worst it ends with the process.

	records, err := editor.Mend(ctx, thread, d.Logs, d.Unknown)
	if err == nil {
		err = claim.Write(ctx, records.Batch)
	}
	if err != nil {
		return nil, inThread(threadID, err)
	}
	m := mender{Mending: records, damage: d, claim: claim, thread: &record.Thread{Saver: a.Saver, ID: threadID}}
	err = m.settle(ctx)
	return m.changes, inThread(threadID, err)
}

// A mender gives a thread the status, wake message and runs that fit its mended records.
type mender struct {
	*editor.Mending
	damage  Damage
	claim   checkpoint.Claim
	thread  *record.Thread
	changes []string
}

func (m *mender) say(format string, args ...any) {
	m.changes = append(m.changes, fmt.Sprintf(format, args...))
}

func (m *mender) settle(ctx context.Context) error {
	head, err := m.thread.Saver.Thread(ctx, m.thread.ID)
	if err != nil {
		return err
	}
	at, tasks, err := newestStep(ctx, m.thread)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	if m.Dropped > 0 {
		m.say("%d of its checkpoints, which needed a record that is lost", m.Dropped)
	}
	if m.InDoubt {
		m.say("perhaps the record that a call was started: its answers are void, and its unfinished calls are in doubt")
	}
	lostSettings := slices.Contains(m.damage.Logs, record.RunLog)
	if lostSettings && len(tasks) > 0 {
		m.say("perhaps the principal, context and limits of its unfinished run")
	}

	batch := checkpoint.Batch{Time: head.Updated, Status: head.Status, Asleep: asleep(tasks)}
	moved := m.InDoubt || lostSettings || slices.ContainsFunc(m.damage.Logs, record.HoldsCheckpoints)
	wasPaused := head.Status == checkpoint.Paused || m.damage.Head
	stillPaused := wasPaused && m.Dropped == 0 && !m.InDoubt && !lostSettings && allAwait(tasks)
	stops := false
	switch {
	case !moved && !m.damage.Head:
	case len(tasks) == 0 && (head.Status == checkpoint.Done || !moved):
		batch.Status = checkpoint.Done
	case len(tasks) == 0:
		batch.Status = checkpoint.Stopped
		stops = true
		m.say("any work that it had yet to finish, with the requests that waited for an answer; it is stopped")
	case stillPaused:
		batch.Status = checkpoint.Paused
	default:
		batch.Status = checkpoint.Stopped
		stops = moved
		m.say("it is stopped at checkpoint %d; see what has happened since, before you resume it", at.Seq)
	}
	if err := m.restoreWake(ctx, tasks, &batch); err != nil {
		return err
	}
	return m.write(ctx, batch, stops)
}

// allAwait reports whether each unfinished task waits for something, or has a child that does.
func allAwait(tasks []*record.Unfinished) bool {
	for i, task := range tasks {
		waits := i+1 < len(tasks) && tasks[i+1].Caller == task
		for range task.Awaited() {
			waits = true
		}
		if !waits {
			return false
		}
	}
	return true
}

// restoreWake gives a paused thread a wake message, if it should have one and does not.
func (m *mender) restoreWake(ctx context.Context, tasks []*record.Unfinished, batch *checkpoint.Batch) error {
	saver, ok := m.thread.Saver.(checkpoint.InboxSaver)
	if !ok || batch.Status != checkpoint.Paused || wakeOf("", tasks, nil) == nil {
		return nil
	}
	_, err := saver.Message(ctx, m.thread.ID, inbox.WakeKey)
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	wake, _ := inbox.Rebuild(inbox.WakeKey, inbox.Now())
	inbox.Post(batch, wake)
	return nil
}

// write stores the batch. If the thread stops, its open runs lose their data, since one
// could carry an old answer. A queue shows such a run as failed.
func (m *mender) write(ctx context.Context, batch checkpoint.Batch, stops bool) error {
	saver, ok := m.thread.Saver.(checkpoint.RunSaver)
	if !ok || !stops {
		return m.claim.Write(ctx, batch)
	}
	var failed []checkpoint.Run
	err := saver.Amend(ctx, m.thread.ID, m.claim, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		failed = agenda.Open
		for i := range failed {
			failed[i].Data = nil
			failed[i].Parked = false
		}
		return checkpoint.Amendment{Batch: batch, Put: failed}, nil
	})
	for _, run := range failed {
		m.say("its queued run %q, which now fails", run.ID)
	}
	return err
}
