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

	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// An Endpoint is a graph on a server.
type Endpoint struct {
	// URL is the server's, such as "http://127.0.0.1:2024".
	URL string

	// Graph is the graph's name there. The default is "agent".
	Graph string

	// Token, if set, is sent as a bearer token.
	Token string

	// Headers are sent too, as for a proxy or the server's own Authorize. They
	// do not follow a redirect to another host.
	Headers map[string]string

	// HTTPClient makes the requests. The default is [http.DefaultClient].
	HTTPClient *http.Client

	// Patience is how long a caller waits out an outage of the server, or of a
	// model there. After that its run stops with an error for which
	// [graph.IsOutage] holds. A caller also waits this long in place for a
	// served graph's time or signal, and then sleeps. The default is one minute.
	Patience time.Duration
}

// A client makes requests of one endpoint. They can all be repeated safely.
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
	e.Graph = cmp.Or(e.Graph, "agent")
	e.Patience = cmp.Or(e.Patience, time.Minute)
	e.HTTPClient = cmp.Or(e.HTTPClient, http.DefaultClient)
	e.Headers = maps.Clone(e.Headers)
	return &client{e, base}, nil
}

// maxDetail bounds the text that an error takes from the server.
const maxDetail = 8 << 10

// requestTimeout is how a connection that has gone silent is noticed.
const requestTimeout = time.Minute

// do makes a request, and repeats it through an outage for as long as the
// endpoint's patience lasts. Body and out may be nil.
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
			return classify(fmt.Errorf("graph %q at %s: %w", c.Graph, c.base.Host, err))
		}
		if err := backoff.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// try makes a request once.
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
	web := *c.HTTPClient
	web.CheckRedirect = c.checkRedirect
	res, err := web.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	switch {
	case res.StatusCode >= http.StatusBadRequest:
		var p wire.Problem
		_ = json.NewDecoder(io.LimitReader(res.Body, 64<<10)).Decode(&p) // A proxy's page has no detail.
		if c.Token != "" {
			p.Detail = strings.ReplaceAll(p.Detail, c.Token, "[token]") // A refusal may quote it.
		}
		return &statusError{res.StatusCode, text.Truncate(p.Detail, maxDetail)}
	case res.StatusCode >= http.StatusMultipleChoices:
		return &statusError{res.StatusCode, "use the URL that it redirects to"}
	case out == nil:
		_, _ = io.Copy(io.Discard, res.Body) // The status was the answer.
		return nil
	}
	return json.NewDecoder(res.Body).Decode(out)
}

const maxRedirects = 10

// checkRedirect keeps the endpoint's secrets from other hosts. It refuses a
// redirect that would make the request a GET, whose success would pass for its own.
func (c *client) checkRedirect(req *http.Request, via []*http.Request) error {
	if req.Method != via[0].Method || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	if !strings.EqualFold(req.URL.Hostname(), c.base.Hostname()) {
		for name := range c.Headers {
			req.Header.Del(name)
		}
	}
	if c.HTTPClient.CheckRedirect == nil {
		return nil
	}
	return c.HTTPClient.CheckRedirect(req, via)
}

// derive returns the UUID that the parts stand for. Deriving the ids of threads
// and runs is what keeps a restart from starting them twice.
func derive(parts ...string) string { return tasks.DeriveID(parts...) }
