package cli

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
)

// An agent with background subagents needs a queue. So for it, run and resume open one that
// executes only their thread's family, and return when that has nothing left to do.

// familyPoll is how often they look for work in the family.
const familyPoll = 50 * time.Millisecond

// noExecutor leaves it to the command to execute runs.
type noExecutor struct{}

func (noExecutor) Wake(context.Context, string) error   { return nil }
func (noExecutor) Revive(context.Context, string) error { return nil }

// streamQueued is stream for such an agent. It returns the state of the parent, unless
// that is done and a task is paused. The runner's thread is then that task's.
func (r *runner) streamQueued(ctx context.Context, g *graph.Graph, from start, opts graph.Options) (*graph.Snapshot, error) {
	// With a Sweep of its own, it takes no turn at sweeping from a cluster on the same database.
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{servedName: g}, Executor: noExecutor{}, Sweep: time.Hour})
	if err != nil {
		return nil, err
	}
	d := &driver{queue: q, service: threads.New(q), log: r.log, from: from, onAnswer: r.onAnswer}
	req := queue.Request{Graph: servedName, Input: from.input, Options: opts}
	if from.abandon {
		req.IfBusy = queue.Interrupt // A run that Ctrl-C has left queued would otherwise go first.
	}
	first, err := q.Submit(ctx, req)
	if err == nil {
		err = d.drive(ctx, first)
	}
	d.stop()
	if err != nil {
		return nil, err
	}

	first, err = q.Run(ctx, first.Thread, first.ID)
	if err != nil {
		return nil, err
	}
	if errors.Is(first.Err, graph.ErrAnswer) || errors.Is(first.Err, graph.ErrChanged) {
		return nil, first.Err
	}
	family, err := d.service.Family(ctx, first.Thread)
	if err != nil {
		return nil, err
	}
	return r.outcomeOf(ctx, family, first.Created)
}

// outcomeOf returns how a family stands after the work that began at the given time.
func (r *runner) outcomeOf(ctx context.Context, family *threads.Family, began time.Time) (*graph.Snapshot, error) {
	r.thread = family.Parent.Head.ID
	snap, err := family.Parent.State(ctx, "")
	if err != nil {
		return nil, err
	}
	last, err := family.Parent.LastRun(ctx)
	if err != nil {
		return nil, err
	}
	paused := slices.DeleteFunc(family.Tasks, func(t *threads.Thread) bool { return t.Status != checkpoint.Paused })
	for _, task := range paused {
		parent, subagent := task.Parent()
		r.log.Printf("Background task %s (%s) of thread %s is paused.", task.Head.ID, display.Line(subagent), display.Line(parent))
	}
	switch {
	case last.Err != nil:
		return snap, last.Err
	case snap == nil || snap.Status != checkpoint.Done || len(paused) == 0:
		return snap, nil
	case r.onAnswer != nil:
		r.onAnswer(snap)
	case !last.Updated.Before(began):
		r.log.Block("", agent.Answer(snap))
	}
	r.thread = paused[0].Head.ID
	return paused[0].State(ctx, "")
}

// A driver executes the runs of one family, and shows the progress of the parent's.
type driver struct {
	queue    *queue.Queue
	service  *threads.Service
	log      *display.Screen
	from     start
	onAnswer func(*graph.Snapshot) // onAnswer may be nil.

	executing sync.Map // executing has the threads that are in Execute.
	work      sync.WaitGroup

	// shown has the runs that show has been called for, and showing is closed when it
	// has finished with the latest.
	shown   []string
	showing chan struct{}
}

// drive returns once the family of the first run's thread has settled.
func (d *driver) drive(ctx context.Context, first queue.Run) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.show(ctx, first)
	for {
		family, err := d.service.Family(ctx, first.Thread)
		if err != nil {
			return err
		}
		members := append(slices.Clip(family.Tasks), family.Parent)
		if family.Settled {
			// The events of a run that is still open, as one that sleeps is, have no end.
			if !slices.ContainsFunc(members, func(t *threads.Thread) bool { return len(t.Open) > 0 }) {
				<-d.showing
			}
			return nil
		}
		run, working := family.Parent.Current()
		if working {
			d.show(ctx, run)
		}
		for _, t := range members {
			d.execute(ctx, t)
		}
		if err := backoff.Sleep(ctx, familyPoll); err != nil {
			return err
		}
	}
}

// execute works through a thread's runs in a goroutine, unless one is doing so.
func (d *driver) execute(ctx context.Context, t *threads.Thread) {
	if len(t.Open) == 0 {
		return
	}
	_, busy := d.executing.LoadOrStore(t.Head.ID, true)
	if busy {
		return
	}
	d.work.Go(func() {
		defer d.executing.Delete(t.Head.ID)
		// After an error the runs are still open, so the next look tries again.
		_ = d.queue.Execute(ctx, t.Head.ID, checkpoint.Token{})
	})
}

// show prints a run's progress, after that of the runs before it.
func (d *driver) show(ctx context.Context, run queue.Run) {
	if slices.Contains(d.shown, run.ID) {
		return
	}
	d.shown = append(d.shown, run.ID)
	previous := d.showing
	done := make(chan struct{})
	d.showing = done
	d.work.Go(func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		end := d.follow(ctx, run)
		if end != nil && d.onAnswer != nil && end.Status == checkpoint.Done {
			d.onAnswer(end)
		}
	})
}

// follow shows a run's events, and returns its last state if it gets that far.
func (d *driver) follow(ctx context.Context, run queue.Run) (end *graph.Snapshot) {
	progress := d.log.Progress(d.from.before, d.from.answers)
	defer progress.Close()
	for e, err := range d.queue.Stream(ctx, run.Thread, run.ID, queue.StreamOptions{Events: display.Events}) {
		if err != nil && e.Kind != graph.EventEnd {
			return nil // The outcome is read from the thread afterwards.
		}
		progress.Event(e.Event)
		if e.Kind == graph.EventEnd {
			end = e.State
		}
	}
	return end
}

// stop shuts the queue down. Runs that are under way stay stored, for a resume or a server.
func (d *driver) stop() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = d.queue.Shutdown(now) // It is bound to report the context.
	d.work.Wait()
}
