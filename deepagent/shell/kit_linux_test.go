package shell_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

// TestMain lets the test binary stand in for programs that a command runs, and for an agent that gets killed.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 4 && os.Args[1] == "dial":
		fmt.Print(dial(os.Args[2], os.Args[3]))
	case len(os.Args) == 2 && os.Args[1] == "serve":
		fmt.Print(serveItself())
	case len(os.Args) == 3 && os.Args[1] == "change":
		changeDirectly(os.Args[2])
	case len(os.Args) == 2 && os.Args[1] == "setuid":
		createSetUID()
	case len(os.Args) == 3 && os.Args[1] == "schedule":
		scheduleDirectly(os.Args[2])
	case len(os.Args) == 5 && os.Args[1] == "agent":
		runVictim(os.Args[2], os.Args[3], os.Args[4])
	default:
		os.Exit(m.Run())
	}
	syscall.Exit(0)
}

func dial(network, address string) string {
	conn, err := net.DialTimeout(network, address, patience)
	if err != nil {
		return "refused"
	}
	defer conn.Close() //nolint:errcheck // the listener tells what arrived
	_, _ = io.WriteString(conn, "from the command")
	return "connected"
}

func serveItself() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "refused"
	}
	return dial("tcp", listener.Addr().String())
}

const patience = time.Minute

var thread = graph.Options{Thread: "t"}

// sandboxes are all that the package has. The second prefix joins its arguments and parses them again, as SSH does.
var sandboxes = map[string]shell.Sandbox{
	"bubblewrap": shell.Confined{By: shell.Bubblewrap},
	"landlock":   shell.Confined{By: shell.Landlock},
	"prefix":     shell.Prefix{Command: []string{"env", "--"}},
	"rejoining":  shell.Prefix{Command: []string{"sh", "-c", `echo banner >&2; cd /; cat | sh -c "$*"`, "ssh"}},
	"unconfined": shell.Unconfined{},
}

func eachSandbox(t *testing.T, test func(t *testing.T, name string, s shell.Sandbox)) {
	for name, s := range sandboxes {
		t.Run(name, func(t *testing.T) {
			if confined, ok := s.(shell.Confined); ok {
				sandboxtest.Need(t, confined.By)
			}
			test(t, name, s)
		})
	}
}

func eachMechanism(t *testing.T, test func(t *testing.T, by shell.Mechanism)) {
	for _, by := range []shell.Mechanism{shell.Bubblewrap, shell.Landlock} {
		t.Run(string(by), func(t *testing.T) {
			sandboxtest.Need(t, by)
			test(t, by)
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// tree returns a new directory with the given entries: "dir/", "link -> target", or a file that holds its own name.
func tree(t testing.TB, entries ...string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		full := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(full), 0o755))
		switch {
		case isLink:
			must(t, os.Symlink(target, full))
		case strings.HasSuffix(name, "/"):
			must(t, os.MkdirAll(full, 0o755))
		default:
			must(t, os.WriteFile(full, []byte(name), 0o644))
		}
	}
	return root
}

// listing returns every name under root, with each file's content.
func listing(t *testing.T, root string) string {
	t.Helper()
	var all []string
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			name += "=" + readFile(t, root, name)
		}
		all = append(all, name)
		return err
	}))
	return strings.Join(all[1:], " ")
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

// rule parses one such as "deny read,write /a/** /b".
func rule(text string) files.Rule {
	words := strings.Fields(text)
	r := files.Rule{Mode: files.Mode(words[0]), Paths: words[2:]}
	for op := range strings.SplitSeq(words[1], ",") {
		r.Operations = append(r.Operations, files.Operation(op))
	}
	return r
}

func rules(texts ...string) []files.Rule {
	all := []files.Rule{}
	for _, text := range texts {
		all = append(all, rule(text))
	}
	return all
}

// A box runs commands without an agent.
type box struct {
	*testing.T
	shell.Runner
}

func openBox(t *testing.T, s shell.Sandbox, dir string, ruleTexts ...string) box {
	t.Helper()
	runner, err := s.Open(shell.Workspace{Backend: files.Disk(dir), Rules: rules(ruleTexts...)})
	must(t, err)
	return box{t, runner}
}

func (b box) run(command string) (string, int) {
	b.Helper()
	var output strings.Builder
	code, err := b.Runner.Run(b.Context(), shell.Command{Text: command, Output: &output})
	must(b, err)
	return output.String(), code
}

// can checks that each command succeeds.
func (b box) can(commands ...string) {
	b.Helper()
	for _, command := range commands {
		if output, code := b.run(command); code != 0 {
			b.Errorf("%s gave %d: %s", command, code, output)
		}
	}
}

// cannot checks that each command starts, and fails.
func (b box) cannot(commands ...string) {
	b.Helper()
	for _, command := range commands {
		output, code := b.run("echo began; " + command)
		if code == 0 || !strings.HasPrefix(output, "began\n") {
			b.Errorf("%s gave %d: %s", command, code, output)
		}
	}
}

func call(name string, keysAndValues ...string) model.Call {
	args := map[string]string{}
	for i := 0; i < len(keysAndValues); i += 2 {
		args[keysAndValues[i]] = keysAndValues[i+1]
	}
	data, _ := json.Marshal(args)
	return modeltest.Call(name, string(data))
}

func execute(command string) model.Call { return call("execute", "command", command) }

// A move makes a call, given the request and the last result.
type move func(req model.Request, last string) model.Call

// plays returns a model that makes a call with each move, and then reports all the results.
func plays(moves ...move) *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		results := append([]string{""}, resultsIn(req.Messages)...)
		if len(results) > len(moves) {
			return model.Assistant(strings.Join(results, "\n")), nil
		}
		return model.Assistant("", moves[len(results)-1](req, results[len(results)-1])), nil
	})
}

func just(c model.Call) move { return func(model.Request, string) model.Call { return c } }

func calls(list ...model.Call) *modeltest.Model {
	var moves []move
	for _, c := range list {
		moves = append(moves, just(c))
	}
	return plays(moves...)
}

func resultsIn(messages []model.Message) []string {
	var texts []string
	for _, m := range messages {
		if m.Role == model.RoleTool {
			texts = append(texts, m.Text())
		}
	}
	return texts
}

func results(snap *graph.Snapshot) []string { return resultsIn(state.Messages.Get(snap)) }

// withShell returns the config of an agent with a shell and a checkpointer.
func withShell(dir string, c shell.Config, m model.Model) deepagent.Config {
	return deepagent.Config{Model: m, Backend: files.Disk(dir), Middleware: []agent.Middleware{shell.New(c)}, Checkpointer: new(checkpoint.Memory)}
}

// ungated is like withShell, and lets even an unconfined command run unasked.
func ungated(dir string, s shell.Sandbox, m model.Model) deepagent.Config {
	c := withShell(dir, shell.Config{Sandbox: s}, m)
	c.InterruptOn = agent.Gates{"execute": {Exempt: true}}
	return c
}

func build(t *testing.T, c deepagent.Config) *graph.Graph {
	t.Helper()
	g, err := deepagent.New(c)
	must(t, err)
	return g
}

func invoke(t *testing.T, c deepagent.Config) *graph.Snapshot {
	t.Helper()
	snap, err := build(t, c).Invoke(t.Context(), agent.Ask("Go."), thread)
	must(t, err)
	return snap
}

func refusal(t *testing.T, c deepagent.Config) string {
	t.Helper()
	_, err := deepagent.New(c)
	if err == nil {
		t.Fatal("the agent was built")
	}
	return err.Error()
}

func onlyApproval(t *testing.T, snap *graph.Snapshot) agent.Approval {
	t.Helper()
	pending := agent.Approvals(snap)
	if len(pending) != 1 {
		t.Fatalf("got the approvals %+v and the results %q", pending, results(snap))
	}
	return pending[0]
}

// daemon starts a grandchild in a session of its own, which holds the workspace's pipe open.
const daemon = "(setsid sh -c 'echo up; exec sleep 100' >pipe 2>&1 &)"

// A pipe tells whether a daemon lives, without looking at any process.
type pipe struct{ reader, keeper *os.File }

func newPipe(t *testing.T, dir string) pipe {
	name := filepath.Join(dir, "pipe")
	must(t, syscall.Mkfifo(name, 0o600))
	reader, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	must(t, reader.SetReadDeadline(time.Now().Add(patience)))
	keeper, err := os.OpenFile(name, os.O_WRONLY, 0) // Without a writer, a read would end at once.
	must(t, err)
	return pipe{reader, keeper}
}

func (p pipe) awaitStart(t *testing.T) {
	t.Helper()
	_, err := io.ReadFull(p.reader, make([]byte, len("up\n")))
	if err != nil {
		t.Errorf("the daemon did not start: %v", err)
	}
	_ = p.keeper.Close()
}

func (p pipe) awaitEnd(t *testing.T) {
	t.Helper()
	if _, err := io.ReadAll(p.reader); err != nil {
		t.Errorf("the daemon lives on: %v", err)
	}
}
