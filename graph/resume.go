package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// resume continues the thread's unfinished work. Whatever the call changes goes
// into one write, which is made only once all of it has been checked.
func (s *session) resume(ctx context.Context, r *run, in *Input, opts *Options) error {
	restored, err := s.graph.cache.Load(ctx, &s.thread, s.graph.program, 0)
	switch {
	case err != nil:
		return err
	case restored == nil:
		return fmt.Errorf("nothing to resume: %w", checkpoint.ErrNotFound)
	case opts.Checkpoint != 0 && opts.Checkpoint != restored.Point.Seq:
		return fmt.Errorf("only the newest checkpoint, %d, can be resumed: use graph.Replay to go back to %d", restored.Point.Seq, opts.Checkpoint)
	case in.mode == wake && s.thread.Found.Status != checkpoint.Paused && len(restored.Outcomes) > 0:
		return fmt.Errorf("%w and is not paused, so there is nothing to wake: continue it with graph.Resume", ErrUnfinished)
	case restored.Changed != nil:
		return restored.Changed
	}
	tasks, err := s.thread.Unfinished(ctx, "", restored.Point)
	if err != nil {
		return err
	}
	settlement := editor.Settlement{By: opts.Principal, Now: cmp.Or(in.at, time.Now())}
	if err := checkAnswers(in.answers, questionsOf(tasks), settlement.Now); err != nil {
		return err
	}
	if err := settlement.FindSignals(ctx, &s.thread, tasks, s.graph.signalNames); err != nil {
		return err
	}
	if err := editor.CheckChildren(ctx, &s.thread, restored); err != nil {
		return err
	}

	edited := !in.edit.Empty()
	if edited {
		if err := editor.Amend(ctx, &s.thread, restored, in.edit); err != nil {
			return err
		}
	}
	head := restored.Log.Head
	// An edit that gives a finished thread work begins a run, which belongs to
	// whoever sets it going.
	unowned := head.Source == record.Update && head.Run == head.Seq && len(in.answers) == 0
	stored, err := s.restoreSettings(ctx, r, head.Run, restored.Stored, opts, unowned)
	if err != nil {
		return err
	}
	if edited || len(restored.Outcomes) > 0 {
		s.switchRun(head.Run)
		s.saveSettings(head.Run, &stored)
	}
	settlement.Answers = s.expectUse(tasks, in.answers)
	settled := settlement.Store(&s.thread, tasks, head.Seq)
	// A breakpoint holds until someone has seen the thread paused.
	released := in.mode == resume && s.thread.Found.Status == checkpoint.Paused && editor.ReleaseBreakpoints(&s.thread, tasks, head.Seq)

	switch {
	case edited:
		return s.storeAndLoad(ctx, r)
	case released || settled:
		return s.storeAndLoadTasks(ctx, r, restored)
	}
	if err := r.restore(ctx, restored); err != nil {
		return err
	}
	r.held = r.held || in.mode == wake
	if !r.held && slices.ContainsFunc(r.tasks, func(k task) bool { return k.runnable() }) {
		s.thread.SetStatus(checkpoint.Running)
	}
	return s.thread.Sync()
}

// replay forks the thread at the address in opts, and continues from the fork.
func (s *session) replay(ctx context.Context, r *run, in *Input, opts *Options) error {
	path, err := editor.Locate(ctx, &s.thread, s.graph.program, opts.Namespace, opts.Checkpoint)
	if err != nil {
		return err
	}
	runID, err := path.Replay(in.edit)
	if err != nil {
		return err
	}
	unowned := runID > s.thread.Found.Seq // The fork has given a finished run new work.
	stored, err := s.restoreSettings(ctx, r, runID, path.At.State.Values, opts, unowned)
	if err != nil {
		return err
	}
	s.switchRun(runID)
	s.saveSettings(runID, &stored)
	return s.storeAndLoad(ctx, r)
}

// storeAndLoad stores what is queued, in every durability mode, and gives r the
// checkpoint that results.
func (s *session) storeAndLoad(ctx context.Context, r *run) error {
	s.thread.SetStatus(checkpoint.Running)
	if err := s.thread.Flush(); err != nil {
		return err
	}
	restored, err := s.graph.cache.Load(ctx, &s.thread, s.graph.program, 0)
	if err != nil {
		return err
	}
	if restored.Changed != nil {
		return restored.Changed
	}
	return r.restore(ctx, restored)
}

// storeAndLoadTasks is storeAndLoad for a call that has only added notes to the
// unfinished tasks of restored. It decodes nothing again.
func (s *session) storeAndLoadTasks(ctx context.Context, r *run, restored *recorder.Restored) (err error) {
	s.thread.SetStatus(checkpoint.Running)
	if err := s.thread.Flush(); err != nil {
		return err
	}
	restored.Point, err = s.thread.Head(ctx, record.RootLog)
	if err != nil {
		return err
	}
	return r.restore(ctx, restored)
}
