package langchain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/schema"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// A MessageGraph continues a conversation, as langgraphgo's compiled graphs do.
type MessageGraph interface {
	Invoke(ctx context.Context, messages []llms.MessageContent) ([]llms.MessageContent, error)
}

// Graph returns g as a subagent's runnable. Invoke may return the whole
// conversation or only what it added, and may be called from several
// goroutines at once. It starts again after a pause or a crash. A message that it
// adds with the generic role counts as the assistant's.
func Graph(g MessageGraph) compiled.Runnable {
	if g == nil {
		return nil // Building the agent reports it.
	}
	return compiled.Func(func(ctx context.Context, req compiled.Request) (compiled.Result, error) {
		h, err := adapter.NewHistory(model.Request{Messages: req.Messages}, "langchain/graph")
		if err != nil {
			return compiled.Result{}, errors.New(adapter.Typed(err).Message)
		}
		out, err := g.Invoke(ctx, toLangchain(h, ""))
		if err != nil {
			return compiled.Result{}, err
		}
		// The input is made again because the graph may have changed its copy.
		replies := slices.Clone(added(toLangchain(h, ""), out))
		for i := range replies {
			if replies[i].Role == llms.ChatMessageTypeGeneric {
				replies[i].Role = llms.ChatMessageTypeAI
			}
		}
		return compiled.Result{Messages: fromLangchain(replies)}, nil
	})
}

// added returns the messages of out that did not come from in.
func added(in, out []llms.MessageContent) []llms.MessageContent {
	if len(out) >= len(in) && reflect.DeepEqual(out[:len(in)], in) {
		return out[len(in):]
	}
	return slices.DeleteFunc(slices.Clone(out), func(m llms.MessageContent) bool {
		return slices.ContainsFunc(in, func(old llms.MessageContent) bool { return reflect.DeepEqual(m, old) })
	})
}

// A Chainer is a langchaingo chains.Chain. The interface is repeated here,
// with the type of a call's options left to inference, because that package
// links two template engines and an interpreter.
type Chainer[Option any] interface {
	Call(ctx context.Context, inputs map[string]any, options ...Option) (map[string]any, error)
	GetMemory() schema.Memory
	GetInputKeys() []string
	GetOutputKeys() []string
}

// Chain returns c as a subagent's runnable. The chain must take one input
// besides those from its memory, or building the agent fails. That input is the
// task, after a transcript of the conversation if the subagent is a fork. A single
// string output is the report, and any other outputs are a structured response.
//
// The chain, and its memory if it has one, may be called from several
// goroutines at once. It starts again after a pause or a crash.
func Chain[Option any](c Chainer[Option], options ...Option) compiled.Runnable {
	if c == nil {
		return nil // Building the agent reports it.
	}
	if c.GetMemory() == nil {
		return unusable{errors.New("the chain has no memory: give it memory.NewSimple()")}
	}
	remembered := c.GetMemory().MemoryVariables(context.Background())
	keys := slices.DeleteFunc(slices.Clone(c.GetInputKeys()), func(k string) bool { return slices.Contains(remembered, k) })
	if len(keys) != 1 {
		return unusable{fmt.Errorf("a chain used as a subagent must take one input, but this one takes %q: call it from a compiled.Func", keys)}
	}
	return compiled.Func(func(ctx context.Context, req compiled.Request) (compiled.Result, error) {
		outputs, err := callChain(ctx, c, map[string]any{keys[0]: brief(req)}, options)
		if err != nil {
			return compiled.Result{}, err
		}
		declared := map[string]any{}
		for _, key := range c.GetOutputKeys() {
			value, ok := outputs[key]
			if !ok {
				return compiled.Result{}, fmt.Errorf("the chain did not return its output %q", key)
			}
			if text, ok := value.(string); ok && len(c.GetOutputKeys()) == 1 {
				return compiled.Text(text), nil
			}
			declared[key] = value
		}
		response, err := json.Marshal(declared)
		if err != nil {
			return compiled.Result{}, fmt.Errorf("the chain's outputs cannot be written as JSON: %w", err)
		}
		return compiled.Result{Response: response}, nil
	})
}

// An unusable runnable fails the build of an agent, and any call.
type unusable struct{ err error }

func (u unusable) Err() error { return u.err }

func (u unusable) Delegate(context.Context, compiled.Request) (compiled.Result, error) {
	return compiled.Result{}, u.err
}

// callChain gives a chain the memory and callbacks that chains.Call would.
func callChain[Option any](ctx context.Context, c Chainer[Option], inputs map[string]any, options []Option) (map[string]any, error) {
	var handler callbacks.Handler = callbacks.SimpleHandler{}
	if h, ok := c.(callbacks.HandlerHaver); ok && h.GetCallbackHandler() != nil {
		handler = h.GetCallbackHandler()
	}
	remembered, err := c.GetMemory().LoadMemoryVariables(ctx, inputs)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(inputs)
	maps.Copy(all, remembered)
	handler.HandleChainStart(ctx, inputs)
	outputs, err := c.Call(ctx, all, options...)
	if err != nil {
		handler.HandleChainError(ctx, err)
		return nil, err
	}
	handler.HandleChainEnd(ctx, outputs)
	return outputs, c.GetMemory().SaveContext(ctx, inputs, outputs)
}

// brief writes a request as the one string that a chain takes.
func brief(req compiled.Request) string {
	if len(req.Messages) <= 1 {
		return req.Task()
	}
	var b strings.Builder
	b.WriteString("The conversation so far:\n")
	for _, m := range req.Messages[:len(req.Messages)-1] {
		text := m.Text()
		if text != "" {
			fmt.Fprintf(&b, "%s: %s\n", m.Role, text)
		}
		for _, c := range m.Calls() {
			fmt.Fprintf(&b, "%s called %s: %s\n", m.Role, c.Name, c.Args)
		}
	}
	return b.String() + "\nYour task:\n" + req.Task()
}
