package queue_test

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// killedFile names the variable that makes the test binary the process that is killed.
const killedFile = "QUEUE_TEST_KILLED_FILE"

const (
	killedThreads = 8
	killedNaps    = 6
)

// runSleepers takes threads to their end, each through some sleeps in a subgraph. It
// prints the due time, in microseconds, whenever a task comes to a sleep.
func runSleepers(t *testing.T, path string) {
	inner := graph.New("inner", trail)
	inner.Node("nap", func(ctx context.Context, t *graph.Task) error {
		due, err := graph.Durable(ctx, "due", func(context.Context) (int64, error) {
			return time.Now().Add(30 * time.Millisecond).UnixMicro(), nil
		})
		if err != nil {
			return err
		}
		fmt.Println(due)
		if err := graph.SleepUntil(ctx, "nap", time.UnixMicro(due)); err != nil {
			return err
		}
		if time.Now().UnixMicro() < due {
			return errBoom
		}
		trail.Append(t, strconv.Itoa(len(trail.Get(t))))
		if len(trail.Get(t)) < killedNaps {
			t.Goto("nap")
		}
		return nil
	})
	inner.Edge(graph.Start, "nap")
	sub, err := inner.Compile(graph.Config{})
	noError(t, err)

	db, err := bolt.Open(path)
	noError(t, err)
	defer func() { noError(t, db.Close()) }()
	s := openFor(t, oneNode(t, graph.Config{Checkpointer: db}, func(ctx context.Context, _ *graph.Task) error {
		_, err := sub.Invoke(ctx, graph.Input{}, graph.Options{})
		return err
	}, trail), queue.Config{Sweep: time.Hour})
	defer s.kill()

	var runs []queue.Run
	for i := range killedThreads {
		run, err := s.Submit(t.Context(), queue.Request{Graph: "shop", ID: "r", Options: graph.Options{Thread: strconv.Itoa(i)}})
		noError(t, err)
		runs = append(runs, run)
	}
	for _, run := range runs {
		wantTrail(t, s.wait(run, nil), "0 1 2 3 4 5")
	}
	for m, err := range db.Due(t.Context()) {
		t.Errorf("%+v is left, %v", m, err)
	}
}

func TestRealKillsAcrossDueTimes(t *testing.T) {
	if path := os.Getenv(killedFile); path != "" {
		runSleepers(t, path)
		return
	}
	path := filepath.Join(t.TempDir(), "db")
	dice := rand.New(rand.NewPCG(1, 2))
	for kills := range 500 {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		cmd.Env = append(os.Environ(), killedFile+"="+path)
		stdout, err := cmd.StdoutPipe()
		noError(t, err)
		noError(t, cmd.Start())

		var due int64
		var other strings.Builder
		lines := bufio.NewScanner(stdout)
		for left := 6 + dice.IntN(12); left > 0 && lines.Scan(); {
			if printed, err := strconv.ParseInt(lines.Text(), 10, 64); err == nil {
				due = printed
				left--
			} else {
				fmt.Fprintln(&other, lines.Text())
			}
		}
		if other.Len() > 0 { // It has ended, and says how.
			if err := cmd.Wait(); err != nil || kills < 3 {
				t.Fatalf("after %d kills: %v\n%s", kills, err, &other)
			}
			return
		}
		_ = cmd.Process.Kill() // It may just have ended.
		_ = cmd.Wait()
		if kills%2 == 0 {
			<-time.After(time.Until(time.UnixMicro(due))) // The time comes while no process runs.
		}
	}
	t.Fatal("the threads never end")
}
