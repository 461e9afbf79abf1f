package graph

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// editedStatus is that of an edited thread with work left: it waits for a Resume.
const editedStatus = checkpoint.Paused

// Update writes to a thread's state without running anything, and returns the
// new checkpoint. Unfinished tasks stay as they are, with their questions.
//
// If a step is part-way, the edit goes in before the writes of its finished
// tasks. One that they would undo is refused with [ErrConflict].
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
		return nil, fmt.Errorf("UpdateAs needs a node of graph %q", g.name)
	}
	return g.update(ctx, &opts, node, updates)
}

func (g *Graph) update(ctx context.Context, opts *Options, as string, updates []state.Update) (*Snapshot, error) {
	if g.config.Checkpointer == nil {
		return nil, ErrNoCheckpointer
	}
	s, err := g.openSession(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer s.release(ctx)
	p, err := s.locate(ctx, g, opts)
	if err == nil {
		err = p.update(ctx, as, &Input{updates: updates})
	}
	if err == nil {
		p.reopen(!p.newest)
		err = s.journal.Close()
	}
	if err != nil {
		return nil, s.wrap(err)
	}
	return g.State(ctx, Options{Thread: opts.Thread, Namespace: opts.Namespace})
}

func (p *path) update(ctx context.Context, as string, in *Input) error {
	r, err := p.typed(ctx)
	if err != nil {
		return err
	}
	if as == "" && p.at != nil {
		_, err := r.revise(p.at, record.Update, in, p.newest)
		return err
	}
	n := r.graph.named[as]
	switch {
	case as == Start:
		n = r.graph.start
	case as == End || as == "":
		n = &node{name: End}
	case n == nil:
		return fmt.Errorf("graph %q has no node %q", r.graph.name, as)
	}
	if r.changed != nil && as != End {
		return r.changed
	}
	d := draft{source: record.Update, clean: as == End}
	r.keepFinished(&d)
	if err := r.edit(&d, n, in); err != nil {
		return err
	}
	r.exit = nil
	r.advance(&d)
	return nil
}

// replay forks the thread at the given address, and loads the result.
func (r *run) replay(ctx context.Context, in *Input, opts *Options) error {
	s := r.session
	p, err := s.locate(ctx, r.graph, opts)
	if err != nil {
		return err
	}
	if p.at == nil {
		return fmt.Errorf("nothing to replay: %w", checkpoint.ErrNotFound)
	}
	if p.run == nil && len(in.updates)+len(in.targets) == 0 {
		s.branch(p.log, successor(p.at.Point, record.Fork, rand.Uint64()), nil)
	} else {
		target, err := p.typed(ctx)
		if err == nil {
			err = target.changed
		}
		if err == nil {
			_, err = target.revise(p.at, record.Fork, in, false)
		}
		if err != nil {
			return err
		}
	}
	p.reopen(true)
	s.journal.SetStatus(checkpoint.Running)
	if err := s.journal.Flush(); err != nil {
		return err
	}
	if _, err := r.load(ctx, 0); err != nil {
		return err
	}
	return r.changed
}

// revise adds a checkpoint after at with the same tasks, plus the input's
// writes and targets, and returns its Seq. If carry is set, the tasks keep
// their ids and progress. The run itself is left behind; load it again.
func (r *run) revise(at *record.Loaded, source record.Source, in *Input, carry bool) (uint64, error) {
	current := r.tasks
	r.tasks = nil
	d := draft{values: r.values}
	if err := r.edit(&d, &node{name: End}, in); err != nil {
		return 0, err
	}
	salt, tasks := at.Salt, at.Tasks
	if !carry {
		salt, tasks = rand.Uint64(), nil
	} else if err := r.wouldUndo(current, d.own); err != nil {
		return 0, err
	}
	c := successor(at.Point, source, salt)
	if r.values = d.values; r.outer != nil {
		r.owe(&d, nil)
	}
	if !r.snapshotIfDue(c) {
		c.Changes = append(r.changes(nil, d.own, false), r.graph.schema.Changes(d.folded)...)
	}
	for _, to := range r.storedTargets(d.edit.next) {
		due := func(other record.Target) bool { return !other.Send && other.Node == to.Node }
		if to.Send || !slices.ContainsFunc(c.Next, due) {
			c.Next = append(c.Next, to)
		}
	}
	return r.session.branch(r.log, c, tasks), nil
}

// wouldUndo returns an error if a finished task's writes collide with an edit.
func (r *run) wouldUndo(tasks []pending, edit []channel.Op) error {
	for _, p := range tasks {
		if p.result == nil {
			continue
		}
		for _, op := range p.result.writes() {
			def := r.graph.schema.Defs[op.Slot]
			if slices.ContainsFunc(edit, func(e channel.Op) bool { return def.Collides(&op, &e) }) {
				return fmt.Errorf("%w: node %q has written channel %q in the unfinished step, which would undo the edit: make it after the step, or end the step with UpdateAs", ErrConflict, p.node.name, def.Name)
			}
		}
	}
	return nil
}

// successor returns a commit that follows at and changes nothing.
func successor(at *record.Point, source record.Source, salt uint64) *record.Commit {
	return &record.Commit{
		Parent: at.Seq, Step: at.Step + 1, Source: source, Time: time.Now().UnixMicro(), Salt: salt,
		Next: at.Targets(), Joins: at.Joins, Deferred: at.Deferred, Exit: at.Exit,
	}
}

// branch adds c to the journal, with a copy of what is known of its tasks.
func (s *session) branch(log string, c *record.Commit, tasks []record.TaskState) uint64 {
	var status checkpoint.Status
	switch {
	case log != record.RootLog:
	case len(c.Next) > 0:
		status = editedStatus
	case len(c.Joins) > 0:
		status = checkpoint.Failed
	default:
		status = checkpoint.Done
	}
	seq, _ := s.journal.Add(log, c, status)
	for i := range tasks {
		if tasks[i].Touched() {
			carried := tasks[i].Task
			carried.At, carried.Index = seq, i
			s.journal.Add(log, &carried, "")
		}
	}
	return seq
}
