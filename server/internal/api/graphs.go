package api

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file describes the graph of an assistant.

// namedGraph returns the graph of the assistant in a request's path, and its name.
func (s *server) namedGraph(r *http.Request) (*graph.Graph, string, error) {
	a, err := s.findServed(r.Context(), r.PathValue("assistant"))
	return s.threads.Graph(a.Graph), a.Graph, err
}

func (s *server) drawAssistant(w http.ResponseWriter, r *http.Request) error {
	g, _, err := s.namedGraph(r)
	if err != nil {
		return err
	}
	type node struct {
		ID   string            `json:"id"`
		Type string            `json:"type"`
		Data map[string]string `json:"data"`
	}
	type edge struct {
		Source      string `json:"source"`
		Target      string `json:"target"`
		Conditional bool   `json:"conditional"`
	}
	var drawing struct {
		Nodes []node `json:"nodes"`
		Edges []edge `json:"edges"`
	}
	for _, id := range slices.Concat([]string{graph.Start}, g.Nodes(), []string{graph.End}) {
		drawing.Nodes = append(drawing.Nodes, node{id, "runnable", map[string]string{"name": id}})
	}
	for _, e := range g.Edges() {
		drawing.Edges = append(drawing.Edges, edge{e.From, e.To, e.Kind == graph.EdgeChoice})
	}
	return web.WriteJSON(w, drawing)
}

// schemas are those of one graph. A graph declares no context, so the last two are null.
type schemas struct {
	Graph   string          `json:"graph_id"`
	Input   json.RawMessage `json:"input_schema"`
	Output  json.RawMessage `json:"output_schema"`
	State   json.RawMessage `json:"state_schema"`
	Config  json.RawMessage `json:"config_schema"`
	Context json.RawMessage `json:"context_schema"`
}

// messagesSchema is that of a conversation as clients get it.
const messagesSchema = `{"type":"array","items":{"type":"object","required":["type","content"],"properties":{
	"type":{"enum":["human","ai","system","tool"]},"id":{"type":"string"},"name":{"type":"string"},
	"content":{"type":["string","array"],"items":{"type":"object","required":["type"]}},
	"additional_kwargs":{"type":"object"},"response_metadata":{"type":"object"},"usage_metadata":{"type":"object"},
	"tool_calls":{"type":"array","items":{"type":"object","required":["name","args"],
		"properties":{"id":{"type":"string"},"name":{"type":"string"},"args":{"type":"object"}}}},
	"tool_call_id":{"type":"string"},"status":{"enum":["success","error"]}}}}`

func schemasOf(name string, g *graph.Graph) schemas {
	values, input := g.Schemas()
	if g.Declares(state.Messages) {
		values, input = withMessagesSchema(values), withMessagesSchema(input)
	}
	return schemas{Graph: name, Input: input, Output: values, State: values}
}

func withMessagesSchema(schema json.RawMessage) json.RawMessage {
	var fields wire.Object
	_ = json.Unmarshal(schema, &fields) // The graph has just encoded it.
	fields["properties"] = mergeObjects(fields["properties"], json.RawMessage(`{"messages":`+messagesSchema+`}`))
	schema, _ = json.Marshal(fields) // It was decoded from JSON.
	return schema
}

func (s *server) assistantSchemas(w http.ResponseWriter, r *http.Request) error {
	g, name, err := s.namedGraph(r)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, schemasOf(name, g))
}

// maxSubgraphs bounds a listing, which can grow with the power of its depth.
const maxSubgraphs = 1000

// listSubgraphs answers with the schemas of the graphs that nodes call, by their paths.
func (s *server) listSubgraphs(w http.ResponseWriter, r *http.Request) error {
	g, _, err := s.namedGraph(r)
	if err != nil {
		return err
	}
	recurse, err := queryBool(r, "recurse")
	if err != nil {
		return err
	}
	wanted := r.PathValue("namespace")
	found := map[string]schemas{}
	var visit func(path string, g *graph.Graph)
	visit = func(path string, g *graph.Graph) {
		for segment, child := range subgraphsOf(g) {
			below := joinNamespace(path, segment)
			selected := wanted == "" || below == wanted || strings.HasPrefix(below, wanted+":") || strings.HasPrefix(below, wanted+"|")
			if len(found) > maxSubgraphs {
				return
			}
			if selected {
				found[below] = schemasOf(child.Name(), child)
			}
			if selected && recurse || strings.HasPrefix(wanted, below+"|") {
				visit(below, child)
			}
		}
	}
	visit("", g)
	if len(found) > maxSubgraphs {
		return web.Invalid("there are over %d subgraphs: name a namespace, or leave out recurse", maxSubgraphs)
	}
	return web.WriteJSON(w, found)
}

// subgraphsOf returns the graphs that g's nodes call. Each is under its node's name, followed
// by a colon and its own if the node calls several, as an agent's tools do.
func subgraphsOf(g *graph.Graph) map[string]*graph.Graph {
	all := map[string]*graph.Graph{}
	for _, node := range g.Nodes() {
		called := g.Calls(node)
		for _, child := range called {
			segment := node
			if len(called) > 1 || node == toolsNode {
				segment += ":" + child.Name()
			}
			all[segment] = child
		}
	}
	return all
}
