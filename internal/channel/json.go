package channel

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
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
	data := buf.Bytes()[:buf.Len()-1] // without the newline
	if len(data) > MaxWrite {
		return nil, fmt.Errorf("%w: one write may be 64 MiB, and this is %d bytes; keep it in a file and store its path", ErrLimit, len(data))
	}
	return data, nil
}

// Decode is strict, since a field that the type has lost would otherwise be
// dropped without a word, and a wholly different struct would load as zeros.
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

func marshalsItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) && p.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
