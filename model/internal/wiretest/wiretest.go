// Package wiretest answers an adapter's requests in process, so that tests of
// default URLs reach no network.
package wiretest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
)

// Hi is a small request.
var Hi = model.Request{Messages: []model.Message{model.User("Hi.")}}

// A Server gives every request the same answer, and keeps the last POST.
type Server struct {
	Answer      string
	ContentType string // the default is that of server-sent events

	Request *http.Request
	Body    gjson.Result
}

// Client returns a client that reaches only s.
func (s *Server) Client() *http.Client { return &http.Client{Transport: s} }

// RoundTrip implements [http.RoundTripper].
func (s *Server) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	if req.Method == http.MethodPost {
		s.Request, s.Body = req, gjson.ParseBytes(body)
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "text/event-stream")
	if s.ContentType != "" {
		w.Header().Set("Content-Type", s.ContentType)
	}
	_, err = w.WriteString(s.Answer)
	return w.Result(), err
}

// Expect checks the last request's body. It takes pairs of a gjson path and
// the JSON wanted there, which is empty for a field that should be absent.
func (s *Server) Expect(t *testing.T, pairs ...string) {
	t.Helper()
	const canonical = `@pretty:{"sortKeys":true}|@ugly`
	for i := 0; i < len(pairs); i += 2 {
		path, want := pairs[i], pairs[i+1]
		if got := s.Body.Get(path).Raw; gjson.Get(got, canonical).Raw != gjson.Get(want, canonical).Raw {
			t.Errorf("%s:\n got %s\nwant %s", path, got, want)
		}
	}
}

// Events returns a stream with one event for each piece of JSON, named after
// its "type" if it has one.
func Events(events ...string) string {
	var b strings.Builder
	for _, e := range events {
		if name := gjson.Get(e, "type").Str; name != "" {
			b.WriteString("event: " + name + "\n")
		}
		b.WriteString("data: " + e + "\n\n")
	}
	return b.String()
}

// ClearEnv hides the developer's own provider settings from a test.
func ClearEnv(t *testing.T) {
	for _, name := range []string{
		"OPENAI_API_KEY", "OPENAI_BASE_URL", "OLLAMA_HOST", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL",
		"GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL",
	} {
		t.Setenv(name, "")
	}
}
