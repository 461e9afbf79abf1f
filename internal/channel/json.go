package channel

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// MaxWrite is the most bytes of JSON that one stored value may take.
const MaxWrite = 64 << 20

// ErrLimit is wrapped by every error about a stated limit.
var ErrLimit = errors.New("limit exceeded")

// Encode returns v as JSON, within [MaxWrite].
func Encode(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	data := buf.Bytes()[:buf.Len()-1] // The encoder ends with a newline.
	if len(data) > MaxWrite {
		return nil, fmt.Errorf("%w: one write may be 64 MiB, and this is %d bytes; keep it in a file and store its path", ErrLimit, len(data))
	}
	return data, nil
}

// Decode decodes JSON and refuses unknown fields. Otherwise a field that the type
// has lost would be dropped silently, and a wholly different struct would load as zeros.
func Decode[T any](data []byte) (v T, err error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	err = dec.Decode(&v)
	return v, err
}

// Storable reports why JSON would silently change or lose a value of type t.
func Storable(t reflect.Type) error {
	return storable(t, t.String(), map[reflect.Type]bool{})
}

// storable checks t, which errors call path. Seen ends the walk of a recursive type.
func storable(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if seen[t] || marshalsItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return fmt.Errorf("%s is an interface, whose type JSON forgets: use a concrete type or json.RawMessage", path)
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("%s is a %s, which JSON cannot hold", path, t.Kind())
	case reflect.Pointer:
		return storable(t.Elem(), path, seen)
	case reflect.Map:
		if e := t.Elem(); needsAddress(e) {
			return fmt.Errorf("%s holds values of %s, whose marshaler JSON cannot call inside a map: use pointers", path, e)
		}
		fallthrough
	case reflect.Slice, reflect.Array:
		return storable(t.Elem(), "an element of "+path, seen)
	case reflect.Struct:
		if err := distinctKeys(t, path, map[string]string{}, map[reflect.Type]bool{}); err != nil {
			return err
		}
		for f := range t.Fields() {
			if f.Name == "_" || f.Tag.Get("json") == "-" {
				continue
			}
			promoted := f.Anonymous && f.Type.Kind() == reflect.Struct
			if !f.IsExported() && !promoted {
				return fmt.Errorf(`%s.%s is unexported, so JSON would drop it: export it, tag it json:"-", or give the type MarshalJSON and UnmarshalJSON`, path, f.Name)
			}
			if err := storable(f.Type, path+"."+f.Name, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// distinctKeys reports two fields of t, or of the structs that it embeds, that
// have one JSON name. Taken maps each name so far to its field, and open has
// the structs that are being walked.
func distinctKeys(t reflect.Type, path string, taken map[string]string, open map[reflect.Type]bool) error {
	open[t] = true
	defer delete(open, t)
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		inner := f.Type
		at := path + "." + f.Name
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		name, _, _ := strings.Cut(tag, ",")
		key := cmp.Or(name, f.Name)
		switch {
		case tag == "-" || f.Name == "_":
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct && !open[inner]:
			if err := distinctKeys(inner, at, taken, open); err != nil {
				return err
			}
		case taken[key] != "":
			return fmt.Errorf("%s and %s are both %q in JSON, which would drop one or both: give one another json tag", taken[key], at, key)
		default:
			taken[key] = at
		}
	}
	return nil
}

// needsAddress reports whether t, or a part of it, marshals itself only through
// a pointer.
func needsAddress(t reflect.Type) bool {
	switch {
	case marshalsItself(t):
		return !t.Implements(reflect.TypeFor[json.Marshaler]()) && !t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	case t.Kind() == reflect.Array:
		return needsAddress(t.Elem())
	case t.Kind() == reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("json") != "-" && needsAddress(f.Type) {
				return true
			}
		}
	}
	return false
}

// marshalsItself reports whether t has both methods for JSON, or both for text.
func marshalsItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) && p.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
