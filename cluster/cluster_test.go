//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestApprovalThroughAnotherProcess(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Concurrency: 1})
	one := f.worker("one")
	approval := agent.Approvals(f.wait(f.ask("refund:a")))[0]

	// The paused thread holds neither a workflow nor the worker's only slot.
	f.awaitClosed("t")
	f.wantAnswer(f.submit("other", agent.Ask("fetch:b")), "b")
	f.awaitClosed("other")
	one.signal(syscall.SIGTERM)
	noError(t, one.Wait())

	answer := queue.Request{Graph: "shop", Input: graph.Resume(approval.Approve()), Options: graph.Options{Thread: "t"}}
	run, err := join(t, f.settings).Submit(t.Context(), answer)
	noError(t, err)
	_, err = f.Submit(t.Context(), answer)
	wantError(t, err, queue.ErrAnswered)
	f.worker("two")
	f.wantAnswer(run, "a")
	f.wantCalls("fetch:b@one refund:a@two")
}

func TestRunsOfAThreadGoInOrder(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	release := f.hold("fetch:0@one", "fetch:0@two")
	f.worker("one")
	f.worker("two")
	var want, got []string
	var last queue.Run
	for i := range 210 { // more than one activity, or one workflow, takes on
		want = append(want, fmt.Sprint("fetch:", i))
		last = f.ask(want[i])
	}
	release()
	f.wantAnswer(last, "209")
	for _, call := range f.heard() {
		call, _, _ = strings.Cut(call, "@")
		if strings.HasPrefix(call, "fetch:") {
			got = append(got, call)
		}
	}
	equal(t, got, want)

	f.awaitClosed("t")
	started := f.history("t")[0].GetWorkflowExecutionStartedEventAttributes()
	equal(t, started.Initiator, enums.CONTINUE_AS_NEW_INITIATOR_WORKFLOW)
}

// Each is submitted as the workflow of the last is ending.
func TestNoRunIsMissedWithoutTheSweep(t *testing.T) {
	f := newFleet(t, settings{Sweep: never})
	f.worker("one")
	for i := range 40 {
		time.Sleep(time.Duration(i) * time.Millisecond)
		f.wantAnswer(f.ask(fmt.Sprint("fetch:", i)), fmt.Sprint(i))
	}
}

func TestCancel(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	release := f.hold("fetch:b@one")
	f.worker("one")
	run := f.ask("fetch:a fetch:b")
	f.awaitCalls("fetch:b@one")

	noError(t, f.Cancel(t.Context(), "t", run.ID))
	f.awaitDropped("fetch:b@one")
	_, err := f.Wait(f.context(), "t", run.ID)
	wantError(t, err, context.Canceled)

	release()
	f.wantAnswer(f.submit("t", graph.Resume()), "a b")
	f.wantCalls("fetch:a@one fetch:b@one fetch:b@one")
}

func TestStreamIsLive(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	release := sync.OnceFunc(f.hold("fetch:b@one"))
	f.worker("one")
	run := f.ask("fetch:a fetch:b")
	var text string
	for e, err := range f.Stream(f.context(), "t", run.ID, queue.StreamOptions{}) {
		noError(t, err)
		if e.Delta.Kind == model.PartText {
			text += e.Delta.Text
		}
		if e.Node == "tools" {
			release()
		}
	}
	equal(t, text, "a b")
}

func TestTemporalHoldsOnlyIDs(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{DrainTimeout: time.Millisecond})
	f.hold("fetch:secret@one")
	one := f.worker("one")
	run := f.ask("fetch:secret refund:secret")
	f.awaitCalls("fetch:secret@one")
	one.signal(syscall.SIGTERM) // so that there is a failure to record
	_ = one.Wait()
	f.worker("two")
	f.wait(run)
	f.awaitClosed("t")

	events, failures := f.history("t"), 0
	for _, e := range events {
		if strings.Contains(e.String(), "secret") {
			t.Errorf("Temporal has seen the run: %v", e)
		}
		if failure := e.GetActivityTaskStartedEventAttributes().GetLastFailure(); failure != nil {
			failures++
			equal(t, slices.Contains([]string{"a thread's work was interrupted, and will be tried again", "a thread is left to another worker"}, failure.Message), true)
		}
	}
	equal(t, failures, 1)

	// A marker's other payload is the SDK's own note of the local activity.
	allowed := regexp.MustCompile(`^("t"|\d*|\{"ActivityID":.*"ActivityType":"deepgraph.Generation".*\})$`)
	seen := 0
	noError(t, proxy.VisitPayloads(t.Context(), &history.History{Events: events}, proxy.VisitPayloadsOptions{
		SkipSearchAttributes: true,
		Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*common.Payload) ([]*common.Payload, error) {
			for _, p := range payloads {
				seen++
				if !allowed.Match(p.Data) {
					t.Errorf("a payload is not an id: %s", p.Data)
				}
			}
			return payloads, nil
		},
	}))
	equal(t, seen >= 5, true)
}

func TestSweepsAddNothingToTheHistory(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	f.ask("fetch:a")
	before := len(f.history("t"))

	counting := &countedStarts{Client: f.temporal}
	c, err := cluster.New(t.Context(), cluster.Config{Graphs: f.Graphs(), Temporal: counting, Sweep: time.Millisecond})
	noError(t, err)
	await(t, "five sweeps", func() bool { return counting.starts.Load() >= 5 })
	noError(t, c.Shutdown(t.Context()))
	equal(t, len(f.history("t")), before)
}

type countedStarts struct {
	client.Client
	starts atomic.Int64
}

func (c *countedStarts) ExecuteWorkflow(ctx context.Context, opts client.StartWorkflowOptions, workflow any, args ...any) (client.WorkflowRun, error) {
	run, err := c.Client.ExecuteWorkflow(ctx, opts, workflow, args...)
	if err == nil {
		c.starts.Add(1)
	}
	return run, err
}

func TestWorkflowThatAnOperatorEndsIsRevived(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Sweep: 100 * time.Millisecond})
	run := f.ask("fetch:a")
	noError(t, f.temporal.TerminateWorkflow(t.Context(), cluster.WorkflowID(f.TaskQueue(), "t"), "", "by mistake"))
	f.worker("one")
	f.wantAnswer(run, "a")
}

func TestTwoClustersOnOneTemporal(t *testing.T) {
	t.Parallel()
	a, b := newFleet(t, settings{}), newFleet(t, settings{})
	release := a.hold("fetch:a@one")
	a.worker("one")
	b.worker("two")
	run := a.ask("fetch:a")
	a.awaitCalls("fetch:a@one")
	b.wantAnswer(b.ask("fetch:b"), "b") // in a thread of the same name
	release()
	a.wantAnswer(run, "a")
	a.wantCalls("fetch:a@one")
	b.wantCalls("fetch:b@two")
}

func TestAnyThreadID(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	f.worker("one")
	for _, thread := range []string{strings.Repeat("é", 128), strings.Repeat("é", 127) + "e", "a/b c\n\"<%", " "} {
		f.wantAnswer(f.submit(thread, agent.Ask("fetch:a")), "a")
	}
}

func TestRunWaitsForADirectCall(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	releaseDirect, releaseRun := f.hold("fetch:a@test"), f.hold("fetch:b@one")
	one := f.worker("one")
	g, thread := f.Graphs()["shop"], graph.Options{Thread: "t"}
	direct := make(chan error, 1)
	go func() {
		_, err := g.Invoke(t.Context(), agent.Ask("fetch:a"), thread)
		direct <- err
	}()
	f.awaitCalls("fetch:a@test")

	run := f.ask("fetch:b")
	one.awaitLog("waits for a direct call")
	releaseDirect()
	noError(t, <-direct)
	f.awaitCalls("fetch:b@one")
	_, err := g.Invoke(t.Context(), graph.Resume(), thread)
	wantError(t, err, checkpoint.ErrClaimed)

	releaseRun()
	f.wantAnswer(run, "b")
	f.wantCalls("fetch:a@test fetch:b@one")
}

func TestInputWaitsBehindAnApproval(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Sweep: never})
	first, second := f.ask("refund:a"), f.ask("fetch:b")
	f.worker("one")
	approval := agent.Approvals(f.wait(first))[0]
	f.awaitClosed("t")
	f.awaitWaiting(second, queue.ForPause)

	f.submit("t", graph.Resume(approval.Approve()))
	f.wantAnswer(second, "b")
	f.wantCalls("refund:a@one fetch:b@one")
}

func TestTheStoredRunReachesEveryWorker(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	one := f.worker("one")
	submit := func(in graph.Input, opts graph.Options) queue.Run {
		opts.Thread = "t"
		run, err := f.Submit(f.context(), queue.Request{Graph: "shop", Input: in, Options: opts})
		noError(t, err)
		return run
	}
	first := submit(agent.Ask("refund:a whoami:x"), graph.Options{Principal: "ana", Context: tenant.Of("acme"), Budget: graph.Budget{Calls: 2}})
	approval := agent.Approvals(f.wait(first))[0]
	one.signal(syscall.SIGTERM)
	noError(t, one.Wait())

	f.worker("two")
	answer := submit(graph.Resume(approval.Approve()), graph.Options{Principal: "bob"})
	_, err := f.Wait(f.context(), "t", answer.ID)
	wantError(t, err, graph.ErrBudget)
	f.wantAnswer(submit(graph.Resume(), graph.Options{Budget: graph.Budget{Calls: 3}}), "a ana@acme")
}

func TestErrorsKeepTheirIdentityAcrossProcesses(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	f.worker("one")
	_, err := f.Wait(f.context(), "t", f.ask("fail").ID)
	wantError(t, err, errOutOfStock)
}

func TestShutdownEndsWork(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	c, err := cluster.New(t.Context(), cluster.Config{Graphs: f.Graphs(), Temporal: f.temporal, TaskQueue: f.TaskQueue() + "-own", Logger: newLogger(t.Output())})
	noError(t, err)
	equal(t, c.TaskQueue(), f.TaskQueue()+"-own")
	worked := make(chan error)
	go func() { worked <- c.Work(t.Context()) }()
	run, err := c.Submit(t.Context(), queue.Request{Graph: "shop", Input: agent.Ask("fetch:a"), Options: graph.Options{Thread: "t"}})
	noError(t, err)
	f.wantAnswer(run, "a")

	noError(t, c.Shutdown(t.Context()))
	noError(t, <-worked)
	wantText(t, c.Work(t.Context()), "shut down")
}

func TestNewRefusesAnUnknownNamespace(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	temporal, err := client.NewClientFromExisting(f.temporal, client.Options{Namespace: "mistyped", Logger: log.NewStructuredLogger(newLogger(t.Output()))})
	noError(t, err)
	defer temporal.Close()
	_, err = cluster.New(t.Context(), cluster.Config{Graphs: f.Graphs(), Temporal: temporal})
	wantText(t, err, "mistyped")
}

func TestNewNamesTheMistake(t *testing.T) {
	file, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	noError(t, err)
	defer func() { noError(t, file.Close()) }()
	on := func(saver checkpoint.Saver) map[string]*graph.Graph {
		g, err := settings{}.shop(saver)
		noError(t, err)
		return map[string]*graph.Graph{"shop": g}
	}
	shared, temporal := on(new(postgres.DB)), doomed{}
	for want, config := range map[string]cluster.Config{
		"a *bolt.DB, belongs to one process":           {Graphs: on(file), Temporal: temporal},
		"a *checkpoint.Memory, belongs to one process": {Graphs: on(new(checkpoint.Memory)), Temporal: temporal},
		graph.ErrNoCheckpointer.Error():                {Graphs: on(nil), Temporal: temporal},
		`graph "shop" is nil`:                          {Graphs: map[string]*graph.Graph{"shop": nil}, Temporal: temporal},
		"at least one graph":                           {Temporal: temporal},
		"Config.Temporal":                              {Graphs: shared},
		"cannot be negative":                           {Graphs: shared, Temporal: temporal, Concurrency: -1},
		"at least 1s, not 5ns":                         {Graphs: shared, Temporal: temporal, Timeout: 5},
	} {
		_, err := cluster.New(t.Context(), config)
		wantText(t, err, want)
	}
}

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
