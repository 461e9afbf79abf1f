package sim

import (
	"context"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/deferred"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// maxResult is the size past which a deep agent moves a result to a file.
const maxResult = 2000

// buildAgent builds an agent. Only the outermost has a saver.
func (p *process) buildAgent(a *agentPlan, saver checkpoint.Saver) *graph.Graph {
	c := agent.Config{
		Name:         a.name,
		Model:        p.newModel(a.fallback, script{p, a}),
		Tools:        p.tools(a),
		Middleware:   p.middleware(a),
		InterruptOn:  p.gates(a),
		Budget:       graph.Budget{Calls: a.budget},
		Checkpointer: saver,
		Prices:       pricesOf(saver),
		Version:      p.version(),
		Signals:      signalsOf(saver),
	}
	if !a.bare {
		c.Channels = p.channels()
	}
	if !a.deep {
		if a.defers {
			c.Middleware = slices.Insert(c.Middleware, 0, deferred.New(c.Tools...))
			c.Tools = nil
		}
		return must(agent.New(c))
	}
	backend := files.Composite(nil, map[string]files.Backend{diskRoot: disk{p}})
	c.Middleware = append(c.Middleware, files.New(files.Config{Backend: backend, MaxResult: maxResult}), p.shell(a))
	deep := deepagent.Config{
		Name: c.Name, Model: c.Model, Tools: c.Tools, Middleware: c.Middleware, InterruptOn: c.InterruptOn,
		Budget: c.Budget, Prices: c.Prices, Checkpointer: c.Checkpointer, Channels: c.Channels, Backend: backend, Version: c.Version,
		Signals: c.Signals, GeneralPurpose: deepagent.GeneralPurpose{Disabled: true},
	}
	if a.defers {
		deep.DeferTools = []string{"*"}
	}
	p.addSubagents(&deep, a)
	return must(deepagent.New(deep))
}

// gates returns gates on the tool that pays, and perhaps on delegation.
func (p *process) gates(a *agentPlan) agent.Gates {
	exempt := agent.Review{Exempt: true}
	review := agent.Review{Expires: a.expires}
	review.Describe = func(_ context.Context, call agent.ToolCall) string {
		p.ledger.asks(p.call(call.ID).work(), a.expires)
		return ""
	}
	var gates agent.Gates
	switch a.gate {
	case gateByName:
		gates = agent.Gates{p.toolName(payCall): review}
	case gateByPattern:
		gates = agent.Gates{"pa[xy]*": review}
	case gateWrites:
		gates = agent.Gates{agent.Writes: review, "wire*": exempt, shell.ExecuteTool: exempt, "*_file": exempt, deepagent.TaskTool: exempt}
	}
	if a.gate == gateWrites && !a.gatesDelegation {
		gates[deepagent.FollowUpTool] = exempt
	}
	if a.gatesDelegation && a.hasTaskTool() {
		review.When = func(_ context.Context, call agent.ToolCall) bool { return p.call(call.ID).delegatesToGraph() }
		gates[deepagent.TaskTool] = review
	}
	return gates
}

// hasTaskTool reports whether any of an agent's subagents is not a tool.
func (a *agentPlan) hasTaskTool() bool {
	return slices.ContainsFunc(a.subagents, func(s *subagentPlan) bool { return s.kind != toolSubagent })
}

// addSubagents gives a config those of an agent.
func (p *process) addSubagents(c *deepagent.Config, a *agentPlan) {
	for _, s := range a.subagents {
		p.addSubagent(c, s)
	}
	if a.followsUp {
		c.FollowUp = []string{"*"}
	}
}

func (p *process) addSubagent(c *deepagent.Config, s *subagentPlan) {
	name := p.code.name(s.name, renamedSubagents)
	formerly := p.code.formerNames(s.name, renamedSubagents)
	var runnable compiled.Runnable
	switch s.kind {
	case declaredSubagent, forkedSubagent:
		declared := deepagent.SubAgent{
			Name: name, Description: "Helps.", SystemPrompt: "Help.", Formerly: formerly,
			Model:      p.newModel(s.agent.fallback, script{p, s.agent}),
			Middleware: p.middleware(s.agent),
			Budget:     graph.Budget{Calls: s.agent.budget},
		}
		if s.kind == forkedSubagent {
			declared.Mode = compiled.Fork
		}
		var own deepagent.Config
		p.addSubagents(&own, s.agent)
		declared.SubAgents = own.SubAgents
		declared.CompiledSubAgents = own.CompiledSubAgents
		declared.FollowUp = own.FollowUp
		c.SubAgents = append(c.SubAgents, declared)
		return
	case nestedSubagent:
		runnable = compiled.Graph(p.buildAgent(s.agent, nil))
	case graphSubagent:
		runnable = compiled.Graph(p.graphSubagent(s))
	case typedSubagent:
		runnable = compiled.Typed(p.typedSubagent(s), orders, reports)
	case toolSubagent:
		t := agent.GraphTool(name, "Helps.", p.typedSubagent(s), orders, reports)
		t.Formerly = formerly
		t.ReadOnly = true
		c.Tools = append(c.Tools, t)
		return
	case functionSubagent:
		runnable = p.functionSubagent(s)
	}
	c.CompiledSubAgents = append(c.CompiledSubAgents, compiled.SubAgent{Name: name, Description: "Helps.", Runnable: runnable}.Formerly(formerly...))
}

// graphSubagent returns a graph that takes a message, and reports in another.
func (p *process) graphSubagent(s *subagentPlan) *graph.Graph {
	job := func(t *graph.Task) string { return state.Messages.Get(t)[0].Text() }
	report := func(t *graph.Task, receipt string) { state.Messages.Add(t, model.Assistant(receipt)) }
	return p.runAndReport(graph.New(s.name, state.Messages), s.flow, job, report)
}

// An order is the input of a typed subagent.
type order struct {
	Job string `json:"job"`
}

var (
	orders  = state.Value[order]("order")
	reports = state.Value[string]("report")
)

// typedSubagent is graphSubagent with channels of its own.
func (p *process) typedSubagent(s *subagentPlan) *graph.Graph {
	job := func(t *graph.Task) string { return orders.Get(t).Job }
	report := func(t *graph.Task, receipt string) { reports.Set(t, receipt) }
	return p.runAndReport(graph.New(s.name, orders, reports), s.flow, job, report)
}

// runAndReport completes a graph that runs a workflow, and then reports.
func (p *process) runAndReport(b *graph.Builder, plan *flowPlan, job func(*graph.Task) string, report func(*graph.Task, string)) *graph.Graph {
	flow := p.buildFlow(plan, nil)
	b.Node("flow", func(ctx context.Context, t *graph.Task) error {
		return p.invokeFlow(ctx, flow, plan, job(t)+"/flow")
	})
	b.Node("report", func(ctx context.Context, t *graph.Task) error {
		receipt, err := p.work(ctx, reportOf(job(t)))
		if err != nil {
			return err
		}
		report(t, receipt)
		return nil
	})
	b.Edge(graph.Start, "flow")
	b.Edge("flow", "report")
	return must(b.Compile(graph.Config{}))
}

// functionSubagent returns a function that does durable work, runs its workflow
// if it has one, and settles a bill.
func (p *process) functionSubagent(s *subagentPlan) compiled.Func {
	var flow *graph.Graph
	if s.flow != nil {
		flow = p.buildFlow(s.flow, nil)
	}
	return func(ctx context.Context, req compiled.Request) (compiled.Result, error) {
		job := req.Task()
		_, err := graph.Durable(ctx, "draft", func(ctx context.Context) (string, error) {
			return p.work(ctx, job+":draft")
		})
		if err == nil && flow != nil {
			err = p.invokeFlow(ctx, flow, s.flow, job+"/flow")
		}
		if err != nil {
			return compiled.Result{}, err
		}
		receipt, err := p.settleBill(ctx, graph.TaskFrom(ctx), reportOf(job), 0)
		return compiled.Text(receipt), err
	}
}

func (p *process) middleware(a *agentPlan) []agent.Middleware {
	all := []agent.Middleware{{Tool: p.enterCall}, agent.AskUser(agent.AskUserConfig{Expires: a.expires})}
	if a.summarizes {
		// The trigger is so low that every long result is soon summarized.
		all = append(all, compact.New(compact.Config{Window: 6000, Trigger: 0.05, Keep: 0.01, Model: p.newModel(false, summarizer{p})}))
	}
	return all
}

func (p *process) enterCall(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	c := p.call(call.ID)
	if err := p.enter(ctx, c.work()); err != nil {
		return agent.ToolResult{}, err
	}
	if c.kind == askCall {
		p.ledger.asks(c.work(), c.expires)
	}
	return next(ctx, call)
}

type lookupArgs struct {
	Work string `json:"work"`
	Size int    `json:"size"`
}

type payArgs struct {
	Work   string `json:"work"`
	Amount int    `json:"amount"`
}

// payArgsV2 are the arguments after a change of schema. The old ones still fit.
type payArgsV2 struct {
	payArgs
	Currency string `json:"currency,omitempty"`
}

func (p *process) toolName(kind callKind) string { return p.code.name(string(kind), renamedTools) }

func (p *process) tools(a *agentPlan) []tool.Tool {
	lookup := tool.New(p.toolName(lookupCall), "Looks up.", func(ctx context.Context, args lookupArgs) (string, error) {
		if err := p.reach(ctx, args.Work); err != nil {
			return "", err
		}
		receipt := p.ledger.finish(args.Work, callerOf(ctx))
		p.toolFinished(ctx, a, receipt)
		return receipt + strings.Repeat(".", args.Size), nil
	})
	lookup.ReadOnly = true
	wire := p.paymentTool(a, wireCall)
	wire.NotRepeatable = true
	tools := []tool.Tool{lookup, p.paymentTool(a, payCall), wire, p.waitTool(a)}
	for i, kind := range ownTools {
		tools[i].Formerly = p.code.formerNames(string(kind), renamedTools)
	}
	return tools
}

func (p *process) paymentTool(a *agentPlan, kind callKind) tool.Tool {
	run := func(ctx context.Context, args payArgs) (string, error) {
		receipt, err := p.pay(ctx, payment{work: args.Work, invoice: args.Work, amount: args.Amount, gated: kind == payCall})
		if err != nil {
			return "", err
		}
		p.toolFinished(ctx, a, receipt)
		return receipt, nil
	}
	if p.code.change == changedSchemas {
		return tool.New(p.toolName(kind), "Pays.", func(ctx context.Context, args payArgsV2) (string, error) {
			return run(ctx, args.payArgs)
		})
	}
	return tool.New(p.toolName(kind), "Pays.", run)
}

func (p *process) toolFinished(ctx context.Context, a *agentPlan, receipt string) {
	if !a.bare {
		p.addToTrail(graph.TaskFrom(ctx), receipt)
	}
}

// reach calls a service on a tool's behalf, and fails if that is down.
func (p *process) reach(ctx context.Context, id string) error {
	if err := p.wait(ctx, "work "+id); err != nil {
		return err
	}
	fault := p.faults.strike(atCall)
	if fault == "" {
		return nil
	}
	if fault == brokenStream || fault == mendedStream {
		fault = outage // A service does not stream.
	}
	p.ledger.callFailed(id, "service", fault)
	return errorOf(fault)
}
