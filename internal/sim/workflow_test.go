package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A job is what one workflow or agent is asked to do. The outermost has the id
// of its input, such as "in1". That of a child adds "/" and its node, and that
// of a subagent adds ">" and its call. A piece of work is a job, ":" and a name.

// inputs has the id of each input that was applied. The other channels are in a [layout].
var inputs = state.List[string]("inputs")

// inputOf returns the id of the input that led to a job or a piece of work.
func inputOf(id string) string {
	if i := strings.IndexAny(id, "/>:"); i >= 0 {
		return id[:i]
	}
	return id
}

// A bill is what a workflow shows before it pays.
type bill struct {
	Work   string
	Amount int
	Starts int
}

var confirm = graph.Question[bill, bool]{Key: "confirm"}

// invoiceOf returns what a bill pays for. Every input of a thread bills the
// same invoices, so only the effect can tell that one has been paid before.
func invoiceOf(work string) string { return strings.TrimPrefix(work, inputOf(work)) }

// items are what a send node sends.
var items = []string{"/a", "/b"}

// buildFlow builds a workflow. Only the outermost has a saver.
func (p *process) buildFlow(f *flowPlan, saver checkpoint.Saver) *graph.Graph {
	channels := p.channels()
	if f.bare {
		channels = nil
	}
	b := graph.New(p.today(f.name), channels...)
	previous := []string{graph.Start}
	for i, stage := range f.stages {
		if i >= 2 { // A source from two stages back leaves the join part-way for a step.
			previous = append(previous, p.today(f.stages[i-2][0].name))
		}
		var names []string
		for _, n := range stage {
			p.addNode(b, n)
			if len(previous) == 1 {
				b.Edge(previous[0], p.today(n.name))
			} else {
				b.Join(previous, p.today(n.name))
			}
			names = append(names, p.today(n.name))
		}
		previous = names
	}
	return must(b.Compile(graph.Config{Checkpointer: saver, Prices: pricesOf(saver), Signals: signalsOf(saver), Formerly: p.formerly(f.name), Version: p.version()}))
}

// pricesOf returns the prices for a graph with the given saver. Only the
// outermost has any, and the rest must inherit them.
func pricesOf(saver checkpoint.Saver) map[string]model.Price {
	if saver == nil {
		return nil
	}
	return prices
}

// A nodeFunc is what a node does for a job.
type nodeFunc func(ctx context.Context, t *graph.Task, job string) error

func (p *process) addNode(b *graph.Builder, n *nodePlan) {
	var opts graph.NodeOptions
	if n.retries {
		opts.Retry = graph.Retry{Attempts: 2, Initial: time.Millisecond, NoJitter: true}
	}
	if n.kind == flakyNode {
		opts.Retry = longRetry
	}
	if n.kind == choosyNode {
		opts.Retry = afresh
	}
	if n.handles {
		opts.OnError = func(_ context.Context, _ *graph.Task, err error) error {
			p.ledger.count("error handler")
			return err
		}
	}
	add := func(name string, fn nodeFunc) {
		opts.Formerly = p.formerly(name)
		b.Node(p.today(name), func(ctx context.Context, t *graph.Task) error {
			job := p.currentJob(t)
			if err := p.enter(ctx, job+":"+name); err != nil {
				return err
			}
			p.checkLatestInput(t, job)
			return fn(ctx, t, job)
		}, opts)
	}
	switch n.kind {
	case plainNode:
		add(n.name, p.plainNode)
	case modelNode:
		add(n.name, p.modelNode)
	case billNode:
		add(n.name, p.billNode(n.expires))
	case waitNode:
		add(n.name, p.waitNode(n.wait))
	case flakyNode:
		add(n.name, p.flakyNode)
	case quoteNode:
		add(n.name, p.quoteNode())
	case sendNode:
		add(n.name, p.sendNode)
		add(n.name+"_item", p.plainNode)
	case mapNode:
		add(n.name, p.mapNode(n))
	case choosyNode:
		add(n.name, p.choosyNode())
	case subgraphNode:
		opts.Formerly = p.formerly(n.name)
		options := []graph.SubgraphOption{opts}
		if n.linked {
			options = append(options, graph.In(p.job, p.job), graph.Out(p.trail, p.trail))
			p.ledger.count("subgraph: linked")
		}
		b.Subgraph(p.today(n.name), p.buildFlow(n.flow, nil), options...)
	case childNode:
		child := p.buildFlow(n.flow, nil)
		add(n.name, func(ctx context.Context, _ *graph.Task, job string) error {
			return p.invokeFlow(ctx, child, n.flow, job+"/"+n.name)
		})
	case agentNode:
		child := p.buildAgent(n.agent, nil)
		add(n.name, func(ctx context.Context, _ *graph.Task, job string) error {
			_, err := child.Invoke(ctx, agent.Ask(job+"/"+n.name), p.childOptions())
			return err
		})
	}
}

// enter is the first thing that a node or a tool call does.
func (p *process) enter(ctx context.Context, id string) error {
	if err := p.wait(ctx, "enter "+id); err != nil {
		return err
	}
	p.ledger.enter(id, callerOf(ctx))
	return nil
}

func (p *process) plainNode(ctx context.Context, t *graph.Task, job string) error {
	receipt, err := p.work(ctx, job+":"+original(t.Node()))
	if err != nil {
		return err
	}
	p.addToTrail(t, receipt)
	return nil
}

func (p *process) modelNode(ctx context.Context, t *graph.Task, job string) error {
	request := model.Request{Messages: []model.Message{model.User(job + ":" + original(t.Node()))}}
	reply, err := t.Generate(ctx, p.newModel(false, echo{}), request)
	if err != nil {
		return err
	}
	p.addToTrail(t, receiptIn(reply.Text()))
	return nil
}

func (p *process) billNode(expires time.Duration) nodeFunc {
	return func(ctx context.Context, t *graph.Task, job string) error {
		receipt, err := p.settleBill(ctx, t, job+":"+original(t.Node()), expires)
		if err != nil {
			return err
		}
		p.addToTrail(t, receipt)
		return nil
	}
}

// quoteNode returns a node whose child may be cut off under one input, and
// invoked again with another. It must then do all its work for that one.
func (p *process) quoteNode() nodeFunc {
	steps := []string{"estimate", "price"}
	b := graph.New(p.today("quote"), p.job)
	previous := graph.Start
	for _, step := range steps {
		b.Node(step, func(ctx context.Context, t *graph.Task) error {
			_, err := graph.Durable(ctx, step, func(ctx context.Context) (string, error) {
				return p.work(ctx, p.currentJob(t)+":"+step)
			})
			return err
		})
		b.Edge(previous, step)
		previous = step
	}
	child := must(b.Compile(graph.Config{Formerly: p.formerly("quote")}))
	return func(ctx context.Context, t *graph.Task, job string) error {
		quote := fmt.Sprintf("%s/%s+%d", job, original(t.Node()), p.code.surcharge)
		if _, err := child.Invoke(ctx, graph.With(p.withJob(quote)), graph.Options{}); err != nil {
			return err
		}
		p.ledger.expectFinished([]string{quote + ":" + steps[0], quote + ":" + steps[1]})
		return p.plainNode(ctx, t, job)
	}
}

func (p *process) sendNode(ctx context.Context, t *graph.Task, job string) error {
	for _, item := range items {
		t.Send(p.today(original(t.Node())+"_item"), p.withJob(job+item))
	}
	return p.plainNode(ctx, t, job)
}

// settleBill asks whether to pay, as [graph.Effect] says to.
func (p *process) settleBill(ctx context.Context, t *graph.Task, id string, expires time.Duration) (receipt string, err error) {
	effect, err := t.Effect(ctx, invoiceOf(id))
	if err != nil {
		return "", err
	}
	b := bill{Work: id, Amount: 100 + p.code.surcharge, Starts: effect.Starts}
	question := confirm.For(strconv.Itoa(b.Starts))
	question.Expires = expires
	approved, err := question.Ask(t, b)
	if errors.Is(err, graph.ErrPaused) {
		p.ledger.asks(id, expires)
	}
	if errors.Is(err, graph.ErrExpired) {
		p.ledger.expired(id)
		return p.work(ctx, id)
	}
	if err != nil {
		return "", err
	}
	if !approved {
		p.ledger.declined(id)
		return p.work(ctx, id)
	}
	if err := effect.Start(""); err != nil {
		return "", err
	}
	receipt, err = p.pay(ctx, payment{work: id, invoice: invoiceOf(id), amount: b.Amount, gated: true})
	if errors.Is(err, tool.ErrNotRun) {
		return "", errors.Join(err, effect.Withdraw())
	}
	return receipt, err
}

// invokeFlow runs a workflow as a child of the calling task.
func (p *process) invokeFlow(ctx context.Context, g *graph.Graph, f *flowPlan, job string) error {
	_, err := g.Invoke(ctx, graph.With(p.withJob(job)), p.childOptions())
	if err != nil {
		return err
	}
	p.ledger.expectFinished(f.works(job))
	return nil
}

func (p *process) childOptions() graph.Options {
	return graph.Options{Key: p.code.name("child", renamedChildren), Formerly: p.code.formerNames("child", renamedChildren)}
}

func (p *process) addToTrail(t *graph.Task, receipt string) {
	p.trail.Append(t, p.stamp(receipt))
	work := p.ledger.wroteTrail(receipt)
	p.writeLargeItems(t, work, receipt)
}

// works returns the work that a workflow must have finished when it ends.
func (f *flowPlan) works(job string) (ids []string) {
	for _, stage := range f.stages {
		for _, n := range stage {
			ids = append(ids, n.works(job)...)
		}
	}
	return ids
}

func (n *nodePlan) works(job string) []string {
	switch n.kind {
	case subgraphNode:
		return n.flow.works(job)
	case childNode:
		return n.flow.works(job + "/" + n.name)
	case agentNode:
		return []string{reportOf(job + "/" + n.name)}
	case mapNode:
		return []string{job + billedItem + ":" + n.name + "_item", job + plainItem + ":" + n.name + "_item"}
	}
	ids := []string{job + ":" + n.name}
	if n.kind == sendNode {
		for _, item := range items {
			ids = append(ids, job+item+":"+n.name+"_item")
		}
	}
	return ids
}

// works returns the work that the run of an input must have finished when it ends.
func (p *plan) works(input string) []string {
	if p.flow != nil {
		return p.flow.works(input)
	}
	return []string{reportOf(input)}
}

// subgraphs counts the subgraph nodes of a workflow, which may be nil, and of the
// workflows in it. Starting one is an act, though no code of the simulator sees it.
func (f *flowPlan) subgraphs() (count int) {
	if f == nil {
		return 0
	}
	for _, n := range slices.Concat(f.stages...) {
		count += n.flow.subgraphs()
		if n.kind == subgraphNode {
			count++
		}
	}
	return count
}
