// Package recorder turns a run's checkpoints and outcomes into records, and
// records back into a run. It decides when a whole state is stored, and when a
// run waits for its saver.
//
// A [Thread] is one call's hold on a thread, and a [Log] records one run in it.
// Both also serve a run that is not saved, and then store nothing.
package recorder

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// Durability says what [Thread.Sync] waits for. It mirrors graph.Durability.
type Durability uint8

// The modes.
const (
	Sync Durability = iota
	Async
	Exit
)

// A Thread is a claimed thread that the outermost run and all its children
// write to. It is safe for concurrent use. The zero Thread saves nothing.
type Thread struct {
	record.Thread

	// Found is the thread's head when it was claimed, or zero if it had none.
	Found checkpoint.Thread

	claim      checkpoint.Claim
	borrowed   bool // borrowed is set if the claim is the caller's to release.
	journal    *record.Journal
	durability Durability
	effects    effects

	// reserved has the keys of the messages that tasks have been given in this
	// call. Such a message stays in the inbox until the write that applies it.
	reserved sync.Map

	// failure is the first storage failure. No node may handle it, since going
	// on would do work that cannot be saved, or that was done before.
	failure atomic.Pointer[error]
}

// Options say how to open a thread.
type Options struct {
	Saver checkpoint.Saver
	ID    string

	// Claim is one that the caller holds. If it is nil, Open takes one.
	Claim checkpoint.Claim

	Durability Durability

	// Metadata is stored with the first write.
	Metadata map[string]string

	// Data is called for each write. It returns the head's new data, or nil.
	Data func() []byte
}

// Open claims a thread and reads its head. If it succeeds, the caller must call
// [Thread.Release].
func (t *Thread) Open(ctx context.Context, opts Options) (err error) {
	t.Saver = opts.Saver
	t.ID = opts.ID
	t.durability = opts.Durability
	t.claim = opts.Claim
	t.borrowed = opts.Claim != nil
	if !t.borrowed {
		t.claim, err = t.Saver.Claim(ctx, t.ID, checkpoint.Token{})
		if err != nil {
			return err
		}
	}
	t.Found, err = t.Saver.Thread(ctx, t.ID)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		t.Release(ctx)
		return err
	}
	t.journal = record.NewJournal(ctx, t.claim, t.Found, opts.Data)
	t.journal.SetMetadata(opts.Metadata)
	err = t.findWake(ctx)
	if err != nil {
		t.Release(ctx)
	}
	return err
}

// Release gives up the claim that Open took.
func (t *Thread) Release(ctx context.Context) {
	if t.claim != nil && !t.borrowed {
		// The work is stored by now, and a claim that cannot be released
		// frees itself with its process.
		_ = t.claim.Release(context.WithoutCancel(ctx))
	}
}

// Claim returns the claim that the thread is written under, or nil if it is not saved.
func (t *Thread) Claim() checkpoint.Claim { return t.claim }

// Saved reports whether the thread stores anything.
func (t *Thread) Saved() bool { return t.journal != nil }

// Add queues records that will be stored together, and returns the first one's Seq.
func (t *Thread) Add(entries ...record.Entry) uint64 {
	seq, _ := t.journal.Add("", entries...)
	return seq
}

// Status returns the thread's status once all that is queued is stored.
func (t *Thread) Status() checkpoint.Status { return t.journal.Status() }

// SetStatus queues a change of the thread's status.
func (t *Thread) SetStatus(status checkpoint.Status) { t.journal.Add(status) }

// Pause queues the status Paused, and whether the thread is asleep.
func (t *Thread) Pause(asleep bool) { t.journal.Pause(asleep) }

// Sync makes what is queued as durable as the mode asks.
func (t *Thread) Sync() error {
	switch {
	case !t.Saved() || t.durability == Exit:
		return nil
	case t.durability == Async:
		return t.Fail(t.journal.Start())
	}
	return t.Flush()
}

// Flush stores what is queued, whatever the mode.
func (t *Thread) Flush() error { return t.Fail(t.journal.Flush()) }

// Close stores what is queued, and waits for writes in the background.
func (t *Thread) Close() error { return t.journal.Close() }

// Confirm checks that the claim still holds.
func (t *Thread) Confirm(ctx context.Context) error {
	if !t.Saved() {
		return nil
	}
	err := t.claim.Write(ctx, checkpoint.Batch{})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return t.Fail(err)
}

// Fail ends the call with err, unless that is nil. It returns the first such error.
func (t *Thread) Fail(err error) error {
	if err == nil {
		return nil
	}
	t.failure.CompareAndSwap(nil, new(err))
	return t.Err()
}

// FailRead is like Fail for the error of a read, which is no failure of the
// storage if ctx has ended.
func (t *Thread) FailRead(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return t.Fail(err)
}

// Err returns the storage failure that has ended the call, or nil.
func (t *Thread) Err() error {
	failure := t.failure.Load()
	if failure == nil {
		return nil
	}
	return *failure
}

// SaveRun queues the settings of a run.
func (t *Thread) SaveRun(id uint64, settings []byte) {
	t.Add(record.Entry{Log: record.RunLog, Record: &record.Run{ID: id, Data: settings}})
}

// Migrate queues the logs that a thread of format 1 lacks. A damaged history is
// passed over, since it must not keep a run from going on.
func (t *Thread) Migrate(ctx context.Context) error {
	decisions, err := t.Format1Decisions(ctx)
	if err != nil && !isDamage(err) {
		return err
	}
	children, err := t.Format1Children(ctx)
	if err != nil && !isDamage(err) {
		return err
	}
	for _, d := range decisions {
		t.Add(record.Entry{Log: record.DecisionLog, Record: d})
	}
	for _, child := range children {
		t.Add(child.Entry())
	}
	return nil
}

func isDamage(err error) bool {
	return errors.Is(err, checkpoint.ErrCorrupt) || errors.Is(err, checkpoint.ErrNewerFormat)
}
