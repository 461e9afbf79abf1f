package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A path is a checkpoint of any run in a thread, with the tasks that lead to it.
type path struct {
	session   *session
	namespace string
	log       string
	at        *record.Loaded // nil for an empty thread
	newest    bool           // at is its log's
	run       *run           // not yet restored; nil if the graph is unknown
	above     []ancestor     // innermost first
}

// An ancestor is a task that a run is nested in.
type ancestor struct {
	log    string
	at     *record.Point
	index  int
	key    string // of the run
	active bool   // it is unfinished work of its log's newest commit
}

// logOf returns the log of the run with the given namespace.
func logOf(namespace string) string {
	return cmp.Or(namespace[strings.LastIndexByte(namespace, ':')+1:], namespace)
}

func (s *session) locate(ctx context.Context, g *Graph, opts *Options) (*path, error) {
	p := &path{session: s, namespace: opts.Namespace, log: logOf(opts.Namespace), run: s.newRun(g)}
	seq, err := s.branchPoint(ctx, p.log, opts.Checkpoint)
	if err == nil {
		p.at, err = s.thread.Load(ctx, p.log, seq)
	}
	if err != nil {
		return nil, err
	}
	if p.newest = seq == 0; p.namespace == "" {
		return p, nil
	}
	parent := record.RootLog
	for segment := range strings.SplitSeq(p.namespace, "|") {
		name, log, _ := strings.Cut(segment, ":")
		saved := p.at
		if log != p.log {
			if saved, err = s.thread.Load(ctx, log, 0); err != nil {
				return nil, err
			}
		}
		if saved == nil || saved.State.Base == nil || saved.State.Base.Log != parent {
			return nil, fmt.Errorf("namespace %q: %w", p.namespace, checkpoint.ErrNotFound)
		}
		a, err := s.findAncestor(ctx, saved.State.Base, name, log)
		if err != nil {
			return nil, fmt.Errorf("namespace %q: %w", p.namespace, err)
		}
		p.above, parent = slices.Insert(p.above, 0, a), log
		if p.run == nil {
			continue
		}
		if child := p.run.graph.named[name].callee(a.key, saved); child != nil {
			p.run = p.run.newChild(child, name, log)
		} else {
			p.run = nil
		}
	}
	return p, nil
}

// findAncestor returns the latest that is known of the task of node that
// started the run with the given id. A fork may have kept the task and
// forgotten the run.
func (s *session) findAncestor(ctx context.Context, base *record.Base, node, id string) (ancestor, error) {
	log := s.thread.Open(ctx, base.Log, 0)
	defer log.Close()
	for newest := true; ; newest = false {
		at, err := log.Next()
		switch {
		case err != nil:
			return ancestor{}, err
		case at == nil:
			return ancestor{}, fmt.Errorf("the task that started it: %w", checkpoint.ErrNotFound)
		case at.Salt != base.Salt || base.Index >= len(at.Tasks):
			continue
		}
		task := &at.Tasks[base.Index]
		for _, c := range task.Children() {
			if c.ID == id && task.Target.Node == node {
				return ancestor{base.Log, at, base.Index, c.Key, newest && task.Status != record.Done}, nil
			}
		}
	}
}

// typed returns the run at the path, restored.
func (p *path) typed(ctx context.Context) (*run, error) {
	if p.run == nil {
		return nil, fmt.Errorf("the graph that ran in namespace %q is unknown: list it in the calling node's NodeOptions.Calls, under a name of its own", p.namespace)
	}
	if p.at == nil {
		return p.run, nil
	}
	return p.run, p.run.restore(ctx, p.at)
}

// reopen makes the tasks above the path unfinished again, each as it was when
// the path's checkpoint was made. Their siblings keep their results. A task
// that is unfinished anyway is left alone, unless this is a step back in time.
func (p *path) reopen(back bool) {
	later := func(n record.Note) bool { return n.Seq > p.at.Seq }
	for _, a := range p.above {
		notes := a.at.Tasks[a.index].Notes
		if a.active && (!back || !slices.ContainsFunc(notes, later)) {
			continue
		}
		tasks := slices.Clone(a.at.Tasks)
		tasks[a.index].Task = record.Task{Notes: slices.DeleteFunc(slices.Clone(notes), later)}
		p.session.branch(a.log, successor(a.at, record.Fork, a.at.Salt), tasks)
	}
}
