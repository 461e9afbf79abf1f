package page

import (
	"encoding/json"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/state"
)

// decodeUpdate is [graph.Graph.DecodeUpdate] with errors for a person. The graph's speak
// of Go's types, and a schema's say where in the value the mistake is.
func decodeUpdate(g *graph.Graph, name string, value json.RawMessage) (state.Update, error) {
	update, refused := g.DecodeUpdate(name, value)
	if refused == nil {
		return update, nil
	}
	_, input := g.Schemas()
	shape, err := schema.Compile(input)
	if err != nil {
		return nil, err
	}
	alone, err := json.Marshal(map[string]json.RawMessage{name: value})
	if err != nil {
		return nil, err
	}
	_, err = schema.Decode[json.RawMessage](shape, alone)
	if err != nil {
		return nil, web.Invalid("%w", err)
	}
	return nil, web.Invalid("%w", refused)
}
