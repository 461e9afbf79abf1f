package shell_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestATimeoutKeepsTheOutputAndLeavesNothing(t *testing.T) {
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		t.Parallel()
		dir := tree(t)
		p := newPipe(t, dir)
		slow := modeltest.Call("execute", fmt.Sprintf(`{"command":%q,"timeout":5}`, daemon+"; printf 'so far'; sleep 100"))
		snap := invoke(t, ungated(dir, s, calls(slow)))
		equal(t, "the result", results(snap)[0], "so far\n[Stopped: it timed out after 5 seconds.]")
		equal(t, "it is an error", state.Messages.Get(snap)[2].IsError, true)
		p.awaitStart(t)
		p.awaitEnd(t)
	})
}

func TestACancelledCommandIsInDoubt(t *testing.T) {
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		dir := tree(t)
		p := newPipe(t, dir)
		g := build(t, ungated(dir, s, calls(execute(daemon+"; sleep 100"))))
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			p.awaitStart(t)
			cancel()
		}()
		_, err := g.Invoke(ctx, agent.Ask("Go."), thread)
		equal(t, "it was cancelled", errors.Is(err, context.Canceled), true)
		p.awaitEnd(t)

		snap, err := g.Invoke(t.Context(), graph.Resume(), thread)
		must(t, err)
		equal(t, "in doubt", onlyApproval(t, snap).InDoubt, true)
	})
}

// victim returns an agent whose command hangs the first time. Under bubblewrap, a rule protects a missing path.
func victim(sandbox, dir string, db checkpoint.Saver) (*graph.Graph, error) {
	c := ungated(dir, sandboxes[sandbox], calls(execute("printf x >>runs; test $(cat runs) = xx || { "+daemon+"; sleep 100; }")))
	c.Checkpointer = db
	if sandbox == "bubblewrap" {
		c.Permissions = rules("deny read,write /conf/missing")
	}
	return deepagent.New(c)
}

func runVictim(sandbox, dir, dbPath string) {
	db, err := bolt.Open(dbPath)
	if err != nil {
		log.Fatal(err)
	}
	g, err := victim(sandbox, dir, db)
	if err != nil {
		log.Fatal(err)
	}
	_, err = g.Invoke(context.Background(), agent.Ask("Go."), thread)
	log.Fatal("the run ended: ", err)
}

func TestAKillLeavesNothingAndTheCommandInDoubt(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	eachSandbox(t, func(t *testing.T, name string, _ shell.Sandbox) {
		dir, dbPath := tree(t, "conf/"), tree(t)+"/threads.db"
		p := newPipe(t, dir)
		process := exec.CommandContext(t.Context(), self, "agent", name, dir, dbPath)
		process.Stderr = os.Stderr
		must(t, process.Start())
		p.awaitStart(t)
		must(t, process.Process.Kill())
		_ = process.Wait() // It was killed.
		p.awaitEnd(t)
		equal(t, "the workspace", listing(t, dir), "conf pipe runs=x")

		db, err := bolt.Open(dbPath)
		must(t, err)
		defer func() { must(t, db.Close()) }()
		g, err := victim(name, dir, db)
		must(t, err)
		snap, err := g.Invoke(t.Context(), graph.Resume(), thread)
		must(t, err)
		request := onlyApproval(t, snap)
		equal(t, "in doubt", request.InDoubt, true)
		equal(t, "runs before the answer", readFile(t, dir, "runs"), "x")

		snap, err = g.Invoke(t.Context(), graph.Resume(request.Approve()), thread)
		must(t, err)
		equal(t, "the result", results(snap)[0], "[Exit code 0.]")
		equal(t, "runs after it", readFile(t, dir, "runs"), "xx")
	})
}

func TestAGibibyteOfOutputTakesLittleMemory(t *testing.T) {
	command := `echo start; yes 世界世界世界世界世界世界世界世界世界世界 | head -c 1073741824; printf '\n\377\000end'`
	g := build(t, ungated(tree(t), shell.Unconfined{}, calls(execute(command))))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	snap, err := g.Invoke(t.Context(), agent.Ask("Go."), thread)
	must(t, err)
	runtime.ReadMemStats(&after)

	result := results(snap)[0]
	contains(t, result[:20], "start\n世界")
	contains(t, result, " bytes left out ...]\n", "\n\ufffd\u2400end\n[Exit code 0.]")
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 || len(result) > 25_000 || !utf8.ValidString(result) {
		t.Errorf("it allocated %d bytes, for a result of %d", allocated, len(result))
	}
}

func TestOutputStreamsAsProgress(t *testing.T) {
	sandboxtest.Need(t, "")
	dir := tree(t)
	waits := execute("echo first; until test -e seen; do sleep 0.05; done; echo second")
	waits.ID = "waits"
	options := thread
	options.Events = graph.EventProgress
	var streamed strings.Builder
	for event, err := range build(t, withShell(dir, shell.Config{}, calls(waits))).Stream(t.Context(), agent.Ask("Go."), options) {
		must(t, err)
		if output, ok := event.Progress.(shell.Output); ok {
			equal(t, "the call", output.CallID, "waits")
			streamed.WriteString(output.Text)
			must(t, os.WriteFile(dir+"/seen", nil, 0o644))
		}
	}
	equal(t, "the progress", streamed.String(), "first\nsecond\n")
}

func TestAPrefixThatIsDownIsAnOutageAndKeepsTheApproval(t *testing.T) {
	dir, engine := tree(t), tree(t)
	prefix := shell.Prefix{Command: []string{"sh", "-c", `test -e "$0/up" && exec "$@"; echo 'cannot connect' >&2; exit 125`, engine}}
	c := withShell(dir, shell.Config{Sandbox: prefix}, calls(execute("printf x >>runs")))
	c.InterruptOn = agent.Gate("execute")
	request := onlyApproval(t, invoke(t, c))

	_, err := build(t, c).Invoke(t.Context(), graph.Resume(request.Approve()), thread)
	equal(t, "it is an outage", graph.IsOutage(err), true)
	contains(t, fmt.Sprint(err), "exit code 125: cannot connect")

	must(t, os.WriteFile(engine+"/up", nil, 0o644))
	snap, err := build(t, c).Invoke(t.Context(), graph.Resume(), thread)
	must(t, err)
	equal(t, "the results", fmt.Sprint(results(snap)), "[[Exit code 0.]]")
	equal(t, "runs", readFile(t, dir, "runs"), "x")
}

func TestNothingRunsBehindAPrefixWithoutTheWorkspace(t *testing.T) {
	dir := tree(t)
	runner, err := shell.Prefix{Command: []string{"env"}, Dir: dir + "/unmounted/"}.Open(shell.Workspace{Backend: files.Disk(dir)})
	must(t, err)
	var output strings.Builder
	_, err = runner.Run(t.Context(), shell.Command{Text: "echo ran", Output: &output})
	equal(t, "it did not run", errors.Is(err, tool.ErrNotRun), true)
	contains(t, fmt.Sprint(err), dir+"/unmounted")
	equal(t, "output", output.String(), "")
}

func TestALostPrefixIsNotTakenForAnExitCode(t *testing.T) {
	c := ungated(tree(t), sandboxes["prefix"], calls(execute("echo before; kill -s KILL 0")))
	contains(t, results(invoke(t, c))[0], "its shell was lost before it ended", "before\n")
}

func TestAPrefixThatIsSlowerThanTheTimeoutIsNoOutage(t *testing.T) {
	silent := shell.Prefix{Command: []string{"sh", "-c", "cat >/dev/null"}}
	c := ungated(tree(t), silent, calls(modeltest.Call("execute", `{"command":"true","timeout":0.1}`)))
	contains(t, results(invoke(t, c))[0], "Nothing ran", "0.1 seconds")
}

func TestABackgroundSubagentsCommandRunsUnderAQueueAndItsRules(t *testing.T) {
	sandboxtest.Need(t, "")
	dir := tree(t, "a")
	printed := make(chan string, 1)
	reader := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		got := resultsIn(req.Messages)
		if got == nil {
			return model.Assistant("", execute("cat a; touch b")), nil
		}
		printed <- got[0]
		return model.Assistant("Done."), nil
	})
	c := withShell(dir, shell.Config{}, calls(call("start_async_task", "subagent_type", "reader", "description", "Go.")))
	c.SubAgents = []deepagent.SubAgent{{Name: "reader", Description: "d", SystemPrompt: "p", Model: reader, Permissions: rules("deny write /**")}}
	c.Background = []string{"reader"}
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"agent": build(t, c)}})
	must(t, err)
	defer func() { must(t, q.Shutdown(t.Context())) }()
	_, err = q.Submit(t.Context(), queue.Request{Graph: "agent", Input: agent.Ask("Go."), Options: thread})
	must(t, err)
	select {
	case result := <-printed:
		contains(t, result, "atouch: ", "can write only $TMPDIR")
	case <-time.After(patience):
		t.Error("the subagent got no result")
	}
	equal(t, "the workspace", listing(t, dir), "a=a")
}

func TestACommandInDoubtBindsToTheDirectoryAndTheSandbox(t *testing.T) {
	dir, other := tree(t), tree(t)
	p := newPipe(t, dir)
	c := withShell(dir, shell.Config{Sandbox: sandboxes["prefix"]}, calls(execute("test -p pipe || exit; "+daemon+"; sleep 100")))
	g := build(t, c)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		p.awaitStart(t)
		cancel()
	}()
	_, err := g.Invoke(ctx, agent.Ask("Go."), thread)
	equal(t, "it was cancelled", errors.Is(err, context.Canceled), true)
	snap, err := g.Invoke(t.Context(), graph.Resume(), thread)
	must(t, err)
	request := onlyApproval(t, snap)
	contains(t, request.Description, fmt.Sprintf("It runs in the directory %q", dir))

	c.Backend = files.Disk(other)
	c.Middleware = []agent.Middleware{shell.New(shell.Config{Sandbox: shell.Unconfined{}})}
	_, err = build(t, c).Invoke(t.Context(), graph.Resume(request.Approve()), thread)
	equal(t, "the answer is refused", errors.Is(err, graph.ErrChanged), true)
}
