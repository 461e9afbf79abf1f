// Package files gives an agent file tools over a [Backend].
package files

import (
	"errors"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/state"
)

// The names of the middleware that [New] and [Permissions] return.
const (
	Name            = "files"
	PermissionsName = "permissions"
)

// Config holds the settings of [New]. The zero Config keeps files in state.
type Config struct {
	// Backend stores the files. The default is [State].
	Backend Backend
}

// New returns the middleware that brings the file tools.
func New(c Config) agent.Middleware {
	b, _ := c.Backend.(broken)
	return agent.Middleware{Name: Name, Channels: []state.Channel{Channel}, Err: b.err}
}

// Permissions returns the middleware that holds the file tools to rules.
func Permissions(rules ...Rule) agent.Middleware {
	p, err := compile(rules)
	if err == nil && len(p) > 0 {
		err = errors.New("rules are not enforced yet")
	}
	return agent.Middleware{Name: PermissionsName, Err: err}
}
