package main

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/adk/prebuilt/deep"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"
)

func einoLoop() func() {
	g := compose.NewGraph[int, int]()
	check(g.AddLambdaNode("inc", compose.InvokableLambda(func(_ context.Context, n int) (int, error) { return n + 1, nil })))
	check(g.AddEdge(compose.START, "inc"))
	check(g.AddBranch("inc", compose.NewGraphBranch(func(_ context.Context, n int) (string, error) {
		if n < loopSteps {
			return "inc", nil
		}
		return compose.END, nil
	}, map[string]bool{"inc": true, compose.END: true})))
	r := must(g.Compile(ctx, compose.WithMaxRunSteps(loopSteps+10)))
	return func() { expect("the count", must(r.Invoke(ctx, 0)), loopSteps) }
}

func einoFanout(mode compose.NodeTriggerMode) func() {
	g := compose.NewGraph[int, int]()
	check(g.AddLambdaNode("join", compose.InvokableLambda(func(_ context.Context, in map[string]any) (sum int, _ error) {
		for _, v := range in {
			sum += v.(int)
		}
		return sum, nil
	})))
	for i := range fanoutWidth {
		name := "n" + strconv.Itoa(i)
		check(g.AddLambdaNode(name, compose.InvokableLambda(func(context.Context, int) (int, error) { return i + 1, nil }), compose.WithOutputKey(name)))
		check(g.AddEdge(compose.START, name))
		check(g.AddEdge(name, "join"))
	}
	check(g.AddEdge("join", compose.END))
	r := must(g.Compile(ctx, compose.WithNodeTriggerMode(mode)))
	return func() { expect("the sum", must(r.Invoke(ctx, 0)), fanoutWidth*(fanoutWidth+1)/2) }
}

// einoModel is a model with no latency. It is shown no system messages.
type einoModel func([]*schema.Message) (*schema.Message, error)

func (m einoModel) Generate(_ context.Context, in []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	for in[0].Role == schema.System {
		in = in[1:]
	}
	return m(in)
}

func (m einoModel) Stream(ctx context.Context, in []*schema.Message, _ ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	reply, err := m.Generate(ctx, in)
	return schema.StreamReaderFromArray([]*schema.Message{reply}), err
}

func (m einoModel) WithTools([]*schema.ToolInfo) (model.ToolCallingChatModel, error) { return m, nil }

func einoCall(id, name, args string) schema.ToolCall {
	return schema.ToolCall{ID: id, Type: "function", Function: schema.FunctionCall{Name: name, Arguments: args}}
}

func einoLooper(n int) einoModel {
	return func(in []*schema.Message) (*schema.Message, error) {
		last := in[len(in)-1]
		next, err := nextTurn(n, len(in), last.ToolCallID, last.Content)
		if next == nil {
			return schema.AssistantMessage("done", nil), err
		}
		return schema.AssistantMessage("", []schema.ToolCall{einoCall(next.id, "work", next.args)}), nil
	}
}

type einoTool struct{ calls *counter }

func (einoTool) Info(context.Context) (*schema.ToolInfo, error) {
	params := schema.NewParamsOneOfByParams(map[string]*schema.ParameterInfo{"i": {Type: schema.Integer}})
	return &schema.ToolInfo{Name: "work", Desc: "Does work.", ParamsOneOf: params}, nil
}

// InvokableRun takes the number out of its arguments the cheapest way, with no
// decoding or validation.
func (t einoTool) InvokableRun(_ context.Context, args string, _ ...tool.Option) (string, error) {
	t.calls.Add(1)
	i, err := strconv.Atoi(strings.Trim(args, `{"i:}`))
	return turns[i].result, err
}

func einoTools(calls *counter) adk.ToolsConfig {
	return adk.ToolsConfig{ToolsNodeConfig: compose.ToolsNodeConfig{Tools: []tool.BaseTool{einoTool{calls}}}}
}

// einoDeep returns a function that runs a deep agent and gives its answer.
func einoDeep(m einoModel, calls *counter, subagents ...adk.Agent) func() string {
	a := must(deep.New(ctx, &deep.Config{
		Name: "deep", Description: "deep", ChatModel: m, MaxIteration: math.MaxInt32, SubAgents: subagents, ToolsConfig: einoTools(calls),
	}))
	runner := adk.NewRunner(ctx, adk.RunnerConfig{Agent: a})
	return func() (answer string) {
		events := runner.Query(ctx, "go")
		for e, ok := events.Next(); ok; e, ok = events.Next() {
			check(e.Err)
			if e.Output != nil && e.Output.MessageOutput != nil {
				answer = e.Output.MessageOutput.Message.Content
			}
		}
		return answer
	}
}

func einoTurns() func() {
	var calls counter
	run := einoDeep(einoLooper(agentTurns), &calls)
	return func() { calls.expectRun(run(), agentTurns) }
}

func einoDelegation() func() {
	lead := func(in []*schema.Message) (*schema.Message, error) {
		if len(in) == 1 {
			calls := make([]schema.ToolCall, delegates)
			for i := range calls {
				calls[i] = einoCall(turns[i].id, "task", taskArgs)
			}
			return schema.AssistantMessage("", calls), nil
		}
		expect("the number of reports", len(in[2:]), delegates)
		for _, m := range in[2:] {
			if m.Content != "done" {
				return nil, fmt.Errorf("the lead got %q", m.Content)
			}
		}
		return schema.AssistantMessage("done", nil), nil
	}
	var calls counter
	worker := must(adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name: "worker", Description: "worker", Model: einoLooper(delegatedTurns), MaxIterations: math.MaxInt32, ToolsConfig: einoTools(&calls),
	}))
	run := einoDeep(lead, &calls, worker)
	return func() { calls.expectRun(run(), delegates*delegatedTurns) }
}

func einoBlocked(wait func()) func() string {
	return einoDeep(func([]*schema.Message) (*schema.Message, error) {
		wait()
		return schema.AssistantMessage("done", nil), nil
	}, new(counter))
}
