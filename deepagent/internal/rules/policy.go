package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// A Policy is a compiled list of rules. The first that matches decides, and
// what none matches is allowed.
type Policy struct{ clauses []clause }

// A clause is one pattern of a rule, for one operation.
type clause struct {
	op      Operation
	mode    Mode
	expires time.Duration
	role    agent.Role
	glob    string
	pattern paths.Pattern
	folded  paths.Pattern
}

// Compile returns the policy of some rules, or all that is wrong with them.
func Compile(rules []Rule) (*Policy, error) {
	p := new(Policy)
	var errs []error
	for i, r := range rules {
		if err := r.check(); err != nil {
			errs = append(errs, fmt.Errorf("rule %d: %w", i+1, err))
			continue
		}
		for _, op := range r.Operations {
			for _, glob := range r.Paths {
				p.clauses = append(p.clauses, clause{
					op:      op,
					mode:    cmp.Or(r.Mode, Allow),
					expires: r.Expires,
					role:    r.Role,
					glob:    glob,
					pattern: paths.Compile(glob),
					folded:  paths.Compile(paths.Fold(glob)),
				})
			}
		}
	}
	return p, errors.Join(errs...)
}

// holds applies a method of the clause's pattern to name. A clause that
// restricts must hold for every spelling that a case-insensitive file system
// would accept.
func (c clause) holds(test func(paths.Pattern, string) bool, name string) bool {
	if test(c.pattern, name) {
		return true
	}
	return c.mode != Allow && test(c.folded, paths.Fold(name))
}

// names returns the paths by which rules know a place. A version that was set
// aside answers to the rules of the file that it is a version of.
func names(at paths.Place) []string {
	if paths.Within(at.Path, paths.Conflicts) {
		return []string{paths.Origin(at.Path)}
	}
	return slices.Compact([]string{at.Path, at.Real})
}

// Interrupts reports whether any rule waits for approval.
func (p *Policy) Interrupts() bool {
	return slices.ContainsFunc(p.clauses, func(c clause) bool { return c.mode == Interrupt })
}

// At returns the mode for one file or directory. If that has several names, the
// strictest answer holds.
func (p *Policy) At(op Operation, at paths.Place) Mode {
	mode := Allow
	for _, name := range names(at) {
		for _, c := range p.clauses {
			if c.op == op && c.holds(paths.Pattern.Matches, name) {
				mode = Stricter(mode, c.mode)
				break
			}
		}
	}
	return mode
}

// Tighten gives a review the shortest time and the strictest role of the rules that
// interrupt an operation at a place. With inside, those that could apply to anything
// in it count too.
func (p *Policy) Tighten(review *agent.Review, op Operation, at paths.Place, inside bool) {
	applies, decides := paths.Pattern.Matches, paths.Pattern.Matches
	if inside {
		applies, decides = paths.Pattern.Reaches, paths.Pattern.Covers
	}
	for _, name := range names(at) {
		for _, c := range p.clauses {
			if c.op != op {
				continue
			}
			if c.holds(applies, name) {
				c.tighten(review)
			}
			if c.holds(decides, name) {
				break
			}
		}
	}
}

func (c clause) tighten(review *agent.Review) {
	review.Expires = sooner(review.Expires, c.expires)
	if !review.Role.Includes(c.role) {
		review.Role = c.role
	}
}

// sooner returns the shorter of two times to expire, of which zero means never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Under returns the strictest mode that could apply to dir or to anything that
// might be inside it.
func (p *Policy) Under(op Operation, dir string) Mode {
	for _, mode := range []Mode{Deny, Interrupt} {
		if p.may(mode, op, dir) {
			return mode
		}
	}
	return Allow
}

// may reports whether mode could apply to dir or to anything inside it.
func (p *Policy) may(mode Mode, op Operation, dir string) bool {
	for _, c := range p.clauses {
		if c.op != op {
			continue
		}
		if c.mode == mode && c.holds(paths.Pattern.Reaches, dir) {
			return true
		}
		if c.holds(paths.Pattern.Covers, dir) {
			return false
		}
	}
	return mode == Allow
}

// Sealed reports whether nothing in a directory could be read.
func (p *Policy) Sealed(dir paths.Place) bool {
	return slices.ContainsFunc(names(dir), func(name string) bool {
		return !p.may(Allow, Read, name) && !p.may(Interrupt, Read, name)
	})
}

// Gated reports whether reading something in a directory could need approval.
func (p *Policy) Gated(dir paths.Place) bool {
	return slices.ContainsFunc(names(dir), func(name string) bool { return p.may(Interrupt, Read, name) })
}

// A Filter says what one listing or search may show. The zero Filter shows all.
type Filter struct {
	policies []*Policy

	// approved says, for each policy, that it held the call, and so that a
	// person has agreed to what its interrupt rules cover.
	approved []bool
}

// NewFilter returns the filter for a listing or search that starts at base, and
// that the policies have let through.
func NewFilter(policies []*Policy, base paths.Place) Filter {
	f := Filter{policies: policies}
	for _, p := range policies {
		f.approved = append(f.approved, p.Gated(base))
	}
	return f
}

// Unapproved returns the filter for a call that has no approval to read.
func Unapproved(policies []*Policy) Filter {
	return Filter{policies: policies, approved: make([]bool, len(policies))}
}

// ShowsAll reports whether there are no rules to apply.
func (f Filter) ShowsAll() bool { return len(f.policies) == 0 }

// Shows reports whether the name and the content of at may be shown.
func (f Filter) Shows(at paths.Place) bool {
	for i, p := range f.policies {
		mode := p.At(Read, at)
		if mode == Deny || mode == Interrupt && !f.approved[i] {
			return false
		}
	}
	return true
}

// Enters reports whether anything inside dir might be shown.
func (f Filter) Enters(dir paths.Place) bool {
	return !slices.ContainsFunc(f.policies, func(p *Policy) bool { return p.Sealed(dir) })
}
