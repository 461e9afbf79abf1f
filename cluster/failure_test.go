//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// quick is the Timeout of the tests that wait for one.
const quick = 3 * time.Second

func TestKillAmidParallelSubagents(t *testing.T) {
	f := newFleet(t, settings{Timeout: quick})
	f.settings.Timeout = 0 // the workers' default is what has to meet the limit
	// One subagent is in its first tool, one in its second, and one in its model.
	cut := []string{"fetch:a1@one", "fetch:b2@one", "model:fetch:c1 fetch:c2#2@one"}
	f.hold(cut...)
	one := f.worker("one")
	run := f.ask("fetch:x task:a,b,c")
	f.awaitCalls(cut...)
	f.worker("two")
	before := f.counts()

	killed := time.Now()
	one.kill()
	f.awaitCalls("fetch:a1@two")
	took := time.Since(killed)
	t.Logf("taken over in %v", took)
	if took > 10*time.Second {
		t.Errorf("the takeover took %v, and may take 10s", took)
	}
	f.wantAnswer(run, "x a1 a2 b1 b2 c1 c2")

	var repeated []string
	for call, n := range f.counts() {
		if before[call] > 0 && n > before[call] {
			repeated = append(repeated, call+"@one")
		}
	}
	equal(t, slices.Sorted(slices.Values(repeated)), cut)

	// Readers can tell the attempts apart, and miss nothing of either.
	var attempts []int
	for e, err := range f.Stream(f.context(), "t", run.ID, queue.StreamOptions{}) {
		noError(t, err)
		attempts = append(attempts, e.Attempt)
		equal(t, e.Seq, len(attempts))
	}
	equal(t, slices.IsSorted(attempts) && attempts[0] < attempts[len(attempts)-1], true)
}

func TestKillDuringAnApprovedCallLeavesItInDoubt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Timeout: quick})
	f.hold("refund:a@one")
	one := f.worker("one")
	run := f.submit("t", graph.Resume(agent.Approvals(f.wait(f.ask("refund:a")))[0].Approve()))
	f.awaitCalls("refund:a@one")
	one.kill()
	f.worker("two")

	doubt := agent.Approvals(f.wait(run))[0]
	equal(t, doubt.InDoubt, true)
	f.wantAnswer(f.submit("t", graph.Resume(doubt.Respond("it went through"))), "it went through")
	f.wantCalls("refund:a@one")
}

// Each worker is frozen where its next act would be a different one: saving a
// tool's result, or saving a reply and starting the tool that it calls. The
// thread is still being worked on when they thaw.
func TestFrozenWorkerDoesNothingOnceReplaced(t *testing.T) {
	t.Parallel()
	for name, frozenIn := range map[string]string{"tool": "fetch:a@one", "model": "model:fetch:a fetch:b fetch:c#1@one"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, settings{Timeout: quick})
			releaseOne, releaseTwo := f.hold(frozenIn), f.hold("fetch:c@two")
			one := f.worker("one")
			run := f.ask("fetch:a fetch:b fetch:c")
			f.awaitCalls(frozenIn)
			attempt := f.describe("t").PendingActivities[0].Attempt
			one.signal(syscall.SIGSTOP)
			f.worker("two")
			f.awaitCalls("fetch:c@two")
			releaseOne()
			calls, records := f.heard(), f.records("t")

			// It also finds the attempts that its open polls were given.
			one.signal(syscall.SIGCONT)
			stopped := fmt.Sprintf(" thread=t attempt=%d ", attempt)
			one.awaitLog(stopped)

			// One that froze in a transaction has been hung up on. Anything else,
			// such as a record out of order, means that a write got past the fence.
			why := regexp.MustCompile(stopped + ".*").FindString(one.log())
			if !strings.Contains(why, checkpoint.ErrFenced.Error()) && !strings.Contains(why, checkpoint.ErrUnavailable.Error()) {
				t.Errorf("it was not the fence that stopped the worker:%s", why)
			}
			one.signal(syscall.SIGTERM)
			noError(t, one.Wait())
			equal(t, f.heard(), calls)
			equal(t, f.records("t"), records)

			releaseTwo()
			f.wantAnswer(run, "a b c")
			equal(t, f.heard()[len(calls):], []string{"model:fetch:a fetch:b fetch:c#3@two"})
			var attempts []int
			for e, err := range f.Stream(f.context(), "t", run.ID, queue.StreamOptions{}) {
				noError(t, err)
				attempts = append(attempts, e.Attempt)
			}
			equal(t, slices.IsSorted(attempts), true)
		})
	}
}

// records returns a thread's checkpoints as they are stored. It leaves out the
// events, which a live worker saves a moment after they happen.
func (f *fleet) records(thread string) (all []string) {
	f.t.Helper()
	logs, err := f.db.Logs(f.t.Context(), thread)
	noError(f.t, err)
	for _, log := range slices.DeleteFunc(logs, func(log string) bool { return strings.HasPrefix(log, "run-") }) {
		for r, err := range f.db.Read(f.t.Context(), thread, log, 0) {
			noError(f.t, err)
			all = append(all, fmt.Sprintf("%s %d %q", log, r.Seq, r.Data))
		}
	}
	equal(f.t, len(all) > 0, true)
	return all
}

func TestWorkerCutOffFromTemporalStopsOnceReplaced(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Timeout: quick})
	f.hold("fetch:b@one")
	link, cut := context.WithCancel(t.Context())
	s := f.settings
	s.Name, s.Temporal = "one", relay(link, t, s.Temporal)
	start(t, s)
	run := f.ask("fetch:a fetch:b fetch:c")
	f.awaitCalls("fetch:b@one")

	cut()
	f.worker("two")
	f.awaitDropped("fetch:b@one")
	f.wantAnswer(run, "a b c")
	f.wantCalls("fetch:a@one fetch:b@one fetch:b@two fetch:c@two")
}

// The worker still reaches Temporal, so it goes on being given tasks.
func TestWorkerCutOffFromPostgresKeepsNoThread(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	release := f.hold("fetch:b@one")
	link, cut := context.WithCancel(t.Context())
	db, err := url.Parse(f.settings.Postgres)
	noError(t, err)
	db.Host = relay(link, t, db.Host)
	s := f.settings
	s.Name, s.Postgres = "one", db.String()
	one := start(t, s)
	begun := f.ask("fetch:a fetch:b")
	f.awaitCalls("fetch:b@one")

	cut()
	release()
	late := f.submit("late", agent.Ask("fetch:c"))
	one.awaitLog(" thread=late ")
	f.worker("two")
	f.wantAnswer(begun, "a b")
	f.wantAnswer(late, "c")
	equal(t, f.counts()["fetch:a"], 1)
}

// relay returns an address that leads to another until ctx ends. It then hangs
// up on everyone.
func relay(ctx context.Context, t *testing.T, to string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { noError(t, listener.Close()) })
	pipe := func(from, to net.Conn) {
		context.AfterFunc(ctx, func() { _ = to.Close() })
		_, _ = io.Copy(to, from)
	}
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			out, err := new(net.Dialer).DialContext(ctx, "tcp", to)
			if err != nil {
				_ = in.Close()
				continue
			}
			go pipe(in, out)
			go pipe(out, in)
		}
	}()
	return listener.Addr().String()
}

func TestPostgresRestart(t *testing.T) {
	t.Parallel()
	postgres := servicetest.StartPostgres(t)
	f := newFleet(t, settings{Postgres: postgres.Addr})
	release := f.hold("fetch:b@one")
	one := f.worker("one")
	run := f.ask("fetch:a fetch:b fetch:c")
	f.awaitCalls("fetch:b@one")
	answer := make(chan string)
	go func(ctx context.Context) {
		snap, err := f.Wait(ctx, "t", run.ID)
		if err != nil {
			answer <- err.Error()
			return
		}
		answer <- agent.Answer(snap)
	}(f.context())

	postgres.Stop()
	release() // with nowhere to save the result
	one.awaitLog("will be tried again")
	postgres.Start()

	equal(t, <-answer, "a b c")
	f.wantCalls("fetch:a@one fetch:b@one fetch:b@one fetch:c@one")
	f.wantAnswer(f.ask("fetch:d"), "d")
}

func TestTemporalRestart(t *testing.T) {
	t.Parallel()
	temporal := servicetest.StartTemporal(t)
	f := newFleet(t, settings{Temporal: temporal.Addr, Timeout: quick, Sweep: time.Second})
	releaseShort := f.hold("fetch:a@one")
	releaseLong := f.hold("fetch:d@one")
	one := f.worker("one")
	short, long := f.ask("fetch:a fetch:b"), f.submit("long", agent.Ask("fetch:c fetch:d fetch:e"))
	f.awaitCalls("fetch:a@one", "fetch:d@one")

	// Runs under way do not need Temporal, and new ones are accepted.
	temporal.Stop()
	one.awaitLog("RecordActivityHeartbeat with error")
	releaseShort()
	f.wantAnswer(short, "a b")
	late := f.submit("late", agent.Ask("fetch:f"))

	temporal.Start()
	f.wantAnswer(late, "f")
	releaseLong()
	f.wantAnswer(long, "c d e")
	f.wantAnswer(f.ask("fetch:g"), "g") // whose workflow never heard that the last had ended

	counts := f.counts()
	maps.DeleteFunc(counts, func(call string, n int) bool { return n == 1 || call == "fetch:d" }) // Temporal may have timed that out
	equal(t, counts, map[string]int{})

	// Nor does a worker need Temporal in order to stop.
	temporal.Stop()
	one.signal(syscall.SIGTERM)
	noError(t, one.Wait())
}

func TestRefusedHeartbeatCutsNoToolShort(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Timeout: quick, Sweep: never})
	release := f.hold("fetch:a@one")
	one := f.worker("one")
	run := f.ask("fetch:a fetch:b")
	f.awaitCalls("fetch:a@one")
	noError(t, f.temporal.TerminateWorkflow(t.Context(), cluster.WorkflowID(f.TaskQueue(), "t"), "", "by mistake"))
	one.awaitLog("RecordActivityHeartbeat with error")
	release()
	f.wantAnswer(run, "a b")
	f.wantCalls("fetch:a@one fetch:b@one")
}

func TestCrashBetweenSavingAndSignalling(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	noError(t, f.Shutdown(t.Context())) // so that this process does not sweep
	f.settings.Sweep = 100 * time.Millisecond
	one := f.worker("one")
	f.wantAnswer(f.submit("other", agent.Ask("fetch:x")), "x") // its first sweep is behind it
	one.signal(syscall.SIGSTOP)

	s := f.settings
	s.Name, s.Submit = "submitter", "fetch:a"
	equal(t, fmt.Sprint(start(t, s).Wait()), "signal: killed")
	run, err := f.Run(t.Context(), "t", "r")
	noError(t, err)
	equal(t, run.Status, queue.Pending)
	equal(t, len(f.history("t")), 0)

	one.signal(syscall.SIGCONT)
	f.wantAnswer(run, "a")
	f.wantCalls("fetch:x@one fetch:a@one")
}

func TestStoppingWorkerDrains(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{DrainTimeout: never})
	release := f.hold("fetch:a@one")
	one := f.worker("one")
	run := f.ask("fetch:a fetch:b")
	f.awaitCalls("fetch:a@one")
	f.worker("two")

	one.signal(syscall.SIGTERM)
	one.awaitLog("the worker is stopping")
	release()
	noError(t, one.Wait())
	f.wantAnswer(run, "a b")
	f.wantCalls("fetch:a@one fetch:b@two")
}

func TestStoppingWorkerGivesUpAfterItsDrainTimeout(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{DrainTimeout: time.Millisecond})
	f.hold("fetch:a@one")
	one := f.worker("one")
	run := f.ask("fetch:a")
	f.awaitCalls("fetch:a@one")

	one.signal(syscall.SIGTERM)
	equal(t, fmt.Sprint(one.Wait()), "exit status 1")
	one.awaitLog("steps still under way after 1ms were cancelled")
	f.worker("two")
	f.wantAnswer(run, "a")
	f.wantCalls("fetch:a@one fetch:a@two")
}

func TestCancelOfARunWhoseWorkerDied(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Timeout: quick})
	f.hold("fetch:a@one")
	one := f.worker("one")
	run := f.ask("fetch:a")
	f.awaitCalls("fetch:a@one")
	one.kill()
	noError(t, f.Cancel(t.Context(), "t", run.ID))

	f.worker("two")
	_, err := f.Wait(f.context(), "t", run.ID)
	wantError(t, err, context.Canceled)
	f.wantCalls("fetch:a@one")
}

func TestAnOutageHoldsNoWorkerAndOutlivesOne(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Concurrency: 1, Timeout: 2 * time.Second, Sweep: time.Second})
	f.outage.Store(true)
	one := f.worker("one")
	run := f.ask("fetch:a offline:b")
	wantError(t, f.awaitWaiting(run, queue.ForOutage).Err, model.ErrUnavailable)
	f.awaitClosed("t")
	f.wantAnswer(f.submit("other", agent.Ask("fetch:c")), "c")

	one.kill()
	f.outage.Store(false)
	f.worker("two")
	f.wantAnswer(run, "a b")
	f.wantCalls("fetch:a@one fetch:c@one fetch:b@two")
}

func TestARunThatCrashesItsWorkersFailsAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Timeout: time.Second})
	var latest atomic.Pointer[process]
	f.during = func(call, _ string) {
		if call == "fetch:poison" {
			_ = latest.Load().Process.Kill()
		}
	}
	var slowCalls []string
	for i := range 4 {
		slowCalls = append(slowCalls, fmt.Sprint("fetch:slow@", i))
	}
	release := f.hold(slowCalls...)
	healthy := f.submit("healthy", agent.Ask("fetch:slow"))
	bad := f.ask("fetch:poison")

	for i, ended := 0, false; !ended; i++ {
		if i == 4 {
			release() // The healthy run has been through four crashes.
		}
		s := f.settings
		s.Name = fmt.Sprint(i)
		latest.Store(start(t, s))
		await(t, "a crash or the run's end", func() bool {
			run, err := f.Run(t.Context(), bad.Thread, bad.ID)
			noError(t, err)
			ended = run.Status.Ended()
			return ended || slices.Contains(f.heard(), "fetch:poison@"+s.Name)
		})
	}
	_, err := f.Wait(f.context(), bad.Thread, bad.ID)
	equal(t, strings.Contains(fmt.Sprint(err), "crashing its process"), true)
	f.wantAnswer(healthy, "slow")
}
