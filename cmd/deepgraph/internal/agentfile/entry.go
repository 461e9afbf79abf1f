package agentfile

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// A kind is a type of value, in the words that messages use for it.
type kind string

const (
	kindNull   kind = "empty"
	kindText   kind = "text"
	kindNumber kind = "a number"
	kindBool   kind = "true or false"
	kindList   kind = "a list"
	kindMap    kind = "a mapping"
)

// An entry is a YAML node with the name and line by which messages refer to it.
type entry struct {
	// node is nil for a key that is not there. It is never an alias.
	node *yaml.Node
	kind kind
	key  string
	line int

	// text is a scalar as it was written, so that 1.10 stays 1.10 as an argument.
	text string
	// json is the value of a number or a boolean, and otherwise nil.
	json []byte
	// bare is set for a key without a colon, such as b in {a: 1, b}.
	bare bool
}

func newEntry(n *yaml.Node, key string) entry {
	e := entry{node: dealias(n), key: key, line: n.Line}
	e.text = e.node.Value
	switch e.node.ShortTag() {
	case "!!map":
		e.kind = kindMap
	case "!!seq":
		e.kind = kindList
	case "!!null":
		e.kind = kindNull
	case "!!bool":
		e.kind, e.json = kindBool, scalarJSON(e.node)
	case "!!int", "!!float":
		e.kind, e.json = kindNumber, scalarJSON(e.node)
	}
	if e.kind == "" || e.kind == kindNumber && e.json == nil {
		e.kind = kindText
	}
	return e
}

// scalarJSON returns a number or a boolean as JSON, or nil for one such as .inf.
func scalarJSON(n *yaml.Node) []byte {
	if json.Valid([]byte(n.Value)) {
		return []byte(n.Value) // Decoding could round it.
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return nil
	}
	encoded, _ := json.Marshal(value)
	return encoded
}

// given reports whether the entry is there and has a value.
func (e entry) given() bool { return e.node != nil && e.kind != kindNull }

// get returns the value of a key in a mapping.
func (e entry) get(key string) entry {
	for _, item := range e.items() {
		if item.key == key {
			return item
		}
	}
	return entry{key: key, line: e.line}
}

// items returns what a list or a mapping holds, in order. What a mapping merges
// with << comes after its own keys.
func (e entry) items() []entry {
	var items []entry
	switch e.kind {
	case kindList:
		for _, n := range e.node.Content {
			items = append(items, newEntry(n, ""))
		}
	case kindMap:
		var merged []entry
		for key, value := range pairs(e.node) {
			for _, source := range mergeSources(key, value) {
				merged = append(merged, newEntry(source, "").items()...)
			}
			if !isMerge(key) {
				item := newEntry(value, key.Value)
				item.line, item.bare = key.Line, isBare(key, value)
				items = append(items, item)
			}
		}
		if merged != nil {
			items = firstOfEachKey(append(items, merged...))
		}
	}
	return items
}

func firstOfEachKey(items []entry) []entry {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item entry) bool {
		repeated := seen[item.key]
		seen[item.key] = true
		return repeated
	})
}

// isBare reports whether a key looks like the rest of a sentence after a comma:
// it has no value, and either has several words or no room for a colon.
func isBare(key, value *yaml.Node) bool {
	if value.ShortTag() != "!!null" || value.Value != "" {
		return false
	}
	return strings.Contains(key.Value, " ") || value.Column == key.Column+utf8.RuneCountInString(key.Value)
}

// pairs yields the keys and values of a mapping.
func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if !yield(dealias(pair[0]), pair[1]) {
				return
			}
		}
	}
}

func isMerge(key *yaml.Node) bool { return key.ShortTag() == "!!merge" }

// mergeSources returns what a pair merges into its mapping, if its key is <<.
func mergeSources(key, value *yaml.Node) []*yaml.Node {
	if !isMerge(key) {
		return nil
	}
	value = dealias(value)
	if value.Kind != yaml.SequenceNode {
		return []*yaml.Node{value}
	}
	var sources []*yaml.Node
	for _, n := range value.Content {
		sources = append(sources, dealias(n))
	}
	return sources
}

func dealias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// appendJSON appends e as JSON. It keeps the order of keys, which a model
// follows in a schema.
func (e entry) appendJSON(b []byte) []byte {
	switch e.kind {
	case kindNull:
		return append(b, "null"...)
	case kindText:
		return appendString(b, e.text)
	case kindNumber, kindBool:
		return append(b, e.json...)
	}
	brackets := "[]"
	if e.kind == kindMap {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, item := range e.items() {
		if i > 0 {
			b = append(b, ',')
		}
		if e.kind == kindMap {
			b = append(appendString(b, item.key), ':')
		}
		b = item.appendJSON(b)
	}
	return append(b, brackets[1])
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // Any string encodes.
	return append(b, quoted...)
}
