package gemini_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/gemini"
	"github.com/deepgraph-go/deepgraph/model/internal/wiretest"
)

const stop = `{"candidates":[{"finishReason":"STOP"}]}`

var flash = gemini.Config{Model: "gemini-3.5-flash"}

func parts(list string) string { return `{"candidates":[{"content":{"parts":[` + list + `]}}]}` }

func generate(t *testing.T, cfg gemini.Config, req model.Request, events ...string) (model.Message, *wiretest.Server, error) {
	t.Helper()
	wiretest.ClearEnv(t)
	t.Setenv("GEMINI_API_KEY", "from-env")
	t.Setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
	srv := &wiretest.Server{Answer: wiretest.Events(events...)}
	cfg.HTTPClient, cfg.MaxRetries = srv.Client(), -1
	m, err := gemini.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := m.Generate(t.Context(), req, nil)
	return reply, srv, err
}

func send(t *testing.T, cfg gemini.Config, req model.Request) *wiretest.Server {
	t.Helper()
	_, srv, err := generate(t, cfg, req, parts(`{"text":"Hi"}`), stop)
	if err != nil {
		t.Fatal(err)
	}
	return srv
}

func TestEndpoint(t *testing.T) {
	for base, want := range map[string]string{
		"":                           "https://generativelanguage.googleapis.com",
		"http://llm.invalid/v1beta/": "http://llm.invalid",
	} {
		want += "/v1beta/models/m:streamGenerateContent?alt=sse"
		req := send(t, gemini.Config{Model: "m", BaseURL: base, APIKeyEnv: "GEMINI_API_KEY"}, wiretest.Hi).Request
		if req.URL.String() != want || req.Header.Get("X-Goog-Api-Key") != "from-env" {
			t.Errorf("sent to %s with %v, want %s", req.URL, req.Header, want)
		}
	}
}

func TestMissingKey(t *testing.T) {
	wiretest.ClearEnv(t)
	if _, err := model.Resolve(model.Named("google_genai:m")); !errors.Is(err, model.ErrAuth) || !strings.Contains(err.Error(), "GOOGLE_API_KEY") {
		t.Errorf("got the error %v", err)
	}
}

func TestInfo(t *testing.T) {
	wiretest.ClearEnv(t)
	t.Setenv("GOOGLE_API_KEY", "from-env")
	for _, want := range []model.Info{
		{Name: "gemini-2.5-pro", ContextWindow: 1 << 20},
		{Name: "gemini-flash-latest", ContextWindow: 1 << 20, NativeOutput: true},
		{Name: "gemini-2.5-flash-image"},
		{Name: "gemma-3-27b-it"},
	} {
		want.Provider = "google_genai"
		if got := model.Named(want.String()).Info(); got != want {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}

func TestSettings(t *testing.T) {
	cfg := gemini.Config{Model: flash.Model, Temperature: new(0.7), ReasoningEffort: "low"}
	cfg.ExtraBody = map[string]any{"generationConfig": map[string]any{"topK": 5}}
	send(t, cfg, wiretest.Hi).Expect(t, "generationConfig", `{"temperature":0.7,"topK":5,"thinkingConfig":{"includeThoughts":true,"thinkingLevel":"LOW"}}`)
}

func TestSignaturesGoBackOnTheirParts(t *testing.T) {
	reply, _, err := generate(t, flash, wiretest.Hi,
		parts(`{"text":"Hm.","thought":true}`), parts(`{"text":"Look"}`), parts(`{"text":"ing."}`), parts(`{"text":"","thoughtSignature":"AQ=="}`),
		parts(`{"functionCall":{"name":"a","args":{"q":"a<b"}},"thoughtSignature":"Ag=="},{"functionCall":{"name":"b"}}`), stop)
	if got, want := fmt.Sprint(reply.Calls()), `[{ a {"q":"a<b"}} { b {}}]`; err != nil || got != want {
		t.Fatalf("got %s and the error %v, want %s", got, err, want)
	}
	send(t, flash, model.Request{Messages: []model.Message{model.User("Hi."), reply}}).Expect(t,
		"contents.1.parts.0", `{"text":"Looking.","thoughtSignature":"AQ=="}`, "contents.1.parts.1.thoughtSignature", `"Ag=="`, "contents.1.parts.2.thoughtSignature", "")
}

func TestOlderModels(t *testing.T) {
	image := model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: "image/png", Data: []byte{1}}}
	srv := send(t, gemini.Config{Model: "gemini-2.5-flash"}, model.Request{
		Messages: []model.Message{
			model.User("Hi."), model.Assistant("", model.Call{ID: "1", Name: "a"}), {Role: model.RoleTool, CallID: "1", Parts: []model.Part{image}},
		},
		Tools:  []model.ToolSpec{{Name: "a"}},
		Output: json.RawMessage(`{"type":"object"}`),
	})
	srv.Expect(t, "contents.1.parts.0.thoughtSignature", "", "contents.2.parts.0.functionResponse.parts", "",
		"contents.3.parts.1.inlineData.data", `"AQ=="`, "generationConfig.responseJsonSchema", "")
	if prompt := srv.Body.Get("systemInstruction.parts.0.text").Str; !strings.Contains(prompt, `{"type":"object"}`) {
		t.Errorf("the prompt %q lacks the output schema", prompt)
	}
}

func TestUnfinishedReplies(t *testing.T) {
	for event, want := range map[string]error{
		`{"promptFeedback":{"blockReason":"PROHIBITED_CONTENT"}}`:     model.ErrRefusal,
		`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`: model.ErrUnavailable,
		`{"error":{"code":429,"message":"Slow down."}}`:               model.ErrRateLimit,
	} {
		if _, _, err := generate(t, flash, wiretest.Hi, event); !errors.Is(err, want) {
			t.Errorf("%s: got the error %v, want %q", event, err, want)
		}
	}
}

func TestABrokenStreamIsNotLogged(t *testing.T) {
	wiretest.ClearEnv(t)
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		fmt.Fprint(w, wiretest.Events(parts(`{"text":"Hel"}`)))
	}))
	defer srv.Close()
	m, err := gemini.New(gemini.Config{Model: "m", BaseURL: srv.URL, MaxRetries: -1})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := m.Generate(t.Context(), wiretest.Hi, nil); !errors.Is(err, model.ErrUnavailable) || !strings.Contains(err.Error(), "unexpected EOF") || logged.Len() > 0 {
		t.Errorf("got the error %v and the log %q", err, logged.String())
	}
}

func TestEachCallKeepsItsOwnNumbers(t *testing.T) {
	reply, _, err := generate(t, flash, wiretest.Hi,
		parts(`{"functionCall":{"name":"a"}},{"functionCall":{"name":"b","args":{}}},{"functionCall":{"name":"c","args":{"n":9007199254740993}}}`),
		parts(`{"functionCall":{"name":"d","args":{"n":9007199254740992,"q":"\u003c"}}}`), stop)
	if got, want := fmt.Sprint(reply.Calls()), `[{ a {}} { b {}} { c {"n":9007199254740993}} { d {"n":9007199254740992,"q":"<"}}]`; err != nil || got != want {
		t.Errorf("got %s and the error %v, want %s", got, err, want)
	}
}

func TestAGeneratedImageLeavesANote(t *testing.T) {
	reply, _, err := generate(t, flash, wiretest.Hi, parts(`{"inlineData":{"mimeType":"image/png","data":"AQ=="}}`), stop)
	if err != nil || !strings.Contains(reply.Text(), "not kept") {
		t.Errorf("got %q and the error %v", reply.Text(), err)
	}
}

// Summarization takes a reply's input for the size of the request.
func TestAContinuedReplyHasTheInputOfOneRequest(t *testing.T) {
	wiretest.ClearEnv(t)
	var requests atomic.Int32
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		end := `"finishReason":"STOP"`
		if requests.Add(1) == 1 {
			end = `"finishReason":"CONTINUATION","continuationToken":"AQ=="`
		}
		fmt.Fprint(w, wiretest.Events(`{"candidates":[{"content":{"parts":[{"text":"Ho"}]},`+end+`}],"usageMetadata":{"promptTokenCount":1000}}`))
	}))
	defer srv.Close()
	m, err := gemini.New(gemini.Config{Model: "gemini-4-neon", BaseURL: srv.URL, MaxRetries: -1})
	if err != nil {
		t.Fatal(err)
	}
	var reported model.Usage
	ctx := model.WithMeter(t.Context(), func(_ string, u model.Usage) { reported = reported.Add(u) })
	reply, err := m.Generate(ctx, wiretest.Hi, nil)
	if err != nil || reply.Text() != "HoHo" || reply.Usage.Input != 1000 || reported.Input != 1000 {
		t.Errorf("got %q, %+v and %v, with %+v reported", reply.Text(), reply.Usage, err, reported)
	}
}
