package graph

import (
	"encoding/json"
	"reflect"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/schema"
)

// Schemas returns two JSON Schemas of objects with a property for each channel: that of
// what [Values.JSON] gives, and that of what [Graph.DecodeUpdate] takes. A channel whose
// type has no schema may hold anything.
func (g *Graph) Schemas() (values, input json.RawMessage) {
	listed, writable := map[string]reflect.Type{}, map[string]reflect.Type{}
	for _, def := range g.program.Schema.Defs {
		t := def.Type
		switch def.Kind {
		case channel.List, channel.Messages:
			t = reflect.SliceOf(t)
		case channel.Map:
			t = reflect.MapOf(reflect.TypeFor[string](), t)
		}
		if def.Access.Listed() {
			listed[def.Name] = t
		}
		if def.Access.Writable() {
			writable[def.Name] = t
		}
	}
	return schema.ForProperties(listed), schema.ForProperties(writable)
}
