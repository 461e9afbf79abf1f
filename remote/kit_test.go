package remote_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/tool"
)

var (
	here   = graph.Options{Thread: "here"}
	colour = graph.Question[string, int]{Key: "colour"}
)

// obedient makes a call for each order, `name {arguments}`, in a user's message,
// and reports the results of calls.
func obedient(_ context.Context, req model.Request) (model.Message, error) {
	var results []string
	for _, m := range slices.Backward(req.Messages) {
		if m.Role != model.RoleTool {
			break
		}
		results = slices.Insert(results, 0, m.Text())
	}
	if len(results) > 0 {
		return model.Assistant(strings.Join(results, " + ")), nil
	}
	var calls []model.Call
	for order := range strings.SplitSeq(req.Messages[len(req.Messages)-1].Text(), "\n") {
		if order == "fail" {
			return model.Message{}, errors.New("the model is on fire")
		}
		name, args, _ := strings.Cut(order, " ")
		calls = append(calls, modeltest.Call(name, args))
	}
	return model.Assistant("", calls...), nil
}

func delegate(subagent, orders string) string {
	return "task " + deepagent.TaskCall(subagent, orders).Args
}

// A site is a real server, with a deep agent whose tool "pay" is gated, "hold"
// waits for a release, and "choose" asks a question.
type site struct {
	remote.Endpoint
	t     *testing.T
	queue *queue.Queue
	agent *graph.Graph

	held, release chan struct{}
	trouble       atomic.Pointer[error] // Its model fails with this when it would report.
	intercept     atomic.Pointer[func(http.ResponseWriter, *http.Request, http.Handler)]

	mu   sync.Mutex
	paid []string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, held: make(chan struct{}, 8), release: make(chan struct{})}
	pay := tool.New("pay", "Pay.", func(_ context.Context, in struct{ To string }) (string, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.paid = append(s.paid, in.To)
		return "paid " + in.To, nil
	})
	hold := tool.New("hold", "Wait.", func(ctx context.Context, _ struct{}) (string, error) {
		s.held <- struct{}{}
		select {
		case <-s.release:
			return "released", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	choose := tool.New("choose", "Ask.", func(ctx context.Context, _ struct{}) (int, error) {
		return colour.Ask(graph.TaskFrom(ctx), "which?")
	})
	db := new(checkpoint.Memory)
	s.agent = must(deepagent.New(deepagent.Config{
		Model: modeltest.Func(s.think), Tools: []tool.Tool{pay, hold, choose}, InterruptOn: agent.Gate("pay"), Checkpointer: db,
		Middleware: []agent.Middleware{agent.AskUser(agent.AskUserConfig{})},
	}))(t)
	judge := must(agent.New(agent.Config{
		Model: modeltest.Func(obedient), ResponseFormat: agent.FormatOf[struct{ Guilty bool }](), Checkpointer: db,
	}))(t)
	quiet := slog.New(slog.DiscardHandler)
	s.queue = must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"agent": s.agent, "judge": judge}, Logger: quiet}))(t)
	handler := must(server.New(s.queue, server.Config{Token: "the-secret", Logger: quiet}))(t)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := s.intercept.Load(); intercept != nil {
			(*intercept)(w, r, handler)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		handler.Close()
		web.Close()
		_ = s.queue.Shutdown(t.Context()) // which has ended, so there is no grace
	})
	s.Endpoint = remote.Endpoint{URL: web.URL, Token: "the-secret"}
	return s
}

func (s *site) think(ctx context.Context, req model.Request) (model.Message, error) {
	trouble := s.trouble.Load()
	if trouble != nil && req.Messages[len(req.Messages)-1].Role == model.RoleTool {
		return model.Message{}, *trouble
	}
	return obedient(ctx, req)
}

// parent returns an agent with the site as its subagent "far", of both kinds.
func (s *site) parent(db checkpoint.Saver, gates ...string) *graph.Graph {
	return must(deepagent.New(deepagent.Config{
		Model: modeltest.Func(obedient), Checkpointer: db, InterruptOn: agent.Gate(gates...),
		CompiledSubAgents: []compiled.SubAgent{{Name: "far", Description: "Far.", Runnable: compiled.Graph(must(remote.New(s.Endpoint))(s.t))}},
		Middleware:        []agent.Middleware{remote.Async(remote.SubAgent{Name: "far", Description: "Far.", Endpoint: s.Endpoint})},
	}))(s.t)
}

// settle waits for the site's runs, and returns them, oldest first.
func (s *site) settle() (runs []queue.Run) {
	for run, err := range s.queue.Runs(s.t.Context(), queue.Query{}) {
		must(run, err)(s.t)
		_, _ = s.queue.Wait(s.t.Context(), run.Thread, run.ID) // its status tells
		runs = append(runs, must(s.queue.Run(s.t.Context(), run.Thread, run.ID))(s.t))
	}
	slices.Reverse(runs)
	return runs
}

// want takes the statuses of the site's runs, and whom it paid.
func (s *site) want(runs, paid string) {
	s.t.Helper()
	var statuses []string
	for _, run := range s.settle() {
		statuses = append(statuses, string(run.Status))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	equal(s.t, fmt.Sprint(statuses, s.paid), "["+runs+"] ["+paid+"]")
}

// approvals returns those of the site's first thread.
func (s *site) approvals() (graph.Options, []agent.Approval) {
	there := graph.Options{Thread: s.settle()[0].Thread}
	return there, agent.Approvals(must(s.agent.State(s.t.Context(), there))(s.t))
}

// approve answers as someone at the site would.
func (s *site) approve() {
	there, waiting := s.approvals()
	must(s.queue.Submit(s.t.Context(), queue.Request{Graph: "agent", Input: graph.Resume(waiting[0].Approve()), Options: there}))(s.t)
	s.settle()
}

// takeOver makes the parent's run save nothing more, as a kill would.
func takeOver(t *testing.T, db checkpoint.Saver) {
	claim, err := db.Claim(t.Context(), here.Thread, checkpoint.Token{Generation: 1})
	if err == nil {
		err = claim.Release(t.Context())
	}
	if err != nil {
		t.Error(err)
	}
}

// afterSubmit calls fn once, when the site has handled a request that starts a run
// and then loses the response.
func (s *site) afterSubmit(fn func()) {
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPost {
			next.ServeHTTP(w, r)
			return
		}
		s.intercept.Store(nil)
		next.ServeHTTP(httptest.NewRecorder(), r)
		fn()
		panic(http.ErrAbortHandler)
	}))
}

func invoke(t *testing.T, g *graph.Graph, in graph.Input) *graph.Snapshot {
	t.Helper()
	return must(g.Invoke(t.Context(), in, here))(t)
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("got %q, want it to have %q", got, want)
		}
	}
}
