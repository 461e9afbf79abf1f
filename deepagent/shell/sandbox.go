package shell

import (
	"context"
	"io"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

// A Sandbox is where commands run: [Confined], [Prefix], [Unconfined], or your own. A hosted
// one also implements [files.Backend], so that the file tools see its files. Package shelltest
// checks an implementation.
type Sandbox interface {
	// Open is called as each agent is built, and returns what runs that agent's commands, or why
	// nothing can. It should start nothing that has to be stopped.
	Open(w Workspace) (Runner, error)
}

// A Workspace is the files of one agent.
type Workspace struct {
	Backend files.Backend

	// Rules are the agent's. See [Terms.KeepsRules].
	Rules []files.Rule
}

// A Runner runs the commands of one agent, for many threads at once.
type Runner interface {
	Terms() Terms

	// Run runs a command with no input, and returns its exit code. If ctx ends first, it stops the
	// command and returns the error of ctx. Once it has returned, nothing that the command started
	// is left and nothing more is written. An error that wraps [tool.ErrNotRun] says
	// that the command never began, and may be tried later.
	Run(ctx context.Context, c Command) (int, error)
}

// A Command is one call of the tool.
type Command struct {
	// Text is for a POSIX shell, which starts in the workspace's root.
	Text string

	// Env has variables, as "NAME=value", to add to those that the sandbox gives.
	Env []string

	// Output takes standard output and standard error as they come, from one goroutine at a time.
	Output io.Writer
}

// Terms say what holds for a runner's commands. They must claim only what is enforced.
type Terms struct {
	// Name is that of the mechanism, such as "bubblewrap".
	Name string `json:"name"`

	// Summary completes "It runs in this directory, ...". Each approval shows it, and is
	// good only as long as it stays the same.
	Summary string `json:"summary"`

	// Dirs has the commands' name for "/", and for each other route of the backend that they reach.
	Dirs map[string]string `json:"dirs"`

	// Isolated says that commands are kept from the rest of the machine. Otherwise each is gated.
	Isolated bool `json:"isolated"`

	// KeepsRules says that commands are held to [Workspace.Rules]. Otherwise a rule that
	// denies or interrupts anything within their reach fails the agent's build.
	KeepsRules bool `json:"keeps_rules"`

	// Enforced lists the limits, for people and for the model. Caveats list, for people, where they
	// fall short, or are tighter than was asked for.
	Enforced []string `json:"enforced,omitempty"`
	Caveats  []string `json:"caveats,omitempty"`
}
