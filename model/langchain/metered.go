package langchain

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"

	"github.com/tmc/langchaingo/llms"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// Metered returns a client whose calls count towards the usage and budget of the
// run in whose context they are made. Give it to a chain, graph or tool that
// calls a model by itself. The name is the "provider:model" under which the
// calls are counted and priced. Usage that the client does not report is estimated.
//
// Once a budget is used up, the client fails with [graph.ErrBudget] and makes no
// call. [Model] needs no such client.
func Metered(client llms.Model, name string) llms.Model {
	return &metered{client: client, name: name}
}

// metered is the client that [Metered] returns.
type metered struct {
	client llms.Model
	name   string
	warned sync.Once
}

func (m *metered) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	task := graph.TaskFrom(ctx)
	if task == nil {
		return m.client.GenerateContent(ctx, messages, options...)
	}
	call := &meteredCall{metered: m, messages: messages, options: options}
	_, err := task.Generate(ctx, call, model.Request{Messages: fromLangchain(messages)})
	if !call.made {
		return nil, err
	}
	return call.response, call.err
}

func (m *metered) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, m, prompt, options...)
}

// A meteredCall is one call of a client in the form of a [model.Model], so that a
// task can admit, trace and count it. The client gets the caller's own messages,
// and the caller gets the client's own response and error.
type meteredCall struct {
	*metered
	messages []llms.MessageContent
	options  []llms.CallOption

	// made is set once the client has been called, and then the rest is its outcome.
	made     bool
	response *llms.ContentResponse
	err      error
}

func (c *meteredCall) Info() model.Info {
	provider, name, ok := strings.Cut(c.name, ":")
	if !ok {
		return model.Info{Name: c.name}
	}
	return model.Info{Provider: provider, Name: name}
}

func (c *meteredCall) Generate(ctx context.Context, req model.Request, _ func(model.Delta)) (model.Message, error) {
	c.made = true
	c.response, c.err = c.client.GenerateContent(ctx, c.messages, c.options...)

	var reply model.Message
	if c.response != nil && len(c.response.Choices) > 0 && c.response.Choices[0] != nil {
		first := c.response.Choices[0]
		reply = model.Assistant(first.Content)
		reply.Usage = usageOf(first.GenerationInfo) // Each choice repeats it.
		if c.err == nil && reply.Usage.Total() == 0 {
			reply.Usage = c.estimate(ctx, req)
		}
	}
	reply.Model = c.name
	return reply, classify(c.err)
}

// estimate returns the likely usage of the call, with its tools and all its choices.
func (c *meteredCall) estimate(ctx context.Context, req model.Request) model.Usage {
	c.warned.Do(func() { slog.WarnContext(ctx, adapter.EstimateWarning, "model", c.name) })
	req.Tools = toolsIn(c.options)
	var written model.Message
	for _, choice := range c.response.Choices {
		if choice == nil {
			continue
		}
		written.Parts = append(written.Parts, model.Text(choice.ReasoningContent), model.Text(choice.Content))
		for _, call := range choice.ToolCalls {
			if f := call.FunctionCall; f != nil {
				written.Parts = append(written.Parts, model.Part{Kind: model.PartCall, Call: &model.Call{Name: f.Name, Args: f.Arguments}})
			}
		}
	}
	return adapter.Estimate(&req, &written)
}

// toolsIn returns the tools that a call's options offer.
func toolsIn(options []llms.CallOption) []model.ToolSpec {
	var specs []model.ToolSpec
	for _, t := range optionsOf(options).Tools {
		if f := t.Function; f != nil {
			schema, _ := json.Marshal(f.Parameters) // The client has just sent it.
			specs = append(specs, model.ToolSpec{Name: f.Name, Description: f.Description, Schema: schema})
		}
	}
	return specs
}
