package openai_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/wiretest"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

const (
	other = "http://llm.invalid/v1"
	stop  = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	hello = `{"choices":[{"delta":{"content":"Hi"}}]}`
	done  = `{"type":"response.completed","response":{"output":[{"type":"message","content":[{"text":"Hi"}]}]}}`
)

// either ends a reply in both formats: Responses stops at the first event, and
// Chat Completions ignores it.
var either = wiretest.Events(done, hello, stop)

func generate(t *testing.T, cfg openai.Config, req model.Request, srv *wiretest.Server) (model.Message, error) {
	t.Helper()
	wiretest.ClearEnv(t)
	cfg.APIKey, cfg.HTTPClient, cfg.MaxRetries = "sk-secret", srv.Client(), -1
	m, err := openai.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return m.Generate(t.Context(), req, nil)
}

func send(t *testing.T, cfg openai.Config, req model.Request) *wiretest.Server {
	t.Helper()
	srv := &wiretest.Server{Answer: either}
	if _, err := generate(t, cfg, req, srv); err != nil {
		t.Fatal(err)
	}
	return srv
}

func TestEndpoint(t *testing.T) {
	type env = map[string]string
	for _, tt := range []struct {
		ollama   bool
		cfg      openai.Config
		env      env
		url, key string
	}{
		{url: "https://api.openai.com/v1/responses", key: "Bearer sk-env"},
		{cfg: openai.Config{API: openai.ChatCompletions}, url: "https://api.openai.com/v1/chat/completions", key: "Bearer sk-env"},
		{env: env{"OPENAI_BASE_URL": "https://api.openai.com/v1/"}, url: "https://api.openai.com/v1/responses", key: "Bearer sk-env"},
		{env: env{"OPENAI_BASE_URL": other + "/", "OPENAI_API_KEY": ""}, url: other + "/chat/completions"},
		{cfg: openai.Config{BaseURL: other + "?v=1", API: openai.Responses, APIKey: "sk-own"}, url: other + "/responses?v=1", key: "Bearer sk-own"},
		{cfg: openai.Config{BaseURL: other, APIKeyEnv: "MY_KEY"}, env: env{"MY_KEY": "sk-mine\r\n"}, url: other + "/chat/completions", key: "Bearer sk-mine"},
		{ollama: true, env: env{"OPENAI_BASE_URL": other}, url: "http://localhost:11434/api/chat"},
		{ollama: true, env: env{"OLLAMA_HOST": "gpu.invalid"}, url: "http://gpu.invalid:11434/api/chat"},
		{ollama: true, env: env{"OLLAMA_HOST": ":99"}, url: "http://localhost:99/api/chat"},
		{ollama: true, env: env{"OLLAMA_HOST": "https://gpu.invalid/"}, url: "https://gpu.invalid/api/chat"},
		{ollama: true, cfg: openai.Config{BaseURL: other}, env: env{"OLLAMA_HOST": "gpu.invalid"}, url: "http://llm.invalid/api/chat"},
	} {
		t.Run(tt.url, func(t *testing.T) {
			wiretest.ClearEnv(t)
			t.Setenv("OPENAI_API_KEY", "sk-env")
			for name, value := range tt.env {
				t.Setenv(name, value)
			}
			srv := &wiretest.Server{Answer: either}
			tt.cfg.Model, tt.cfg.HTTPClient = "m", srv.Client()
			open := openai.New
			if tt.ollama {
				open = openai.NewOllama
				srv.Answer = `{"message":{"content":"Hi"},"done":true,"done_reason":"stop"}`
			}
			m, err := open(tt.cfg)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := m.Generate(t.Context(), wiretest.Hi, nil); err != nil {
				t.Fatal(err)
			}
			if url, key := srv.Request.URL.String(), srv.Request.Header.Get("Authorization"); url != tt.url || key != tt.key {
				t.Errorf("sent to %s with the key %q, want %s and %q", url, key, tt.url, tt.key)
			}
			if printed := fmt.Sprintf("%v %+v %#v", m, m, m); strings.Contains(printed, "sk-") {
				t.Errorf("printing the model shows its key: %s", printed)
			}
		})
	}
}

func TestBadConfig(t *testing.T) {
	wiretest.ClearEnv(t)
	for want, cfg := range map[string]openai.Config{
		"Config.Model is empty":    {},
		"set OPENAI_API_KEY":       {Model: "m"},
		"set UNSET_KEY":            {Model: "m", BaseURL: other, APIKeyEnv: "UNSET_KEY"},
		"not an http or https URL": {Model: "m", BaseURL: "localhost:8080"},
		"not printable ASCII":      {Model: "m", APIKey: "sk-secret\u200b"},
		"cannot be negative":       {Model: "m", BaseURL: other, MaxTokens: -1},
		`unknown API "chat"`:       {Model: "m", BaseURL: other, API: "chat"},
		"ExtraBody":                {Model: "m", BaseURL: other, ExtraBody: map[string]any{"f": func() {}}},
	} {
		if _, err := openai.New(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got the error %v, want one that says %q", err, want)
		}
	}
}

func TestInfo(t *testing.T) {
	wiretest.ClearEnv(t)
	t.Setenv("OPENAI_API_KEY", "sk-env")
	for _, want := range []model.Info{
		{Provider: "openai", Name: "gpt-5.4", ContextWindow: 922_000, NativeOutput: true},
		{Provider: "openai", Name: "gpt-5.4-mini-2026-03-17", ContextWindow: 272_000, NativeOutput: true},
		{Provider: "openai", Name: "gpt-5-chat-latest", ContextWindow: 128_000, NativeOutput: true},
		{Provider: "openai", Name: "gpt-4-turbo", ContextWindow: 128_000},
		{Provider: "ollama", Name: "hf.co/org/qwen3:8b"},
	} {
		if got := model.Named(want.String()).Info(); got != want {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
	m, err := openai.New(openai.Config{Model: "gpt-5.4", BaseURL: other, ContextWindow: 4096})
	if want := (model.Info{Provider: "openai", Name: "gpt-5.4", ContextWindow: 4096}); err != nil || m.Info() != want {
		t.Errorf("got %#v and %v, want %#v", m.Info(), err, want)
	}
}

func TestSettings(t *testing.T) {
	cfg := openai.Config{Model: "qwen3", BaseURL: other, MaxTokens: 9, ReasoningEffort: "low"}
	cfg.ExtraBody = map[string]any{"enable_thinking": false, "stream_options": nil, "seed": int64(1<<53 + 1)}
	send(t, cfg, wiretest.Hi).Expect(t, "max_tokens", "9", "reasoning_effort", `"low"`, "store", "",
		"enable_thinking", "false", "stream_options", "", "seed", "9007199254740993")

	cfg.Model = "gpt-5.4"
	send(t, cfg, wiretest.Hi).Expect(t, "max_completion_tokens", "9", "max_tokens", "")

	cfg.BaseURL, cfg.ExtraBody = "", map[string]any{"reasoning": map[string]string{"summary": "auto"}}
	send(t, cfg, wiretest.Hi).Expect(t, "max_output_tokens", "9", "reasoning", `{"effort":"low","summary":"auto"}`)
}

func TestOutputIsStrictOnlyIfTheSchemaAllows(t *testing.T) {
	for schema, strict := range map[string]string{
		`{"type":"object","properties":{"a":{"type":"string"}},"required":["a"],"additionalProperties":false}`: "true",
		`{"type":"object","properties":{"a":{"type":"string"}},"additionalProperties":false}`:                  "false",
		`{"type":"object"}`: "false",
	} {
		req := model.Request{Messages: wiretest.Hi.Messages, Output: json.RawMessage(schema)}
		send(t, openai.Config{Model: "gpt-5.4"}, req).Expect(t, "text.format",
			`{"type":"json_schema","name":"answer","schema":`+schema+`,"strict":`+strict+`}`)
	}
}

func TestOtherServersAreAlsoToldTheSchema(t *testing.T) {
	const schema = `{"type":"object"}`
	req := model.Request{Messages: wiretest.Hi.Messages, Output: json.RawMessage(schema)}
	for base, want := range map[string]bool{"": false, other: true} {
		srv := send(t, openai.Config{Model: "m", BaseURL: base, API: openai.Responses}, req)
		srv.Expect(t, "text.format.schema", schema)
		if prompt := srv.Body.Get("instructions").Str; strings.Contains(prompt, schema) != want {
			t.Errorf("with the base URL %q, got the prompt %q", base, prompt)
		}
	}
}

func TestChatVariations(t *testing.T) {
	calls := func(pieces ...string) string {
		for i, p := range pieces {
			pieces[i] = `{"choices":[{"delta":{"tool_calls":[` + p + `]}}]}`
		}
		return wiretest.Events(append(pieces, stop)...)
	}
	a, b := model.Call{ID: "1", Name: "a", Args: `{"x":{}}`}, model.Call{ID: "2", Name: "b", Args: `{}`}
	for name, tt := range map[string]struct {
		srv  wiretest.Server
		want model.Message
	}{
		"whole calls with no index": {
			wiretest.Server{Answer: calls(`{"id":"1","function":{"name":"a","arguments":"{\"x\":{}}"}},{"id":"2","function":{"name":"b","arguments":"{}"}}`)},
			model.Assistant("", a, b),
		},
		"whole calls with no index and no id": {
			wiretest.Server{Answer: calls(`{"function":{"name":"b","arguments":"{}"}}`, `{"function":{"name":"b","arguments":"{}"}}`)},
			model.Assistant("", model.Call{Name: "b", Args: "{}"}, model.Call{Name: "b", Args: "{}"}),
		},
		"id and name on every piece": {
			wiretest.Server{Answer: calls(
				`{"index":1,"id":"1","function":{"name":"a","arguments":"{\"x\":"}}`,
				`{"index":1,"id":"1","function":{"name":"a","arguments":"{}}"}}`,
				`{"index":1,"id":"1","function":{"name":"a","arguments":""}}`)},
			model.Assistant("", a),
		},
		"nulls and a fresh id on a later piece": {
			wiretest.Server{Answer: calls(
				`{"index":0,"id":"1","function":{"name":"a","arguments":null}}`,
				`{"index":0,"id":"9","type":null,"function":{"name":null,"arguments":"{\"x\":{}}"},"extra_content":null}`)},
			model.Assistant("", a),
		},
		"arguments as an object": {
			wiretest.Server{Answer: calls(`{"id":"1","function":{"name":"a","arguments":{"x":{}}}}`)},
			model.Assistant("", a),
		},
		"comments, CRLF, no space and no final line": {
			wiretest.Server{Answer: ": ping\r\n\r\ndata:{\"choices\":[{\"delta\":\r\ndata:{\"content\":\"Hi\"}}],\"error\":null}\r\n\r\ndata: " + stop},
			model.Assistant("Hi"),
		},
		"a second choice": {
			wiretest.Server{Answer: wiretest.Events(`{"choices":[{"delta":{"content":"Hi"}},{"index":1,"delta":{"content":"Ho"}}]}`, stop)},
			model.Assistant("Hi"),
		},
		"no finish reason": {wiretest.Server{Answer: wiretest.Events(hello, "[DONE]")}, model.Assistant("Hi")},
		"no streaming and no finish reason": {
			wiretest.Server{ContentType: "application/json", Answer: `{"choices":[{"message":{"content":"Hi"}}]}`},
			model.Assistant("Hi"),
		},
		"content as a list of parts": {
			wiretest.Server{Answer: wiretest.Events(
				`{"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"type":"text","text":"H"}]},{"type":"reasoning","summary":[{"text":"m."}]}]}}]}`,
				`{"choices":[{"delta":{"content":[{"type":"text","text":"Oh. "}]}}]}`, hello, stop)},
			model.Message{Role: model.RoleAssistant, Parts: []model.Part{{Kind: model.PartReasoning, Text: "Hm."}, model.Text("Oh. Hi")}},
		},
		"no streaming": {
			wiretest.Server{ContentType: "application/json; charset=utf-8", Answer: `{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]}`},
			model.Assistant("Hi"),
		},
	} {
		tt.want.Stop = model.StopEnd
		got, err := generate(t, openai.Config{Model: "m", BaseURL: other}, wiretest.Hi, &tt.srv)
		tt.want.Usage = got.Usage // These servers count nothing, so it is an estimate.
		if err != nil || !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s: got %q, %v and the error %v", name, got.Text(), got.Calls(), err)
		}
	}
}

func TestBadReplies(t *testing.T) {
	for _, tt := range []struct {
		api  openai.API
		srv  wiretest.Server
		kind error
		says string
	}{
		{srv: wiretest.Server{Answer: wiretest.Events(hello)}, kind: model.ErrUnavailable, says: "ended before"},
		{
			srv:  wiretest.Server{Answer: wiretest.Events(`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"a","arguments":"{"}}]}}]}`, "[DONE]")},
			kind: model.ErrUnavailable, says: "ended before",
		},
		{srv: wiretest.Server{Answer: wiretest.Events(hello, `{"choices":[{"finish_reason":"network_error"}]}`, stop, "[DONE]")}, kind: model.ErrUnavailable, says: "network_error"},
		{srv: wiretest.Server{Answer: wiretest.Events(hello, `{"choices":[{"finish_reason":"sensitive"}]}`)}, kind: model.ErrRefusal, says: "sensitive"},
		{srv: wiretest.Server{Answer: wiretest.Events(hello, `{"choices":[{"finish_reason":"model_context_window_exceeded"}]}`)}, kind: model.ErrOverflow, says: "filled up"},
		{srv: wiretest.Server{Answer: wiretest.Events(`{"choices":[{"finish_reason":"abort"}]}`)}, kind: model.ErrUnavailable, says: "abort"},
		{srv: wiretest.Server{Answer: wiretest.Events(stop, `{"code":50505,"message":"Busy."}`)}, kind: model.ErrUnavailable, says: "Busy."},
		{srv: wiretest.Server{Answer: wiretest.Events(`{"choices":[{"delta":{"refusal":"I can't."}}]}`, stop)}, kind: model.ErrRefusal, says: "I can't."},
		{srv: wiretest.Server{Answer: wiretest.Events(`{"choices":`, stop)}, kind: model.ErrUnavailable, says: "malformed"},
		{srv: wiretest.Server{ContentType: "text/html", Answer: "<html>"}, kind: model.ErrBadRequest, says: "check the base URL"},
		{
			api: openai.Responses, kind: model.ErrOverflow, says: "Too long.",
			srv: wiretest.Server{Answer: wiretest.Events(`{"type":"error","code":"context_length_exceeded","message":"Too long."}`)},
		},
		{
			api: openai.Responses, kind: model.ErrRefusal, says: "content filter",
			srv: wiretest.Server{Answer: wiretest.Events(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`)},
		},
	} {
		_, err := generate(t, openai.Config{Model: "m", BaseURL: other, API: tt.api}, wiretest.Hi, &tt.srv)
		if !errors.Is(err, tt.kind) || !strings.Contains(err.Error(), tt.says) {
			t.Errorf("got the error %v, want %q and %q", err, tt.kind, tt.says)
		}
	}
}

func after(reply model.Message) model.Request {
	return model.Request{Messages: []model.Message{model.User("Hi."), reply, {Role: model.RoleTool, CallID: "c"}}}
}

func TestChatOpaqueDataGoesOnlyToItsServer(t *testing.T) {
	cfg := openai.Config{Model: "m", BaseURL: other}
	reply, err := generate(t, cfg, wiretest.Hi, &wiretest.Server{Answer: wiretest.Events(
		`{"choices":[{"delta":{"reasoning":"Hm.","tool_calls":[{"id":"c","function":{"name":"a"},"extra_content":{"sig":1}}]}}]}`,
		stop, `{"usage":{"prompt_tokens":9,"prompt_cache_hit_tokens":4}}`,
	)})
	if want := (model.Usage{Input: 9, CacheRead: 4}); err != nil || reply.Usage != want {
		t.Fatalf("got %+v and the error %v, want %+v", reply.Usage, err, want)
	}
	send(t, cfg, after(reply)).Expect(t, "messages.1.reasoning", `"Hm."`, "messages.1.tool_calls.0.extra_content", `{"sig":1}`)
	cfg.BaseURL = "http://another.invalid/v1"
	send(t, cfg, after(reply)).Expect(t, "messages.1.reasoning", "", "messages.1.tool_calls.0.extra_content", "")
}

func TestReasoningDetailsGoBackWhole(t *testing.T) {
	detail := func(piece string) string { return `{"choices":[{"delta":{"reasoning_details":[` + piece + `]}}]}` }
	cfg := openai.Config{Model: "m", BaseURL: other}
	reply, err := generate(t, cfg, wiretest.Hi, &wiretest.Server{Answer: wiretest.Events(
		detail(`{"type":"reasoning.text","index":0,"text":"H","signature":""}`), detail(`{"type":"reasoning.text","index":0,"text":"m."}`),
		detail(`{"type":"reasoning.text","index":0,"signature":"s"}`), hello, detail(`{"type":"reasoning.encrypted","data":"x"}`), stop,
	)})
	if err != nil {
		t.Fatal(err)
	}
	send(t, cfg, after(reply)).Expect(t, "messages.1.reasoning_details",
		`[{"type":"reasoning.text","index":0,"text":"Hm.","signature":"s"},{"type":"reasoning.encrypted","data":"x"}]`)
}

func TestTheSystemPromptLeadsTheInputWhereItIsCachedOnlyThere(t *testing.T) {
	req := model.Request{System: "Be brief.", Messages: wiretest.Hi.Messages}
	send(t, openai.Config{Model: "gpt-6.2-sol"}, req).Expect(t, "instructions", "", "input.0.content.0.text", `"Be brief."`)
}

func TestResponsesItemsGoBack(t *testing.T) {
	const reasoning = `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"x"}`
	reply, err := generate(t, openai.Config{Model: "gpt-5.4"}, wiretest.Hi, &wiretest.Server{
		ContentType: "application/json",
		Answer: `{"status":"completed","output":[` + reasoning + `,
			{"type":"message","id":"msg_1","phase":"commentary","content":[{"type":"output_text","text":"Looking."}]},
			{"type":"function_call","id":"fc_1","call_id":"c","name":"a","arguments":"{}"}]}`,
	})
	if err != nil {
		t.Fatal(err)
	}
	send(t, openai.Config{Model: "gpt-5.4"}, after(reply)).Expect(t,
		"input.1", reasoning, "input.#.id", `["rs_1","msg_1","fc_1"]`, "input.2.phase", `"commentary"`)
	// A model that does not reason refuses reasoning, and the ids tied to it.
	send(t, openai.Config{Model: "gpt-4.1"}, after(reply)).Expect(t,
		"include", "", "input.#.id", "[]", "input.#.type", `["message","message","function_call","function_call_output"]`)
}

// llama.cpp gives no output index, and calls a reply that was cut off completed.
func TestResponsesAsLlamaCppSendsThem(t *testing.T) {
	srv := &wiretest.Server{Answer: wiretest.Events(
		`{"type":"response.output_item.added","item":{"type":"message","id":"msg_1"}}`,
		`{"type":"response.output_text.delta","item_id":"msg_1","delta":"Once"}`,
		`{"type":"response.completed","response":{"usage":{"output_tokens":16}}}`,
	)}
	for limit, want := range map[int]model.Stop{0: model.StopEnd, 16: model.StopLength, 17: model.StopEnd} {
		got, err := generate(t, openai.Config{Model: "m", BaseURL: other, API: openai.Responses, MaxTokens: limit}, wiretest.Hi, srv)
		if err != nil || got.Text() != "Once" || got.Stop != want {
			t.Errorf("with a limit of %d, got %q, %q and %v", limit, got.Text(), got.Stop, err)
		}
	}
}

func TestACallsNameMayComeLate(t *testing.T) {
	piece := func(call string) string { return `{"choices":[{"delta":{"tool_calls":[` + call + `]}}]}` }
	srv := &wiretest.Server{Answer: wiretest.Events(
		piece(`{"index":0,"id":"a","type":"function"}`), piece(`{"index":0,"function":{"name":"f"}}`),
		piece(`{"index":0,"function":{"arguments":"{}"}}`), stop)}
	reply, err := generate(t, openai.Config{Model: "m", BaseURL: other}, wiretest.Hi, srv)
	if got, want := fmt.Sprint(reply.Calls()), "[{a f {}}]"; err != nil || got != want {
		t.Errorf("got %s and the error %v, want %s", got, err, want)
	}
}

func TestOddUsage(t *testing.T) {
	req := model.Request{Messages: []model.Message{model.User(strings.Repeat("word", 1000))}}
	for counts, want := range map[string]model.Usage{
		`"in":10.0,"out":2e0`:              {Input: 10, Output: 2},
		`"in":"10","out":null`:             {Input: 10},
		`"in":-1,"out":2`:                  {Output: 2},
		`"in":9223372036854775807,"out":2`: {Input: 1 << 32, Output: 2},
		`"in":0,"out":0`:                   {Input: 1000, Output: 1},
		``:                                 {Input: 1000, Output: 1},
	} {
		chat := strings.NewReplacer(`"in"`, `"prompt_tokens"`, `"out"`, `"completion_tokens"`).Replace(counts)
		responses := strings.NewReplacer(`"in"`, `"input_tokens"`, `"out"`, `"output_tokens"`).Replace(counts)
		for api, answer := range map[openai.API]string{
			openai.ChatCompletions: wiretest.Events(hello, stop, `{"usage":{`+chat+`}}`),
			openai.Responses:       wiretest.Events(strings.Replace(done, `"output":`, `"usage":{`+responses+`},"output":`, 1)),
		} {
			got, err := generate(t, openai.Config{Model: "m", BaseURL: other, API: api}, req, &wiretest.Server{Answer: answer})
			if err != nil || got.Usage != want {
				t.Errorf("%v with {%s}: got %+v and the error %v, want %+v", api, counts, got.Usage, err, want)
			}
		}
	}
}
