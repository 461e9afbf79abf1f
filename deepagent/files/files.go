// Package files gives an agent the tools ls, read_file, write_file, edit_file,
// delete, glob and grep.
//
// [New] returns the middleware that brings them. They work on a [Backend]:
// [State], [Disk], [FS], [UserStore], [AgentStore], a [Composite] of those, or your
// own. The middleware also moves oversized results of other tools into files, and
// sees to it that no change silently destroys another, whoever made it.
//
// [Permissions] is a second middleware, which allows, denies or holds calls by
// path.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/changes"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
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
	footerRoom    = 300 // what a result keeps free for its closing note
)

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

var errNoCall = errors.New("the file tools work only inside an agent that has their middleware")

// ownBackend is declared, and never written, by middleware whose config names a
// backend.
var ownBackend = state.Value[bool]("files_own_backend").Private().Internal()

// New returns the middleware that brings the file tools.
func New(c Config) agent.Middleware {
	w, err := newWorkspace(c)
	if err != nil {
		return agent.Middleware{Name: Name, Err: err}
	}
	m := agent.Middleware{
		Name:     Name,
		Tools:    w.tools(),
		Channels: append(Channels(), backend.KeyCount),
		Prompt:   prompt,
		Before:   backend.CleanKeys,
		After:    backend.CountKeys,
		Tool:     w.aroundTool,
		Guard:    w.guard,
		Settle:   w.changes.Settle,
		Settings: backendSettings{w.given},
	}
	m.NeedsStore = backend.UsesStore(w.backend)
	if backend.WritesOutside(w.backend) {
		m.Model = w.aroundModel
	}
	if c.Backend != nil {
		m.Channels = append(m.Channels, ownBackend)
	}
	return m
}

// HasBackend reports whether [New] made m from a [Config] that names a Backend.
func HasBackend(m agent.Middleware) bool {
	return slices.ContainsFunc(m.Channels, func(c state.Channel) bool { return c.Name() == ownBackend.Name() })
}

// A workspace is what the tools of one middleware work on.
type workspace struct {
	given     Backend // given is the config's, and backend has the reserved directories too.
	backend   Backend
	changes   *changes.Tracker
	offered   []string
	maxResult int
	offloads  bool
}

func newWorkspace(c Config) (*workspace, error) {
	if c.Backend == nil {
		c.Backend = State()
	}
	if c.Tools == nil {
		c.Tools = toolNames
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	w := &workspace{
		given:     c.Backend,
		backend:   backend.WithReserved(c.Backend),
		offered:   slices.Clone(c.Tools),
		maxResult: cmp.Or(max(c.MaxResult, 0), defaultResult),
		offloads:  c.MaxResult >= 0,
	}
	w.changes = &changes.Tracker{Backend: w.backend, Recall: w.recall}
	return w, nil
}

func (c Config) check() error {
	if c.MaxResult > 0 && c.MaxResult < leastResult {
		return fmt.Errorf("MaxResult is %d bytes, and must be at least %d", c.MaxResult, leastResult)
	}
	for _, name := range c.Tools {
		if operationOf(name) == "" {
			return fmt.Errorf("%q in Tools is not among the file tools %q", name, toolNames)
		}
	}
	if !slices.Contains(c.Tools, toolRead) {
		return fmt.Errorf("%q must be in Tools, for reading oversized results back", toolRead)
	}
	return backend.Err(c.Backend)
}

func (w *workspace) offers(tool string) bool { return slices.Contains(w.offered, tool) }

func (w *workspace) tools() []tool.Tool {
	tools := []tool.Tool{
		tool.New(toolLs, "List what is directly inside a directory. Directories end in a slash.", w.ls),
		tool.New(toolRead, "Read a text file, a page at a time, or look at a PNG, JPEG, GIF or WebP image. Each line comes after its number and a tab, which are not part of the file.", w.read),
		tool.New(toolWrite, "Create a file, and any directories it needs, or replace all of its content. To change part of a file, use edit_file.", w.write),
		tool.New(toolEdit, "Replace text in a file. Copy old_string exactly from read_file, without the line numbers, and include enough around it to match one place. Edits to separate parts of a file can go in one reply.", w.edit),
		tool.New(toolDelete, "Delete a file, or a directory and everything in it.", w.delete),
		tool.New(toolGlob, "Find files by name. A pattern without a slash, such as *.md, matches names at any depth. One with a slash, such as src/**/*.{go,mod}, matches from path.", w.glob),
		tool.New(toolGrep, "Search files for a piece of text. It is matched literally, with its case, and is not a regular expression.", w.grep),
	}
	writesOutside := backend.WritesOutside(w.backend)
	for i, t := range tools {
		tools[i].ReadOnly = operationOf(t.Name) == OpRead || !writesOutside
	}
	return slices.DeleteFunc(tools, func(t tool.Tool) bool { return !w.offers(t.Name) })
}

// aroundTool is the middleware's Tool hook. It makes the workspace known to the
// rules, and offloads the results of other tools.
func (w *workspace) aroundTool(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	setups.Get(call.Task).workspace.Store(w)
	res, err := next(ctx, call)
	if err == nil && w.offloads && textSize(res.Parts) > w.maxResult && !w.offers(call.Name) {
		res.Result = w.offload(call, res.Result)
	}
	if err == nil && res.IsError {
		res.Result = changes.KeepAfterFailure(call.Task, res.Result)
	}
	return res, err
}

// locate finds what a tool's path argument means. Only delete acts on a link
// itself.
func locate(ctx context.Context, b Backend, tool, given string) (paths.Place, error) {
	p, err := paths.Clean(given)
	if err != nil {
		return paths.Place{}, err
	}
	followed, last := p, ""
	if tool == toolDelete {
		followed, last = path.Dir(p), path.Base(p)
	}
	resolved, err := b.Resolve(ctx, followed)
	if err != nil {
		return paths.Place{}, backend.Failed(string(operationOf(tool)), p, err)
	}
	return paths.Place{Path: p, Real: path.Join(resolved, last)}, nil
}
