package display

import (
	"bytes"
	"encoding/json"
)

// A field is a member of a JSON object.
type field struct {
	name  string
	value json.RawMessage
}

// text returns the field's value if that is a string.
func (f field) text() (text string, ok bool) {
	if f.value[0] != '"' {
		return "", false
	}
	err := json.Unmarshal(f.value, &text)
	return text, err == nil
}

type fields []field

// fieldsOf returns the members of an object in order. It keeps those of one
// name, since a tool might take either.
func fieldsOf(args []byte) (all fields, ok bool) {
	d := json.NewDecoder(bytes.NewReader(args))
	open, _ := d.Token()
	if open != json.Delim('{') || !json.Valid(args) {
		return nil, false
	}
	for d.More() {
		name, err := d.Token()
		if err != nil {
			return nil, false
		}
		var f field
		f.name, _ = name.(string)
		if err := d.Decode(&f.value); err != nil {
			return nil, false
		}
		all = append(all, f)
	}
	return all, true
}

// text returns the text of the field called name, if there is just one.
func (all fields) text(name string) (text string, ok bool) {
	n := 0
	for _, f := range all {
		if f.name == name {
			n++
			text, ok = f.text()
		}
	}
	return text, ok && n == 1
}
