package agentfile

import (
	"context"
	"embed"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/deferred"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
	"github.com/deepgraph-go/deepgraph/tool/mcp"
)

const mainName = "agent"

// A Purpose says how much of an agent has to work.
type Purpose int

// The purposes. For all but Run nothing is created, and keys and variables may
// be missing.
const (
	Run   Purpose = iota
	Check         // Servers are asked for their tools, but may fail.
	Draw          // Servers are left alone.
)

// Options say how to open a file.
type Options struct {
	Purpose   Purpose
	Providers map[string]Provider

	// Private lists files, such as the tokens, that the agent must not reach
	// even if they are in its workspace. The agent file is always one.
	Private []string

	// Databases are private too, and may be made once the file is open.
	Databases []string
}

func (o Options) private() []string { return slices.Concat(o.Databases, o.Private) }

// An Agent is an opened file.
type Agent struct {
	// Config lacks only a Checkpointer.
	Config deepagent.Config

	// Outlines describe the main agent, and then each subagent.
	Outlines []deepagent.Outline

	// Workspace is the directory of its files, or "" if they are in the thread.
	Workspace string

	// Disk is the backend of that directory, or nil. Store has the routes that lie over it.
	Disk  files.Backend
	Store []Route

	// NoWorkspaceYet says that the first run will create that directory.
	NoWorkspaceYet bool

	// Missing is the keys and variables that a run would need, and ServerErr
	// why the servers could not be reached. Partial says that some server was
	// not asked, so the tools that the file names were taken on trust.
	Missing   []Problem
	ServerErr error
	Partial   bool

	// Budget is the file's. Config has it too, if the agent can be run.
	Budget graph.Budget

	// Schedules are the file's, in its order.
	Schedules []Schedule

	// Remotes are the remote subagents, at any depth.
	Remotes []Remote

	// Notes say what was passed over in the files that this one names.
	Notes []string

	// Unpriced has a warning for each model that the file's prices leave out.
	Unpriced []string

	servers *mcp.Client

	// tools holds those of the servers, and builtIn the names of all others.
	tools   []tool.Tool
	builtIn []string

	// shells has those of the subagents, and under nil the main agent's.
	shells map[*deepagent.SubAgent]*shellSpec
}

// Graph builds the agent. The saver may be nil if it will not be run.
func (a *Agent) Graph(saver checkpoint.Saver) (*graph.Graph, error) {
	c := a.Config
	c.Checkpointer = saver
	return deepagent.New(c)
}

// Close stops the agent's servers.
func (a *Agent) Close() {
	if a.servers != nil {
		a.servers.Close()
	}
}

// Open makes the file's models and connects to its servers. A mistake in the
// file is an [*Error]. The caller must close the agent.
func (f *File) Open(ctx context.Context, opts Options) (*Agent, error) {
	o := &opener{Options: opts, report: report{path: f.path}, file: f, agent: &Agent{Workspace: f.workspace.text, Budget: f.budget, Schedules: f.schedules}}
	if err := o.open(ctx); err != nil {
		o.agent.Close()
		return nil, err
	}
	return o.agent, nil
}

// An opener fills in an Agent from a File, and collects the problems.
type opener struct {
	Options
	report
	file  *File
	agent *Agent
}

// lack notes what the environment does not have.
func (o *opener) lack(problems ...Problem) {
	for _, p := range problems {
		if o.Purpose == Run {
			o.add(p)
		} else if !slices.Contains(o.agent.Missing, p) {
			o.agent.Missing = append(o.agent.Missing, p)
		}
	}
}

func (f *File) agents() []*agentSpec {
	agents := []*agentSpec{&f.main}
	for _, s := range specsOf(f.subagents) {
		agents = append(agents, &s.agentSpec)
	}
	return agents
}

// open fills in the config in stages, so that the library can say which tools
// each agent has before the names in the file are checked against them.
func (o *opener) open(ctx context.Context) error {
	f, c := o.file, &o.agent.Config
	*c = deepagent.Config{
		Name: mainName, Version: f.version, SystemPrompt: f.main.prompt, Middleware: f.main.middleware(), Budget: f.budget, Prices: f.prices,
		Skills: f.main.skills, Memory: f.memory, GeneralPurpose: deepagent.GeneralPurpose{Disabled: f.generalPurpose != nil && !*f.generalPurpose},
	}
	c.Background = texts(f.background)
	c.FollowUp = texts(f.main.followUp)
	mainModel := o.model(f.main.model)
	c.Model = o.withFallbacks(mainModel, f.main.fallbacks)
	if o.Purpose == Run {
		c.Middleware = append(c.Middleware, o.followLabel(mainModel))
	}
	c.SubAgents = o.declare(f.subagents, mainModel)
	c.CompiledSubAgents = o.remotes(f.remotes)
	o.agent.Notes = slices.Clone(f.notes)
	o.describe()
	for _, outline := range o.agent.Outlines {
		o.agent.builtIn = append(o.agent.builtIn, outline.Tools...)
	}
	if len(f.deferTools) > 0 {
		o.agent.builtIn = append(o.agent.builtIn, deferred.SearchTool)
	}

	tools, all, err := o.connect(ctx)
	if err != nil {
		return err
	}
	o.agent.Partial = !all
	if !all {
		tools = f.assume(tools, o.agent.builtIn)
	}
	tools = o.withFormerNames(tools)
	o.agent.tools = tools
	o.setTools(tools)
	o.setDeferred()
	o.describe()
	o.setGates()
	o.setFiles()
	o.setShells()
	o.describe()
	return o.err()
}

func (s *agentSpec) middleware() []agent.Middleware {
	var all []agent.Middleware
	if s.todos {
		all = append(all, todo.New())
	}
	if s.askUser != nil {
		all = append(all, agent.AskUser(*s.askUser))
	}
	if s.shell != nil {
		all = append(all, s.shell.draft())
	}
	return all
}

// describe updates the outlines from the config as it stands.
func (o *opener) describe() {
	if o.err() != nil {
		return
	}
	outlines, err := deepagent.Describe(o.agent.Config)
	if err != nil {
		o.addf(0, "%v", err)
	}
	o.agent.Outlines = outlines
}

// setTools gives each agent its share of the servers' tools.
func (o *opener) setTools(tools []tool.Tool) {
	f, c := o.file, &o.agent.Config
	c.Tools = o.pick(f.main.tools, tools)
	if c.Tools == nil {
		for _, t := range tools {
			c.Tools = append(c.Tools, o.usable(t, f.servers[0].line))
		}
	}
	o.giveTools(f.subagents, c.SubAgents, deepagent.SubAgent{Tools: c.Tools, Model: c.Model})
}

// answerTool is the tool through which a model without native structured output
// gives its response. See [agent.Format].
const answerTool = "final_answer"

// checkAnswerTool reports an MCP tool whose name a subagent needs for the
// response_format on the given line. S has what it inherits.
func (o *opener) checkAnswerTool(s *deepagent.SubAgent, line int) {
	if line == 0 || !slices.Contains(names(s.Tools), answerTool) || s.Model.Info().NativeOutput {
		return
	}
	o.addf(line, "response_format needs the name of the MCP tool %q: give its server a prefix, or list only the other tools under this subagent's tools", answerTool)
}

// setDeferred passes on defer_tools, and reports each item that matches no tool.
func (o *opener) setDeferred() {
	c := &o.agent.Config
	used := names(c.Tools)
	for _, s := range o.subagents() {
		used = append(used, names(s.Tools)...)
	}
	for _, w := range o.file.deferTools {
		matched := slices.ContainsFunc(used, func(name string) bool {
			ok, _ := path.Match(w.text, name) // A malformed pattern matches nothing.
			return ok
		})
		switch {
		case matched:
			c.DeferTools = append(c.DeferTools, w.text)
		case w.text != "*" && !o.agent.Partial:
			o.addf(w.line, "%.60q in defer_tools matches no MCP tool of any agent: %s", w.text, suggest(w.text, used))
		}
	}
}

// setGates gives each agent its gates, once its tools are known.
func (o *opener) setGates() {
	if o.err() != nil {
		return
	}
	reached := o.reach()
	for s, config := range o.subagents() {
		config.InterruptOn = o.gates(&s.agentSpec, reached[config])
	}
	o.agent.Config.InterruptOn = o.gates(&o.file.main, reached[nil])
}

// gates returns an agent's gates, and reports each key that matches none of the
// tools that it reaches.
func (o *opener) gates(s *agentSpec, tools []string) agent.Gates {
	gates := maps.Clone(s.gates)
	unmatched := gates.Unmatched(tools)
	for _, w := range s.gateNames {
		switch {
		case !slices.Contains(unmatched, w.text):
		case strings.HasPrefix(w.text, "@"):
			o.addf(w.line, "interrupt_on has the unknown group %.60q: %s", w.text, suggest(w.text, []string{agent.Writes}))
		case !isPattern(w.text):
			o.addf(w.line, "interrupt_on names %.60q, which is not a tool of this agent: %s", w.text, suggest(w.text, tools))
		case o.agent.Partial:
			delete(gates, w.text) // It may match the tools of a server that was not asked.
		default:
			o.addf(w.line, "the pattern %.60q in interrupt_on matches no tool of this agent, which has %s", w.text, abridge(tools))
		}
	}
	return gates
}

// isPattern reports whether a word is meant to match tools rather than name one.
func isPattern(word string) bool { return strings.ContainsAny(word, "*?[@") }

// setFiles sets the backend and each agent's permissions.
func (o *opener) setFiles() {
	f, c := o.file, &o.agent.Config
	var guards []files.Rule
	if f.workspace.text != "" && o.err() == nil {
		o.agent.Disk = o.openWorkspace(f.workspace)
		guards = f.guards(o.private())
	}
	o.agent.Store = f.routes
	c.Backend = withRoutes(o.agent.Disk, f.routes)
	c.Permissions = slices.Concat(guards, f.main.permissions)
	for s, config := range o.subagents() {
		if s.permissions != nil {
			// The result must not be nil either, or the subagent would inherit.
			config.Permissions = append(append([]files.Rule{}, guards...), s.permissions...)
		}
	}
}

// A futureWorkspace stands in for a directory that a run will create. Unlike the
// empty backend inside it, it counts as one that writes outside the thread.
type futureWorkspace struct {
	files.Backend
	dir string
}

// openWorkspace returns the backend for a directory, which only a run creates.
func (o *opener) openWorkspace(dir word) files.Backend {
	if o.Purpose == Run {
		if err := os.MkdirAll(dir.text, 0o777); err != nil {
			o.addf(dir.line, "the workspace cannot be made: %v", err)
			return nil
		}
	}
	info, err := os.Stat(dir.text)
	switch {
	case err == nil && info.IsDir():
		return files.Disk(dir.text)
	case os.IsNotExist(err):
		o.agent.NoWorkspaceYet = true
		return futureWorkspace{files.FS(embed.FS{}), dir.text}
	}
	o.addf(dir.line, "the workspace %s is not a directory that can be opened", dir.text)
	return nil
}
