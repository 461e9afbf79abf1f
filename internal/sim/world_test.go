package sim

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// thread is the one thread of every history.
const thread = "t"

// A world is all that outlives a process.
type world struct {
	seed    uint64
	plan    *plan
	storage *checkpoint.Memory
	ledger  *ledger
	faults  faults

	move atomic.Int64 // counts the driver's moves, so that each has its own delays

	// onRollback, if it is set, is called once, as the next rollback is stored.
	onRollback atomic.Pointer[func()]

	calls     sync.Map // every *toolCall that a model has made, by id
	callCount atomic.Int64
}

// A process is one life of the program, with its own graphs and claims.
type process struct {
	*world
	code code
	*layout
	graph *graph.Graph
	saver *saver

	// life ends when the process is killed. Its goroutines then unwind, but
	// can neither save nor act.
	life context.Context
	kill context.CancelFunc
}

// A code is a version of the program.
type code struct {
	edition
	change    change
	surcharge int // is part of every bill's question, and of every quote's input
}

// A change is a deploy that work which waits for an answer cannot survive.
type change string

const (
	renamedSubagents change = "renamed subagents"
	renamedChildren  change = "renamed children"
	renamedTools     change = "renamed tools"
	changedSchemas   change = "changed schemas"
)

// name returns what this version calls a thing that the given change renames.
func (c code) name(name string, renamedBy change) string {
	if c.change == renamedBy {
		return name + "_v2"
	}
	return c.today(name)
}

// formerNames returns those that this version declares for such a thing.
func (c code) formerNames(name string, renamedBy change) []string {
	if c.change == renamedBy {
		return nil
	}
	return c.formerly(name)
}

var errKilled = errors.New("the process was killed")

// start starts a process. It panics if the generator has made a bad plan.
func (w *world) start(c code) *process {
	p := w.newProcess(c)
	if w.plan.flow != nil {
		p.graph = p.buildFlow(w.plan.flow, p.saver)
	} else {
		p.graph = p.buildAgent(w.plan.agent, p.saver)
	}
	return p
}

// newProcess returns one that has no graph yet.
func (w *world) newProcess(c code) *process {
	p := &process{world: w, code: c, layout: c.layout()}
	p.life, p.kill = context.WithCancel(context.Background())
	p.saver = &saver{Memory: w.storage, process: p}
	return p
}

func (p *process) dead() bool { return p.life.Err() != nil }

// longestWait is the most that one act takes.
const longestWait = 2 * time.Millisecond

// wait lets the named act take its time, and returns an error if it is not to
// go on. It sleeps through a cancellation, or all acts would wake together.
func (p *process) wait(ctx context.Context, name string) error {
	d := newDice(p.seed, name+"@"+strconv.FormatInt(p.move.Load(), 10))
	time.Sleep(d.within(longestWait))
	if p.dead() {
		return errKilled
	}
	return ctx.Err()
}

// work does a piece of work that may be repeated until it has finished, and
// returns its receipt.
func (p *process) work(ctx context.Context, id string) (string, error) {
	if err := p.wait(ctx, "work "+id); err != nil {
		return "", err
	}
	return p.ledger.finish(id, callerOf(ctx)), nil
}

// pay moves money at once, and then takes its time to give a receipt. If the bank
// is down, it moves none, and takes its time to say so.
func (p *process) pay(ctx context.Context, m payment) (string, error) {
	if p.dead() {
		return "", errKilled
	}
	if p.faults.strike(atBank) != "" {
		p.ledger.turnedAway(m)
		_ = p.wait(ctx, "bank "+m.work) // Whatever happens meanwhile, nothing was paid.
		return "", tool.ErrNotRun
	}
	p.ledger.pay(m, p.code.change)
	if fault := p.faults.strike(atPayment); fault != "" {
		p.ledger.storageFailed(atPayment, fault)
		p.kill()
	}
	return p.work(ctx, m.work)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
