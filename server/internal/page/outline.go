package page

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/state"
)

// A session says who is calling, and what they can start.
type session struct {
	Name   string     `json:"name"`
	Role   agent.Role `json:"role"`
	Graphs []string   `json:"graphs"`
}

func (s *server) showSession(w http.ResponseWriter, r *http.Request) error {
	p := threads.PrincipalOf(r.Context())
	return web.WriteJSON(w, session{Name: p.Name, Role: cmp.Or(p.Role, agent.RoleUser), Graphs: s.threads.GraphNames()})
}

// A description is what the page needs to draw a graph and to give it input.
type description struct {
	Name    string          `json:"name"`
	Chat    bool            `json:"chat"`  // Chat is set if it has a conversation.
	Input   json.RawMessage `json:"input"` // Input is the schema of the channels that take input.
	Signals []signal        `json:"signals"`

	// Outlines has the graph's own, and then one for each graph that it runs at any depth.
	Outlines []outline `json:"outlines"`
}

type signal struct {
	Name    string          `json:"name"`
	Schema  json.RawMessage `json:"schema"`
	Allowed bool            `json:"allowed"` // Allowed is set if the caller's role may send it.
}

type outline struct {
	Name  string `json:"name"`
	Nodes []node `json:"nodes"`
	Edges []edge `json:"edges"`
}

type node struct {
	Name  string `json:"name"`
	Calls []int  `json:"calls,omitempty"` // Calls has the indexes of the outlines of the graphs that it runs.
}

type edge struct {
	From string         `json:"from"`
	To   string         `json:"to"`
	Kind graph.EdgeKind `json:"kind"`
}

func (s *server) describeGraph(w http.ResponseWriter, r *http.Request) error {
	name := r.FormValue("name")
	g := s.threads.Graph(name)
	if g == nil {
		return web.Refuse(http.StatusNotFound, "this server has no graph %.64q", name)
	}
	d := description{Name: name, Chat: g.Declares(state.Messages), Signals: []signal{}, Outlines: outlinesOf(g)}
	_, d.Input = g.Schemas()
	schemas := g.Signals()
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		d.Signals = append(d.Signals, signal{name, schemas[name], s.threads.MaySignal(r.Context(), name)})
	}
	return web.WriteJSON(w, d)
}

// outlinesOf lists each graph once, however many nodes run it.
func outlinesOf(root *graph.Graph) []outline {
	graphs := []*graph.Graph{root}
	var outlines []outline
	for len(outlines) < len(graphs) {
		g := graphs[len(outlines)]
		o := outline{Name: g.Name(), Nodes: []node{}, Edges: []edge{}}
		for _, name := range g.Nodes() {
			n := node{Name: name}
			for _, callee := range g.Calls(name) {
				if !slices.Contains(graphs, callee) {
					graphs = append(graphs, callee)
				}
				n.Calls = append(n.Calls, slices.Index(graphs, callee))
			}
			o.Nodes = append(o.Nodes, n)
		}
		for _, e := range g.Edges() {
			o.Edges = append(o.Edges, edge(e))
		}
		outlines = append(outlines, o)
	}
	return outlines
}
