package shell_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func firstLine(text string) string { return strings.SplitN(text, "\n", 2)[0] }

func TestTheShellAndTheFileToolsAgreeOnPaths(t *testing.T) {
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		dir := tree(t, "lib/a.txt")
		got := results(invoke(t, ungated(dir, s, plays(
			just(execute("pwd")),
			func(_ model.Request, pwd string) model.Call {
				return call("write_file", "file_path", firstLine(pwd)+"/bin/b.md", "content", "written")
			},
			just(call("glob", "pattern", dir+"/*/*.md")),
			func(_ model.Request, found string) model.Call { return execute("cat " + found) },
			just(call("grep", "pattern", "a.txt", "path", dir)),
			just(call("ls", "path", "/")),
			just(call("read_file", "file_path", dir+"/../escape")),
		))))
		want := "$\n[Exit code 0.]|Wrote $/bin/b.md.|$/bin/b.md|written\n[Exit code 0.]|$/lib/a.txt|$/bin/\n$/lib/"
		equal(t, "the results", strings.ReplaceAll(strings.Join(got[:6], "|"), dir, "$"), want)
		contains(t, got[6], `has a ".."`)
		equal(t, "the workspace", listing(t, dir), "bin bin/b.md=written lib lib/a.txt=lib/a.txt")
	})
}

func TestRulesAndApprovalsSeeThroughTheShellsPaths(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	dir := tree(t, "secret", "held")
	c := withShell(dir, shell.Config{}, calls(
		call("read_file", "file_path", dir+"/secret"),
		execute("cat secret"),
		call("write_file", "file_path", dir+"/held", "content", "new"),
	))
	c.Permissions = rules("deny read /secret", "interrupt write /held")
	snap := invoke(t, c)
	contains(t, results(snap)[0], "the rules do not let read_file read /secret")
	contains(t, results(snap)[1], "Permission denied", "[Exit code 1. The sandbox may be the cause.", "cannot do what the file rules deny")
	request := onlyApproval(t, snap)
	contains(t, string(request.Args), `"file_path":"/held"`)

	_, err := build(t, c).Invoke(t.Context(), graph.Resume(request.Approve()), thread)
	must(t, err)
	equal(t, "the file", readFile(t, dir, "held"), "new")
}

func TestTwoNamesForAFileCollideInOneReply(t *testing.T) {
	dir := tree(t)
	both := model.Assistant("", call("write_file", "file_path", dir+"/a", "content", "first"), call("write_file", "file_path", "/a", "content", "second"))
	got := results(invoke(t, ungated(dir, shell.Unconfined{}, modeltest.Script(both, model.Assistant("Done.")))))
	contains(t, got[1], "an earlier call in this reply")
	equal(t, "the file", readFile(t, dir, "a"), "first")
}

func TestAFileThatACommandChangedIsGuarded(t *testing.T) {
	dir := tree(t, "a")
	read, write := call("read_file", "file_path", dir+"/a"), call("write_file", "file_path", dir+"/a", "content", "the model's")
	got := results(invoke(t, ungated(dir, shell.Unconfined{}, calls(read, execute("printf changed >a"), write, execute("cat a"), read, write))))
	contains(t, got[2], "/conflicting_versions/")
	contains(t, got[3], "changed\n")
	equal(t, "the file", readFile(t, dir, "a"), "the model's")
}

var skillFile = regexp.MustCompile(`File: "(.*)/SKILL.md"`)

// inSkill makes a command with the folder that the prompt gives for a skill.
func inSkill(format string) move {
	return func(req model.Request, _ string) model.Call {
		return execute(fmt.Sprintf(format, skillFile.FindStringSubmatch(req.System)[1]))
	}
}

func embedded(dir, greeting string, more ...string) files.Backend {
	skill := fstest.MapFS{
		"greet/SKILL.md":       {Data: []byte("---\ndescription: Greets.\n---\nRun scripts/greet.")},
		"greet/scripts/greet":  {Data: []byte("#!/bin/sh\ncat \"$(dirname \"$0\")/../greeting.txt\"")},
		"greet/greeting.txt":   {Data: []byte(greeting)},
		"greet/assets/nothing": {},
	}
	for _, name := range more {
		skill[name] = &fstest.MapFile{}
	}
	return files.Composite(files.Disk(dir), map[string]files.Backend{"/skills": files.FS(skill)})
}

func TestAnEmbeddedSkillsScriptRunsAtThePromptsPath(t *testing.T) {
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		t.Setenv("XDG_CACHE_HOME", tree(t))
		dir := tree(t)
		c := ungated(dir, s, plays(
			inSkill("%s/scripts/greet"),
			func(req model.Request, _ string) model.Call {
				return call("read_file", "file_path", skillFile.FindStringSubmatch(req.System)[1]+"/SKILL.md")
			},
			inSkill("cd %s && rm -f greeting.txt && echo changed >greeting.txt"),
			inSkill("%s/scripts/greet"),
		))
		c.Backend = embedded(dir, "hello")
		c.Skills = []string{"/skills"}
		got := results(invoke(t, c))
		equal(t, "the script", got[0], "hello\n[Exit code 0.]")
		contains(t, got[1], "Run scripts/greet.")
		if _, confined := s.(shell.Confined); confined {
			contains(t, got[2], "[Exit code 1.")
		}
		equal(t, "the script afterwards", got[3], got[0])
		equal(t, "the workspace", listing(t, dir), "")
	})
}

func TestAnEmbeddedSkillKeepsItsPathOverADeploy(t *testing.T) {
	sandboxtest.Need(t, "")
	t.Setenv("XDG_CACHE_HOME", tree(t))
	dir := tree(t)
	c := withShell(dir, shell.Config{Allow: []string{"true"}}, plays(just(execute("true")), inSkill("cd %s && ls && scripts/greet")))
	c.Backend = embedded(dir, "old", "greet/dropped")
	c.Skills = []string{"/skills"}
	request := onlyApproval(t, invoke(t, c))

	c.Backend = embedded(dir, "new")
	snap, err := build(t, c).Invoke(t.Context(), graph.Resume(request.Approve()), thread)
	must(t, err)
	equal(t, "the result", results(snap)[1], "SKILL.md\nassets\ngreeting.txt\nscripts\nnew\n[Exit code 0.]")
}

func TestSubagentsInheritTheShellUnderTheirOwnRules(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		dir := tree(t)
		sub := func(name string, first ...model.Call) deepagent.SubAgent {
			return deepagent.SubAgent{Name: name, Description: "d", SystemPrompt: "p", Model: calls(append(first, execute("touch "+name))...)}
		}
		heir := sub("heir")
		reviewer := sub("reviewer", deepagent.TaskCall("junior", "Go."), deepagent.TaskCall("fixer", "Go."))
		reviewer.Permissions = rules("deny write /**")
		fixer := sub("fixer")
		fixer.Permissions = rules()
		reviewer.SubAgents = []deepagent.SubAgent{sub("junior"), fixer}
		fork := sub("fork")
		fork.Mode = compiled.Fork
		fork.Permissions = rules("deny write /**")
		fork.Model = modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
			if last := req.Messages[len(req.Messages)-1]; last.Role == model.RoleTool {
				return model.Assistant(last.Text()), nil
			}
			return model.Assistant("", execute("touch fork")), nil
		})

		c := withShell(dir, shell.Config{Sandbox: shell.Confined{By: by}},
			calls(deepagent.TaskCall("heir", "Go."), deepagent.TaskCall("reviewer", "Go."), deepagent.TaskCall("fork", "Go."), execute("touch lead")))
		c.SubAgents = []deepagent.SubAgent{heir, reviewer, fork}
		got := results(invoke(t, c))
		equal(t, "the reviewer's and its junior's refusals", strings.Count(got[1], "can write only $TMPDIR"), 2)
		contains(t, got[2], "can write only $TMPDIR")
		equal(t, "the workspace", listing(t, dir), "fixer= heir= lead=")
	})
}

func TestSubagentsInheritTheShellAsTheyDoTools(t *testing.T) {
	sub := func(name string, tools []tool.Tool, middleware ...agent.Middleware) deepagent.SubAgent {
		below := deepagent.SubAgent{Name: "below-" + name, Description: "d", SystemPrompt: "p"}
		return deepagent.SubAgent{Name: name, Description: "d", SystemPrompt: "p", Tools: tools, Middleware: middleware, SubAgents: []deepagent.SubAgent{below}}
	}
	c := withShell(tree(t), shell.Config{Sandbox: shell.Unconfined{}}, calls())
	c.SubAgents = []deepagent.SubAgent{
		sub("heir", nil),
		sub("listed", []tool.Tool{}),
		sub("without", nil, shell.None()),
		sub("own", []tool.Tool{}, shell.New(shell.Config{Sandbox: sandboxes["prefix"]})),
	}
	c.SubAgents[0].InterruptOn = agent.Gates{}
	outlines, err := deepagent.Describe(c)
	must(t, err)

	want := map[string]string{"agent": "none", "general-purpose": "none", "heir": "none", "below-heir": "none", "own": "prefix", "below-own": "prefix"}
	for _, o := range outlines {
		name := o.Name[strings.LastIndex(o.Name, "/")+1:]
		terms, _ := shell.TermsOf(o.Middleware)
		equal(t, o.Name+"'s shell", terms.Name, want[name])
		_, gated := o.InterruptOn["execute"]
		equal(t, o.Name+" is gated", gated, want[name] == "none")
	}
	equal(t, "there are enough agents", len(outlines) >= 10, true)
}

func TestAPlainAgentsShellFindsItsFilesAndRules(t *testing.T) {
	sandboxtest.Need(t, "")
	dir := tree(t, "a")
	c := agent.Config{Model: calls(execute("cat a; touch b")), Middleware: []agent.Middleware{shell.New(shell.Config{})}}
	_, err := agent.New(c)
	contains(t, fmt.Sprint(err), "needs the file tools")

	c.Middleware = append(c.Middleware, files.New(files.Config{Backend: files.Disk(dir)}), files.Permissions(rule("deny write /**")))
	g, err := agent.New(c)
	must(t, err)
	snap, err := g.Invoke(t.Context(), agent.Ask("Go."), graph.Options{})
	must(t, err)
	contains(t, results(snap)[0], "atouch: ", "[Exit code 1.")
	equal(t, "the workspace", listing(t, dir), "a=a")
}

func TestWhichCommandsAreGated(t *testing.T) {
	exempt := agent.Review{Exempt: true}
	never := agent.Review{When: func(context.Context, agent.ToolCall) bool { return false }}
	for name, c := range map[string]struct {
		sandbox string
		allow   []string
		gates   agent.Gates
		asks    bool
	}{
		"an isolated shell":                 {sandbox: "prefix"},
		"by @writes":                        {sandbox: "prefix", gates: agent.Gate(agent.Writes), asks: true},
		"allowed past @writes":              {sandbox: "prefix", gates: agent.Gate(agent.Writes), allow: []string{"echo *"}},
		"a list gates the rest":             {sandbox: "prefix", allow: []string{"pwd"}, asks: true},
		"the gate's own condition holds":    {sandbox: "prefix", allow: []string{"pwd"}, gates: agent.Gates{"execute": never}},
		"no confinement":                    {sandbox: "unconfined", asks: true},
		"no confinement, but allowed":       {sandbox: "unconfined", allow: []string{"echo hi"}},
		"no confinement, exempt by pattern": {sandbox: "unconfined", gates: agent.Gates{"*": exempt, agent.Writes: exempt}, asks: true},
		"no confinement, exempt by name":    {sandbox: "unconfined", gates: agent.Gates{"execute": exempt}},
	} {
		config := withShell(tree(t), shell.Config{Sandbox: sandboxes[c.sandbox], Allow: c.allow}, calls(execute("echo hi")))
		config.InterruptOn = c.gates
		equal(t, name, invoke(t, config).Status == checkpoint.Paused, c.asks)
	}
}

func TestAnAllowedCommandCannotCarryAnother(t *testing.T) {
	for _, args := range []string{`{"command":"true","command":"touch ran"}`, `{"command":"touch ran","Command":"true"}`, `{"command":"touch ran","command":"true"}`} {
		dir := tree(t)
		invoke(t, withShell(dir, shell.Config{Sandbox: shell.Unconfined{}, Allow: []string{"true"}}, calls(modeltest.Call("execute", args))))
		equal(t, args, listing(t, dir), "")
	}
}

func TestAlwaysSaysThatItAllowsEveryCommandAndWhere(t *testing.T) {
	request := func() agent.Approval {
		return onlyApproval(t, invoke(t, withShell(tree(t), shell.Config{Sandbox: shell.Unconfined{}}, calls(execute("true")))))
	}
	here, elsewhere := request(), request()
	equal(t, here.Covers, strings.HasPrefix(here.Covers, "EVERY command"), true)
	equal(t, "it would hold in another directory", here.Scope == elsewhere.Scope, false)
}

func TestAGateKeepsItsSettings(t *testing.T) {
	dir := tree(t)
	c := withShell(dir, shell.Config{Sandbox: shell.Unconfined{}, Allow: []string{"true"}}, calls(execute("touch asked")))
	c.InterruptOn = agent.Gates{"exec*": {Description: "Careful.", Role: agent.RoleAdmin, Expires: time.Hour}}
	request := onlyApproval(t, invoke(t, c))
	equal(t, "the description", request.Description, fmt.Sprintf("Careful.\n\nIt runs in the directory %q, with no confinement.", dir))
	equal(t, "the role", request.Role, agent.RoleAdmin)
	equal(t, "it has a deadline", request.Deadline.IsZero(), false)

	_, err := build(t, c).Invoke(t.Context(), graph.Resume(request.Edit(json.RawMessage(`{"command":"touch edited"}`))), thread)
	must(t, err)
	equal(t, "the workspace", listing(t, dir), "edited=")
}

func TestAnApprovalBindsToTheDirectoryAndTheSandbox(t *testing.T) {
	dir, other := tree(t), tree(t)
	c := withShell(dir, shell.Config{Sandbox: sandboxes["prefix"]}, calls(execute("touch ran")))
	c.InterruptOn = agent.Gate("execute")
	request := onlyApproval(t, invoke(t, c))

	moved, loosened := c, c
	moved.Backend = files.Disk(other)
	loosened.Middleware = []agent.Middleware{shell.New(shell.Config{Sandbox: shell.Unconfined{}})}
	for _, changed := range []deepagent.Config{moved, loosened} {
		g := build(t, changed)
		equal(t, "the preflight refuses", errors.Is(g.CheckThread(t.Context(), thread.Thread), graph.ErrChanged), true)
		_, err := g.Invoke(t.Context(), graph.Resume(request.Approve()), thread)
		equal(t, "the answer is refused", errors.Is(err, graph.ErrChanged), true)
	}
	equal(t, "what ran", listing(t, dir)+listing(t, other), "")

	_, err := build(t, c).Invoke(t.Context(), graph.Resume(request.Approve()), thread)
	must(t, err)
	equal(t, "the workspace", listing(t, dir), "ran=")
}

func TestNoOneIsAskedAboutACallThatCannotRun(t *testing.T) {
	snap := invoke(t, withShell(tree(t), shell.Config{Sandbox: shell.Unconfined{}, Timeout: 30 * time.Second}, calls(
		modeltest.Call("execute", `{"command":"true","timeout":31}`),
		execute("echo \x00"),
		execute(strings.Repeat("(", 100_001)),
		execute(""),
	)))
	contains(t, strings.Join(results(snap), "\n"), "at most 30 seconds", "NUL", "may have 100000 bytes", "invalid arguments")
}

// hosted is a sandbox of a user's own, whose files are not on this machine.
type hosted struct{}

func (hosted) Open(shell.Workspace) (shell.Runner, error) { return hosted{}, nil }

func (hosted) Terms() shell.Terms {
	return shell.Terms{Summary: "in a hosted machine", Dirs: map[string]string{"/": "/home/box"}, Isolated: true}
}

func (hosted) Run(_ context.Context, c shell.Command) (int, error) {
	_, err := fmt.Fprint(c.Output, "ran ", c.Text)
	return 2, err
}

func TestAHostedSandbox(t *testing.T) {
	c := withShell(tree(t), shell.Config{Sandbox: hosted{}}, calls(execute("make"), call("write_file", "file_path", "/home/box/a", "content", "x")))
	c.Backend = files.State()
	snap := invoke(t, c)
	equal(t, "the results", strings.Join(results(snap), "|"), "ran make\n[Exit code 2.]|Wrote /home/box/a.")
	equal(t, "an exit code is an error", state.Messages.Get(snap)[2].IsError, false)
	_, stored := files.Channel.Get(snap, "/a")
	equal(t, "the file is at the backend's path", stored, true)

	c.Permissions = rules("allow read /a", "interrupt read /b/**")
	contains(t, refusal(t, c), `the rule "interrupt read /b/**" cannot be enforced on commands that run in a hosted machine`)
}
