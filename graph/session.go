package graph

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/id"
)

// A session is what the runs of one call share: the outermost and all its
// children.
type session struct {
	durability Durability
	drain      <-chan struct{}
	tracer     Tracer
	ledger     ledger

	// These are nil without a checkpointer.
	thread  *record.Thread
	claim   checkpoint.Claim
	journal *record.Journal

	borrowed bool              // the claim is the caller's
	metadata map[string]string // to store with the first write
	found    checkpoint.Status // the thread's, when the call began

	// fatal is a storage failure. No node may handle it, since carrying on
	// would do work that cannot be saved, or that was done before.
	fatal atomic.Pointer[error]

	mu      sync.Mutex
	effects map[string]record.Note
}

func (g *Graph) openSession(ctx context.Context, opts *Options) (*session, error) {
	saver := g.config.Checkpointer
	switch {
	case opts.Durability > Exit:
		return nil, fmt.Errorf("unknown Durability %d", opts.Durability)
	case saver == nil && opts.Thread != "":
		return nil, fmt.Errorf("graph %q cannot save thread %q: %w", g.name, opts.Thread, ErrNoCheckpointer)
	}
	s := &session{durability: opts.Durability, drain: opts.Drain, tracer: opts.Tracer, metadata: opts.Metadata}
	if saver == nil {
		return s, nil
	}
	return s, s.open(ctx, saver, opts.Thread, opts.Claim)
}

func checkThread(thread string) error {
	if thread == "" {
		return errors.New("a graph with a checkpointer needs Options.Thread")
	}
	return id.Check("thread", thread)
}

// hold claims a thread, unless it is lent a claim. If it succeeds, the caller
// must call release.
func (s *session) hold(ctx context.Context, saver checkpoint.Saver, id string, lent checkpoint.Claim) (err error) {
	if s.claim, s.borrowed = lent, lent != nil; lent == nil {
		s.claim, err = saver.Claim(ctx, id, checkpoint.Token{})
	}
	return err
}

// open holds the thread and readies its journal.
func (s *session) open(ctx context.Context, saver checkpoint.Saver, id string, lent checkpoint.Claim) error {
	if err := checkThread(id); err != nil {
		return err
	}
	s.thread = &record.Thread{Saver: saver, ID: id}
	if err := s.hold(ctx, saver, id, lent); err != nil {
		return err
	}
	head, err := saver.Thread(ctx, id)
	if err == nil {
		err = s.ledger.decode(head.Data)
	}
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		s.release(ctx)
		return err
	}
	s.found = head.Status
	s.journal = record.NewJournal(ctx, s.claim, head, s.ledger.encode)
	s.journal.SetMetadata(s.metadata)
	return nil
}

func (s *session) release(ctx context.Context) {
	if s.claim != nil && !s.borrowed {
		// The work is stored by now, and a claim that cannot be released
		// frees itself with its process.
		_ = s.claim.Release(context.WithoutCancel(ctx))
	}
}

func (s *session) saved() bool { return s.journal != nil }

func (s *session) threadID() string {
	if s.thread == nil {
		return ""
	}
	return s.thread.ID
}

func (s *session) wrap(err error) error {
	if s.thread == nil {
		return err
	}
	return inThread(s.thread.ID, err)
}

func inThread(id string, err error) error {
	prefix := fmt.Sprintf("thread %q: ", id)
	if err == nil || id == "" || strings.Contains(err.Error(), prefix) { // a saver may have named it
		return err
	}
	return fmt.Errorf("%s%w", prefix, err)
}

// sync makes what has been added to the journal as durable as the mode asks.
func (s *session) sync() error {
	switch {
	case !s.saved() || s.durability == Exit:
		return nil
	case s.durability == Async:
		return s.fail(s.journal.Start())
	}
	return s.fail(s.journal.Flush())
}

// fail ends the session with err, if that is not nil.
func (s *session) fail(err error) error {
	if err == nil {
		return nil
	}
	s.fatal.CompareAndSwap(nil, new(err))
	return s.err()
}

func (s *session) err() error {
	if p := s.fatal.Load(); p != nil {
		return *p
	}
	return nil
}

func (s *session) draining() bool {
	if s.drain == nil {
		return false
	}
	select {
	case <-s.drain:
		return true
	default:
		return false
	}
}

// branchPoint returns seq, or 0 if that is the log's newest commit anyway. A
// newest commit that can never be read is no obstacle to going back.
func (s *session) branchPoint(ctx context.Context, log string, seq uint64) (uint64, error) {
	if seq == 0 {
		return 0, nil
	}
	switch head, err := s.thread.Head(ctx, log); {
	case head != nil && head.Seq == seq:
		return 0, nil
	case errors.Is(err, checkpoint.ErrCorrupt), errors.Is(err, checkpoint.ErrNewerFormat):
		return seq, nil
	default:
		return seq, err
	}
}
