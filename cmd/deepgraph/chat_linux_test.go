package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

const (
	ready   = "\x1b[?2004h> " // The terminal is asked to mark pastes just before each prompt.
	ctrlD   = "\x04"
	up      = "\x1b[A"
	left    = "\x1b[D"
	confirm = "[y]es [n]o: "
)

func paste(text string) string { return "\x1b[200~" + text + "\x1b[201~" }

// leave ends a chat at its next prompt.
func (c *terminal) leave() output {
	c.t.Helper()
	c.answer(ready, ctrlD)
	return c.wait(0)
}

// parrot plays a model that repeats its prompt.
func parrot(r chatRequest) chatReply { return say("You said " + r.prompt()) }

func chatProject(t *testing.T, play func(chatRequest) chatReply) (*project, *fakeModel) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.setenv("XDG_CONFIG_HOME", p.path("config"))
	return p, p.model(play)
}

// conversation returns the user's messages in the model's last request.
func (m *fakeModel) conversation() []string { return m.requests()[len(m.requests())-1].said("user") }

func TestChatEditsLinesAndKeepsItsHistory(t *testing.T) {
	p, m := chatProject(t, parrot)
	long := strings.Repeat("a\tb ", 20_000) + "end"
	c := p.terminal("chat")
	c.answer(ready, "\r")
	c.answer(ready, "never sent"+ctrlC)
	contains(t, c.answer(ready, "日本x語"+left+"\x7f\x1b[15~\r"), "To leave, press Ctrl-D")
	c.answer(ready, "see "+paste("one\r\ttwo\x1b[2J\r")+"three\x1b\rfour\r")
	c.answer(ready, "un\rmarked\r")
	c.answer(ready, paste(strings.Repeat("x", 1<<20+1)))
	c.answer("over 1 MiB", paste(long)+"\r")
	c.answer(ready, " private\r")
	out := c.leave().prints("│ You said 日本語").logs("deepgraph chat ")
	pasted := "see one\n\ttwo\\x1b[2J\nthree\nfour"
	equal(t, "messages", m.conversation(), []string{"日本語", pasted, "un\nmarked", long, " private"})
	equal(t, "a pasted escape was printed", strings.Contains(out.stderr+out.stdout, "\x1b[2J"), false)

	c = p.terminal("chat")
	c.answer(ready, up+up+"\r")
	c.leave()
	equal(t, "the next chat's messages", m.conversation(), []string{pasted})
	info, err := os.Stat(p.path("config/deepgraph/history"))
	must(t, err)
	equal(t, "the history's mode", info.Mode().Perm(), 0o600)
}

func TestChatOnADumbTerminal(t *testing.T) {
	p, _ := chatProject(t, parrot)
	p.setenv("TERM", "dumb")
	c := p.terminal("chat")
	c.answer("\n> ", "hello\r")
	c.answer("\n> ", ctrlD)
	equal(t, "escapes", strings.Contains(c.wait(0).prints("You said hello").stderr, "\x1b"), false)
}

func TestCtrlCStopsATurnAndTheChatGoesOn(t *testing.T) {
	for name, extra := range map[string]string{"direct": "", "under a queue": "background: true\n"} {
		t.Run(name, func(t *testing.T) {
			var stall atomic.Bool
			p, m := chatProject(t, func(r chatRequest) chatReply {
				if stall.Swap(false) {
					return chatReply{text: "Once upon a time", linger: make(chan struct{})}
				}
				return parrot(r)
			})
			p.write("agent.yaml", plainAgent+extra)
			c := p.terminal("chat")
			stall.Store(true)
			c.answer(ready, "one\r")
			c.answer("Once upon a time", ctrlC)
			contains(t, c.answer(ready, "\r"), "The turn was stopped.", "Press Enter")
			c.stdout.await(t, "You said one")

			stall.Store(true)
			c.answer(ready, "two\r")
			c.answer("Once upon a time", ctrlC)
			c.answer(ready, "three\r")
			// The adapter joins messages that have no reply between them.
			equal(t, "answers", c.leave().stdout, "│ You said one\n│ You said two\n│ \n│ three\n")
			equal(t, "messages", m.conversation(), []string{"one", "two\n\nthree"})
		})
	}
}

func TestChatContinuesTheLatestThreadHoweverItWasLeft(t *testing.T) {
	var status atomic.Int32
	hanging := make(chan struct{}, 1)
	p, m := chatProject(t, func(r chatRequest) chatReply {
		if status.Load() < 0 {
			hanging <- struct{}{}
			<-r.ctx.Done()
		}
		return chatReply{text: "Reply to " + r.prompt() + "\x1b]0;title\a", status: max(int(status.Load()), 0)}
	})
	p.terminal("chat", "--continue").wait(2).logs("there is no database")
	p.run(2, "chat").logs("needs a terminal")
	p.run(0, "run", "--thread", "older", "first")
	p.run(0, "run", "--thread", "newer", "other")
	p.run(0, "run", "--thread", "older", "second")
	p.write("other.yaml", plainAgent)
	p.run(0, "run", "-f", "other.yaml", "another agent's")

	c := p.terminal("chat", "--continue")
	status.Store(http.StatusUnauthorized)
	contains(t, c.answer(ready, "third\r"), "Thread older", "> second")
	out := c.leave().logs("The turn has failed.").prints(`Reply to second\x1b]0;title`)
	equal(t, "the model's escape was printed", strings.Contains(out.stderr+out.stdout, "\x1b]0"), false)

	status.Store(-1)
	c = p.terminal("chat", "-c")
	contains(t, c.answer(ready, "\r"), "The turn has failed.")
	receive(t, hanging)
	c.kill()

	status.Store(0)
	c = p.terminal("chat", "old")
	contains(t, c.answer(ready, "\r"), "The turn was stopped.")
	c.leave().prints("Reply to third")
	equal(t, "messages", m.conversation(), []string{"first", "second", "third"})
}

func TestChatSaysWhatASleepingThreadWaitsFor(t *testing.T) {
	p, _ := chatProject(t, parrot)
	p.withSaver("deepgraph.db", func(saver checkpoint.RunSaver) {
		b := graph.New("agent")
		b.Node("tools", func(ctx context.Context, _ *graph.Task) error { return graph.Sleep(ctx, "nap", 10*patience) })
		b.Edge(graph.Start, "tools")
		g, err := b.Compile(graph.Config{Checkpointer: saver})
		must(t, err)
		_, err = g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "t", Metadata: map[string]string{"agent_file": p.path("agent.yaml")}})
		must(t, err)
	})
	c := p.terminal("chat", "--continue")
	contains(t, c.answer(ready, "wake up\r"), "waits for the sleep nap, until 20")
	c.leave().prints("You said wake up")
}

func TestChatLeavesTheTerminalSaneOnASignal(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			p, _ := chatProject(t, parrot)
			c := p.terminal("chat")
			c.answer(ready, "half a")
			must(t, c.Process.Signal(signal))
			c.wait(1).logs("\x1b[?2004l", "interrupted")
		})
	}
}

func TestChatAsksInPlaceAndAlwaysAllows(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "1 2")
	c := p.terminal("chat", "--continue")
	c.answer(choice, ctrlC)
	contains(t, c.answer(ready, "\r"), "The turn waits for approval of refund")
	equal(t, "threads, while it is at its prompt", p.threads(), []string{"t:paused"})
	c.answer(choice, "w\r")
	contains(t, c.answer(confirm, "\r"), "agent › billing may call refund without asking", "every call")
	c.answer(choice, "w\r")
	c.answer(confirm, "y\r")
	contains(t, c.answer(ready, "3\r"), "always allowed too")
	c.leave().prints("refunded 1 | refunded 2", "refunded 3")

	p.run(0, "prune", "t")
	p.run(0, "run", "--thread", "t", "4")
	s := p.serve()
	contains(t, s.text("POST /threads/t/runs/wait", prompting("5")), "refunded 5")
	equal(t, "refunds", shop.refunds(), []int{1, 2, 3, 4, 5})
	shown := p.run(0, "show", "t", "--server", s.url).prints("always allow")
	equal(t, "calls shown as allowed", strings.Count(shown.stdout, "allowed by "+pending[0].ID)+strings.Count(shown.stdout, "allowed by "+pending[1].ID), 3)
}

func TestChatAsksQuestionsInPlace(t *testing.T) {
	p := askingProject(t, askWhy)
	c := p.terminal("chat")
	c.answer(ready, "Go.\r")
	c.answer("Your answer, or nothing for later: ", paste("壊れた\r二行目")+"\r")
	c.leave().prints("壊れた\n│ 二行目")
}

func TestChatSeesBackgroundTasksThrough(t *testing.T) {
	p, shop := backgroundProject(t)
	c := p.terminal("chat")
	c.answer(ready, "7\r")
	c.answer(choice, "l\r")
	c.leave().logs("Background tasks are unfinished").prints("I have started them.")

	c = p.terminal("chat", "--continue")
	contains(t, c.answer(ready, "\r"), "Background tasks are unfinished")
	c.answer(choice, "a\r")
	out := c.leave().prints("refunded 7")
	equal(t, "first answers", strings.Count(out.stdout, "I have started them."), 1)
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestEditInAnEditorLosesNothing(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "7")
	// Each time, the editor shows its arguments and the file, and runs the command that is typed.
	p.write("my editor.sh", `echo "opened with $1"; cat "$2"; stty -echo; trap '' INT; printf 'command? '; read -r line; eval "$line"`)
	p.setenv("PATH", os.Getenv("PATH"))
	p.setenv("EDITOR", "false")
	p.setenv("VISUAL", `sh "my editor.sh" --wait`)
	c := p.terminal("resume", "t")
	edit := func(command string) (shown string) {
		shown = c.answer(choice, "e\r")
		return shown + c.answer("command? ", command+"\r")
	}
	replace := func(from, to string) string { return fmt.Sprintf(`sed -i 's/%s/%s/' "$2"`, from, to) }

	contains(t, edit("kill -INT 0; read -r line"), "opened with --wait", `"order": 7`)
	c.answer("", "\r")
	contains(t, edit(replace("7", "70,")), "nothing was changed")
	contains(t, edit(replace("70,", `"70"`)), "not valid JSON, in line 3", "Your edit is kept", `"order": 70,`)
	contains(t, edit(replace(`"70"`, "71")+"; exit 1"), "Your edit is kept", `"order": "70"`)
	equal(t, "refunds so far", shop.refunds(), nil)
	contains(t, edit(replace("71", "72")), "failed, so nothing was decided", `"order": 71`)
	c.wait(0).prints("refunded 72")
	equal(t, "refunds", shop.refunds(), []int{72})
}

func TestApprovingAfterAFailedEditAsksFirst(t *testing.T) {
	p, shop, _ := pausedRefunds(t, "7")
	c := p.terminal("resume", "t")
	c.answer(choice, "e\r")
	c.answer(`{"order":7}`, ctrlU+`{"order":2,0}`+"\r")
	c.answer(choice, "a\r")
	contains(t, c.answer(confirm, "n\r"), "without your edit")
	c.answer(choice, "w\r")
	contains(t, c.answer(confirm, "n\r"), "without your edit")
	equal(t, "refunds so far", shop.refunds(), nil)
	c.answer(choice, "a\r")
	c.answer(confirm, "y\r")
	c.wait(0).prints("refunded 7")
}

// typedAhead starts a chat, and types a second message while the first one's reply streams.
// That turn then fails if the message is "fail".
func typedAhead(t *testing.T, first string) (*terminal, *fakeModel) {
	typed := make(chan struct{})
	p, m := chatProject(t, func(r chatRequest) chatReply {
		switch {
		case r.prompt() != first:
			return parrot(r)
		case len(r.results()) == 0:
			return chatReply{text: "Once upon a time", calls: []chatCall{{"ls", `{}`}}, linger: typed}
		case first == "fail":
			return chatReply{status: http.StatusBadRequest}
		}
		return parrot(r)
	})
	c := p.terminal("chat")
	c.answer(ready, first+"\r")
	c.answer("Once upon a time", "next\r")
	equal(t, "keys are echoed into the reply", c.echoes(), false)
	close(typed)
	return c, m
}

func TestAMessageTypedDuringATurnIsTheNext(t *testing.T) {
	c, m := typedAhead(t, "one")
	c.stdout.await(t, "You said next")
	c.stderr.await(t, ready)
	c.leave()
	equal(t, "messages", m.conversation(), []string{"one", "next"})
}

func TestAMessageTypedAheadDropsNoWorkUnasked(t *testing.T) {
	c, m := typedAhead(t, "fail")
	contains(t, c.answer(ready, " one\r"), "The turn has failed.")
	c.leave()
	equal(t, "messages", m.conversation(), []string{"fail", "next one"})
}
