package deepagent

import (
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A toolFilter is a subagent's AllowedTools and DisallowedTools.
type toolFilter struct{ allowed, disallowed []string }

func (s SubAgent) filter() toolFilter { return toolFilter{s.AllowedTools, s.DisallowedTools} }

// over returns f, with the lists of its parent in place of those that are nil.
func (f toolFilter) over(parent toolFilter) toolFilter {
	if f.allowed == nil {
		f.allowed = parent.allowed
	}
	if f.disallowed == nil {
		f.disallowed = parent.disallowed
	}
	return f
}

// Allows reports whether a tool passes the subagent's own AllowedTools and DisallowedTools.
func (s SubAgent) Allows(t tool.Tool) bool { return s.filter().passes(t) }

func (f toolFilter) passes(t tool.Tool) bool {
	allowed := f.allowed == nil || slices.ContainsFunc(f.allowed, func(item string) bool { return allows(item, t) })
	return allowed && !slices.ContainsFunc(f.disallowed, func(item string) bool { return disallows(item, t) })
}

// foreignTools has our names for Claude Code's tools, by theirs in lower case.
var foreignTools = map[string][]string{
	"read": {"read_file"}, "write": {"write_file"}, "edit": {"edit_file"}, "multiedit": {"edit_file"},
	"ls": {"ls"}, "glob": {"glob", "ls"}, "grep": {"grep"}, "bash": {"execute"},
	"task": {TaskTool}, "agent": {TaskTool}, "todowrite": {"write_todos"}, "askuserquestion": {agent.AskUserTool},

	"webfetch": nil, "websearch": nil, "notebookread": nil, "notebookedit": nil, "todoread": nil, "skill": nil, "slashcommand": nil,
	"bashoutput": nil, "killbash": nil, "killshell": nil, "powershell": nil, "enterplanmode": nil, "exitplanmode": nil, "lsp": nil,
	"taskcreate": nil, "taskget": nil, "tasklist": nil, "taskupdate": nil, "taskoutput": nil, "taskstop": nil, "sendmessage": nil, "patch": nil,
}

// allows reports whether an item of AllowedTools gives t. One that gives a tool only for some
// arguments, such as "Bash(git diff:*)", cannot be held to those, and gives nothing.
func allows(item string, t tool.Tool) bool {
	item = strings.TrimSuffix(item, "(*)")
	return refersTo(item, t.Name, t.Qualified)
}

// disallows errs the other way: it ignores case, and takes the whole of a tool that is
// refused some arguments. An agent that may not write or edit files may not delete them either.
func disallows(item string, t tool.Tool) bool {
	item = bare(item)
	switch {
	case item == agent.Writes:
		return !t.ReadOnly
	case t.Name == "delete" && (item == "write" || item == "edit"):
		return true
	}
	return refersTo(item, strings.ToLower(t.Name), strings.ToLower(t.Qualified))
}

// bare returns an item in lower case, without its arguments.
func bare(item string) string {
	name, _, _ := strings.Cut(item, "(")
	return strings.ToLower(name)
}

func refersTo(item, name, qualified string) bool {
	if qualified != "" && (matchesName(item, qualified) || strings.HasPrefix(item, "mcp__") && strings.HasPrefix(qualified, item+"__")) {
		return true
	}
	return matchesName(item, name) || slices.Contains(foreignTools[strings.ToLower(item)], name)
}

// mayBeAbsent reports whether an item names a tool that agents are known to have only sometimes.
func mayBeAbsent(item string) bool {
	item = bare(item)
	for foreign, ours := range foreignTools {
		if item == foreign || slices.Contains(ours, item) {
			return true
		}
	}
	return item == agent.Writes || strings.HasPrefix(item, "mcp__") || strings.Contains(item, "*")
}

// applyFilter returns the names of the tools that p's filter takes away, and the items of
// its own AllowedTools that match none.
func (b *builder) applyFilter(p *plan, profile Profile) (withheld, unmatched []string) {
	if p.filter.allowed == nil && p.filter.disallowed == nil {
		return nil, nil
	}
	c, _ := b.configOf(p, profile).Configured() // The build that follows reports its mistakes.
	tools := toolsOf(c)
	for _, t := range tools {
		if !p.filter.passes(t) {
			withheld = append(withheld, t.Name)
		}
	}
	for _, item := range p.declared.AllowedTools {
		if !slices.ContainsFunc(tools, func(t tool.Tool) bool { return allows(item, t) }) {
			unmatched = append(unmatched, item)
		}
	}
	for _, item := range p.declared.DisallowedTools {
		if !mayBeAbsent(item) && !slices.ContainsFunc(tools, func(t tool.Tool) bool { return disallows(item, t) }) {
			b.errorf("subagent %q: its disallowed tools have %.80q, which is not one of %q: correct it, or remove it", p.Name, item, namesOf(tools))
		}
	}
	return withheld, unmatched
}
