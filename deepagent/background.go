package deepagent

import (
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/state"
)

// withBackground returns the main agent's middleware, with the tools for the subagents of
// [Config.Background]. Those of remote.Async, if it is there, give way to one set for all.
func (b *builder) withBackground(t *task) []agent.Middleware {
	subagents := b.backgroundSubAgents(t)
	if len(subagents) == 0 {
		return b.Middleware
	}
	stack := slices.Clone(b.Middleware)
	i := slices.IndexFunc(stack, named(background.Name))
	if i >= 0 {
		subagents = append(subagents, stack[i].Background...)
		stack = slices.Delete(stack, i, i+1)
	}
	tools := background.New(subagents...)
	return slices.Insert(stack, 0, tools, returnFiles())
}

// backgroundSubAgents returns those that [Config.Background] names. T may be nil.
func (b *builder) backgroundSubAgents(t *task) []background.SubAgent {
	var all []compiled.SubAgent
	if t != nil {
		all = t.subagents
	}
	var names []string
	var subagents []background.SubAgent
	for _, s := range all {
		names = append(names, s.Name)
		chosen := slices.Contains(b.Background, s.Name) || slices.Contains(b.Background, "*")
		if chosen && s.Err() == nil { // A mistake has been noted already.
			opts := background.Options{Start: inheritance(s), Channels: files.Channels(), Signals: b.Signals}
			subagents = append(subagents, background.Local(s, opts))
		}
	}
	for _, name := range b.Background {
		if len(names) == 0 || name != "*" && !slices.Contains(names, name) {
			b.errorf("Background names %q, but the subagents are %q", name, names)
		}
	}
	return subagents
}

// inheritance returns what gives a subagent's task its files, and a fork its conversation.
func inheritance(s compiled.SubAgent) func(context.Context, string) []state.Update {
	g := s.Graph()
	return func(ctx context.Context, id string) []state.Update {
		call, _ := agent.CallFrom(ctx) // The tool has checked.
		var updates []state.Update
		if g == nil || g.Declares(files.Channel) {
			updates = append(updates, lendFiles(call.Task, id))
		}
		if s.Mode != compiled.Fork {
			return updates
		}
		_, messages := fork(ctx, call, "")
		updates = append(updates, state.Messages.Of(messages...))
		if g != nil && g.Declares(sentSystem) {
			updates = append(updates, sentSystem.Of(sentSystem.Get(call.Task)))
		}
		return updates
	}
}
