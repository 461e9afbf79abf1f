package sim

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A saver is one process's way to the storage. It injects faults, and tells
// the ledger what is stored.
type saver struct {
	*checkpoint.Memory
	process *process

	mu sync.Mutex // keeps any write from slipping past a kill
}

type claim struct {
	checkpoint.Claim
	saver *saver
}

func (s *saver) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	if s.process.dead() {
		return nil, errKilled
	}
	held, err := s.Memory.Claim(ctx, thread, token)
	if err != nil {
		return nil, err
	}
	s.process.ledger.claimed()
	return &claim{held, s}, nil
}

func (s *saver) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	if s.process.dead() || s.process.faults.strike(atRead) == "" {
		return s.Memory.Read(ctx, thread, log, upTo)
	}
	s.process.ledger.storageFailed(atRead, unavailable)
	return failedRead[checkpoint.Record]
}

func failedRead[T any](yield func(T, error) bool) { yield(*new(T), checkpoint.ErrUnavailable) }

// inboxReadFails reports whether a read of the inbox meets a fault.
func (s *saver) inboxReadFails() bool {
	if s.process.dead() || s.process.faults.strike(atInboxRead) == "" {
		return false
	}
	s.process.ledger.count("fault: at a " + string(atInboxRead))
	s.process.ledger.storageFailed(atInboxRead, unavailable)
	return true
}

func (s *saver) Message(ctx context.Context, thread, key string) (checkpoint.Message, error) {
	if s.inboxReadFails() {
		return checkpoint.Message{}, checkpoint.ErrUnavailable
	}
	return s.Memory.Message(ctx, thread, key)
}

func (s *saver) Messages(ctx context.Context, thread, to string) iter.Seq2[checkpoint.Message, error] {
	if s.inboxReadFails() {
		return failedRead[checkpoint.Message]
	}
	return s.Memory.Messages(ctx, thread, to)
}

func (s *saver) Due(ctx context.Context) iter.Seq2[checkpoint.Message, error] {
	time.Sleep(100 * time.Nanosecond) // A queue's clock is not to race with its sweep, or with what nudged it.
	if s.process.dead() || s.process.faults.strike(atIndex) == "" {
		return s.Memory.Due(ctx)
	}
	s.process.ledger.count("fault: at a " + string(atIndex))
	s.process.ledger.inboxFailed(atIndex, unavailable)
	return failedRead[checkpoint.Message]
}

func (c *claim) Write(ctx context.Context, b checkpoint.Batch) error {
	w := write{saver: c.saver}
	c.saver.mu.Lock()
	defer c.saver.mu.Unlock()
	if err := w.begin(checkpoint.Amendment{Batch: b}); err != nil {
		return err
	}
	if err := c.Claim.Write(ctx, b); err != nil {
		return err
	}
	return w.end()
}

func (s *saver) Amend(ctx context.Context, thread string, held checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if c, ok := held.(*claim); ok {
		held = c.Claim
	}
	w := write{saver: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.Memory.Amend(ctx, thread, held, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		// Some savers cannot release a claim in an amendment.
		agenda.CanRelease = agenda.CanRelease && s.process.ledger.seed%4 != 0
		a, err := plan(agenda)
		if err != nil {
			return a, err
		}
		return a, w.begin(a)
	})
	if err != nil {
		return err
	}
	return w.end()
}

func (s *saver) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	w := write{saver: s, toInbox: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.Memory.AmendInbox(ctx, thread, keys, func(agenda checkpoint.Agenda, in checkpoint.Inbox) (checkpoint.Amendment, error) {
		a, err := plan(agenda, in)
		if err != nil {
			return a, err
		}
		return a, w.begin(a)
	})
	if err != nil {
		return err
	}
	return w.end()
}

// A write is a change on its way to the storage.
type write struct {
	*saver
	toInbox bool
	batch   checkpoint.Batch
	fault   faultKind
}

// begin returns an error if the change is not to be applied.
func (w *write) begin(a checkpoint.Amendment) error {
	if w.process.dead() {
		return errKilled
	}
	if !a.Changes() {
		return nil
	}
	w.batch = a.Batch
	if w.toInbox {
		w.fault = w.process.faults.strike(atInboxWrite)
	}
	if w.fault == "" {
		w.fault = w.process.faults.strike(atWrite)
	}
	if w.fault == killAfter || w.fault == lostReply {
		return nil
	}
	return w.fail()
}

// end returns what the writer is told of a change that has been applied.
func (w *write) end() error {
	w.process.ledger.stored(&w.batch)
	if isRollback(&w.batch) {
		if undone := w.process.onRollback.Swap(nil); undone != nil {
			(*undone)()
		}
	}
	return w.fail()
}

// isRollback reports whether a batch cuts the thread's own log short, and adds nothing to it.
func isRollback(b *checkpoint.Batch) bool {
	_, cuts := b.Truncate[""]
	return cuts && !slices.ContainsFunc(b.Append, func(r checkpoint.Record) bool { return r.Log == "" })
}

func (w *write) fail() error {
	if w.fault == "" {
		return nil
	}
	if w.toInbox {
		w.process.ledger.count("fault: at a " + string(atInboxWrite))
	}
	if w.toInbox && w.fault != killBefore && w.fault != killAfter {
		w.process.ledger.inboxFailed(atInboxWrite, w.fault)
	} else {
		w.process.ledger.storageFailed(atWrite, w.fault)
	}
	switch w.fault {
	case killBefore, killAfter:
		w.process.kill()
		return errKilled
	case full:
		return checkpoint.ErrFull
	default:
		return checkpoint.ErrUnavailable
	}
}
