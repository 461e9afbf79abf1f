package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// An Endpoint is a graph on a server.
type Endpoint struct {
	URL   string // the server's, such as "http://127.0.0.1:2024"
	Graph string // its name there; the default is "agent"

	// Token, if set, is sent as a bearer token.
	Token string

	// Headers are sent too, as for a proxy or the server's own Authorize.
	Headers map[string]string

	// HTTPClient makes the requests. The default is [http.DefaultClient].
	HTTPClient *http.Client

	// Patience is how long a request is repeated for while the server is
	// unreachable or overloaded. The default is one minute.
	Patience time.Duration
}

// A client's requests can all be repeated safely.
type client struct {
	Endpoint
	base *url.URL
}

func newClient(e Endpoint) (*client, error) {
	base, err := url.Parse(e.URL)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" {
		return nil, errors.New(`the URL of a remote graph must be like "http://host:port"`)
	}
	if !wire.ValidToken(e.Token) {
		return nil, errors.New("the token of a remote graph must be printable ASCII without spaces or line breaks")
	}
	e.Graph, e.HTTPClient, e.Patience = cmp.Or(e.Graph, "agent"), cmp.Or(e.HTTPClient, http.DefaultClient), cmp.Or(e.Patience, time.Minute)
	e.Headers = maps.Clone(e.Headers)
	return &client{e, base}, nil
}

// A refusal is a response with an error status.
type refusal struct {
	status int
	detail string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%d %s: %s", r.status, http.StatusText(r.status), r.detail)
}

// refused returns the status that a request was refused with, or 0 if it failed
// in a way that says nothing of whether the server acted on it.
func refused(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok && r.status < http.StatusInternalServerError && r.status != http.StatusTooManyRequests {
		return r.status
	}
	return 0
}

// requestTimeout is how a connection that has gone silent is noticed.
const requestTimeout = time.Minute

// do sends body, if it is not nil, and decodes the response into out likewise.
func (c *client) do(ctx context.Context, method, path string, body []byte, out any) error {
	var giveUp time.Time
	retry := backoff.Policy{Initial: 50 * time.Millisecond, Max: 5 * time.Second}
	for failures := 1; ; failures++ {
		err := c.try(ctx, method, path, body, out)
		if err == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(c.Patience)
		}
		wait := retry.Delay(failures)
		if refused(err) != 0 || time.Until(giveUp) < wait {
			return fmt.Errorf("graph %q at %s: %w", c.Graph, c.base.Host, err)
		}
		if err := backoff.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (c *client) try(ctx context.Context, method, path string, body []byte, out any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for name, value := range c.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	res, err := c.HTTPClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	switch {
	case res.Request != nil && res.Request.Method != method && res.Request.Response != nil:
		// The redirect made it a GET, whose success would pass for the request's.
		return &refusal{res.Request.Response.StatusCode, "use the URL that it redirects to"}
	case res.StatusCode >= http.StatusMultipleChoices:
		var p wire.Problem
		_ = json.NewDecoder(io.LimitReader(res.Body, 64<<10)).Decode(&p) // a proxy's page has no detail
		return &refusal{res.StatusCode, cmp.Or(p.Detail, "no reason given")}
	case out == nil:
		_, _ = io.Copy(io.Discard, res.Body) // the status was the answer
		return nil
	}
	return json.NewDecoder(res.Body).Decode(out)
}

// derive returns the UUID that the parts stand for. Deriving the ids of threads
// and runs is what keeps a restart from starting them twice.
func derive(parts ...string) string {
	return uuid.NewSHA1(uuid.Nil, []byte(strings.Join(parts, "\x00"))).String()
}
