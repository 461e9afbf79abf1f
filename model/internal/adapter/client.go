// Package adapter is what the model adapters share: settings, facts about
// models, the reshaping of a request, the retry loop, the classification of
// errors, and the assembly of a streamed reply.
package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
)

const (
	defaultRetries = 4
	defaultStall   = 5 * time.Minute
)

// A Provider is a service and the variables that configure it.
type Provider struct {
	Name    string
	URL     string
	URLEnv  string
	KeyEnvs []string // in order of preference; empty if no key is needed
}

// Settings are the fields that every adapter's Config has.
type Settings struct {
	Model         string
	BaseURL       string
	APIKey        string
	APIKeyEnv     string
	MaxTokens     int
	ContextWindow int
	HTTPClient    *http.Client
	MaxRetries    int
	StallTimeout  time.Duration
	ExtraBody     map[string]any
}

// A Client reaches one model.
type Client struct {
	URL      *url.URL
	Key      string
	Official bool // URL is on one of the provider's own hosts

	// Origin is the name on this client's opaque data. Servers that share a
	// wire format do not share signatures, so it tells hosts apart.
	Origin string

	// HTTP turns a failing status into a *model.Error.
	HTTP *http.Client

	// Optional is the features that this adapter can do without, besides those
	// that all can. Refused is those that the model is known to refuse. Both
	// are set before the first request.
	Optional, Refused Feature

	name    string // "provider:model"
	keyHint string // where the key came from, or should have
	retries int
	stall   time.Duration
	// extra is ExtraBody as decoded from JSON. It never changes.
	extra  map[string]any
	images imageCache
	warned sync.Map // the messages that have been logged

	mu sync.Mutex
	// learned is what the server's refusals have shown that it cannot take.
	learned shape
}

// Wrap returns a client for a model that makes its own requests, so it has no
// URL, Key or HTTP.
func Wrap(name, origin string, maxRetries int, stall time.Duration) *Client {
	return &Client{Origin: origin, name: name, retries: cmp.Or(maxRetries, defaultRetries), stall: cmp.Or(stall, defaultStall)}
}

// NewClient checks the settings and fills them in from the environment.
func NewClient(p Provider, s Settings) (*Client, error) {
	if s.Model == "" {
		return nil, fmt.Errorf("%s: Config.Model is empty: name a model", p.Name)
	}
	c := Wrap(p.Name+":"+s.Model, p.Name, s.MaxRetries, s.StallTimeout)
	if s.MaxTokens < 0 || s.ContextWindow < 0 || s.StallTimeout < 0 {
		return nil, fmt.Errorf("%s: MaxTokens, ContextWindow and StallTimeout cannot be negative", c.name)
	}
	if err := c.setURL(p, s); err != nil {
		return nil, err
	}
	if err := c.setKey(p, s); err != nil {
		return nil, err
	}
	// The round trip checks the fields, and copies them.
	extra, err := json.Marshal(s.ExtraBody)
	if err == nil {
		c.extra, err = DecodeObject(extra)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: ExtraBody: %w", c.name, err)
	}
	hc := *cmp.Or(s.HTTPClient, http.DefaultClient)
	hc.Transport = &transport{next: hc.Transport}
	c.HTTP = &hc
	return c, nil
}

// setURL takes the base URL from the settings, the environment or the provider,
// in that order, and notes whether it is one of the provider's own hosts.
func (c *Client) setURL(p Provider, s Settings) error {
	base, source := s.BaseURL, "the base URL"
	if base == "" {
		base, source = cmp.Or(os.Getenv(p.URLEnv), p.URL), p.URLEnv
	}
	u, err := url.Parse(strings.TrimSpace(base))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The value is not quoted, since it may hold a password.
		return fmt.Errorf("%s: %s is not an http or https URL such as %s", c.name, source, p.URL)
	}
	c.URL = u
	own, err := url.Parse(p.URL)
	if err != nil {
		return err
	}
	// Regional hosts, such as eu.api.openai.com, are below the main one.
	c.Official = u.Scheme == own.Scheme && strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+own.Hostname())
	if !c.Official {
		c.Origin += "@" + u.Hostname()
	}
	return nil
}

// trusted reports whether the provider's own key may go to the client's URL: it
// is the provider's, or on the server that the provider's own variable names.
func (c *Client) trusted(p Provider) bool {
	named, err := url.Parse(strings.TrimSpace(os.Getenv(p.URLEnv)))
	return c.Official || err == nil && named.Scheme == c.URL.Scheme && strings.EqualFold(named.Host, c.URL.Host)
}

// setKey finds the key. It reads the provider's own variables only for a trusted
// URL, and demands a key only for the provider itself or a variable that is named.
func (c *Client) setKey(p Provider, s Settings) error {
	var envs []string
	switch {
	case s.APIKeyEnv != "":
		envs = []string{s.APIKeyEnv}
	case c.trusted(p):
		envs = p.KeyEnvs
	}
	key, source := strings.TrimSpace(s.APIKey), "Config.APIKey"
	for _, env := range envs {
		if key == "" {
			key, source = strings.TrimSpace(os.Getenv(env)), env
		}
	}
	switch {
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return c.Explain(Errorf(model.ErrAuth, "the key in %s holds a character that is not printable ASCII", source))
	case key != "":
		c.Key, c.keyHint = key, "the key came from "+source
	case len(envs) == 0:
		c.keyHint = "no key was sent: name its variable in APIKeyEnv, or in an agent file's api_key_env"
	case c.Official || s.APIKeyEnv != "":
		return c.Explain(Errorf(model.ErrAuth, "no API key: set %s", envs[0]))
	default: // Many servers need no key.
		c.keyHint = "no key was sent: set " + envs[0]
	}
	return nil
}

// WarnOnce logs a change to a request, unless an earlier request had it too.
func (c *Client) WarnOnce(ctx context.Context, message string) {
	_, again := c.warned.LoadOrStore(message, true)
	if !again {
		slog.WarnContext(ctx, message, "model", c.name)
	}
}

// Explain returns err as an error that names the model and holds no key.
// An error of no known kind counts as a failure to reach the model.
func (c *Client) Explain(err error) *model.Error {
	e := Typed(err)
	e.Model = c.name
	// A shorter key is a placeholder, and hiding it would garble the message.
	if len(c.Key) > 3 {
		e.Message = strings.ReplaceAll(e.Message, c.Key, "[key]")
	}
	e.Message = OneLine(e.Message)
	if errors.Is(e, model.ErrAuth) && c.keyHint != "" {
		e.Message = strings.TrimSpace(e.Message + " (" + c.keyHint + ")")
	}
	return e
}

// Root returns the base URL for an SDK that adds the API's version itself.
func (c *Client) Root(version string) string {
	u := *c.URL
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/"+version) + "/"
	return u.String()
}
