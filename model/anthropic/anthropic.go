// Package anthropic adapts Anthropic's Claude models, with signed thinking
// and automatic prompt caching.
//
// Importing it registers the provider "anthropic" with [model.Named].
package anthropic

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

func init() {
	model.Register(provider.Name, func(name string) (model.Model, error) { return New(Config{Model: name}) })
}

var provider = adapter.Provider{
	Name:    "anthropic",
	URL:     "https://api.anthropic.com",
	URLEnv:  "ANTHROPIC_BASE_URL",
	KeyEnvs: []string{"ANTHROPIC_API_KEY"},
}

// Config describes a model. Only Model is required.
type Config struct {
	// Model is the provider's name for the model.
	Model string

	// BaseURL is the root of the API, with or without /v1. The default is
	// $ANTHROPIC_BASE_URL, or else Anthropic itself.
	BaseURL string

	// APIKey is the key. If it is empty, it is read from the variable named
	// by APIKeyEnv, which must then be set, or else from $ANTHROPIC_API_KEY,
	// which only Anthropic itself requires.
	APIKey    string
	APIKeyEnv string

	// MaxTokens limits a reply, thinking included. Zero means 64,000 from
	// Claude 4.5 on, and 32,000 for any other model.
	MaxTokens int

	// Temperature is sent only if it is set. The newest models refuse it.
	Temperature *float64

	// ContextWindow is how many input tokens the model takes. Zero means the
	// known figure for a Claude model, and unknown for any other.
	ContextWindow int

	// HTTPClient makes the requests. The default is [http.DefaultClient].
	HTTPClient *http.Client

	// MaxRetries is how often a rate limit or an outage is retried. Zero
	// means 4, and a negative number means never.
	MaxRetries int

	// StallTimeout is how long the server may send nothing. The default is
	// five minutes.
	StallTimeout time.Duration

	// ReasoningEffort, such as "low" or "high", is sent only if it is set.
	// From Claude 4.6 on, it also turns on adaptive thinking.
	ReasoningEffort string

	// ThinkingBudget turns on thinking of up to so many tokens, for models
	// that have no adaptive thinking.
	ThinkingBudget int

	// ExtraBody holds more fields for each request, such as "top_k". An
	// object is merged with one of the same name, nil removes a field, and
	// any other value replaces it.
	ExtraBody map[string]any
}

// New returns a model. It makes no request.
func New(cfg Config) (model.Model, error) {
	client, err := adapter.NewClient(provider, adapter.Settings{
		Model: cfg.Model, BaseURL: cfg.BaseURL, APIKey: cfg.APIKey, APIKeyEnv: cfg.APIKeyEnv,
		MaxTokens: cfg.MaxTokens, ContextWindow: cfg.ContextWindow,
		HTTPClient: cfg.HTTPClient, MaxRetries: cfg.MaxRetries, StallTimeout: cfg.StallTimeout,
		ExtraBody: cfg.ExtraBody,
	})
	if err != nil {
		return nil, err
	}
	v := versionOf(cfg.Model)
	cfg.APIKey, cfg.MaxTokens = "", cmp.Or(cfg.MaxTokens, v.maxTokens())
	m := &llm{cfg: cfg, client: client, version: v, info: model.Info{
		Provider:      provider.Name,
		Name:          cfg.Model,
		ContextWindow: cmp.Or(cfg.ContextWindow, v.contextWindow()),
		NativeOutput:  v.takesSchema(),
	}}
	if cfg.ThinkingBudget < 0 || cfg.ThinkingBudget >= cfg.MaxTokens {
		return nil, fmt.Errorf("%s: ThinkingBudget is %d, but must be from 0 to below MaxTokens, %d", m.info, cfg.ThinkingBudget, cfg.MaxTokens)
	}
	// The service alone, unlike the SDK's client, reads no credentials from the
	// environment or from files.
	opts := []option.RequestOption{
		option.WithBaseURL(client.Root("v1")),
		option.WithHTTPClient(client.HTTP),
		option.WithMaxRetries(0),
		option.WithoutOpenTelemetry(),
	}
	if client.Key != "" {
		opts = append(opts, option.WithAPIKey(client.Key))
		if !client.Official { // The SDK sends a bearer token, but gateways may know only the older header.
			opts = append(opts, option.WithHeader("X-Api-Key", client.Key))
		}
	}
	if v.bindsThinking() {
		opts = append(opts, option.WithHeader("anthropic-beta", sdk.AnthropicBetaThinkingBindingControls2026_08_01))
	}
	m.messages = new(sdk.NewMessageService(opts...))
	return m, nil
}

type llm struct {
	cfg      Config // without its key
	client   *adapter.Client
	messages *sdk.MessageService
	info     model.Info
	version  version
}

func (m *llm) Info() model.Info { return m.info }

func (m *llm) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	params, err := m.params(req)
	if err != nil {
		return model.Message{}, m.client.Explain(err)
	}
	message, err := m.client.Generate(ctx, emit, func(ctx context.Context, reply *adapter.Reply) error {
		stream := m.messages.NewStreaming(ctx, params)
		defer stream.Close() //nolint:errcheck // the reply has been read or has failed
		return read(stream, reply)
	})
	if req.RequireTool && adapter.Rejects(err, "tool_choice") { // It thinks, though its name does not say so.
		req.RequireTool = false
		return m.Generate(ctx, req, emit)
	}
	return message, err
}
