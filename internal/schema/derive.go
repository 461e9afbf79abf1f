package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/invopop/jsonschema"
)

// For returns the schema of the JSON that decodes into T. Pointers, slices and
// maps may be null, so what a Go value encodes to is accepted too.
//
// Fields without omitempty or omitzero are required, and unknown properties
// are refused. Only recursive types go in $defs. The result is shared, and
// the caller must not change it.
func For[T any]() (json.RawMessage, error) {
	s, err := cached(request{t: reflect.TypeFor[T]()})
	if err != nil {
		return nil, err
	}
	return s.raw, nil
}

// ForModel is like [For], for JSON that a model writes. Only pointers inside
// T may be null, because lists of types confuse some models and servers.
func ForModel[T any]() (*Schema, error) {
	return cached(request{t: reflect.TypeFor[T](), forModel: true})
}

// A request names one derived schema.
type request struct {
	t        reflect.Type
	forModel bool
}

// cache maps each request to its *Schema.
var cache sync.Map

func cached(r request) (*Schema, error) {
	if s, ok := cache.Load(r); ok {
		return s.(*Schema), nil
	}
	s, err := derive(r)
	if err != nil {
		return nil, fmt.Errorf("type %s: %w", r.t, err)
	}
	cache.Store(r, s)
	return s, nil
}

func derive(r request) (*Schema, error) {
	d := deriver{forModel: r.forModel, names: map[reflect.Type]string{}}
	t := r.t
	if r.forModel && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	// The root is spelled out even if it recurs: providers look for its type.
	root, err := d.expand(t)
	if err != nil {
		return nil, err
	}
	raw, err := d.finish(root)
	if err != nil {
		return nil, err
	}
	return Compile(raw)
}

// finish returns a root with the definitions and nulls that the walk has found.
func (d *deriver) finish(root *jsonschema.Schema) (_ json.RawMessage, err error) {
	root.Definitions = jsonschema.Definitions{}
	for _, t := range d.recursive {
		root.Definitions[d.names[t]], err = d.expand(t)
		if err != nil {
			return nil, err
		}
	}
	for _, s := range d.nullable {
		allowNull(s)
	}
	return json.Marshal(root)
}

// A deriver walks a type by the rules of encoding/json. The jsonschema package
// reads the tags, but its own walk cannot inline around a recursive type, and
// is wrong about null, hidden fields and types that decode themselves.
type deriver struct {
	forModel bool

	// open holds the types that are being expanded, outermost first.
	open []reflect.Type

	// recursive lists the types that contain themselves, in the order found,
	// and names gives their keys in $defs.
	recursive []reflect.Type
	names     map[reflect.Type]string

	// nullable lists the schemas that must accept null. They are changed last,
	// because a tag applies only to a schema of one type.
	nullable []*jsonschema.Schema
}

// of returns a new schema for t, which is a reference if t contains itself.
func (d *deriver) of(t reflect.Type) (*jsonschema.Schema, error) {
	if d.names[t] == "" && t.Name() != "" && slices.Contains(d.open, t) {
		d.define(t)
	}
	if d.names[t] == "" {
		s, err := d.expand(t)
		if d.names[t] == "" || err != nil {
			return s, err
		}
	}
	return &jsonschema.Schema{Ref: "#/$defs/" + d.names[t]}, nil
}

// define gives a recursive type its key in $defs.
func (d *deriver) define(t reflect.Type) {
	name, _, _ := strings.Cut(t.Name(), "[") // Type arguments hold import paths.
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		name = "Type"
	}
	for slices.ContainsFunc(d.recursive, func(u reflect.Type) bool { return d.names[u] == name }) {
		name += "_"
	}
	d.names[t] = name
	d.recursive = append(d.recursive, t)
}

// expand spells out the schema of t, even if t has a definition.
func (d *deriver) expand(t reflect.Type) (*jsonschema.Schema, error) {
	d.open = append(d.open, t)
	defer func() { d.open = d.open[:len(d.open)-1] }()

	s, err := d.shape(t)
	if err != nil {
		return nil, err
	}
	isCollection := t.Kind() == reflect.Slice || t.Kind() == reflect.Map
	if t.Kind() == reflect.Pointer || isCollection && !d.forModel {
		d.nullable = append(d.nullable, s)
	}
	return s, nil
}

// shape returns the schema of the values of t other than null.
func (d *deriver) shape(t reflect.Type) (*jsonschema.Schema, error) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}, nil
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}, nil
	case implements[json.Unmarshaler](t):
		// A struct with fields of its own mostly does this to set defaults.
		if !hasOwnFields(t) {
			return anything(), nil
		}
	case implements[encoding.TextUnmarshaler](t):
		return &jsonschema.Schema{Type: "string"}, nil
	}

	switch t.Kind() {
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}, nil
	case reflect.String:
		return &jsonschema.Schema{Type: "string"}, nil
	case reflect.Float32, reflect.Float64:
		return &jsonschema.Schema{Type: "number"}, nil
	case reflect.Int, reflect.Int64:
		return &jsonschema.Schema{Type: "integer"}, nil
	case reflect.Uint, reflect.Uint64:
		return &jsonschema.Schema{Type: "integer", Minimum: "0"}, nil
	case reflect.Int8, reflect.Int16, reflect.Int32:
		return between(-1<<(t.Bits()-1), 1<<(t.Bits()-1)-1), nil
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		return between(0, 1<<t.Bits()-1), nil
	case reflect.Pointer:
		return d.of(t.Elem())
	case reflect.Slice, reflect.Array:
		return d.list(t)
	case reflect.Map:
		return d.dictionary(t)
	case reflect.Struct:
		return d.object(t)
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return anything(), nil
		}
	}
	return nil, fmt.Errorf("JSON cannot be decoded into %s", t)
}

func (d *deriver) list(t reflect.Type) (*jsonschema.Schema, error) {
	items, err := d.of(t.Elem())
	if err != nil {
		return nil, err
	}
	if t.Kind() == reflect.Array {
		n := uint64(t.Len())
		return &jsonschema.Schema{Type: "array", Items: items, MinItems: &n, MaxItems: &n}, nil
	}
	if t.Elem().Kind() == reflect.Uint8 && items.Type == "integer" {
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}, nil
	}
	return &jsonschema.Schema{Type: "array", Items: items}, nil
}

func (d *deriver) dictionary(t reflect.Type) (*jsonschema.Schema, error) {
	values, err := d.of(t.Elem())
	if err != nil {
		return nil, err
	}
	key := reflect.Zero(t.Key())
	switch {
	case key.Kind() == reflect.String || implements[encoding.TextUnmarshaler](t.Key()):
		return &jsonschema.Schema{Type: "object", AdditionalProperties: values}, nil
	case key.CanInt() || key.CanUint():
		// One spelling for each number, or "1" and "01" would be a repeated key.
		return &jsonschema.Schema{
			Type:                 "object",
			PatternProperties:    map[string]*jsonschema.Schema{"^(0|-?[1-9][0-9]*)$": values},
			AdditionalProperties: jsonschema.FalseSchema,
		}, nil
	}
	return nil, fmt.Errorf("JSON cannot be decoded into %s: its keys must be strings or integers", t)
}

func (d *deriver) object(t reflect.Type) (*jsonschema.Schema, error) {
	if err := unexported(t); err != nil {
		return nil, err
	}
	var fields []reflect.StructField
	var shapes []*jsonschema.Schema
	for _, f := range jsonFields(t) {
		if f.Tag.Get("jsonschema") == "-" {
			continue
		}
		s, err := d.of(f.Type)
		if err != nil {
			return nil, fmt.Errorf(`field %s: %w`, f.Name, err)
		}
		tag, err := f.schemaTag(s)
		if err != nil {
			return nil, fmt.Errorf(`field %s: %w`, f.Name, err)
		}
		if slices.Contains(strings.Split(f.Tag.Get("jsonschema"), ","), "nullable") {
			d.nullable = append(d.nullable, s)
		}
		fields = append(fields, reflect.StructField{Name: f.key, Tag: tag, Type: reflect.TypeFor[int]()})
		shapes = append(shapes, s)
	}

	// Reflect an empty struct with these fields added, giving each its shape.
	r := jsonschema.Reflector{
		Anonymous:        true,
		DoNotReference:   true,
		AdditionalFields: func(reflect.Type) []reflect.StructField { return fields },
		Mapper: func(t reflect.Type) (s *jsonschema.Schema) {
			if t.Kind() != reflect.Struct {
				s, shapes = shapes[0], shapes[1:]
			}
			return s
		},
	}
	s := r.Reflect(struct{}{})
	s.Version = ""
	return s, nil
}

// allowNull makes s accept null, unless it asks for at least one item.
func allowNull(s *jsonschema.Schema) {
	switch {
	case s.Ref != "":
		s.AnyOf, s.Ref = []*jsonschema.Schema{{Ref: s.Ref}, {Type: "null"}}, ""
	case s.Type != "" && (s.MinItems == nil || *s.MinItems == 0 || s.MinItems == s.MaxItems): // A Go array has both bounds.
		if s.Extras == nil {
			s.Extras = map[string]any{}
		}
		s.Extras["type"], s.Type = []string{s.Type, "null"}, ""
		if s.Enum != nil {
			s.Enum = append(s.Enum, nil)
		}
	}
}

// anything is written as {}. Not every provider takes true for a schema.
func anything() *jsonschema.Schema { return &jsonschema.Schema{Extras: map[string]any{}} }

func between(lo, hi int64) *jsonschema.Schema {
	return &jsonschema.Schema{
		Type:    "integer",
		Minimum: json.Number(strconv.FormatInt(lo, 10)),
		Maximum: json.Number(strconv.FormatInt(hi, 10)),
	}
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func hasOwnFields(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && len(jsonFields(t)) > 0
}
