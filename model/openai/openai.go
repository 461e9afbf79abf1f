// Package openai adapts OpenAI's models, and any server that speaks its Chat
// Completions API, such as DeepSeek, SiliconFlow, vLLM, llama.cpp or Ollama.
//
// Importing it registers the providers "openai" and "ollama" with
// [model.Named].
package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

func init() {
	model.Register("openai", func(name string) (model.Model, error) { return New(Config{Model: name}) })
	model.Register("ollama", func(name string) (model.Model, error) { return NewOllama(Config{Model: name}) })
}

// Config describes a model. Only Model is required.
type Config struct {
	// Model is the provider's name for the model.
	Model string

	// BaseURL is the root of the API, usually ending in /v1. The default is
	// $OPENAI_BASE_URL, or else OpenAI itself.
	BaseURL string

	// APIKey is the key. If it is empty, it is read from the variable named
	// by APIKeyEnv, which must then be set. If that is empty too, $OPENAI_API_KEY
	// is sent, but only to OpenAI or to the server in $OPENAI_BASE_URL.
	APIKey    string
	APIKeyEnv string

	// MaxTokens limits a reply. Zero leaves the limit to the server, which at
	// OpenAI is the most that the model can write.
	MaxTokens int

	// Temperature is sent only if it is set.
	Temperature *float64

	// ContextWindow is how many input tokens the model takes. Zero means the
	// figure for a well-known model, and unknown for any other.
	ContextWindow int

	// HTTPClient makes the requests. The default is [http.DefaultClient].
	HTTPClient *http.Client

	// MaxRetries is how often a rate limit, an outage or an empty reply is
	// retried. Zero means 4, and a negative number means never.
	MaxRetries int

	// StallTimeout is how long the model may write nothing. The default is
	// five minutes.
	StallTimeout time.Duration

	// API is the wire format. The default is [Responses] for OpenAI itself.
	// Any other server gets [ChatCompletions] until it asks for Responses.
	API API

	// ReasoningEffort, such as "low" or "high", is sent only if it is set.
	ReasoningEffort string

	// ExtraBody holds more fields for each request, such as "top_p" or
	// "enable_thinking". An object is merged with one of the same name, nil
	// removes a field, and any other value replaces it.
	ExtraBody map[string]any
}

// API names a wire format.
type API string

// The wire formats.
const (
	ChatCompletions API = "chat_completions"
	Responses       API = "responses"
)

// New returns a model served by OpenAI or by a compatible server. It makes no
// request.
func New(cfg Config) (model.Model, error) {
	m, err := open(adapter.Provider{
		Name:    "openai",
		URL:     "https://api.openai.com/v1",
		URLEnv:  "OPENAI_BASE_URL",
		KeyEnvs: []string{"OPENAI_API_KEY"},
	}, cfg)
	if err != nil {
		return nil, err
	}
	// A server on this port is most likely Ollama, which must be asked for its window.
	if m.client.URL.Port() == ollamaPort {
		return newOllama(m, false), nil
	}
	return m, nil
}

// An llm is a model behind one of OpenAI's two APIs.
type llm struct {
	// cfg has had its key removed.
	cfg    Config
	client *adapter.Client
	info   model.Info
	facts  adapter.Facts
	// official is set if the server is OpenAI itself.
	official bool
}

// open checks the config, chooses the API, and lists the features that a request
// to it can do without.
func open(p adapter.Provider, cfg Config) (*llm, error) {
	client, err := adapter.NewClient(p, adapter.Settings{
		Model: cfg.Model, BaseURL: cfg.BaseURL, APIKey: cfg.APIKey, APIKeyEnv: cfg.APIKeyEnv,
		MaxTokens: cfg.MaxTokens, ContextWindow: cfg.ContextWindow,
		HTTPClient: cfg.HTTPClient, MaxRetries: cfg.MaxRetries, StallTimeout: cfg.StallTimeout,
		ExtraBody: cfg.ExtraBody,
	})
	if err != nil {
		return nil, err
	}
	m := &llm{cfg: cfg, client: client, facts: adapter.FactsOf(cfg.Model), official: client.Official && p.Name == "openai"}
	m.cfg.APIKey = ""
	client.Optional = adapter.Sampling | adapter.OutputSchema
	switch {
	case cfg.API == "" && m.official:
		m.cfg.API = Responses
	case cfg.API == "":
		m.cfg.API = ChatCompletions
		client.Optional |= adapter.ChatTools
	case cfg.API != Responses && cfg.API != ChatCompletions:
		return nil, fmt.Errorf("%s:%s: unknown API %q: use %q or %q", p.Name, cfg.Model, cfg.API, Responses, ChatCompletions)
	}
	if m.cfg.API == ChatCompletions {
		client.Optional |= adapter.BareReplies | adapter.MaxTokensName
	}
	if m.facts.Has(adapter.NoSchema) {
		client.Refused = adapter.OutputSchema
	}
	m.info = model.Info{
		Provider:      p.Name,
		Name:          cfg.Model,
		ContextWindow: cmp.Or(cfg.ContextWindow, m.facts.Window),
		// Other servers ignore a schema, or enforce it so that no tool can be called.
		NativeOutput: m.official && !m.facts.Has(adapter.NoSchema),
	}
	return m, nil
}

func (m *llm) Info() model.Info { return m.info }

func (m *llm) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	return m.client.Generate(ctx, req, emit, m.try)
}

func (m *llm) try(ctx context.Context, p *adapter.Prompt, reply *adapter.Reply) error {
	path, request, read := "chat/completions", m.chatRequest, readChat
	if m.cfg.API == Responses || p.Refused.Has(adapter.ChatTools) {
		path, request, read = "responses", m.responsesRequest, m.readResponses
	}
	body := request(p)
	m.complete(body, p)
	resp, err := m.post(ctx, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close() //nolint:errcheck // the reply has been read or has failed
	return read(events(resp), reply)
}

// An object is a piece of a request.
type object = map[string]any

// complete adds the fields that all formats share, and the user's own.
func (m *llm) complete(body object, p *adapter.Prompt) {
	body["model"], body["stream"] = m.cfg.Model, true
	if m.cfg.Temperature != nil {
		body["temperature"] = *m.cfg.Temperature
	}
	m.client.AddExtra(body)
	if p.Refused.Has(adapter.Sampling) {
		adapter.DropSampling(body)
	}
}

func (m *llm) post(ctx context.Context, path string, body object) (*http.Response, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, adapter.Errorf(model.ErrBadRequest, "%v", err)
	}
	return m.do(ctx, http.MethodPost, path, data)
}

// do makes a request to a path that is relative to the base URL.
func (m *llm) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, m.client.URL.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if m.client.Key != "" {
		req.Header.Set("Authorization", "Bearer "+m.client.Key)
	}
	return m.client.HTTP.Do(req)
}

// callID returns an id that OpenAI accepts, which another provider's may not be.
func callID(id string) string {
	if id == "" || len(id) > 40 {
		return adapter.StandInID(id)
	}
	return id
}

// outputFormat returns the description of a request's output schema, or nil
// if the server cannot take it. Unless the server is sure to honour it, the
// schema also goes in the system prompt.
func (m *llm) outputFormat(p *adapter.Prompt) object {
	if len(p.Output) == 0 {
		return nil
	}
	shape := adapter.ShapeOf(p.Output)
	native := shape.Object && !p.Refused.Has(adapter.OutputSchema) && (m.official || len(p.Tools) == 0)
	if !native || !m.official { // Another server may ignore the field without a word.
		p.AskForOutput(p.Output)
	}
	if !native {
		return nil
	}
	return object{"name": "answer", "schema": p.Output, "strict": shape.Plain && shape.Optional == 0}
}
