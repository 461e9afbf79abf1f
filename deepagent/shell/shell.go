// Package shell gives an agent the tool execute, which runs a command in its workspace.
//
// By default commands are [Confined]: they can write only the workspace and a temporary directory,
// read no home directory, and have no network and none of the process's keys. The agent's file rules
// bind them. Where that cannot be enforced, the agent's build fails and says why.
//
// On Linux, each command is watched by a second copy of the running program, which this
// package's init function takes over before main. The init functions of other packages may run in it.
package shell

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/tool"
)

const (
	// Name is that of the middleware that [New] returns.
	Name = "shell"

	// ExecuteTool is the name of its tool.
	ExecuteTool = "execute"
)

// Config holds the settings of [New]. The zero Config confines commands, and gates none.
type Config struct {
	// Sandbox is where commands run. The default is the zero [Confined].
	Sandbox Sandbox

	// Env has variables to give every command. The model can read them.
	Env map[string]string

	// Allow lists the commands that skip the tool's gate, such as "git status". A final * stands
	// for any further arguments, as in "go test *". Only one plain command can match, with no
	// variable, wildcard, substitution or redirection. If the tool has no gate, a list gives it one.
	Allow []string

	// Timeout is how long a command may take, unless its call asks for less. If it is zero, a
	// command gets two minutes, and its call may ask for up to an hour.
	Timeout time.Duration
}

const (
	defaultTimeout = 2 * time.Minute
	longestTimeout = time.Hour
)

// New returns the middleware that brings the tool. It takes the backend and the rules from each
// agent that has it, so that agent needs [files.New] too, as every deep agent has.
//
// A declared subagent inherits it unless it lists its own Tools. To give such a subagent a shell, or
// any subagent another, put one in its Middleware.
func New(c Config) agent.Middleware {
	m := agent.Middleware{Name: Name, FollowsTools: true}
	s, err := newSettings(c)
	if err != nil {
		m.Err = err
		return m
	}
	m.Configure = s.configure
	return m
}

// None returns the middleware that takes the place of a shell which a subagent would inherit.
func None() agent.Middleware { return agent.Middleware{Name: Name, FollowsTools: true} }

// TermsOf returns the terms of the shell among an agent's middleware, as its outline or
// [agent.Config.Configured] lists them. It reports false if there is none.
func TermsOf(stack []agent.Middleware) (Terms, bool) {
	for _, m := range stack {
		if terms, ok := m.Settings.(Terms); ok && len(m.Tools) > 0 {
			return terms, true
		}
	}
	return Terms{}, false
}

// settings are a checked Config.
type settings struct {
	sandbox          Sandbox
	env              []string
	allowed          allowList
	timeout, longest time.Duration
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func newSettings(c Config) (*settings, error) {
	s := &settings{sandbox: c.Sandbox, timeout: cmp.Or(c.Timeout, defaultTimeout), longest: cmp.Or(c.Timeout, longestTimeout)}
	if s.sandbox == nil {
		s.sandbox = Confined{}
	}
	var errs []error
	if c.Timeout < 0 {
		errs = append(errs, errors.New("its Timeout must not be negative"))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if !variableName.MatchString(name) || strings.Contains(c.Env[name], "\x00") {
			errs = append(errs, fmt.Errorf("the variable %.60q cannot be set: a name has letters, digits and _, and a value has no NUL", name))
		}
		s.env = append(s.env, name+"="+c.Env[name])
	}
	var err error
	s.allowed, err = parseAllowList(c.Allow)
	return s, errors.Join(append(errs, err)...)
}

// A shell is the tool of one agent.
type shell struct {
	*settings
	runner Runner
	terms  Terms
	gated  bool
}

// configure is the middleware's Configure hook. It adds the tool, bound to the agent's files and rules.
func (s *settings) configure(c *agent.Config) error {
	sh := &shell{settings: s}
	routes, err := sh.open(c.Middleware)
	execute := sh.tool(routes)
	// The tool is added in any case, or a gate on it would be reported as a second mistake.
	c.Middleware = append(c.Middleware, agent.Middleware{Tools: []tool.Tool{execute}, Guard: sh.guard, Check: sh.check, Settings: sh.terms})
	if err != nil {
		return err
	}
	c.Middleware = slices.Insert(c.Middleware, 0, files.Aliases(sh.aliases(routes)))
	c.InterruptOn = sh.withGate(c.InterruptOn, execute)
	gate, matched := c.InterruptOn.For(execute)
	sh.gated = matched && !gate.Exempt
	return nil
}

// open sets the runner and its terms, and returns the routes of the agent's backend.
func (sh *shell) open(stack []agent.Middleware) ([]files.Route, error) {
	w := Workspace{Backend: files.BackendOf(stack)}
	if w.Backend == nil {
		return nil, errors.New("a shell needs the file tools: give the agent the middleware files.New, with a Backend such as files.Disk")
	}
	lists := files.RulesOf(stack)
	if len(lists) > 1 {
		return nil, errors.New("a shell can keep only one list of rules: give them all to one files.Permissions")
	}
	w.Rules = slices.Concat(lists...)

	var err error
	sh.runner, err = sh.sandbox.Open(w)
	if err != nil {
		return nil, err
	}
	sh.terms = sh.runner.Terms()
	if sh.terms.Dirs["/"] == "" {
		return nil, fmt.Errorf(`the sandbox %T does not say where commands start: its Terms need an entry for "/" in Dirs`, sh.sandbox)
	}
	return files.Routes(w.Backend), checkRules(w, sh.terms)
}

// aliases returns the names that the file tools are to use. A route that commands cannot reach keeps its own.
func (sh *shell) aliases(routes []files.Route) map[string]string {
	names := maps.Clone(sh.terms.Dirs)
	for _, r := range routes {
		names[r.Path] = cmp.Or(names[r.Path], r.Path)
	}
	return names
}
