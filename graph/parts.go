package graph

import (
	"encoding/json"
	"slices"
)

// Signals returns the JSON Schema of the value of each signal that the graph, or one that
// it lists, declares. The keys are their present names.
func (g *Graph) Signals() map[string]json.RawMessage {
	all := map[string]json.RawMessage{}
	for _, s := range g.signals {
		all[s.name] = slices.Clone(s.schema)
	}
	return all
}

// Calls returns the graphs that a node runs: its subgraph, if it is one, and then its [NodeOptions.Calls].
func (g *Graph) Calls(node string) []*Graph {
	for i := range g.nodes {
		if g.nodes[i].name == node {
			return slices.Clone(g.nodes[i].Calls)
		}
	}
	return nil
}
