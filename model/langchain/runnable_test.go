package langchain_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/memory"
	"github.com/tmc/langchaingo/prompts"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/langchain"
)

type messages = []llms.MessageContent

// invoker is a message graph made from a function.
type invoker func(messages) (messages, error)

func (f invoker) Invoke(_ context.Context, in messages) (messages, error) { return f(in) }

var fork = compiled.Request{Messages: []model.Message{
	model.User("Hi."), model.Assistant("Yes.", model.Call{ID: "1", Name: "a", Args: "{}"}),
	{Role: model.RoleTool, CallID: "1", Parts: []model.Part{model.Text("42")}}, model.User("Check it."),
}}

func task(text string) compiled.Request {
	return compiled.Request{Messages: []model.Message{model.User(text)}}
}

func TestGraphReturnsOnlyWhatItAdded(t *testing.T) {
	own := messages{
		{Role: llms.ChatMessageTypeAI, Parts: []llms.ContentPart{llms.ToolCall{ID: "2", FunctionCall: &llms.FunctionCall{Name: "b", Arguments: "{}"}}}},
		{Role: llms.ChatMessageTypeTool, Parts: []llms.ContentPart{llms.ToolCallResponse{ToolCallID: "2", Name: "b", Content: "ok"}}},
		llms.TextParts(llms.ChatMessageTypeAI, "Checked."),
	}
	want := []model.Message{
		model.Assistant("", model.Call{ID: "2", Name: "b", Args: "{}"}),
		{Role: model.RoleTool, CallID: "2", Name: "b", Parts: []model.Part{model.Text("ok")}},
		model.Assistant("Checked."),
	}
	for name, keep := range map[string]int{"the whole conversation": 4, "its end": 3, "none of it": 0} {
		got, err := langchain.Graph(invoker(func(in messages) (messages, error) {
			if len(in) != 4 || !reflect.DeepEqual(in[3], llms.TextParts(llms.ChatMessageTypeHuman, "Check it.")) {
				t.Fatalf("the graph got %+v", in)
			}
			return slices.Concat(in[4-keep:], own), nil
		})).Delegate(t.Context(), fork)
		if err != nil || !reflect.DeepEqual(got.Messages, want) {
			t.Errorf("keeping %s: got %+v and %v", name, got.Messages, err)
		}
	}
}

func TestGraphThatAddsNothing(t *testing.T) {
	got, err := langchain.Graph(invoker(func(in messages) (messages, error) { return in, nil })).Delegate(t.Context(), fork)
	if err != nil || len(got.Messages) != 0 {
		t.Errorf("got %+v and %v", got.Messages, err)
	}
}

func TestGraphError(t *testing.T) {
	want := errors.New("no entry point")
	if _, err := langchain.Graph(invoker(func(messages) (messages, error) { return nil, want })).Delegate(t.Context(), fork); !errors.Is(err, want) {
		t.Errorf("got the error %v", err)
	}
}

// parrot answers with its prompt.
var parrot = client(func(_ context.Context, in messages) (*llms.ContentChoice, error) {
	return &llms.ContentChoice{Content: fmt.Sprint(in[0].Parts[0])}, nil
})

func ExampleChain() {
	chain := chains.NewLLMChain(parrot, prompts.NewPromptTemplate("Translate: {{.text}}", []string{"text"}))
	translator := compiled.SubAgent{Name: "translator", Description: "Translates text.", Runnable: langchain.Chain(chain)}

	result, err := translator.Runnable.Delegate(context.Background(), compiled.Request{Messages: []model.Message{model.User("Hei")}})
	fmt.Println(result.Messages[0].Text(), err)
	// Output: Translate: Hei <nil>
}

type endCounter struct {
	callbacks.SimpleHandler
	ends int
}

func (c *endCounter) HandleChainEnd(context.Context, map[string]any) { c.ends++ }

func TestChainKeepsItsMemoryAndCallbacks(t *testing.T) {
	chain := chains.NewLLMChain(parrot, prompts.NewPromptTemplate("[{{.history}}] {{.text}}", []string{"history", "text"}))
	counter := &endCounter{}
	chain.Memory, chain.CallbacksHandler = memory.NewConversationBuffer(), counter
	r := langchain.Chain(chains.Chain(chain), chains.WithMaxTokens(9))
	for _, step := range [][2]string{{"A", "[] A"}, {"B", "[Human: A\nAI: [] A] B"}} {
		if got, err := r.Delegate(t.Context(), task(step[0])); err != nil || !reflect.DeepEqual(got, compiled.Text(step[1])) {
			t.Fatalf("got %+v and %v, want %q", got, err, step[1])
		}
	}
	if counter.ends != 2 {
		t.Errorf("the handler saw %d ends, want 2", counter.ends)
	}
}

func transform(inputs, outputs []string) compiled.Runnable {
	return langchain.Chain(chains.NewTransform(func(_ context.Context, in map[string]any, _ ...chains.ChainCallOption) (map[string]any, error) {
		return map[string]any{"echo": in["text"], "n": 1, "private": true}, nil
	}, inputs, outputs))
}

func TestChainOutputs(t *testing.T) {
	text := []string{"text"}
	if got, err := transform(text, []string{"echo", "n"}).Delegate(t.Context(), task("A")); err != nil || string(got.Response) != `{"echo":"A","n":1}` {
		t.Errorf("with two outputs, got %s and %v", got.Response, err)
	}
	want := compiled.Text("The conversation so far:\nuser: Hi.\nassistant: Yes.\nassistant called a: {}\ntool: 42\n\nYour task:\nCheck it.")
	if got, err := transform(text, []string{"echo"}).Delegate(t.Context(), fork); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("as a fork, got %+v and %v", got, err)
	}
	for says, r := range map[string]compiled.Runnable{`["a" "b"]`: transform([]string{"a", "b"}, text), `output "text"`: transform(text, text)} {
		if _, err := r.Delegate(t.Context(), task("A")); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got the error %v, want one with %s", err, says)
		}
	}
}
