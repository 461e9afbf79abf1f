// Package preflight has what the preflights of a graph and of a queue share.
package preflight

import (
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Survey collects the threads that fail a check.
type Survey struct {
	Saver checkpoint.Saver
	// Strand is told of each thread that fails, and why.
	Strand func(thread string, why error)
}

// Threads checks the threads that match q. If q has no status, it leaves out those that
// are done. It makes one pass, since a thread could slip between a query for each status.
func (s Survey) Threads(ctx context.Context, q checkpoint.Query, check func(checkpoint.Thread) error) error {
	for head, err := range s.Saver.Threads(ctx, q) {
		switch {
		case err != nil:
			err = s.Unlisted(head.ID, err)
		case q.Status != "" || head.Status != checkpoint.Done:
			err = s.Judge(ctx, head.ID, check(head))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Unlisted takes the error of a listing. It returns that, unless it is about damage.
func (s Survey) Unlisted(thread string, err error) error {
	if !errors.Is(err, checkpoint.ErrCorrupt) && !errors.Is(err, checkpoint.ErrNewerFormat) {
		return err
	}
	s.Strand(thread, err)
	return nil
}

// Judge takes the result of a thread's check. It returns that, if it says nothing about
// the thread.
func (s Survey) Judge(ctx context.Context, thread string, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, checkpoint.ErrUnavailable) {
		return err
	}
	_, headErr := s.Saver.Thread(ctx, thread)
	if !errors.Is(headErr, checkpoint.ErrNotFound) { // It may have been deleted meanwhile.
		s.Strand(thread, err)
	}
	return nil
}
