package threads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Submit stores a run. Work that it begins acts for the thread's owner, or without one for
// the context's principal. Answers are always the principal's, and must have come from
// [Answers]. If someone else has given one of them since, the error is [ErrStale].
func (s *Service) Submit(ctx context.Context, req queue.Request) (queue.Run, error) {
	owner, err := s.permitRun(ctx, &req)
	if err != nil {
		return queue.Run{}, err
	}
	req.Options.Metadata = withOwner(req.Options.Metadata, owner)
	req.Options.Principal = actsFor(ctx, owner)
	if len(req.Input.Answers()) > 0 {
		req.Options.Principal = PrincipalOf(ctx).Name // Answers begin no run, so this only says who gave them.
	}
	run, err := s.queue.Submit(ctx, req)
	if errors.Is(err, graph.ErrAnswer) {
		return run, stale("%w", err)
	}
	return run, err
}

// CheckSubmit returns why the principal may not submit a run, if they may not.
func (s *Service) CheckSubmit(ctx context.Context, req queue.Request) error {
	if req.MustExist {
		if _, err := s.head(ctx, req.Options.Thread); err != nil {
			return err
		}
	}
	_, err := s.permitRun(ctx, &req)
	return err
}

// Run returns one of a thread's runs, or [checkpoint.ErrNotFound].
func (s *Service) Run(ctx context.Context, thread, id string) (queue.Run, error) {
	if err := cmp.Or(CheckID("thread", thread), CheckID("run", id)); err != nil {
		return queue.Run{}, err
	}
	var run queue.Run
	err := s.checkSees(ctx, thread)
	if err == nil {
		run, err = s.queue.Run(ctx, thread, id)
	}
	if errors.Is(err, checkpoint.ErrNotFound) {
		return run, fmt.Errorf("thread %q: run %q: %w", thread, id, checkpoint.ErrNotFound)
	}
	return run, err
}

// OpenRuns returns the runs that have yet to end, newest first. They are those
// of one thread, or with "" of all that the principal may change.
func (s *Service) OpenRuns(ctx context.Context, thread string) ([]queue.Run, error) {
	if thread == "" && !PrincipalOf(ctx).isAdmin() {
		return s.ownOpenRuns(ctx)
	}
	if err := s.checkSees(ctx, thread); err != nil {
		return nil, err
	}
	return s.collect(ctx, queue.Query{Thread: thread, Open: true})
}

func (s *Service) collect(ctx context.Context, q queue.Query) ([]queue.Run, error) {
	var runs []queue.Run
	for run, err := range s.runs(ctx, q) {
		if errors.Is(err, checkpoint.ErrCorrupt) {
			continue // A queue fails such a run, and it must not hide its thread or any other.
		}
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

func (s *Service) runs(ctx context.Context, q queue.Query) iter.Seq2[queue.Run, error] {
	if s.queue == nil {
		return func(func(queue.Run, error) bool) {}
	}
	return s.queue.Runs(ctx, q)
}

// Stream yields the events of a run that the service has returned. See [queue.Queue.Stream].
func (s *Service) Stream(ctx context.Context, run queue.Run, opts queue.StreamOptions) iter.Seq2[queue.Event, error] {
	return s.queue.Stream(ctx, run.Thread, run.ID, opts)
}

// Wait waits for a run that the service has returned. See [queue.Queue.Wait].
func (s *Service) Wait(ctx context.Context, run queue.Run) (*graph.Snapshot, error) {
	return s.queue.Wait(ctx, run.Thread, run.ID)
}

// DeleteRun removes the record and events of a run that has ended.
func (s *Service) DeleteRun(ctx context.Context, run queue.Run) error {
	if err := s.checkControls(ctx, run.Thread); err != nil {
		return err
	}
	return s.queue.Delete(ctx, run.Thread, run.ID)
}

// StopOptions say how runs are stopped. The zero value cancels them and returns at once.
type StopOptions struct {
	Rollback bool // Rollback also removes the runs, with what they saved.
	Wait     bool // Wait makes Stop return only when the runs have ended.
}

// Stop stops runs. Give them newest first, so that none starts because another
// has stopped. One that has ended or is gone is no error.
func (s *Service) Stop(ctx context.Context, runs []queue.Run, opts StopOptions) error {
	stop := s.queue.Cancel
	if opts.Rollback {
		stop = s.queue.Rollback
	}
	for _, run := range runs {
		err := s.checkControls(ctx, run.Thread)
		if err == nil {
			err = stop(ctx, run.Thread, run.ID)
		}
		if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	}
	if !opts.Wait {
		return nil
	}
	for _, run := range runs {
		_, err := s.Wait(ctx, run)
		_, ended := errors.AsType[*queue.Error](err)
		if err != nil && !ended && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	}
	return nil
}
