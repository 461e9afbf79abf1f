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
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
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
	// by APIKeyEnv, which must then be set, or else from $OPENAI_API_KEY,
	// which only OpenAI itself requires.
	APIKey    string
	APIKeyEnv string

	// MaxTokens limits a reply. Zero leaves the limit to the server, which at
	// OpenAI is the most that the model can write.
	MaxTokens int

	// Temperature is sent only if it is set.
	Temperature *float64

	// ContextWindow is how many input tokens the model takes. Zero means the
	// known figure for one of OpenAI's models, and unknown for any other.
	ContextWindow int

	// HTTPClient makes the requests. The default is [http.DefaultClient].
	HTTPClient *http.Client

	// MaxRetries is how often a rate limit or an outage is retried. Zero
	// means 4, and a negative number means never.
	MaxRetries int

	// StallTimeout is how long the server may send nothing. The default is
	// five minutes.
	StallTimeout time.Duration

	// API is the wire format. The default is [Responses] for OpenAI itself
	// and [ChatCompletions] for any other server.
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
	return open(adapter.Provider{
		Name:    "openai",
		URL:     "https://api.openai.com/v1",
		URLEnv:  "OPENAI_BASE_URL",
		KeyEnvs: []string{"OPENAI_API_KEY"},
	}, cfg)
}

// NewOllama is like [New], but BaseURL defaults to the Ollama server at
// $OLLAMA_HOST or on this machine, and OpenAI's variables are not read.
func NewOllama(cfg Config) (model.Model, error) {
	if host := strings.TrimSpace(os.Getenv("OLLAMA_HOST")); host != "" && cfg.BaseURL == "" {
		// The variable is a URL, or a host with or without its port.
		bare := !strings.Contains(host, "://")
		if bare {
			host = "http://" + host
		}
		u, err := url.Parse(host)
		if err != nil {
			return nil, fmt.Errorf("ollama:%s: OLLAMA_HOST is neither a host nor a URL", cfg.Model)
		}
		if bare {
			u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "11434"))
		}
		cfg.BaseURL = u.String()
	}
	// Ollama's own clients take its address without the path.
	if u, err := url.Parse(cfg.BaseURL); err == nil && u.Host != "" && !strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/v1") {
		cfg.BaseURL = u.JoinPath("v1").String()
	}
	return open(adapter.Provider{Name: "ollama", URL: "http://localhost:11434/v1"}, cfg)
}

type llm struct {
	cfg      Config // without its key
	client   *adapter.Client
	info     model.Info
	official bool // the server is OpenAI itself

	padsReasoning atomic.Bool // the server has asked for reasoning in every reply
}

func open(p adapter.Provider, cfg Config) (model.Model, error) {
	client, err := adapter.NewClient(p, adapter.Settings{
		Model: cfg.Model, BaseURL: cfg.BaseURL, APIKey: cfg.APIKey, APIKeyEnv: cfg.APIKeyEnv,
		MaxTokens: cfg.MaxTokens, ContextWindow: cfg.ContextWindow,
		HTTPClient: cfg.HTTPClient, MaxRetries: cfg.MaxRetries, StallTimeout: cfg.StallTimeout,
		ExtraBody: cfg.ExtraBody,
	})
	if err != nil {
		return nil, err
	}
	m := &llm{cfg: cfg, client: client, official: client.Official && p.Name == "openai"}
	m.cfg.APIKey = ""
	switch {
	case cfg.API == "" && m.official:
		m.cfg.API = Responses
	case cfg.API == "":
		m.cfg.API = ChatCompletions
	case cfg.API != Responses && cfg.API != ChatCompletions:
		return nil, fmt.Errorf("%s:%s: unknown API %q: use %q or %q", p.Name, cfg.Model, cfg.API, Responses, ChatCompletions)
	}
	m.info = model.Info{
		Provider:      p.Name,
		Name:          cfg.Model,
		ContextWindow: cmp.Or(cfg.ContextWindow, contextWindow(cfg.Model)),
		// Other servers ignore a schema, or enforce it so that no tool can be called.
		NativeOutput: m.official && takesSchema(cfg.Model),
	}
	return m, nil
}

func (m *llm) Info() model.Info { return m.info }

// Generate learns two rules from the server, since a model's name does not tell
// whether it thinks. One that does, as at DeepSeek, cannot be made to call a
// tool, and wants reasoning even in the messages that another model wrote.
func (m *llm) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	for pad := m.padsReasoning.Load(); ; {
		reply, err := m.generate(ctx, req, pad, emit)
		switch {
		case req.RequireTool && adapter.Rejects(err, "tool_choice"):
			req.RequireTool = false
		case !pad && m.cfg.API == ChatCompletions && adapter.Rejects(err, "reasoning_content"):
			pad = true
		default:
			if pad && err == nil {
				m.padsReasoning.Store(true)
			}
			return reply, err
		}
	}
}

func (m *llm) generate(ctx context.Context, req model.Request, padReasoning bool, emit func(model.Delta)) (model.Message, error) {
	h, err := adapter.NewHistory(req, m.client.Origin)
	if err != nil {
		return model.Message{}, m.client.Explain(err)
	}
	if padReasoning {
		addReasoning(h)
	}
	path, request, read := "chat/completions", m.chatRequest, readChat
	if m.cfg.API == Responses {
		path, request, read = "responses", m.responsesRequest, m.readResponses
	}
	body, err := m.encode(request(req, h))
	if err != nil {
		return model.Message{}, m.client.Explain(adapter.Errorf(model.ErrBadRequest, "%v", err))
	}
	return m.client.Generate(ctx, emit, func(ctx context.Context, reply *adapter.Reply) error {
		post, err := http.NewRequestWithContext(ctx, http.MethodPost, m.client.URL.JoinPath(path).String(), bytes.NewReader(body))
		if err != nil {
			return err
		}
		post.Header.Set("Content-Type", "application/json")
		if m.client.Key != "" {
			post.Header.Set("Authorization", "Bearer "+m.client.Key)
		}
		resp, err := m.client.HTTP.Do(post)
		if err != nil {
			return err
		}
		defer resp.Body.Close() //nolint:errcheck // the reply has been read or has failed
		return read(events(resp), reply)
	})
}

// An object is a piece of a request.
type object = map[string]any

// encode adds the fields that both formats share, and the user's own.
func (m *llm) encode(body object) ([]byte, error) {
	body["model"], body["stream"] = m.cfg.Model, true
	if m.cfg.Temperature != nil {
		body["temperature"] = *m.cfg.Temperature
	}
	m.client.AddExtra(body)
	return json.Marshal(body)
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
func (m *llm) outputFormat(req model.Request, h *adapter.History) object {
	if len(req.Output) == 0 {
		return nil
	}
	shape := adapter.ShapeOf(req.Output)
	native := shape.Object && takesSchema(m.cfg.Model) && (m.official || len(req.Tools) == 0)
	if !native || !m.official { // Another server may ignore the field without a word.
		h.AskForOutput(req.Output)
	}
	if !native {
		return nil
	}
	return object{"name": "answer", "schema": req.Output, "strict": shape.Plain && shape.Optional == 0}
}
