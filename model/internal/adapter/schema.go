package adapter

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// AskForOutput adds a request's output schema to the system prompt, for a
// provider that cannot take it natively. Small models echo a schema that ends
// the prompt.
func (h *History) AskForOutput(schema json.RawMessage) {
	h.System = Paragraphs(h.System, "Your final answer must match this JSON Schema:\n"+string(schema)+
		"\nDo not repeat the schema. Give only the answer's JSON, with no other text and no code fence.")
}

// A Shape is what strict output modes ask about a JSON Schema.
type Shape struct {
	// Object says that the schema describes an object.
	Object bool
	// Fixed says that every value has one stated type, and that every object
	// names its properties and invites no others: there are no maps,
	// references, unions or values of any type.
	Fixed bool
	// Plain says that it is Fixed, that every object forbids other
	// properties, and that no keyword but enum narrows a value.
	Plain bool
	// Optional counts the properties that are not required.
	Optional int
}

// ShapeOf inspects a schema. A malformed one has the zero Shape.
func ShapeOf(schema json.RawMessage) Shape {
	root, err := DecodeObject(schema)
	if err != nil {
		return Shape{}
	}
	s := Shape{Object: root["type"] == "object", Plain: true}
	s.Fixed = s.visit(root)
	s.Plain = s.Plain && s.Fixed
	return s
}

// visit adds a schema and those inside it to s, and reports whether it is Fixed.
func (s *Shape) visit(schema any) (fixed bool) {
	node, _ := schema.(map[string]any)
	for keyword := range node {
		switch keyword {
		case "type", "title", "description", "enum", "properties", "required", "additionalProperties", "items":
		case "$ref", "anyOf", "oneOf", "allOf", "patternProperties", "prefixItems", "if":
			return false
		default:
			s.Plain = false
		}
	}
	switch node["type"] {
	case "string", "integer", "number", "boolean":
		return true
	case "array":
		return s.visit(node["items"])
	case "object":
		properties, _ := node["properties"].(map[string]any)
		required, _ := node["required"].([]any)
		others, stated := node["additionalProperties"]
		if len(properties) == 0 || stated && others != false {
			return false
		}
		s.Plain = s.Plain && stated
		for name, property := range properties {
			if !s.visit(property) {
				return false
			}
			if !slices.Contains(required, any(name)) {
				s.Optional++
			}
		}
		return true
	}
	return false
}

// strictFormats are the formats of strings that Claude's strict mode knows.
var strictFormats = []string{"date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"}

// MakePlain returns a Fixed schema as a strict mode takes it: each object is
// closed, and each bound has moved into a description. Properties keep their order.
func MakePlain(schema json.RawMessage) json.RawMessage {
	return json.RawMessage(makePlain(gjson.ParseBytes(schema)))
}

func makePlain(schema gjson.Result) string {
	var plain, bounds object
	for _, m := range objectOf(schema) {
		switch {
		case m.name == "properties":
			var properties object
			for _, property := range objectOf(m.value) {
				properties.add(property.name, makePlain(property.value))
			}
			plain.add(m.name, properties.String())
		case m.name == "items":
			plain.add(m.name, makePlain(m.value))
		case slices.Contains([]string{"type", "title", "description", "enum", "required"}, m.name),
			m.name == "format" && slices.Contains(strictFormats, m.value.Str):
			plain = append(plain, m)
		case m.name != "additionalProperties":
			bounds = append(bounds, m)
		}
	}
	if plain.get("type").Str == "object" {
		plain.add("additionalProperties", "false")
	}
	if len(bounds) > 0 {
		plain.describe("Must match " + bounds.String())
	}
	return plain.String()
}
