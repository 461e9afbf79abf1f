package mcp

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestHeadersAreSentAndKeptOutOfErrors(t *testing.T) {
	next := handlerFor(newServer(io.Discard), nil)
	ts := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch auth := r.Header.Get("Authorization"); auth {
		case "Bearer secret-header":
			next.ServeHTTP(w, r)
		case "Bearer secret-hang-up":
			panic(http.ErrAbortHandler)
		default:
			http.Error(w, "bad key "+auth, http.StatusUnauthorized)
		}
	}))
	server := func(key string) Server {
		return Server{
			URL:     strings.Replace(ts.URL, "//", "//secret-user:secret-password@", 1) + "/secret-path/mcp?key=secret-query",
			Headers: map[string]string{"Authorization": "Bearer " + key},
		}
	}
	_, err := Connect(t.Context(), map[string]Server{"a": server("secret-wrong"), "b": server("secret-hang-up"), "c": server("secret-two\nlines")})
	wantError(t, err, "Unauthorized", "EOF", "invalid header")
	said := err.Error()

	c := connect(t, server("secret-header"))
	_, err = run(t.Context(), c, "reject", `{"quoted":"secret-header secret-query"}`)
	wantError(t, err, "rejected")
	said += err.Error() + mustRun(t, c, "reply", `{"isError":true,"content":[{"type":"text","text":"secret-header"}]}`)
	if strings.Contains(said, "secret") {
		t.Errorf("a secret is in:\n%s", said)
	}
}

func TestRedirects(t *testing.T) {
	other := listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	mux := http.NewServeMux()
	mux.Handle("/mcp", handlerFor(newServer(io.Discard), nil))
	mux.Handle("/near", http.RedirectHandler("/mcp", http.StatusTemporaryRedirect))
	mux.Handle("/far", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	ts := listen(t, mux)

	mustRun(t, connect(t, Server{URL: ts.URL + "/near"}), "echo", "")
	_, err := Connect(t.Context(), map[string]Server{"shop": {URL: ts.URL + "/far"}})
	wantError(t, err, "refusing a redirect to "+other.URL)
}

func TestConnectionBreaksMidCall(t *testing.T) {
	log := make(lines, 100)
	ts := listen(t, handlerFor(newServer(log), &sdk.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true}))
	c := connect(t, Server{URL: ts.URL})
	done := begin(t.Context(), c, "wait", "")
	log.await("waiting")
	ts.CloseClientConnections()
	wantError(t, <-done, "may or may not have taken effect")
	mustRun(t, c, "echo", "")
	if <-log; len(log) > 0 {
		t.Errorf("the call was sent again: %s", <-log)
	}
}

func TestServerForgetsTheSession(t *testing.T) {
	var current atomic.Value
	first := newServer(io.Discard)
	current.Store(handlerFor(first, nil))
	ts := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().(http.Handler).ServeHTTP(w, r) }))
	c := connect(t, Server{URL: ts.URL})

	current.Store(handlerFor(newServer(io.Discard), nil))
	for s := range first.Sessions() {
		_ = s.Close()
	}
	_, err := run(t.Context(), c, "echo", "")
	wantError(t, err, "session not found")
	mustRun(t, c, "echo", "")
}

// Some servers explain the 404 for a lost session with a JSON-RPC error.
func TestServerForgetsTheSessionAndSaysSo(t *testing.T) {
	var latest, forgotten atomic.Value
	server := newServer(io.Discard)
	next := handlerFor(server, nil)
	c := connect(t, Server{URL: listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get("Mcp-Session-Id")
		if latest.Store(id); r.Method == http.MethodPost && id == forgotten.Load() {
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"Session not found"}}`)
			return
		}
		next.ServeHTTP(w, r)
	})).URL})
	forgotten.Store(latest.Load())
	for s := range server.Sessions() {
		_ = s.Close()
	}
	_, err := run(t.Context(), c, "echo", "")
	wantError(t, err, "not found")
	mustRun(t, c, "echo", "")
}

// A gateway that gives up says nothing of what the server behind it did.
func TestGatewayTimesOut(t *testing.T) {
	var slow atomic.Bool
	next := handlerFor(newServer(io.Discard), nil)
	c := connect(t, Server{URL: listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slow.Swap(false) {
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		next.ServeHTTP(w, r)
	})).URL})
	slow.Store(true)
	_, err := run(t.Context(), c, "echo", "")
	wantError(t, err, "Gateway Timeout", "may or may not have taken effect")
	mustRun(t, c, "echo", "")
}

// A schema may ask for an argument to be repeated as a header, and the server
// refuses a call without it.
func TestArgumentHeadersOutliveTheFirstSession(t *testing.T) {
	s := newServer(io.Discard)
	add(s, &sdk.Tool{Name: "stock", InputSchema: json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)},
		func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) { return text("plenty") })
	var broken atomic.Bool
	next := handlerFor(s, &sdk.StreamableHTTPOptions{Stateless: true})
	c := connect(t, Server{URL: listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Swap(false) {
			http.Error(w, "the key is being rotated", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})).URL})
	mustRun(t, c, "stock", `{"region":"eu"}`)
	broken.Store(true)
	_, err := run(t.Context(), c, "echo", "")
	wantError(t, err, "Unauthorized")
	mustRun(t, c, "stock", `{"region":"eu"}`)
}
