package files

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// Aliases returns the middleware that gives directories of the backend other names, such as
// those that a shell has for them. The file tools then print those names, and take them as
// well as the backend's. The longest directory that holds a path decides.
//
// It must be the first middleware. Rules, gates, approvals and other hooks then see only
// the backend's paths.
func Aliases(names map[string]string) agent.Middleware {
	a := aliases{paths.Results: paths.Results, paths.Conflicts: paths.Conflicts}
	maps.Copy(a, names)
	return agent.Middleware{
		Before: func(_ context.Context, t *graph.Task) error {
			setups.Get(t).aliases.Store(&a)
			return nil
		},
		Model: func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
			setups.Get(call.Task).aliases.Store(&a)
			return next(ctx, call)
		},
		Tool: func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
			setups.Get(call.Task).aliases.Store(&a)
			call.Call = a.resolveCall(call.Call)
			return next(ctx, call)
		},
	}
}

// Alias returns the name by which t's model should know a clean path. See [Aliases].
func Alias(t *graph.Task, path string) string { return aliasesOf(t).name(path) }

// aliases holds names by the backend's path.
type aliases map[string]string

func aliasesOf(t *graph.Task) aliases {
	a := setups.Get(t).aliases.Load()
	if a == nil {
		return nil
	}
	return *a
}

// name returns the alias of one of the backend's paths.
func (a aliases) name(p string) string {
	longest := ""
	for dir := range a {
		if paths.Within(p, dir) && len(dir) > len(longest) {
			longest = dir
		}
	}
	if longest == "" {
		return p
	}
	return path.Join(a[longest], strings.TrimPrefix(p, longest))
}

// resolve returns the backend's path for what a model wrote. It cleans nothing, so the tools
// still refuse what they would have.
func (a aliases) resolve(given string) string {
	slashed := filepath.ToSlash(given)
	var dir, longest string
	for d, name := range a {
		if d != name && paths.Within(slashed, name) && len(name) > len(longest) {
			dir = d
			longest = name
		}
	}
	if longest == "" {
		return given
	}
	if slashed == longest {
		return dir
	}
	return paths.Inside(dir) + strings.TrimPrefix(slashed, paths.Inside(longest))
}

// resolveCall returns a call of a file tool with the backend's paths in its arguments.
func (a aliases) resolveCall(c model.Call) model.Call {
	if a == nil || operationOf(c.Name) == "" || !json.Valid([]byte(c.Args)) {
		return c
	}
	args, err := argumentsOf(c)
	if err != nil {
		return c
	}
	var members []string
	changed := false
	for _, arg := range args {
		var given string
		if arg.isPath() || arg.isPattern(c.Name) {
			_ = json.Unmarshal(arg.value, &given) // The tool explains what is not a string.
		}
		resolved := a.resolve(given)
		if resolved != given {
			arg.value, _ = json.Marshal(resolved) // Strings always encode.
			changed = true
		}
		name, _ := json.Marshal(arg.name)
		members = append(members, string(name)+":"+string(arg.value))
	}
	if changed {
		c.Args = "{" + strings.Join(members, ",") + "}"
	}
	return c
}
