// Package anthropic adapts Anthropic's Claude models, with signed thinking
// and automatic prompt caching.
//
// Importing it registers the provider "anthropic" with [model.Named].
package anthropic

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

func init() {
	model.Register(provider.Name, func(name string) (model.Model, error) { return New(Config{Model: name}) })
}

const (
	defaultMaxTokens  = 32_000
	minThinkingBudget = 1024

	// samplingVersion is the last version of the API that has temperature, top_p
	// and top_k. The SDK's own version refuses them for every model.
	samplingVersion = "2023-06-01"
)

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
	// by APIKeyEnv, which must then be set. If that is empty too, $ANTHROPIC_API_KEY
	// is sent, but only to Anthropic or to the server in $ANTHROPIC_BASE_URL.
	APIKey    string
	APIKeyEnv string

	// MaxTokens limits a reply, thinking included. Zero means 64,000 from
	// Claude 4.5 on, and 32,000 for any other model.
	MaxTokens int

	// Temperature is sent only if it is set. It is left out, with a warning in
	// the log, from Claude 4.7 on and while the model thinks, since they refuse it.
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

	// ReasoningEffort, such as "low" or "high", is sent only if it is set.
	// From Claude 4.6 on, it also turns on adaptive thinking.
	ReasoningEffort string

	// ThinkingBudget turns on thinking of up to so many tokens, at least 1,024,
	// for models before Claude 4.7.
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
	client.Optional = adapter.Sampling | adapter.OutputSchema
	client.Refused = adapter.PropertyNames
	facts := adapter.FactsOf(cfg.Model)
	cfg.APIKey, cfg.MaxTokens = "", cmp.Or(cfg.MaxTokens, facts.Output, defaultMaxTokens)
	m := &llm{cfg: cfg, client: client, facts: facts, info: model.Info{
		Provider:      provider.Name,
		Name:          cfg.Model,
		ContextWindow: cmp.Or(cfg.ContextWindow, facts.Window),
		NativeOutput:  facts.Has(adapter.Schema),
	}}
	budget := cfg.ThinkingBudget
	switch {
	case budget == 0:
	case facts.Has(adapter.NoBudget):
		return nil, fmt.Errorf("%s: this model takes no ThinkingBudget: set ReasoningEffort instead", m.info)
	case budget < minThinkingBudget || budget >= cfg.MaxTokens:
		return nil, fmt.Errorf("%s: ThinkingBudget is %d, but must be at least %d and below MaxTokens, %d", m.info, budget, minThinkingBudget, cfg.MaxTokens)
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
	if facts.Has(adapter.BindsThinking) {
		opts = append(opts, option.WithHeader("anthropic-beta", sdk.AnthropicBetaThinkingBindingControls2026_08_01))
	}
	m.messages = new(sdk.NewMessageService(opts...))
	return m, nil
}

// An llm is a model behind the Messages API.
type llm struct {
	// cfg has had its key removed.
	cfg      Config
	client   *adapter.Client
	messages *sdk.MessageService
	info     model.Info
	facts    adapter.Facts
}

func (m *llm) Info() model.Info { return m.info }

func (m *llm) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	return m.client.Generate(ctx, req, emit, m.try)
}

// try is the model's [adapter.Try]. Only an older version of the API takes
// sampling settings, so a request that has any asks for that version.
func (m *llm) try(ctx context.Context, p *adapter.Prompt, reply *adapter.Reply) error {
	body := m.request(p)
	var opts []option.RequestOption
	switch {
	case !adapter.HasSampling(body):
	case m.facts.Has(adapter.NoSampling), p.Refused.Has(adapter.Sampling):
		adapter.DropSampling(body)
		m.client.WarnOnce(ctx, "leaving out temperature, top_p and top_k, which this model refuses")
	case thinks(body):
		adapter.DropSampling(body)
		m.client.WarnOnce(ctx, "leaving out temperature, top_p and top_k, which this model refuses while it thinks")
	default:
		opts = append(opts, option.WithHeader("anthropic-version", samplingVersion))
		if m.client.Key != "" {
			opts = append(opts, option.WithHeader("X-Api-Key", m.client.Key))
		}
	}
	data, err := json.Marshal(body)
	if err != nil {
		return adapter.Errorf(model.ErrBadRequest, "%v", err)
	}
	stream := m.messages.NewStreaming(ctx, param.Override[sdk.MessageNewParams](json.RawMessage(data)), opts...)
	defer stream.Close() //nolint:errcheck // the reply has been read or has failed
	return read(stream, reply)
}
