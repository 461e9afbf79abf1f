package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// A Limit is one pattern of a rule that denies or interrupts, for one operation. Code that
// cannot judge each access as it happens, such as a sandbox, works from these.
type Limit struct {
	Operation Operation
	Mode      Mode
	Pattern   string
}

func (l Limit) String() string {
	return fmt.Sprintf("the rule \"%s %s %s\"", l.Mode, l.Operation, paths.Show(l.Pattern))
}

// Stem returns the longest path without wildcards that holds all that the pattern matches.
func (l Limit) Stem() string {
	var stem strings.Builder
	dir := 0 // This is the length of the names that are whole.
	escaped := false
	for _, r := range l.Pattern {
		switch {
		case !escaped && r == '\\':
			escaped = true
			continue
		case !escaped && strings.ContainsRune("*?[{", r):
			return stem.String()[:max(dir, 1)]
		case r == '/':
			dir = stem.Len()
		}
		escaped = false
		stem.WriteRune(r)
	}
	return stem.String()
}

// AnyDepth reports whether the pattern picks out names at any depth, as "/**/.env" does.
func (l Limit) AnyDepth() bool { return strings.Contains(strings.TrimSuffix(l.Pattern, "/**"), "**") }

func (c clause) limit() Limit { return Limit{c.op, c.mode, c.glob} }

// Limits returns those that could apply to dir or to anything inside it.
func (p *Policy) Limits(op Operation, dir string) []Limit {
	var limits []Limit
	for _, c := range p.clauses {
		if c.op != op {
			continue
		}
		if c.mode != Allow && c.holds(paths.Pattern.Reaches, dir) {
			limits = append(limits, c.limit())
		}
		if c.holds(paths.Pattern.Covers, dir) {
			break
		}
	}
	return limits
}

// MayAllow reports whether op could be allowed on dir or on anything inside it.
func (p *Policy) MayAllow(op Operation, dir string) bool { return p.may(Allow, op, dir) }

// Without returns the policy less the limits that drop picks.
func (p *Policy) Without(drop func(Limit) bool) *Policy {
	return &Policy{slices.DeleteFunc(slices.Clone(p.clauses), func(c clause) bool { return c.mode != Allow && drop(c.limit()) })}
}
