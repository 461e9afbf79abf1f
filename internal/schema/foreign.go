package schema

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// An object is a decoded JSON object, which here is mostly a schema.
type object = map[string]any

// The keywords whose values hold schemas, by the shape of the value.
var (
	holdsOne = []string{
		"items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties",
		"propertyNames", "contains", "contentSchema", "not", "if", "then", "else",
	}
	holdsList = []string{"allOf", "anyOf", "oneOf", "prefixItems"}
	holdsMap  = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)

// Upgrade rewrites another program's schema of a tool's arguments as an object
// schema of draft 2020-12. It goes by the keywords and not by $schema, because
// generators mix the older drafts and OpenAPI under any label.
func Upgrade(raw json.RawMessage) json.RawMessage {
	return marshal(upgraded(raw))
}

// Loosen is like [Upgrade], but also leaves out whatever [Compile] would refuse,
// so that the result always compiles. It is for arguments that their receiver
// checks again.
func Loosen(raw json.RawMessage) json.RawMessage {
	root := upgraded(raw)
	walk(root, dropInvalid)
	walk(root, func(s object) { dropBrokenRef(s, root) })
	if compiles(root) {
		return marshal(root)
	}
	// The model still needs to know the arguments, so they become prose.
	return marshal(object{"type": "object", "properties": object{}, "description": "The arguments follow this schema: " + string(raw)})
}

func upgraded(raw json.RawMessage) object {
	decoded, _ := jsonschema.UnmarshalJSON(bytes.NewReader(raw)) // Anything but an object says nothing.
	root, ok := decoded.(object)
	if !ok {
		root = object{}
	}
	walk(root, upgrade)
	// Providers insist on both keywords, even for a tool without arguments.
	root["type"] = "object"
	if _, ok := root["properties"].(object); !ok {
		root["properties"] = object{}
	}
	return root
}

// walk calls visit on a schema, and then on each schema that it still holds.
func walk(v any, visit func(object)) {
	s, ok := v.(object)
	if !ok {
		return
	}
	visit(s)
	for _, keyword := range holdsOne {
		walk(s[keyword], visit)
	}
	for _, keyword := range holdsList {
		list, _ := s[keyword].([]any)
		for _, item := range list {
			walk(item, visit)
		}
	}
	for _, keyword := range holdsMap {
		members, _ := s[keyword].(object)
		for _, member := range members {
			walk(member, visit)
		}
	}
}

// upgrade rewrites the keywords of one schema that older dialects spell otherwise.
func upgrade(s object) {
	delete(s, "$schema")
	for _, keyword := range []string{"description", "title"} {
		if _, ok := s[keyword].(string); !ok {
			delete(s, keyword)
		}
	}
	if tuple, ok := s["items"].([]any); ok {
		delete(s, "items")
		s["prefixItems"] = tuple
		rename(s, "additionalItems", "items")
	}
	for exclusive, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if on, ok := s[exclusive].(bool); ok {
			delete(s, exclusive)
			if on {
				rename(s, bound, exclusive)
			}
		}
	}
	upgradeType(s)

	// Draft 3 marks a required property in the property itself.
	properties, _ := s["properties"].(object)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property, _ := properties[name].(object)
		required, _ := s["required"].([]any)
		if property["required"] == true && !slices.Contains(required, any(name)) {
			s["required"] = append(required, name)
		}
		if _, ok := property["required"].(bool); ok {
			delete(property, "required")
		}
	}
}

// typeNames maps what programming languages call types to JSON Schema's names.
var typeNames = map[string]string{
	"str": "string", "int": "integer", "float": "number", "double": "number",
	"bool": "boolean", "list": "array", "dict": "object",
}

// upgradeType spells a type's name as JSON Schema does, and applies OpenAPI's nullable.
func upgradeType(s object) {
	name, ok := s["type"].(string)
	if !ok {
		return
	}
	name = strings.ToLower(name)
	if standard, ok := typeNames[name]; ok {
		name = standard
	}
	s["type"] = name
	if s["nullable"] == true && name != "null" {
		delete(s, "nullable")
		s["type"] = []any{name, "null"}
	}
}

// dropInvalid removes the keywords of one schema that are malformed, or that Go
// cannot check, such as a pattern with a lookahead.
func dropInvalid(s object) {
	// A looser schema under one of these would make the whole stricter.
	for _, keyword := range []string{"not", "if", "maxContains", "unevaluatedItems", "unevaluatedProperties"} {
		delete(s, keyword)
	}
	rename(s, "oneOf", "anyOf")

	// References are followed from the root alone.
	delete(s, "$id")

	patterns, _ := s["patternProperties"].(object)
	for pattern := range patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			delete(patterns, pattern)
			delete(s, "additionalProperties") // It would now apply to that pattern's properties.
		}
	}
	if required, ok := s["required"].([]any); ok {
		s["required"] = distinctStrings(required)
	}
	for keyword, value := range s {
		if !mendKeyword(keyword, value) {
			delete(s, keyword)
		}
	}
}

// mendKeyword reports whether a keyword can stay. In a list or map of schemas it
// replaces each member that is no schema with one that accepts anything.
func mendKeyword(keyword string, value any) bool {
	switch {
	case keyword == "$ref", keyword == "description", keyword == "title":
		return true // These are left to dropBrokenRef and upgrade.
	case slices.Contains(holdsOne, keyword):
		return isSchema(value)
	case slices.Contains(holdsList, keyword):
		list, _ := value.([]any)
		for i, item := range list {
			if !isSchema(item) {
				list[i] = object{}
			}
		}
		return len(list) > 0
	case slices.Contains(holdsMap, keyword):
		members, ok := value.(object)
		for name, member := range members {
			if !isSchema(member) {
				members[name] = object{}
			}
		}
		return ok
	}
	return compiles(object{keyword: value})
}

// dropBrokenRef removes a $ref unless it is a JSON Pointer to a schema in root.
func dropBrokenRef(s, root object) {
	ref, _ := s["$ref"].(string)
	if !isSchema(resolve(root, ref)) {
		delete(s, "$ref")
	}
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// resolve returns the value that a reference such as "#/$defs/a" points to, or nil.
func resolve(root object, ref string) any {
	ref, _ = url.PathUnescape(ref) // A malformed one becomes empty.
	keys := strings.Split(ref, "/")
	if keys[0] != "#" {
		return nil
	}
	var at any = root
	for _, key := range keys[1:] {
		switch container := at.(type) {
		case object:
			at = container[pointerUnescaper.Replace(key)]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(container) {
				return nil
			}
			at = container[i]
		default:
			return nil
		}
	}
	return at
}

func isSchema(v any) bool {
	switch v.(type) {
	case object, bool:
		return true
	}
	return false
}

func compiles(s object) bool {
	_, err := Compile(marshal(s))
	return err == nil
}

func rename(s object, from, to string) {
	if value, ok := s[from]; ok {
		delete(s, from)
		s[to] = value
	}
}

func distinctStrings(list []any) []any {
	distinct := []any{}
	seen := map[string]bool{}
	for _, item := range list {
		if text, ok := item.(string); ok && !seen[text] {
			seen[text] = true
			distinct = append(distinct, text)
		}
	}
	return distinct
}

// marshal encodes a value that was decoded from JSON, which cannot fail.
func marshal(v any) json.RawMessage {
	raw, _ := json.Marshal(v)
	return raw
}
