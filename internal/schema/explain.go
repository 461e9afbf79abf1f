package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/deepgraph-go/deepgraph/internal/text"
)

// Bounds, in bytes, on what an error adds to a model's context.
const (
	maxQuote  = 100  // It bounds a value or a path.
	maxLine   = 1000 // It bounds one violation.
	maxReport = 4000 // It bounds all violations together.
)

// A violation is one thing wrong at one place.
type violation struct {
	path []string
	text string
}

// under puts key at the start of the path, and returns v.
func (v *violation) under(key string) *violation {
	v.path = slices.Insert(v.path, 0, key)
	return v
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (v violation) String() string {
	if len(v.path) == 0 {
		return text.Truncate(v.text, maxLine)
	}
	var b strings.Builder
	for _, key := range v.path {
		quoted := strconv.Quote(pointerEscaper.Replace(key)) // Keys may hold control characters.
		b.WriteString("/" + quoted[1:len(quoted)-1])
	}
	return "at " + text.Truncate(b.String(), maxQuote) + ": " + text.Truncate(v.text, maxLine)
}

// explain rewrites the validator's tree of errors as one line per violation.
func explain(err error) error {
	e, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	all := violations(e)
	var lines []string
	size := 0
	for i, v := range all {
		line := v.String()
		size += len(line) + 1
		if size > maxReport {
			lines = append(lines, fmt.Sprintf("and %d more", len(all)-i))
			break
		}
		lines = append(lines, line)
	}
	return errors.New(strings.Join(lines, "\n"))
}

// violations returns the leaves of e in order of path. The validator finds
// them in map order.
func violations(e *jsonschema.ValidationError) []violation {
	all := collect(nil, e, nil)
	slices.SortFunc(all, compare)
	return slices.CompactFunc(all, func(a, b violation) bool { return compare(a, b) == 0 })
}

// compare orders violations by path, with item 2 before item 10, and then by text.
func compare(a, b violation) int {
	return cmp.Or(slices.CompareFunc(a.path, b.path, func(a, b string) int {
		i, _ := strconv.Atoi(a)
		j, _ := strconv.Atoi(b)
		return cmp.Or(cmp.Compare(i, j), cmp.Compare(a, b))
	}), cmp.Compare(a.text, b.text))
}

// collect appends the leaves of e to all. outer is the location of e's parent.
func collect(all []violation, e *jsonschema.ValidationError, outer []string) []violation {
	at := e.InstanceLocation
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, c := range e.Causes {
			all = collect(all, c, at)
		}
	case *kind.AnyOf, *kind.OneOf:
		all = append(all, alternatives(e)...)
	case *kind.Required:
		for _, name := range k.Missing {
			all = append(all, violation{at, "missing required property " + show(name)})
		}
	case *kind.AdditionalProperties:
		for _, name := range k.Properties {
			all = append(all, violation{at, "unknown property " + show(name)})
		}
	case *kind.PropertyNames:
		// The validator goes on to overwrite this kind's location.
		all = append(all, violation{outer, "property name " + show(k.Property) + " is not allowed: " + join(violations(e.Causes[0]))})
	default:
		all = append(all, violation{at, describe(k)})
	}
	return all
}

// alternatives explains a failed anyOf or oneOf. If the value has the type of
// just one alternative, that is the one that was meant.
func alternatives(e *jsonschema.ValidationError) []violation {
	at := e.InstanceLocation
	if len(e.Causes) == 0 {
		return []violation{{at, "matches more than one alternative, want exactly one"}}
	}
	var near [][]violation
	var types kind.Type
	for _, c := range e.Causes {
		c = throughReferences(c)
		if k, ok := c.ErrorKind.(*kind.Type); ok && len(c.InstanceLocation) == len(at) {
			types = kind.Type{Got: k.Got, Want: append(types.Want, k.Want...)}
		} else {
			near = append(near, violations(c))
		}
	}
	switch len(near) {
	case 0:
		return []violation{{at, describe(&types)}}
	case 1:
		return near[0]
	}
	text := "matches no alternative:"
	for i, vs := range near {
		text += fmt.Sprintf(" (%d) %s", i+1, join(vs))
	}
	return []violation{{at, text}}
}

// throughReferences returns the one error behind a chain of $ref, or else e.
func throughReferences(e *jsonschema.ValidationError) *jsonschema.ValidationError {
	if _, ok := e.ErrorKind.(*kind.Reference); ok && len(e.Causes) == 1 {
		return throughReferences(e.Causes[0])
	}
	return e
}

func join(vs []violation) string {
	lines := make([]string, len(vs))
	for i, v := range vs {
		lines[i] = v.String()
	}
	return strings.Join(lines, "; ")
}

// describe words the kinds whose own message is unclear, rounds a number or
// quotes a value of any length.
func describe(k jsonschema.ErrorKind) string {
	bound := func(got *big.Rat, relation string, want *big.Rat) string {
		return fmt.Sprintf("got %s, want %s %s", decimal(got), relation, decimal(want))
	}
	switch k := k.(type) {
	case *kind.Enum:
		want := make([]string, len(k.Want))
		for i, v := range k.Want {
			want[i] = show(v)
		}
		return fmt.Sprintf("got %s, want one of %s", show(k.Got), strings.Join(want, ", "))
	case *kind.Const:
		return fmt.Sprintf("got %s, want %s", show(k.Got), show(k.Want))
	case *kind.Pattern:
		return fmt.Sprintf("got %s, want a match of %#q", show(k.Got), k.Want)
	case *kind.Format:
		if k.Want == "date-time" {
			return fmt.Sprintf(`got %s, want a date-time such as "2006-01-02T15:04:05Z"`, show(k.Got))
		}
		return fmt.Sprintf("got %s, want a valid %s: %s", show(k.Got), k.Want, text.Truncate(k.Err.Error(), maxQuote))
	case *kind.Minimum:
		return bound(k.Got, "at least", k.Want)
	case *kind.Maximum:
		return bound(k.Got, "at most", k.Want)
	case *kind.ExclusiveMinimum:
		return bound(k.Got, "more than", k.Want)
	case *kind.ExclusiveMaximum:
		return bound(k.Got, "less than", k.Want)
	case *kind.MultipleOf:
		return bound(k.Got, "a multiple of", k.Want)
	case *kind.MinLength:
		return fmt.Sprintf("got %d characters, want at least %d", k.Got, k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("got %d characters, want at most %d", k.Got, k.Want)
	case *kind.MinItems:
		return fmt.Sprintf("got %d items, want at least %d", k.Got, k.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("got %d items, want at most %d", k.Got, k.Want)
	case *kind.FalseSchema:
		return "no value is allowed here"
	case *kind.Not:
		return "this value is ruled out"
	case *kind.RefCycle:
		return "the schema refers to itself without end"
	}
	return k.LocalizedString(message.NewPrinter(language.English))
}

func decimal(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return text.Truncate(r.FloatString(places), maxQuote)
}

// show returns a parsed value as short JSON.
func show(v any) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // It came from JSON.
	return text.Truncate(strings.TrimSuffix(b.String(), "\n"), maxQuote)
}
