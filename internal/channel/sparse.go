package channel

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
)

// EncodeSparse returns v as JSON for comparing, with sorted keys and without the
// fields of structs that are zero. Adding a field to a type thus changes nothing
// until the field is set. The zero entries of maps and lists are kept.
func EncodeSparse(v any) ([]byte, error) {
	return json.Marshal(sparse(reflect.ValueOf(v)))
}

// sparse returns v with a map in place of each struct.
func sparse(v reflect.Value) any {
	if !v.IsValid() {
		return nil
	}
	if marshalsItself(v.Type()) && v.CanInterface() {
		pointer := reflect.New(v.Type()) // The marshaler may need an address.
		pointer.Elem().Set(v)
		return pointer.Interface()
	}
	switch v.Kind() {
	case reflect.Pointer:
		return sparse(v.Elem())
	case reflect.Struct:
		return sparseStruct(v)
	case reflect.Map:
		return sparseMap(v)
	case reflect.Slice, reflect.Array:
		return sparseList(v)
	}
	return v.Interface()
}

func sparseStruct(v reflect.Value) map[string]any {
	fields := map[string]any{}
	for f, value := range v.Fields() {
		promoted := f.Anonymous && f.Type.Kind() == reflect.Struct
		if value.IsZero() || !f.IsExported() && !promoted {
			continue
		}
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		fields[cmp.Or(name, f.Name)] = sparse(value)
	}
	return fields
}

func sparseMap(v reflect.Value) any {
	if v.IsNil() {
		return nil
	}
	entries := reflect.MakeMap(reflect.MapOf(v.Type().Key(), reflect.TypeFor[any]()))
	for key, value := range v.Seq2() {
		entry := sparse(value)
		entries.SetMapIndex(key, reflect.ValueOf(&entry).Elem())
	}
	return entries.Interface()
}

func sparseList(v reflect.Value) any {
	if v.Kind() == reflect.Slice && v.IsNil() || v.Type().Elem().Kind() == reflect.Uint8 {
		return v.Interface()
	}
	items := make([]any, v.Len())
	for i := range items {
		items[i] = sparse(v.Index(i))
	}
	return items
}
