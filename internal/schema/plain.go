package schema

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A plain is a schema that uses only the commonest keywords. It recognises
// valid text without building its value, at a fraction of the validator's
// cost. It never refuses: whatever it is unsure of goes to the validator.
type plain struct {
	typ      string
	enum     []any
	min, max int64
	items    *plain

	names    []string
	props    []*plain
	required uint64 // a bit for each of names
}

// newPlain returns nil, which accepts nothing, for any other schema.
func newPlain(schema any) *plain {
	obj, _ := schema.(map[string]any)
	p := &plain{min: math.MinInt64, max: math.MaxInt64}
	p.typ, _ = obj["type"].(string)
	for keyword, v := range obj {
		ok := true
		switch keyword {
		case "type", "title", "description", "default", "examples":
		case "additionalProperties": // accepts passes no undeclared property
		case "required": // below, once the names are known
		case "properties":
			props, _ := v.(map[string]any)
			for name, s := range props {
				p.names, p.props = append(p.names, name), append(p.props, newPlain(s))
			}
			ok = len(props) <= 64
		case "items":
			p.items = newPlain(v)
		case "enum":
			p.enum, ok = v.([]any)
			ok = ok && p.typ == "string"
		case "minimum":
			p.min, ok = integer(v)
		case "maximum":
			p.max, ok = integer(v)
		default:
			ok = false
		}
		if !ok {
			return nil
		}
	}
	required, _ := obj["required"].([]any)
	for _, want := range required {
		i := slices.IndexFunc(p.names, func(name string) bool { return name == want })
		if i < 0 {
			return nil
		}
		p.required |= 1 << i
	}
	return p
}

func integer(v any) (int64, bool) {
	n, _ := v.(json.Number)
	i, err := n.Int64()
	return i, err == nil
}

// accepts reads the next value from in, and reports whether it is surely valid.
func (p *plain) accepts(in *parser) bool {
	if p == nil {
		return false
	}
	switch in.peek() {
	case '{':
		var seen uint64
		for in.pos++; in.peek() != '}'; {
			i := slices.Index(p.names, in.string())
			if i < 0 || seen&(1<<i) != 0 || !p.props[i].accepts(in) {
				return false
			}
			seen |= 1 << i
		}
		in.pos++
		return p.typ == "object" && seen&p.required == p.required
	case '[':
		for in.pos++; in.peek() != ']'; {
			if !p.items.accepts(in) {
				return false
			}
		}
		in.pos++
		return p.typ == "array"
	case '"':
		if p.enum == nil {
			in.quoted()
			return p.typ == "string"
		}
		s := in.string()
		return slices.ContainsFunc(p.enum, func(v any) bool { return v == s })
	}
	word := in.word()
	switch p.typ {
	case "boolean":
		return word == "true" || word == "false"
	case "integer", "number":
		whole, fraction, _ := strings.Cut(word, ".")
		n, err := strconv.ParseInt(whole, 10, 64)
		if err != nil || fraction == "" {
			return err == nil && p.min <= n && n <= p.max
		}
		// Whatever the fraction, the number lies between n-1 and n+1. An
		// exponent or a long tail is the validator's business.
		return p.typ == "number" && p.min < n && n < p.max && len(word) < 40 && !strings.ContainsAny(fraction, "eE")
	}
	return false
}
