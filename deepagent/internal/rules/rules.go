// Package rules decides which operations are allowed on which paths. It is
// pure: it reads no file and knows no tool. Package files gives its names to
// users, and applies its answers to calls.
package rules

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// A Rule says what happens to some operations on some paths.
type Rule struct {
	Operations []Operation

	// Paths are absolute patterns. "*" stays within a name, "**" crosses
	// directories, and both match names that start with a dot. "/a/**" covers
	// "/a" itself. "?", "[a-z]" and "{a,b}" work as in a shell, and also match
	// a name that is spelt with those very characters.
	Paths []string

	// Mode is Allow if empty.
	Mode Mode

	// Expires, if it is above zero, is how long a call that the rule interrupts
	// waits for a decision, as in an agent's Review.
	Expires time.Duration

	// Role, if set, must decide on a call that the rule interrupts, as in an agent's Review.
	Role agent.Role
}

// An Operation is a group of file tools.
type Operation string

// The operations.
const (
	Read  Operation = "read"
	Write Operation = "write"
)

// A Mode is what a [Rule] does with a call.
type Mode string

// The modes.
const (
	Allow     Mode = "allow"
	Deny      Mode = "deny"
	Interrupt Mode = "interrupt"
)

// Stricter returns the mode that allows less.
func Stricter(a, b Mode) Mode {
	if a == Deny || b == Allow {
		return a
	}
	return b
}

// check refuses a rule that could never match, and so would protect nothing.
func (r Rule) check() error {
	switch {
	case !slices.Contains([]Mode{"", Allow, Deny, Interrupt}, r.Mode):
		return fmt.Errorf("unknown mode %q: use %q, %q or %q", r.Mode, Allow, Deny, Interrupt)
	case r.Expires < 0:
		return errors.New("it cannot expire after a negative time")
	case r.Expires > 0 && r.Mode != Interrupt:
		return fmt.Errorf("only a rule with the mode %q can expire", Interrupt)
	case r.Role.Err() != nil:
		return r.Role.Err()
	case r.Role != "" && r.Mode != Interrupt:
		return fmt.Errorf("only a rule with the mode %q can have a role", Interrupt)
	case len(r.Operations) == 0:
		return fmt.Errorf("it has no operations: list %q, %q or both", Read, Write)
	case len(r.Paths) == 0:
		return errors.New(`it has no paths: "/**" matches all`)
	}
	for _, op := range r.Operations {
		if op != Read && op != Write {
			return fmt.Errorf("unknown operation %q: use %q or %q", op, Read, Write)
		}
	}
	for _, p := range r.Paths {
		if err := checkPattern(p); err != nil {
			return err
		}
	}
	return nil
}

func checkPattern(p string) error {
	switch {
	case !path.IsAbs(p):
		return fmt.Errorf(`the path %q must start with "/"`, p)
	case paths.Climbs(p) || slices.Contains(strings.Split(p, "/"), "~"):
		return fmt.Errorf(`the path %q may not have ".." or "~" in it`, p)
	case strings.HasSuffix(p, "/") && p != "/":
		return fmt.Errorf("the path %q matches nothing: for all of a directory write %q", p, p+"**")
	case path.Clean(p) != p:
		return fmt.Errorf("the path %q matches nothing: write %q", p, path.Clean(p))
	case !paths.ValidPattern(p):
		return fmt.Errorf("the path %q is not a valid pattern: check its brackets and braces, and put a backslash before any that is part of a name", p)
	}
	return nil
}
