package langchain

import (
	"context"

	"github.com/tmc/langchaingo/llms"

	"github.com/deepgraph-go/deepgraph/graph"
)

// Durable returns a client whose replies are saved in the task in whose context it is called.
// When that task restarts, after a pause, a retry or a crash, the same messages get the same
// reply, with no call and no streaming. An executor then comes back to the very call of
// [AsTool] that was approved, instead of wording it anew.
//
// Numbers in a saved reply's GenerationInfo are float64. Put [Metered] inside, so that
// a reply is counted once.
func Durable(client llms.Model) llms.Model { return durable{client} }

type durable struct{ client llms.Model }

func (d durable) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	task := graph.TaskFrom(ctx)
	if task == nil {
		return d.client.GenerateContent(ctx, messages, options...)
	}
	input, err := digest(fromLangchain(messages))
	if err != nil {
		return nil, err
	}
	generate := func(ctx context.Context) ([]savedChoice, error) {
		// The caller may have swallowed a pause, and be going on as if it had an answer.
		err := task.Halted()
		if err != nil {
			return nil, err
		}
		response, err := d.client.GenerateContent(ctx, messages, options...)
		if err != nil {
			return nil, err
		}
		return save(response)
	}
	var saved []savedChoice
	err = task.Numbered(ctx, "reply-"+input, func(key string) (err error) {
		saved, err = graph.Durable(ctx, key, generate)
		return err
	})
	if err != nil {
		return nil, err
	}
	return restore(saved), nil
}

func (d durable) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, d, prompt, options...)
}
