package langchain_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/anthropic"
	"github.com/tmc/langchaingo/llms/ollama"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/wiretest"
	"github.com/deepgraph-go/deepgraph/model/langchain"
)

// client is a langchaingo model made from a function.
type client func(context.Context, []llms.MessageContent) (*llms.ContentChoice, error)

func (c client) GenerateContent(ctx context.Context, messages []llms.MessageContent, _ ...llms.CallOption) (*llms.ContentResponse, error) {
	choice, err := c(ctx, messages)
	return &llms.ContentResponse{Choices: []*llms.ContentChoice{choice}}, err
}

func (c client) Call(ctx context.Context, prompt string, opts ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, c, prompt, opts...)
}

var hi = model.Request{Messages: []model.Message{model.User("Hi.")}}

func TestGeminiClientConventions(t *testing.T) {
	var got []llms.MessageContent
	m := langchain.Model(client(func(_ context.Context, messages []llms.MessageContent) (*llms.ContentChoice, error) {
		got = messages
		return &llms.ContentChoice{Content: "Once", StopReason: "FinishReasonMaxTokens", GenerationInfo: map[string]any{
			"PromptTokens": int32(9), "CompletionTokens": int32(2), "CacheReadInputTokens": int32(4),
		}}, nil
	}), langchain.Config{Provider: "googleai", Model: "gemini", ContextWindow: 99})
	reply, err := m.Generate(t.Context(), model.Request{Messages: []model.Message{
		model.User("Hi."), model.Assistant("", model.Call{ID: "1", Name: "a"}, model.Call{ID: "2", Name: "b"}),
		{Role: model.RoleTool, CallID: "2"}, {Role: model.RoleTool, CallID: "1"},
	}}, nil)
	if err != nil || reply.Stop != model.StopLength || reply.Usage != (model.Usage{Input: 9, Output: 2, CacheRead: 4}) {
		t.Fatalf("got %+v and %v", reply, err)
	}
	results := []llms.MessageContent{{Role: llms.ChatMessageTypeTool, Parts: []llms.ContentPart{
		llms.ToolCallResponse{ToolCallID: "1", Name: "a"}, llms.ToolCallResponse{ToolCallID: "2", Name: "b"},
	}}}
	if !reflect.DeepEqual(got[2:], results) {
		t.Errorf("got the results %+v, want %+v", got[2:], results)
	}
	if want := (model.Info{Provider: "googleai", Name: "gemini", ContextWindow: 99}); m.Info() != want {
		t.Errorf("got %#v, want %#v", m.Info(), want)
	}
}

func TestClientErrors(t *testing.T) {
	for _, tt := range []struct {
		err      error
		kind     error
		attempts int
	}{
		{errors.New("my own trouble with 429 apples"), model.ErrBadRequest, 1},
		{errors.New("googleapi: Error 503: busy"), model.ErrUnavailable, 5},
		{errors.New("network error: failed to reach API server"), model.ErrUnavailable, 5},
		{errors.New("the input exceeds the context length"), model.ErrOverflow, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			_, err := langchain.Model(client(func(context.Context, []llms.MessageContent) (*llms.ContentChoice, error) {
				attempts++
				return nil, tt.err
			}), langchain.Config{}).Generate(t.Context(), hi, nil)
			if !errors.Is(err, tt.kind) || !errors.Is(err, tt.err) || attempts != tt.attempts {
				t.Errorf("got %v after %d attempts, want %q after %d", err, attempts, tt.kind, tt.attempts)
			}
		})
	}
}

func TestACancelledCallIsNeverASuccess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := langchain.Model(client(func(context.Context, []llms.MessageContent) (*llms.ContentChoice, error) {
		cancel()
		return &llms.ContentChoice{Content: "Half a"}, nil
	}), langchain.Config{}).Generate(ctx, hi, nil)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v", err)
	}
}

// inNode calls fn as the only node of a run that has the given budget.
func inNode(t *testing.T, budget graph.Budget, fn func(context.Context, *graph.Task) error) (*graph.Snapshot, error) {
	t.Helper()
	b := graph.New("g")
	b.Node("n", fn)
	b.Edge(graph.Start, "n")
	g, err := b.Compile(graph.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return g.Invoke(t.Context(), graph.With(), graph.Options{Budget: budget})
}

func TestMeteredCallsAreCountedOnce(t *testing.T) {
	counts := map[string]any{"PromptTokens": 9, "CompletionTokens": 2}
	metered := langchain.Metered(client(func(context.Context, []llms.MessageContent) (*llms.ContentChoice, error) {
		return &llms.ContentChoice{Content: "Hi", GenerationInfo: counts}, nil
	}), "acme:big")

	res, err := inNode(t, graph.Budget{}, func(ctx context.Context, task *graph.Task) error {
		_, callErr := llms.GenerateFromSinglePrompt(ctx, metered, "Hi.")
		_, modelErr := task.Generate(ctx, langchain.Model(metered, langchain.Config{}), hi) // Its reply counts it.
		clear(counts)
		_, silentErr := llms.GenerateFromSinglePrompt(ctx, metered, "Hi.") // It is estimated at a token each way.
		return errors.Join(callErr, modelErr, silentErr)
	})
	if err != nil {
		t.Fatal(err)
	}
	all, own := res.Usage.Total(), res.ModelUsage["acme:big"]
	if all.Calls != 3 || all.Total() != 24 || own.Calls != 2 || own.Total() != 13 {
		t.Errorf("got the usage %+v, of which %+v under the client's name", all, own)
	}
}

func TestMeteredEstimatesUsageAsAnAdapterDoes(t *testing.T) {
	silent := client(func(context.Context, []llms.MessageContent) (*llms.ContentChoice, error) {
		call := llms.ToolCall{ID: "1", FunctionCall: &llms.FunctionCall{Name: "weather", Arguments: `{"city":"Oslo"}`}}
		return &llms.ContentChoice{Content: "Let me see.", ReasoningContent: "It takes a lookup.", ToolCalls: []llms.ToolCall{call}}, nil
	})
	const question, description = "What is the weather in Oslo?", "Gives the weather."
	want, err := langchain.Model(silent, langchain.Config{}).Generate(t.Context(), model.Request{
		Messages: []model.Message{model.User(question)},
		Tools:    []model.ToolSpec{{Name: "weather", Description: description, Schema: []byte(`{"type":"object"}`)}},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}

	weather := &llms.FunctionDefinition{Name: "weather", Description: description, Parameters: map[string]any{"type": "object"}}
	res, err := inNode(t, graph.Budget{}, func(ctx context.Context, _ *graph.Task) error {
		_, err := llms.GenerateFromSinglePrompt(ctx, langchain.Metered(silent, "acme:big"), question, llms.WithTools([]llms.Tool{{Function: weather}}))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := res.ModelUsage["acme:big"]; got.Input != want.Usage.Input || got.Output != want.Usage.Output || got.Output == 0 {
		t.Errorf("got the usage %+v, want %+v", got, want.Usage)
	}
}

func TestABudgetStopsAChainThatLoops(t *testing.T) {
	calls := 0
	metered := langchain.Metered(client(func(context.Context, []llms.MessageContent) (*llms.ContentChoice, error) {
		calls++
		return &llms.ContentChoice{Content: "Hi"}, nil
	}), "acme:big")

	_, err := inNode(t, graph.Budget{Calls: 3}, func(ctx context.Context, _ *graph.Task) error {
		for range 50 {
			if _, err := llms.GenerateFromSinglePrompt(ctx, metered, "Hi."); err != nil {
				return err
			}
		}
		return nil
	})
	if !errors.Is(err, graph.ErrBudget) || calls != 3 {
		t.Errorf("got the error %v after %d calls, want ErrBudget after 3", err, calls)
	}
}

func TestAKeyOfNoKnownFormStaysOutOfErrors(t *testing.T) {
	const key = "0123456789abcdef0123456789abcdef"
	_, err := langchain.Model(client(func(context.Context, []llms.MessageContent) (*llms.ContentChoice, error) {
		return nil, errors.New("status code: 401: no such key as " + key)
	}), langchain.Config{}).Generate(t.Context(), hi, nil)
	if !errors.Is(err, model.ErrAuth) || strings.Contains(err.Error(), key) {
		t.Errorf("got the error %v", err)
	}
}

func TestWhatAClientWouldLoseIsAnError(t *testing.T) {
	srv := &wiretest.Server{
		ContentType: "application/json",
		Answer:      `{"content":[{"type":"tool_use","id":"1","name":"a","input":{"ids":[9007199254740993]}}],"stop_reason":"tool_use"}`,
	}
	local, ollamaErr := ollama.New(ollama.WithHTTPClient(srv.Client()))
	claude, anthropicErr := anthropic.New(anthropic.WithToken("k"), anthropic.WithHTTPClient(srv.Client()))
	if err := errors.Join(ollamaErr, anthropicErr); err != nil {
		t.Fatal(err)
	}
	req := model.Request{Messages: hi.Messages, Tools: []model.ToolSpec{{Name: "a"}}}
	for want, c := range map[string]llms.Model{"ignores tools": local, "may have rounded": claude} {
		_, err := langchain.Model(c, langchain.Config{}).Generate(t.Context(), req, nil)
		if !errors.Is(err, model.ErrBadRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one that says %q", err, want)
		}
	}
}

func TestNilClient(t *testing.T) {
	if _, err := langchain.Model(nil, langchain.Config{}).Generate(t.Context(), hi, nil); err == nil {
		t.Error("no error")
	}
}

// shouter is a langchaingo tool.
type shouter struct{}

func (shouter) Name() string        { return "Loud Speaker" }
func (shouter) Description() string { return "Shouts its input." }
func (shouter) Call(_ context.Context, input string) (string, error) {
	return strings.ToUpper(input), nil
}

func ExampleTool() {
	t := langchain.Tool(shouter{})
	result, err := t.Run(context.Background(), `{"input": "hello"}`)
	fmt.Println(t.Name, t.Err(), result.Text(), err)
	// Output: Loud_Speaker <nil> HELLO <nil>
}
