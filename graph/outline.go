package graph

import "github.com/deepgraph-go/deepgraph/graph/internal/program"

// An Edge is a way that a run may go from one node to another.
type Edge struct {
	From, To string
	Kind     EdgeKind
}

// EdgeKind says when an [Edge] is taken.
type EdgeKind string

// The kinds of edge.
const (
	EdgeAlways EdgeKind = "always" // from [Builder.Edge], or to End from a node with no way on
	EdgeJoin   EdgeKind = "join"   // once the other sources have finished too
	EdgeChoice EdgeKind = "choice" // if a route, a fanout or the node itself picks it
)

// Nodes returns the sorted names of the graph's nodes, without [Start] and [End].
func (g *Graph) Nodes() []string {
	names := make([]string, len(g.nodes))
	for i, n := range g.nodes {
		names[i] = n.name
	}
	return names
}

// Edges returns the edges that the graph declares, for drawing it.
func (g *Graph) Edges() (edges []Edge) {
	for _, n := range append([]*program.Node{g.program.Start}, g.program.Nodes...) {
		before := len(edges)
		add := func(kind EdgeKind, targets ...string) {
			for _, to := range targets {
				edges = append(edges, Edge{From: n.Name, To: to, Kind: kind})
			}
		}
		for _, to := range n.Edges {
			add(EdgeAlways, to.Name)
		}
		for _, a := range n.Arrivals {
			add(EdgeJoin, g.program.Joins[a.Join].To.Name)
		}
		for _, r := range n.Routes {
			add(EdgeChoice, r.Targets...)
		}
		add(EdgeChoice, n.Goto...)
		if n.Ends || len(edges) == before && len(n.Routes) == 0 {
			add(EdgeAlways, End)
		}
	}
	return edges
}
