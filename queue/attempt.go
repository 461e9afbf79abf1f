package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// maxStalls ends a run that kills every process which takes it up.
const maxStalls = 10

// An attempt is one execution of a thread's first run.
type attempt struct {
	q      *Queue
	thread string
	claim  checkpoint.Claim

	run  *entry            // as the attempt began
	head checkpoint.Status // the thread's, likewise

	unsaved []storedEvent
	wrote   atomic.Bool           // the graph has
	broken  atomic.Pointer[error] // the first write that failed
}

// execute reports whether the thread has more runs.
func (x *attempt) execute(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	changed := x.q.saver.Watch(ctx, x.thread)
	if err := x.begin(ctx); err != nil || x.run == nil {
		return false, err
	}

	var end graph.Event
	switch {
	case x.run.Cancel:
		end.Err = errCancelled
	case x.run.Stalls > maxStalls:
		end.Err = fmt.Errorf("the run was started %d times and saved nothing: it may be crashing its process", maxStalls)
	default:
		end = x.follow(ctx, cancel, changed)
	}
	if err := x.broken.Load(); err != nil {
		return false, *err
	}
	interrupted := end.Err != nil && (ctx.Err() != nil || cutShort(&end))
	ctx = context.WithoutCancel(ctx)
	if end.State == nil && x.applied() {
		// The run got somewhere, though this attempt did not. If that state cannot
		// be read either, the run's own error is the one to report.
		end.State, err = graph.Archive{Saver: x.q.saver}.State(ctx, graph.Options{Thread: x.thread})
		if errors.Is(err, checkpoint.ErrUnavailable) {
			return false, err
		}
	}
	return x.finish(ctx, &end, interrupted)
}

// cutShort reports whether a drain or an outage ended the graph. A node that
// returns either error, from some other run or database, has simply failed.
func cutShort(end *graph.Event) bool {
	if _, byNode := errors.AsType[*graph.NodeError](end.Err); byNode && end.State != nil {
		return false
	}
	return errors.Is(end.Err, graph.ErrDrained) || errors.Is(end.Err, checkpoint.ErrUnavailable)
}

func (x *attempt) begin(ctx context.Context) error {
	return x.q.saver.Amend(ctx, x.thread, x.claim, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		e, err := next(agenda, &a)
		if x.run, x.head = e, agenda.Head.Status; e == nil {
			return checkpoint.Amendment{}, err // the last run ends once the claim is released
		}
		if !e.Applied {
			e.SeqBefore, e.StatusBefore = agenda.Head.Seq, agenda.Head.Status
		}
		e.Attempt, e.Stalls, e.Executing, e.Updated = e.Attempt+1, e.Stalls+1, true, now()
		e.put(&a)
		return a, nil
	})
}

// amend changes the attempt's run under its claim.
func (x *attempt) amend(ctx context.Context, change func(*entry, checkpoint.Agenda, *checkpoint.Amendment) error) error {
	return x.q.saver.Amend(ctx, x.thread, x.claim, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		e, err := openEntry(agenda, x.run.stored.ID)
		switch {
		case err != nil:
		case e.Outcome != "": // it has been damaged meanwhile
			err = e.wrap(checkpoint.ErrCorrupt)
		default:
			err = change(e, agenda, &a)
		}
		return a, err
	})
}

// Write makes an attempt the claim that its graph is lent. The first write also
// marks the input as applied.
func (x *attempt) Write(ctx context.Context, b checkpoint.Batch) (err error) {
	if !b.Stores() || x.wrote.Swap(true) {
		err = x.claim.Write(ctx, b)
	} else {
		err = x.amend(ctx, func(e *entry, _ checkpoint.Agenda, a *checkpoint.Amendment) error {
			a.Batch, e.Applied, e.Stalls = b, true, 0
			e.put(a)
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		x.broken.CompareAndSwap(nil, new(err))
	}
	return err
}

func (x *attempt) applied() bool { return x.run.Applied || x.wrote.Load() }

// Release does nothing: the claim is only lent.
func (*attempt) Release(context.Context) error { return nil }

// events runs the graph, or what is left of it.
func (x *attempt) events(ctx context.Context, out chan<- graph.Event) {
	defer close(out)
	g, in, opts, err := x.load(ctx)
	switch {
	case err != nil:
		out <- graph.Event{Kind: graph.EventEnd, Err: err}
	case x.run.Applied && (x.head == checkpoint.Paused || x.head == checkpoint.Done):
		// Only the outcome was lost. Resuming would pass a breakpoint.
		snap, err := g.State(ctx, graph.Options{Thread: x.thread})
		out <- graph.Event{Kind: graph.EventEnd, State: snap, Err: err}
	default:
		for e, err := range g.Stream(ctx, in, opts) {
			e.Err = cmp.Or(err, e.Err)
			out <- e
		}
	}
}

func (x *attempt) load(ctx context.Context) (g *graph.Graph, in graph.Input, opts graph.Options, err error) {
	if g, err = x.q.graph(x.run.Graph); err != nil {
		return nil, in, opts, err
	}
	var request []byte
	for rec, err := range x.q.saver.Read(ctx, x.thread, x.run.log(), 1) {
		if request = rec.Data; err != nil {
			return nil, in, opts, err
		}
	}
	var c call
	if json.Unmarshal(request, &c) != nil || c.Input == nil {
		return nil, in, opts, x.run.wrap(fmt.Errorf("its request cannot be read: %w", checkpoint.ErrCorrupt))
	}
	opts = c.options()
	opts.Thread, opts.Claim, opts.Drain, opts.Tracer = x.thread, x, x.q.drain.Done(), x.q.config.Tracer
	if x.run.Applied {
		opts.Namespace, opts.Checkpoint = "", 0
		return g, graph.Resume(), opts, nil
	}
	in, err = g.DecodeInput(c.Input)
	return g, in, opts, err
}
