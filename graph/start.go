package graph

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// start begins a new run from Start, after whatever the thread holds.
func (s *session) start(ctx context.Context, r *run, in *Input, opts *Options) error {
	settings := Run{Principal: opts.Principal, Context: opts.Context.data, Version: s.graph.config.Version}.with(opts)
	if err := r.configure(&settings); err != nil {
		return err
	}
	if opts.KeepUsage {
		if err := s.checkLeft(r); err != nil {
			return err
		}
	}
	if err := s.loadBeforeInput(ctx, r, opts); err != nil {
		return err
	}

	d := r.plan.MergeFinished(r.outcomes(), resolver{r})
	d.Restart = true
	if err := r.abandon(ctx, d); err != nil {
		return err
	}
	s.settings = settings
	d.ClearPerRun()
	if err := in.edit.AddTo(d, s.graph.program.Start); err != nil {
		return err
	}
	r.commit(d, record.Input)
	r.beginStep()

	if s.thread.Saved() {
		s.openBooks(r.log.Head.Run, opts.KeepUsage)
		s.saveSettings(r.log.Head.Run, &Run{})
	}
	return s.thread.Sync()
}

// loadBeforeInput gives r the checkpoint that new input follows, with the tasks
// that the input is to abandon.
func (s *session) loadBeforeInput(ctx context.Context, r *run, opts *Options) error {
	var restored *recorder.Restored
	var seq uint64
	if s.thread.Saved() && opts.Checkpoint != Origin {
		var err error
		seq, err = editor.BranchPoint(ctx, &s.thread, record.RootLog, opts.Checkpoint)
		if err != nil {
			return err
		}
		restored, err = s.graph.cache.Load(ctx, &s.thread, s.graph.program, seq)
		if err != nil {
			return err
		}
	}
	if restored == nil {
		r.setLog(s.thread.NewLog("", planner.New(s.graph.program.Outermost(), s.thread.Saved())))
		return nil
	}
	if seq != 0 || len(restored.Outcomes) == 0 { // An older checkpoint's tasks belong to its old branch.
		r.setLog(restored.Log)
		return nil
	}

	if err := r.restore(ctx, restored); err != nil {
		return err
	}
	if !opts.Abandon {
		return fmt.Errorf("%w at %q, %s with graph.Resume, or drop it with Options.Abandon", ErrUnfinished, r.next(), resumeAdvice(s.thread.Found.Status))
	}
	// The hooks of the abandoned tasks act for the run that those belong to.
	var err error
	s.settings, err = loadSettings(ctx, &s.thread.Thread, restored.Point.Run, restored.Stored)
	return err
}

// resumeAdvice says why a thread is unfinished, and what a resume would do about it.
func resumeAdvice(status checkpoint.Status) string {
	switch status {
	case checkpoint.Paused:
		return "where it is paused: answer or continue it"
	case checkpoint.Failed:
		return "where its last run failed: retry it"
	default:
		return "where its last run was cancelled or cut short: continue it"
	}
}
