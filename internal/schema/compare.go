package schema

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Equivalent reports whether two schemas differ only in their wording, in their
// dialect, and in the order of what they list.
func Equivalent(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	first, errFirst := parse(a)
	second, errSecond := parse(b)
	if errFirst != nil || errSecond != nil {
		return false
	}
	normalize(first)
	normalize(second)
	return reflect.DeepEqual(first, second)
}

// Canonical returns a text that is the same for schemas that are [Equivalent].
func Canonical(raw json.RawMessage) string {
	root, err := parse(raw)
	if err != nil {
		return string(raw)
	}
	normalize(root)
	return string(marshal(root))
}

func normalize(root any) {
	eachSchema(root, func(s object) {
		upgrade(s)
		for _, wording := range []string{"description", "title", "examples", "$comment"} {
			delete(s, wording)
		}
		for _, set := range []string{"required", "enum", "type"} {
			items, _ := s[set].([]any)
			slices.SortFunc(items, func(a, b any) int { return bytes.Compare(marshal(a), marshal(b)) })
		}
	})
}

// SameJSON reports whether two texts are JSON that differs only in layout and in
// the order of keys.
func SameJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	first, errFirst := jsonschema.UnmarshalJSON(bytes.NewReader(a))
	second, errSecond := jsonschema.UnmarshalJSON(bytes.NewReader(b))
	return errFirst == nil && errSecond == nil && reflect.DeepEqual(first, second)
}
