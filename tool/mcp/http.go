package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func httpTransport(s Server) (sdk.Transport, error) {
	u, err := url.Parse(s.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("its URL must be a valid one that starts with http:// or https://") // err would quote it
	}
	next := s.Transport
	if next == nil {
		next = http.DefaultTransport
	}
	return &sdk.StreamableClientTransport{
		Endpoint:             s.URL,
		HTTPClient:           &http.Client{Transport: &withHeaders{origin: u, headers: s.Headers, next: next}},
		DisableStandaloneSSE: true, // we act on no notification
		MaxRetries:           2,    // of resuming a broken reply; the default takes half a minute to give up
	}, nil
}

// withHeaders adds headers to requests, and lets none leave the origin that
// they are meant for.
type withHeaders struct {
	origin  *url.URL
	headers map[string]string
	next    http.RoundTripper
}

func (w *withHeaders) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != w.origin.Scheme || req.URL.Host != w.origin.Host {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("refusing a redirect to %s://%s: if you trust it, make it the server's URL", req.URL.Scheme, req.URL.Host)
	}
	req = req.Clone(req.Context())
	for name, v := range w.headers {
		req.Header.Set(name, v)
	}
	resp, err := w.next.RoundTrip(req)
	if n, ok := req.Context().Value(noticeKey{}).(notice); ok && n.call.Err() != nil && req.Context().Err() == nil {
		n.sent()
	}
	if err != nil {
		return nil, err
	}
	// This means that the session is lost. If the body says so too, the SDK
	// takes it for one call's error, and goes on using the session.
	if resp.StatusCode == http.StatusNotFound && req.Header.Get("Mcp-Session-Id") != "" {
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	}
	resp.Body, resp.ContentLength = &numberMarker{ReadCloser: resp.Body}, -1
	return resp, nil
}

type noticeKey struct{}

type notice struct {
	call context.Context
	sent func()
}

// watchCancelNotice returns a context for a call, and a channel that is closed
// once the server has been told of the call's cancellation. The SDK tells it in
// the background and drops the notice on Close, which would leave the server
// working. The notice is the one request that has the call's values but outlives it.
func watchCancelNotice(call context.Context) (context.Context, <-chan struct{}) {
	sent := make(chan struct{})
	return context.WithValue(call, noticeKey{}, notice{call, sync.OnceFunc(func() { close(sent) })}), sent
}
