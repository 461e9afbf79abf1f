package agentfile

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

// A decoder reads typed values from entries. For one that is omitted or wrong
// it gives the zero value, and reports only the latter.
type decoder struct {
	report

	// unset collects the variables that expand did not find. They are not
	// mistakes until the setting is used.
	unset report

	// into is the file that is being filled in, and foreign is set for a .mcp.json.
	into    *File
	foreign bool
}

// is reports whether e is given, and is of kind k as it should be.
func (d *decoder) is(e entry, k kind) bool {
	if !e.given() || e.kind == k {
		return e.given()
	}
	found, hint := string(e.kind), ""
	switch {
	case k == kindText && e.json != nil:
		found, hint = e.text, ": put it in quotes"
	case k == kindList && e.kind == kindText:
		hint = ": put it in square brackets"
	case k == kindMap && e.kind == kindText && strings.Contains(e.text, ":"):
		hint = ": put a space after each key's colon"
	case e.kind == kindBool:
		found = e.text
	}
	d.addf(e.line, "%s must be %s, not %s%s", e.key, k, found, hint)
	return false
}

// object checks that e is a mapping with no keys but the given ones.
func (d *decoder) object(e entry, keys ...string) bool {
	if !d.is(e, kindMap) {
		return false
	}
	for _, item := range e.items() {
		if !slices.Contains(keys, item.key) && !d.full() {
			d.addf(item.line, "unknown key %.60q in %s: %s", item.key, e.key, suggestKey(item, keys))
		}
	}
	return true
}

// suggestKey returns advice for an entry whose key is not one of keys.
func suggestKey(e entry, keys []string) string {
	key, near := e.key, nearest(e.key, keys)
	switch {
	case e.bare:
		return "inside braces, put text that has a comma in quotes"
	case (key == "type" || key == "transport") && slices.Contains(keys, "command"): // Other programs' settings have these.
		return `leave it out, since "command" or "url" tells the kind`
	case key != strings.ToLower(key) && strings.EqualFold(key, strings.ReplaceAll(near, "_", "")):
		return `keys are in snake_case, so write "` + near + `"`
	case slices.Contains(mainKeys, key):
		return "it belongs at the top of the file"
	case slices.Contains(subagentKeys, key):
		return "it belongs to a subagent"
	}
	return suggest(key, keys)
}

// require reports each of keys that the mapping e lacks, unless a misspelling
// of it has been reported.
func (d *decoder) require(e entry, keys ...string) {
	for _, key := range keys {
		v := e.get(key)
		switch {
		case v.node == nil:
			misspelled := slices.ContainsFunc(e.items(), func(item entry) bool { return nearest(item.key, keys) == key })
			if !misspelled || len(d.problems) == 0 {
				d.addf(e.line, "%s has no %q, which is required", e.key, key)
			}
		case v.kind == kindNull, v.kind == kindText && strings.TrimSpace(v.text) == "":
			d.addf(v.line, "%s is required, and cannot be empty", key)
		}
	}
}

// notBlank reports a key that has no value. It is for those whose default is
// the laxest, so that commenting out a value does not loosen anything.
func (d *decoder) notBlank(e entry, advice string) {
	if e.node != nil && !e.given() {
		d.addf(e.line, "%s has no value: %s, or leave the key out", e.key, advice)
	}
}

func (d *decoder) text(e entry) string {
	if !d.is(e, kindText) {
		return ""
	}
	return e.text
}

func (d *decoder) boolean(e entry) bool { return d.is(e, kindBool) && string(e.json) == "true" }

// list returns the items of a list, each named what. It returns nil only if
// there is no list.
func (d *decoder) list(e entry, what string) []entry {
	if !d.is(e, kindList) {
		return nil
	}
	items := []entry{}
	for _, item := range e.items() {
		item.key = what
		if item.given() {
			items = append(items, item)
		} else {
			d.addf(item.line, "%s has an empty item", e.key)
		}
	}
	return items
}

// members returns the entries of a mapping whose keys the user chooses.
func (d *decoder) members(e entry) (members []entry) {
	if !d.is(e, kindMap) {
		return nil
	}
	for _, item := range e.items() {
		if item.given() {
			members = append(members, item)
		} else {
			d.addf(item.line, "%.60q in %s has no value", item.key, e.key)
		}
	}
	return members
}

// A word is text with its line, for what can be checked only later.
type word struct {
	text string
	line int
}

// words reads a list of texts. It returns nil only if there is no list.
func (d *decoder) words(e entry) []word {
	items := d.list(e, "an item of "+e.key)
	if items == nil {
		return nil
	}
	words := []word{}
	for _, item := range items {
		if d.is(item, kindText) {
			words = append(words, word{item.text, item.line})
		}
	}
	return words
}

func texts(words []word) (texts []string) {
	for _, w := range words {
		texts = append(texts, w.text)
	}
	return texts
}

// choose reports w unless it is one of valid.
func choose[T ~string](d *decoder, w word, what string, valid ...T) T {
	if !slices.Contains(valid, T(w.text)) {
		names := make([]string, len(valid))
		for i, v := range valid {
			names[i] = string(v)
		}
		d.addf(w.line, "unknown %s %.60q: %s", what, w.text, suggest(w.text, names))
	}
	return T(w.text)
}

// variable matches $${, ${NAME}, and a ${ that is neither.
var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?`)

// expand returns any scalar as text, with each ${VAR} replaced. One that is not
// set stays as it is.
func (d *decoder) expand(e entry) string {
	if e.given() && e.json != nil {
		return e.text
	}
	if d.foreign {
		return d.expandForeign(e, d.text(e))
	}
	return variable.ReplaceAllStringFunc(d.text(e), func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			d.addf(e.line, "%s has a ${ that is not of the form ${NAME}: for a literal one write $${", e.key)
			return match
		}
		name := match[2 : len(match)-1]
		if value, ok := os.LookupEnv(name); ok {
			return value
		}
		d.unset.addf(e.line, "the environment variable %s is not set", name)
		return match
	})
}

// takeUnset returns the variables that were missed since it was last called.
func (d *decoder) takeUnset() (unset []Problem) {
	unset, d.unset.problems = d.unset.problems, nil
	return unset
}
