package langchain

import (
	"context"
	"strings"

	"github.com/tmc/langchaingo/llms"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// Metered returns a client whose calls count towards the usage and budget of the
// run in whose context they are made. Give it to a chain, graph or tool that
// calls a model by itself. The name is the "provider:model" under which the
// calls are counted and priced.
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

func (c *meteredCall) Generate(ctx context.Context, _ model.Request, _ func(model.Delta)) (model.Message, error) {
	c.made = true
	c.response, c.err = c.client.GenerateContent(ctx, c.messages, c.options...)

	var reply model.Message
	if c.response != nil && len(c.response.Choices) > 0 && c.response.Choices[0] != nil {
		first := c.response.Choices[0]
		reply = model.Assistant(first.Content)
		reply.Usage = usageOf(first.GenerationInfo) // Each choice repeats it.
	}
	reply.Model = c.name
	return reply, classify(c.err)
}
