package agentfile

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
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
	// choice is nil if all its tools are taken.
	choice *toolChoice
}

var serverKeys = []string{"command", "args", "env", "url", "headers", "prefix"}

// server reads how to reach one. Its paths start at f's directory, and address is its URL.
func (d *decoder) server(f *File, e, address entry) serverSpec {
	s := serverSpec{name: e.key, line: e.line}
	e.key = fmt.Sprintf("the server %.60q", e.key)
	before := len(d.problems)
	if !d.foreign && !d.object(e, serverKeys...) {
		return s
	}
	d.checkPath(e.get("command"))
	s.Command, s.URL, s.Prefix = d.expand(e.get("command")), d.expand(address), d.expand(e.get("prefix"))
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
		d.addf(address.line, "url must start with http:// or https:// and name a host")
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
	if o.Purpose != Draw && strings.Contains(os.Getenv(startersVar), o.file.mark()) {
		o.addf(0, "this agent file has started itself as an MCP server: remove that server, or %s", leaveOut)
	}
	servers := map[string]mcp.Server{}
	offered := make([][]string, len(o.file.servers))
	for i, s := range o.file.servers {
		o.lack(s.unset...)
		if s.unset == nil && o.Purpose != Draw {
			servers[s.name] = o.file.settingsOf(s, &offered[i])
			o.checkCommand(s)
		}
	}
	if err := o.err(); err != nil {
		return nil, false, err
	}
	o.agent.servers, err = mcp.Connect(ctx, servers)
	switch {
	case err == nil:
		o.noteUnmatched(offered)
		return o.agent.servers.Tools(), len(servers) == len(o.file.servers), nil
	case o.Purpose == Check && ctx.Err() == nil:
		o.agent.ServerErr = err
		return nil, false, nil
	}
	return nil, false, err
}

// startersVar tells a server which agent files have led to it. A project's .mcp.json may list
// "deepgraph mcp" for the very file that names it, which would start itself without end.
const startersVar = "DEEPGRAPH_STARTED_BY"

// mark returns what stands for the file in that variable.
func (f *File) mark() string {
	return fmt.Sprintf("%x;", sha256.Sum256([]byte(filepath.Join(f.dir, filepath.Base(f.path)))))
}

// settingsOf returns what a server is connected with. If not all its tools are taken,
// connecting adds their names to offered.
func (f *File) settingsOf(s serverSpec, offered *[]string) mcp.Server {
	server := s.Server
	if server.Command != "" {
		server.Env = map[string]string{startersVar: os.Getenv(startersVar) + f.mark()}
		maps.Copy(server.Env, s.Env)
	}
	if s.choice != nil {
		server.Filter = func(name string) bool {
			*offered = append(*offered, name)
			return s.choice.takes(name)
		}
	}
	return server
}

// noteUnmatched notes the tools that a server's lists name and that it does not offer.
func (o *opener) noteUnmatched(offered [][]string) {
	for i, s := range o.file.servers {
		if offered[i] == nil {
			continue
		}
		unmatched := s.choice.unmatched(offered[i])
		if len(unmatched) > 0 {
			o.agent.Notes = append(o.agent.Notes, fmt.Sprintf("the server %.60q has no tool %s, which its lists of tools name", s.name, abridge(unmatched)))
		}
	}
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
