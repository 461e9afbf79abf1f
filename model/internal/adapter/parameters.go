package adapter

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
)

// mustMatch introduces what a description says in place of a schema. The tool
// still checks arguments against the original.
const mustMatch = "The arguments must also match this JSON Schema: "

// offer adds a tool to the prompt, with its schema in a form that providers
// take. A loose one keeps only its arguments' names and types.
func (p *Prompt) offer(t model.ToolSpec, loose bool) error {
	if len(t.Schema) > 0 && !json.Valid(t.Schema) {
		return Errorf(model.ErrBadRequest, "the schema of the tool %q is not JSON", t.Name)
	}
	original := gjson.ParseBytes(t.Schema)
	var r repairer
	root := r.root(original)
	if r.changed {
		p.changes = append(p.changes, fmt.Sprintf("sending the schema of the tool %q in a form that providers take", t.Name))
	}
	if loose {
		root = loosen(root)
		t.Description = Paragraphs(t.Description, mustMatch+original.Get("@ugly").Raw)
	}
	if loose || p.Refused.Has(PropertyNames) {
		p.alias(t.Name, &root)
	}
	t.Schema = json.RawMessage(root.String())
	p.Tools = append(p.Tools, t)
	return nil
}

// A repairer rewrites what JSON Schema allows and some provider does not.
type repairer struct {
	changed bool
}

// root returns a tool's schema as an object with properties. Anthropic and
// OpenAI refuse a union at the top, so it moves into the description.
func (r *repairer) root(schema gjson.Result) object {
	root := r.keywords(objectOf(schema))
	root.set("type", `"object"`)
	properties := objectOf(root.get("properties"))
	moved := root.take("allOf", "anyOf", "oneOf", "not", "enum", "const")
	if len(moved) > 0 {
		r.changed = true
		root.describe(mustMatch + moved.String())
		properties = withBranches(properties, moved)
	}
	root.set("properties", properties.String())
	return root
}

// withBranches returns the properties, and those that only a union's branches name.
func withBranches(properties, unions object) object {
	var names []string
	variants := map[string][]string{}
	for _, union := range unions {
		for _, branch := range union.value.Array() {
			for _, m := range objectOf(branch.Get("properties")) {
				if variants[m.name] == nil {
					names = append(names, m.name)
				}
				if !slices.Contains(variants[m.name], m.value.Raw) {
					variants[m.name] = append(variants[m.name], m.value.Raw)
				}
			}
		}
	}
	for _, name := range names {
		schemas := variants[name]
		switch {
		case properties.index(name) >= 0:
		case len(schemas) == 1:
			properties.add(name, schemas[0])
		default:
			properties.add(name, `{"anyOf":`+array(schemas)+`}`)
		}
	}
	return properties
}

// schema returns a schema as an object. Ollama and llama.cpp refuse the schema true.
func (r *repairer) schema(v gjson.Result) string {
	r.changed = r.changed || !v.IsObject()
	if v.Type == gjson.False {
		return `{"not":{}}`
	}
	return r.keywords(objectOf(v)).String()
}

// keywords repairs one schema and those inside it.
func (r *repairer) keywords(schema object) (repaired object) {
	for _, m := range schema {
		raw := m.value.Raw
		switch m.name {
		case "properties", "patternProperties", "$defs", "definitions":
			var members object
			for _, inner := range objectOf(m.value) {
				members.add(inner.name, r.schema(inner.value))
			}
			raw = members.String()
		case "items", "prefixItems", "allOf", "anyOf", "oneOf":
			raw = r.schemas(m.value)
		case "additionalProperties":
			if m.value.IsObject() {
				raw = r.schema(m.value)
			}
		case "required":
			if !m.value.IsArray() { // Go writes null for an empty list, and an old draft had true here.
				r.changed = true
				continue
			}
		}
		repaired.add(m.name, raw)
	}
	isArray := slices.ContainsFunc(repaired.get("type").Array(), func(t gjson.Result) bool { return t.Str == "array" })
	if isArray && repaired.index("items") < 0 { // OpenAI demands it.
		r.changed = true
		repaired.add("items", "{}")
	}
	return repaired
}

// schemas repairs a schema, or each in a list.
func (r *repairer) schemas(v gjson.Result) string {
	if !v.IsArray() {
		return r.schema(v)
	}
	var items []string
	for _, item := range v.Array() {
		items = append(items, r.schema(item))
	}
	return array(items)
}

// loosen returns a schema with nothing but its arguments' names and types.
func loosen(root object) (loose object) {
	var properties object
	for _, m := range objectOf(root.get("properties")) {
		properties.add(m.name, typeOf(m.value))
	}
	var required []string
	for _, name := range root.get("required").Array() {
		if properties.index(name.Str) >= 0 {
			required = append(required, name.Raw)
		}
	}
	loose.add("type", `"object"`)
	loose.add("properties", properties.String())
	if required != nil {
		loose.add("required", array(required))
	}
	return loose
}

// typeOf returns a schema that states only the type of another, if it has one.
func typeOf(schema gjson.Result) string {
	name := schema.Get("type")
	switch name.Str {
	case "array":
		return `{"type":"array","items":` + typeOf(schema.Get("items")) + `}`
	case "string", "integer", "number", "boolean", "object":
		return `{"type":` + name.Raw + `}`
	}
	return "{}"
}

// aliases map the names of a tool's arguments to those that the model is shown.
type aliases map[string]string

var (
	legalProperty = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	notInProperty = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
)

// alias renames the arguments whose names Claude refuses. The alias ends in a
// hash of the name, so that no two are alike.
func (p *Prompt) alias(tool string, root *object) {
	names := aliases{}
	properties := objectOf(root.get("properties"))
	for i, m := range properties {
		if legalProperty.MatchString(m.name) {
			continue
		}
		sum := sha256.Sum256([]byte(m.name))
		names[m.name] = fmt.Sprintf("%s_%x", text.Head(notInProperty.ReplaceAllString(m.name, "_"), 50), sum[:3])
		schema := objectOf(m.value)
		schema.describe("This is the argument " + quote(m.name) + ".")
		properties[i] = member{names[m.name], gjson.Parse(schema.String())}
	}
	if len(names) == 0 {
		return
	}
	root.set("properties", properties.String())
	var required []string
	for _, name := range root.get("required").Array() {
		required = append(required, quote(names.of(name.Str)))
	}
	root.set("required", array(required))
	if p.aliases == nil {
		p.aliases = map[string]aliases{}
	}
	p.aliases[tool] = names
	p.changes = append(p.changes, fmt.Sprintf("sending other names for arguments of the tool %q", tool))
}

func (a aliases) of(name string) string {
	if alias, ok := a[name]; ok {
		return alias
	}
	return name
}

// apply renames a call's arguments. It leaves alone what is not a JSON object.
func (a aliases) apply(args string) string {
	if len(a) == 0 || !gjson.Valid(args) || !gjson.Parse(args).IsObject() {
		return args
	}
	members := objectOf(gjson.Parse(args))
	for i := range members {
		members[i].name = a.of(members[i].name)
	}
	return members.String()
}

// undo gives a call's arguments their own names back.
func (a aliases) undo(args string) string {
	inverse := aliases{}
	for name, alias := range a {
		inverse[alias] = name
	}
	return inverse.apply(args)
}
