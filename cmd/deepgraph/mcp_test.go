package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A delegate is a process that runs the mcp command, with a client of it.
type delegate struct {
	*served
	session *sdk.ClientSession
}

func (p *project) delegate(args ...string) *delegate {
	p.t.Helper()
	c := p.command(append([]string{"mcp"}, args...)...)
	requests, err := c.StdinPipe()
	must(p.t, err)
	c.Stdout = nil
	replies, err := c.StdoutPipe()
	must(p.t, err)
	d := &delegate{served: &served{process: c.start()}}
	c.stderr.await(p.t, "approvals, at ")
	d.url = strings.TrimSpace(c.stderr.await(p.t, "\n"))
	transport := &sdk.IOTransport{Reader: io.NopCloser(io.TeeReader(replies, &c.stdout)), Writer: requests}
	d.session, err = sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(p.t.Context(), transport, nil)
	must(p.t, err)
	return d
}

type taskReply struct {
	Thread, Status, Answer, Detail string
	Tasks                          []struct{ Thread string }
}

func (d *delegate) call(name, args string) (r taskReply) {
	d.t.Helper()
	res, err := d.session.CallTool(d.t.Context(), &sdk.CallToolParams{Name: name, Arguments: json.RawMessage(args)})
	must(d.t, err)
	text := res.Content[0].(*sdk.TextContent).Text
	if res.StructuredContent == nil {
		return taskReply{Status: "refused", Detail: text}
	}
	must(d.t, json.Unmarshal([]byte(text), &r))
	return r
}

func (d *delegate) result(thread string) taskReply {
	d.t.Helper()
	return d.call("agent_result", `{"thread":"`+thread+`"}`)
}

func TestMCPHoldsAnApprovalForAPerson(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "9")
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		p.setenv(name, p.path("home"))
	}
	d := p.delegate()
	equal(t, "a thread of the run command", d.result("t").Status, "refused")
	r := d.call("agent", `{"task":"7"}`)
	equal(t, "the status", r.Status, "waiting")
	contains(t, r.Detail, "a call of refund", d.url+"/#thread="+r.Thread, "agent_result")

	// The approval outlasts a kill, and what the caller is told does not open the page.
	d.kill()
	d = p.delegate()
	contains(t, d.result(r.Thread).Detail, d.url)
	d.request(http.StatusUnauthorized, "GET /page/threads", "")
	p.run(2, "resume", r.Thread, "--server", d.url).logs("does not know you")
	equal(t, "refunds before the approval", shop.refunds(), nil)

	_, rest, _ := strings.Cut(d.stderr.String(), "token in the file ")
	path, _, _ := strings.Cut(rest, "\n")
	data, err := os.ReadFile(path)
	must(t, err)
	token := strings.TrimSpace(string(data))
	p.setenv("DEEPGRAPH_TOKEN", token)
	shown := decode[struct{ Approvals []pendingCall }](p.run(0, "show", r.Thread, "--json", "--server", d.url))
	p.run(0, "resume", r.Thread, "--server", d.url, "--approve", shown.Approvals[0].ID)
	equal(t, "the result", d.result(r.Thread), taskReply{Thread: r.Thread, Status: "done", Answer: "refunded 7"})
	equal(t, "refunds", shop.refunds(), []int{7})

	must(t, d.session.Close())
	out := d.wait(0)
	equal(t, "the token is printed", strings.Contains(out.stdout+out.stderr, token), false)
	for line := range strings.Lines(out.stdout) {
		if !json.Valid([]byte(line)) || !strings.HasPrefix(line, `{"jsonrpc"`) {
			t.Errorf("standard output has %q", line)
		}
	}
}

func TestMCPContinuesATaskThatItsCallerLost(t *testing.T) {
	ends := map[string]func(*delegate){"kill": func(d *delegate) { d.kill() }}
	if runtime.GOOS != "windows" {
		ends["signal"] = func(d *delegate) {
			must(d.t, d.Process.Signal(syscall.SIGTERM))
			d.wait(0)
		}
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.write("agent.yaml", plainAgent)
			p.setenv("DEEPGRAPH_TOKEN", "a-secret-of-the-page")
			var restarted atomic.Bool
			asked := make(chan string, 16)
			p.model(func(r chatRequest) chatReply {
				reply := say("re " + r.prompt())
				if !restarted.Load() {
					reply.linger = make(chan struct{})
				}
				asked <- r.prompt()
				return reply
			})
			d := p.delegate("--drain", "1ms")
			go d.session.CallTool(t.Context(), &sdk.CallToolParams{Name: "agent", Arguments: json.RawMessage(`{"task":"hello"}`)}) //nolint:errcheck // It is cut off.
			receive(t, asked)
			end(d)
			restarted.Store(true)

			d = p.delegate()
			tasks := d.call("agent_result", `{}`).Tasks
			equal(t, "tasks", len(tasks), 1)
			equal(t, "the answer", d.result(tasks[0].Thread).Answer, "re hello")
		})
	}
}

func TestMCPRefusesOnStandardErrorAlone(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(func(chatRequest) chatReply { return say("Hi.") })
	p.run(2, "mcp", "--json").logs("for the protocol")
	equal(t, "output with nowhere to keep a token", p.run(2, "mcp").logs("set DEEPGRAPH_TOKEN").stdout, "")
	p.setenv("DEEPGRAPH_TOKEN", "a-secret-of-the-page")
	equal(t, "output with a bad name", p.run(2, "mcp", "--name", "two words").logs("letters, digits").stdout, "")
	equal(t, "a database is made", p.exists("deepgraph.db"), false)

	d := p.delegate("--name", "desk", "--description", "Runs the desk.")
	tools, err := d.session.ListTools(t.Context(), nil)
	must(t, err)
	equal(t, "the tool", tools.Tools[0].Name, "desk")
	contains(t, tools.Tools[0].Description, "Runs the desk.")
	equal(t, "output of a second server", p.run(1, "mcp").logs("another process has the file open").stdout, "")
}

func TestAnAgentDelegatesToAnotherOverMCP(t *testing.T) {
	p := newProject(t)
	binary, err := install()
	must(t, err)
	p.setenv("BINARY", binary)
	p.model(func(r chatRequest) chatReply {
		if r.prompt() == "Hello?" {
			return say("Hello from inside.")
		}
		return callThenReport(chatCall{"inner", `{"task":"Hello?"}`})(r)
	})
	p.write("inner.yaml", plainAgent)
	p.write("agent.yaml", plainAgent+"mcp_config: .mcp.json\n")
	config := `{"mcpServers": {"inner": {"type": "stdio", "command": "${BINARY}", "args": ["mcp", "-f", "inner.yaml", "--db", "inner.db", "--name", "inner"],
		"env": {"OPENAI_BASE_URL": "${OPENAI_BASE_URL}", "DEEPGRAPH_TOKEN": "${PAGE_TOKEN:-a-secret-of-the-page}"}}}}`
	p.write(".mcp.json", config)
	p.run(0, "run", "Ask.").prints("Hello from inside.")

	p.write(".mcp.json", strings.Replace(config, "inner.yaml", "agent.yaml", 1))
	p.run(1, "run", "Ask.").logs("has started itself as an MCP server")
}
