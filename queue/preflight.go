package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/preflight"
)

// Preflight returns the threads that a queue with these [Config.Graphs] could not go on
// with, each once. It is [graph.Graph.Preflight] for all the graphs together, and also
// checks the runs that wait their turn. It starts no queue, takes no claim and writes
// nothing, so a new build can call it beside the one that serves.
//
// A thread belongs to the graph of its latest run. One that has had no run passes if
// any of the graphs fits it. Schedules that could not fire come last, each with no Thread.
// Those of [Config.Schedules] are left to the new build to replace.
func Preflight(ctx context.Context, graphs map[string]*graph.Graph) ([]graph.Stranded, error) {
	saver, err := sharedSaver(graphs)
	if err != nil {
		return nil, err
	}
	q := &Queue{config: Config{Graphs: graphs}, saver: saver} // It only reads, so it needs no more.
	if err := q.findGraphs(); err != nil {
		return nil, err
	}
	var stranded []graph.Stranded
	listed := map[string]bool{}
	survey := preflight.Survey{Saver: saver, Strand: func(thread string, why error) {
		if !listed[thread] || thread == "" {
			stranded = append(stranded, graph.Stranded{Thread: thread, Err: why})
		}
		listed[thread] = true
	}}

	err = survey.Threads(ctx, checkpoint.Query{}, func(head checkpoint.Thread) error { return q.checkThread(ctx, head.ID) })
	if err != nil {
		return stranded, err
	}
	for stored, err := range saver.Runs(ctx, checkpoint.RunQuery{Stage: checkpoint.Open}) {
		switch {
		case err != nil:
			err = survey.Unlisted(stored.Thread, err)
		case !listed[stored.Thread]:
			err = survey.Judge(ctx, stored.Thread, q.checkRun(ctx, stored))
		}
		if err != nil {
			return stranded, err
		}
	}
	err = q.checkSchedules(ctx, survey)
	return stranded, err
}

// checkSchedules tells a survey of each schedule whose request no longer fits.
func (q *Queue) checkSchedules(ctx context.Context, survey preflight.Survey) error {
	saver, ok := q.saver.(checkpoint.InboxSaver)
	if !ok {
		return nil
	}
	for m, err := range saver.Messages(ctx, checkpoint.ScheduleInbox, "") {
		var r *storedSchedule
		if err == nil {
			r, err = decodeSchedule(strings.TrimPrefix(m.Key, schedulePrefix), m)
		}
		if err != nil {
			if err := survey.Unlisted("", err); err != nil {
				return err
			}
			continue
		}
		if r.Declared || r.next().IsZero() || r.lostItsThread(ctx, saver) {
			continue
		}
		if _, err := q.checkCall(r.Graph, r.Call); err != nil {
			survey.Strand("", fmt.Errorf("schedule %q: %w", r.id, err))
		}
	}
	return nil
}

// lostItsThread reports whether the schedule is over, since its thread has been deleted.
func (r *storedSchedule) lostItsThread(ctx context.Context, saver checkpoint.InboxSaver) bool {
	if r.Anchor == "" {
		return false
	}
	_, err := saver.Message(ctx, r.Thread, r.Anchor)
	return errors.Is(err, checkpoint.ErrNotFound)
}

// checkThread returns why a thread's graph could not resume it.
func (q *Queue) checkThread(ctx context.Context, thread string) error {
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: thread}) {
		if err != nil {
			return err
		}
		if !e.Applied {
			continue
		}
		g, err := q.graph(e.Graph)
		if err != nil {
			return e.wrap(err)
		}
		return g.CheckThread(ctx, thread)
	}

	var errs []error
	for _, name := range slices.Sorted(maps.Keys(q.config.Graphs)) {
		err := q.config.Graphs[name].CheckThread(ctx, thread)
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// checkRun returns why an open run could not begin. One that has begun is its
// thread's unfinished work.
func (q *Queue) checkRun(ctx context.Context, stored checkpoint.Run) error {
	e, err := decodeEntry(stored)
	if err != nil || e.Applied || e.Outcome != "" || e.Cancel {
		return err
	}
	c, err := q.readCall(ctx, e)
	if err != nil {
		return err
	}
	if e.Version == 1 {
		_, c.Input = splitContext(c.Input)
	}
	g, err := q.checkCall(e.Graph, c)
	if err != nil {
		return e.wrap(err)
	}
	if c.Checkpoint != 0 && c.Namespace == "" {
		_, err := g.State(ctx, graph.Options{Thread: stored.Thread, Checkpoint: c.Checkpoint})
		return err
	}
	return g.CheckThread(ctx, stored.Thread)
}

// checkCall returns the graph with the given name, if that could take a call.
func (q *Queue) checkCall(name string, c *call) (*graph.Graph, error) {
	g, err := q.graph(name)
	if err != nil {
		return nil, err
	}
	if _, err := g.DecodeInput(c.Input); err != nil {
		return nil, err
	}
	for _, node := range slices.Concat(c.PauseBefore, c.PauseAfter) {
		// Only an input knows the former names of nodes.
		_, err := g.EncodeInput(graph.Input{}.And(graph.Goto(node)))
		if err != nil && node != "*" {
			return nil, fmt.Errorf("%w: breakpoint: %w", graph.ErrChanged, err)
		}
	}
	return g, nil
}
