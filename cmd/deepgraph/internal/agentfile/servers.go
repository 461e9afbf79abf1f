package agentfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os/exec"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/tool"
	"github.com/deepgraph-go/deepgraph/tool/mcp"
)

// A serverSpec holds one member of mcp_servers.
type serverSpec struct {
	mcp.Server
	name string
	line int

	// unset names the variables that its settings need and that are not set.
	unset []Problem
	// spaced is set if its command is written with a space.
	spaced bool
}

func (d *decoder) server(f *File, e entry) serverSpec {
	s := serverSpec{name: e.key, line: e.line}
	e.key = fmt.Sprintf("the server %.60q", e.key)
	before := len(d.problems)
	if !d.object(e, "command", "args", "env", "url", "headers", "prefix") {
		return s
	}
	d.checkPath(e.get("command"))
	s.Command, s.URL, s.Prefix = d.expand(e.get("command")), d.expand(e.get("url")), d.expand(e.get("prefix"))
	for _, arg := range d.list(e.get("args"), "an item of args") {
		s.Args = append(s.Args, d.expand(arg))
	}
	s.Env, s.Headers = d.settings(e.get("env")), d.settings(e.get("headers"))
	s.unset = d.takeUnset()

	u, err := url.Parse(s.URL)
	switch {
	case len(d.problems) > before:
	case strings.HasPrefix(s.Command, "~"):
		d.addf(e.get("command").line, `~ is not expanded in command: write "${HOME}"`)
	case (s.Command == "") == (s.URL == ""):
		d.addf(e.line, `%s needs either a "command" or a "url"`, e.key)
	case s.Command != "" && s.Headers != nil:
		d.addf(e.get("headers").line, `headers go with a "url": for a "command", use env`)
	case s.URL != "" && (s.Args != nil || s.Env != nil):
		d.addf(e.line, `args and env go with a "command": for a "url", use headers`)
	case s.URL != "" && s.unset == nil && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		d.addf(e.get("url").line, "url must start with http:// or https:// and name a host")
	}
	if s.Command != "" {
		s.spaced = strings.Contains(e.get("command").text, " ")
		s.Dir = f.dir
		if strings.ContainsAny(s.Command, `/\`) {
			s.Command = f.resolve(s.Command)
		}
	}
	return s
}

// settings reads a mapping of names to texts, such as env.
func (d *decoder) settings(e entry) (settings map[string]string) {
	for _, item := range d.members(e) {
		if settings == nil {
			settings = map[string]string{}
		}
		settings[item.key] = d.expand(item)
	}
	return settings
}

// connect starts the servers that it can, and returns their tools. It reports
// whether those are all of them.
func (o *opener) connect(ctx context.Context) (tools []tool.Tool, all bool, err error) {
	servers := map[string]mcp.Server{}
	for _, s := range o.file.servers {
		o.lack(s.unset...)
		if s.unset == nil && o.Purpose != Draw {
			servers[s.name] = s.Server
			o.checkCommand(s)
		}
	}
	if err := o.err(); err != nil {
		return nil, false, err
	}
	o.agent.servers, err = mcp.Connect(ctx, servers)
	switch {
	case err == nil:
		return o.agent.servers.Tools(), len(servers) == len(o.file.servers), nil
	case o.Purpose == Check && ctx.Err() == nil:
		o.agent.ServerErr = err
		return nil, false, nil
	}
	return nil, false, err
}

// checkCommand catches a whole command line where a program belongs. It does
// not show the line, which may hold a secret.
func (o *opener) checkCommand(s serverSpec) {
	if !s.spaced {
		return
	}
	_, err := exec.LookPath(s.Command)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		o.addf(s.line, "the command of the server %.60q has a space, and there is no such program: put its arguments under args", s.name)
	}
}

// assume adds a placeholder for each tool that the file names and that is not
// known, for when some server could not be asked what it has.
func (f *File) assume(tools []tool.Tool, builtIn []string) []tool.Tool {
	for _, s := range f.agents() {
		for _, w := range slices.Concat(s.tools, s.gateNames) {
			if !isPattern(w.text) && !slices.Contains(builtIn, w.text) && !slices.Contains(names(tools), w.text) {
				tools = append(tools, tool.FromSchema(w.text, "Not connected.", json.RawMessage(`{"type":"object"}`),
					func(context.Context, json.RawMessage) (tool.Result, error) {
						return tool.Errorf("The server of this tool is not connected."), nil
					}))
			}
		}
	}
	return tools
}

func names(tools []tool.Tool) (names []string) {
	for _, t := range tools {
		names = append(names, t.Name)
	}
	return names
}

// pick returns the wanted ones of tools, or nil if wanted is.
func (o *opener) pick(wanted []word, tools []tool.Tool) []tool.Tool {
	if wanted == nil {
		return nil
	}
	picked, known := []tool.Tool{}, names(tools)
	for _, w := range wanted {
		i := slices.Index(known, w.text)
		switch {
		case i >= 0 && slices.Contains(names(picked), w.text):
		case i >= 0:
			picked = append(picked, o.usable(tools[i], w.line))
		case slices.Contains(o.agent.builtIn, w.text):
			o.addf(w.line, "%s is built in, and tools lists only MCP tools: leave it out", w.text)
		default:
			o.addf(w.line, "no MCP server has a tool %.60q: %s", w.text, suggest(w.text, known))
		}
	}
	return picked
}

// usable returns t, having reported why it cannot be used if that is so.
func (o *opener) usable(t tool.Tool, line int) tool.Tool {
	if err := t.Err(); err != nil {
		o.addf(line, "%v: list only the other tools under tools", err)
	} else if slices.Contains(o.agent.builtIn, t.Name) {
		o.addf(line, "the MCP tool %q has the name of a built-in tool: give its server a prefix, or list only the other tools under tools", t.Name)
	}
	return t
}
