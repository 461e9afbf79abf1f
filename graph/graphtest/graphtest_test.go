package graphtest_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/graph/graphtest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

const day = 24 * time.Hour

var (
	total   = state.Value[int]("total")
	notes   = state.List[string]("notes")
	approve = graph.Question[int, bool]{Key: "approve"}
	paid    = graph.Signal[int]{Name: "paid"}
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A spy is a test that keeps its failures.
type spy struct {
	testing.TB
	failures []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func (s *spy) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *spy) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

// wantFailures runs test, which must fail once for each of wants, with that text.
func wantFailures(t *testing.T, test func(testing.TB), wants ...string) {
	t.Helper()
	s := &spy{TB: t}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		test(s)
	}()
	<-ended
	if len(s.failures) != len(wants) {
		t.Fatalf("got the failures %q, want %q", s.failures, wants)
	}
	for i, want := range wants {
		if !strings.Contains(s.failures[i], want) {
			t.Errorf("got the failure %q, want %q in it", s.failures[i], want)
		}
	}
}

func review(_ context.Context, t *graph.Task) error {
	t.Goto("audit")
	ok, err := approve.Ask(t, total.Get(t))
	if err != nil {
		return err
	}
	if !ok {
		return errors.New("declined")
	}
	notes.Append(t, "approved for "+t.Principal())
	t.Send("buy", total.Of(total.Get(t)+1))
	t.Exit()
	return nil
}

func TestANodeRunsAlone(t *testing.T) {
	opts := graphtest.Options{State: []state.Update{total.Of(900), notes.Of("old")}, Principal: "ana"}
	run := graphtest.Node(t, review, opts)
	shown, _ := approve.Read(run.State.Interrupts[0])
	equal(t, shown, 900)
	equal(t, len(run.Targets)+len(notes.Get(run.Writes)), 0)

	run.Resume(approve.Answer(run.State.Interrupts[0].ID, true))
	equal(t, run.Err, nil)
	equal(t, notes.Get(run.Writes), []string{"approved for ana"})
	equal(t, notes.Get(run.State), []string{"old", "approved for ana"})
	var targets []string
	for _, to := range run.Targets {
		targets = append(targets, fmt.Sprintf("%s %t %t %d", to.Node, to.Send, to.Exit, total.Get(to.Args)))
	}
	equal(t, targets, []string{"audit false false 0", "buy true false 901", " false true 0"})

	run = graphtest.Node(t, review, opts)
	run.Resume(approve.Answer(run.State.Interrupts[0].ID, false))
	equal(t, fmt.Sprint(run.Err), `node "node": declined`)
}

func TestAChildOfALoneNodeRoutesAsUsual(t *testing.T) {
	b := graph.New("child", notes)
	b.Node("first", func(_ context.Context, t *graph.Task) error { t.Goto("second"); return nil })
	b.Node("second", func(_ context.Context, t *graph.Task) error { notes.Append(t, "second"); return nil })
	b.Edge(graph.Start, "first")
	child, err := b.Compile(graph.Config{})
	equal(t, err, nil)
	run := graphtest.Node(t, func(ctx context.Context, _ *graph.Task) error {
		_, err := child.Invoke(ctx, graph.With(), graph.Options{})
		return err
	}, graphtest.Options{Channels: []state.Channel{notes}})
	equal(t, notes.Get(run.Writes), []string{"second"})
	equal(t, len(run.Targets), 0)
}

func TestAToolRunsAlone(t *testing.T) {
	buy := tool.New("buy", "Buys.", func(ctx context.Context, in struct{ Price int }) (string, error) {
		task := graph.TaskFrom(ctx)
		if _, err := approve.Ask(task, in.Price); err != nil {
			return "", err
		}
		total.Set(task, total.Get(task)+in.Price)
		call, _ := agent.CallFrom(ctx)
		return "called as " + call.Name, nil
	})
	opts := graphtest.Options{State: []state.Update{total.Of(1)}}
	run := graphtest.Tool(t, buy, `{"Price": 5}`, opts)
	run.Resume(approve.Answer(run.State.Interrupts[0].ID, true))
	equal(t, run.Result.Text(), "called as buy")
	equal(t, total.Get(run.Writes), 6)

	run = graphtest.Tool(t, buy, `{"Price": "five"}`, opts)
	equal(t, run.Result.IsError, true)
}

// remind notes each day on which it has not been paid.
func remind(ctx context.Context, t *graph.Task) error {
	for {
		amount, err := paid.WaitFor(ctx, day)
		if !errors.Is(err, graph.ErrExpired) {
			total.Set(t, amount)
			return err
		}
		notes.Append(t, "reminder")
	}
}

var reminding = graphtest.Options{Channels: []state.Channel{total, notes}, Signals: []graph.AnySignal{paid}}

func TestTheClockStopsAtEachDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		run := graphtest.Node(t, remind, reminding)
		run.Advance(3*day + time.Hour)
		equal(t, time.Since(start), 3*day+time.Hour)
		equal(t, run.State.Due().Sub(start), 4*day)

		run.Signal(paid.Of("", 40))
		equal(t, len(notes.Get(run.Writes)), 3)
		equal(t, total.Get(run.Writes), 40)
	})
}

func TestMisuseFailsTheTest(t *testing.T) {
	wantFailures(t, func(t testing.TB) { graphtest.Node(t, remind, reminding).Advance(day) }, "wrap the test in synctest.Test")
	wantFailures(t, func(t testing.TB) {
		graphtest.Node(t, remind, reminding).Resume(approve.Answer("unknown", true))
	}, "the call was refused")
}
