package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/text"
)

// Decode validates data and unmarshals it. It differs from encoding/json where
// that would change what the writer meant:
//
//   - 3.0 and 1e3 are integers.
//   - In an any, an integer too long for a float64 is a [json.Number].
//
// It applies no default, because a value must hold only what a reviewer of data saw.
func Decode[T any](s *Schema, data []byte) (T, error) {
	var zero T
	value, err := s.parseValid(data)
	if err != nil {
		return zero, err
	}
	exact := hasLongInteger(value)
	v, err := unmarshal[T](data, exact)
	if err != nil {
		v, err = unmarshal[T](marshal(withPlainIntegers(value)), exact)
	}
	if err != nil {
		return zero, Explain(err)
	}
	return v, nil
}

// Explain says briefly why a value that met its schema could not be unmarshalled.
func Explain(err error) error {
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The schema accepted the value, so this is mostly an overflow.
		err = fmt.Errorf("%s does not fit in %s", text.Truncate(e.Value, maxQuote), e.Type.Kind())
		if e.Field != "" {
			err = fmt.Errorf("in %s: %w", e.Field, err)
		}
	}
	return errors.New(text.Truncate(err.Error(), maxLine))
}

// unmarshal decodes data. With exact, long integers in an any are not rounded.
func unmarshal[T any](data []byte, exact bool) (T, error) {
	var v T
	if !exact {
		err := json.Unmarshal(data, &v)
		return v, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil {
		return v, err
	}
	restoreFloats(reflect.ValueOf(&v).Elem())
	return v, nil
}

// withPlainIntegers returns a copy of value with 3.0 written as 3, and 1e3 as 1000.
func withPlainIntegers(value any) any {
	switch value := value.(type) {
	case json.Number:
		r, ok := new(big.Rat).SetString(string(value))
		if ok && r.IsInt() {
			return json.Number(r.Num().String())
		}
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withPlainIntegers(item)
		}
		return items
	case object:
		members := make(object, len(value))
		for name, member := range value {
			members[name] = withPlainIntegers(member)
		}
		return members
	}
	return value
}

// hasLongInteger reports whether value holds an integer beyond ±2^53, past which
// a float64 no longer tells neighbours apart.
func hasLongInteger(value any) bool {
	switch value := value.(type) {
	case json.Number:
		if strings.ContainsAny(string(value), ".eE") {
			return false
		}
		n, _ := strconv.ParseInt(string(value), 10, 64) // It saturates on overflow.
		return n > 1<<53 || n < -1<<53
	case []any:
		for _, item := range value {
			if hasLongInteger(item) {
				return true
			}
		}
	case object:
		for _, member := range value {
			if hasLongInteger(member) {
				return true
			}
		}
	}
	return false
}

// restoreFloats turns each [json.Number] that an any in v holds into the usual
// float64, unless it is a long integer.
func restoreFloats(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		if !v.CanSet() {
			return
		}
		number, ok := v.Interface().(json.Number)
		if !ok {
			restoreFloats(v.Elem())
			return
		}
		f, err := number.Float64()
		if err == nil && !hasLongInteger(number) {
			v.Set(reflect.ValueOf(f))
		}
	case reflect.Pointer:
		restoreFloats(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			restoreFloats(v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				restoreFloats(value)
			}
		}
	case reflect.Map:
		if !v.CanInterface() {
			return
		}
		for key, member := range v.Seq2() {
			settable := reflect.New(member.Type()).Elem()
			settable.Set(member)
			restoreFloats(settable)
			v.SetMapIndex(key, settable)
		}
	}
}
