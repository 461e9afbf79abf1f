package deepagent

import (
	"cmp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A SubAgent declares an agent that the parent can hand tasks to. It shares
// the parent's files, but not its conversation, todos or memory.
//
// For Tools, InterruptOn and Permissions, nil inherits the parent's, and
// anything else, even empty, replaces them wholly.
type SubAgent struct {
	// Name and Description are what the parent's model chooses by. Both are required.
	Name        string
	Description string

	// SystemPrompt is required, except for a fork, where it follows the parent's.
	SystemPrompt string

	// Tools does not affect the file tools.
	Tools []tool.Tool

	// AllowedTools, unless it is nil, leaves the subagent only the tools that it matches, of all
	// that it would have, file tools included. DisallowedTools takes away those that it
	// matches. For each, nil inherits that of a parent which is itself a subagent.
	//
	// An item is a name, a pattern, a [tool.Tool.Qualified] name, "mcp__SERVER", or one of
	// Claude Code's names, such as Read. DisallowedTools also takes [agent.Writes], and an
	// item of it that looks misspelled fails the build.
	AllowedTools, DisallowedTools []string

	// Model defaults to the parent's.
	Model model.Model

	// Middleware goes after the defaults, and after those of the parent's
	// that are marked Inherit.
	Middleware []agent.Middleware

	InterruptOn agent.Gates
	Permissions []files.Rule

	// Skills are its own; none are inherited. A fork cannot have any.
	Skills []string

	// ResponseFormat makes its report valid JSON, or an error result.
	ResponseFormat agent.Format

	// Mode is [compiled.Isolated] or [compiled.Fork].
	Mode compiled.Mode

	// StepLimit defaults to the parent's.
	StepLimit int

	// Budget limits each task, within the parent's budget.
	Budget graph.Budget

	// Formerly lists its earlier names. It takes the tasks that were given to those, and
	// goes on with their unfinished work.
	Formerly []string

	// SubAgents and CompiledSubAgents are those that it can delegate to in turn. The
	// former inherit from it as it does from its parent. It has no others, not even
	// general-purpose, and a fork cannot have any.
	SubAgents         []SubAgent
	CompiledSubAgents []compiled.SubAgent

	// FollowUp is [Config.FollowUp] for those.
	FollowUp []string
}

// GeneralPurposeName is the name of the subagent that is there by default.
// Declaring one with this name replaces it.
const GeneralPurposeName = "general-purpose"

// GeneralPurpose adjusts the default subagent, which has the parent's model,
// prompt, tools, skills, gates and permissions, and a fresh conversation.
type GeneralPurpose struct {
	// Disabled leaves it out, whether the agent or a profile says so. An agent
	// left with no subagent has no task tool.
	Disabled bool

	// These replace the built-in description and the parent's prompt.
	Description  string
	SystemPrompt string
}

func (g GeneralPurpose) over(under GeneralPurpose) GeneralPurpose {
	return GeneralPurpose{
		Disabled:     g.Disabled || under.Disabled,
		Description:  cmp.Or(g.Description, under.Description),
		SystemPrompt: cmp.Or(g.SystemPrompt, under.SystemPrompt),
	}
}

const (
	generalPurposeDescription = "Has your tools and instructions, and a fresh conversation. " +
		"Use it for a self-contained piece of work whose details you do not need to keep, such as a long search."

	delegateNote = "You are working as a delegate: another agent has handed you one task, and you have no task tool. " +
		"Do the task yourself. Only your last message goes back, so put everything that was asked for in it."
)

// subagents builds them all, and returns the task tool that reaches them, or
// nil if there are none.
func (b *builder) subagents(profile Profile) *task {
	t := &task{template: profile.ToolDescriptions[TaskTool]}
	named := func(name string) bool {
		return slices.ContainsFunc(t.subagents, func(s compiled.SubAgent) bool { return s.Name == name })
	}
	add := func(s compiled.SubAgent) {
		if s.Name != "" && named(s.Name) {
			b.errorf("subagent %q: Name is used twice", s.Name)
		}
		b.errs = append(b.errs, s.Err())
		t.subagents = append(t.subagents, s)
	}
	// A fork is offered the finished task tool, so the graphs come afterwards.
	// Until then a declared subagent has a runnable that passes Check.
	var unbuilt struct{ compiled.Runnable }
	var plans []*plan
	for _, s := range b.SubAgents {
		add(compiled.SubAgent{Name: s.Name, Description: s.Description, Mode: s.Mode, Runnable: unbuilt}.Formerly(s.Formerly...))
		plans = append(plans, b.declared(s, t))
	}
	for _, s := range b.CompiledSubAgents {
		add(s)
		t.readyMade = append(t.readyMade, s.Name)
	}
	gp := b.GeneralPurpose.over(profile.GeneralPurpose)
	if !named(GeneralPurposeName) && !gp.Disabled {
		s := compiled.SubAgent{Name: GeneralPurposeName, Description: cmp.Or(gp.Description, generalPurposeDescription)}
		t.subagents = slices.Insert(t.subagents, 0, s)
		plans = slices.Insert(plans, 0, b.generalPurpose(gp))
	}
	t.followUps = b.chooseFollowUps(t.subagents)
	if len(t.subagents) == 0 {
		return nil
	}
	b.checkFormerNames(t)
	for i, p := range plans {
		t.subagents[i].Runnable = compiled.Graph(b.compile(p))
	}
	return t
}

// declared works out what a declared subagent inherits. T is the task tool.
func (b *builder) declared(s SubAgent, t *task) *plan {
	p := &plan{
		Config: agent.Config{
			Name: s.Name, Model: b.Model, SystemPrompt: s.SystemPrompt, Tools: s.Tools, Middleware: s.Middleware,
			InterruptOn: s.InterruptOn, ResponseFormat: s.ResponseFormat, StepLimit: s.StepLimit, Budget: s.Budget,
			Formerly: s.Formerly,
		},
		permissions: s.Permissions, skills: s.Skills, subagent: true, gateable: new([]string), declared: &s,
		// A replacement for the file tools carries the backend, which all share.
		inherited: b.inherit(files.Name),
	}
	p.filter = s.filter().over(b.filter)
	if s.Model != nil {
		p.Model = s.Model
	}
	if s.Tools == nil {
		p.Tools = b.Tools
	}
	if s.InterruptOn == nil {
		p.InterruptOn = b.InterruptOn
		p.sharesGates = true
		p.gateable = b.gateable
	}
	if s.Permissions == nil {
		p.permissions = b.Permissions
	}
	switch {
	case s.Mode == compiled.Fork:
		p.fork = true
		p.task = t
		if s.Model == nil { // It starts as near the window as its parent was.
			p.inherited = b.inherit(files.Name, compact.Name)
		}
		if len(s.Skills) > 0 {
			b.errorf("subagent %q: a fork cannot declare Skills, since it has its parent's", s.Name)
		}
	case strings.TrimSpace(s.SystemPrompt) == "":
		b.errorf("subagent %q: SystemPrompt is required: the parent's is not inherited", s.Name)
	}
	if s.Tools != nil {
		p.inherited = slices.DeleteFunc(p.inherited, func(m agent.Middleware) bool { return m.FollowsTools && !m.Inherit })
	}
	return p
}

func (b *builder) generalPurpose(gp GeneralPurpose) *plan {
	return &plan{
		Config: agent.Config{
			Name: GeneralPurposeName, Model: b.Model, Tools: b.Tools, InterruptOn: b.InterruptOn,
			SystemPrompt: cmp.Or(gp.SystemPrompt, agent.JoinPrompt(b.SystemPrompt, delegateNote)),
		},
		permissions: b.Permissions, skills: b.Skills, subagent: true, sharesGates: true, gateable: b.gateable,
		inherited: b.inherit(append([]string{todo.Name, agent.AskUserTool}, generalPurposeDefaults...)...),
	}
}

// inherit returns the parent's middleware that is marked, or has one of names.
func (b *builder) inherit(names ...string) []agent.Middleware {
	return slices.DeleteFunc(slices.Clone(b.Middleware), func(m agent.Middleware) bool {
		return !m.Inherit && !m.FollowsTools && !slices.Contains(names, m.Name)
	})
}
