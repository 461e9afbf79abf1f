package sim

import (
	"context"
	"iter"
	"sync"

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
	return func(yield func(checkpoint.Record, error) bool) {
		yield(checkpoint.Record{}, checkpoint.ErrUnavailable)
	}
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

// A write is a change on its way to the storage.
type write struct {
	*saver
	records []checkpoint.Record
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
	w.records = a.Batch.Append
	w.fault = w.process.faults.strike(atWrite)
	if w.fault == killAfter || w.fault == lostReply {
		return nil
	}
	return w.fail()
}

// end returns what the writer is told of a change that has been applied.
func (w *write) end() error {
	w.process.ledger.stored(w.records)
	return w.fail()
}

func (w *write) fail() error {
	if w.fault == "" {
		return nil
	}
	w.process.ledger.storageFailed(atWrite, w.fault)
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
