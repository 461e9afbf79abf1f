package schema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
)

// A field is a struct field as encoding/json sees it.
type field struct {
	reflect.StructField
	key     string
	options []string

	// Of several fields with one key the lowest rank wins, and a tie drops them all.
	rank int
}

// jsonFields returns the fields of t that encoding/json decodes, in order.
func jsonFields(t reflect.Type) []field {
	all := appendFields(nil, []reflect.Type{t})
	var visible []field
	for i, f := range all {
		hides := func(g field) bool { return g.key == f.key && g.rank <= f.rank }
		if !slices.ContainsFunc(all[:i], hides) && !slices.ContainsFunc(all[i+1:], hides) {
			visible = append(visible, f)
		}
	}
	return visible
}

// appendFields adds the fields of the last of a chain of embedded structs.
func appendFields(all []field, chain []reflect.Type) []field {
	for f := range chain[len(chain)-1].Fields() {
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		t := f.Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		embedded := f.Anonymous && t.Kind() == reflect.Struct
		switch {
		case tag == "-" || !f.IsExported() && !embedded:
		case embedded && name == "":
			if !slices.Contains(chain, t) {
				all = appendFields(all, append(chain, t))
			}
		default:
			rank := 2 * len(chain)
			if name != "" {
				rank--
			}
			all = append(all, field{f, cmp.Or(name, f.Name), strings.Split(options, ","), rank})
		}
	}
	return all
}

// unexported reports a field of a struct that was surely meant for JSON, which
// cannot see it: it has a json tag, or the struct has nothing else.
func unexported(t reflect.Type) error {
	for f := range t.Fields() {
		tag, tagged := f.Tag.Lookup("json")
		if !f.IsExported() && !f.Anonymous && f.Name != "_" && tag != "-" && (tagged || !hasOwnFields(t)) {
			return fmt.Errorf(`field %s is unexported, so JSON would drop it: export it, or tag it json:"-"`, f.Name)
		}
	}
	return nil
}

// CheckEncoded returns an error if encoding a t would drop an unexported field
// that was surely meant to be seen. It looks into lists and maps, but not into
// fields, where such a struct may well be a mutex or a handle.
func CheckEncoded(t reflect.Type) error {
	for seen := map[reflect.Type]bool{}; !seen[t]; t = t.Elem() {
		seen[t] = true
		k := t.Kind()
		switch {
		case implements[json.Marshaler](t), implements[encoding.TextMarshaler](t):
			return nil
		case k == reflect.Struct:
			return unexported(t)
		case k != reflect.Pointer && k != reflect.Slice && k != reflect.Array && k != reflect.Map:
			return nil
		}
	}
	return nil
}

// keywords maps what a jsonschema tag may hold to the types it applies to,
// where that is not all of them.
var keywords = map[string]string{
	"required": "", "nullable": "", "title=": "", "description=": "", "type=": "",
	"oneof_required=": "", "anyof_required=": "", "oneof_type=": "", "anyof_type=": "",
	"default=": "", "example=": "",
	"enum=":    "string integer number",
	"pattern=": "string", "format=": "string", "minLength=": "string", "maxLength=": "string",
	"minimum=": "integer number", "maximum=": "integer number", "multipleOf=": "integer number",
	"exclusiveMinimum=": "integer number", "exclusiveMaximum=": "integer number",
	"minItems=": "array", "maxItems=": "array", "uniqueItems=": "array",
}

// schemaTag returns f's tag for the jsonschema package, given the schema s of
// its type. That package would silently drop a misspelled or misplaced
// keyword or value, and the rest of a description after a comma.
func (f field) schemaTag(s *jsonschema.Schema) (reflect.StructTag, error) {
	var parts []string
	typ, items := s.Type, ""
	if s.Items != nil {
		items = s.Items.Type
	}
	for part := range strings.SplitSeq(f.Tag.Get("jsonschema"), ",") {
		word := strings.SplitAfter(part, "=")[0]
		types, known := keywords[word]
		last := ""
		if len(parts) > 0 {
			last = parts[len(parts)-1]
		}
		prose := strings.HasPrefix(last, "description=") || strings.HasPrefix(last, "title=") || strings.HasPrefix(last, "pattern=")
		switch {
		case strings.HasSuffix(last, `\`) || prose && !known && !isKeywordLike(word):
			parts[len(parts)-1] = strings.TrimSuffix(last, `\`) + `\,` + part
		case part == "":
		case part == "nullable": // The deriver applies it. A second way to be null would fail a oneOf.
		case !known:
			return "", fmt.Errorf(`jsonschema tag: %q is not a keyword; write them as in "description=Some text,enum=a,enum=b"`, part)
		case types != "" && !slices.ContainsFunc(strings.Fields(types), func(t string) bool { return t == typ || t == items && t != "array" }):
			return "", fmt.Errorf("jsonschema tag: %q does not apply to %s", part, f.Type)
		case !validValue(word, part[len(word):], cmp.Or(items, typ)):
			return "", fmt.Errorf("jsonschema tag: %q has a value that the keyword cannot take", part)
		default:
			if word == "type=" {
				typ = part[len(word):]
			}
			parts = append(parts, part)
		}
	}
	// The jsonschema package obeys "inline", but encoding/json does not.
	options := slices.DeleteFunc(slices.Clone(f.options), func(o string) bool { return o == "inline" })

	// Of two equal keys in a tag, the first counts.
	return reflect.StructTag(fmt.Sprintf("json:%q jsonschema:%q %s", ","+strings.Join(options, ","), strings.Join(parts, ","), f.Tag)), nil
}

// validValue reports whether the jsonschema package can read a keyword's value.
func validValue(word, value, typ string) bool {
	var err error
	switch {
	case word == "uniqueItems=":
		return value == "true" // Any value would turn it on.
	case strings.HasSuffix(word, "Length=") || strings.HasSuffix(word, "Items="):
		_, err = strconv.ParseUint(value, 10, 64)
	case strings.Contains(keywords[word], "number") && typ != "string":
		_, err = strconv.ParseFloat(value, 64)
	}
	return err == nil
}

// isKeywordLike tells "minimun=" from the next words of a sentence.
func isKeywordLike(word string) bool {
	return strings.HasSuffix(word, "=") && strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz_") == "="
}
