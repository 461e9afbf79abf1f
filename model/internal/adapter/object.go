package adapter

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An object is a JSON object that keeps the order of its members, because a
// model writes a schema's properties in the order in which it reads them.
type object []member

// A member is one name and value of an object.
type member struct {
	name  string
	value gjson.Result
}

// objectOf returns the members of v, which has none unless it is an object.
func objectOf(v gjson.Result) (o object) {
	if !v.IsObject() {
		return nil
	}
	for name, value := range v.ForEach {
		o = append(o, member{name.Str, value})
	}
	return o
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

// get returns a member's value, which does not exist if there is no such member.
func (o object) get(name string) gjson.Result {
	i := o.index(name)
	if i >= 0 {
		return o[i].value
	}
	return gjson.Result{}
}

// add appends a member with the given JSON, whose name must be new.
func (o *object) add(name, raw string) { *o = append(*o, member{name, gjson.Parse(raw)}) }

// set gives a member the given JSON, in its place if it has one.
func (o *object) set(name, raw string) {
	i := o.index(name)
	if i >= 0 {
		(*o)[i].value = gjson.Parse(raw)
	} else {
		o.add(name, raw)
	}
}

// take removes the named members, and returns them.
func (o *object) take(names ...string) (taken object) {
	for _, name := range names {
		i := o.index(name)
		if i >= 0 {
			taken = append(taken, (*o)[i])
			*o = slices.Delete(*o, i, i+1)
		}
	}
	return taken
}

// describe adds a paragraph to a schema's description.
func (o *object) describe(paragraph string) {
	o.set("description", quote(Paragraphs(o.get("description").Str, paragraph)))
}

// String returns the object as JSON.
func (o object) String() string {
	members := make([]string, len(o))
	for i, m := range o {
		members[i] = quote(m.name) + ":" + m.value.Raw
	}
	return "{" + strings.Join(members, ",") + "}"
}

// array returns the JSON array of the given pieces of JSON.
func array(items []string) string { return "[" + strings.Join(items, ",") + "]" }

func quote(s string) string {
	data, _ := json.Marshal(s) // A string always encodes.
	return string(data)
}
