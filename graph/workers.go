package graph

import (
	"context"
	"sync"
	"sync/atomic"
)

// workers run the tasks of a parallel step. A new one starts only when all the
// others are busy, so quick tasks share a few goroutines and blocked ones get
// one each.
type workers struct {
	run    *run
	ctx    context.Context
	cancel context.CancelFunc
	queue  []int // queue has the indexes of the tasks to run.
	wg     sync.WaitGroup

	// backlogs has, for a node with a limit on concurrency, the tasks past that limit.
	// They are not in queue: a worker that ends a task of the node takes the next.
	backlogs map[*node]*backlog

	taken     atomic.Int64 // taken counts the entries of queue that workers have taken.
	remaining atomic.Int64 // remaining counts the tasks that have not ended.
	started   atomic.Int64 // started counts the workers.

	// starting is set while a new worker has yet to take its first task.
	starting atomic.Bool

	// These are the results of [runParallel].
	last    int
	culprit atomic.Int64
}

// runParallel is [run.runTasks] for a step with several tasks. The calling
// goroutine is the first worker.
func runParallel(ctx context.Context, r *run) (last, culprit int) {
	w := &workers{run: r, last: none, queue: make([]int, 0, len(r.tasks))}
	for i := range r.tasks {
		if r.tasks[i].runnable() {
			w.add(i)
		}
	}
	w.started.Store(1)
	w.culprit.Store(none)
	w.ctx, w.cancel = context.WithCancel(ctx)
	defer w.cancel()

	defer w.wg.Wait() // It waits even if a node calls runtime.Goexit.
	w.work()
	w.wg.Wait()
	return w.last, int(w.culprit.Load())
}

// A backlog is the tasks that wait for others of their node to end.
type backlog struct {
	queued int // queued counts the node's tasks that are in the workers' queue instead.
	tasks  []int
	taken  atomic.Int64
}

// add gives the workers task i, before they start.
func (w *workers) add(i int) {
	w.remaining.Add(1)
	code := w.run.code(i)
	if code.Concurrency == 0 {
		w.queue = append(w.queue, i)
		return
	}
	if w.backlogs == nil {
		w.backlogs = map[*node]*backlog{}
	}
	b := w.backlogs[code]
	if b == nil {
		b = new(backlog)
		w.backlogs[code] = b
	}
	if b.queued == code.Concurrency {
		b.tasks = append(b.tasks, i)
		return
	}
	b.queued++
	w.queue = append(w.queue, i)
}

// successor returns the task that may start now that task i has ended, or none.
func (w *workers) successor(i int) int {
	if w.backlogs == nil || w.ctx.Err() != nil {
		return none
	}
	b := w.backlogs[w.run.code(i)]
	if b == nil {
		return none
	}
	n := int(b.taken.Add(1))
	if n > len(b.tasks) {
		return none
	}
	return b.tasks[n-1]
}

// work runs tasks until none is left or the step is cancelled.
func (w *workers) work() {
	defer w.failOnPanic()
	for w.ctx.Err() == nil {
		n := int(w.taken.Add(1))
		if n > len(w.queue) {
			return
		}
		if n < len(w.queue) {
			w.startAnother()
		}
		for i := w.queue[n-1]; i != none; i = w.successor(i) {
			w.execute(i)
		}
	}
}

// failOnPanic ends the call, and not the process, after a panic outside any
// node, such as in the methods of an error that a node returned.
func (w *workers) failOnPanic() {
	if v := recover(); v != nil {
		_ = w.run.session.thread.Fail(errorOfPanic(v)) // The step finds it there.
		w.cancel()
	}
}

func (w *workers) execute(i int) {
	defer w.taskEnded(i) // It runs even if the node ends its goroutine.
	w.run.execute(w.ctx, i)
}

// taskEnded reports a task, unless it is the last. A failure cancels the other
// tasks, unless it is one that a resume can get past.
func (w *workers) taskEnded(i int) {
	r := w.run
	k := &r.tasks[i]
	if k.status == failed && !r.resumable(k.err) {
		w.culprit.CompareAndSwap(none, int64(i))
		w.cancel()
	}
	if w.remaining.Add(-1) == 0 {
		w.last = i
		return
	}
	r.report(i)
	if r.session.thread.Err() != nil {
		w.cancel()
	}
}

// startAnother makes sure that a worker is on its way to the next task, within
// the run's concurrency.
func (w *workers) startAnother() {
	if w.starting.Load() || !w.starting.CompareAndSwap(false, true) {
		return
	}
	count := w.started.Add(1)
	if limit := int64(w.run.concurrency); limit > 0 && count > limit {
		return // Since starting stays set, no one tries again.
	}
	w.wg.Go(func() {
		w.starting.Store(false)
		w.work()
	})
}
