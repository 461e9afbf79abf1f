// Package agentfile turns a YAML or JSON file into a deep agent's config.
//
// [Load] checks all that the file alone can tell. [File.Open] then makes its
// models and starts its MCP servers. Both give each mistake with its line.
package agentfile

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

var (
	sharedKeys   = []string{"model", "fallback_models", "system_prompt", "tools", "todos", "skills", "permissions", "interrupt_on"}
	mainKeys     = slices.Concat(sharedKeys, []string{"workspace", "mcp_servers", "memory", "general_purpose", "subagents"})
	subagentKeys = slices.Concat([]string{"name", "description", "mode", "response_format"}, sharedKeys)

	// A schema with none of these says nothing of a report's shape.
	schemaKeys = []string{"type", "properties", "required", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}
)

// A File is an agent file that has been read.
type File struct {
	path string // as it was given
	dir  string // absolute

	main           agentSpec
	subagents      []subagentSpec
	servers        []serverSpec
	workspace      word // absolute, or empty for files in the thread
	memory         []string
	generalPurpose *bool
}

// An agentSpec is the keys that every agent has. Nil means omitted.
type agentSpec struct {
	model       *modelSpec
	fallbacks   []*modelSpec
	prompt      string
	tools       []word
	todos       bool
	skills      []string
	permissions []files.Rule
	gates       agent.Gates
	gateNames   []word
}

type subagentSpec struct {
	agentSpec
	name, description string
	mode              compiled.Mode
	format            agent.Format
}

// Load reads the file at path. Its error is an [*Error].
func Load(path string) (*File, error) {
	d := &decoder{report{path: path}, report{path: path}}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		d.addf(0, "%v", err)
	}
	root := parse(&d.report)
	if err := d.err(); err != nil {
		return nil, err
	}
	if !d.object(root, mainKeys...) {
		return nil, d.err()
	}
	d.require(root, "model")
	f := &File{path: path, dir: dir, main: d.agent(root)}
	if e := root.get("workspace"); d.is(e, kindText) {
		if e.text == "" || e.text[0] == '~' || strings.Contains(e.text, "${") {
			d.addf(e.line, `workspace must be a directory, such as "./work": ~ and ${VAR} are not expanded in it`)
		}
		d.checkPath(e)
		f.workspace = word{f.resolve(e.text), e.line}
	}
	for _, e := range d.members(root.get("mcp_servers")) {
		f.servers = append(f.servers, d.server(f, e))
	}
	f.memory = d.paths(root.get("memory"))
	if e := root.get("general_purpose"); e.given() {
		f.generalPurpose = new(d.boolean(e))
	}
	for _, e := range d.list(root.get("subagents"), "a subagent") {
		if !d.object(e, subagentKeys...) {
			continue
		}
		s := d.subagent(e)
		if s.name != "" && slices.ContainsFunc(f.subagents, func(o subagentSpec) bool { return o.name == s.name }) {
			d.addf(e.get("name").line, "two subagents are named %.60q", s.name)
		}
		f.subagents = append(f.subagents, s)
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	return f, nil
}

// resolve returns where a path in the file leads.
func (f *File) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	// A relative path means the same wherever the file was written.
	return filepath.Join(f.dir, strings.ReplaceAll(path, `\`, "/"))
}

// checkPath catches a Windows path whose backslashes were read as escapes.
func (d *decoder) checkPath(e entry) {
	if e.given() && strings.ContainsFunc(e.text, unicode.IsControl) {
		d.addf(e.line, "%s has a control character: put text that has a backslash in single quotes", e.key)
	}
}

func (d *decoder) agent(e entry) agentSpec {
	s := agentSpec{
		model:  d.model(e.get("model")),
		prompt: d.text(e.get("system_prompt")),
		tools:  d.words(e.get("tools")),
		todos:  d.boolean(e.get("todos")),
		skills: d.paths(e.get("skills")),
	}
	s.fallbacks = d.fallbacks(e.get("fallback_models"))
	d.notBlank(e.get("tools"), "write [] for none")
	if rules := d.list(e.get("permissions"), "a permission"); rules != nil {
		s.permissions = []files.Rule{}
		for _, rule := range rules {
			s.permissions = append(s.permissions, d.rule(rule))
		}
	}
	if gates := e.get("interrupt_on"); gates.given() {
		s.gates = agent.Gates{}
		for _, gate := range d.members(gates) {
			review := d.review(gate)
			s.gates[gate.key] = review
			if !review.Exempt {
				s.gateNames = append(s.gateNames, word{gate.key, gate.line})
			}
		}
	}
	return s
}

// paths reads a list of paths among the agent's files.
func (d *decoder) paths(e entry) []string {
	words := d.words(e)
	for _, w := range words {
		if w.text == "" || w.text[0] == '~' || strings.Contains(w.text, `\`) || slices.Contains(strings.Split(w.text, "/"), "..") {
			d.addf(w.line, "%s has the path %.60q: write it from the root of the workspace, like /notes/a", e.key, w.text)
		}
	}
	return texts(words)
}

func (d *decoder) rule(e entry) (r files.Rule) {
	before := len(d.problems)
	if !d.object(e, "operations", "paths", "mode") {
		return r
	}
	d.require(e, "operations", "paths")
	for _, w := range d.words(e.get("operations")) {
		r.Operations = append(r.Operations, choose(d, w, "operation", files.OpRead, files.OpWrite))
	}
	r.Paths, r.Mode = texts(d.words(e.get("paths"))), files.Allow
	d.notBlank(e.get("mode"), "write allow, deny or interrupt")
	if mode := e.get("mode"); d.is(mode, kindText) {
		r.Mode = choose(d, word{mode.text, mode.line}, "mode", files.Allow, files.Deny, files.Interrupt)
	}
	if err := files.Permissions(r).Err; err != nil && len(d.problems) == before {
		d.addf(e.line, "in this permission, %v", cause(err))
	}
	return r
}

// cause returns err without the context that the library added, which speaks of
// Go fields where the user needs a line.
func cause(err error) error {
	for {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			err = joined.Unwrap()[0]
		} else if inner := errors.Unwrap(err); inner != nil {
			err = inner
		} else {
			return err
		}
	}
}

// review reads one value of interrupt_on.
func (d *decoder) review(e entry) (r agent.Review) {
	if e.kind == kindBool {
		return agent.Review{Exempt: !d.boolean(e)}
	}
	if e.kind != kindMap {
		d.addf(e.line, "%.60s must be true, false or a mapping with allowed_decisions, not %s", e.key, e.kind)
		return r
	}
	d.object(e, "allowed_decisions", "description")
	list := e.get("allowed_decisions")
	d.notBlank(list, "list them")
	if d.is(list, kindList) && len(list.items) == 0 {
		d.addf(list.line, "allowed_decisions is empty, so the call could never be answered: leave the key out to allow all")
	}
	for _, w := range d.words(list) {
		r.Decisions = append(r.Decisions, choose(d, w, "decision", agent.Approve, agent.Edit, agent.Reject, agent.Respond))
	}
	r.Description = d.text(e.get("description"))
	return r
}

func (d *decoder) subagent(e entry) subagentSpec {
	s := subagentSpec{agentSpec: d.agent(e), name: d.text(e.get("name")), description: d.text(e.get("description"))}
	if mode := e.get("mode"); d.is(mode, kindText) {
		s.mode = choose(d, word{mode.text, mode.line}, "mode", compiled.Isolated, compiled.Handoff, compiled.Fork)
	}
	if d.require(e, "name", "description"); s.mode != compiled.Fork {
		d.require(e, "system_prompt")
	} else if len(s.skills) > 0 {
		d.addf(e.get("skills").line, "a fork has its parent's skills, and cannot list its own")
	}
	if s.name == mainName {
		d.addf(e.get("name").line, "%q is the main agent's name: choose another", mainName)
	}
	if format := e.get("response_format"); d.is(format, kindMap) {
		s.format = agent.FormatFromSchema(format.appendJSON(nil))
		if _, err := agent.New(agent.Config{Model: absentModel{}, ResponseFormat: s.format}); err != nil {
			d.addf(format.line, "response_format is not a valid JSON Schema: %v", cause(err))
		} else if len(format.items) > 0 && !slices.ContainsFunc(schemaKeys, func(key string) bool { return format.get(key).node != nil }) {
			// Such as {summary: string}, which is valid and accepts anything.
			d.addf(format.line, "response_format has no type: write a JSON Schema, such as {type: object, properties: {summary: {type: string}}}")
		}
	}
	return s
}
