package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	maxDepth = 200
	// maxDigits bounds a number's length and its exponent. Validation is
	// exact, so 1e999999 would otherwise be written out in full.
	maxDigits = 1000
)

// parse decodes JSON for the validator, with its numbers as [json.Number].
func parse(data []byte) (any, error) {
	if !json.Valid(data) {
		return nil, syntaxError(data)
	}
	value, bad := valueOf(gjson.ParseBytes(data), 0)
	if bad != nil {
		return nil, errors.New(bad.String())
	}
	return value, nil
}

// syntaxError says what is wrong with data, and quotes the text before that point.
func syntaxError(data []byte) error {
	err := json.Unmarshal(data, new(json.RawMessage))
	if e, ok := errors.AsType[*json.SyntaxError](err); ok && e.Offset > 0 {
		before := strings.ToValidUTF8(string(data[max(0, e.Offset-30):e.Offset]), "")
		return fmt.Errorf("not valid JSON: %w, at the end of %#q", err, before)
	}
	return fmt.Errorf("not valid JSON: %w", err)
}

// valueOf converts valid JSON, unless it is past a limit or repeats a key.
// Package json would keep the last of two equal keys without a word.
func valueOf(text gjson.Result, depth int) (any, *violation) {
	switch {
	case depth > maxDepth:
		return nil, &violation{text: fmt.Sprintf("nested more than %d deep", maxDepth)}
	case text.IsObject():
		return objectOf(text, depth)
	case text.IsArray():
		return arrayOf(text, depth)
	case text.Type == gjson.String:
		return stringOf(text), nil
	case text.Type != gjson.Number:
		return text.Value(), nil
	case isTooLong(text.Raw):
		return nil, &violation{text: fmt.Sprintf("the number has more than %d digits", maxDigits)}
	}
	return json.Number(text.Raw), nil
}

func objectOf(text gjson.Result, depth int) (object, *violation) {
	members := object{}
	for key, member := range text.ForEach {
		name := stringOf(key)
		if _, repeated := members[name]; repeated {
			return nil, &violation{text: fmt.Sprintf("property %s is given more than once", show(name))}
		}
		value, bad := valueOf(member, depth+1)
		if bad != nil {
			return nil, bad.under(name)
		}
		members[name] = value
	}
	return members, nil
}

func arrayOf(text gjson.Result, depth int) ([]any, *violation) {
	items := []any{}
	for _, item := range text.ForEach {
		value, bad := valueOf(item, depth+1)
		if bad != nil {
			return nil, bad.under(strconv.Itoa(len(items)))
		}
		items = append(items, value)
	}
	return items, nil
}

// stringOf returns a string as package json reads it.
func stringOf(text gjson.Result) string {
	if !strings.Contains(text.Raw, `\`) && utf8.ValidString(text.Raw) {
		return text.Str
	}
	var s string
	_ = json.Unmarshal([]byte(text.Raw), &s) // The text is known to be valid.
	return s
}

func isTooLong(number string) bool {
	exponent := 0
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(number[i+1:]) // It saturates on overflow.
	}
	return len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits
}
