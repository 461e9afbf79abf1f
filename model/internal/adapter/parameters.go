package adapter

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/deepgraph-go/deepgraph/model"
)

type keywords = map[string]json.RawMessage

// refusedAtTop are keywords for which Anthropic or OpenAI fails the whole
// request, if a tool's schema has them at its top level. MCP servers use them.
var refusedAtTop = []string{"allOf", "anyOf", "oneOf", "not"}

// Parameters returns a tool's schema in a form that providers take: an object
// with properties, and with what they refuse moved into its description. The
// tool still checks arguments against the original.
func Parameters(t model.ToolSpec) json.RawMessage {
	if len(t.Schema) == 0 {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	has := func(word string) bool { return bytes.Contains(t.Schema, []byte(`"`+word+`"`)) }
	var root keywords
	if has("properties") && !slices.ContainsFunc(refusedAtTop, has) || json.Unmarshal(t.Schema, &root) != nil || root == nil {
		return t.Schema
	}
	moved := keywords{}
	for _, word := range refusedAtTop {
		if value, ok := root[word]; ok {
			moved[word] = value
			delete(root, word)
		}
	}
	if len(moved) == 0 && root["properties"] != nil {
		return t.Schema
	}
	root["properties"] = allProperties(root["properties"], moved)
	if len(moved) > 0 {
		description := Paragraphs(lenient[string](root["description"]), "The arguments must also match this JSON Schema: "+string(encode(moved)))
		root["description"] = encode(description)
	}
	return encode(root)
}

// allProperties returns own, and those that only the branches of a union name.
func allProperties(own json.RawMessage, unions keywords) json.RawMessage {
	variants := map[string][]json.RawMessage{}
	for _, word := range refusedAtTop {
		for _, branch := range lenient[[]keywords](unions[word]) {
			for name, schema := range lenient[keywords](branch["properties"]) {
				if !slices.ContainsFunc(variants[name], func(v json.RawMessage) bool { return bytes.Equal(v, schema) }) {
					variants[name] = append(variants[name], schema)
				}
			}
		}
	}
	all := keywords{}
	for name, schemas := range variants {
		if all[name] = schemas[0]; len(schemas) > 1 {
			all[name] = encode(keywords{"anyOf": encode(schemas)})
		}
	}
	_ = json.Unmarshal(own, &all) // It may be absent.
	return encode(all)
}

// lenient returns as much of data as fits a T.
func lenient[T any](data json.RawMessage) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}

func encode[T string | keywords | []json.RawMessage](v T) json.RawMessage {
	data, _ := json.Marshal(v) // Strings, and JSON that has been decoded.
	return data
}
