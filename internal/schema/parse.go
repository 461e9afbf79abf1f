package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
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
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, syntaxError(data)
	}
	if bad := checkText(gjson.ParseBytes(data), 0); bad != nil {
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

// checkText finds what is past a limit, and repeated keys. It needs the text
// because decoding keeps the last of two equal keys without a word.
func checkText(text gjson.Result, depth int) *violation {
	switch {
	case depth > maxDepth:
		return &violation{text: fmt.Sprintf("nested more than %d deep", maxDepth)}
	case text.Type == gjson.Number && isTooLong(text.Raw):
		return &violation{text: fmt.Sprintf("the number has more than %d digits", maxDigits)}
	case text.Type != gjson.JSON:
		return nil
	}
	var bad *violation
	seen := map[string]bool{}
	text.ForEach(func(key, member gjson.Result) bool {
		name := nameOf(key)
		if key.Type == gjson.String {
			if seen[name] {
				bad = &violation{text: fmt.Sprintf("property %s is given more than once", show(name))}
				return false
			}
			seen[name] = true
		}
		bad = checkText(member, depth+1)
		if bad != nil {
			bad = bad.under(name)
		}
		return bad == nil
	})
	return bad
}

// nameOf returns an array's index, or an object's key as encoding/json reads it.
func nameOf(key gjson.Result) string {
	if key.Type == gjson.Number {
		return strconv.Itoa(int(key.Num))
	}
	if !strings.Contains(key.Raw, `\`) && utf8.ValidString(key.Raw) {
		return key.Str
	}
	var name string
	_ = json.Unmarshal([]byte(key.Raw), &name) // The text is known to be valid.
	return name
}

func isTooLong(number string) bool {
	exponent := 0
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(number[i+1:]) // It saturates on overflow.
	}
	return len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits
}
