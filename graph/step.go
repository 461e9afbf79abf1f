package graph

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// superstep runs the current tasks and, if all finish, commits them.
//
// Each task is saved as it ends, except the last, which shares the commit's
// write. A step with one task therefore costs one.
func (r *run) superstep(ctx context.Context) error {
	last, failed := -1, -1
	switch {
	case len(r.tasks) > 1:
		last, failed = r.parallel(ctx)
	case r.tasks[0].runnable():
		if r.execute(ctx, 0, &r.equip(1)[0]); r.stride() {
			return nil
		}
		if last = 0; r.tasks[0].status == record.Failed {
			failed = 0
		}
	}
	if err := r.session.err(); err != nil {
		return err
	}
	if r.allDone() {
		blamed, err := r.commit(last)
		if blamed < 0 {
			return err
		}
		p := &r.tasks[blamed]
		p.status, p.err, p.result, p.seq = record.Failed, err, nil, 0
		if failed = blamed; blamed != last {
			r.conclude(blamed)
		}
	}
	if last >= 0 {
		r.conclude(last)
	}
	return r.whyUnfinished(ctx, failed)
}

// equip makes sure of an outcome for each of n tasks, and returns a blank Task
// for each. Those are allocated in batches that grow as the run goes on.
func (r *run) equip(n int) (blanks []Task) {
	if len(r.blanks) < n || len(r.outcomes) < n {
		r.restock(n)
	}
	blanks, r.blanks = r.blanks[:n], r.blanks[n:]
	return blanks
}

func (r *run) restock(n int) {
	if len(r.outcomes) < n {
		r.outcomes = newOutcomes(n)
	}
	r.batch = min(2*r.batch+1, 63)
	r.blanks = make([]Task, max(n, r.batch))
}

// spareOutcomes has the cleared outcomes of runs that had a wide step.
var spareOutcomes sync.Pool

const wide = 8

func newOutcomes(n int) []outcome {
	if n >= wide {
		if spare, ok := spareOutcomes.Get().(*[]outcome); ok && n <= cap(*spare) {
			return (*spare)[:n]
		}
	}
	return make([]outcome, n)
}

// retire gives up the memory of a run that has no task left.
func (r *run) retire() {
	if len(r.outcomes) >= wide {
		clear(r.outcomes)
		spareOutcomes.Put(new(r.outcomes))
	}
	r.outcomes = nil
}

func (p *pending) runnable() bool { return p.status == record.Pending || p.status == record.Failed }

func (r *run) allDone() bool {
	for i := range r.tasks {
		if r.tasks[i].status != record.Done {
			return false
		}
	}
	return true
}

func (r *run) whyUnfinished(ctx context.Context, failed int) error {
	if err := r.session.err(); err != nil {
		return err
	}
	if failed >= 0 {
		return &NodeError{r.tasks[failed].node.name, r.tasks[failed].err}
	}
	for i := range r.tasks {
		if r.tasks[i].runnable() {
			if ctx.Err() != nil {
				return cancelled(ctx)
			}
			return ErrDrained // the only other reason for a task to stop
		}
	}
	return ErrPaused
}

// conclude saves how a task ended, and then announces it.
func (r *run) conclude(i int) {
	if r.session.saved() {
		r.saveTask(i)
	}
	if r.session.sync() == nil {
		r.emitOutcome(&r.tasks[i], i, &r.stamp)
	}
}

// A crew runs the tasks of a parallel step. It takes on a goroutine only when
// all that it has are busy, so quick tasks share a few and blocked ones get
// one each.
type crew struct {
	run    *run
	ctx    context.Context
	cancel context.CancelFunc
	todo   []int
	blanks []Task
	wg     sync.WaitGroup

	next     atomic.Int64 // index into todo
	left     atomic.Int64 // tasks that have not ended
	hands    atomic.Int64 // goroutines started
	starting atomic.Bool  // one has yet to take its first task

	last   int
	failed atomic.Int64
}

// parallel returns the task that ended last and is not yet concluded, and the
// first that failed. Either may be -1.
func (r *run) parallel(ctx context.Context) (last, failed int) {
	c := &crew{run: r, last: -1, blanks: r.equip(len(r.tasks)), todo: make([]int, 0, len(r.tasks))}
	for i := range r.tasks {
		if r.tasks[i].runnable() {
			c.todo = append(c.todo, i)
		}
	}
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.left.Store(int64(len(c.todo)))
	c.failed.Store(-1)
	c.hands.Store(1)
	func() {
		defer c.wg.Wait()
		c.work()
	}()
	c.cancel()
	return c.last, int(c.failed.Load())
}

func (c *crew) work() {
	for c.ctx.Err() == nil {
		n := int(c.next.Add(1))
		if n > len(c.todo) {
			return
		}
		if n < len(c.todo) {
			c.hire()
		}
		c.do(c.todo[n-1])
	}
}

func (c *crew) do(i int) {
	defer c.ended(i) // even if the node ends its goroutine
	c.run.execute(c.ctx, i, &c.blanks[i])
}

func (c *crew) ended(i int) {
	r := c.run
	if r.tasks[i].status == record.Failed {
		c.failed.CompareAndSwap(-1, int64(i))
		c.cancel()
	}
	if c.left.Add(-1) == 0 {
		c.last = i
	} else if r.conclude(i); r.session.err() != nil {
		c.cancel()
	}
}

// hire makes sure that a goroutine is on its way to the next task.
func (c *crew) hire() {
	if c.starting.Load() || !c.starting.CompareAndSwap(false, true) {
		return
	}
	if limit := int64(c.run.concurrency); c.hands.Add(1) > limit && limit > 0 {
		return // starting stays set, so no one tries again
	}
	c.wg.Go(func() {
		c.starting.Store(false)
		c.work()
	})
}
