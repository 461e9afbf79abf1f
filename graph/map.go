package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// Map adds a node that calls fn for each of items, in parallel, and then replaces results
// with what it returned, in the same order. The node goes on once, also if there is no item.
//
// Each item is a task of its own, in a child run. It is saved as it ends, and can ask
// questions, wait, run children and use the graph's channels, through [TaskFrom]. It cannot
// route. Defer, Goto and OnError are about the node as a whole, and the other options about
// each item. An item that Failures collects has no result.
func Map[I, R any](b *Builder, name string, items state.ListChannel[I], results state.ListChannel[R], fn func(context.Context, I) (R, error), opts ...NodeOptions) {
	each := node{NodeOptions: b.oneSet(name, opts), name: name, items: items}
	if fn != nil {
		each.fn = itemFunc(items, results, fn)
	}
	b.addMap(each, results, func(r state.Reader) int { return len(items.Get(r)) })
}

// MapGraph is [Map] with a child run of g for each item. The item is written to g's channel
// in, and the result is read from out. It is an error if g leaves that unwritten.
func MapGraph[I, R any](b *Builder, name string, items state.ListChannel[I], results state.ListChannel[R], g *Graph, in state.ValueChannel[I], out state.ValueChannel[R], opts ...NodeOptions) {
	each := node{NodeOptions: b.oneSet(name, opts), name: name, items: items, subgraph: true}
	each.Calls = append([]*Graph{g}, each.Calls...)
	each.fn = itemFunc(items, results, func(ctx context.Context, item I) (result R, err error) {
		snap, err := g.Invoke(ctx, With(in.Of(item)), Options{Key: name, Private: []state.Channel{out}})
		if err != nil {
			return result, err
		}
		result, ok := out.Lookup(snap)
		if !ok {
			return result, fmt.Errorf("graph %q ended without writing its result to channel %q", g.Name(), out.Name())
		}
		return result, nil
	})
	b.requireOf(g, name, in, out)
	if channel.DefOf(in) != nil && channel.DefOf(out) != nil {
		each.arguments = []string{in.Name(), out.Name()}
	}
	if err := checkStaysInternal(items, in); err != nil {
		b.Fail(fmt.Errorf("node %q: %w", name, err))
	}
	b.addMap(each, results, func(r state.Reader) int { return len(items.Get(r)) })
}

// itemFunc returns the node that runs for each item. A task's place in its step is its item's.
func itemFunc[I, R any](items state.ListChannel[I], results state.ListChannel[R], fn func(context.Context, I) (R, error)) func(context.Context, *Task) error {
	return func(ctx context.Context, t *Task) error {
		result, err := fn(ctx, items.Get(t)[t.index])
		if err != nil {
			return err
		}
		results.Append(t, result)
		return nil
	}
}

// addMap adds a node that runs each once for every item, in a graph of its own.
func (b *Builder) addMap(each node, results state.Channel, count func(state.Reader) int) {
	name, items := each.name, each.items
	whole := node{name: name, subgraph: true}
	if channel.DefOf(items) != nil {
		whole.mapped = items.Name()
	}
	whole.NodeOptions = NodeOptions{Defer: each.Defer, Goto: each.Goto, OnError: each.OnError, Formerly: each.Formerly}
	each.Defer = false
	each.Goto = []string{}
	each.OnError = nil

	if sameChannel(items, results) {
		b.Fail(fmt.Errorf("node %q has channel %q for its items and its results: use two", name, items.Name()))
	}
	b.Require(name, items, results)
	inner := New(name, b.spec.Channels...)
	inner.spec.Inline = true
	inner.nodes = []node{each}
	inner.Fanout(Start, func(r state.Reader) []Target { return slices.Repeat([]Target{Send(name)}, count(r)) }, name)
	g, err := inner.Compile(Config{Formerly: each.Formerly})
	if err != nil {
		b.Fail(errors.Unwrap(err)) // The wrapping would name a graph that the user never made.
	} else {
		whole.Calls = []*Graph{g}
	}

	whole.fn = func(ctx context.Context, t *Task) error {
		opts := Options{Key: name, Name: t.run.name, Concurrency: t.run.concurrency, Private: []state.Channel{results}}
		out, err := g.Invoke(ctx, Input{}, opts)
		if err != nil {
			return err
		}
		channel.Replace(t, results, out, results)
		return nil
	}
	b.nodes = append(b.nodes, whole)
}

// refreshItems passes an edit of the state on to the stored child of a map step, since its
// items are to see the state as any task does. It returns the child as it then is.
func (t *Task) refreshItems(ctx context.Context, child *recorder.Restored) (*recorder.Restored, error) {
	scope := child.Log.Plan.Scope
	lent := make([]any, len(scope.Schema.Defs))
	t.withOutcome(func(o *planner.Outcome) { o.View.Lend(lent, scope.Up) })
	if err := t.checkRunning(); err != nil {
		return nil, err // A closed task has lent nothing.
	}
	changed, err := editor.Refresh(child, lent)
	if err != nil || !changed {
		return child, err
	}
	thread := &t.run.session.thread
	if err := thread.Flush(); err != nil {
		return nil, err
	}
	return thread.LoadChild(ctx, child.Log.Namespace, scope.Program, scope.Parent)
}
