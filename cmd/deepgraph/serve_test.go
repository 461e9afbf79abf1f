package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A served is a process that runs the serve command.
type served struct {
	*process
	url, token string
}

func (p *project) serve(args ...string) *served {
	p.t.Helper()
	s := &served{process: p.start(append([]string{"serve", "--addr", "127.0.0.1:0"}, args...)...)}
	s.stderr.await(p.t, "approvals, at ")
	s.url = strings.TrimSpace(s.stderr.await(p.t, "\n"))
	return s
}

// request returns the body of a response, which must have the status.
func (s *served) request(status int, route, body string, headers ...string) io.Reader {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	must(s.t, err)
	req.Header.Set("X-Api-Key", s.token)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req) //nolint:bodyclose // it ends with the test's context
	must(s.t, err)
	if resp.StatusCode != status {
		text, _ := io.ReadAll(resp.Body)
		s.t.Fatalf("%s: status %d, want %d: %s", route, resp.StatusCode, status, text)
	}
	return resp.Body
}

func (s *served) text(route, body string) string {
	s.t.Helper()
	text, err := io.ReadAll(s.request(http.StatusOK, route, body))
	must(s.t, err)
	return string(text)
}

// prompting returns the request for a run whose id is also its prompt.
func prompting(id string) string {
	return fmt.Sprintf(`{"assistant_id":"agent","run_id":%q,"if_not_exists":"create","input":{"messages":[%[1]q]}}`, id)
}

// conversation waits for a run, and returns the messages that it left.
func (s *served) conversation(thread, run string) (texts []string) {
	s.t.Helper()
	var values struct{ Messages []struct{ Content string } }
	must(s.t, json.Unmarshal([]byte(s.text("GET /threads/"+thread+"/runs/"+run+"/join", "")), &values))
	for _, m := range values.Messages {
		texts = append(texts, m.Content)
	}
	return texts
}

func TestServeContinuesItsRunsAfterAKill(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	var restarted atomic.Bool
	asked := make(chan string, 16)
	p.model(func(r chatRequest) chatReply {
		reply := say("re " + r.prompt())
		if !restarted.Load() {
			reply.linger = make(chan struct{})
		}
		asked <- r.prompt()
		return reply
	})
	s := p.serve()
	for _, run := range []string{"a1", "a2", "a3", "b1"} {
		s.text("POST /threads/"+run[:1]+"/runs", prompting(run))
	}
	receive(t, asked)
	receive(t, asked)
	contains(t, s.text("GET /threads/a/runs/a1", "")+s.text("GET /threads/a/runs/a3", ""), `"running"`, `"pending"`)
	s.kill()

	restarted.Store(true)
	s = p.serve()
	for range 4 { // with no request made
		receive(t, asked)
	}
	equal(t, "thread a", s.conversation("a", "a3"), []string{"a1", "re a1", "a2", "re a2", "a3", "re a3"})
	equal(t, "thread b", s.conversation("b", "b1"), []string{"b1", "re b1"})
	contains(t, s.text("GET /threads/a/runs/a1/stream", ""), `"attempt":2`, `"status":"success"`)
	equal(t, "further model calls", len(asked), 0)
}

func TestServeDoesNotRepeatAnApprovedCallAfterAKill(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "7") // by the run command
	shop.stall.Store(true)
	s := p.serve()
	s.text("POST /threads/t/runs", `{"assistant_id":"agent","run_id":"r","command":{"resume":{"decisions":[{"type":"approve"}]}}}`)
	receive(t, shop.stalled)
	s.kill()

	s = p.serve()
	contains(t, s.text("GET /threads/t/runs/r/join", ""), `"in_doubt":true`, "may already have run")
	const respond = `{"assistant_id":"agent","command":{"resume":{"decisions":[{"type":"respond","message":"it went through"}]}}}`
	contains(t, s.text("POST /threads/t/runs/wait", respond), "it went through")
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestResumeKeepsWhatAServedRunBeganWith(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", billingAgent+shopProgram)
	p.model(billing)
	shop := p.shop()
	s := p.serve()
	s.text("POST /threads/t/runs/wait", `{"assistant_id":"agent","if_not_exists":"create","input":{"messages":["7"]},`+
		`"context":{"tenant":"acme"},"config":{"recursion_limit":40}}`)
	s.kill()
	p.run(0, "resume", "t", "--approve", p.result(3, "resume", "t").Approvals[0].ID)
	equal(t, "refunds", shop.refunds(), []int{7})

	db, err := bolt.OpenReadOnly(p.path("deepgraph.db"))
	must(t, err)
	defer func() { must(t, db.Close()) }()
	snap, err := graph.Archive{Saver: db}.State(t.Context(), graph.Options{Thread: "t"})
	must(t, err)
	run := snap.Run
	equal(t, "the run", fmt.Sprintf("%q %s %d", run.Principal, run.Context, run.StepLimit), `"" {"tenant":"acme"} 40`)
}

func TestServeDrains(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no SIGTERM")
	}
	for name, c := range map[string]struct {
		args    []string
		signals int
		calls   int // of the model, for two runs
	}{
		"a step finishes":   {signals: 1, calls: 2},
		"a second signal":   {signals: 2, calls: 3},
		"the time runs out": {args: []string{"--drain", "1ms"}, signals: 1, calls: 3},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.write("agent.yaml", plainAgent)
			asked, finish := make(chan string, 16), make(chan struct{})
			m := p.model(func(r chatRequest) chatReply {
				asked <- r.prompt()
				return chatReply{text: "re " + r.prompt(), linger: finish}
			})
			s := p.serve(c.args...)
			s.text("POST /threads/t/runs", prompting("one"))
			queued := s.request(http.StatusOK, "POST /threads/t/runs/stream", strings.Replace(prompting("two"), "{", `{"on_disconnect":"cancel",`, 1))
			receive(t, asked)
			must(t, s.Process.Signal(syscall.SIGTERM))
			if s.stderr.await(t, "Stopping"); c.signals == 2 {
				must(t, s.Process.Signal(syscall.SIGTERM))
			}
			if c.calls == 3 {
				s.stderr.await(t, "cancelled")
			}
			close(finish)
			s.wait(0)
			if text, err := io.ReadAll(queued); err == nil {
				t.Errorf("the queued run's stream ended as if the run had: %s", text)
			}
			equal(t, "model calls before the restart", len(m.requests()), 1)

			equal(t, "after it", p.serve().conversation("t", "two"), []string{"one", "re one", "two", "re two"})
			equal(t, "model calls in all", len(m.requests()), c.calls)
		})
	}
}

func TestServeWithAToken(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(func(chatRequest) chatReply { return say("hello") })
	p.setenv("DEEPGRAPH_TOKEN", "s3cret")
	s := p.serve("--json", "--origin", "http://localhost:3000")
	contains(t, s.stdout.await(t, "\n"), `{"url":"`+s.url+`"}`)
	s.token = "unrelated"
	s.request(http.StatusUnauthorized, "POST /runs/wait", prompting("hi"))
	contains(t, s.text("GET /", ""), "<html")
	s.token = "s3cret"
	s.request(http.StatusForbidden, "POST /threads", "", "Origin", "http://localhost:4000")
	s.request(http.StatusOK, "POST /threads", "", "Origin", "http://localhost:3000")
	contains(t, s.text("POST /runs/wait", prompting("hi")), "hello")

	p.run(1, "serve", "--addr", strings.TrimPrefix(s.url, "http://")).logs("--addr")
	s.kill()
	if logged := s.stderr.String(); strings.Contains(logged, "s3cret") || strings.Contains(logged, "unrelated") {
		t.Errorf("a key was logged: %s", logged)
	}
}

func TestServeRefusesBeforeItTouchesAnything(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(nil)
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		p.run(2, "serve", "--addr", addr).logs("DEEPGRAPH_TOKEN")
	}
	p.run(2, "serve", "--addr", "2024").logs("HOST:PORT")
	p.run(2, "serve", "--addr", "127.0.0.1:0", "--origin", "*").logs("one site")
	p.setenv("DEEPGRAPH_TOKEN", "s3cret\r")
	p.run(2, "serve", "--addr", "127.0.0.1:0").logs("line breaks")
	equal(t, "a database was made", p.exists("deepgraph.db"), false)
}
