package agentfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
)

// A shellSpec holds the key shell. Its Config lacks the sandbox.
type shellSpec struct {
	shell.Config
	line int
	off  bool

	// At most one of these three is set.
	confined   shell.Confined
	prefix     shell.Prefix
	unconfined bool

	// unset names the variables that its settings need and that are not set.
	unset []Problem
}

func (s *shellSpec) on() bool { return s != nil && !s.off }

func (s *shellSpec) isConfined() bool { return !s.unconfined && s.prefix.Command == nil }

// shell reads the key shell. It returns nil if that is omitted.
func (d *decoder) shell(e entry) *shellSpec {
	d.notBlank(e, "write true, false or its settings")
	switch {
	case !e.given():
		return nil
	case e.kind == kindBool:
		return &shellSpec{line: e.line, off: !d.boolean(e)}
	case e.kind != kindMap:
		d.addf(e.line, "shell must be true, false or a mapping such as {network: true}, not %s", e.kind)
		return nil
	}
	d.object(e, "network", "read", "env", "allow", "timeout", "prefix", "dir", "confine")
	s := &shellSpec{line: e.line}
	s.Env = d.settings(e.get("env"))
	s.Allow = d.allowed(e.get("allow"))
	s.Timeout = d.expires(e.get("timeout"))
	s.confined.Network = d.boolean(e.get("network"))
	for _, item := range d.list(e.get("read"), "an item of read") {
		path := d.expand(item)
		if path == "" || path[0] == '~' {
			d.addf(item.line, `read has the path %.60q: name a file or a directory, with "${HOME}" in place of ~`, path)
		}
		s.confined.Read = append(s.confined.Read, path)
	}
	s.unset = d.takeUnset()
	s.prefix = shell.Prefix{Command: d.prefix(e.get("prefix")), Dir: d.text(e.get("dir"))}
	confine := e.get("confine")
	s.unconfined = confine.given() && !d.boolean(confine)
	d.checkShell(s, e)
	return s
}

// allowed reads the commands that skip the gate.
func (d *decoder) allowed(e entry) []string {
	words := d.words(e)
	if e.node != nil && len(words) == 0 && e.kind != kindText {
		// Without the key, a confined command is not gated at all.
		d.addf(e.line, "allow is empty: to have every command asked about, leave it out and write execute: true under interrupt_on")
	}
	for _, w := range words {
		if err := shell.New(shell.Config{Allow: []string{w.text}}).Err; err != nil {
			d.addf(w.line, "in allow, %v", err)
		}
	}
	return texts(words)
}

// prefix reads a command and its arguments. They are shown in approvals, so no variable expands in them.
func (d *decoder) prefix(e entry) []string {
	d.notBlank(e, "write a command, such as [docker, exec, -i, box]")
	var command []string
	for _, item := range d.list(e, "an item of prefix") {
		if item.json != nil {
			command = append(command, item.text) // This is a number, such as a port.
		} else {
			command = append(command, d.text(item))
		}
	}
	if e.kind == kindList && command == nil {
		d.addf(e.line, "prefix is empty: write a command, such as [docker, exec, -i, box]")
	}
	return command
}

// checkShell reports settings that do not go together.
func (d *decoder) checkShell(s *shellSpec, e entry) {
	if s.prefix.Command != nil && e.get("confine").given() {
		d.addf(e.get("confine").line, "confine does not go with a prefix, which does the confining")
	}
	if s.prefix.Command == nil && e.get("dir").given() {
		d.addf(e.get("dir").line, "dir is where the workspace is behind a prefix, and there is no prefix")
	}
	for _, key := range []string{"network", "read"} {
		if !s.isConfined() && e.get(key).given() {
			d.addf(e.get(key).line, "%s cannot be enforced with a prefix or with confine: false, so leave it out", key)
		}
	}
	if err := shell.New(shell.Config{Env: s.Env}).Err; err != nil {
		d.addf(e.get("env").line, "in env, %v", err)
	}
}

// inheritShells gives each subagent the shell that it inherits, and reports a shell without a workspace.
func (d *decoder) inheritShells(f *File) {
	f.main.inheritShell(nil)
	passShell(f.subagents, f.main.shell)
	for _, s := range f.agents() {
		// In a file without any shell, the name may be an MCP tool's.
		i := slices.IndexFunc(s.tools, isExecute)
		if i >= 0 && slices.ContainsFunc(f.agents(), hasShell) {
			d.addf(s.tools[i].line, "execute needs a shell, and this agent has none of its own or from its parent: write shell: true")
		}
		if s.shell.on() && f.workspace.text == "" {
			d.addf(s.shell.line, "shell needs a workspace on disk, since commands cannot reach files that are kept in the thread: add workspace: ./work")
		}
	}
}

func isExecute(w word) bool { return w.text == shell.ExecuteTool }

func hasShell(s *agentSpec) bool { return s.shell.on() }

func passShell(subagents []subagentSpec, parent *shellSpec) {
	for i := range subagents {
		s := &subagents[i]
		s.inheritShell(parent)
		passShell(s.subagents, s.shell)
	}
}

// inheritShell gives an agent its parent's shell, unless it has its own or lists its tools without execute.
func (s *agentSpec) inheritShell(parent *shellSpec) {
	if s.shell == nil && (s.tools == nil || slices.ContainsFunc(s.tools, isExecute)) {
		s.shell = parent
	}
	if s.shell.on() {
		s.tools = slices.DeleteFunc(s.tools, isExecute)
	}
}

// draft returns the middleware that stands for the shell until the workspace is open.
func (s *shellSpec) draft() agent.Middleware {
	if s.off {
		return shell.None()
	}
	return shell.New(shell.Config{Sandbox: draftSandbox{}})
}

// A draftSandbox accepts any workspace. Nothing is ever run in it.
type draftSandbox struct{ shell.Runner }

func (s draftSandbox) Open(shell.Workspace) (shell.Runner, error) { return s, nil }

func (draftSandbox) Terms() shell.Terms {
	return shell.Terms{Dirs: map[string]string{"/": "/"}, Isolated: true, KeepsRules: true}
}

// HostPath makes a workspace that is yet to be created a [files.Local], as a shell needs.
func (w futureWorkspace) HostPath(path string) string { return filepath.Join(w.dir, path) }

// setShells puts the real shells in place of the drafts, once the files and the rules are set.
func (o *opener) setShells() {
	if !slices.ContainsFunc(o.file.agents(), hasShell) {
		return
	}
	o.describe()
	if o.err() != nil {
		return
	}
	o.agent.shells = map[*deepagent.SubAgent]*shellSpec{nil: o.file.main.shell}
	o.replaceDraft(o.agent.Config.Middleware, o.file.main.shell)
	for s, config := range o.subagents() {
		o.agent.shells[config] = s.shell
		o.replaceDraft(config.Middleware, s.shell)
	}
	for _, outline := range o.agent.Outlines {
		if s := o.agent.shellOf(outline); s.on() {
			o.tryShell(s, outline.Permissions)
		}
	}
}

func (o *opener) replaceDraft(stack []agent.Middleware, s *shellSpec) {
	if s.on() {
		o.lack(s.unset...)
		stack[slices.IndexFunc(stack, func(m agent.Middleware) bool { return m.Name == shell.Name })] = o.newShell(s)
	}
}

func (o *opener) newShell(s *shellSpec) agent.Middleware {
	c := s.Config
	switch {
	case s.unconfined:
		c.Sandbox = shell.Unconfined{}
	case s.prefix.Command != nil:
		c.Sandbox = shell.Prefix{Command: o.prefixCommand(s), Dir: s.prefix.Dir}
	default:
		confined := shell.Confined{Network: s.confined.Network, Hide: o.hidden(), Databases: o.Databases}
		for _, path := range s.confined.Read {
			if s.unset == nil || !strings.Contains(path, "${") { // The variable has been reported.
				confined.Read = append(confined.Read, o.file.resolve(path))
			}
		}
		c.Sandbox = confined
	}
	return shell.New(c)
}

// hidden returns the files that no command may reach.
func (o *opener) hidden() []string {
	var paths []string
	for _, path := range append([]string{o.file.path, o.file.mcpConfig}, o.Private...) {
		if path != "" {
			paths = append(paths, spellings(path)[0])
		}
	}
	return paths
}

// prefixCommand returns a prefix whose program, if it is given by a path, is found from the agent file.
func (o *opener) prefixCommand(s *shellSpec) []string {
	command := slices.Clone(s.prefix.Command)
	if strings.ContainsAny(command[0], "/"+string(os.PathSeparator)) {
		command[0] = o.file.resolve(command[0])
	}
	return command
}

// tryShell reports, at the shell's line, why an agent with the given rules cannot have it.
func (o *opener) tryShell(s *shellSpec, rules []files.Rule) {
	stack := []agent.Middleware{files.Permissions(rules...), files.New(files.Config{Backend: o.agent.Config.Backend}), o.newShell(s)}
	_, err := agent.Config{Middleware: stack}.Configured()
	if err == nil {
		return
	}
	var advice string
	switch {
	case errors.Is(err, shell.ErrNoConfinement):
		advice = ". To choose, write prefix: [docker, exec, -i, box] or confine: false under shell."
	case o.namesGuard(err):
		advice = ". That rule is there because the workspace holds the agent's own set-up. Give the workspace a directory of its own."
	}
	message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), fmt.Sprintf("middleware %q: ", shell.Name)), "\n")
	o.addf(s.line, "in shell, %s%s", message, advice)
}

// namesGuard reports whether an error starts by naming one of the rules that the file did not write.
func (o *opener) namesGuard(err error) bool {
	first, _, _ := strings.Cut(err.Error(), "\n")
	return slices.ContainsFunc(o.file.guards(o.private()), func(r files.Rule) bool {
		return slices.ContainsFunc(r.Paths, func(pattern string) bool { return strings.Contains(first, " "+pattern+`"`) })
	})
}

// shellOf returns the shell of an agent, which may be nil or off.
func (a *Agent) shellOf(o deepagent.Outline) *shellSpec {
	var config *deepagent.SubAgent
	if line := a.lineage(o); len(line) > 0 {
		config = line[len(line)-1]
	}
	return a.shells[config]
}

// Allowed returns the commands that skip the gate of an agent's shell.
func (a *Agent) Allowed(o deepagent.Outline) []string {
	return cmp.Or(a.shellOf(o), &shellSpec{}).Allow
}

// Networked reports whether some agent's confined commands have the network.
func (a *Agent) Networked() bool {
	return slices.ContainsFunc(a.Outlines, func(o deepagent.Outline) bool {
		s := a.shellOf(o)
		return s.on() && s.confined.Network
	})
}

// keepsToFiles reports whether an agent's commands can change nothing but its files.
func (a *Agent) keepsToFiles(o deepagent.Outline) bool {
	s := a.shellOf(o)
	return s.on() && s.isConfined() && !s.confined.Network
}

// shellLoopholes says what a subagent's commands can do that its parent's cannot.
func (a *Agent) shellLoopholes(sub, parent deepagent.Outline) []string {
	own, theirs := a.shellOf(sub), a.shellOf(parent)
	if !own.on() || !theirs.on() {
		return nil
	}
	var found []string
	switch {
	case theirs.unconfined:
	case own.unconfined:
		found = append(found, "its commands are not confined")
	case !slices.Equal(own.prefix.Command, theirs.prefix.Command):
		found = append(found, "its commands run in another sandbox")
	default:
		if own.confined.Network && !theirs.confined.Network {
			found = append(found, "its commands have the network")
		}
		for _, path := range lacking(own.confined.Read, theirs.confined.Read) {
			found = append(found, "its commands can read "+path)
		}
	}
	if _, gated := parent.InterruptOn[shell.ExecuteTool]; gated {
		for _, command := range lacking(own.Allow, theirs.Allow) {
			found = append(found, fmt.Sprintf("it can run %q without approval", command))
		}
	}
	return found
}

// lacking returns those of items that others lacks.
func lacking(items, others []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(others, item) })
}
