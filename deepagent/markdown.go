package deepagent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/frontmatter"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file reads one subagent's Markdown, which was often written for another product. A
// key that restricts the subagent is upheld or refused. Any other that we lack gets a note.

// A definition is what one file says.
type definition struct {
	SubAgent
	notes   []string
	ignored []string // ignored has the keys that have no effect here.
	offBy   string   // offBy is the key that turns the subagent off, if any.
}

// maxSubAgentName is in characters, and a longer name is cut.
const maxSubAgentName = 128

var errNoDescription = errors.New("there is no description: add one to the front matter, since the parent's model chooses a subagent by it")

// parseDefinition reads the text of a file. Name is for a subagent that gives none.
func parseDefinition(name, text string, models func(string) model.Model) (*definition, error) {
	front, body, err := frontmatter.Split(text)
	if err != nil {
		return nil, err
	}
	var header map[string]yaml.Node
	err = frontmatter.Decode(front, &header)
	if err != nil {
		return nil, err
	}

	d := &definition{SubAgent: SubAgent{SystemPrompt: strings.TrimSpace(body)}}
	byLine := func(a, b string) int { return cmp.Or(header[a].Line-header[b].Line, cmp.Compare(a, b)) }
	var mistake error
	for _, key := range slices.SortedFunc(maps.Keys(header), byLine) {
		value := new(header[key])
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		err = d.set(key, value, models)
		if err != nil && mistake == nil {
			mistake = fmt.Errorf("line %d: %.60q %w", header[key].Line, key, err)
		}
	}
	d.Name = frontmatter.OneLine(cmp.Or(d.Name, name), maxSubAgentName)
	if len(d.ignored) > 0 {
		d.notes = append(d.notes, fmt.Sprintf("these keys have no effect here: %.60q", d.ignored))
	}
	switch {
	case d.offBy != "":
		return d, nil
	case mistake != nil:
		return nil, mistake
	case d.Description == "":
		return nil, errNoDescription
	case d.SystemPrompt == "" && d.Mode != compiled.Fork:
		return nil, errors.New("there is no prompt: write it after the front matter")
	}
	return d, checkNoneHidden(front, header)
}

// fold returns a key without its case and separators, so that maxTurns is max_turns.
func fold(key string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(key))
}

var (
	// cosmetic lists the folded keys that are only for people.
	cosmetic = []string{"color", "colour", "emoji", "icon", "title", "displayname", "version", "author", "license", "category", "tags"}

	// restricting matches the folded keys that look meant to hold a subagent back.
	restricting = regexp.MustCompile(`tool|permi|allow|den[yi]|forbid|restrict|exclude|block|sandbox|isolat|hook|interrupt|approv|confirm|only|limit|^max|timeout|budget`)

	// toolsKey matches a line that starts like a key for the subagent's tools.
	toolsKey = regexp.MustCompile(`^[\s"']*((?:(?:dis)?allowed[-_]?)?[tT]ools|permissionMode|read[-_]?[oO]nly|maxTurns)["']?\s*[:=：]`)
)

// set applies one key. Its error is a sentence without the key, which is its subject.
func (d *definition) set(key string, value *yaml.Node, models func(string) model.Model) (err error) {
	var on bool
	switch folded := fold(key); folded {
	case "name":
		d.Name, err = textOf(value)
	case "description":
		d.Description, err = textOf(value)
	case "model":
		err = d.setModel(value, models)
	case "mode":
		d.setMode(key, value.Value)
	case "tools", "allowedtools":
		err = d.allow(value)
	case "disallowedtools":
		var names []string
		names, err = toolNamesOf(value)
		d.DisallowedTools = append(d.DisallowedTools, names...)
	case "permissionmode":
		err = d.setPermissionMode(key, value.Value)
	case "readonly":
		on, err = boolOf(value)
		if on {
			d.makeReadOnly()
		}
	case "maxturns":
		d.Budget.Calls, err = strconv.ParseInt(value.Value, 10, 64)
		if err != nil || d.Budget.Calls < 1 {
			err = errors.New("must be a whole number of at least 1")
		}
	case "disabled", "disable", "disablemodelinvocation", "enabled":
		on, err = boolOf(value)
		if err == nil && on != (folded == "enabled") {
			d.offBy = key
		}
	default:
		err = d.passOver(key, value)
	}
	return err
}

// passOver notes a key that we lack, or refuses it if it may be a restriction. A list of
// another product's tools is one, under whatever misspelling.
func (d *definition) passOver(key string, value *yaml.Node) error {
	if slices.Contains(cosmetic, fold(key)) || value.Value == "" && len(value.Content) == 0 {
		return nil
	}
	names, _ := toolNamesOf(value) // A value that is no list names no tools.
	listsTools := len(names) > 0 && slices.Contains([]string{"Read", "Write", "Edit", "Bash", "Grep", "Glob"}, names[0]) && !strings.HasSuffix(value.Value, ".")
	if listsTools || restricting.MatchString(fold(key)) || fold(key) == "steps" {
		return errors.New("may restrict the subagent, and cannot be upheld here: remove it, or use tools, disallowedTools, readonly or maxTurns")
	}
	d.ignored = append(d.ignored, key)
	return nil
}

// checkNoneHidden finds a restriction that a slip of the layout has made part of another value.
func checkNoneHidden(front string, header map[string]yaml.Node) error {
	for i, line := range strings.Split(front, "\n") {
		match := toolsKey.FindStringSubmatch(line)
		if match == nil || match[1] == "Tools" && line[0] != 'T' { // An indented "Tools:" is prose.
			continue
		}
		_, isKey := header[match[1]]
		if !isKey {
			return fmt.Errorf(`line %d: %s is part of the value above it: start the line with "%[2]s: ", or reword it`, i+1, match[1])
		}
	}
	return nil
}

func (d *definition) setModel(value *yaml.Node, models func(string) model.Model) error {
	name, err := textOf(value)
	if err != nil || name == "" || strings.EqualFold(name, "inherit") {
		return err
	}
	if models != nil {
		d.Model = models(name)
	}
	switch {
	case d.Model != nil:
	case strings.Contains(name, ":"):
		d.Model = model.Named(name)
	default:
		d.notes = append(d.notes, fmt.Sprintf("it gets its parent's model, since no model is given for the alias %.60q", name))
	}
	return nil
}

func (d *definition) setMode(key, mode string) {
	switch compiled.Mode(mode) {
	case compiled.Fork, compiled.Isolated, compiled.Handoff:
		d.Mode = compiled.Mode(mode)
	case "subagent", "all":
	case "primary": // OpenCode marks so an agent that is not to be delegated to.
		d.offBy = key
	default:
		d.ignored = append(d.ignored, key)
	}
}

func (d *definition) setPermissionMode(key, mode string) error {
	switch fold(mode) {
	case "plan":
		d.makeReadOnly()
	case "", "default", "acceptedits", "auto", "dontask", "bypasspermissions":
		d.notes = append(d.notes, key+" has no effect here: the gates and permissions of its parent apply")
	default:
		return fmt.Errorf("has the unknown mode %.60q: write plan for a subagent that only reads, or remove it", mode)
	}
	return nil
}

// makeReadOnly also names the file tools, which count as read-only if files are in state.
func (d *definition) makeReadOnly() {
	d.DisallowedTools = append(d.DisallowedTools, agent.Writes, "write_file", "edit_file", "delete")
}

// everything lists the ways to say that a subagent has all tools, folded.
var everything = []string{"*", "all", "alltools", "inherit"}

// allow applies a list of tools, or a mapping that turns some off.
func (d *definition) allow(value *yaml.Node) error {
	if value.Kind == yaml.MappingNode {
		return d.switchTools(value)
	}
	names, err := toolNamesOf(value)
	switch {
	case err != nil:
		return err
	case slices.Contains(everything, fold(strings.Join(names, ""))):
		return nil
	case d.AllowedTools != nil:
		return errors.New("is a second list of the subagent's tools: keep one")
	case len(names) == 0 && value.Kind != yaml.SequenceNode:
		d.notes = append(d.notes, "it has no tools, since their list is blank: leave the key out to give it its parent's")
	}
	d.AllowedTools = append([]string{}, names...)
	return nil
}

// switchTools applies a mapping such as {write: false}.
func (d *definition) switchTools(mapping *yaml.Node) error {
	for pair := range slices.Chunk(mapping.Content, 2) {
		on, err := boolOf(pair[1])
		if err != nil {
			return errors.New("must be a list of names, or a mapping of names to true or false")
		}
		if !on {
			d.DisallowedTools = append(d.DisallowedTools, pair[0].Value)
		}
	}
	return nil
}

func textOf(value *yaml.Node) (string, error) {
	switch {
	case value.Kind != yaml.ScalarNode:
		return "", errors.New("must be text, so put its value in quotes")
	case value.ShortTag() == "!!null":
		return "", nil
	}
	return strings.TrimSpace(value.Value), nil
}

func boolOf(value *yaml.Node) (bool, error) {
	switch strings.ToLower(value.Value) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

// toolNamesOf reads a list of names, or a text that has them between commas or spaces.
func toolNamesOf(value *yaml.Node) (names []string, err error) {
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	for _, item := range items {
		list, err := textOf(item)
		if err != nil {
			return nil, errors.New("must be a list of names")
		}
		names = append(names, frontmatter.ToolNames(list)...)
	}
	return names, nil
}
