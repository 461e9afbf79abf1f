package graph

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
	for _, n := range append([]*node{g.start}, g.nodes...) {
		before := len(edges)
		add := func(kind EdgeKind, targets ...string) {
			for _, to := range targets {
				edges = append(edges, Edge{n.name, to, kind})
			}
		}
		for _, to := range n.edges {
			add(EdgeAlways, to.name)
		}
		for _, a := range n.arrivals {
			add(EdgeJoin, g.joins[a.join].to.name)
		}
		for _, r := range n.routes {
			add(EdgeChoice, r.targets...)
		}
		add(EdgeChoice, n.Goto...)
		if n.ends || len(edges) == before && len(n.routes) == 0 {
			add(EdgeAlways, End)
		}
	}
	return edges
}
