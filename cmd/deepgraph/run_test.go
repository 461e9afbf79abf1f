package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

const plainAgent = "model: openai:test\nsystem_prompt: You coordinate.\n"

// A runResult is the JSON of run and resume.
type runResult struct {
	Thread, Status, Answer, Error string
	Approvals                     []pendingCall
	Usage                         struct {
		Calls, Input, Output int
		Agents               map[string]struct{ Calls int }
	}
}

type pendingCall struct {
	ID, Agent, Tool string
	Args            json.RawMessage
	InDoubt         bool `json:"in_doubt"`
}

// result runs run or resume with --json, and checks the keys that scripts use.
func (p *project) result(status int, args ...string) runResult {
	p.t.Helper()
	return resultOf(p.run(status, append(args, "--json")...), status)
}

func resultOf(out output, status int) runResult {
	t := out.t
	t.Helper()
	keys := func(object map[string]json.RawMessage) []string { return slices.Sorted(maps.Keys(object)) }
	equal(t, "keys", keys(decode[map[string]json.RawMessage](out)), []string{"answer", "approvals", "error", "status", "thread", "usage"})
	out.prints(`"approvals":[`)
	for _, a := range decode[struct{ Approvals []map[string]json.RawMessage }](out).Approvals {
		equal(t, "keys of an approval", keys(a), []string{"agent", "args", "id", "in_doubt", "tool"})
	}
	r := decode[runResult](out)
	equal(t, "status", r.Status, []string{"done", "failed", "failed", "paused"}[status])
	equal(t, "there is an error", r.Error != "", r.Status == "failed")
	return r
}

// echo answers with all that the user has said.
func echo(r chatRequest) chatReply { return say(strings.Join(r.said("user"), " + ")) }

func TestRunPrintsOnlyTheAnswer(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+shopProgram)
	p.shop()
	p.model(callThenReport(lookup(7)))

	out := p.run(0, "run", "Is 7 paid?").logs("Thread ", "[agent] lookup order=7", "2 model calls to openai:test, 20 tokens in, 4 out")
	equal(t, "stdout", out.stdout, "order 7 is paid\n")
	equal(t, "the default database exists", p.exists("deepgraph.db"), true)
	equal(t, "escapes without a terminal", strings.Contains(out.stderr, "\x1b"), false)
}

func TestRunContinuesAThread(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(echo)

	first := p.result(0, "run", "one")
	second := p.result(0, "run", "--thread", first.Thread, "two")
	equal(t, "answer", second.Answer, "one + two")
	equal(t, "usage of the run", []int{second.Usage.Calls, second.Usage.Input, second.Usage.Output}, []int{1, 10, 2})
	equal(t, "answer of a new thread", p.result(0, "run", "three").Answer, "three")
	equal(t, "resume of a finished thread", p.result(0, "resume", first.Thread).Answer, "one + two")
}

func TestRunReadsStandardInput(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	m := p.model(echo)
	feed := func(status int, text string) output {
		return p.command("run", "-").input(strings.NewReader(text)).start().wait(status)
	}

	for _, text := range []string{"é\nb\n", "\ufeffé\r\nb\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00"} {
		feed(0, text)
		equal(t, "prompt", m.requests()[len(m.requests())-1].prompt(), "é\nb")
	}
	feed(2, " \n").logs("empty")
	feed(2, "caf\xe9").logs("not UTF-8")
	feed(2, strings.Repeat("x", 16<<20+1)).logs("16 MiB")
}

func TestAgentFileReachesTheModelsAndServers(t *testing.T) {
	p := newProject(t)
	p.shop()
	m := p.model(func(r chatRequest) chatReply {
		if r.Model == "small" {
			return callThenReport(lookup(1), chatCall{"write_file", `{"file_path":"/secrets/a","content":"x"}`},
				chatCall{"write_file", `{"file_path":"/out.md","content":"hello"}`})(r)
		}
		return callThenReport(task("writer", "Write it."))(r)
	})
	p.setenv("URL", m.url)
	p.setenv("KEY", "sk-test")
	p.write("team/work/AGENTS.md", "Be brief.")
	p.write("team/work/skills/haiku/SKILL.md", "---\nname: haiku\ndescription: Writes short poems.\n---\nFive, seven, five.\n")
	p.write("team/a.yaml", shopURL+`
model: {name: "openai:large", base_url: "${URL}", api_key_env: KEY, max_tokens: 99, temperature: 0}
system_prompt: Never print ${KEY}.
workspace: ./work
tools: [refund]
todos: true
skills: [/skills/]
memory: [/AGENTS.md]
permissions: [{operations: [write], paths: ["/secrets/**"], mode: deny}]
general_purpose: false
subagents:
  - {name: writer, description: Writes., system_prompt: You write., model: "openai:small", tools: [lookup]}
`)
	r := p.result(0, "run", "-f", "team/a.yaml", "Go.")

	contains(t, r.Answer, "order 1 is paid")
	equal(t, "the file written", p.read("team/work/out.md"), "hello")
	equal(t, "the file denied", p.exists("team/work/secrets/a"), false)
	equal(t, "calls by agent", []int{r.Usage.Agents["agent"].Calls, r.Usage.Agents["writer"].Calls}, []int{2, 2})

	parent, child := m.requests()[0], m.requests()[1]
	contains(t, parent.system(), "Never print ${KEY}.", "Be brief.", "Writes short poems.")
	equal(t, "settings", []any{parent.Model, parent.MaxTokens, *parent.Temperature, parent.header.Get("Authorization")}, []any{"large", 99, 0, "Bearer sk-test"})
	for name, want := range map[string][2]bool{"refund": {true, false}, "lookup": {false, true}, "write_todos": {true, false}} {
		equal(t, "who has "+name, [2]bool{slices.Contains(parent.toolNames(), name), slices.Contains(child.toolNames(), name)}, want)
	}
}

func TestForkWithAResponseFormat(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+`subagents:
  - name: judge
    description: Judges.
    mode: fork
    response_format: {type: object, properties: {ok: {type: boolean}}, required: [ok]}
`)
	m := p.model(func(r chatRequest) chatReply {
		if strings.Contains(r.prompt(), "Judge it.") {
			return use(chatCall{r.toolNames()[len(r.Tools)-1], `{"ok":true}`})
		}
		return callThenReport(task("judge", "Judge it."))(r)
	})
	equal(t, "answer", p.result(0, "run", "The case.").Answer, `{"ok":true}`)
	contains(t, m.requests()[1].prompt(), "The case.")
}

func TestAgentCannotTouchItsOwnSetUp(t *testing.T) {
	p := newProject(t)
	file := plainAgent + "workspace: .\n"
	p.write("agent.yaml", file)
	p.model(callThenReport(chatCall{"write_file", `{"file_path":"/agent.yaml","content":"x"}`}, chatCall{"delete", `{"file_path":"/deepgraph.db"}`}))

	p.run(0, "run", "Tidy up.").logs("✗ [agent] write_file", "✗ [agent] delete")
	equal(t, "agent file", p.read("agent.yaml"), file)
	equal(t, "the database exists", p.exists("deepgraph.db"), true)
}

func TestFailedRunResumes(t *testing.T) {
	p := newProject(t)
	p.write("my agent.yaml", plainAgent)
	var mended atomic.Bool
	p.model(func(r chatRequest) chatReply {
		if !mended.Load() {
			return chatReply{status: http.StatusBadRequest, text: "out of order"}
		}
		return echo(r)
	})
	where := []string{"-f", "my agent.yaml", "--db", "x.db"}

	out := p.run(1, append(where, "run", "--thread", "it's", "hi")...)
	out.logs("out of order", `deepgraph resume 'it'\''s' -f 'my agent.yaml' --db x.db`)
	equal(t, "stdout", out.stdout, "")
	contains(t, p.result(1, append(where, "resume", "it's")...).Error, "out of order")
	p.run(0, "show", "it's", "--db", "x.db").prints("failed", "out of order", "my agent.yaml")
	p.run(2, append(where, "run", "--thread", "it's", "again")...).logs("unfinished work")
	mended.Store(true)
	equal(t, "answer", p.result(0, append(where, "resume", "it's")...).Answer, "hi")
}

func TestCutOffReplyIsNoAnswer(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(func(chatRequest) chatReply { return chatReply{text: "It was a dark and", cutOff: true} })
	equal(t, "stdout", p.run(1, "run", "Write.").logs("token limit").stdout, "")
}

func TestPromptThatStartsWithADash(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(echo)
	for _, prompt := range []string{"- eggs\n- milk", "--force does what?", "-f does what?"} {
		p.run(2, "run", prompt).logs(`after "--"`)
		p.run(0, "run", "--", prompt).prints(prompt)
	}
}

func TestWarningsArePlainLines(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+"workspace: work\nskills: [/none/]\n")
	p.model(echo)
	p.run(0, "run", "Hello.").logs("\n! WARN cannot load skill path=/none/")
}

func TestBadUsageChangesNothing(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.write("typo.yaml", plainAgent+"interrupts_on: {}\n")
	p.write("keyless.yaml", "model: {name: openai:test, api_key_env: NO_KEY}\n")
	m := p.model(echo)

	for _, c := range []struct{ args, want string }{
		{"rnu hi", "run"},
		{"run", "needs a PROMPT"},
		{"run two words", "in quotes"},
		{"run --nope hi", "unknown flag"},
		{"run --thread= hi", "thread id"},
		{"run --db= hi", "cannot be empty"},
		{"run --db none/a.db hi", "there is no directory none"},
		{"-v", "unknown shorthand"},
		{"run -f none.yaml hi", "deepgraph init"},
		{"run -f typo.yaml hi", `typo.yaml:3: unknown key "interrupts_on"`},
		{"run -f keyless.yaml hi", "NO_KEY"},
		{"check agent.yaml", "with -f"},
		{"graph agent.yaml", "with -f"},
		{"init other.yaml", "with -f"},
		{"resume", "needs a THREAD"},
		{"resume t", "no database"},
		{"threads", "no database"},
		{"threads --status late", "paused"},
		{"prune --older-than soon", "30d"},
		{"completion tcsh", "tcsh"},
	} {
		args := strings.Fields(c.args)
		equal(t, "stdout of "+c.args, p.run(2, args...).logs(c.want).stdout, "")
		out := p.run(2, append(args, "--json")...)
		if contains(t, decode[runResult](out).Error, c.want); args[0] == "run" || args[0] == "resume" {
			resultOf(out, 2)
		}
	}
	equal(t, "model calls", len(m.requests()), 0)
	equal(t, "a database was made", p.exists("deepgraph.db"), false)
}

func TestServerThatCannotBeReached(t *testing.T) {
	p := newProject(t)
	p.model(echo)
	p.shop()
	p.setenv("SHOP_TOKEN", "wrong-secret")
	p.write("agent.yaml", plainAgent+shopURL)
	p.write("gone.yaml", plainAgent+"mcp_servers: {shop: {command: ./gone}}\n")

	out := p.run(1, "run", "hi").logs("shop")
	equal(t, "the token is shown", strings.Contains(out.stderr, "wrong-secret"), false)
	contains(t, p.result(1, "run", "-f", "gone.yaml", "hi").Error, "cannot start")
	p.run(1, "check", "-f", "gone.yaml").prints("openai:test").logs("cannot start")
}

var control = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202e}]`)

func TestControlCharactersAreShownAsText(t *testing.T) {
	const raw, escaped = "a\x1b[2J\r\u009b\u202eb", `a\u001b[2J\r\u009b\u202eb`
	p := newProject(t)
	p.write("agent.yaml", plainAgent+`interrupt_on: {write_file: {description: "`+escaped+`"}}`+"\n"+
		`subagents: [{name: w, description: "`+escaped+`", system_prompt: w, model: "openai:`+escaped+`"}]`)
	p.write("bad.yaml", plainAgent+`"`+escaped+`": *`+"a\x1b\n")
	p.model(func(r chatRequest) chatReply {
		if r.results() != nil {
			return say(raw)
		}
		return chatReply{text: raw, calls: []chatCall{{raw, raw}, {"write_file", `{"file_path":"/a","content":"` + escaped + `\n` + escaped + `"}`}}}
	})

	thread := "t\x1b[2J"
	outputs := []output{p.run(3, "run", "--thread", thread, raw).logs(`a\x1b[2J\r\u009b\u202eb`), p.run(0, "show", thread), p.run(0, "show", thread, "--json")}
	id := p.result(3, "resume", thread).Approvals[0].ID
	outputs = append(outputs,
		p.run(0, "resume", thread, "--approve", id).prints(`a\x1b[2J`), p.run(0, "resume", thread, "--json"),
		p.run(0, "show", thread), p.run(0, "threads"), p.run(0, "history", thread), p.run(0, "prune", thread),
		p.run(0, "check"), p.run(0, "graph"), p.run(2, "check", "-f", "bad.yaml"), p.run(2, raw))
	for _, out := range outputs {
		if text := out.stdout + out.stderr; control.MatchString(text) {
			t.Errorf("a control character is in %q", text)
		}
	}
	equal(t, "the answer in JSON", p.result(0, "resume", thread).Answer, raw)
}
