// Package adapter is what the model adapters share: settings, the retry
// loop, error classification, the shape of a history, and the assembly of a
// streamed reply.
package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
)

const (
	defaultRetries = 4
	defaultStall   = 5 * time.Minute
	firstBackoff   = 500 * time.Millisecond

	// maxWait is the longest wait between attempts. A provider that asks for
	// more gets no retry: the caller is better placed to decide.
	maxWait = time.Minute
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
	Official bool // URL is on the provider's own host

	// Origin is the name on this client's opaque data. Servers that share a
	// wire format do not share signatures, so it tells hosts apart.
	Origin string

	// HTTP is for use inside [Client.Generate]. It turns a failing status or
	// a silent server into a *model.Error.
	HTTP *http.Client

	name    string // "provider:model"
	keyHint string // where the key came from, or should have
	retries int
	extra   map[string]any // as decoded from JSON, and never changed
}

// Wrap returns a client for a model that makes its own requests. Only Origin,
// Generate and Explain are of use.
func Wrap(name, origin string, maxRetries int) *Client {
	return &Client{Origin: origin, name: name, retries: cmp.Or(maxRetries, defaultRetries)}
}

// NewClient checks the settings and fills them in from the environment.
func NewClient(p Provider, s Settings) (*Client, error) {
	if s.Model == "" {
		return nil, fmt.Errorf("%s: Config.Model is empty: name a model", p.Name)
	}
	c := Wrap(p.Name+":"+s.Model, p.Name, s.MaxRetries)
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
	hc.Transport = &transport{next: hc.Transport, stall: cmp.Or(s.StallTimeout, defaultStall)}
	c.HTTP = &hc
	return c, nil
}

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
	if c.Official = strings.EqualFold(u.Hostname(), own.Hostname()); !c.Official {
		c.Origin += "@" + u.Hostname()
	}
	return nil
}

func (c *Client) setKey(p Provider, s Settings) error {
	envs := p.KeyEnvs
	if s.APIKeyEnv != "" {
		envs = []string{s.APIKeyEnv}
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
		c.keyHint = "no key was sent"
	case c.Official || s.APIKeyEnv != "":
		return c.Explain(Errorf(model.ErrAuth, "no API key: set %s", envs[0]))
	default: // Many servers need no key.
		c.keyHint = "no key was sent: set " + envs[0]
	}
	return nil
}

// Generate calls try until it succeeds or fails for good. Once a delta has
// reached emit there is no retry, because it cannot be taken back.
func (c *Client) Generate(ctx context.Context, emit func(model.Delta), try func(context.Context, *Reply) error) (model.Message, error) {
	backoff := firstBackoff
	for attempt := 0; ; attempt++ {
		reply := &Reply{origin: c.Origin, emit: emit}
		err := try(ctx, reply)
		if ctx.Err() != nil && (err != nil || reply.Stop == "") {
			return model.Message{}, fmt.Errorf("%s: %w", c.name, ctx.Err())
		}
		if err == nil && reply.Stop != "" {
			return reply.message()
		}
		if err == nil {
			err = errors.New("the reply ended before it was complete")
		}
		failure := c.Explain(err)
		wait := cmp.Or(failure.RetryAfter, backoff/2+rand.N(backoff/2))
		transient := errors.Is(failure, model.ErrRateLimit) || errors.Is(failure, model.ErrUnavailable)
		if !transient || reply.emitted || attempt >= c.retries || wait > maxWait {
			return model.Message{}, failure
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
			return model.Message{}, failure
		}
		select {
		case <-time.After(wait):
			backoff = min(2*backoff, maxWait)
		case <-ctx.Done():
			return model.Message{}, fmt.Errorf("%s: %w", c.name, ctx.Err())
		}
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
