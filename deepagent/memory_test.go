package deepagent_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/store"
)

func remembering(m model.Model, saver checkpoint.Saver) deepagent.Config {
	return deepagent.Config{
		Model: m, Checkpointer: saver, Memory: []string{"/memories/AGENTS.md"},
		Backend: files.Composite(nil, map[string]files.Backend{"/memories/": files.UserStore("memories")}),
	}
}

func TestMemoryFollowsItsUser(t *testing.T) {
	saver := new(checkpoint.Memory)
	note := call("w", "write_file", `{"file_path": "/memories/AGENTS.md", "content": "Likes tea."}`)
	c := remembering(cast{"agent": script("ok", turn(task("t", "general-purpose", "Note it."))), "general-purpose": script("ok", turn(note))}, saver)
	c.InterruptOn = agent.Gate("write_file")
	snap, err := build(t, c).Invoke(t.Context(), agent.Ask("hi"), graph.Options{Thread: "first", Principal: "ana"})
	if err != nil {
		t.Fatal(err)
	}
	approval := graph.Resume(agent.Approvals(snap)[0].Approve())
	if _, err := build(t, c).Invoke(t.Context(), approval, graph.Options{Thread: "first", Principal: "reviewer"}); err != nil {
		t.Fatal(err)
	}

	for user, remembers := range map[string]bool{"ana": true, "reviewer": false, "": false} {
		m := script("ok")
		_, err := build(t, remembering(m, saver)).Invoke(t.Context(), agent.Ask("hi"), graph.Options{Thread: "of " + user, Principal: user})
		switch {
		case user == "":
			if !errors.Is(err, store.ErrNoPrincipal) {
				t.Errorf("a run with no user gives %v", err)
			}
		case err != nil:
			t.Fatal(err)
		case strings.Contains(lastRequest(t, m).System, "Likes tea.") != remembers:
			t.Errorf("the prompt for %s is %q", user, lastRequest(t, m).System)
		}
	}
}

// scribeEnv has the database and the threads of a process that adds lines to one memory.
const scribeEnv = "DEEPGRAPH_TEST_SCRIBE"

type database interface {
	checkpoint.StoreSaver
	Close() error
}

func openDatabase(ctx context.Context, name string) (database, error) {
	if strings.Contains(name, "://") {
		return postgres.Open(ctx, name)
	}
	return bolt.Open(name)
}

// A noisyStore announces its swaps, so that kills land on both sides of them.
type noisyStore struct{ checkpoint.StoreSaver }

func (s noisyStore) SwapItem(ctx context.Context, swap checkpoint.Swap) error {
	say("swap")
	defer say("swapped")
	return s.StoreSaver.SwapItem(ctx, swap)
}

// signMemory plays a model that adds its thread's name to the memory. It does not try again,
// so a line is lost if the tool fails.
func signMemory(ctx context.Context, req model.Request) (model.Message, error) {
	if last := req.Messages[len(req.Messages)-1]; last.Role == model.RoleTool {
		return model.Assistant(last.Text()), nil
	}
	args := fmt.Sprintf(`{"file_path": "/memories/AGENTS.md", "old_string": "END", "new_string": "%s\nEND"}`, graph.TaskFrom(ctx).Thread())
	return model.Assistant("", call("edit", "edit_file", args)), nil
}

// scribe takes threads from wherever they are to their ends, all at once.
func scribe(ctx context.Context, name string, threads []string) error {
	db, err := openDatabase(ctx, name)
	if err != nil {
		return err
	}
	g, err := deepagent.New(remembering(modeltest.Func(signMemory), noisyStore{db}))
	if err != nil {
		return err
	}
	errs := make([]error, len(threads))
	var wg sync.WaitGroup
	for i, thread := range threads {
		wg.Go(func() { errs[i] = finishLine(ctx, g, thread) })
	}
	wg.Wait()
	return errors.Join(append(errs, db.Close())...)
}

func finishLine(ctx context.Context, g *graph.Graph, thread string) error {
	for {
		opts, in := graph.Options{Thread: thread}, graph.Resume()
		snap, err := g.State(ctx, opts)
		switch {
		case errors.Is(err, checkpoint.ErrNotFound):
			opts.Principal, in = "ana", agent.Ask("Remember me.")
		case err != nil || snap.Status == checkpoint.Done:
			return err
		}
		_, err = g.Invoke(ctx, in, opts)
		if !errors.Is(err, checkpoint.ErrClaimed) { // The server may have yet to notice a kill.
			return err
		}
	}
}

func scribeMain(job []string) (status int) {
	if err := scribe(context.Background(), job[0], job[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// killScribes starts one scribe after another, and kills each after a few of its lines, until one finishes.
func killScribes(ctx context.Context, job []string, rng *rand.Rand, kills *atomic.Int64) error {
	for {
		cmd := exec.CommandContext(ctx, os.Args[0])
		cmd.Env = append(os.Environ(), scribeEnv+"="+strings.Join(job, "\n"), "GORACE=atexit_sleep_ms=0")
		var complaint strings.Builder
		cmd.Stderr = &complaint
		out, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		lines := 1 + rng.IntN(4)
		for said := bufio.NewScanner(out); said.Scan(); {
			lines--
			if lines == 0 {
				_ = cmd.Process.Kill() // It may just have ended.
			}
		}
		err = cmd.Wait()
		switch {
		case err == nil:
			return nil
		case lines > 0 || complaint.Len() > 0:
			return fmt.Errorf("%w: %s", err, &complaint)
		}
		kills.Add(1)
	}
}

func TestTwentyThreadsLeaveTwentyLinesUnderKills(t *testing.T) {
	t.Run("bolt", func(t *testing.T) { addLinesUnderKills(t, filepath.Join(t.TempDir(), "runs.db"), 1) })
	t.Run("postgres", func(t *testing.T) { addLinesUnderKills(t, servicetest.Database(t), 4) })
}

func addLinesUnderKills(t *testing.T, name string, processes int) {
	ctx := t.Context()
	withMemory := func(use func(store.Space[files.Content]) error) {
		db, err := openDatabase(ctx, name)
		if err == nil {
			err = errors.Join(use(store.User[files.Content]("memories").In(db).For("ana")), db.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	withMemory(func(s store.Space[files.Content]) error { return s.Put(ctx, "/AGENTS.md", "END", store.Options{}) })

	var threads []string
	for i := range 20 {
		threads = append(threads, fmt.Sprintf("thread-%02d", i))
	}
	var kills atomic.Int64
	var wg sync.WaitGroup
	for i, part := range slices.Collect(slices.Chunk(threads, len(threads)/processes)) {
		wg.Go(func() {
			if err := killScribes(ctx, append([]string{name}, part...), rand.New(rand.NewPCG(1, uint64(i))), &kills); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()

	withMemory(func(s store.Space[files.Content]) error {
		item, err := s.Get(ctx, "/AGENTS.md")
		lines := strings.Fields(strings.TrimSuffix(string(item.Value), "END"))
		if !slices.Equal(slices.Sorted(slices.Values(lines)), threads) {
			t.Errorf("the memory has %d lines: %q", len(lines), lines)
		}
		return err
	})
	if t.Logf("%d kills", kills.Load()); kills.Load() == 0 {
		t.Error("nothing was killed")
	}
}
