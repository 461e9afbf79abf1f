package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// latestInput has the id of the input of the current run, and of no other.
var latestInput = state.List[string]("latest_input").PerRun()

// checkLatestInput checks that a task of the outermost workflow sees nothing of an earlier run's.
func (p *process) checkLatestInput(t *graph.Task, job string) {
	if t.Namespace() != "" {
		return
	}
	if got := latestInput.Get(t); !slices.Equal(got, []string{inputOf(job)}) {
		p.ledger.fail("%s finds %q in a channel that lasts for one run", job, got)
	}
	if len(inputs.Get(t)) > 1 {
		p.ledger.count("channel: emptied for a new run")
	}
}

// These are the items of a map node: one that pays, one that fails, and one that only works.
const (
	billedItem = "/billed"
	badItem    = "/bad"
	plainItem  = "/plain"
)

// mapNode returns a node whose child maps three items, and collects the failure of one.
func (p *process) mapNode(n *nodePlan) nodeFunc {
	jobs := state.List[string]("jobs")
	results := state.List[string]("results")
	failures := state.List[graph.Failure]("failures")
	each := n.name + "_item"
	bill := p.billNode(n.expires)

	b := graph.New(p.today("batch"), append(p.channels(), jobs, results, failures)...)
	graph.Map(b, p.today(each), jobs, results, func(ctx context.Context, job string) (string, error) {
		if err := p.enter(ctx, job+":"+each); err != nil {
			return "", err
		}
		switch {
		case strings.HasSuffix(job, badItem):
			return "", errors.New("the item is bad")
		case strings.HasSuffix(job, billedItem):
			return job, bill(ctx, graph.TaskFrom(ctx), job)
		}
		return job, p.plainNode(ctx, graph.TaskFrom(ctx), job)
	}, graph.NodeOptions{Concurrency: 2, Failures: failures, Formerly: p.formerly(each)})
	b.Edge(graph.Start, p.today(each))
	batch := must(b.Compile(graph.Config{Formerly: p.formerly("batch")}))

	return func(ctx context.Context, _ *graph.Task, job string) error {
		out, err := batch.Invoke(ctx, graph.With(jobs.Of(job+billedItem, job+badItem, job+plainItem)), p.childOptions())
		if err != nil {
			return err
		}
		failed := failures.Get(out)
		if !slices.Equal(results.Get(out), []string{job + billedItem, job + plainItem}) || len(failed) != 1 || failed[0].Index != 1 {
			p.ledger.fail("the map of %s gives the results %q and the failures %v", job, results.Get(out), failed)
		}
		p.ledger.expectFinished(n.works(job))
		p.ledger.count("map: finished")
		return nil
	}
}

// afresh is the retry of a choosy node.
var afresh = graph.Retry{Attempts: 2, Initial: time.Millisecond, NoJitter: true, Afresh: true}

type attemptKey struct{}

// choosyNode returns a node that refuses what its child answers to a first attempt. It
// can finish only if its retry asks the child afresh.
func (p *process) choosyNode() nodeFunc {
	answer := state.Value[int]("answer")
	b := graph.New("oracle", answer)
	b.Node("answer", func(ctx context.Context, t *graph.Task) error {
		attempt, _ := ctx.Value(attemptKey{}).(int)
		answer.Set(t, attempt)
		return nil
	})
	b.Edge(graph.Start, "answer")
	oracle := must(b.Compile(graph.Config{}))

	return func(ctx context.Context, t *graph.Task, job string) error {
		out, err := oracle.Invoke(context.WithValue(ctx, attemptKey{}, t.Attempt()), graph.With(), graph.Options{})
		if err != nil {
			return err
		}
		if answer.Get(out) == 1 {
			return errors.New("the answer is refused")
		}
		p.ledger.count("retry: afresh")
		return p.plainNode(ctx, t, job)
	}
}
