package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
)

// A terminal is a process whose input and standard error are a pseudo-terminal.
type terminal struct {
	*process
	keys   *os.File
	closed chan struct{} // all that it showed has been read
}

func (p *project) terminal(args ...string) *terminal {
	t := p.t
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = master.Close() })
	fd := int(master.Fd())
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: 120}))
	n, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	must(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)

	c := &terminal{p.command(args...), master, make(chan struct{})}
	c.Stdin, c.Stderr, c.SysProcAttr = tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	c.Env = append([]string{"NO_COLOR=1"}, c.Env...)
	c.start()
	must(t, tty.Close())
	go func() {
		defer close(c.closed)
		_, _ = io.Copy(&c.stderr, master) // it fails when the process has gone
	}()
	return c
}

// answer waits for a prompt, types keys, and returns what was shown meanwhile.
func (c *terminal) answer(prompt, keys string) string {
	c.t.Helper()
	shown := c.stderr.await(c.t, prompt)
	_, err := c.keys.WriteString(keys)
	must(c.t, err)
	return shown
}

func (c *terminal) wait(status int) output {
	c.t.Helper()
	<-c.closed
	equal(c.t, "the terminal echoes again", c.echoes(), true)
	return c.process.wait(status)
}

func (c *terminal) echoes() bool {
	c.t.Helper()
	mode, err := unix.IoctlGetTermios(int(c.keys.Fd()), unix.TCGETS)
	must(c.t, err)
	return mode.Lflag&unix.ECHO != 0
}

const (
	choice = "[l]ater: "
	ctrlC  = "\x03"
	ctrlU  = "\x15"
)

func TestApprovalsInPlace(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", billingAgent+shopProgram)
	p.model(billing)
	shop := p.shop()

	c := p.terminal("run", "--thread", "t", "1 2 3 4 5")
	contains(t, c.answer(choice, "\r"), "? billing: 1", "└ ? refund order=1", "agent › billing wants to call refund", "order: 1")
	contains(t, c.answer(choice, "a\r"), "type one of the letters")
	c.answer(choice, "e\r")
	c.answer(`{"order":2}`, ctrlU+`{"order":"x"}`+"\r")
	contains(t, c.answer(choice, "e\r"), "! ", "order")
	c.answer(`{"order":"x"}`, "\x7f\x7f\x7f\x7f20}\r")
	c.answer(choice, "r\r")
	c.answer("Reason, if any: ", "too late\r")
	c.answer(choice, "s\r")
	c.answer("Result for the model: ", "paid in cash\r")
	c.answer(choice, "l\r")
	equal(t, "stdout", c.wait(3).logs("1 approval waiting", "deepgraph resume t", "- refund order=3 (rejected)").stdout, "")
	equal(t, "refunds", shop.refunds(), []int{1, 20})

	equal(t, "approvals with --json", len(resultOf(p.terminal("resume", "t", "--json").wait(3), 3).Approvals), 1)

	c = p.terminal("resume", "t")
	c.answer(choice, ctrlC)
	c.wait(3).logs("deepgraph resume t")

	c = p.terminal("resume", "t")
	c.answer(choice, "y\r")
	c.wait(0).prints("refunded 20", "too late", "paid in cash", "refunded 5")
	equal(t, "refunds", shop.refunds(), []int{1, 5, 20})
}

func TestDatabaseIsFreeAtAPrompt(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "7")
	c := p.terminal("resume", "t")
	c.stderr.await(t, choice)
	equal(t, "threads", p.threads(), []string{"t:paused"})

	// A decision made while another process has the file is kept.
	other, err := bolt.Open(p.path("deepgraph.db"))
	must(t, err)
	c.answer("", "a\r")
	c.stderr.await(t, "Waiting for deepgraph.db")
	must(t, other.Close())
	c.wait(0).prints("refunded 7")
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestCtrlCWhileWaitingForTheDatabase(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "7")
	c := p.terminal("resume", "t")
	c.stderr.await(t, choice)
	other, err := bolt.Open(p.path("deepgraph.db"))
	must(t, err)
	c.answer("", "a\r")
	c.answer("Waiting for deepgraph.db", ctrlC)
	c.wait(1).logs("did not take effect", "interrupted", "deepgraph resume t")
	must(t, other.Close())
	equal(t, "refunds", shop.refunds(), nil)
}

func TestApprovalAnsweredElsewhereDuringAPrompt(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "7")
	c := p.terminal("resume", "t")
	c.stderr.await(t, choice)
	p.run(0, "resume", "t", "--approve", pending[0].ID)
	c.answer("", "a\r")
	c.wait(1).logs("did not take effect", "answered or dropped elsewhere")
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestFileChangesAreShownAsDiffs(t *testing.T) {
	for name, workspace := range map[string]string{
		"on disk": "workspace: work\n", "in the thread": "", "in the store": "store: {/d: user}\n", "beside the store": "store: {/e: agent}\n",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.write("agent.yaml", plainAgent+workspace+"interrupt_on: {write_file: true, edit_file: true}\n")
			p.model(func(r chatRequest) chatReply {
				return []chatReply{
					use(chatCall{"write_file", `{"file_path":"/d/a.md","content":"one\ntwo\n"}`}),
					use(chatCall{"edit_file", `{"file_path":"/d/a.md","old_string":"two","new_string":"three"}`}),
					use(chatCall{"write_file", `{"file_path":"d/a.md","content":"one\nfour\n"}`}),
					say("Written."),
				}[len(r.said("tool"))]
			})
			c := p.terminal("run", "Write.")
			contains(t, c.answer(choice, "a\r"), "│   one", "│   two")
			contains(t, c.answer(choice, "a\r"), "│ - two", "│ + three")
			contains(t, c.answer(choice, "a\r"), "│   one", "│ - three", "│ + four")
			equal(t, "stdout", c.wait(0).stdout, "Written.\n")
		})
	}
}

func TestAnswerStreamsAndCtrlCStopsIt(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	finish := make(chan struct{})
	p.model(func(chatRequest) chatReply { return chatReply{text: "Once upon a time", linger: finish} })

	c := p.terminal("run", "--thread", "t", "Tell a story.")
	c.answer("Once upon a time", ctrlC)
	equal(t, "stdout", c.wait(1).logs("interrupted", "deepgraph resume t").stdout, "")
	close(finish)
	p.run(0, "resume", "t").prints("Once upon a time")
}

func TestSignalLeavesTheThreadResumable(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			p, _, shop, run := hangingSubagent(t)
			must(t, run.Process.Signal(signal))
			r := resultOf(run.wait(1).logs("deepgraph resume t"), 1)
			equal(t, "thread and error", r.Thread+" "+r.Error, "t interrupted")
			equal(t, "threads", p.threads(), []string{"t:stopped"})
			equal(t, "answer", p.result(0, "resume", "t").Answer, "refunded 1 | at last")
			equal(t, "refunds", shop.refunds(), []int{1})
		})
	}
}

func TestInterruptedCallIsInDoubt(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "7")
	shop.stall.Store(true)
	c := p.terminal("resume", "t")
	c.answer(choice, "a\r")
	receive(t, shop.stalled)
	c.answer("refund order=7", ctrlC)
	c.wait(1).logs("deepgraph resume t")
	shop.stall.Store(false)

	c = p.terminal("resume", "t")
	shown := c.answer(choice, "a\r")
	equal(t, "the prompt warns", strings.Contains(shown, "IN DOUBT") && strings.Contains(shown, "AGAIN"), true)
	c.wait(0)
	equal(t, "refunds", shop.refunds(), []int{7, 7})
}

func TestPromptShowsItsDeadline(t *testing.T) {
	p, shop := expiringProject(t, "48h")
	c := p.terminal("run", "7")
	contains(t, c.answer(choice, "a\r"), "It expires at 20")
	c.wait(0)
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestExpiredApprovalIsNotPromptedFor(t *testing.T) {
	p, shop := expiringProject(t, "1us")
	out := p.terminal("run", "7").wait(0).prints("expired before anyone answered")
	equal(t, "it prompted", strings.Contains(out.stderr, choice), false)
	equal(t, "refunds", shop.refunds(), nil)
}

func TestApprovalsInPlaceThroughAServer(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "1 2")
	s := p.serve()
	c := p.terminal("resume", "t", "--server", s.url)
	contains(t, c.answer(choice, "a\r"), "agent › billing wants to call refund", "order: 1")
	c.answer(choice, "l\r")
	c.wait(3).logs("1 approval waiting", "--server "+s.url)

	c = p.terminal("resume", "t", "--server", s.url)
	c.answer(choice, "r\r")
	c.answer("Reason, if any: ", "too late\r")
	c.wait(0).prints("refunded 1", "too late")
	equal(t, "refunds", shop.refunds(), []int{1})
}

func TestQuestionsInPlace(t *testing.T) {
	const which, own = "Which one? ", "Your answer, or nothing for later: "
	p := askingProject(t, askHow, askWhy, chatCall{"ask_user", `{"question":"How many?","choices":["2","1"]}`})
	c := p.terminal("run", "--thread", "t", "Go.")
	contains(t, c.answer(which, "w\r"), "ask_user Why? (waiting for an answer)", "agent › billing asks", "[2] Voucher")
	contains(t, c.answer(which, "2\r"), "type the number")
	c.answer(own, "\r")
	contains(t, c.answer(which, "2\r"), "[#1] 2")
	c.wait(3).logs("1 question waiting")

	s := p.serve()
	c = p.terminal("resume", "t", "--server", s.url)
	c.answer(own, "later\r")
	c.wait(0).prints("Voucher | later | 2")
}

func TestTheTreeShowsNestedSubagentsAndWhatStillWaits(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", `model: openai:test
subagents:
  - {name: mid, description: Manages., system_prompt: You manage.,
     subagents: [{name: leaf, description: Works., system_prompt: You ask., ask_user: true}]}
`)
	p.model(func(r chatRequest) chatReply {
		switch {
		case strings.Contains(r.system(), "You ask."):
			return callThenReport(askHow, askWhy)(r)
		case strings.Contains(r.system(), "You manage."):
			return callThenReport(task("leaf", "Work."))(r)
		}
		return callThenReport(task("mid", "Manage."))(r)
	})
	p.run(0, "check").prints("mid › leaf (isolated subagent)")
	c := p.terminal("run", "--thread", "t", "Go.")
	contains(t, c.answer("Which one? ", "1\r"), "? mid: Manage. (waiting for an answer)", "  └ ? leaf: Work.", "      └ ? ask_user Why?", "agent › mid › leaf asks")
	c.answer("or nothing for later: ", "\r")
	out := c.wait(3)
	contains(t, out.stderr[strings.LastIndex(out.stderr, "? mid: Manage."):], "      ├ ✓ ask_user How", "      └ ? ask_user Why? (waiting for an answer)")
}
