//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.temporal.io/api/enums/v1"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cluster"
)

// brisk is the Sweep of the tests that watch sweeps.
const brisk = 500 * time.Millisecond

// newSweptFleet returns a fleet with one run that never starts, so that each sweep
// reports one "revive" to the ledger. The test's own process does not sweep.
func newSweptFleet(t *testing.T) *fleet {
	f := newFleet(t, settings{})
	noError(t, f.Shutdown(t.Context()))
	f.settings.Sweep = brisk
	f.settings.OnlySweep = true
	f.ask("fetch:a")
	return f
}

// sweeper starts a process that only sweeps, and returns once it has joined.
func (f *fleet) sweeper(name string) *process {
	s := f.settings
	s.Name = name
	p := start(f.t, s)
	p.awaitLog("joined")
	return p
}

func (f *fleet) awaitSweeps(n int) {
	f.t.Helper()
	want := f.counts()["revive"] + n
	await(f.t, "sweeps", func() bool { return f.counts()["revive"] >= want })
}

func TestSixProcessesSweepAsOne(t *testing.T) {
	t.Parallel()
	f := newSweptFleet(t)
	var all []*process
	for i := range 6 {
		all = append(all, f.sweeper(fmt.Sprint(i)))
	}
	began := time.Now()
	before := f.counts()["revive"]
	f.awaitSweeps(12)
	sweeps := f.counts()["revive"] - before
	rounds := int(time.Since(began)/brisk) + 1
	t.Logf("%d sweeps in %d rounds", sweeps, rounds)
	if sweeps > 3*rounds/2 { // On a busy machine, a claim may arrive after its round.
		t.Errorf("there were %d sweeps in %d rounds", sweeps, rounds)
	}

	for _, p := range all {
		p.signal(syscall.SIGTERM)
		noError(t, p.Wait())
	}
	conn, err := pgx.Connect(t.Context(), f.settings.Postgres)
	noError(t, err)
	var claims int
	noError(t, conn.QueryRow(t.Context(), `SELECT count(*) FROM deepgraph_claims`).Scan(&claims))
	noError(t, conn.Close(t.Context()))
	equal(t, claims, 0)
	for head, err := range f.db.Threads(t.Context(), checkpoint.Query{}) {
		noError(t, err)
		equal(t, head.ID, "t")
	}
}

// Each loss strikes in the middle of a sweep.
func TestAnotherProcessSweepsWhenOneIsLost(t *testing.T) {
	t.Parallel()
	losses := map[string]func(p *process, cutTemporal func()){
		"killed":  func(p *process, _ func()) { p.kill() },
		"stopped": func(p *process, _ func()) { p.signal(syscall.SIGTERM) },
		"frozen":  func(p *process, _ func()) { p.signal(syscall.SIGSTOP) },
		"cut off": func(_ *process, cutTemporal func()) { cutTemporal() },
	}
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newSweptFleet(t)
			release := f.hold("revive@one")
			link, cut := context.WithCancel(t.Context())
			defer cut()
			s := f.settings
			s.Name = "one"
			s.Temporal = relay(link, t, s.Temporal)
			one := start(t, s)
			f.awaitCalls("revive@one")
			lose(one, cut)
			release()

			f.sweeper("two")
			for range 3 {
				noError(t, f.temporal.TerminateWorkflow(t.Context(), cluster.WorkflowID(f.TaskQueue(), "t"), "", "by mistake"))
				await(t, "a new workflow", func() bool {
					return f.describe("t").WorkflowExecutionInfo.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING
				})
			}
			f.awaitCalls("revive@two")
		})
	}
}
