package remote_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/state"
)

// approvedPayment has a parent delegate a payment, and returns the input that approves it.
func (s *site) approvedPayment(db checkpoint.Saver) graph.Input {
	s.t.Helper()
	paused := invoke(s.t, s.parent(db), agent.Ask(delegate("far", `pay {"To":"a"}`)))
	return graph.Resume(agent.Approvals(paused)[0].Approve())
}

func (s *site) wantStopped(db checkpoint.Saver, in graph.Input, want error) error {
	s.t.Helper()
	_, err := s.parent(db).Invoke(s.t.Context(), in, here)
	if !errors.Is(err, want) {
		s.t.Fatalf("got error %v, want %v", err, want)
	}
	return err
}

func TestTroubleWithTheServerStopsTheRunAndRepeatsNothing(t *testing.T) {
	for status, want := range map[int]error{
		http.StatusServiceUnavailable: model.ErrUnavailable,
		http.StatusTooManyRequests:    model.ErrUnavailable,
		http.StatusNotFound:           model.ErrUnavailable, // A proxy has lost its route.
		http.StatusUnauthorized:       model.ErrAuth,
	} {
		for _, method := range []string{http.MethodPost, http.MethodGet} {
			s, db := newSite(t), new(checkpoint.Memory)
			s.Patience = time.Millisecond
			approval := s.approvedPayment(db)
			s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == method {
					http.Error(w, "<html>", status)
					return
				}
				next.ServeHTTP(w, r)
			}))
			_ = s.wantStopped(db, approval, want)
			s.intercept.Store(nil)
			equal(t, agent.Answer(invoke(t, s.parent(db), graph.Resume())), "paid a")
			s.want("paused done", "a")
		}
	}
}

func TestAGraphThatIsGoneSpendsNoAnswer(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	approval := s.approvedPayment(db)
	s.Graph = "renamed"
	_ = s.wantStopped(db, approval, graph.ErrChanged)
	s.Graph = "agent"
	equal(t, agent.Answer(invoke(t, s.parent(db), graph.Resume())), "paid a")
	s.want("paused done", "a")
}

func TestWhatTheServersOperatorCanMendStopsTheRun(t *testing.T) {
	for _, trouble := range []error{model.ErrAuth, graph.ErrChanged} {
		s, db := newSite(t), new(checkpoint.Memory)
		s.trouble.Store(&trouble)
		_ = s.wantStopped(db, s.approvedPayment(db), trouble)
		s.trouble.Store(nil)
		equal(t, agent.Answer(invoke(t, s.parent(db), graph.Resume())), "paid a")
		s.want("paused failed done", "a")
	}
}

func TestAnAnswerThatTheServerGivesBackIsAskedForAgain(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	approval := s.approvedPayment(db)
	equal(t, s.queue.Shutdown(t.Context()), nil)
	toolless := must(deepagent.New(deepagent.Config{Model: modeltest.Func(obedient), Checkpointer: s.queue.Checkpointer()}))(t)
	deployed := must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"agent": toolless}, Sweep: 10 * time.Millisecond}))(t)
	defer func() { equal(t, deployed.Shutdown(t.Context()), nil) }()

	again := agent.Approvals(invoke(t, s.parent(db), approval))
	equal(t, len(again), 1)
	contains(t, again[0].Description, "The last answer was refused", "pay")
	s.want("paused failed", "")
}

func TestABreakpointOnTheServerStopsTheRun(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	close(s.release)
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			body := string(must(io.ReadAll(r.Body))(t))
			r.Body = io.NopCloser(strings.NewReader(`{"interrupt_before":["tools"],` + body[1:]))
		}
		next.ServeHTTP(w, r)
	}))
	_ = s.wantStopped(db, agent.Ask(delegate("far", "hold {}")), model.ErrUnavailable)
	there, _ := s.approvals()
	must(s.queue.Submit(t.Context(), queue.Request{Graph: "agent", Input: graph.Resume(), Options: there}))(t)
	equal(t, agent.Answer(invoke(t, s.parent(db), graph.Resume())), "released")
	s.want("paused done", "")
}

func TestALongOutageOnTheServerStopsTheRun(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	s.Patience = time.Millisecond
	s.trouble.Store(new(error(&model.Error{Kind: model.ErrRateLimit, RetryAfter: time.Hour})))
	err := s.wantStopped(db, s.approvedPayment(db), model.ErrUnavailable)
	outage, _ := errors.AsType[*model.Error](err)
	equal(t, outage.RetryAfter.Round(time.Hour), time.Hour)

	// Someone at the site retries the run at once.
	s.trouble.Store(nil)
	for run, err := range s.queue.Runs(t.Context(), queue.Query{Open: true}) {
		there := graph.Options{Thread: must(run, err)(t).Thread}
		must(s.queue.Submit(t.Context(), queue.Request{Graph: "agent", Input: graph.Resume(), Options: there}))(t)
	}
	s.want("paused done done", "a")
	equal(t, agent.Answer(invoke(t, s.parent(db), graph.Resume())), "paid a")
}

func TestWorkThatCannotFinishListsItsCalls(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	close(s.release)
	g := s.parent(db)
	paused := invoke(t, g, agent.Ask(delegate("far", "hold {}\n"+`pay {"To":"a"}`)))
	s.trouble.Store(&model.ErrRefusal)
	messages := state.Messages.Get(invoke(t, g, graph.Resume(agent.Approvals(paused)[0].Edit([]byte(`{"To":"b"}`)))))
	result := messages[len(messages)-2]
	equal(t, result.IsError, true)
	contains(t, fmt.Sprint(result.Parts), "the model refused", "- hold {}", `- pay {"To":"b"}`)
}

func TestInputBehindTheRemotePauseHidesNoApproval(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	close(s.release)
	s.afterSubmit(func() {
		there, _ := s.approvals()
		must(s.queue.Submit(t.Context(), queue.Request{Graph: "agent", Input: agent.Ask("hold {}"), Options: there}))(t)
	})
	invoke(t, s.parent(db), s.approvedPayment(db))
	s.want("paused done done", "a")
}

func TestAbandoningWithdrawsTheRemoteRequest(t *testing.T) {
	s := newSite(t)
	g := s.parent(new(checkpoint.Memory))
	invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`)))
	must(g.Invoke(t.Context(), agent.Ask("ls {}"), graph.Options{Thread: here.Thread, Abandon: true}))(t)
	_, waiting := s.approvals()
	equal(t, len(waiting), 0)
}

func TestAbandoningStopsTheRemoteRun(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	s.Patience = time.Millisecond
	s.afterSubmit(func() { <-s.held })
	_ = s.wantStopped(db, agent.Ask(delegate("far", "hold {}")), model.ErrUnavailable)
	must(s.parent(db).Invoke(t.Context(), agent.Ask("ls {}"), graph.Options{Thread: here.Thread, Abandon: true}))(t)
	s.want("cancelled", "")
}

func TestHeadersFollowNoRedirectToAnotherHost(t *testing.T) {
	s := newSite(t)
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("X-Key") != "" {
			t.Error("the header reached the other host")
		}
		next.ServeHTTP(w, r)
	}))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, strings.Replace(s.URL, "127.0.0.1", "localhost", 1)+r.URL.Path, http.StatusTemporaryRedirect)
	}))
	defer front.Close()
	g := must(remote.New(remote.Endpoint{URL: front.URL, Headers: map[string]string{"X-Key": "secret"}}))(t)
	_, err := g.Invoke(t.Context(), agent.Ask("hello"), graph.Options{})
	equal(t, errors.Is(err, model.ErrAuth), true)
}

func TestARefusalDoesNotShowTheToken(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf(`{"detail":"%s is unknown"}`, r.Header.Get("Authorization")), http.StatusUnauthorized)
	}))
	defer web.Close()
	g, err := remote.New(remote.Endpoint{URL: web.URL, Token: "sesame"})
	if err == nil {
		_, err = g.Invoke(t.Context(), agent.Ask("Hi."), graph.Options{})
	}
	if !errors.Is(err, model.ErrAuth) || !strings.Contains(err.Error(), "Bearer [token] is unknown") {
		t.Errorf("got %v", err)
	}
}

func TestRemoteWorkIsNotAskedAfresh(t *testing.T) {
	s := newSite(t)
	far := must(remote.New(s.Endpoint))(t)
	errPoor := errors.New("the answer is poor")
	b := graph.New("court", state.Messages)
	b.Node("judge", func(ctx context.Context, _ *graph.Task) error {
		if _, err := far.Invoke(ctx, agent.Ask(`hold {}`), graph.Options{}); err != nil {
			return err
		}
		return errPoor
	}, graph.NodeOptions{Retry: graph.Retry{Attempts: 3, Afresh: true, Initial: time.Nanosecond}})
	b.Edge(graph.Start, "judge")
	g := must(b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)}))(t)
	close(s.release)
	if _, err := g.Invoke(t.Context(), graph.With(), here); !errors.Is(err, errPoor) {
		t.Fatal(err)
	}
	s.want("done", "")
}
