package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
)

type object = map[string]any

// A wire is the server's side of one format.
type wire interface {
	// parse reads a request, noting in it whatever the provider would refuse.
	parse(r *http.Request, body gjson.Result, s *seen)
	// events writes a reply as a stream, interleaving calls if the format can.
	events(reply) []string
	// whole writes a reply for a client that does not stream.
	whole(reply) object
	// keepAlive returns what a server streams while it has nothing to say.
	keepAlive() string
	// failure returns an error of the given kind, as a response and as an event.
	failure(kind error, message string) (status int, body object, event string)
}

// A reply is what a server is to say. Its usage is always replyUsage.
type reply struct {
	thought string // signed with signature
	text    string
	calls   []model.Call
	cut     bool // by the output limit
	refused bool
	broken  bool // it ends for a reason that no adapter knows
	lost    bool // its end tells of a call that was never sent
}

const (
	key       = "sk-test-0123456789abcdef"
	signature = "c2lnbmVk"
)

var toolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

var replyUsage = model.Usage{Input: 100, CacheRead: 60, Output: 30, Reasoning: 10}

// seen is a request in terms that every format shares.
type seen struct {
	raw         string
	streamed    bool
	key, model  string
	system      string
	lines       []string          // the conversation, one line to a part
	tools       map[string]string // schemas by name
	forced      bool
	output      string
	temperature gjson.Result
	maxTokens   int64
	sampled     bool // top_p or top_k was sent

	waiting []model.Call // calls not answered yet
	refused error
}

func (s *seen) refuseIf(wrong bool, format string, args ...any) {
	if wrong {
		s.refused = errors.Join(s.refused, fmt.Errorf(format, args...))
	}
}

// say records text. How an adapter splits text into blocks is its own affair.
func (s *seen) say(role, text string) {
	s.refuseIf(role == "user" && len(s.waiting) > 0, "a user message comes between a call and its result")
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		if paragraph != "" {
			s.lines = append(s.lines, role+": "+paragraph)
		}
	}
}

func (s *seen) image(url string) { s.lines = append(s.lines, "image: "+url) }

func (s *seen) call(id, name, args string) {
	s.refuseIf(!gjson.Valid(args) || !gjson.Parse(args).IsObject(), "the arguments %q are not an object", args)
	s.refuseIf(!toolName.MatchString(name), "a call's name does not match the pattern")
	s.waiting = append(s.waiting, model.Call{ID: id, Name: name})
	s.lines = append(s.lines, "call "+name+": "+gjson.Get(args, "@ugly").Raw)
}

func (s *seen) result(id, text string, isError bool) (name string) {
	i := slices.IndexFunc(s.waiting, func(c model.Call) bool { return c.ID == id })
	s.refuseIf(i < 0, "the result %q answers no call", id)
	if i < 0 {
		return ""
	}
	name = s.waiting[i].Name
	s.waiting = slices.Delete(s.waiting, i, i+1)
	if isError {
		text = "Error: " + text
	}
	s.lines = append(s.lines, "result "+name+": "+text)
	return name
}

// A step answers one request.
type step func(w http.ResponseWriter, r *http.Request, format wire, s *seen)

// A server answers with its steps in turn, repeating the last.
type server struct {
	*httptest.Server
	mu   sync.Mutex
	seen []*seen
}

func serve(t *testing.T, format wire, steps ...step) *server {
	srv := &server{}
	srv.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet { // Ollama is asked for its window.
			http.NotFound(w, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		s := &seen{raw: string(body), tools: map[string]string{}}
		s.refuseIf(err != nil || !json.Valid(body), "the body is not JSON")
		format.parse(r, gjson.ParseBytes(body), s)
		s.refuseIf(len(s.waiting) > 0, "calls have no result: %v", s.waiting)
		srv.mu.Lock()
		next := steps[min(len(srv.seen), len(steps)-1)]
		srv.seen = append(srv.seen, s)
		srv.mu.Unlock()
		if s.refused != nil {
			next = fail(model.ErrBadRequest, s.refused.Error())
		}
		next(w, r, format, s)
	}))
	t.Cleanup(srv.Close)
	return srv
}

func (s *server) requests() []*seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func say(re reply) step {
	return func(w http.ResponseWriter, _ *http.Request, format wire, s *seen) {
		send(w, pieces(w, format, re, s))
	}
}

// fail answers with an error and the given pairs of header and value.
func fail(kind error, message string, headers ...string) step {
	return func(w http.ResponseWriter, _ *http.Request, format wire, _ *seen) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		status, body, _ := format.failure(kind, message)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, encode(body))
	}
}

// halfway sends half of a reply, and then takes the next step, if any.
func halfway(re reply, then step) step {
	return func(w http.ResponseWriter, r *http.Request, format wire, s *seen) {
		all := pieces(w, format, re, s)
		send(w, all[:len(all)/2])
		if then != nil {
			then(w, r, format, s)
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ wire, _ *seen) { <-r.Context().Done() }

func pieces(w http.ResponseWriter, format wire, re reply, s *seen) []string {
	if !s.streamed {
		w.Header().Set("Content-Type", "application/json")
		return split(encode(format.whole(re)))
	}
	w.Header().Set("Content-Type", "text/event-stream")
	return format.events(re)
}

func send(w http.ResponseWriter, pieces []string) {
	for _, p := range pieces {
		fmt.Fprint(w, p)
		w.(http.Flusher).Flush()
	}
}

// split cuts text into up to eight pieces.
func split(text string) []string {
	var pieces []string
	runes := []rune(text)
	for piece := range slices.Chunk(runes, len(runes)/8+1) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

// interleave visits the first piece of each call's arguments, then the second, and so on.
func interleave(calls []model.Call, visit func(call int, piece string)) {
	for n := range 8 {
		for i, c := range calls {
			if pieces := split(c.Args); n < len(pieces) {
				visit(i, pieces[n])
			}
		}
	}
}

func encode(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func data(v object) string { return "data: " + encode(v) + "\n\n" }

func named(name string, v object) string {
	v["type"] = name
	return "event: " + name + "\n" + data(v)
}
