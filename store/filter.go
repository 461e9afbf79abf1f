package store

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"
)

// An Operator compares a field with an operand. Its text is LangGraph's.
type Operator string

// The operators. Numbers compare as numbers, so 1 equals 1.0, and strings by their
// bytes. A missing field is null. The four that order take a number or a string, and
// match only a field of the same kind. In and NotIn take a list.
const (
	Equal    Operator = "$eq"
	NotEqual Operator = "$ne"
	Above    Operator = "$gt"
	AtLeast  Operator = "$gte"
	Below    Operator = "$lt"
	AtMost   Operator = "$lte"
	In       Operator = "$in"
	NotIn    Operator = "$nin"
)

var operators = []Operator{Equal, NotEqual, Above, AtLeast, Below, AtMost, In, NotIn}

// A Condition is a test of one field of an item's value. See [Where].
type Condition struct {
	// Path has the JSON names that lead to the field. With none it is the whole value.
	Path []string

	Operator Operator
	Operand  json.RawMessage

	err error
}

// Where returns a condition on a field, given by its JSON name. Dots lead into
// objects, as in "address.city", and "" is the whole value.
func Where[V any](field string, op Operator, operand V) Condition {
	c := Condition{Operator: op}
	if field != "" {
		c.Path = strings.Split(field, ".")
	}
	c.Operand, c.err = encode(operand)
	return c
}

// A tree is decoded JSON, whose numbers are [json.Number].
type tree = any

func parseTree(data json.RawMessage) (t tree, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&t)
	return t, err
}

// A test is a checked condition.
type test struct {
	path     []string
	operator Operator
	operand  tree
}

// A filter is the tests that a value must all pass.
type filter []test

func newFilter(conditions []Condition) (filter, error) {
	if len(conditions) > maxConditions {
		return nil, overLimit("a search has %d conditions, and may have %d", len(conditions), maxConditions)
	}
	var f filter
	for _, c := range conditions {
		t, err := c.check()
		if err != nil {
			return nil, err
		}
		f = append(f, t)
	}
	return f, nil
}

func (c Condition) check() (test, error) {
	field := strings.Join(c.Path, ".")
	t := test{path: c.Path, operator: c.Operator}
	err := c.err
	if err == nil {
		t.operand, err = parseTree(c.Operand)
	}
	if err != nil {
		return t, invalid("the operand for %.64q is not JSON: %w", field, err)
	}
	switch c.Operator {
	case Equal, NotEqual:
	case In, NotIn:
		if _, isList := t.operand.([]tree); !isList {
			return t, invalid("%s for %.64q takes a list", c.Operator, field)
		}
	case Above, AtLeast, Below, AtMost:
		if _, ordered := compare(t.operand, t.operand); !ordered {
			return t, invalid("%s for %.64q takes a number or a string", c.Operator, field)
		}
	default:
		return t, invalid("unknown operator %.64q for %.64q: use one of %s", c.Operator, field, operators)
	}
	return t, nil
}

func (f filter) match(value tree) bool {
	return !slices.ContainsFunc(f, func(t test) bool { return !t.match(value) })
}

func (t test) match(value tree) bool {
	for _, name := range t.path {
		object, _ := value.(map[string]tree)
		value = object[name]
	}
	switch t.operator {
	case Equal, NotEqual:
		return equal(value, t.operand) == (t.operator == Equal)
	case In, NotIn:
		listed := slices.ContainsFunc(t.operand.([]tree), func(choice tree) bool { return equal(value, choice) })
		return listed == (t.operator == In)
	}
	order, ordered := compare(value, t.operand)
	switch {
	case !ordered:
		return false
	case order == 0:
		return t.operator == AtLeast || t.operator == AtMost
	case order > 0:
		return t.operator == AtLeast || t.operator == Above
	}
	return t.operator == AtMost || t.operator == Below
}

func equal(a, b tree) bool {
	switch a := a.(type) {
	case map[string]tree:
		b, ok := b.(map[string]tree)
		return ok && maps.EqualFunc(a, b, equal)
	case []tree:
		b, ok := b.([]tree)
		return ok && slices.EqualFunc(a, b, equal)
	}
	order, ordered := compare(a, b)
	return ordered && order == 0 || a == b
}

// compare orders two numbers or two strings.
func compare(a, b tree) (order int, ordered bool) {
	switch a := a.(type) {
	case string:
		b, ok := b.(string)
		return strings.Compare(a, b), ok
	case json.Number:
		b, _ := b.(json.Number)
		x, y := parseNumber(a), parseNumber(b)
		if x != nil && y != nil {
			return x.Cmp(y), true
		}
	}
	return 0, false
}

// parseNumber keeps far more digits than a float64, which would confuse large ids. It
// returns nil for no number, or for one whose exponent is out of range.
func parseNumber(n json.Number) *big.Float {
	const bits = 256
	f, _, _ := big.ParseFloat(string(n), 10, bits, big.ToNearestEven)
	return f
}
