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
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

var (
	sharedKeys   = []string{"model", "fallback_models", "system_prompt", "tools", "todos", "ask_user", "follow_up", "shell", "skills", "permissions", "interrupt_on"}
	mainKeys     = slices.Concat(sharedKeys, []string{"workspace", "mcp_servers", "mcp_config", "model_aliases", "defer_tools", "memory", "store", "general_purpose", "subagents", "background", "budget", "prices", "schedules", "version", "renamed_tools"})
	subagentKeys = slices.Concat([]string{"name", "description", "mode", "response_format", "formerly", "subagents"}, sharedKeys)

	// A schema with none of these says nothing of a report's shape.
	schemaKeys = []string{"type", "properties", "required", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}
)

// A File is an agent file that has been read.
type File struct {
	// path is as it was given, and dir is its absolute directory.
	path, dir string

	main           agentSpec
	subagents      []subagentSpec
	servers        []serverSpec
	deferTools     []word
	background     []word
	memory         []string
	routes         []Route
	generalPurpose *bool
	budget         graph.Budget
	prices         map[string]model.Price
	schedules      []Schedule
	version        int
	renamedTools   []renamedTool

	remotes []remoteSpec
	aliases map[string]*modelSpec

	// These are the absolute paths of the other files that were read, and notes says what
	// was passed over in those.
	mcpConfig   string
	definitions []string
	notes       []string

	// workspace is an absolute path, or empty if files are kept in the thread.
	workspace word
}

// An agentSpec holds the keys that every agent has. Nil means omitted.
type agentSpec struct {
	model       *modelSpec
	fallbacks   []*modelSpec
	prompt      string
	tools       []word
	todos       bool
	followUp    []word
	askUser     *agent.AskUserConfig
	shell       *shellSpec
	skills      []string
	permissions []files.Rule
	gates       agent.Gates

	// gateNames holds the keys of gates other than exemptions, with their lines.
	gateNames []word
}

// A subagentSpec holds one item of subagents.
type subagentSpec struct {
	agentSpec
	name, description string
	formerly          []word
	subagents         []subagentSpec
	mode              compiled.Mode
	format            agent.Format
	formatLine        int // It is 0 if there is no format.
	remotes           []remoteSpec

	// loaded is what its Markdown file says, if it has one.
	loaded *deepagent.SubAgent
}

// Load reads the file at path. Its error is an [*Error].
func Load(path string) (*File, error) {
	d := &decoder{report: report{path: path}, unset: report{path: path}}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		d.addf(0, "%v", err)
	}
	text := readText(&d.report)
	root := parse(&d.report, text)
	if err := d.err(); err != nil {
		return nil, err
	}
	f := &File{path: path, dir: dir}
	d.into = f
	d.file(f, root)
	if err := d.err(); err != nil {
		return nil, err
	}
	return f, nil
}

// file reads the keys at the top of the file into f.
func (d *decoder) file(f *File, root entry) {
	if !d.object(root, mainKeys...) {
		return
	}
	d.require(root, "model")
	f.main = d.agent(root)
	f.workspace = d.workspace(f, root.get("workspace"))
	for _, e := range d.members(root.get("mcp_servers")) {
		f.servers = append(f.servers, d.server(f, e, e.get("url")))
	}
	f.servers = append(f.servers, d.mcpConfig(f, root.get("mcp_config"))...)
	f.deferTools = d.deferTools(root.get("defer_tools"))
	f.memory = d.paths(root.get("memory"))
	f.routes = d.routes(root.get("store"))
	generalPurpose := root.get("general_purpose")
	if generalPurpose.given() {
		f.generalPurpose = new(d.boolean(generalPurpose))
	}
	f.budget = d.budget(root.get("budget"))
	f.prices = d.prices(root.get("prices"))
	f.schedules = d.schedules(root.get("schedules"))
	f.aliases = d.modelAliases(root.get("model_aliases"))
	f.subagents, f.remotes = d.subagents(root.get("subagents"))
	f.background = d.someSubagents(root.get("background"), f.subagentNames())
	f.main.followUp = d.someSubagents(root.get("follow_up"), f.subagentNames())
	f.version = d.version(root.get("version"))
	f.renamedTools = d.renamedTools(root.get("renamed_tools"))
	d.checkFormerNames(f)
	d.inheritShells(f)
}

func (d *decoder) workspace(f *File, e entry) word {
	if !d.is(e, kindText) {
		return word{}
	}
	if e.text == "" || e.text[0] == '~' || strings.Contains(e.text, "${") {
		d.addf(e.line, `workspace must be a directory, such as "./work": ~ and ${VAR} are not expanded in it`)
	}
	d.checkPath(e)
	return word{f.resolve(e.text), e.line}
}

// deferTools reads defer_tools as patterns, with true as "*".
func (d *decoder) deferTools(e entry) []word {
	switch {
	case !e.given(), e.kind == kindList:
		return d.words(e)
	case e.kind != kindBool:
		d.addf(e.line, "defer_tools must be true, false or a list of names and patterns, not %s", e.kind)
	case d.boolean(e):
		return []word{{"*", e.line}}
	}
	return nil
}

// subagents reads a list of declared subagents, remote ones and paths, or one path.
func (d *decoder) subagents(list entry) (specs []subagentSpec, remotes []remoteSpec) {
	items := []entry{list}
	if list.kind != kindText {
		items = d.list(list, "a subagent")
	}
	taken := map[string]bool{}
	take := func(name string, line int) {
		if name != "" && taken[name] {
			d.addf(line, "two subagents are named %.60q", name)
		}
		taken[name] = true
	}
	for _, e := range items {
		switch {
		case e.kind == kindText:
			for _, s := range d.markdown(e) {
				take(s.name, e.line)
				specs = append(specs, s)
			}
		case isRemote(e):
			s := d.remote(e)
			take(s.name, e.get("name").line)
			remotes = append(remotes, s)
		case d.object(e, subagentKeys...):
			s := d.subagent(e)
			take(s.name, e.get("name").line)
			specs = append(specs, s)
		}
	}
	return specs, remotes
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

// agent reads the keys that the main agent and subagents share.
func (d *decoder) agent(e entry) agentSpec {
	s := agentSpec{
		model:  d.model(e.get("model")),
		prompt: d.text(e.get("system_prompt")),
		tools:  d.words(e.get("tools")),
		todos:  d.boolean(e.get("todos")),
		skills: d.paths(e.get("skills")),
	}
	s.fallbacks = d.fallbacks(e.get("fallback_models"))
	s.askUser = d.askUser(e.get("ask_user"))
	s.shell = d.shell(e.get("shell"))
	d.notBlank(e.get("tools"), "write [] for none")
	rules := d.list(e.get("permissions"), "a permission")
	if rules != nil {
		s.permissions = []files.Rule{}
		for _, rule := range rules {
			s.permissions = append(s.permissions, d.rule(rule))
		}
	}
	gates := e.get("interrupt_on")
	if gates.given() {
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

// rule reads one item of permissions.
func (d *decoder) rule(e entry) (r files.Rule) {
	before := len(d.problems)
	if !d.object(e, "operations", "paths", "mode", "expires", "role") {
		return r
	}
	d.require(e, "operations", "paths")
	for _, w := range d.words(e.get("operations")) {
		r.Operations = append(r.Operations, choose(d, w, "operation", files.OpRead, files.OpWrite))
	}
	r.Paths, r.Mode = texts(d.words(e.get("paths"))), files.Allow
	mode := e.get("mode")
	d.notBlank(mode, "write allow, deny or interrupt")
	if d.is(mode, kindText) {
		r.Mode = choose(d, word{mode.text, mode.line}, "mode", files.Allow, files.Deny, files.Interrupt)
	}
	r.Expires = d.expires(e.get("expires"))
	r.Role = d.role(e.get("role"))
	err := files.Permissions(r).Err
	if err != nil && len(d.problems) == before {
		d.addf(e.line, "in this permission, %v", cause(err))
	}
	return r
}

// cause returns err without the context that the library added, which speaks of
// Go fields where the user needs a line.
func cause(err error) error {
	for {
		inner := errors.Unwrap(err)
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			inner = joined.Unwrap()[0]
		}
		if inner == nil {
			return err
		}
		err = inner
	}
}

// review reads one value of interrupt_on.
func (d *decoder) review(e entry) (r agent.Review) {
	if e.kind == kindBool {
		return agent.Review{Exempt: !d.boolean(e)}
	}
	if e.kind != kindMap {
		d.addf(e.line, "%.60s must be true, false or a mapping with allowed_decisions or expires, not %s", e.key, e.kind)
		return r
	}
	d.object(e, "allowed_decisions", "description", "expires", "role")
	list := e.get("allowed_decisions")
	d.notBlank(list, "list them")
	if d.is(list, kindList) && len(list.items()) == 0 {
		d.addf(list.line, "allowed_decisions is empty, so the call could never be answered: leave the key out to allow all")
	}
	for _, w := range d.words(list) {
		r.Decisions = append(r.Decisions, choose(d, w, "decision", agent.Approve, agent.Edit, agent.Reject, agent.Respond))
	}
	r.Description = d.text(e.get("description"))
	r.Expires = d.expires(e.get("expires"))
	r.Role = d.role(e.get("role"))
	return r
}

// role reads who must decide on an approval. It returns "" if the thread's owner may.
func (d *decoder) role(e entry) agent.Role {
	d.notBlank(e, "write user, reviewer or admin")
	if !d.is(e, kindText) {
		return ""
	}
	return choose(d, word{e.text, e.line}, "role", agent.RoleUser, agent.RoleReviewer, agent.RoleAdmin)
}

func (d *decoder) subagent(e entry) subagentSpec {
	s := subagentSpec{agentSpec: d.agent(e), name: d.text(e.get("name")), description: d.text(e.get("description"))}
	s.formerly = d.words(e.get("formerly"))
	mode := e.get("mode")
	if d.is(mode, kindText) {
		s.mode = choose(d, word{mode.text, mode.line}, "mode", compiled.Isolated, compiled.Handoff, compiled.Fork)
	}
	d.require(e, "name", "description")
	if s.mode != compiled.Fork {
		d.require(e, "system_prompt")
	} else if len(s.skills) > 0 {
		d.addf(e.get("skills").line, "a fork has its parent's skills, and cannot list its own")
	}
	s.subagents, s.remotes = d.subagents(e.get("subagents"))
	s.followUp = d.someSubagents(e.get("follow_up"), namesOf(s.subagents, s.remotes))
	if s.mode == compiled.Fork && len(s.subagents)+len(s.remotes) > 0 {
		d.addf(e.get("subagents").line, "a fork cannot delegate, so it cannot have subagents")
	}
	if s.name == mainName {
		d.addf(e.get("name").line, "%q is the main agent's name: choose another", mainName)
	}
	format := e.get("response_format")
	s.format = d.format(format)
	if format.node != nil {
		s.formatLine = format.line
	}
	return s
}

// format reads a response_format, which is a JSON Schema.
func (d *decoder) format(e entry) (format agent.Format) {
	if !d.is(e, kindMap) {
		return format
	}
	format = agent.FormatFromSchema(e.appendJSON(nil))
	_, err := agent.New(agent.Config{Model: absentModel{}, ResponseFormat: format})
	hasShape := slices.ContainsFunc(schemaKeys, func(key string) bool { return e.get(key).node != nil })
	switch {
	case err != nil:
		d.addf(e.line, "response_format is not a valid JSON Schema: %v", cause(err))
	case len(e.items()) > 0 && !hasShape:
		// A schema such as {summary: string} is valid, and accepts anything.
		d.addf(e.line, "response_format has no type: write a JSON Schema, such as {type: object, properties: {summary: {type: string}}}")
	}
	return format
}
