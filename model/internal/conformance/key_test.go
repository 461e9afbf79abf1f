package conformance

import (
	"net/http"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/anthropic"
	"github.com/deepgraph-go/deepgraph/model/gemini"
	"github.com/deepgraph-go/deepgraph/model/internal/wiretest"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

// Every request here ends in the test's own transport.
func TestAKeyGoesOnlyWhereItBelongs(t *testing.T) {
	const other = "https://llm.invalid"
	for _, p := range []struct {
		host, keyEnv, urlEnv string
		open                 func(url, keyEnv string, client *http.Client) (model.Model, error)
	}{
		{"api.openai.com", "OPENAI_API_KEY", "OPENAI_BASE_URL", func(url, keyEnv string, client *http.Client) (model.Model, error) {
			return openai.New(openai.Config{Model: "m", BaseURL: url, APIKeyEnv: keyEnv, HTTPClient: client, MaxRetries: -1})
		}},
		{"api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", func(url, keyEnv string, client *http.Client) (model.Model, error) {
			return anthropic.New(anthropic.Config{Model: "m", BaseURL: url, APIKeyEnv: keyEnv, HTTPClient: client, MaxRetries: -1})
		}},
		{"generativelanguage.googleapis.com", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", func(url, keyEnv string, client *http.Client) (model.Model, error) {
			return gemini.New(gemini.Config{Model: "m", BaseURL: url, APIKeyEnv: keyEnv, HTTPClient: client, MaxRetries: -1})
		}},
	} {
		for _, tt := range []struct {
			url, envURL, keyEnv string
			sent                bool
		}{
			{sent: true},
			{url: "https://eu." + p.host, sent: true},
			{envURL: other, sent: true},
			{url: other + "/v1", envURL: other, sent: true},
			{url: other, keyEnv: p.keyEnv, sent: true},
			{url: other},
			{url: "http://" + p.host},
			{url: "https://" + p.host + ".invalid"},
			{url: other + ":8443", envURL: other},
		} {
			wiretest.ClearEnv(t)
			t.Setenv(p.keyEnv, key)
			t.Setenv(p.urlEnv, tt.envURL)
			srv := new(wiretest.Server)
			m, err := p.open(tt.url, tt.keyEnv, srv.Client())
			if err != nil {
				t.Fatal(err)
			}
			_, _ = m.Generate(t.Context(), hi, nil) // Only the request matters.
			if sent := strings.Contains(encode(srv.Request.Header)+srv.Request.URL.String(), key); sent != tt.sent {
				t.Errorf("%s with %+v: whether the key was sent is %v", p.keyEnv, tt, sent)
			}
		}
	}
}
