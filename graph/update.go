package graph

import (
	"cmp"
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/state"
)

// Update writes to a thread's state without running anything, and returns the
// new checkpoint. Unfinished tasks stay as they are, with their questions.
//
// If a step is part-way, the edit goes in before the writes of its finished
// tasks. One that they would undo is refused with [ErrConflict], as is one of
// items that a [Map] has saved work on.
//
// The limits and labels in opts are stored with the unfinished run, as by a resume.
// If the edit gives a finished thread work, so are the principal and the context.
//
// At an older [Options.Checkpoint] it forks: the new checkpoint becomes the
// newest, and [Resume] runs on from it. With [Options.Namespace] it edits a
// child run, which must be a subgraph or be listed in [NodeOptions.Calls].
func (g *Graph) Update(ctx context.Context, opts Options, updates ...state.Update) (*Snapshot, error) {
	return g.update(ctx, &opts, "", updates)
}

// UpdateAs is like Update, but acts as if node had run and made the writes: its
// edges and routes decide what comes next. It ends the current step, keeping
// the results of finished tasks and dropping the others. As [End], it leaves
// nothing to run, and only then may the graph lack a node that the thread's
// unfinished work needs.
func (g *Graph) UpdateAs(ctx context.Context, opts Options, node string, updates ...state.Update) (*Snapshot, error) {
	if node == "" {
		return nil, fmt.Errorf("UpdateAs needs a node of graph %q", g.Name())
	}
	return g.update(ctx, &opts, node, updates)
}

// update is Update if as is empty, and otherwise UpdateAs.
func (g *Graph) update(ctx context.Context, opts *Options, as string, updates []state.Update) (*Snapshot, error) {
	if g.config.Checkpointer == nil {
		return nil, ErrNoCheckpointer
	}
	if err := cmp.Or(g.checkLimits(opts), opts.Context.err); err != nil {
		return nil, err
	}
	s, err := openSession(ctx, g, opts)
	if err != nil {
		return nil, err
	}
	defer s.thread.Release(ctx)
	if err := s.update(ctx, opts, as, editor.Edit{Updates: updates}); err != nil {
		return nil, inThread(opts.Thread, err)
	}
	return g.State(ctx, Options{Thread: opts.Thread, Namespace: opts.Namespace})
}

func (s *session) update(ctx context.Context, opts *Options, as string, edit editor.Edit) (err error) {
	defer catch(&err) // Updates, routes and unmarshalers run here.
	path, err := editor.Locate(ctx, &s.thread, s.graph.program, opts.Namespace, opts.Checkpoint)
	if err != nil {
		return err
	}
	restored, err := path.Restore()
	if err != nil {
		return err
	}
	switch {
	case path.At == nil:
		err = editor.EndStep(restored, cmp.Or(as, End), edit, nil)
	case as != "":
		err = s.endStep(ctx, restored, as, edit)
	case path.Newest:
		err = editor.Amend(ctx, &s.thread, restored, edit)
	default:
		err = editor.Fork(restored, record.Update, edit)
	}
	if err != nil {
		return err
	}
	path.Reopen(!path.Newest)
	if opts.Namespace == "" {
		if err := s.updateSettings(ctx, restored, opts); err != nil {
			return err
		}
	}
	if err := s.noteTaskEnd(ctx); err != nil {
		return err
	}
	s.ledger.noteVersion(s.graph)
	if err := s.thread.Close(); err != nil || !s.thread.HasInbox() {
		return err
	}
	// The edit may have dropped tasks that waited, or brought some back.
	_, tasks, err := newestStep(ctx, &s.thread.Thread)
	if err != nil || s.thread.Status() != checkpoint.Paused {
		return err
	}
	return s.savePause(ctx, tasks)
}

// noteTaskEnd has a queue tell the parent, if an edit has ended a paused background task.
func (s *session) noteTaskEnd(ctx context.Context) error {
	saver, ok := s.thread.Saver.(checkpoint.InboxSaver)
	if !ok || s.thread.Found.Status != checkpoint.Paused || s.thread.Status() != checkpoint.Done {
		return nil
	}
	link, err := inbox.ReadLink(ctx, saver, s.thread.ID)
	if err != nil || link == nil || link.Cancelled {
		return err
	}
	s.thread.Post(inbox.EndedByEdit())
	return nil
}

// updateSettings stores what opts sets, for the run that an edit has left
// unfinished. A run that the edit has begun belongs to the caller.
func (s *session) updateSettings(ctx context.Context, edited *recorder.Restored, opts *Options) error {
	if len(edited.Log.Plan.Tasks) == 0 {
		return nil
	}
	runID := edited.Log.Head.Run
	begun := runID > s.thread.Found.Seq
	stored, err := s.restoreSettings(ctx, &run{session: s, graph: s.graph}, runID, edited.Stored, opts, begun)
	if err != nil {
		return err
	}
	s.saveSettings(runID, &stored)
	return nil
}

// endStep is [editor.EndStep], with a run for the nodes' conflict hooks.
func (s *session) endStep(ctx context.Context, restored *recorder.Restored, as string, edit editor.Edit) error {
	r := &run{session: s, graph: s.graph.find(restored.Log.Plan.Scope.Program)}
	r.name = r.graph.Name()
	if err := r.restore(ctx, restored); err != nil {
		return err
	}
	return editor.EndStep(restored, as, edit, resolver{r})
}
