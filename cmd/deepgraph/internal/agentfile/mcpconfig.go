package agentfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file reads the servers of a .mcp.json, which was written for another product. A key
// that restricts a server is upheld or refused. Any other that we lack gets a note.

// A configReader reads one such file. Its decoder's problems are about that file.
type configReader struct {
	*decoder
	notes []string
}

// mcpConfig reads mcp_config, and returns the servers that f's own do not replace.
func (d *decoder) mcpConfig(f *File, e entry) (servers []serverSpec) {
	name := e
	var only []word
	if e.kind == kindMap {
		d.object(e, "file", "only")
		d.require(e, "file")
		d.notBlank(e.get("only"), "list the servers to take")
		name = e.get("file")
		only = d.words(e.get("only"))
	}
	if !d.is(name, kindText) {
		return nil
	}
	d.checkPath(name)
	f.mcpConfig = f.resolve(name.text)
	info, err := os.Stat(f.mcpConfig)
	if err != nil || info.IsDir() || info.Size() > maxBytes {
		d.addf(name.line, "there is no file %.100q of at most 1 MiB: give a path from the agent file's directory, without ~ or ${VAR}", name.text)
		return nil
	}

	r := newConfigReader(f)
	var all []string
	for _, server := range r.entries() {
		all = append(all, server.key)
		switch {
		case only != nil && !slices.Contains(texts(only), server.key):
		case slices.ContainsFunc(f.servers, func(s serverSpec) bool { return s.name == server.key }):
			r.notef(server, "the server %.60q is replaced by the one in mcp_servers, and none of its settings here apply", server.key)
		case r.is(server, kindMap) && r.isEnabled(server):
			s := r.foreignServer(server)
			s.line = name.line
			servers = append(servers, s)
		}
	}
	for _, w := range only {
		if !slices.Contains(all, w.text) && r.err() == nil {
			d.addf(w.line, "%s has no server %.60q: %s", name.text, w.text, suggest(w.text, all))
		}
	}
	for _, p := range r.problems {
		d.add(p)
	}
	f.notes = append(f.notes, r.notes...)
	return servers
}

func newConfigReader(f *File) *configReader {
	shown := f.mcpConfig
	if isWithin(f.dir, shown) {
		rel, _ := filepath.Rel(f.dir, shown) // Both are absolute.
		shown = filepath.Join(filepath.Dir(f.path), rel)
	}
	// An editor keeps its mcp.json in a hidden folder of the project.
	project := filepath.Dir(f.mcpConfig)
	if filepath.Base(f.mcpConfig) == "mcp.json" && strings.HasPrefix(filepath.Base(project), ".") {
		project = filepath.Dir(project)
	}
	return &configReader{decoder: &decoder{report: report{path: shown}, unset: report{path: shown}, into: &File{dir: project}, foreign: true}}
}

func (r *configReader) notef(e entry, format string, args ...any) {
	r.notes = append(r.notes, Problem{r.path, e.line, fmt.Sprintf(format, args...)}.String())
}

// entries returns the file's servers. They are under one of several keys, or else at the top.
func (r *configReader) entries() (servers []entry) {
	root := r.parseJSON()
	wrapped := false
	for _, item := range root.items() {
		if isServerList(item) {
			wrapped = true
			servers = append(servers, r.members(item)...)
		}
	}
	for _, item := range root.items() {
		switch {
		case isServerList(item):
		case !wrapped && item.kind == kindMap:
			servers = append(servers, item)
		default:
			r.passOver(item)
		}
	}
	servers = slices.DeleteFunc(servers, func(e entry) bool { return isComment(e.key) && e.kind != kindMap })
	if len(firstOfEachKey(slices.Clone(servers))) < len(servers) {
		r.addf(root.line, "two lists have a server of the same name: keep one")
	}
	return servers
}

func isServerList(e entry) bool { return fold(e.key) == "mcpservers" || e.key == "servers" }

func isComment(key string) bool { return strings.IndexAny(key, "_/$#") == 0 }

var (
	stringOrComment = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|//.*|/\*(?s:.*?)\*/`)
	stringOrComma   = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|,\s*[\]}]`)
)

// parseJSON reads the file, which like an editor's settings may have comments and trailing commas.
func (r *configReader) parseJSON() entry {
	text := stringOrComment.ReplaceAllStringFunc(readText(&r.report), func(match string) string {
		if match[0] == '"' {
			return match
		}
		return strings.Repeat("\n", strings.Count(match, "\n"))
	})
	text = stringOrComma.ReplaceAllStringFunc(text, func(match string) string { return strings.TrimPrefix(match, ",") })
	if r.err() != nil {
		return entry{}
	}
	var object map[string]json.RawMessage
	err := json.Unmarshal([]byte(text), &object)
	syntax, malformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case malformed:
		r.addf(1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), "this is not valid JSON: %v", err)
	case object == nil:
		r.addf(1, `the file must be a JSON object, with its servers under "mcpServers"`)
	default:
		return parse(&r.report, strings.ReplaceAll(text, "\t", " ")) // JSON has tabs only between values.
	}
	return entry{}
}

func (r *configReader) isEnabled(server entry) bool {
	for _, item := range server.items() {
		key := fold(item.key)
		switch {
		case !item.given():
		case (key == "disabled" || key == "disable") && r.boolean(item), (key == "enabled" || key == "isactive") && !r.boolean(item):
			r.notef(item, "the server %.60q is turned off", server.key)
			return false
		}
	}
	return true
}

// foreignServer reads one server.
func (r *configReader) foreignServer(e entry) serverSpec {
	address := e.get("url")
	var dir string
	var timeout time.Duration
	choice := &toolChoice{}
	for _, item := range e.items() {
		switch key := fold(item.key); {
		case !item.given(), slices.Contains(serverKeys, item.key):
		case key == "disabled", key == "disable", key == "enabled", key == "isactive":
		case key == "serverurl", key == "httpurl":
			address = item
		case key == "type", key == "transport", key == "transporttype":
			r.checkTransport(item)
		case key == "cwd":
			dir = r.expand(item)
		case key == "timeout":
			timeout = r.timeout(item)
		case key == "tools", key == "includetools", key == "enabledtools", key == "allowedtools":
			choice.only = append(choice.only, texts(r.words(item)))
		case key == "disabledtools", key == "excludetools", key == "disallowedtools":
			choice.except = append(choice.except, texts(r.words(item))...)
		case key == "alwaysallow", key == "autoapprove", key == "trust":
			if len(item.items()) > 0 || item.text == "true" {
				r.notef(item, "%s has no effect here: interrupt_on says which calls need approval", item.key)
			}
		case key == "oauth", key == "auth", key == "headershelper", key == "envfile":
			r.addf(item.line, "%s is not supported: give the server its credentials in headers or env, or %s", item.key, leaveOut)
		default:
			r.passOver(item)
		}
	}
	s := r.server(&File{dir: r.into.resolve(dir)}, e, address)
	s.Timeout = timeout
	if choice.only != nil || choice.except != nil {
		s.choice = choice
	}
	return s
}

const leaveOut = `leave the server out with mcp_config's "only"`

func (r *configReader) checkTransport(e entry) {
	if e.kind == kindMap {
		e = e.get("type")
	}
	kind := r.text(e)
	if !slices.Contains([]string{"", "stdio", "local", "http", "streamablehttp", "remote"}, fold(kind)) {
		r.addf(e.line, "the transport %.30q is not supported: use the server's streamable HTTP endpoint, or %s", kind, leaveOut)
	}
}

// timeout reads a number that some products take for seconds, and others for milliseconds.
func (r *configReader) timeout(e entry) time.Duration {
	n, ok := r.number(e)
	if !ok || n <= 0 {
		return 0
	}
	const mostSeconds = 3600
	unit := time.Second
	if n > mostSeconds {
		unit = time.Millisecond
	}
	limit := time.Duration(min(n*float64(unit), float64(24*time.Hour)))
	r.notef(e, "the timeout has no unit, and is taken for %v", limit)
	return limit
}

var (
	// cosmetic lists the folded keys that are only for people, or for another product's prompts.
	cosmetic = []string{"description", "name", "title", "displayname", "comment", "comments", "note", "notes", "version", "icon", "inputs"}

	// restricting matches the folded keys that look meant to hold a server back.
	restricting = regexp.MustCompile(`tool|permi|allow|den[yi]|forbid|restrict|exclude|include|block|sandbox|isolat|approv|confirm|only|limit|scope|root|disab|enabl`)
)

// passOver notes a key that we lack, or refuses it if it may be a restriction.
func (r *configReader) passOver(e entry) {
	empty := !e.given() || e.text == "" && len(e.items()) == 0
	switch {
	case empty, isComment(e.key), slices.Contains(cosmetic, fold(e.key)):
	case restricting.MatchString(fold(e.key)) && !strings.Contains(fold(e.key), "timeout"):
		r.addf(e.line, "%.60q may restrict a server, and cannot be upheld here: remove it, or %s", e.key, leaveOut)
	default:
		r.notef(e, "%.60q has no effect here", e.key)
	}
}

// A toolChoice is a server's lists of the tools to take and to leave, by name or pattern.
type toolChoice struct {
	only   [][]string
	except []string
}

func (c *toolChoice) takes(name string) bool {
	listed := func(list []string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return matchesTool(item, name) })
	}
	return !listed(c.except) && !slices.ContainsFunc(c.only, func(list []string) bool { return !listed(list) })
}

func matchesTool(item, name string) bool {
	matched, _ := path.Match(item, name) // A malformed pattern can still be the name itself.
	return matched || item == name || item == "*"
}

// unmatched returns the items that match none of the tools that a server offers.
func (c *toolChoice) unmatched(offered []string) []string {
	return slices.DeleteFunc(slices.Concat(slices.Concat(c.only...), c.except), func(item string) bool {
		return slices.ContainsFunc(offered, func(name string) bool { return matchesTool(item, name) })
	})
}

// foreignVariable matches ${NAME} and ${env:NAME}, each with an optional default that may
// hold another, and a ${ that is none of those.
var foreignVariable = regexp.MustCompile(`\$\{(?:(?:env:)?([A-Za-z_]\w*)(:-(?:[^{}]|\$\{[^{}]*\})*)?\})?`)

// expandForeign is [decoder.expand] for the text of a .mcp.json.
func (d *decoder) expandForeign(e entry, text string) string {
	return foreignVariable.ReplaceAllStringFunc(text, func(match string) string {
		parts := foreignVariable.FindStringSubmatch(match)
		name := parts[1]
		fallback, hasFallback := strings.CutPrefix(parts[2], ":-")
		value, isSet := os.LookupEnv(name)
		switch {
		case name == "":
			d.addf(e.line, "%s has a ${ that is not of the form ${NAME} or ${NAME:-default}: take the value from a variable, or %s", e.key, leaveOut)
		case name == "CLAUDE_PROJECT_DIR", name == "CLAUDE_PLUGIN_ROOT", name == "workspaceFolder":
			return d.into.dir
		case hasFallback && value == "":
			return d.expandForeign(e, fallback)
		case isSet:
			return value
		default:
			d.unset.addf(e.line, "the environment variable %s is not set", name)
		}
		return match
	})
}
