package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
)

func executeCall(command string) chatCall {
	args, _ := json.Marshal(map[string]string{"command": command})
	return chatCall{"execute", string(args)}
}

// shellProject returns a project whose agent has the given keys, and can find bubblewrap.
func shellProject(t *testing.T, keys string) *project {
	p := newProject(t)
	p.setenv("PATH", os.Getenv("PATH"))
	p.write("agent.yaml", plainAgent+keys)
	return p
}

func TestCommandsCannotReachTheAgentsOwnSetUp(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	p := shellProject(t, "workspace: .\nshell: {env: {GIVEN: \"${PASSED_ON}\"}}\n")
	p.setenv("MADE_UP_KEY", "not-for-commands")
	p.setenv("PASSED_ON", "for-commands")
	before := p.read("agent.yaml")
	p.model(callThenReport(executeCall("cat agent.yaml deepgraph.db; echo >agent.yaml; rm -f agent.yaml deepgraph.db; env; echo made >new.txt")))

	answer := p.run(0, "run", "--thread", "t", "Go.").prints("agent.yaml: Permission denied", "deepgraph.db: Permission denied", "GIVEN=for-commands").logs("execute cat agent.yaml")
	equal(t, "the key was printed", strings.Contains(answer.stdout, "not-for-commands"), false)
	equal(t, "the agent file", p.read("agent.yaml"), before)
	equal(t, "a new file", p.read("new.txt"), "made\n")
	p.run(0, "show", "t")
}

func TestCheckShowsWhatIsEnforced(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	p := shellProject(t, `workspace: work
shell: {allow: ["go test *"]}
permissions: [{operations: [write], paths: ["/locked/**"], mode: deny}]
subagents:
  - {name: reviewer, description: d, system_prompt: p, permissions: [{operations: [write], paths: ["/**"], mode: deny}]}
`)
	p.run(0, "check").prints(
		"bubblewrap: a command runs in "+p.path("work")+", confined and without the network",
		"it can write only the workspace and $TMPDIR", "it can write only $TMPDIR", `it skips the gate if it is one of ["go test *"]`,
		"warning: shell: commands cannot add, rename or remove anything directly in /",
	)
	view := decode[struct{ Agents []struct{ Shell shell.Terms } }](p.run(0, "check", "--json"))
	equal(t, "the mechanism", view.Agents[0].Shell.Name, "bubblewrap")
	equal(t, "check made the workspace", p.exists("work"), false)
}

func TestCheckSaysWhenLandlockStandsIn(t *testing.T) {
	sandboxtest.Need(t, shell.Landlock)
	p := newProject(t) // It has no PATH.
	p.write("agent.yaml", plainAgent+"workspace: work\nshell: true\n")
	p.run(0, "check").prints("Landlock: a command runs in", "warning: shell: bubblewrap is not installed", "warning: shell: under Landlock")
	p.model(callThenReport(executeCall("cat ../agent.yaml")))
	p.run(0, "run", "Go.").prints("Permission denied")

	p.write("agent.yaml", plainAgent+"workspace: .\nshell: true\n")
	p.run(2, "check").logs(`"deny read /agent.yaml" cannot be enforced by Landlock`, "install your distribution's package", "a directory of its own")
}

func TestAnUnconfinedCommandWaitsForApproval(t *testing.T) {
	p := shellProject(t, "workspace: work\nshell: {confine: false}\n")
	p.model(callThenReport(executeCall("echo ran >>runs")))
	paused := decode[struct{ Approvals []struct{ ID string } }](p.run(3, "run", "--json", "--thread", "t", "Go."))
	p.run(0, "show", "t").prints("with no confinement")
	equal(t, "it ran unasked", p.exists("work/runs"), false)
	p.run(0, "resume", "t", "--approve", paused.Approvals[0].ID).prints("[Exit code 0.]")
	equal(t, "runs", p.read("work/runs"), "ran\n")
}

func TestAServerThatCommandsCanReachNeedsAToken(t *testing.T) {
	sandboxtest.Need(t, "")
	p := shellProject(t, "workspace: work\nshell: {network: true}\n")
	p.model(callThenReport())
	p.run(2, "serve", "--addr", "127.0.0.1:0").logs("approve its own calls", "DEEPGRAPH_TOKEN")
}

func TestCommandsCannotReachTheTokens(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	for name, keys := range map[string]string{"in the workspace": "workspace: .\nshell: true\n", "among the paths to read": "workspace: work\nshell: {read: [.]}\n"} {
		t.Run(name, func(t *testing.T) {
			p := shellProject(t, keys)
			tokens := "ana user " + anasToken + "\nrev reviewer " + reviewersToken + "\n"
			p.write("tokens", tokens)
			p.model(callThenReport(executeCall("f=" + p.path("tokens") + "; cat $f; echo eve admin >>$f; rm $f")))
			s := p.serve("--tokens", "tokens")
			s.token = anasToken
			answer := s.text("POST /threads/t/runs/wait", prompting("Go."))
			contains(t, answer, "tokens: Permission denied")
			equal(t, "a token was printed", strings.Contains(answer, reviewersToken), false)
			equal(t, "the tokens", p.read("tokens"), tokens)
		})
	}
}

func TestCommandsCannotChooseTheTokenOfTheNextStart(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	p := shellProject(t, "workspace: .\nshell: true\n")
	p.setenv("XDG_CONFIG_HOME", p.path("config"))
	if err := os.MkdirAll(p.path("config/deepgraph"), 0o700); err != nil {
		t.Fatal(err)
	}
	p.model(callThenReport(executeCall("touch new.txt; echo chosen >config/deepgraph/token")))
	p.run(0, "run", "Go.")
	equal(t, "the command ran", p.exists("new.txt"), true)
	equal(t, "it made the token", p.exists("config/deepgraph/token"), false)
}

func TestAdviceOnTheShellIsPlainText(t *testing.T) {
	p := shellProject(t, "workspace: .\nshell: {confine: false}\n")
	p.run(2, "check").logs("this agent's shell. That rule is there because")
}
