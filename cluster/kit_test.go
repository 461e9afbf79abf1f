//go:build unix

package cluster_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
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
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
)

// patience ends a test that hangs. Nothing waits for it to pass.
const patience = 3 * time.Minute

// slow is a Timeout that no live worker should miss, and a Sweep that a test
// should not need. An overloaded Temporal can drop a task or a signal, and only
// these two make that good.
const slow = 30 * time.Second

// never is a DrainTimeout or a Sweep that a test must do without.
const never = time.Hour

// A fleet is one cluster on real services. The test's own process submits and
// reads, and each worker is a process of its own.
type fleet struct {
	node
	ledger
	t        testing.TB
	settings settings
}

// newFleet fills in the services that s lacks.
func newFleet(t testing.TB, s settings) *fleet {
	t.Helper()
	f := &fleet{t: t}
	if s.Postgres == "" {
		s.Postgres = servicetest.Database(t)
	}
	ledger := httptest.NewServer(&f.ledger)
	t.Cleanup(ledger.Close)
	s.Name, s.Ledger, s.Temporal = "test", ledger.URL, cmp.Or(s.Temporal, servicetest.Temporal(t))
	s.Timeout, s.Sweep = cmp.Or(s.Timeout, slow), cmp.Or(s.Sweep, slow)
	f.settings, f.node = s, join(t, s)
	return f
}

func join(t testing.TB, s settings) node {
	t.Helper()
	n, leave, err := s.join(t.Context(), newLogger(t.Output()))
	noError(t, err)
	t.Cleanup(leave)
	return n
}

func newLogger(w io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)) }

func (f *fleet) context() context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	f.t.Cleanup(cancel)
	return ctx
}

func (f *fleet) submit(thread string, in graph.Input) queue.Run {
	f.t.Helper()
	run, err := f.Submit(f.context(), queue.Request{Graph: "shop", Input: in, Options: graph.Options{Thread: thread}})
	noError(f.t, err)
	return run
}

func (f *fleet) ask(prompt string) queue.Run {
	f.t.Helper()
	return f.submit("t", agent.Ask(prompt))
}

func (f *fleet) wait(run queue.Run) *graph.Snapshot {
	f.t.Helper()
	snap, err := f.Wait(f.context(), run.Thread, run.ID)
	noError(f.t, err)
	return snap
}

func (f *fleet) wantAnswer(run queue.Run, want string) {
	f.t.Helper()
	equal(f.t, agent.Answer(f.wait(run)), want)
}

// wantCalls takes every start of a tool so far, as "fetch:a@worker".
func (f *fleet) wantCalls(want string) {
	f.t.Helper()
	tools := slices.DeleteFunc(f.heard(), func(call string) bool { return strings.HasPrefix(call, "model:") })
	equal(f.t, strings.Join(tools, " "), want)
}

func (f *fleet) awaitCalls(calls ...string) {
	f.t.Helper()
	for _, call := range calls {
		await(f.t, call, func() bool { return slices.Contains(f.heard(), call) })
	}
}

// awaitWaiting returns a run's wait, once it has one with the given reason.
func (f *fleet) awaitWaiting(run queue.Run, reason queue.Reason) *queue.Wait {
	f.t.Helper()
	await(f.t, "a wait for "+string(reason), func() bool {
		var err error
		run, err = f.Run(f.t.Context(), run.Thread, run.ID)
		noError(f.t, err)
		return run.Waiting != nil && run.Waiting.Reason == reason
	})
	return run.Waiting
}

// awaitClosed waits until Temporal has no open workflow for the thread.
func (f *fleet) awaitClosed(thread string) {
	f.t.Helper()
	await(f.t, "the end of the workflow", func() bool {
		return f.describe(thread).WorkflowExecutionInfo.Status == enums.WORKFLOW_EXECUTION_STATUS_COMPLETED
	})
}

func (f *fleet) describe(thread string) *workflowservice.DescribeWorkflowExecutionResponse {
	f.t.Helper()
	described, err := f.temporal.WorkflowService().DescribeWorkflowExecution(f.t.Context(), &workflowservice.DescribeWorkflowExecutionRequest{
		Namespace: "default", Execution: &common.WorkflowExecution{WorkflowId: cluster.WorkflowID(f.TaskQueue(), thread)},
	})
	noError(f.t, err)
	return described
}

// history returns that of the thread's latest workflow, if it has one.
func (f *fleet) history(thread string) (events []*history.HistoryEvent) {
	f.t.Helper()
	all := f.temporal.GetWorkflowHistory(f.t.Context(), cluster.WorkflowID(f.TaskQueue(), thread), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for all.HasNext() {
		e, err := all.Next()
		if _, none := errors.AsType[*serviceerror.NotFound](err); none {
			return nil
		}
		noError(f.t, err)
		events = append(events, e)
	}
	return events
}

// A process is a run of shop_test.go. It ends with the test.
type process struct {
	*exec.Cmd
	t       testing.TB
	logFile string
}

// worker starts a worker, and returns once it has joined.
func (f *fleet) worker(name string) *process {
	f.t.Helper()
	s := f.settings
	s.Name = name
	p := start(f.t, s)
	p.awaitLog("Started Worker")
	return p
}

func start(t testing.TB, s settings) *process {
	t.Helper()
	encoded, err := json.Marshal(s)
	noError(t, err)
	self, err := os.Executable()
	noError(t, err)
	p := &process{Cmd: exec.Command(self), t: t, logFile: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logFile)
	noError(t, err)
	p.Env, p.Stderr = append(os.Environ(), settingsVariable+"="+string(encoded)), log
	_, err = p.StdinPipe()
	noError(t, errors.Join(err, p.Start(), log.Close()))
	t.Cleanup(func() {
		p.kill()
		if strings.Contains(p.log(), "DATA RACE") || t.Failed() {
			t.Errorf("the log of %s:\n%s", s.Name, p.log())
		}
	})
	return p
}

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	noError(p.t, p.Process.Signal(signal))
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have ended
	_ = p.Wait()
}

func (p *process) log() string {
	data, err := os.ReadFile(p.logFile)
	noError(p.t, err)
	return string(data)
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	await(p.t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.log(), text) })
}

// A ledger is the world outside a cluster. It records each call as it starts,
// and can keep one from returning.
type ledger struct {
	mu      sync.Mutex
	calls   []string // as "call@worker"
	held    map[string]chan struct{}
	dropped []string // calls that were held, and whose worker hung up

	// outage makes it refuse the call "online".
	outage atomic.Bool

	// during, if set before any call, is called in the middle of each.
	during func(call, worker string)
}

func (l *ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("call") == "online" {
		if l.outage.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return
	}
	call := r.FormValue("call") + "@" + r.FormValue("by")
	l.mu.Lock()
	l.calls = append(l.calls, call)
	released := l.held[call]
	l.mu.Unlock()
	if l.during != nil {
		l.during(r.FormValue("call"), r.FormValue("by"))
	}
	if released == nil {
		return
	}
	select {
	case <-released:
	case <-r.Context().Done():
		l.mu.Lock()
		defer l.mu.Unlock()
		l.dropped = append(l.dropped, call)
	}
}

func (l *ledger) hold(calls ...string) (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	released := make(chan struct{})
	for _, call := range calls {
		l.held[call] = released
	}
	return func() { close(released) }
}

func (l *ledger) heard() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

// counts returns how often each call was started, by any worker.
func (l *ledger) counts() map[string]int {
	counts := map[string]int{}
	for _, call := range l.heard() {
		call, _, _ = strings.Cut(call, "@")
		counts[call]++
	}
	return counts
}

func (f *fleet) awaitDropped(call string) {
	f.t.Helper()
	await(f.t, "the cancelling of "+call, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.Contains(f.dropped, call)
	})
}

// await polls, since what it waits for is in other processes.
func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func noError(t testing.TB, err error) {
	t.Helper()
	wantError(t, err, nil)
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
