package anthropic_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/anthropic"
	"github.com/deepgraph-go/deepgraph/model/internal/wiretest"
)

const hello = `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"Hi"}}`

func ending(reason string, events ...string) string {
	return wiretest.Events(append(events, `{"type":"message_delta","delta":{"stop_reason":"`+reason+`"}}`, `{"type":"message_stop"}`)...)
}

func generate(t *testing.T, cfg anthropic.Config, req model.Request, answer string) (model.Message, *wiretest.Server, error) {
	t.Helper()
	wiretest.ClearEnv(t)
	t.Setenv("ANTHROPIC_API_KEY", "sk-env")
	srv := &wiretest.Server{Answer: answer}
	cfg.HTTPClient, cfg.MaxRetries, cfg.APIKeyEnv = srv.Client(), -1, "ANTHROPIC_API_KEY"
	m, err := anthropic.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := m.Generate(t.Context(), req, nil)
	return reply, srv, err
}

func send(t *testing.T, cfg anthropic.Config, req model.Request) *wiretest.Server {
	t.Helper()
	_, srv, err := generate(t, cfg, req, ending("end_turn", hello))
	if err != nil {
		t.Fatal(err)
	}
	return srv
}

func TestEndpoint(t *testing.T) {
	for base, want := range map[string]string{
		"":                              "https://api.anthropic.com/v1/messages",
		"http://llm.invalid/v1/":        "http://llm.invalid/v1/messages",
		"http://llm.invalid/anthropic":  "http://llm.invalid/anthropic/v1/messages",
		"http://llm.invalid/v1?route=a": "http://llm.invalid/v1/messages",
	} {
		req := send(t, anthropic.Config{Model: "m", BaseURL: base}, wiretest.Hi).Request
		if url, _, _ := strings.Cut(req.URL.String(), "?"); url != want || req.Header.Get("Authorization") != "Bearer sk-env" {
			t.Errorf("sent to %s with %v, want %s", url, req.Header, want)
		}
	}
}

func TestBadConfig(t *testing.T) {
	wiretest.ClearEnv(t)
	if _, err := model.Resolve(model.Named("anthropic:m")); !errors.Is(err, model.ErrAuth) || !strings.Contains(err.Error(), "ANTHROPIC_API_KEY") {
		t.Errorf("with no key, got the error %v", err)
	}
	for _, cfg := range []anthropic.Config{
		{Model: "m", MaxTokens: 2000, ThinkingBudget: 4000}, {Model: "m", ThinkingBudget: 1000}, {Model: "claude-opus-4-7", ThinkingBudget: 2000},
	} {
		cfg.APIKey = "k"
		if _, err := anthropic.New(cfg); err == nil || !strings.Contains(err.Error(), "ThinkingBudget") {
			t.Errorf("%s with a budget of %d: got the error %v", cfg.Model, cfg.ThinkingBudget, err)
		}
	}
}

func TestInfo(t *testing.T) {
	wiretest.ClearEnv(t)
	t.Setenv("ANTHROPIC_API_KEY", "sk-env")
	for _, want := range []model.Info{
		{Name: "claude-opus-4-20250514", ContextWindow: 200_000},
		{Name: "claude-haiku-4-5-20251001", ContextWindow: 200_000, NativeOutput: true},
		{Name: "claude-sonnet-5", ContextWindow: 1_000_000, NativeOutput: true},
		{Name: "qwen3"},
	} {
		want.Provider = "anthropic"
		if got := model.Named(want.String()).Info(); got != want {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}

func TestCacheMarks(t *testing.T) {
	const mark = `{"type":"ephemeral"}`
	srv := send(t, anthropic.Config{Model: "m"}, model.Request{System: "Be brief.", Messages: []model.Message{
		model.User("A"), model.Assistant("B"), model.User("C"),
		model.Assistant("", model.Call{ID: "1", Name: "a"}, model.Call{ID: "2", Name: "a"}),
		{Role: model.RoleTool, CallID: "1"}, {Role: model.RoleTool, CallID: "2"},
	}})
	srv.Expect(t, "system.0.cache_control", mark, "messages.2.content.0.cache_control", mark, "messages.4.content.1.cache_control", mark)
	if n := strings.Count(srv.Body.Raw, "cache_control"); n != 3 {
		t.Errorf("got %d marks, want 3", n)
	}
}

func TestThinking(t *testing.T) {
	req := model.Request{Messages: wiretest.Hi.Messages, Tools: []model.ToolSpec{{Name: "a"}}, RequireTool: true}
	send(t, anthropic.Config{Model: "claude-sonnet-4-6"}, req).Expect(t,
		"thinking", "", "tool_choice", `{"type":"any"}`, "max_tokens", "64000", "tools.0.eager_input_streaming", "true")
	send(t, anthropic.Config{Model: "claude-sonnet-4-6", ReasoningEffort: "low"}, req).Expect(t,
		"thinking", `{"type":"adaptive"}`, "output_config", `{"effort":"low"}`, "tool_choice", "")
	send(t, anthropic.Config{Model: "claude-sonnet-5"}, req).Expect(t, "thinking", "", "tool_choice", "")

	srv := send(t, anthropic.Config{Model: "claude-opus-5-5", ExtraBody: map[string]any{"thinking": map[string]any{"display": "summarized"}}}, req)
	srv.Expect(t, "thinking", `{"type":"adaptive","display":"summarized","block_binding":{"prefix_mismatch_behavior":"drop_block"}}`)
	if beta := srv.Request.Header.Get("Anthropic-Beta"); !strings.HasPrefix(beta, "thinking-binding-controls") {
		t.Errorf("got the beta header %q", beta)
	}
}

func TestThinkingInAToolLoop(t *testing.T) {
	cfg := anthropic.Config{Model: "claude-haiku-4-5", ThinkingBudget: 2000}
	own, _, err := generate(t, cfg, wiretest.Hi, ending("tool_use",
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sig"}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"hidden"}}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"1","name":"a","input":{"n":9007199254740993}}}`,
	))
	if err != nil {
		t.Fatal(err)
	}
	const budget = `{"type":"enabled","budget_tokens":2000}`
	foreign, result := model.Assistant("", model.Call{ID: "1", Name: "a"}), model.Message{Role: model.RoleTool, CallID: "1"}
	loop := func(rest ...model.Message) *wiretest.Server {
		return send(t, cfg, model.Request{Messages: append([]model.Message{model.User("Hi.")}, rest...)})
	}
	loop(own, result, foreign, result).Expect(t, "thinking", budget, "messages.1.content",
		`[{"type":"thinking","thinking":"","signature":"sig"},{"type":"redacted_thinking","data":"hidden"},
		  {"type":"tool_use","id":"1","name":"a","input":{"n":9007199254740993}}]`)
	loop(foreign, result).Expect(t, "thinking", "")
	loop(foreign, result, model.Assistant("Done."), model.User("Again.")).Expect(t, "thinking", budget)
	loop(result).Expect(t, "thinking", budget)
}

func TestOutputSchemaIsRelaxed(t *testing.T) {
	req := model.Request{Messages: wiretest.Hi.Messages, Output: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer","minimum":1}}}`)}
	send(t, anthropic.Config{Model: "claude-sonnet-5"}, req).Expect(t, "system", "", "output_config.format.schema",
		`{"type":"object","additionalProperties":false,"properties":{"n":{"type":"integer","description":"Must match {\"minimum\":1}"}}}`)

	req.Output = json.RawMessage(`{"type":"object","properties":{"why":{"type":"string"},"due":{"type":"string","format":"date"}}}`)
	send(t, anthropic.Config{Model: "claude-sonnet-5"}, req).Expect(t,
		"output_config.format.schema.properties.@keys", `["why","due"]`, "output_config.format.schema.properties.due.format", `"date"`)
}

func TestTemperatureGoesOnlyWhereItIsTaken(t *testing.T) {
	for _, tt := range []struct {
		cfg  anthropic.Config
		sent string
	}{
		{anthropic.Config{Model: "claude-haiku-4-5"}, "0.5"},
		{anthropic.Config{Model: "claude-haiku-4-5", ThinkingBudget: 2000}, ""},
		{anthropic.Config{Model: "claude-sonnet-5-5"}, ""},
	} {
		tt.cfg.Temperature = new(0.5)
		srv := send(t, tt.cfg, wiretest.Hi)
		srv.Expect(t, "temperature", tt.sent)
		if version := srv.Request.Header.Get("Anthropic-Version"); (version == "2023-06-01") != (tt.sent != "") {
			t.Errorf("%s: sent the version %s", tt.cfg.Model, version)
		}
	}
}

func TestUnfinishedReplies(t *testing.T) {
	for answer, want := range map[string]error{
		ending("model_context_window_exceeded"):                                        model.ErrOverflow,
		ending("pause_turn"):                                                           model.ErrUnavailable,
		wiretest.Events(`{"type":"message_stop"}`):                                     model.ErrUnavailable,
		wiretest.Events(`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`): model.ErrUnavailable,
	} {
		if _, _, err := generate(t, anthropic.Config{Model: "m"}, wiretest.Hi, answer); !errors.Is(err, want) {
			t.Errorf("%q: got the error %v, want %q", answer, err, want)
		}
	}
}

func TestForcedToolChoiceIsDroppedIfRefused(t *testing.T) {
	wiretest.ClearEnv(t)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "tool_choice") {
			http.Error(w, `{"error":{"message":"Thinking may not be enabled when tool_choice forces tool use."}}`, http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, ending("end_turn", hello))
	}))
	defer srv.Close()
	m, err := anthropic.New(anthropic.Config{Model: "claude-mythos-preview", BaseURL: srv.URL})
	if err == nil {
		_, err = m.Generate(t.Context(), model.Request{Messages: wiretest.Hi.Messages, Tools: []model.ToolSpec{{Name: "a"}}, RequireTool: true}, nil)
	}
	if err != nil {
		t.Error(err)
	}
}
