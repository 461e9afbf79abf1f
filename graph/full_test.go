//go:build linux || darwin

package graph_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
)

// TestFullDisk runs in a process of its own, whose files the system keeps small.
func TestFullDisk(t *testing.T) {
	const variable = "DEEPGRAPH_TEST_FULL_FILE"
	path := os.Getenv(variable)
	if path == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFullDisk$")
		cmd.Env = append(os.Environ(), variable+"="+tempFile(t), "GORACE=atexit_sleep_ms=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	var limit syscall.Rlimit
	noError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	room := func(size uint64) {
		noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: limit.Max}))
	}
	defer room(limit.Cur)

	f, p := newFile(t, path), newPlan(t)
	p.does("grow", func(t *graph.Task) {
		level.Set(t, level.Get(t)+1)
		trail.Append(t, strings.Repeat("x", 20_000))
	})
	p.chain("grow")
	p.Route("grow", until(50, "grow"), "grow", graph.End)
	growing := graph.Options{Thread: "growing"}

	room(600_000)
	announced := 0
	var err error
	for e, last := range p.on(f.db).Stream(t.Context(), graph.Input{}, growing) {
		err = last
		if e.Kind == graph.EventUpdate {
			announced++
		}
	}
	wantError(t, err, checkpoint.ErrFull)
	equal(t, announced > 0, true)
	equal(t, level.Get(stateOf(t, f.g, growing)), announced)
	wantTrail(t, stateOf(t, f.g, before(t, f.g, "b")), "a")

	room(limit.Cur)
	f.reopen(bolt.Open)
	equal(t, len(trail.Get(invoke(t, p.on(f.db), graph.Resume(), growing))), 50)
	p.wantRan("grow:51")
	wantTrail(t, invoke(t, f.g, answering(stateOf(t, f.g), "x")), "a b c ask=x")
}
