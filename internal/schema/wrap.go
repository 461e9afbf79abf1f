package schema

import (
	"encoding/json"
	"strings"
)

// Wrap returns the schema of an object whose one property has the schema s.
func (s *Schema) Wrap(property string) json.RawMessage {
	inner, _ := parse(s.raw) // It has been compiled.
	root, _ := inner.(object)
	wrapper := object{"type": "object", "required": []any{property}, "additionalProperties": false}

	// Some providers follow references only into the outermost definitions.
	for _, keyword := range []string{"$schema", "$id", "$defs", "definitions"} {
		if value, ok := root[keyword]; ok {
			wrapper[keyword] = value
			delete(root, keyword)
		}
	}
	wrapper["properties"] = object{property: inner}
	eachSchema(wrapper, func(s object) {
		ref, _ := s["$ref"].(string)
		isPointer := ref == "#" || strings.HasPrefix(ref, "#/")
		isMoved := strings.HasPrefix(ref, "#/$defs/") || strings.HasPrefix(ref, "#/definitions/")
		if isPointer && !isMoved {
			s["$ref"] = "#/properties/" + property + ref[1:]
		}
	})
	return marshal(wrapper)
}
