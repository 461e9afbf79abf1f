package agentfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/deferred"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Loopholes says where a subagent is less restricted than its parent, which
// could then have it do what it may not do itself.
func (a *Agent) Loopholes() (warnings []string) {
	harmless := append(names(todo.New().Tools), deferred.SearchTool, agent.AskUserTool, deepagent.FollowUpTool)
	for _, sub := range a.Outlines[1:] {
		parent := a.parentOf(sub)
		warn := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("subagent %q is less restricted than its parent: ", sub.Name)+fmt.Sprintf(format, args...))
		}
		for _, name := range sub.Tools {
			if sub.Fork && (name == deepagent.TaskTool || name == deepagent.FollowUpTool) {
				continue // A fork's task tool only refuses.
			}
			theirs, parentGates := a.gateOf(parent, name)
			own, subGates := sub.InterruptOn[name]
			switch {
			case parentGates && !subGates:
				warn("it can call %s without approval", name)
			case !subGates && !slices.Contains(parent.Tools, name) && !slices.Contains(harmless, name):
				warn("it has %s, which the parent does not", name)
			case parentGates:
				for _, d := range []agent.Decision{agent.Approve, agent.Edit} {
					if allows(own, d) && !allows(theirs, d) {
						warn("a reviewer can %s its calls of %s", d, name)
					}
				}
			}
		}
		for _, loophole := range a.shellLoopholes(sub, parent) {
			warn("%s", loophole)
		}
		for _, op := range []files.Operation{files.OpRead, files.OpWrite} {
			theirs, own := clausesOf(parent.Permissions, op), clausesOf(sub.Permissions, op)
			for i, c := range theirs {
				if !upheld(c, theirs[:i], own) {
					warn("it may be able to %s %s, where the parent's mode is %s", op, c.pattern, c.mode)
				}
			}
		}
	}
	return warnings
}

// gateOf returns the gate that an agent's keys put on a tool, which may be one that
// only a subagent has.
func (a *Agent) gateOf(o deepagent.Outline, name string) (agent.Review, bool) {
	for _, t := range a.tools {
		if t.Name == name {
			review, ok := a.gatesOf(o).For(t)
			return review, ok && !review.Exempt
		}
	}
	// It is built in. Those that the agent lacks are read-only.
	if !slices.Contains(o.Tools, name) {
		review, ok := a.gatesOf(o).For(tool.Tool{Name: name, ReadOnly: true})
		return review, ok && !review.Exempt
	}
	review, ok := o.InterruptOn[name]
	return review, ok
}

// Ungated says which tools can change something outside the thread unasked.
// Agents with the same such tools share a warning.
func (a *Agent) Ungated() (warnings []string) {
	var lists []string
	agents := map[string][]string{}
	for _, o := range a.Outlines {
		tools := slices.DeleteFunc(slices.Clone(o.UngatedWrites), func(name string) bool {
			writesOnlyFiles := slices.Contains([]string{"write_file", "edit_file", "delete"}, name) || name == shell.ExecuteTool && a.keepsToFiles(o)
			return writesOnlyFiles && closesWrites(o.Permissions)
		})
		if len(tools) == 0 {
			continue
		}
		list := abridge(tools)
		if agents[list] == nil {
			lists = append(lists, list)
		}
		agents[list] = append(agents[list], strconv.Quote(o.Name))
	}
	for _, list := range lists {
		warnings = append(warnings, fmt.Sprintf(`%s can change things outside the thread without approval, with %s: `+
			`under interrupt_on, write "@writes": true to ask first, or false to accept that`, strings.Join(agents[list], ", "), list))
	}
	return warnings
}

// closesWrites reports whether rules deny or hold every write of a file.
func closesWrites(rules []files.Rule) bool {
	return upheld(clause{"/**", files.Interrupt}, nil, clausesOf(rules, files.OpWrite))
}

func allows(r agent.Review, d agent.Decision) bool {
	return len(r.Decisions) == 0 || slices.Contains(r.Decisions, d)
}

// A clause is one pattern of a rule.
type clause struct {
	pattern string
	mode    files.Mode
}

var strictness = map[files.Mode]int{files.Interrupt: 1, files.Deny: 2}

// clausesOf returns the clauses of rules that apply to op, in order.
func clausesOf(rules []files.Rule, op files.Operation) (clauses []clause) {
	for _, r := range rules {
		for _, pattern := range r.Paths {
			if slices.Contains(r.Operations, op) {
				clauses = append(clauses, clause{pattern, r.Mode})
			}
		}
	}
	return clauses
}

// upheld reports whether own is sure to be as strict as c, wherever c is not
// overridden by the clauses before it.
func upheld(c clause, before, own []clause) bool {
	decided := func(pattern string) bool {
		return slices.ContainsFunc(before, func(b clause) bool { return covers(b.pattern, pattern) })
	}
	if c.mode == files.Allow || decided(c.pattern) {
		return true
	}
	for _, o := range own {
		if strictness[o.mode] >= strictness[c.mode] {
			if covers(o.pattern, c.pattern) {
				return true
			}
		} else if mayOverlap(o.pattern, c.pattern) && !decided(o.pattern) {
			return false
		}
	}
	return false
}

// literal returns what comes before a pattern's first wildcard.
func literal(pattern string) string {
	i := strings.IndexAny(pattern, `*?[{\`)
	if i >= 0 {
		return pattern[:i]
	}
	return pattern
}

// covers reports whether outer is sure to match all that inner does.
func covers(outer, inner string) bool {
	if inner == literal(inner) {
		return doublestar.MatchUnvalidated(outer, inner)
	}
	return outer == inner || outer == literal(outer)+"**" && strings.HasSuffix(outer, "/**") && strings.HasPrefix(inner, literal(outer))
}

// mayOverlap reports whether some path could match both patterns.
func mayOverlap(a, b string) bool {
	switch {
	case a == literal(a):
		return covers(b, a)
	case b == literal(b):
		return covers(a, b)
	}
	return strings.HasPrefix(literal(a), literal(b)) || strings.HasPrefix(literal(b), literal(a))
}
