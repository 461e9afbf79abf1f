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
		if p.fork && t.Name == TaskTool {
			continue // A fork's task tool only refuses.
		}
		review, ok := p.InterruptOn.For(t)
		if !ok || review.Exempt {
			continue
		}
		if p.task != nil && t.Name == TaskTool && p.gatedOnlyForWriting(t) {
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
