package deepagent

import (
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/tool"
)

// toolsOf returns an agent's own tools, and then those of its middleware.
func toolsOf(c agent.Config) []tool.Tool {
	tools := slices.Clone(c.Tools)
	for _, m := range c.Middleware {
		tools = append(tools, m.Tools...)
	}
	return tools
}

// gatesByName works out p's gates for the tools that it ends up with. The result
// has an entry under the name of each tool that some key matches.
func (p *plan) gatesByName(tools []tool.Tool) agent.Gates {
	gates := agent.Gates{}
	for _, t := range tools {
		if p.fork && p.task.owns(t.Name) {
			continue // A fork's task tool only refuses.
		}
		like := p.gatedLike(t)
		review, ok := p.InterruptOn.For(like)
		if !ok || review.Exempt {
			continue
		}
		if p.task.owns(t.Name) && p.gatedOnlyForWriting(like) {
			review.When = both(p.task.callsReadyMade, review.When)
		}
		gates[t.Name] = review
	}
	// The main agent's keys are checked once all is built. Those of a subagent's own
	// that match nothing in the agents that they reach stay in, for agent.New to refuse.
	if !p.sharesGates {
		for _, key := range p.InterruptOn.Unmatched(*p.gateable) {
			gates[key] = p.InterruptOn[key]
		}
	}
	return gates
}

// gatedLike returns the tool whose gate applies to t. A follow-up must be no way past a
// gate on delegating, so unless a key has its very name, it has that of the task tool.
func (p *plan) gatedLike(t tool.Tool) tool.Tool {
	_, named := p.InterruptOn[t.Name]
	if named || !p.task.owns(t.Name) {
		return t
	}
	delegate := t
	delegate.Name = TaskTool
	delegate.ReadOnly = true // A gate on writes reaches the follow-up by itself.
	review, ok := p.InterruptOn.For(delegate)
	if !ok || review.Exempt {
		return t
	}
	delegate.ReadOnly = t.ReadOnly
	return delegate
}

// gatedOnlyForWriting reports whether t would have no gate if it were read-only.
func (p *plan) gatedOnlyForWriting(t tool.Tool) bool {
	t.ReadOnly = true
	review, ok := p.InterruptOn.For(t)
	return !ok || review.Exempt
}

type condition = func(context.Context, agent.ToolCall) bool

// both returns the condition that holds if first does, and second does or is nil.
func both(first, second condition) condition {
	return func(ctx context.Context, call agent.ToolCall) bool {
		return first(ctx, call) && (second == nil || second(ctx, call))
	}
}

// ungatedWrites names the tools that can write and that no key of p's gates
// matches, not even an exemption.
func (p *plan) ungatedWrites(tools []tool.Tool) []string {
	var names []string
	for _, t := range tools {
		if _, matched := p.InterruptOn.For(t); !matched && !t.ReadOnly {
			names = append(names, t.Name)
		}
	}
	return names
}
