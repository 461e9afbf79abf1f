package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// expiringAgent has a gate that its subagent inherits.
func expiringAgent(after string) string {
	return strings.Replace(billingAgent, "    interrupt_on: {refund: true}\n", "interrupt_on: {refund: {expires: "+after+"}}\n", 1) + shopProgram
}

func expiringProject(t *testing.T, after string) (*project, *fakeShop) {
	p := newProject(t)
	p.write("agent.yaml", expiringAgent(after))
	p.model(billing)
	return p, p.shop()
}

func TestDeadlineIsShown(t *testing.T) {
	p, shop := expiringProject(t, "2d")
	p.run(0, "check").prints("refund (approve, edit, reject, respond), expires after 2d")
	p.run(0, "check", "--json").prints(`"expires":{"refund":"2d"}`)
	before := time.Now()
	p.run(3, "run", "--thread", "t", "7").logs("It expires at 20", "1 approval waiting", "The thread is due at 20")

	v := decode[struct {
		Due       time.Time
		Approvals []struct {
			ID       string
			Deadline time.Time
		}
	}](p.run(0, "show", "t", "--json"))
	deadline := v.Approvals[0].Deadline
	asked := deadline.Add(-48 * time.Hour)
	equal(t, "it is 48 hours after the call", asked.After(before) && asked.Before(time.Now()), true)
	equal(t, "due", v.Due, deadline)
	p.run(0, "show", "t").prints("It expires at")
	p.run(0, "threads").prints("WAITS FOR", "approval of refund, until 20")
	p.result(0, "resume", "t", "--approve", v.Approvals[0].ID)
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestExpiredApprovalIsNotOffered(t *testing.T) {
	p, shop := expiringProject(t, "1ms")
	p.run(3, "run", "--thread", "t", "7")
	shown := p.run(0, "show", "t").prints("expired", "not run", "has been due since", "To continue:")
	equal(t, "it is offered", strings.Contains(shown.stdout, "--approve"), false)
	p.run(0, "threads").prints("approval of refund, which expired at")
	v := decode[struct {
		Approvals []pendingCall
		Decisions []struct{ ID, Status string }
	}](p.run(0, "show", "t", "--json"))
	equal(t, "approvals, and the decision", fmt.Sprint(v.Approvals, v.Decisions[0].Status), "[]expired")

	p.run(2, "resume", "t", "--approve", v.Decisions[0].ID).logs("(refund) expired at", "deepgraph resume t")
	contains(t, p.result(0, "resume", "t").Answer, "expired before anyone answered")
	p.run(2, "resume", "t", "--approve", v.Decisions[0].ID[:8]).logs("(refund) expired at")
	equal(t, "refunds", shop.refunds(), nil)
}

func TestSleepsAndSignalsAreShown(t *testing.T) {
	p := newProject(t)
	p.setenv("TZ", "UTC")
	db, err := bolt.Open(p.path("deepgraph.db"))
	must(t, err)
	paid := graph.Signal[int]{Name: "paid"}
	b := graph.New("order")
	b.Node("remind", func(ctx context.Context, _ *graph.Task) error {
		return graph.SleepUntil(ctx, "reminder", time.Date(2200, 1, 2, 12, 0, 0, 0, time.UTC))
	})
	b.Node("collect", func(ctx context.Context, _ *graph.Task) error {
		_, err := paid.Wait(ctx)
		return err
	})
	b.Edge(graph.Start, "remind")
	b.Edge(graph.Start, "collect")
	g, err := b.Compile(graph.Config{Checkpointer: db, Signals: []graph.AnySignal{paid}})
	must(t, err)
	_, err = g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "t"})
	must(t, err)
	must(t, db.Close())

	for _, args := range [][]string{{"threads"}, {"show", "t"}} {
		p.run(0, args...).prints("the sleep reminder, until 2200-01-0", "the signal paid")
		p.run(0, append(args, "--json")...).prints(`{"kind":"signal","key":"paid","node":"collect"}`, `"due":"2200-01-02T12:00:00Z"`)
	}
}

func TestDelayedRunsAreShown(t *testing.T) {
	p := newProject(t)
	p.setenv("TZ", "UTC")
	p.write("agent.yaml", plainAgent)
	p.model(func(chatRequest) chatReply { return say("done") })
	s := p.serve()
	s.text("POST /threads/used/runs/wait", prompting("first"))
	starts := map[string]string{} // by thread
	for _, thread := range []string{"used", "new"} {
		s.text("POST /threads/"+thread+"/runs", strings.Replace(prompting("later"), "{", `{"after_seconds":86400,`, 1))
		var served struct{ Waits []threads.Pending }
		must(t, json.Unmarshal([]byte(s.text("GET /threads/"+thread, "")), &served))
		starts[thread] = "the start of run " + served.Waits[0].Key + ", until " + served.Waits[0].Until.UTC().Format(time.DateTime)
	}

	check := func(flags ...string) {
		with := func(args ...string) []string { return append(args, flags...) }
		p.run(0, with("threads")...).prints(starts["used"], starts["new"])
		for thread, start := range starts {
			p.run(0, with("show", thread)...).prints(start, "Only a server")
			p.run(0, with("show", thread, "--json")...).prints(`"waits":[{"kind":"start"`, `"messages":[`)
		}
		first := decode[threads.History](p.run(0, with("history", "used", "--json")...)).Checkpoints[0].Checkpoint
		past := p.run(0, with("show", "used", "--checkpoint", fmt.Sprint(first))...)
		equal(t, "a checkpoint has the delayed run", strings.Contains(past.stdout, "the start of run"), false)
	}
	check("--server", s.url)
	s.kill()
	check()
}

const noticeKey = "a key of twenty-four bytes, or more"

// A notice is a request whose signature a receiver has checked.
type notice struct {
	id   string
	Type string
	Data struct {
		Thread    string `json:"thread_id"`
		Approvals []struct {
			Tool     string
			Args     json.RawMessage
			Deadline time.Time
		}
	}
}

// receiver returns the flags that lead to a server which fails its first request.
func (p *project) receiver() (flags []string, notices <-chan notice) {
	p.setenv("DEEPGRAPH_NOTIFY_SECRET", "whsec_"+base64.StdEncoding.EncodeToString([]byte(noticeKey)))
	received := make(chan notice, 16)
	var failed atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		n := notice{id: r.Header.Get("Webhook-Id")}
		mac := hmac.New(sha256.New, []byte(noticeKey))
		fmt.Fprintf(mac, "%s.%s.%s", n.id, r.Header.Get("Webhook-Timestamp"), body)
		equal(p.t, "the signature", r.Header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		equal(p.t, "decoding the body", json.Unmarshal(body, &n), nil)
		if !failed.Swap(true) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		received <- n
	}))
	p.t.Cleanup(web.Close)
	return []string{"--notify", web.URL}, received
}

func TestServeGivesNoticeOfAPauseAndAnEnd(t *testing.T) {
	p, _ := expiringProject(t, "48h")
	flags, notices := p.receiver()
	s := p.serve(flags...)
	s.text("POST /threads/t/runs", prompting("7"))
	refused, paused := receive(t, notices), receive(t, notices)
	equal(t, "the notice that was tried again", paused, refused)
	a := paused.Data.Approvals[0]
	equal(t, "the notice", fmt.Sprintf("%s %s %s %s", paused.Type, paused.Data.Thread, a.Tool, a.Args), `run.paused t refund {"order":7}`)
	equal(t, "hours left", time.Until(a.Deadline).Round(time.Hour), 48*time.Hour)

	s.text("POST /threads/t/runs", `{"assistant_id":"agent","command":{"resume":{"decisions":[{"type":"approve"}]}}}`)
	done := receive(t, notices)
	equal(t, "the next", fmt.Sprintf("%s %d %t", done.Type, len(done.Data.Approvals), done.id == paused.id), "run.done 0 false")
}

func TestWorkerGivesNoticeOfAnExpiry(t *testing.T) {
	f := newFleet(t, expiringAgent("1s"))
	f.model(billing)
	shop := f.shop()
	flags, notices := f.receiver()
	f.flags = append(f.flags, flags...)
	server := f.server()
	f.worker()
	server("POST", "/threads/t/runs", prompting("7"))
	types := map[string]bool{}
	for range 3 { // The first is tried again.
		types[receive(t, notices).Type] = true
	}
	equal(t, "the notices", types, map[string]bool{"run.paused": true, "run.done": true})
	contains(t, server("GET", "/threads/t/decisions", ""), `"status":"expired"`)
	equal(t, "refunds", shop.refunds(), nil)
}

func TestNotifyNeedsAURLAndASecret(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	flags, _ := (&project{t: t}).receiver()
	serve := append([]string{"serve", "--addr", "127.0.0.1:0"}, flags...)
	p.run(2, serve...).logs("--notify needs DEEPGRAPH_NOTIFY_SECRET", "openssl")
	p.setenv("DEEPGRAPH_NOTIFY_SECRET", "hunter22")
	out := p.run(2, serve...).logs("DEEPGRAPH_NOTIFY_SECRET is not valid", "24 to 64")
	equal(t, "the secret is printed", strings.Contains(out.stderr, "hunter22"), false)
	p.run(2, "serve", "--notify", "/hook").logs("--notify must be a URL")
	equal(t, "a database was made", p.exists("deepgraph.db"), false)
}
