// Package deferred keeps tools out of an agent's requests until its model has
// searched for them. Hundreds of tools then cost one short description.
//
// A deferred tool is otherwise like any other. It is called under its own name,
// so gates, approvals and middleware apply to it as usual.
package deferred

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

const (
	// Name is the middleware's name.
	Name = "deferred_tools"

	// SearchTool is the name of the tool that finds the others.
	SearchTool = "tool_search"
)

const (
	// defaultLimit is how many tools a search returns unless it asks for more.
	defaultLimit = 5

	// maxSummary bounds, in bytes, what a result says of each tool.
	maxSummary = 160
)

// loaded names the tools that the agent has found or called, oldest first. It is
// kept beside the conversation, so that a summary does not take tools away.
var loaded = state.List[string]("deferred_loaded").Private().Internal()

// New returns middleware that gives an agent the tools, but offers its model
// only [SearchTool] and the tools found so far in the thread.
//
// Put it before any middleware that weighs requests, such as summarization. In
// a deep agent, set DeferTools instead, which does that for each subagent too.
func New(tools ...tool.Tool) agent.Middleware {
	if len(tools) == 0 {
		return agent.Middleware{Name: Name}
	}
	c := newCatalog(tools)
	search := tool.New(SearchTool, searchDescription+c.overview(), c.search)
	search.ReadOnly = true
	return agent.Middleware{
		Name:     Name,
		Tools:    append(slices.Clone(tools), search),
		Channels: []state.Channel{loaded, room},
		Before:   c.begin,
		Model:    c.hide,
		Tool:     c.loadCalled,
	}
}

const searchDescription = "Find more tools. You have many that are not listed. Search before you decide that you cannot do something, " +
	"and for any tool that you remember but no longer see. You can call what you find from your next reply on. "

type searchArgs struct {
	Query string `json:"query" jsonschema:"description=A few words for what the tool should do, or the exact names of tools,minLength=1,maxLength=2000"`
	Limit int    `json:"limit,omitempty" jsonschema:"description=How many tools to return at most; 5 by default,minimum=1,maximum=20"`
}

// search is the function of the search tool.
func (c *catalog) search(ctx context.Context, in searchArgs) (string, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return "", errors.New(SearchTool + " works only in an agent")
	}
	if in.Limit == 0 {
		in.Limit = defaultLimit
	}
	names := c.rank(in.Query, in.Limit)
	if len(names) == 0 {
		return "No tool matches. Try other words. " + c.overview(), nil
	}
	taken := c.admit(call.Task, names)
	c.load(call.Task, taken)
	left := slices.DeleteFunc(names, func(name string) bool { return slices.Contains(taken, name) })
	return c.report(taken, left), nil
}

// report tells the model which matches it has been given, and which not.
func (c *catalog) report(taken, left []string) string {
	var lines []string
	if len(taken) > 0 {
		lines = append(lines, "You can now call these tools:")
	}
	for _, name := range taken {
		summary := strings.Join(strings.Fields(c.byName[name].description), " ")
		lines = append(lines, fmt.Sprintf("- %s: %s", name, text.Truncate(summary, maxSummary)))
	}
	if len(left) > 0 {
		lines = append(lines, "The context window has no room for "+strings.Join(left, ", ")+".")
	}
	if len(left) > 0 && len(taken) > 0 {
		lines = append(lines, "To get one of those instead, search for its name alone.")
	}
	return strings.Join(lines, "\n")
}

// namesIn returns the names that a result of the search tool lists.
func namesIn(result string) []string {
	var names []string
	for line := range strings.Lines(result) {
		if item, ok := strings.CutPrefix(line, "- "); ok {
			name, _, _ := strings.Cut(item, ":")
			names = append(names, name)
		}
	}
	return names
}

// load makes sure that the next request offers the named tools. One that is
// offered already keeps its place, and so the provider's cache, unless it is
// among the oldest of a long list, which the new ones may push out.
func (c *catalog) load(t *graph.Task, names []string) {
	safe := c.newest(t, maxOffered/2, roomOf(t)/2)
	var added []string
	for _, name := range names {
		name = cmp.Or(c.renamed[name], name)
		if c.byName[name] != nil && !slices.Contains(safe, name) {
			added = append(added, name)
		}
	}
	if len(added) > 0 {
		loaded.Append(t, added...)
	}
}

// begin forgets the room that the last run had, since the model may be another.
func (c *catalog) begin(_ context.Context, t *graph.Task) error {
	if room.Get(t) != 0 {
		room.Set(t, 0)
	}
	if len(loaded.Get(t)) == 0 {
		c.adopt(t)
	}
	return nil
}

// adopt loads the tools that were found or called in a conversation that the
// agent was handed, as a fork is handed its parent's.
func (c *catalog) adopt(t *graph.Task) {
	var names []string
	for _, m := range state.Messages.Get(t) {
		switch {
		case m.Role != model.RoleTool:
		case m.Name == SearchTool:
			names = append(names, namesIn(m.Text())...)
		case !slices.Contains(names, m.Name):
			names = append(names, m.Name)
		}
	}
	c.load(t, names)
}

// hide sends a request with only the offered ones of the deferred tools. While
// the model refuses it as too large, it offers fewer.
func (c *catalog) hide(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
	window := call.Model.Info().ContextWindow
	if window > 0 {
		limitRoom(call.Task, window*bytesPerToken/windowShare)
	}
	all := call.Tools
	for {
		offered := c.newest(call.Task, maxOffered, roomOf(call.Task))
		call.Tools = c.specs(all, offered)
		reply, err := next(ctx, call)
		if !errors.Is(err, model.ErrOverflow) || len(offered) == 0 {
			return reply, err
		}
		limitRoom(call.Task, c.sizeOf(offered)/2)
	}
}

// specs takes the deferred tools out of all, and puts the offered ones back at
// the end, so that the list begins as it did in the request before.
func (c *catalog) specs(all []model.ToolSpec, offered []string) []model.ToolSpec {
	var specs []model.ToolSpec
	found := make([]model.ToolSpec, len(offered))
	for _, spec := range all {
		if c.byName[spec.Name] == nil {
			specs = append(specs, spec)
			continue
		}
		i := slices.Index(offered, spec.Name)
		if i >= 0 {
			found[i] = spec
		}
	}
	// Other middleware may have taken one of them out of this request.
	found = slices.DeleteFunc(found, func(spec model.ToolSpec) bool { return spec.Name == "" })
	return slices.Concat(specs, found)
}

// loadCalled loads a tool that the model calls without having found it, so that
// it sees the schema if its guess at the arguments was wrong. It also keeps a
// tool that is in use from being pushed out.
func (c *catalog) loadCalled(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	res, err := next(ctx, call)
	if err == nil && c.byName[call.Name] != nil {
		c.load(call.Task, []string{call.Name})
	}
	return res, err
}
