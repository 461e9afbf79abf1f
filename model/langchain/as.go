package langchain

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/memory"
	"github.com/tmc/langchaingo/schema"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// AsTool returns g as a langchaingo tool. G must declare the messages channel. It gets the
// input as a user message, and its result is its structured response as JSON, or else
// its last assistant text.
//
// Inside a task, each call is a child run, which is found again by its input after a pause or
// a crash. A pause or an outage stops the task even if the caller swallows the error. If a
// model chooses the input, wrap that model in [Durable].
//
// Outside any task, each call is a run of its own, on a new thread if g has a
// checkpointer. A pause is then a [*PausedError].
func AsTool(g *graph.Graph, name, description string) StringTool {
	return graphTool{graph: g, name: name, description: description}
}

type graphTool struct {
	graph             *graph.Graph
	name, description string
}

func (t graphTool) Name() string        { return t.name }
func (t graphTool) Description() string { return t.description }

func (t graphTool) Call(ctx context.Context, input string) (string, error) {
	return ask(ctx, t.graph, model.User(input))
}

// The keys of a chain are those of langchaingo's agents.
const (
	inputKey  = "input"
	outputKey = "output"
)

// AsChain returns g as a langchaingo chain from "input" to "output", which are both text.
// Call it as AsChain[chains.ChainCallOption](g). It ignores a call's options, and otherwise
// behaves as [AsTool] does.
func AsChain[Option any](g *graph.Graph) Chainer[Option] { return graphChain[Option]{g} }

type graphChain[Option any] struct{ graph *graph.Graph }

func (graphChain[Option]) GetMemory() schema.Memory { return memory.NewSimple() }
func (graphChain[Option]) GetInputKeys() []string   { return []string{inputKey} }
func (graphChain[Option]) GetOutputKeys() []string  { return []string{outputKey} }

func (c graphChain[Option]) Call(ctx context.Context, inputs map[string]any, _ ...Option) (map[string]any, error) {
	input, ok := inputs[inputKey].(string)
	if !ok {
		return nil, fmt.Errorf("the chain's %q must be a string, not %T", inputKey, inputs[inputKey])
	}
	report, err := ask(ctx, c.graph, model.User(input))
	if err != nil {
		return nil, err
	}
	return map[string]any{outputKey: report}, nil
}

// AsModel returns g as a langchaingo model. G gets the whole conversation, and otherwise
// behaves as in [AsTool]. Its reply is cut at the first stop word, and streams as one chunk.
// A call that offers tools is refused, and other options are ignored.
func AsModel(g *graph.Graph) llms.Model { return graphModel{g} }

type graphModel struct{ graph *graph.Graph }

func (m graphModel) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	set := optionsOf(options)
	if len(set.Tools)+len(set.Functions) > 0 {
		return nil, errors.New("a graph used as a model cannot call the caller's tools: give them to the graph, with langchain.Tool")
	}
	reply, err := ask(ctx, m.graph, fromLangchain(messages)...)
	if err != nil {
		return nil, err
	}
	for _, word := range set.StopWords {
		if word != "" {
			reply, _, _ = strings.Cut(reply, word)
		}
	}
	if set.StreamingFunc != nil {
		err = set.StreamingFunc(ctx, []byte(reply))
		if err != nil {
			return nil, err
		}
	}
	return &llms.ContentResponse{Choices: []*llms.ContentChoice{{Content: reply, StopReason: "stop"}}}, nil
}

func (m graphModel) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, m, prompt, options...)
}

func optionsOf(options []llms.CallOption) llms.CallOptions {
	var set llms.CallOptions
	for _, option := range options {
		option(&set)
	}
	return set
}
