package files

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Rule says what happens to some operations on some paths. See [Permissions].
type Rule struct {
	Operations []Operation

	// Paths are absolute patterns. "*" stays within a name, "**" crosses
	// directories, and both match names that start with a dot. "/a/**" covers
	// "/a" itself. "?", "[a-z]" and "{a,b}" work as in a shell.
	Paths []string

	// Mode is Allow if empty.
	Mode Mode
}

// An Operation is a group of file tools.
type Operation string

// The operations.
const (
	OpRead  Operation = "read"  // ls, read_file, glob and grep
	OpWrite Operation = "write" // write_file, edit_file and delete
)

// A Mode is what a [Rule] does with a call.
type Mode string

// The modes.
const (
	Allow     Mode = "allow"
	Deny      Mode = "deny"
	Interrupt Mode = "interrupt" // wait for a person's approval
)

func stricter(a, b Mode) Mode {
	if a == Deny || b == Allow {
		return a
	}
	return b
}

// A clause is one pattern of a rule, for one operation.
type clause struct {
	op      Operation
	mode    Mode
	pattern string

	// folded is set if the clause restricts. It must then hold for every
	// spelling that a case-insensitive file system would accept.
	folded string
}

// A policy is clauses in order.
type policy []clause

func compile(rules []Rule) (p policy, err error) {
	for i, r := range rules {
		if problem := r.check(); problem != nil {
			err = errors.Join(err, fmt.Errorf("rule %d: %w", i+1, problem))
		}
		for _, op := range r.Operations {
			for _, pattern := range r.Paths {
				c := clause{op: op, mode: Allow, pattern: pattern}
				if r.Mode == Deny || r.Mode == Interrupt {
					c.mode, c.folded = r.Mode, fold(pattern)
				}
				p = append(p, c)
			}
		}
	}
	return p, err
}

// check refuses a rule that could never match, and so would protect nothing.
func (r Rule) check() error {
	switch {
	case !slices.Contains([]Mode{"", Allow, Deny, Interrupt}, r.Mode):
		return fmt.Errorf("unknown mode %q: use %q, %q or %q", r.Mode, Allow, Deny, Interrupt)
	case len(r.Operations) == 0:
		return fmt.Errorf("it has no operations: list %q, %q or both", OpRead, OpWrite)
	case len(r.Paths) == 0:
		return errors.New(`it has no paths: "/**" matches all`)
	}
	for _, op := range r.Operations {
		if op != OpRead && op != OpWrite {
			return fmt.Errorf("unknown operation %q: use %q or %q", op, OpRead, OpWrite)
		}
	}
	for _, p := range r.Paths {
		switch {
		case !path.IsAbs(p):
			return fmt.Errorf(`the path %q must start with "/"`, p)
		case climbs(p) || slices.Contains(strings.Split(p, "/"), "~"):
			return fmt.Errorf(`the path %q may not have ".." or "~" in it`, p)
		case strings.HasSuffix(p, "/") && p != "/":
			return fmt.Errorf("the path %q matches nothing: for all of a directory write %q", p, p+"**")
		case path.Clean(p) != p:
			return fmt.Errorf("the path %q matches nothing: write %q", p, path.Clean(p))
		case !doublestar.ValidatePattern(p):
			return fmt.Errorf("the path %q is not a valid pattern: check its brackets and braces", p)
		}
	}
	return nil
}

// test applies match to the clause's pattern and p.
func (c clause) test(match func(pattern, p string) bool, p string) bool {
	return match(c.pattern, p) || c.folded != "" && match(c.folded, fold(p))
}

// at returns the mode for one file or directory, which goes by each of names.
// For each name the first match decides, and the strictest answer holds.
func (p policy) at(op Operation, names ...string) Mode {
	mode := Allow
	for _, name := range names {
		for _, c := range p {
			if c.op == op && c.test(doublestar.MatchUnvalidated, name) {
				mode = stricter(mode, c.mode)
				break
			}
		}
	}
	return mode
}

// may reports whether mode could apply to dir or to anything inside it.
func (p policy) may(mode Mode, op Operation, dir string) bool {
	for _, c := range p {
		switch {
		case c.op != op:
		case c.mode == mode && c.test(reaches, dir):
			return true
		case c.test(covers, dir):
			return false
		}
	}
	return mode == Allow
}

// sealed reports whether nothing in a directory, which goes by each of names,
// could be read.
func (p policy) sealed(names []string) bool {
	return slices.ContainsFunc(names, func(dir string) bool { return !p.may(Allow, OpRead, dir) && !p.may(Interrupt, OpRead, dir) })
}

// gates reports whether reading something in it could need approval.
func (p policy) gates(names []string) bool {
	return slices.ContainsFunc(names, func(dir string) bool { return p.may(Interrupt, OpRead, dir) })
}

// covers reports whether pattern is sure to match dir and all inside it.
func covers(pattern, dir string) bool {
	return strings.HasSuffix(pattern, "/**") && doublestar.MatchUnvalidated(pattern, dir)
}

// reaches reports whether pattern might match dir or something inside it.
func reaches(pattern, dir string) bool {
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(strings.TrimSuffix(dir, "/"), "/") {
		switch {
		case i == len(parts):
			return false
		case strings.Contains(parts[i], "**") || !doublestar.ValidatePattern(parts[i]): // braces around a slash
			return true
		case !doublestar.MatchUnvalidated(parts[i], name):
			return false
		}
	}
	return true
}
