package channel

import "strings"

// Access says who may see and write a channel. The zero Access allows
// everyone. The bits are stored with each write, so that a program without the
// graph can respect them.
type Access uint8

// The restrictions.
const (
	Private  Access = 1 << iota // It is not shared with a parent or child graph.
	Internal                    // It is left out when a state is listed.
	ReadOnly                    // It is listed, but not written from outside.
	Carried                     // The graph only passes it on to its children.
)

// Listed reports whether the channel appears when a state is listed.
func (a Access) Listed() bool { return a&(Internal|Carried) == 0 }

// Writable reports whether input from outside the program may write the channel.
func (a Access) Writable() bool { return a == 0 }

func (a Access) String() string {
	var words []string
	for i, word := range []string{"private", "internal", "read-only"} {
		if a&(1<<i) != 0 {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// Restrict returns a copy of d with more restrictions.
func (d *Def) Restrict(more Access) *Def {
	restricted := *d
	restricted.Access |= more
	return &restricted
}

// ClearedPerRun returns a copy of d that new input clears.
func (d *Def) ClearedPerRun() *Def {
	cleared := *d
	cleared.PerRun = true
	return &cleared
}
