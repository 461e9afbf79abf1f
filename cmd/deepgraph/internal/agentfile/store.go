package agentfile

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/store"
)

// A Scope says who shares the files of a [Route].
type Scope string

// The scopes.
const (
	UserScope  Scope = "user"  // Each principal has their own.
	AgentScope Scope = "agent" // All runs share them.
)

// A Route is a directory whose files are in the store.
type Route struct {
	Path  string `json:"path"` // Path is clean and absolute.
	Scope Scope  `json:"scope"`
}

// labels returns the names in the route's path, which end its namespace.
func (r Route) labels() []string {
	return strings.FieldsFunc(r.Path, func(c rune) bool { return c == '/' })
}

func (r Route) backend() files.Backend {
	if r.Scope == UserScope {
		return files.UserStore(r.labels()...)
	}
	return files.AgentStore(r.labels()...)
}

// Space returns the route's files as items, for code outside a run.
func (r Route) Space() store.Space[files.Content] {
	if r.Scope == UserScope {
		return store.User[files.Content](r.labels()...)
	}
	return store.At[files.Content]("agent").Sub(r.labels()...)
}

// routes reads the key store.
func (d *decoder) routes(list entry) (routes []Route) {
	for _, e := range d.members(list) {
		if !d.is(e, kindText) {
			continue
		}
		r := Route{Path: path.Clean(e.key), Scope: choose(d, word{e.text, e.line}, "scope", UserScope, AgentScope)}
		_, err := r.Space().For("anyone").Namespace(context.Background())
		switch {
		case r.Path == "/" || !path.IsAbs(e.key) || strings.ContainsAny(e.key, `\.*`):
			d.addf(e.line, "store has the path %.60q: name a directory from the root, with no dot or pattern, like /memories/", e.key)
		case err != nil:
			d.addf(e.line, "store has the path %.60q: %v", e.key, err)
		case slices.ContainsFunc(routes, func(other Route) bool { return other.Path == r.Path }):
			d.addf(e.line, "store has the directory %.60s twice", r.Path)
		}
		routes = append(routes, r)
	}
	return routes
}

// withRoutes returns a backend, which may be nil, with the routes laid over it.
func withRoutes(rest files.Backend, routes []Route) files.Backend {
	if len(routes) == 0 {
		return rest
	}
	backends := map[string]files.Backend{}
	for _, r := range routes {
		backends[r.Path] = r.backend()
	}
	return files.Composite(rest, backends)
}

// Stored returns the route that holds a path of the agent's, and the path's key there.
func (a *Agent) Stored(name string) (r Route, key string, ok bool) {
	name = path.Join("/", name)
	for _, candidate := range a.Store {
		inside := strings.HasPrefix(name+"/", candidate.Path+"/")
		if inside && len(candidate.Path) > len(r.Path) {
			r = candidate
		}
	}
	return r, strings.TrimPrefix(name, r.Path), r.Path != ""
}
