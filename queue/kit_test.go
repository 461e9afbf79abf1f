package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	order = state.Value[string]("order")
	trail = state.List[string]("trail")
	query = graph.Question[string, string]{Key: "query"}

	errBoom = errors.New("boom")
	quiet   = slog.New(slog.DiscardHandler)
)

// A shop is a queue of the graph "shop", whose nodes are "first" and "second".
// The order says what the second does: "hold" waits for a release, "ask" asks,
// "fail" fails, "chat" reports progress, "flaky" returns the shop's trouble, and
// the rest misbehave.
type shop struct {
	*queue.Queue
	t       *testing.T
	db      checkpoint.RunSaver
	graph   *graph.Graph
	release chan struct{}

	mu      sync.Mutex
	ran     []string
	trouble error
}

const chatLines = 1000

type bomb struct{}

func (bomb) MarshalJSON() ([]byte, error) { panic("bang") }

func inShop(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) { test(t, openShop(t, new(checkpoint.Memory), queue.Config{})) })
}

func openShop(t *testing.T, db checkpoint.RunSaver, config queue.Config) *shop {
	t.Helper()
	s := &shop{t: t, db: db, release: make(chan struct{})}
	b := graph.New("shop", order, trail)
	b.Node("first", func(_ context.Context, t *graph.Task) error {
		trail.Append(t, s.start(t))
		return nil
	})
	b.Node("second", s.second)
	b.Edge(graph.Start, "first")
	b.Edge("first", "second")
	var err error
	s.graph, err = b.Compile(graph.Config{Checkpointer: db})
	noError(t, err)

	config.Graphs, config.Logger = map[string]*graph.Graph{"shop": s.graph}, quiet
	s.Queue, err = queue.New(config)
	noError(t, err)
	t.Cleanup(s.kill)
	return s
}

func (s *shop) start(t *graph.Task) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ran = append(s.ran, t.Node()+":"+order.Get(t))
	return s.ran[len(s.ran)-1]
}

func (s *shop) second(ctx context.Context, t *graph.Task) error {
	trail.Append(t, s.start(t))
	switch order.Get(t) {
	case "hold":
		select {
		case <-s.release:
		case <-ctx.Done():
			return ctx.Err()
		}
	case "ask":
		answer, err := query.Ask(t, "sure?")
		trail.Append(t, answer)
		return err
	case "fail":
		return fmt.Errorf("%w: %w", errBoom, graph.ErrBudget)
	case "flaky":
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.trouble
	case "outage":
		return fmt.Errorf("another database: %w", checkpoint.ErrUnavailable)
	case "drained":
		return fmt.Errorf("another run: %w", graph.ErrDrained)
	case "exit":
		runtime.Goexit()
	case "bomb":
		t.Progress(bomb{})
	case "chat":
		for i := range chatLines {
			t.Progress(i)
		}
	}
	return nil
}

func (s *shop) setTrouble(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = err
}

// kill shuts the queue down with no grace.
func (s *shop) kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.Shutdown(ctx) // it is bound to report ctx
}

func request(what string) queue.Request {
	return queue.Request{Graph: "shop", Input: graph.With(order.Of(what), trail.Of("in")), Options: graph.Options{Thread: "t", Abandon: true}}
}

// patient is a request that abandons nothing.
func patient(what string) queue.Request {
	req := request(what)
	req.Options.Abandon = false
	return req
}

func resuming(answers ...graph.Answer) queue.Request {
	return queue.Request{Graph: "shop", Input: graph.Resume(answers...), Options: graph.Options{Thread: "t"}}
}

func with(req queue.Request, strategy queue.Strategy) queue.Request {
	req.IfBusy = strategy
	return req
}

// submit returns once the queue has done all that it can without time passing.
func (s *shop) submit(req queue.Request) queue.Run {
	s.t.Helper()
	run, err := s.Submit(s.t.Context(), req)
	noError(s.t, err)
	synctest.Wait()
	return run
}

func (s *shop) refuses(req queue.Request, want error) {
	s.t.Helper()
	_, err := s.Submit(s.t.Context(), req)
	wantError(s.t, err, want)
}

func (s *shop) wait(run queue.Run, want error) *graph.Snapshot {
	s.t.Helper()
	snap, err := s.Wait(s.t.Context(), run.Thread, run.ID)
	wantError(s.t, err, want)
	return snap
}

// look returns a run as it is now.
func (s *shop) look(run queue.Run) queue.Run {
	s.t.Helper()
	run, err := s.Run(s.t.Context(), run.Thread, run.ID)
	noError(s.t, err)
	return run
}

func (s *shop) wantWaiting(run queue.Run, want queue.Reason) *queue.Wait {
	s.t.Helper()
	run = s.look(run)
	if run.Waiting == nil || run.Waiting.Reason != want {
		s.t.Fatalf("the run is %s and waits for %+v, want %s", run.Status, run.Waiting, want)
	}
	return run.Waiting
}

// yes answers the thread's first interrupt.
func (s *shop) yes() queue.Request {
	s.t.Helper()
	return resuming(query.Answer(s.state().Interrupts[0].ID, "yes"))
}

func (s *shop) state() *graph.Snapshot {
	s.t.Helper()
	snap, err := s.graph.State(s.t.Context(), graph.Options{Thread: "t"})
	noError(s.t, err)
	return snap
}

// wantRuns takes the statuses of the thread's runs, oldest first.
func (s *shop) wantRuns(want string) {
	s.t.Helper()
	got := ""
	for run, err := range s.Runs(s.t.Context(), queue.Query{Thread: "t"}) {
		noError(s.t, err)
		got = string(run.Status) + " " + got
	}
	equal(s.t, strings.TrimSpace(got), want)
}

func (s *shop) wantRan(want string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	equal(s.t, strings.Join(s.ran, " "), want)
}

func wantTrail(t *testing.T, snap *graph.Snapshot, want string) {
	t.Helper()
	equal(t, strings.Join(trail.Get(snap), " "), want)
}

// oneNode returns a graph whose only node is fn.
func oneNode(t *testing.T, config graph.Config, fn func(context.Context, *graph.Task) error, channels ...state.Channel) *graph.Graph {
	t.Helper()
	b := graph.New("g", channels...)
	b.Node("work", fn)
	b.Edge(graph.Start, "work")
	g, err := b.Compile(config)
	noError(t, err)
	return g
}

// openFor is openShop for another graph, which takes the shop's name.
func openFor(t *testing.T, g *graph.Graph, config queue.Config) *shop {
	t.Helper()
	config.Graphs = map[string]*graph.Graph{"shop": g}
	config.Logger = quiet
	q, err := queue.New(config)
	noError(t, err)
	s := &shop{Queue: q, t: t, db: q.Checkpointer(), graph: g}
	t.Cleanup(s.kill)
	return s
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	wantError(t, err, nil)
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
