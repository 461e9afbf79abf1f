package mcp

import (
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
