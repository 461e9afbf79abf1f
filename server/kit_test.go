package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// These tests speak HTTP through pipes inside a synctest bubble, so they can
// wait until nothing more will happen, and a hang fails at once.

// A shop is storage, and two graphs that use it.
type shop struct {
	t      *testing.T
	saver  checkpoint.RunSaver
	graphs map[string]*graph.Graph

	release chan struct{} // lets one held step go on
	mu      sync.Mutex
	refunds []int
}

var (
	script = state.List[string]("script") // for "flow" to follow
	trail  = state.List[string]("trail")
	count  = state.Value[int]("count")
	stock  = state.Map[int]("stock")
	colour = graph.Question[string, string]{Key: "colour"}
)

func newShop(t *testing.T) *shop { return shopOn(t, new(checkpoint.Memory)) }

func shopOn(t *testing.T, saver checkpoint.RunSaver) *shop {
	s := &shop{t: t, saver: saver, release: make(chan struct{})}
	s.graphs = map[string]*graph.Graph{"agent": s.agent(), "flow": s.flow()}
	return s
}

func (s *shop) hold(ctx context.Context) error {
	select {
	case <-s.release:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flow has the nodes first and second. Each obeys the last word of the script.
func (s *shop) flow() *graph.Graph { return s.flowWith(graph.Config{}) }

func (s *shop) flowWith(c graph.Config) *graph.Graph {
	b := graph.New("flow", script, trail, count, stock)
	last := func(t *graph.Task) string {
		words := append([]string{""}, script.Get(t)...)
		return words[len(words)-1]
	}
	b.Node("first", func(_ context.Context, t *graph.Task) error {
		t.Progress(map[string]int{"percent": 50})
		trail.Append(t, "first")
		if last(t) == "sell" {
			stock.Delete(t, "pens")
		}
		return nil
	})
	b.Node("second", func(ctx context.Context, t *graph.Task) error {
		trail.Append(t, "second")
		switch last(t) {
		case "hold":
			return s.hold(ctx)
		case "fail":
			return errors.New("out of ink")
		case "give up":
			return context.Canceled
		case "ask":
			for _, part := range []string{"door", "roof"} {
				answer, err := colour.For(part).Ask(t, part+"?")
				if err != nil {
					return err
				}
				trail.Append(t, answer)
			}
		}
		return nil
	})
	b.Edge(graph.Start, "first")
	b.Edge("first", "second")
	c.Checkpointer = s.saver
	g, err := b.Compile(c)
	must(s.t, err)
	return g
}

// agent answers "refund 1 2" by giving each order to the subagent billing,
// whose refunds need approval. It repeats anything else, and holds after "hold".
func (s *shop) agent() *graph.Graph {
	play := modeltest.Func(func(_ context.Context, req model.Request) (reply model.Message, _ error) {
		var calls []model.Call
		last := req.Messages[len(req.Messages)-1]
		switch orders, ok := strings.CutPrefix(last.Text(), "refund "); {
		case last.Role == model.RoleTool:
			reply = model.Assistant("Done: " + last.Text())
		case strings.Contains(req.System, "You refund."):
			reply = model.Assistant("", modeltest.Call("refund", `{"order":`+last.Text()+`}`))
		case last.Text() == "write /a":
			reply = model.Assistant("", modeltest.Call("write_file", `{"file_path":"/a","content":"text"}`))
		case ok:
			for order := range strings.FieldsSeq(orders) {
				calls = append(calls, deepagent.TaskCall("billing", order))
			}
			reply = model.Assistant("On it.", calls...)
		default:
			reply = model.Assistant("You said " + last.Text())
		}
		reply.Usage = model.Usage{Input: 10, Output: 2}
		return reply, nil
	})
	g, err := deepagent.New(deepagent.Config{
		Name: "desk", Model: holding{play, s}, Checkpointer: s.saver,
		SubAgents: []deepagent.SubAgent{{
			Name: "billing", Description: "Refunds.", SystemPrompt: "You refund.", Tools: []tool.Tool{s.refundTool()}, InterruptOn: agent.Gate("refund"),
		}},
	})
	must(s.t, err)
	return g
}

func (s *shop) refundTool() tool.Tool {
	type order struct {
		Order int `json:"order"`
	}
	return tool.New("refund", "Refund an order.", func(_ context.Context, in order) (string, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refunds = append(s.refunds, in.Order)
		return fmt.Sprintf("refunded %d", in.Order), nil
	})
}

type holding struct {
	model.Model
	shop *shop
}

func (m holding) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	if emit != nil && req.Messages[len(req.Messages)-1].Text() == "stumble" {
		emit(model.Delta{Kind: model.PartText, Text: "A false start"})
		emit(model.Delta{Withdraw: true})
	}
	reply, err := m.Model.Generate(ctx, req, emit)
	if strings.HasSuffix(reply.Text(), "hold") {
		err = m.shop.hold(ctx)
	}
	return reply, err
}

// A site is one server of a shop, and a client for it.
type site struct {
	*shop
	queue  *queue.Queue
	server *server.Server
	client *http.Client
	header http.Header // sent with each request
}

// served runs a test with a server that has the zero Config.
func served(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newShop(t).another()) })
}

func (s *shop) serve(qc queue.Config, c server.Config) *site {
	qc.Graphs = s.graphs
	if c.Logger == nil {
		c.Logger = slog.New(slog.NewTextHandler(s.t.Output(), nil))
	}
	q, err := queue.New(qc)
	must(s.t, err)
	handler, err := server.New(q, c)
	must(s.t, err)
	l := pipes{make(chan net.Conn), make(chan struct{})}
	web := &http.Server{Handler: handler}
	go func() { _ = web.Serve(l) }()
	at := &site{shop: s, queue: q, server: handler, header: http.Header{}}
	at.client = &http.Client{Transport: &http.Transport{DialContext: l.dial}}
	s.t.Cleanup(func() {
		handler.Close()
		_ = web.Close()
		at.client.CloseIdleConnections()
		at.halt()
	})
	return at
}

// another starts a server with the same storage.
func (s *shop) another() *site { return s.serve(queue.Config{}, server.Config{}) }

// halt cancels what the site is executing, which stays queued.
func (s *site) halt() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.queue.Shutdown(ctx)
}

type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.conns <- far
	return near, nil
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p pipes) Close() error   { close(p.closed); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

// A response has a body that may still be coming.
type response struct {
	t      *testing.T
	header http.Header
	body   io.ReadCloser
	lines  *bufio.Reader
}

// call sends a request like "GET /ok", which must get the status.
func (s *site) call(status int, route, body string, headers ...string) *response {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, "http://localhost"+path, strings.NewReader(body))
	must(s.t, err)
	req.Header = s.header.Clone()
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := s.client.Do(req) //nolint:bodyclose // at the test's end
	must(s.t, err)
	r := &response{s.t, resp.Header, resp.Body, bufio.NewReader(resp.Body)}
	s.t.Cleanup(r.hangUp)
	if resp.StatusCode != status {
		s.t.Fatalf("%s %.200s: status %d, want %d: %.500s", route, body, resp.StatusCode, status, r.text())
	}
	return r
}

func (s *site) ok(route, body string, headers ...string) *response {
	s.t.Helper()
	return s.call(http.StatusOK, route, body, headers...)
}

// refuses checks that a request gets an error status, and why.
func (s *site) refuses(status int, route, body string, why ...string) {
	s.t.Helper()
	contains(s.t, as[wire.Problem](s.call(status, route, body)).Detail, why...)
}

func (r *response) hangUp() { _ = r.body.Close() }

func (r *response) text() string {
	r.t.Helper()
	data, err := io.ReadAll(r.lines)
	must(r.t, err)
	return strings.TrimSpace(string(data))
}

func as[T any](r *response) T {
	r.t.Helper()
	return parse[T](r.t, []byte(r.text()))
}

func parse[T any](t *testing.T, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatalf("%v: %s", err, data)
	}
	return v
}

// An sse is a server-sent event, or with the name ":" a comment.
type sse struct{ name, data, id string }

// next returns the zero event at the stream's end.
func (r *response) next() (e sse) {
	r.t.Helper()
	for {
		line, err := r.lines.ReadString('\n')
		if errors.Is(err, io.EOF) && line == "" || line == "\n" {
			return e
		}
		must(r.t, err)
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "":
			e.name = ":"
		case "event":
			e.name = value
		case "data":
			e.data = value
		case "id":
			e.id = value
		default:
			r.t.Fatalf("a stream has the line %q", line)
		}
	}
}

// until reads up to and including the event whose data has the text.
func (r *response) until(text string) (read []sse) {
	r.t.Helper()
	for e := r.next(); e.name != "" && len(read) < 1000; e = r.next() {
		if read = append(read, e); strings.Contains(e.data, text) {
			return read
		}
	}
	r.t.Fatalf("%q never came in %.500v", text, read)
	return nil
}

// events reads the rest of a stream, without its comments.
func (r *response) events() (all []sse) {
	r.t.Helper()
	for e := r.next(); e.name != ""; e = r.next() {
		if e.name != ":" {
			all = append(all, e)
		}
	}
	return all
}

func named(events []sse, name string) (data []string) {
	for _, e := range events {
		if e.name == name {
			data = append(data, e.data)
		}
	}
	return data
}

// say and do return the start of a request for a run of agent or flow, to which
// more fields and a brace are added.
func say(text string) string {
	return fmt.Sprintf(`{"assistant_id":"agent","if_not_exists":"create","input":{"messages":[{"role":"user","content":%q}]}`, text)
}

func do(word string) string {
	return fmt.Sprintf(`{"assistant_id":"flow","if_not_exists":"create","input":{"script":[%q]}`, word)
}

// start submits a run to the thread "t", and lets it get as far as it can.
func (s *site) start(request string) (path string) {
	s.t.Helper()
	path = s.ok("POST /threads/t/runs", request+"}").header.Get("Content-Location")
	synctest.Wait()
	return path
}

// finish runs a request on the thread "t", and returns its values.
func (s *site) finish(request string) wire.Object {
	s.t.Helper()
	return as[wire.Object](s.ok("POST /threads/t/runs/wait", request+"}"))
}

func (s *site) status(runPath string) string {
	s.t.Helper()
	return as[wire.Run](s.ok("GET "+runPath, "")).Status
}

func (s *site) thread() wire.Thread {
	s.t.Helper()
	return as[wire.Thread](s.ok("GET /threads/t", ""))
}

func (s *site) state() wire.State {
	s.t.Helper()
	return as[wire.State](s.ok("GET /threads/t/state", ""))
}

func (s *shop) refunded() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(s.refunds)
}

// texts returns the text of each of the values' messages.
func texts(t *testing.T, values wire.Object) string {
	t.Helper()
	messages, err := wire.ToMessages(values["messages"])
	must(t, err)
	var all []string
	for _, m := range messages {
		all = append(all, m.Text())
	}
	return strings.Join(all, " | ")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(text, w) {
			t.Errorf("%q is missing from: %.1000s", w, text)
		}
	}
}

// equal compares how a value prints, JSON as its text.
func equal(t *testing.T, what string, got any, want string) {
	t.Helper()
	text := fmt.Sprint(got)
	switch got.(type) {
	case json.RawMessage, wire.Object:
		data, _ := json.Marshal(got)
		text = string(data)
	}
	if text != want {
		t.Errorf("%s:\n got %s\nwant %s", what, text, want)
	}
}
