package openai_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/wiretest"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

// ollamaWith returns a model whose server has loaded it with a window of 4,096
// tokens, and answers one more path.
func ollamaWith(t *testing.T, cfg openai.Config, path string, handler http.HandlerFunc) model.Model {
	mux := http.NewServeMux()
	mux.HandleFunc(path, handler)
	mux.HandleFunc("GET /api/ps", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"models":[{"name":"m:latest","context_length":4096},{"name":"other:latest","context_length":1}]}`)
	})
	srv := httptest.NewServer(mux)
	t.Cleanup(srv.Close)
	cfg.Model, cfg.BaseURL = "m", srv.URL
	m, err := openai.NewOllama(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestOllamaIsToldItsWindowAndAskedForIt(t *testing.T) {
	cfg := openai.Config{ContextWindow: 32_768, MaxTokens: 9, ReasoningEffort: "none"}
	cfg.ExtraBody = map[string]any{"top_p": 0.5, "options": map[string]any{"min_p": 0.1}}
	m := ollamaWith(t, cfg, "/api/chat", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, want := range []string{`"options":{"min_p":0.1,"num_ctx":32768,"num_predict":9,"top_p":0.5}`, `"think":false`} {
			if !strings.Contains(string(body), want) {
				t.Errorf("%s lacks %s", body, want)
			}
		}
		fmt.Fprint(w, `{"message":{"content":"Hi"},"done":true,"done_reason":"stop"}`)
	})
	before := m.Info().ContextWindow
	_, err := m.Generate(t.Context(), wiretest.Hi, nil)
	// The server gives no more than the model was trained on.
	if after := m.Info().ContextWindow; err != nil || before != 32_768 || after != 4096 {
		t.Errorf("the window was %d and then %d, with the error %v", before, after, err)
	}
}

func TestOllamasFullWindowIsAnOverflow(t *testing.T) {
	for _, answer := range []string{
		`{"error":"the input length exceeds the context length"}`,
		`{"message":{"content":"Hi"},"done":true,"done_reason":"length","prompt_eval_count":4090,"eval_count":6}`,
	} {
		m := ollamaWith(t, openai.Config{}, "/api/chat", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) })
		_, err := m.Generate(t.Context(), wiretest.Hi, nil)
		if !errors.Is(err, model.ErrOverflow) || !strings.Contains(err.Error(), "context_window") || m.Info().ContextWindow != 4096 {
			t.Errorf("%s: got the error %v and a window of %d", answer, err, m.Info().ContextWindow)
		}
	}
}

// inProcess is a transport that gives each request to a handler.
type inProcess struct{ http.Handler }

func (h inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return w.Result(), nil
}

func TestOllamaAsACompatibleServerDropsNothingUnnoticed(t *testing.T) {
	wiretest.ClearEnv(t)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, either) })
	mux.HandleFunc("GET /api/ps", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"models":[{"name":"m:latest","context_length":4096}]}`)
	})
	m, err := openai.New(openai.Config{Model: "m", BaseURL: "http://ollama.test:11434/v1", HTTPClient: &http.Client{Transport: inProcess{mux}}})
	if err != nil {
		t.Fatal(err)
	}
	saying := func(words int) model.Request {
		return model.Request{Messages: []model.Message{model.User(strings.Repeat("word ", words))}}
	}
	_, err = m.Generate(t.Context(), saying(10_000), nil)
	if !errors.Is(err, model.ErrOverflow) || m.Info().ContextWindow != 4096 {
		t.Errorf("a long request gave the error %v and a window of %d", err, m.Info().ContextWindow)
	}
	if _, err := m.Generate(t.Context(), saying(4000), nil); err != nil {
		t.Errorf("a request that fits gave the error %v", err)
	}
}

func TestOllamaBehindAProxyThatServesOnlyChatCompletions(t *testing.T) {
	m := ollamaWith(t, openai.Config{}, "/v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, either) })
	if _, err := m.Generate(t.Context(), wiretest.Hi, nil); err != nil || m.Info().ContextWindow != 4096 {
		t.Errorf("got the error %v and a window of %d", err, m.Info().ContextWindow)
	}
}
