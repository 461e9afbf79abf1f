package deepagent

import "slices"

// maxNesting is how many levels of declared subagents there may be. It also stops a
// list that contains itself.
const maxNesting = 8

// nest builds the subagents of a declared subagent, and gives it their task tool.
func (b *builder) nest(p *plan) {
	s := p.declared
	switch {
	case s == nil || len(s.SubAgents)+len(s.CompiledSubAgents)+len(s.FollowUp) == 0 || b.tooDeep:
	case p.fork:
		b.errorf("subagent %q: a fork cannot delegate, so it cannot have subagents: remove them, or its Mode", s.Name)
	case len(b.path) == maxNesting && len(s.SubAgents) > 0:
		b.tooDeep = true
		b.errorf("subagent %q: subagents may nest %d deep, and its own would be deeper; does a list of SubAgents contain itself?", s.Name, maxNesting)
	default:
		p.task = b.below(p).subagents(b.profileOf(p.Model))
	}
}

// below returns the builder of p's subagents, in which p takes the place of its parent.
func (b *builder) below(p *plan) *builder {
	inner := *b
	inner.path = slices.Concat(b.path, []string{p.Name})
	inner.gateable = p.gateable
	inner.filter = p.filter
	inner.Model = p.Model
	inner.SystemPrompt = p.SystemPrompt
	inner.Tools = p.Tools
	inner.Middleware = merge(slices.Clone(p.inherited), p.Middleware)
	inner.InterruptOn = p.InterruptOn
	inner.Permissions = p.permissions
	inner.SubAgents = p.declared.SubAgents
	inner.CompiledSubAgents = p.declared.CompiledSubAgents
	inner.FollowUp = p.declared.FollowUp
	inner.GeneralPurpose = GeneralPurpose{Disabled: true}
	return &inner
}
