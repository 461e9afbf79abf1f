package mcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const sessionHeader = "Mcp-Session-Id"

// httpTransport returns the SDK's transport for a server with a URL.
func httpTransport(s Server) (*sdk.StreamableClientTransport, error) {
	u, err := url.Parse(s.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The parser's error would quote the URL, which may hold a secret.
		return nil, errors.New("its URL must be a valid one that starts with http:// or https://")
	}
	next := s.Transport
	if next == nil {
		next = http.DefaultTransport
	}
	return &sdk.StreamableClientTransport{
		Endpoint:   s.URL,
		HTTPClient: &http.Client{Transport: &roundTripper{origin: u, headers: s.Headers, next: next}},
		// The client acts on no notification.
		DisableStandaloneSSE: true,
		// By default, resuming a broken reply takes half a minute to give up.
		MaxRetries: 2,
	}, nil
}

// A roundTripper adds the server's headers to requests, lets none leave the
// origin that they are meant for, and records what becomes of calls.
type roundTripper struct {
	origin  *url.URL
	headers map[string]string
	next    http.RoundTripper
}

func (rt *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != rt.origin.Scheme || req.URL.Host != rt.origin.Host {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("refusing a redirect to %s://%s: if you trust it, make it the server's URL", req.URL.Scheme, req.URL.Host)
	}
	req = req.Clone(req.Context())
	for name, v := range rt.headers {
		req.Header.Set(name, v)
	}
	resp, err := rt.next.RoundTrip(req)
	if d, ok := req.Context().Value(deliveryKey{}).(*delivery); ok {
		d.record(req, resp, err)
	}
	if err != nil {
		return nil, err
	}
	resp.Body = &numberMarker{ReadCloser: resp.Body}
	resp.ContentLength = -1
	return resp, nil
}

// A delivery records what became of the HTTP requests of one call, which the
// SDK's errors do not tell.
type delivery struct {
	call context.Context

	// wrote is set once any request has been written to a connection.
	wrote atomic.Bool
	// mayHaveRun is set unless every request was turned away or never sent.
	mayHaveRun atomic.Bool
	// refusal is the last status that turned a request away, or 0.
	refusal atomic.Int64

	// cancelSent is closed once the server has been told of a cancellation.
	cancelSent chan struct{}
	cancelOnce sync.Once
}

type deliveryKey struct{}

// traceDelivery returns a context for a call, and the record of its requests.
func traceDelivery(call context.Context) (context.Context, *delivery) {
	d := &delivery{call: call, cancelSent: make(chan struct{})}
	trace := &httptrace.ClientTrace{WroteHeaders: func() { d.wrote.Store(true) }}
	return context.WithValue(httptrace.WithClientTrace(call, trace), deliveryKey{}, d), d
}

// record notes the outcome of one request.
func (d *delivery) record(req *http.Request, resp *http.Response, err error) {
	// The notice of a cancellation is the one request that outlives its call.
	if d.call.Err() != nil && req.Context().Err() == nil {
		d.cancelOnce.Do(func() { close(d.cancelSent) })
	}
	switch {
	case err != nil:
		// A user's transport may have dialled again after sending the request.
		op, ok := errors.AsType[*net.OpError](err)
		if !ok || op.Op != "dial" || d.wrote.Load() {
			d.mayHaveRun.Store(true)
		}
	case resp.StatusCode == http.StatusTemporaryRedirect, resp.StatusCode == http.StatusPermanentRedirect:
		// The same request goes on to the new address, unless that is refused.
		d.refusal.Store(int64(resp.StatusCode))
	case resp.StatusCode/100 == 4:
		d.refusal.Store(int64(resp.StatusCode))
	default:
		d.mayHaveRun.Store(true)
	}
}
