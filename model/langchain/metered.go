package langchain

import (
	"context"

	"github.com/tmc/langchaingo/llms"

	"github.com/deepgraph-go/deepgraph/model"
)

// Metered returns a client whose calls count towards the usage and budget of the
// run in whose context they are made. Give it to a chain, graph or tool that
// calls a model by itself. The name is the "provider:model" under which the
// calls are counted and priced.
//
// A budget that they use up stops the run at its next model call, and does not
// interrupt the chain. [Model] needs no such client.
func Metered(client llms.Model, name string) llms.Model {
	return &metered{client: client, name: name}
}

type metered struct {
	client llms.Model
	name   string
}

func (m *metered) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	resp, err := m.client.GenerateContent(ctx, messages, options...)
	var usage model.Usage
	if resp != nil && len(resp.Choices) > 0 && resp.Choices[0] != nil {
		usage = usageOf(resp.Choices[0].GenerationInfo) // Each choice repeats it.
	}
	if err == nil || usage != (model.Usage{}) {
		model.Report(ctx, m.name, usage)
	}
	return resp, err
}

func (m *metered) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, m, prompt, options...)
}
