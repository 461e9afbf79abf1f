package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/preflight"
)

// A Stranded thread is one that a build could not go on with.
type Stranded struct {
	// Thread is empty if damage hides the id, or for a queue's schedule.
	Thread string
	// Err says why. It wraps [ErrChanged] if the code no longer fits the thread.
	Err error
}

// Preflight returns the threads that g could not resume, newest first, so that a new
// build can be tried before it is deployed. It applies [Graph.CheckThread] to those that
// match q, which must all be g's. If q has no Status, it passes over those that are done.
//
// Its error is one that kept it from looking, such as an outage. A damaged thread is
// stranded instead.
func (g *Graph) Preflight(ctx context.Context, q checkpoint.Query) ([]Stranded, error) {
	if g.config.Checkpointer == nil {
		return nil, ErrNoCheckpointer
	}
	var stranded []Stranded
	survey := preflight.Survey{Saver: g.config.Checkpointer, Strand: func(thread string, why error) {
		stranded = append(stranded, Stranded{Thread: thread, Err: why})
	}}
	err := survey.Threads(ctx, q, func(head checkpoint.Thread) error { return g.CheckThread(ctx, head.ID) })
	return stranded, err
}

// CheckThread returns why g could not go on with a thread, as far as that can be known
// without running it. It loads and converts the unfinished work as [Resume] would, in
// subgraphs and in the graphs of [NodeOptions.Calls] too, and calls [NodeOptions.Check]
// for each unfinished task. It takes no claim and writes nothing.
func (g *Graph) CheckThread(ctx context.Context, threadID string) error {
	opts := &Options{Thread: threadID, Claim: readOnly{}}
	s, err := openSession(ctx, g, opts)
	if err != nil {
		return err
	}
	return inThread(threadID, s.check(ctx, opts))
}

// readOnly stands in for the claim of a session that only looks.
type readOnly struct{}

func (readOnly) Write(context.Context, checkpoint.Batch) error {
	return errors.New("a check cannot write to its thread")
}

func (readOnly) Release(context.Context) error { return nil }

func (s *session) check(ctx context.Context, opts *Options) (err error) {
	defer catch(&err) // Hooks and unmarshalers run here.
	if s.thread.Found.Status == "" {
		return checkpoint.ErrNotFound
	}
	restored, err := s.graph.cache.Load(ctx, &s.thread, s.graph.program, 0)
	if restored == nil {
		return err
	}
	r := &run{session: s, graph: s.graph}
	if _, err := s.restoreSettings(ctx, r, restored.Point.Run, restored.Stored, opts, false); err != nil {
		return err
	}
	if err := r.check(ctx, restored); err != nil {
		return err
	}
	tasks, err := s.thread.Unfinished(ctx, "", restored.Point)
	if err != nil {
		return err
	}
	return s.graph.checkSignals(tasks)
}

// check returns why a stored run could not go on.
func (r *run) check(ctx context.Context, restored *recorder.Restored) error {
	if restored.Changed != nil {
		return restored.Changed
	}
	r.setLog(restored.Log)
	r.tasks = make([]task, len(restored.Outcomes))
	for i, outcome := range restored.Outcomes {
		if outcome != nil {
			continue
		}
		if err := r.checkTask(ctx, i, &restored.Point.Tasks[i]); err != nil {
			return r.nodeError(i, err)
		}
	}
	return nil
}

// checkTask calls the hook of an unfinished task, and then checks the children that
// the hook has not.
func (r *run) checkTask(ctx context.Context, i int, saved *record.TaskState) error {
	r.tasks[i].memo = restoreMemo(saved)
	o := new(planner.Outcome)
	r.plan.Begin(o, r.plan.Tasks[i])
	t := r.newTask(ctx, i, o)
	t.hook = true
	defer t.close()
	if t.code.Check != nil {
		if err := usable(t.code.Check(t.context(), t)); err != nil {
			return err
		}
	}

	for _, note := range saved.Children() {
		if err := t.checkListedChild(ctx, &note); err != nil {
			return err
		}
	}
	return nil
}

// CheckChild returns why g could not continue the task's stored child with the given
// [Options.Key], if it has one. It is for a [NodeOptions.Check] that knows the graph of
// a child which Calls does not tell from the others.
func (t *Task) CheckChild(ctx context.Context, key string, g *Graph) error {
	if _, checking := t.run.session.thread.Claim().(readOnly); !checking {
		return errors.New("CheckChild works only in NodeOptions.Check")
	}
	for _, c := range t.takeUnchecked(key) {
		if err := t.checkChild(ctx, c, g); err != nil {
			return err
		}
	}
	return nil
}

// takeUnchecked returns the children with a key that have yet to be checked.
func (t *Task) takeUnchecked(key string) []*child {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome == nil || t.memo == nil {
		return nil
	}
	children := slices.DeleteFunc(slices.Clone(t.memo.children[key]), func(c *child) bool { return !t.memo.unvisited[c] })
	for _, c := range children {
		delete(t.memo.unvisited, c)
	}
	return children
}

// checkListedChild checks a child against the graph that the node lists for it.
func (t *Task) checkListedChild(ctx context.Context, note *record.Note) error {
	i := slices.IndexFunc(t.memo.children[note.Key], func(c *child) bool { return c.id == note.ID })
	c := t.memo.children[note.Key][i]
	if !t.memo.unvisited[c] {
		return nil
	}
	thread := &t.run.session.thread
	saved, err := thread.Load(ctx, c.id, 0)
	if saved == nil || saved.State.Base == nil {
		return err
	}
	name := saved.State.Base.Graph
	if callee := t.outcome.Node.Callee(c.key, name); callee != nil {
		return t.checkSavedChild(ctx, c, t.run.graph.find(callee), saved)
	}

	stillListed := slices.ContainsFunc(t.code.Calls, func(g *Graph) bool { return g.program.Called(name) })
	if stillListed || !note.Listed() {
		return nil
	}
	below, err := thread.Below(ctx, c.id)
	if slices.ContainsFunc(below, func(u *record.Unfinished) bool { return isAtQuestion(u.TaskState) }) {
		return fmt.Errorf("%w: child %q waits for an answer, and the node no longer calls a graph of that name: restore it, or list the name in its Formerly", ErrChanged, name)
	}
	return err
}

func (t *Task) checkChild(ctx context.Context, c *child, g *Graph) error {
	saved, err := t.run.session.thread.Load(ctx, c.id, 0)
	if saved == nil {
		return err
	}
	return t.checkSavedChild(ctx, c, g, saved)
}

func (t *Task) checkSavedChild(ctx context.Context, c *child, g *Graph, saved *record.Loaded) error {
	parent := t.run
	if parent.depth == record.MaxDepth {
		return fmt.Errorf("%w: child runs contain each other", checkpoint.ErrCorrupt)
	}
	scope, err := recorder.ScopeOf(saved, g.program, parent.plan.Scope)
	if err != nil {
		return err
	}
	restored, err := parent.session.thread.Restore(parent.log.ChildNamespace(int(t.index), c.id), scope, saved)
	if err != nil {
		return err
	}
	r := &run{session: parent.session, graph: g, caller: t, depth: parent.depth + 1}
	if err := r.configure(&Run{Name: c.name}); err != nil {
		return err
	}
	return r.check(ctx, restored)
}
