package graph

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/schema"
)

// resume checks everything about a resume, and only then stores it.
func (r *run) resume(ctx context.Context, in *Input, opts *Options) error {
	s := r.session
	at, err := r.load(ctx, 0)
	switch {
	case err != nil:
		return err
	case at == nil:
		return fmt.Errorf("nothing to resume: %w", checkpoint.ErrNotFound)
	case opts.Checkpoint != 0 && opts.Checkpoint != at.Seq:
		return fmt.Errorf("only the newest checkpoint, %d, can be resumed: use graph.Replay to go back to %d", at.Seq, opts.Checkpoint)
	case r.changed != nil:
		return r.changed
	}
	sites, err := unfinished(ctx, s.thread, "", record.RootLog, at.Point)
	if err != nil {
		return err
	}
	answers, err := matchAnswers(sites, in.answers)
	if err != nil {
		return err
	}
	if err := r.checkChildren(ctx, at.Point); err != nil {
		return err
	}

	head, edited := at.Seq, len(in.updates)+len(in.targets) > 0
	if edited {
		if head, err = r.revise(at, record.Update, in, true); err != nil {
			return err
		}
	}
	for _, a := range answers {
		if a.log == record.RootLog {
			a.at = head
		}
		s.journal.Add(a.log, &record.Task{At: a.at, Index: a.index, Status: record.Pending, Notes: []record.Note{a.note}}, "")
	}
	if edited || len(answers) > 0 {
		// Answers are stored at once in every mode: the run reads them back.
		s.journal.SetStatus(checkpoint.Running)
		if err := s.journal.Flush(); err != nil {
			return err
		}
		return r.reload(ctx, edited)
	}
	if !r.held && slices.ContainsFunc(r.tasks, func(p pending) bool { return p.runnable() }) {
		s.journal.SetStatus(checkpoint.Running)
	}
	return s.sync()
}

// reload picks up what was just stored.
func (r *run) reload(ctx context.Context, stateToo bool) error {
	if stateToo {
		_, err := r.load(ctx, 0)
		return err
	}
	head, err := r.session.thread.Head(ctx, r.log)
	if err != nil {
		return err
	}
	return r.restoreTasks(ctx, head)
}

// checkChildren finds out early whether the unfinished children whose graphs
// are known still fit them.
func (r *run) checkChildren(ctx context.Context, at *record.Point) error {
	for i := range r.tasks {
		n := r.tasks[i].node
		if r.tasks[i].status == record.Done || len(n.Calls) == 0 {
			continue
		}
		for _, note := range at.Tasks[i].Children() {
			saved, err := r.session.thread.Load(ctx, note.ID, 0)
			if err != nil {
				return err
			}
			g := n.callee(note.Key, saved)
			if g == nil {
				continue
			}
			c := r.newChild(g, n.name, note.ID)
			if err = c.restore(ctx, saved); err == nil {
				err = c.changed
			}
			if err == nil {
				err = c.checkChildren(ctx, saved.Point)
			}
			if err != nil {
				return &NodeError{n.name, err}
			}
		}
	}
	return nil
}

// callee returns the graph of a child run that n started, if n lists it.
func (n *node) callee(key string, saved *record.Loaded) (g *Graph) {
	switch {
	case n == nil || saved == nil || saved.State.Base == nil:
		return nil
	case n.subgraph && key == n.name:
		return n.Calls[0]
	}
	for _, c := range n.Calls {
		if c.name == saved.State.Base.Graph {
			if g != nil && g != c {
				return nil // two have that name
			}
			g = c
		}
	}
	return g
}

type siteNote struct {
	site
	note record.Note
}

func matchAnswers(sites []site, answers []Answer) (matched []siteNote, err error) {
	places, schemas := map[string]site{}, map[string][]byte{}
	for _, s := range sites {
		for _, q := range s.Questions() {
			places[q.ID], schemas[q.ID] = s, q.Schema
		}
	}
	for _, a := range answers {
		matched = append(matched, siteNote{places[a.ID], record.Note{Kind: record.Answer, ID: a.ID, Data: a.Value}})
	}
	return matched, checkAnswers(schemas, answers)
}

// CheckAnswers returns the [ErrAnswer] that [Resume] would give at this
// snapshot, if any.
func (s *Snapshot) CheckAnswers(answers ...Answer) error {
	schemas := map[string][]byte{}
	for _, in := range s.Interrupts {
		schemas[in.ID] = in.Schema
	}
	return checkAnswers(schemas, answers)
}

// checkAnswers is given the schema of each waiting interrupt, by id.
func checkAnswers(schemas map[string][]byte, answers []Answer) error {
	var errs []error
	answered := map[string]bool{}
	for _, a := range answers {
		want, ok := schemas[a.ID]
		var err error
		switch {
		case len(schemas) == 0:
			err = fmt.Errorf("%w: no interrupt with id %.64q is waiting, nor any other: it may have been answered already", ErrAnswer, a.ID)
		case !ok:
			err = fmt.Errorf("%w: no interrupt with id %.64q is waiting, though it may have been answered already; those that wait are %q",
				ErrAnswer, a.ID, slices.Sorted(maps.Keys(schemas)))
		case answered[a.ID]:
			err = fmt.Errorf("%w: interrupt %s is answered twice", ErrAnswer, a.ID)
		default:
			if err = a.check(want); err != nil {
				err = fmt.Errorf("%w to interrupt %s: %w", ErrAnswer, a.ID, err)
			}
		}
		answered[a.ID], errs = true, append(errs, err)
	}
	return errors.Join(errs...)
}

func (a Answer) check(rawSchema []byte) error {
	switch {
	case a.err != nil:
		return a.err
	case len(a.Value) > channel.MaxWrite:
		return fmt.Errorf("%w: an answer may be 64 MiB", ErrLimit)
	}
	s, err := schema.Compile(rawSchema)
	if err != nil {
		return err
	}
	return s.Validate(a.Value)
}
