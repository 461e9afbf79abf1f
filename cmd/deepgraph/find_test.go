package main

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func repeatingProject(t *testing.T) (*project, *fakeModel) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	return p, p.model(func(r chatRequest) chatReply { return say(r.prompt()) })
}

func TestThreadsByPrefix(t *testing.T) {
	p, _ := repeatingProject(t)
	for _, id := range []string{"abc1", "abd2", "xyz"} {
		p.run(0, "run", "--thread", id, "Hello\n\x1b[2J"+id)
	}
	for _, command := range [][]string{{"show"}, {"history"}, {"resume"}, {"prune", "--dry-run"}, {"copy", "--to", "other.db"}} {
		p.run(2, append(command, "ab")...).logs("ambiguous", "abc1", "abd2")
		p.run(2, append(command, "b")...).logs(`there is no thread "b"`)
		p.run(0, append(command, "abc", "--json")...).logs("Taking abc to mean thread abc1").prints(`"abc1"`)
	}
	equal(t, "continued", p.result(0, "run", "--continue=x", "More.").Thread, "xyz")
	equal(t, "the latest", p.result(0, "run", "--continue", "More.").Thread, "xyz")
	p.run(0, "threads").prints(`Hello \x1b[2Jabc1`, `Hello \x1b[2Jxyz`)

	equal(t, "made", p.result(0, "run", "--thread", "abc", "Hi.").Thread, "abc")
	p.run(0, "prune", "--delete", "abc", "xyz", "xyz").prints("Deleted 2 threads")
	equal(t, "left", p.threads(), []string{"abd2:done", "abc1:done"})
}

func TestARepeatedPruneTakesNoOtherThread(t *testing.T) {
	p, _ := repeatingProject(t)
	for _, id := range []string{"job-1", "job-10", "other"} {
		p.run(0, "run", "--thread", id, "Hello.")
	}
	history := p.run(0, "history", "job-10").stdout
	p.run(0, "prune", "--delete", "job-1")
	p.run(2, "prune", "--delete", "other", "job-1").logs(`there is no thread "job-1"`, "whole", `"job-10"`)
	p.run(2, "prune", "job-1").logs("whole")
	equal(t, "threads", p.threads(), []string{"other:done", "job-10:done"})
	equal(t, "history", p.run(0, "history", "job-10").stdout, history)
}

func TestAPrefixReachesOnlyTheCallersThreads(t *testing.T) {
	p, _ := repeatingProject(t)
	const bosToken = "token-of-bo-0123456789"
	p.write("tokens", "ana user "+anasToken+"\nbo user "+bosToken+"\n")
	s := p.serve("--tokens", "tokens")
	for id, token := range map[string]string{"job": bosToken, "job-secret": bosToken, "job-1": anasToken} {
		s.token = token
		s.text("POST /threads/"+id+"/runs/wait", prompting("About "+id))
		s.text("POST /threads/"+id+"/runs/wait", prompting("Later."))
	}
	p.setenv("DEEPGRAPH_TOKEN", anasToken)
	for _, command := range []string{"show", "history", "resume"} {
		out := p.run(0, command, "job", "--server", s.url).logs("thread job-1")
		equal(t, "another's id is shown", strings.Contains(out.stdout+out.stderr, "secret"), false)
		p.run(2, command, "job-s", "--server", s.url).logs(`there is no thread "job-s"`)
	}
	p.run(0, "threads", "--server", s.url).prints("About job-1")
	p.setenv("DEEPGRAPH_TOKEN", bosToken)
	out := p.run(2, "show", "jo", "--server", s.url).logs("job-secret")
	equal(t, "another's id is a candidate", strings.Contains(out.stderr, "job-1"), false)
}

func TestARunKeepsItsModel(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", billingAgent+shopProgram)
	m := p.model(billing)
	p.shop()
	seen := 0
	used := func() (names []string) {
		for _, r := range m.requests()[seen:] {
			names = append(names, r.Model)
			seen++
		}
		return slices.Compact(names)
	}
	p.run(2, "run", "--model", "gpt", "1").logs(`"provider:model"`)
	pending := p.result(3, "run", "--thread", "t", "--model", "openai:big", "1 2 3").Approvals
	p.run(3, "resume", "t", "--approve", pending[0].ID)
	equal(t, "models of the run and its resume", used(), []string{"big"})
	p.run(3, "resume", "t", "--approve", pending[1].ID, "--model", "openai:bigger")
	equal(t, "models once it is replaced", used(), []string{"bigger"})

	s := p.serve()
	p.run(2, "resume", "t", "--server", s.url, "--model", "openai:big").logs("does not go with --server")
	p.run(0, "resume", "t", "--server", s.url, "--approve", pending[2].ID)
	equal(t, "models of a server's resume", used(), []string{"bigger"})
	s.text("POST /threads/t/runs/wait", prompting("4"))
	equal(t, "models of the next run", used(), []string{"test"})
}

func TestAlwaysHoldsForAThreadsLaterBackgroundTasks(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", backgroundAgent+shopProgram)
	p.model(func(r chatRequest) chatReply {
		if strings.Contains(r.system(), "You refund.") {
			return billing(r)
		}
		if len(r.results()) > 0 || len(r.prompt()) > 1 {
			return say("Noted.")
		}
		return use(chatCall{"start_async_task", `{"subagent_type":"billing","description":"` + r.prompt() + `"}`})
	})
	shop := p.shop()
	task := p.result(3, "run", "--thread", "t", "1")
	p.run(0, "resume", task.Thread, "--always", task.Approvals[0].ID).logs("billing may call refund without asking")
	p.run(0, "run", "--thread", "t", "2")
	p.run(3, "run", "--thread", "another", "3")
	equal(t, "refunds", shop.refunds(), []int{1, 2})
}

func TestPipedInputIsAddedToThePrompt(t *testing.T) {
	p, _ := repeatingProject(t)
	answer := func(in io.Reader, args ...string) string {
		return p.command(append([]string{"run"}, args...)...).input(in).start().wait(0).stdout
	}
	equal(t, "piped", answer(strings.NewReader("a log\r\n"), "Explain."), "Explain.\n\na log\n")
	p.command("run").input(strings.NewReader("a log")).start().wait(2).logs(`"-" to read it from standard input`)
	equal(t, "awaited", answer(strings.NewReader("a log"), "Explain.", "-"), "Explain.\n\na log\n")
	equal(t, "empty", answer(strings.NewReader(""), "Explain."), "Explain.\n")
	p.write("log", "a file")
	f, err := os.Open(p.path("log"))
	must(t, err)
	equal(t, "redirected", answer(f, "Explain."), "Explain.\n\na file\n")
	must(t, f.Close())

	open, writer, err := os.Pipe()
	must(t, err)
	p.command("run", "Explain.").input(open).start().wait(0).logs("Nothing came on standard input").prints("Explain.")
	must(t, writer.Close())
	must(t, open.Close())
}

// The commands and flags come from the help, so that new ones are covered too.
func TestNoArgumentOrFlagIsEchoedWithItsPassword(t *testing.T) {
	p, _, pending := pausedRefunds(t, "7")
	// None of these names a place that could be reached.
	values := []string{`postgres://u:s3cret"` + strings.Repeat("x", 80) + "@[bad/db", "redis://:s3cret@[bad", "nonsense password=s3cret"}
	check := func(args ...string) {
		c := p.start(args...)
		_ = c.Wait() // Any status will do.
		if printed := c.stdout.String() + c.stderr.String(); strings.Contains(printed, "s3c") {
			t.Errorf("%q printed: %s", args, printed)
		}
	}
	needs := map[string][]string{"run": {"--thread=t", "Hi."}, "resume": {"t"}, "show": {"t"}, "history": {"t"}, "copy": {"--to=t.db"}, "backup": {"--to=."}, "repair": {"--to=."}}
	commands := regexp.MustCompile(`(?m)^  (\w+)  `).FindAllStringSubmatch(p.run(0, "help").stdout, -1)
	equal(t, "commands were found", len(commands) > 15, true)
	for i, command := range commands {
		name := command[1]
		for _, value := range values {
			if name != "run" {
				check(name, value, "--json")
			}
		}
		flags := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(p.run(0, name, "--help").stdout, -1)
		for j, flag := range flags {
			args := slices.Concat([]string{name}, needs[name], []string{flag[1] + "=" + values[(i+j)%len(values)]})
			if name == "serve" || name == "mcp" {
				args = slices.Insert(args, 1, "--file=missing.yaml") // They would not end.
			}
			check(args...)
		}
	}
	for _, value := range append(values, "u:s3cret@host/db") {
		check(value)
		check("-" + value)
		check("show", value)
		check("threads", "--db", value)
		check("resume", "t", "--edit", pending[0].ID+`={"order":"`+strings.ReplaceAll(value, `"`, "")+`"}`)
	}
	equal(t, "threads", p.threads(), []string{"t:paused"})
}

func TestAlwaysIsNotAnnouncedIfItIsRefused(t *testing.T) {
	const announcement = "without asking"
	p := newProject(t)
	p.write("agent.yaml", strings.Replace(billingAgent, "refund: true", "refund: {role: reviewer}", 1)+shopProgram)
	p.write("tokens", "ana user "+anasToken+"\nrev reviewer "+reviewersToken+"\n")
	p.model(billing)
	p.shop()
	pending := p.result(3, "run", "--thread", "local", "1 2").Approvals
	out := p.run(2, "resume", "local", "--always", pending[0].ID, "--edit", pending[1].ID+`={"order":"x"}`)
	equal(t, "announced beside a wrong decision", strings.Contains(out.stderr, announcement), false)

	s := p.serve("--tokens", "tokens")
	s.token = anasToken
	s.text("POST /threads/t/runs/wait", prompting("7"))
	p.setenv("DEEPGRAPH_TOKEN", anasToken)
	id := p.result(3, "resume", "t", "--server", s.url).Approvals[0].ID
	out = p.run(2, "resume", "t", "--server", s.url, "--always", id)
	equal(t, "announced to a user", strings.Contains(out.stderr, announcement), false)
	p.setenv("DEEPGRAPH_TOKEN", reviewersToken)
	p.run(0, "resume", "t", "--server", s.url, "--always", id).logs(announcement)
}
