// Package files gives an agent the tools ls, read_file, write_file, edit_file,
// delete, glob and grep.
//
// [New] returns the middleware that brings them. They work on a [Backend]:
// [State], [Disk], [FS], a [Composite] of those, or your own. The middleware
// also moves oversized results of other tools into files, and sees to it that
// parallel calls and subagents never lose each other's writes silently.
//
// [Permissions] is a second middleware, which allows, denies or holds calls by
// path.
package files

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/tag"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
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

	// Tools names the tools to offer, and must include read_file. Nil means all.
	Tools []string

	// MaxResult is the most text, in bytes, that one call gives the model. The
	// file tools stop there, and a longer result of another tool is moved to a
	// file. The default is 80,000 and the least is 2,000. If it is negative,
	// nothing is moved, and the file tools keep to the default.
	MaxResult int
}

const (
	defaultResult = 80_000
	leastResult   = 2_000
)

// These two directories are in state whatever the backend, which may be
// read-only or somebody's own folder. Only the middleware writes to them.
const (
	resultsDir   = "/large_tool_results"
	conflictsDir = "/conflicting_versions"
)

func reserved(p string) bool { return within(p, resultsDir) || within(p, conflictsDir) }

const (
	toolLs     = "ls"
	toolRead   = "read_file"
	toolWrite  = "write_file"
	toolEdit   = "edit_file"
	toolDelete = "delete"
	toolGlob   = "glob"
	toolGrep   = "grep"
)

var toolNames = []string{toolLs, toolRead, toolWrite, toolEdit, toolDelete, toolGlob, toolGrep}

// operationOf returns "" for a tool that is not a file tool.
func operationOf(tool string) Operation {
	switch tool {
	case toolLs, toolRead, toolGlob, toolGrep:
		return OpRead
	case toolWrite, toolEdit, toolDelete:
		return OpWrite
	}
	return ""
}

const prompt = `You have a file system. Paths start at its root, "/". Put notes and long work in files, and read a file before you change it.`

// A workspace is what the tools of one middleware work on.
type workspace struct {
	backend   Backend
	tools     []string
	maxResult int
	offloads  bool
}

// New returns the middleware that brings the file tools.
func New(c Config) agent.Middleware {
	w, err := newWorkspace(c)
	if err != nil {
		return agent.Middleware{Name: Name, Err: err}
	}
	channels := []state.Channel{Channel, changes, seen, cleaned}
	if c.Backend != nil {
		channels = append(channels, tag.OwnBackend)
	}
	tools := slices.DeleteFunc(w.allTools(), func(t tool.Tool) bool { return !w.offers(t.Name) })
	for i, t := range tools {
		tools[i].ReadOnly = operationOf(t.Name) == OpRead || c.Backend == nil || c.Backend == State()
	}
	return agent.Middleware{
		Name:     Name,
		Tools:    tools,
		Channels: channels,
		Prompt:   prompt,
		Before:   cleanKeys,
		After:    countKeys,
		Tool:     w.wrap,
		Guard:    w.guardOrder,
		Settle:   w.settle,
	}
}

func newWorkspace(c Config) (*workspace, error) {
	w := &workspace{tools: toolNames, maxResult: cmp.Or(max(c.MaxResult, 0), defaultResult), offloads: c.MaxResult >= 0}
	if w.maxResult < leastResult {
		return nil, fmt.Errorf("MaxResult is %d bytes, and must be at least %d", c.MaxResult, leastResult)
	}
	switch b := c.Backend.(type) {
	case broken:
		return nil, b.err
	case nil:
		c.Backend = State()
	}
	w.backend = composite{{conflictsDir, stateBackend{conflictsDir}}, {resultsDir, stateBackend{resultsDir}}, {"/", c.Backend}}
	if c.Tools == nil {
		return w, nil
	}
	for _, name := range c.Tools {
		if operationOf(name) == "" {
			return nil, fmt.Errorf("%q in Tools is not among the file tools %q", name, toolNames)
		}
	}
	if w.tools = slices.Clone(c.Tools); !w.offers(toolRead) {
		return nil, fmt.Errorf("%q must be in Tools, for reading oversized results back", toolRead)
	}
	return w, nil
}

func (w *workspace) offers(tool string) bool { return slices.Contains(w.tools, tool) }

func (w *workspace) allTools() []tool.Tool {
	return []tool.Tool{
		tool.New(toolLs, "List what is directly inside a directory. Directories end in a slash.", w.ls),
		tool.New(toolRead, "Read a text file, a page at a time. Each line comes after its number and a tab, which are not part of the file.", w.read),
		tool.New(toolWrite, "Create a file, and any directories it needs, or replace all of its content. To change part of a file, use edit_file.", w.write),
		tool.New(toolEdit, "Replace text in a file. Copy old_string exactly from read_file, without the line numbers, and include enough around it to match one place. Edits to separate parts of a file can go in one reply.", w.edit),
		tool.New(toolDelete, "Delete a file, or a directory and everything in it.", w.delete),
		tool.New(toolGlob, "Find files by name. A pattern without a slash, such as *.md, matches names at any depth. One with a slash, such as src/**/*.{go,mod}, matches from path.", w.glob),
		tool.New(toolGrep, "Search files for a piece of text. It is matched literally, with its case, and is not a regular expression.", w.grep),
	}
}

func (w *workspace) wrap(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	setups.Get(call.Task).workspace.Store(w)
	res, err := next(ctx, call)
	if err == nil && w.offloads && textSize(res.Parts) > w.maxResult && !w.offers(call.Name) {
		res.Result = w.offload(call, res.Result)
	}
	return res, err
}

// A place is a path as it was asked for, and where its links lead.
type place struct{ path, real string }

func (at place) join(name string) place {
	return place{path.Join(at.path, name), path.Join(at.real, name)}
}

// locate finds what a tool's path argument means. Only delete acts on a link
// itself.
func (w *workspace) locate(ctx context.Context, tool, given string) (at place, err error) {
	if at.path, err = clean(given); err != nil {
		return at, err
	}
	dir, last := at.path, ""
	if tool == toolDelete {
		dir, last = path.Dir(at.path), path.Base(at.path)
	}
	dir, err = w.backend.Resolve(ctx, dir)
	at.real = path.Join(dir, last)
	return at, failed(string(operationOf(tool)), at.path, err)
}
