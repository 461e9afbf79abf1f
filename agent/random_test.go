package agent_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

var seeds = flag.Int("seeds", 6, "how many seeds each property test tries")

// An office is a tree of agents that pay, and a person who meddles with its
// thread. Every payment has a number of its own.
type office struct {
	*testing.T
	rng   *rand.Rand
	saver *mortal
	g     *graph.Graph

	numbers atomic.Int64
	fuse    atomic.Int64 // calls left until the process dies
	mu      sync.Mutex
	allowed map[int]int // approvals given, less payments made
	paid    int
}

func TestNoPaymentWithoutAnApprovalOfItsOwn(t *testing.T) {
	var paid atomic.Int64
	t.Cleanup(func() {
		if paid.Load() == 0 {
			t.Error("nothing was paid")
		}
	})
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			o := &office{T: t, rng: rand.New(rand.NewPCG(seed, 0)), saver: &mortal{Saver: new(checkpoint.Memory)}, allowed: map[int]int{}}
			o.g = o.agent(2)
			invoke(t, o.g, agent.Ask("go"), thread)
			for range 30 {
				o.meddle()
			}
			paid.Add(int64(o.paid))
		})
	}
}

// agent makes two payments in each turn, and delegates if depth allows.
func (o *office) agent(depth int) *graph.Graph {
	c := agent.Config{Checkpointer: o.saver, InterruptOn: agent.Gate("pay"), Tools: []tool.Tool{tool.New("pay", "Pays.", o.pay)}}
	if depth > 0 {
		child := compiled.Graph(o.agent(depth - 1))
		delegate := tool.New("delegate", "Delegates.", func(ctx context.Context, _ struct{}) (compiled.Result, error) {
			call, _ := agent.CallFrom(ctx)
			return child.Delegate(ctx, compiled.Request{CallID: call.ID, Key: call.Key(), Messages: []model.Message{model.User("go")}})
		})
		delegate.Resumes = true
		c.Tools = append(c.Tools, delegate)
	}
	c.Model = modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		o.burn()
		if req.Messages[len(req.Messages)-1].Role == model.RoleTool {
			return model.Assistant("done"), nil
		}
		var calls []model.Call
		for range 2 {
			calls = append(calls, call("same", "pay", fmt.Sprintf(`{"order":%d}`, o.numbers.Add(1))))
		}
		for range depth {
			calls = append(calls, call("same", "delegate", ""))
		}
		return model.Assistant("", calls...), nil
	})
	c.Middleware = []agent.Middleware{retryOnce}
	return build(o.T, c)
}

func (o *office) burn() {
	if o.fuse.Add(-1) == 0 {
		o.saver.set(true)
	}
}

func (o *office) pay(_ context.Context, in order) (string, error) {
	o.burn()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.allowed[in.Order]--
	if o.allowed[in.Order] < 0 {
		o.Errorf("payment %d was made more often than it was approved", in.Order)
	}
	o.paid++
	if o.paid%5 == 0 {
		return "", errors.New("connection reset")
	}
	return "paid", nil
}

func (o *office) meddle() {
	archive := graph.Archive{Saver: o.saver}
	opts := graph.Options{Thread: "t"}
	var err error
	switch o.rng.IntN(12) {
	case 0:
		opts.Abandon = true
		o.run(agent.Ask("again"), opts)
	case 1, 2:
		o.run(graph.Replay(), o.anywhere(archive))
	case 3:
		err = archive.Prune(o.Context(), "t", 1+o.rng.IntN(3))
	case 4, 5:
		_, err = o.g.Update(o.Context(), opts, func(w state.Writer) {
			for _, m := range state.Messages.Get(w) {
				state.Messages.Remove(w, m.ID)
				m.ID = ""
				state.Messages.Add(w, m)
			}
		})
	case 6:
		var head checkpoint.Thread
		head, err = o.saver.Thread(o.Context(), "t")
		if err == nil {
			o.run(graph.Resume(o.approveSome()...), opts)
			err = archive.Rollback(o.Context(), head, nil)
		}
	default:
		o.run(graph.Resume(o.approveSome()...), opts)
	}
	if err != nil {
		o.Fatal(err)
	}
}

func (o *office) approveSome() (answers []graph.Answer) {
	snap, err := o.g.State(o.Context(), thread)
	if err != nil {
		o.Fatal(err)
	}
	for _, a := range agent.Approvals(snap) {
		var n int
		if _, err := fmt.Sscanf(string(a.Args), `{"order":%d}`, &n); err != nil {
			o.Fatal(err)
		}
		if o.rng.IntN(3) > 0 {
			o.allowed[n]++
			answers = append(answers, a.Approve())
		}
	}
	return answers
}

// anywhere returns the address of a random checkpoint, at any depth.
func (o *office) anywhere(archive graph.Archive) graph.Options {
	children, err := archive.Children(o.Context(), "t")
	if err != nil {
		o.Fatal(err)
	}
	children = slices.Concat(children, make([]graph.Child, 1+len(children))) // half are the outermost
	var points []graph.Options
	for snap, err := range archive.History(o.Context(), graph.Options{Thread: "t", Namespace: children[o.rng.IntN(len(children))].Namespace}) {
		if err != nil {
			o.Fatal(err)
		}
		points = append(points, snap.At())
	}
	return points[o.rng.IntN(len(points))]
}

// run makes a call in any durability mode. Half are killed part-way.
func (o *office) run(in graph.Input, opts graph.Options) {
	opts.Durability = graph.Durability(o.rng.IntN(3))
	o.fuse.Store(o.rng.Int64N(2) * (1 + o.rng.Int64N(5)))
	if _, err := o.g.Invoke(o.Context(), in, opts); err != nil && !errors.Is(err, errKilled) {
		o.Fatal(err)
	}
	o.saver.set(false)
}
