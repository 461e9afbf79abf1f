package deepagent

import (
	"cmp"
	"math"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/deferred"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/skills"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// subagentsName is that of the middleware that brings the task tool.
const subagentsName = "subagents"

var (
	generalPurposeDefaults = []string{files.Name, skills.Name, compact.Name}
	defaultNames           = []string{files.PermissionsName, files.Name, subagentsName, skills.Name, skills.MemoryName, compact.Name}
)

// A plan is one agent, main or sub, with inheritance worked out but without
// the defaults and its profile.
type plan struct {
	agent.Config
	inherited      []agent.Middleware
	permissions    []files.Rule
	skills, memory []string
	filter         toolFilter
	task           *task // task is nil if the agent has no task tool.

	subagent    bool
	fork        bool
	sharesGates bool // sharesGates is unset if InterruptOn is a subagent's own.

	// gateable is that of the agent whose InterruptOn this one has. See [builder].
	gateable *[]string

	// declared is what the plan was made from, if it is that of a declared subagent.
	declared *SubAgent
}

// compile builds one agent, and notes its outline and its mistakes.
func (b *builder) compile(p *plan) *graph.Graph {
	place := 0 // The main agent is built last, and listed first.
	var above []string
	if p.subagent {
		place = len(b.outlines)
		above = b.path
	}
	b.nest(p)
	profile := b.profileOf(p.Model)
	withheld, unmatched := b.applyFilter(p, profile)
	profile.ExcludedTools = append(profile.ExcludedTools, withheld...)
	c := b.configOf(p, profile)
	name := cmp.Or(p.Name, defaultName)
	c, err := c.Configured()
	if err != nil {
		b.errorf("agent %q: %w", name, err)
	}
	p.InterruptOn = c.InterruptOn

	known := namesOf(toolsOf(c))
	b.deferrable = append(b.deferrable, namesOf(c.Tools)...)
	c.Tools = profile.adjust(c.Tools)
	for i := range c.Middleware {
		c.Middleware[i].Tools = profile.adjust(c.Middleware[i].Tools)
	}
	kept := namesOf(toolsOf(c))
	hidden := b.deferTools(&c, profile)
	if len(hidden) > 0 {
		known = append(known, deferred.SearchTool)
		kept = append(kept, deferred.SearchTool)
	}
	b.tools = append(b.tools, known...)
	*p.gateable = append(*p.gateable, known...)
	if len(p.skills) > 0 && !slices.Contains(kept, "read_file") {
		b.errorf("agent %q has Skills but no read_file tool to read them with", name)
	}

	tools := toolsOf(c)
	c.InterruptOn = p.gatesByName(tools)
	g, err := agent.New(c)
	b.errs = append(b.errs, err)
	b.outlines = slices.Insert(b.outlines, place, Outline{
		Name: name, Above: above, Model: p.Model.Info(), Fallbacks: fallbacksOf(p.Model), Fork: p.fork, Tools: kept, InterruptOn: c.InterruptOn,
		Permissions: p.permissions, Skills: p.skills, Memory: p.memory, UngatedWrites: p.ungatedWrites(tools), Deferred: hidden,
		Middleware: c.Middleware, Unmatched: unmatched,
	})
	return g
}

// configOf returns a plan's config with its middleware, and with the settings
// that all the agents share.
func (b *builder) configOf(p *plan, profile Profile) agent.Config {
	c := p.Config
	c.Channels = b.Channels
	c.Signals = b.Signals
	c.Concurrency = b.Concurrency
	c.Retries = b.Retries
	c.Prices = b.Prices
	c.SystemPrompt = agent.JoinPrompt(c.SystemPrompt, profile.PromptSuffix)
	c.Middleware = b.stack(p, profile)
	b.checkBackend(p, c.Middleware)
	if slices.ContainsFunc(c.Middleware, named(compact.Name)) {
		c.MaxResult = math.MaxInt // Summarization fits any result that can be saved into the window.
	}
	return c
}

func fallbacksOf(m model.Model) []model.Info {
	var infos []model.Info
	for _, member := range model.Members(m)[1:] {
		infos = append(infos, member.Info())
	}
	return infos
}

func namesOf(tools []tool.Tool) []string {
	var names []string
	for _, t := range tools {
		names = append(names, t.Name)
	}
	return names
}

// stack returns an agent's middleware, outermost first.
func (b *builder) stack(p *plan, profile Profile) []agent.Middleware {
	fileConfig := files.Config{Backend: b.Backend}
	if slices.Contains(profile.ExcludedTools, "read_file") {
		fileConfig.MaxResult = -1 // It could not read an offloaded result back.
	}
	stack := []agent.Middleware{files.Permissions(p.permissions...), files.New(fileConfig)}
	if p.task != nil {
		stack = append(stack, p.task.middleware(p.fork))
	}
	if len(p.skills) > 0 {
		stack = append(stack, skills.New(skills.Config{Backend: files.Visible(b.Backend, p.permissions...), Sources: p.skills}))
	}
	if len(p.memory) > 0 {
		stack = append(stack, skills.Memory(skills.MemoryConfig{Backend: b.Backend, Paths: p.memory}))
	}
	stack = merge(append(stack, compact.New(compact.Config{})), p.inherited)
	shared := len(stack)
	for i, m := range p.Middleware {
		switch {
		case m.Name == files.PermissionsName:
			b.errorf("middleware %q cannot be replaced: set Permissions instead", m.Name)
		case m.Name == subagentsName:
			b.errorf("middleware %q cannot be replaced: set SubAgents, CompiledSubAgents and GeneralPurpose instead", m.Name)
		case m.Name != "" && slices.ContainsFunc(p.Middleware[:i], named(m.Name)):
			b.errorf("two middleware of one agent are named %q", m.Name)
		}
	}
	stack = merge(stack, p.Middleware)
	if p.fork {
		// Once so that summarization weighs the real prompt, and again to drop
		// what the shared middleware add, which the parent's prompt already has.
		prompt := b.forkPrompt(p, profile, stack[shared:])
		stack = slices.Insert(slices.Insert(stack, shared, prompt), 0, prompt)
	}
	for _, m := range profile.Middleware {
		// The agent's own version of a middleware outranks the profile's.
		if m.Name == "" || !slices.ContainsFunc(slices.Concat(p.inherited, p.Middleware), named(m.Name)) {
			stack = merge(stack, []agent.Middleware{m})
		}
	}
	if p.task != nil && !p.fork && p.task.hasFork() {
		stack = append(stack, watchForForks())
	}
	return slices.DeleteFunc(stack, func(m agent.Middleware) bool {
		if m.Name != "" {
			b.middleware = append(b.middleware, m.Name)
		}
		return slices.Contains(profile.ExcludedMiddleware, m.Name)
	})
}

// checkBackend catches a replacement made by [files.New] that disagrees with
// Config.Backend, which would silently put some files elsewhere.
func (b *builder) checkBackend(p *plan, stack []agent.Middleware) {
	declares := func(c state.Channel) bool {
		return slices.ContainsFunc(stack, func(m agent.Middleware) bool {
			return m.Name == files.Name && slices.ContainsFunc(m.Channels, func(o state.Channel) bool { return o.Name() == c.Name() })
		})
	}
	own := slices.ContainsFunc(stack, files.HasBackend)
	switch {
	case b.Backend != nil && !own && declares(files.Channel):
		b.errorf("the replacement for middleware %q keeps its files in state: give files.New the same Backend", files.Name)
	case b.Backend == nil && own && len(p.skills)+len(p.memory) > 0:
		b.errorf("Skills and Memory are read from state, but the replacement for middleware %q has a backend: set Backend too", files.Name)
	}
}

func named(name string) func(agent.Middleware) bool {
	return func(m agent.Middleware) bool { return m.Name == name }
}

// merge puts each of more in the place of the one with its name, or last.
func merge(stack, more []agent.Middleware) []agent.Middleware {
	for _, m := range more {
		if i := slices.IndexFunc(stack, named(m.Name)); i >= 0 && m.Name != "" {
			stack[i] = m
		} else {
			stack = append(stack, m)
		}
	}
	return stack
}
