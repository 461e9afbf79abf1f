package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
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
	<-log
	if len(log) > 0 {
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
	mustRun(t, c, "echo", "")
}

// sessionServer is an HTTP server from before server/discover, which knows only
// its latest session and refuses any other with a status and a body.
type sessionServer struct {
	status int
	body   string
	// answer, if set, may take a request over by returning true.
	answer func(w http.ResponseWriter, r *http.Request, method string) bool

	session, calls atomic.Int64
}

func (s *sessionServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	method := gjson.GetBytes(request, "method").Str
	id := fmt.Sprint(s.session.Load())
	w.Header().Set("Content-Type", "application/json")
	if s.answer != nil && s.answer(w, r, method) {
		return
	}
	if method != "initialize" && r.Header.Get(sessionHeader) != id {
		w.WriteHeader(s.status)
		_, _ = io.WriteString(w, s.body)
		return
	}
	if method == "tools/call" {
		s.calls.Add(1)
	}
	w.Header().Set(sessionHeader, id)
	_, _ = io.WriteString(w, oldAnswer(string(request)))
}

func TestCallInAForgottenSessionRunsOnce(t *testing.T) {
	const refusal = `{"jsonrpc":"2.0","id":"x","error":{"code":-32000,"message":"No valid session"}}`
	for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusNotFound} {
		for _, body := range []string{"", refusal} {
			server := &sessionServer{status: status, body: body}
			c := connect(t, Server{URL: listen(t, server).URL})
			server.session.Add(1)
			var calls []<-chan error
			for range 8 {
				calls = append(calls, begin(t.Context(), c, "pay", ""))
			}
			for _, done := range calls {
				if err := <-done; err != nil {
					t.Errorf("%d %s: %v", status, body, err)
				}
			}
			if got := server.calls.Load(); got != 8 {
				t.Errorf("%d %s: 8 calls ran %d times", status, body, got)
			}
		}
	}
}

func TestToolThatFailsWithAStatusIsNotSentAgain(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusNotFound, http.StatusInternalServerError} {
		server := &sessionServer{status: http.StatusNotFound}
		server.answer = func(w http.ResponseWriter, _ *http.Request, method string) bool {
			if method != "tools/call" {
				return false
			}
			server.calls.Add(1)
			http.Error(w, "the session with the bank has expired", status)
			return true
		}
		_, err := run(t.Context(), connect(t, Server{URL: listen(t, server).URL}), "pay", "")
		wantError(t, err, "may or may not have taken effect")
		wantNotRun(t, err, false)
		if got := server.calls.Load(); got != 1 {
			t.Errorf("%d: the call ran %d times", status, got)
		}
	}
}

// refusingTransport returns a transport, and how many more of its dials are to fail.
func refusingTransport() (*http.Transport, *atomic.Int64) {
	refusals := new(atomic.Int64)
	transport := &http.Transport{DisableKeepAlives: true}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if refusals.Add(-1) >= 0 {
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return transport, refusals
}

func TestCallWaitsForAServerThatRestarts(t *testing.T) {
	server := &sessionServer{status: http.StatusNotFound}
	transport, refusals := refusingTransport()
	c := connect(t, Server{URL: listen(t, server).URL, Transport: transport})
	refusals.Store(2)
	server.session.Add(1)
	mustRun(t, c, "pay", "")

	refusals.Store(100)
	_, err := run(t.Context(), c, "pay", "")
	wantError(t, err, "the call did not run", "connection refused")
	wantNotRun(t, err, true)
	if got := server.calls.Load(); got != 1 {
		t.Errorf("%d calls ran", got)
	}
}

func TestTimeoutSaysWhetherTheCallWasSent(t *testing.T) {
	for hangsAt, notRun := range map[string]bool{"initialize": true, "tools/call": false} {
		var hangs atomic.Bool
		server := &sessionServer{status: http.StatusNotFound}
		server.answer = func(_ http.ResponseWriter, r *http.Request, method string) bool {
			if !hangs.Load() || method != hangsAt {
				return false
			}
			<-r.Context().Done()
			return true
		}
		c := connect(t, Server{URL: listen(t, server).URL, Timeout: time.Second})
		hangs.Store(true)
		server.session.Add(1)
		_, err := run(t.Context(), c, "pay", "")
		wantError(t, err, "no answer within its timeout")
		wantNotRun(t, err, notRun)
		if strings.Contains(err.Error(), "may still take effect") == notRun {
			t.Errorf("a server that hangs at %s gave %v", hangsAt, err)
		}
	}
}

func TestHTTPServerThatMishandlesTheProbe(t *testing.T) {
	for name, mishandle := range map[string]http.HandlerFunc{
		"hangs":    func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"accepts":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) },
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			server := &sessionServer{status: http.StatusBadRequest}
			server.answer = func(w http.ResponseWriter, r *http.Request, method string) bool {
				if method == "server/discover" {
					mishandle(w, r)
				}
				return method == "server/discover"
			}
			mustRun(t, connect(t, Server{URL: listen(t, server).URL}), "pay", "")
		})
	}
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
