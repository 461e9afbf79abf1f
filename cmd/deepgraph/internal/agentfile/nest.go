package agentfile

import (
	"cmp"
	"iter"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file walks the tree of subagents.

// declare returns the config of some subagents and of all below them, without tools,
// gates and permissions. Inherited is their parent's model, without its fallbacks.
func (o *opener) declare(specs []subagentSpec, inherited model.Model) (all []deepagent.SubAgent) {
	for _, s := range specs {
		bare := inherited
		if s.model != nil {
			bare = o.model(s.model)
		}
		all = append(all, deepagent.SubAgent{
			Name: s.name, Description: s.description, SystemPrompt: s.prompt, Model: o.subagentModel(&s.agentSpec, bare),
			Middleware: s.middleware(), Skills: s.skills, Mode: s.mode, ResponseFormat: s.format, Formerly: texts(s.formerly),
			SubAgents: o.declare(s.subagents, bare), CompiledSubAgents: o.remotes(s.remotes), FollowUp: texts(s.followUp),
		})
	}
	return all
}

// specsOf returns those of some subagents and of all below them.
func specsOf(subagents []subagentSpec) (all []*subagentSpec) {
	for i := range subagents {
		all = append(all, &subagents[i])
		all = append(all, specsOf(subagents[i].subagents)...)
	}
	return all
}

// subagents yields every subagent of the file, at any depth, with its config.
func (o *opener) subagents() iter.Seq2[*subagentSpec, *deepagent.SubAgent] {
	return func(yield func(*subagentSpec, *deepagent.SubAgent) bool) {
		configs := configsOf(o.agent.Config.SubAgents)
		for i, s := range specsOf(o.file.subagents) {
			if !yield(s, configs[i]) {
				return
			}
		}
	}
}

func configsOf(subagents []deepagent.SubAgent) (all []*deepagent.SubAgent) {
	for i := range subagents {
		all = append(all, &subagents[i])
		all = append(all, configsOf(subagents[i].SubAgents)...)
	}
	return all
}

// lineage returns the configs of the subagents that lead to an agent, ending with its
// own. The main agent and the default general-purpose have none.
func (a *Agent) lineage(o deepagent.Outline) (line []*deepagent.SubAgent) {
	level := a.Config.SubAgents
	for _, name := range pathOf(o)[1:] {
		i := slices.IndexFunc(level, func(s deepagent.SubAgent) bool { return s.Name == name })
		if i < 0 {
			return nil
		}
		line = append(line, &level[i])
		level = level[i].SubAgents
	}
	return line
}

// pathOf names the agents from the main one to o.
func pathOf(o deepagent.Outline) []string { return slices.Concat(o.Above, []string{o.Name}) }

// parentOf returns the outline of a subagent's parent.
func (a *Agent) parentOf(sub deepagent.Outline) deepagent.Outline {
	return a.Outlines[slices.IndexFunc(a.Outlines, func(o deepagent.Outline) bool { return slices.Equal(pathOf(o), sub.Above) })]
}

// gatesOf returns an agent's gates as they were written, by it or by the agent that it inherits them from.
func (a *Agent) gatesOf(o deepagent.Outline) agent.Gates {
	gates := a.Config.InterruptOn
	for _, s := range a.lineage(o) {
		if s.InterruptOn != nil {
			gates = s.InterruptOn
		}
	}
	return gates
}

// reach returns the tools that gates reach, by the subagent that has those gates. The
// main agent's are under nil.
func (o *opener) reach() map[*deepagent.SubAgent][]string {
	hasGates := map[*deepagent.SubAgent]bool{}
	for s, config := range o.subagents() {
		hasGates[config] = s.gates != nil
	}
	reached := map[*deepagent.SubAgent][]string{}
	for _, outline := range o.agent.Outlines {
		var owner *deepagent.SubAgent
		for _, s := range o.agent.lineage(outline) {
			if hasGates[s] {
				owner = s
			}
		}
		reached[owner] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(reached[owner], outline.Tools))))
	}
	return reached
}

// giveTools gives some subagents, and all below them, their share of the servers' tools.
// Parent has the tools and the model that they inherit.
func (o *opener) giveTools(specs []subagentSpec, configs []deepagent.SubAgent, parent deepagent.SubAgent) {
	for i, s := range specs {
		c := &configs[i]
		c.Tools = o.pick(s.tools, o.agent.tools)
		if s.loaded != nil {
			o.restrict(c, s.loaded, parent.Tools)
		}
		has := deepagent.SubAgent{Tools: c.Tools, Model: cmp.Or(c.Model, parent.Model)}
		if c.Tools == nil {
			has.Tools = parent.Tools
		}
		o.checkAnswerTool(&has, s.formatLine)
		o.giveTools(s.subagents, c.SubAgents, has)
	}
}
