package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/invopop/jsonschema"
)

// ForProperties returns the schema of an object that may have properties of the given
// types. One whose type has no schema may be anything.
func ForProperties(types map[string]reflect.Type) json.RawMessage {
	d := deriver{names: map[reflect.Type]string{}}
	root := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties()}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		property := jsonschema.TrueSchema
		if _, err := cached(request{t: types[name]}); err == nil {
			property, _ = d.of(types[name]) // It has just been derived alone.
		}
		root.Properties.Set(name, property)
	}
	raw, _ := d.finish(root) // So have its definitions.
	return raw
}
