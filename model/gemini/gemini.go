// Package gemini adapts Google's Gemini models, with their thought
// signatures, through the Gemini API. It does not reach Vertex AI.
//
// Importing it registers the provider "google_genai" with [model.Named].
package gemini

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"google.golang.org/genai"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

func init() {
	model.Register(provider.Name, func(name string) (model.Model, error) { return New(Config{Model: name}) })
}

const apiVersion = "v1beta"

var provider = adapter.Provider{
	Name:    "google_genai",
	URL:     "https://generativelanguage.googleapis.com",
	URLEnv:  "GOOGLE_GEMINI_BASE_URL",
	KeyEnvs: []string{"GOOGLE_API_KEY", "GEMINI_API_KEY"},
}

// Config describes a model. Only Model is required.
type Config struct {
	// Model is the provider's name for the model.
	Model string

	// BaseURL is the root of the API, with or without /v1beta. The default is
	// $GOOGLE_GEMINI_BASE_URL, or else Google itself.
	BaseURL string

	// APIKey is the key. If it is empty, it is read from the variable named
	// by APIKeyEnv, which must then be set. If that is empty too,
	// $GOOGLE_API_KEY or $GEMINI_API_KEY is sent, but only to Google or to the
	// server in $GOOGLE_GEMINI_BASE_URL.
	APIKey    string
	APIKeyEnv string

	// MaxTokens limits a reply, thinking included. Zero means the most that
	// the model can write.
	MaxTokens int

	// Temperature is sent only if it is set.
	Temperature *float64

	// ContextWindow is how many input tokens the model takes. Zero means the
	// known figure for a Gemini model, and unknown for any other.
	ContextWindow int

	// HTTPClient makes the requests. The default is [http.DefaultClient].
	HTTPClient *http.Client

	// MaxRetries is how often a rate limit, an outage or an empty reply is
	// retried. Zero means 4, and a negative number means never.
	MaxRetries int

	// StallTimeout is how long the model may write nothing. The default is
	// five minutes.
	StallTimeout time.Duration

	// ReasoningEffort, such as "low" or "high", is the thinking level of
	// Gemini 3 and later. It is sent only if it is set.
	ReasoningEffort string

	// ExtraBody holds more fields for each request, such as "safetySettings".
	// An object is merged with one of the same name, nil removes a field, and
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
	client.HTTP.Transport = tapTransport{client.HTTP.Transport}
	sdk, err := genai.NewClient(context.Background(), &genai.ClientConfig{
		APIKey:      cmp.Or(client.Key, "none"), // The SDK insists on one.
		Backend:     genai.BackendGeminiAPI,
		HTTPClient:  client.HTTP,
		HTTPOptions: genai.HTTPOptions{BaseURL: client.Root(apiVersion), APIVersion: apiVersion},
	})
	if err != nil {
		return nil, client.Explain(err)
	}
	cfg.APIKey = ""
	client.Optional = adapter.OutputSchema
	facts := adapter.FactsOf(cfg.Model)
	return &llm{cfg: cfg, client: client, models: sdk.Models, facts: facts, info: model.Info{
		Provider:      provider.Name,
		Name:          cfg.Model,
		ContextWindow: cmp.Or(cfg.ContextWindow, facts.Window),
		NativeOutput:  facts.Has(adapter.Schema),
	}}, nil
}

// An llm is a model behind the Gemini API.
type llm struct {
	// cfg has had its key removed.
	cfg    Config
	client *adapter.Client
	models *genai.Models
	info   model.Info
	facts  adapter.Facts
}

func (m *llm) Info() model.Info { return m.info }

func (m *llm) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	return m.client.Generate(ctx, req, emit, m.try)
}

func (m *llm) try(ctx context.Context, p *adapter.Prompt, reply *adapter.Reply) error {
	config, err := m.request(p)
	if err != nil {
		return err
	}
	t := new(tap)
	stream := m.models.GenerateContentStream(context.WithValue(ctx, tapKey{}, t), m.cfg.Model, nil, config)
	err = t.read(stream, reply)
	return cmp.Or(t.err, err)
}
