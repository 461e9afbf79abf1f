package files

import (
	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
)

// These are the Settings of the middleware that [New] and [Permissions] return.
type (
	backendSettings struct{ backend Backend }
	ruleSettings    []Rule
)

// BackendOf returns the backend of an agent's file tools, or nil if [New] made none of
// its middleware.
func BackendOf(stack []agent.Middleware) Backend {
	for _, m := range stack {
		if s, ok := m.Settings.(backendSettings); ok {
			return s.backend
		}
	}
	return nil
}

// RulesOf returns the rules of each of an agent's middleware that [Permissions] made from any.
func RulesOf(stack []agent.Middleware) [][]Rule {
	var lists [][]Rule
	for _, m := range stack {
		if s, ok := m.Settings.(ruleSettings); ok {
			lists = append(lists, s)
		}
	}
	return lists
}

// A Route is a directory that one backend holds whole, but for any routes inside it.
type Route struct {
	Path string

	// Host is its name in the host's file system, or "" if the backend is not [Local].
	Host string

	// ReadOnly is set if the backend is an [FS].
	ReadOnly bool
}

// Routes returns "/", and the routes of each [Composite] in b, in order of path.
func Routes(b Backend) []Route {
	var routes []Route
	for _, p := range backend.Prefixes(b) {
		r := Route{Path: p, ReadOnly: backend.ReadOnly(b, p)}
		if local, inner, ok := backend.As[Local](b, p); ok {
			r.Host = local.HostPath(inner)
		}
		routes = append(routes, r)
	}
	return routes
}
