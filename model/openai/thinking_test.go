package openai_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/wiretest"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

// picky returns a model whose server rejects a request if complain has
// something to say, and a count of the requests.
func picky(t *testing.T, complain func(body gjson.Result) string) (model.Model, *atomic.Int32) {
	wiretest.ClearEnv(t)
	requests := new(atomic.Int32)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		if text := complain(gjson.ParseBytes(body)); text != "" {
			http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, text), http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, either)
	}))
	t.Cleanup(srv.Close)
	m, err := openai.New(openai.Config{Model: "m", BaseURL: srv.URL, Temperature: new(0.0), MaxTokens: 99})
	if err != nil {
		t.Fatal(err)
	}
	return m, requests
}

var foreignLoop = model.Request{
	Messages: []model.Message{
		model.User("Hi."), model.Assistant("", model.Call{ID: "1", Name: "a"}), {Role: model.RoleTool, CallID: "1"},
	},
	Tools: []model.ToolSpec{{Name: "a"}}, RequireTool: true,
}

func TestServerInThinkingMode(t *testing.T) {
	m, requests := picky(t, func(body gjson.Result) string {
		switch {
		case body.Get("tool_choice").Exists():
			return "Thinking mode does not support this tool_choice"
		case slices.ContainsFunc(body.Get("messages").Array(), func(m gjson.Result) bool {
			return m.Get("role").Str == "assistant" && m.Get("reasoning_content").Str == ""
		}):
			return "The `reasoning_content` in the thinking mode must be passed back to the API."
		}
		return ""
	})
	req := foreignLoop
	for _, want := range []int32{3, 1} {
		if _, err := m.Generate(t.Context(), req, nil); err != nil || requests.Swap(0) != want {
			t.Errorf("got the error %v, or not %d requests", err, want)
		}
		req.RequireTool = false
	}
}

func TestARejectionThatStandsIsReturned(t *testing.T) {
	m, requests := picky(t, func(gjson.Result) string { return "bad tool_choice and reasoning_content" })
	if _, err := m.Generate(t.Context(), foreignLoop, nil); !errors.Is(err, model.ErrBadRequest) || requests.Load() != 3 {
		t.Errorf("got the error %v after %d requests", err, requests.Load())
	}
}

// On Azure a deployment has any name, so only the server can say that it is a current GPT.
func TestCurrentGPTBehindABaseURL(t *testing.T) {
	m, requests := picky(t, func(body gjson.Result) string {
		switch {
		case body.Get("max_tokens").Exists():
			return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
		case body.Get("temperature").Exists():
			return "Unsupported value: 'temperature' does not support 0 with this model."
		case body.Get("messages").Exists():
			return "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
		}
		return ""
	})
	for _, want := range []int32{4, 1} {
		if _, err := m.Generate(t.Context(), foreignLoop, nil); err != nil || requests.Swap(0) != want {
			t.Errorf("got the error %v, or not %d requests", err, want)
		}
	}
}

func TestAWrongTemperatureIsReported(t *testing.T) {
	m, requests := picky(t, func(gjson.Result) string { return "temperature must be above 0" })
	if _, err := m.Generate(t.Context(), wiretest.Hi, nil); !errors.Is(err, model.ErrBadRequest) || requests.Load() != 1 {
		t.Errorf("got the error %v after %d requests", err, requests.Load())
	}
}
