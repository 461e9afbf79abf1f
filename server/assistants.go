package server

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// An assistant is a graph, as clients list it.
type assistant struct {
	ID          string      `json:"assistant_id"`
	Graph       string      `json:"graph_id"`
	Name        string      `json:"name"`
	Description *string     `json:"description"`
	Config      struct{}    `json:"config"`
	Context     struct{}    `json:"context"`
	Metadata    wire.Object `json:"metadata"`
	Version     int         `json:"version"`
	CreatedAt   time.Time   `json:"created_at"`
	UpdatedAt   time.Time   `json:"updated_at"`
}

// With LangGraph's namespace, a graph keeps the id that clients knew it by there.
var idSpace = uuid.MustParse("6ba7b821-9dad-11d1-80b4-00c04fd430c8")

func assistantID(name string) string { return uuid.NewSHA1(idSpace, []byte(name)).String() }

func (s *Server) assistant(name string) assistant {
	return assistant{
		ID: assistantID(name), Graph: name, Name: name, Metadata: wire.Object{"created_by": wire.Quote("system")},
		Version: 1, CreatedAt: s.started, UpdatedAt: s.started,
	}
}

func (s *Server) graphNames() []string { return slices.Sorted(maps.Keys(s.graphs)) }

// graphName returns the name of the graph that has the given name or id.
func (s *Server) graphName(assistant string) (string, error) {
	if s.graphs[assistant] != nil {
		return assistant, nil
	}
	for name := range s.graphs {
		if assistantID(name) == assistant {
			return name, nil
		}
	}
	return "", refuse(http.StatusNotFound, "there is no assistant %.64q; there are %q", assistant, s.graphNames())
}

type assistantQuery struct {
	window
	Graph     string      `json:"graph_id"`
	Name      string      `json:"name"`
	Metadata  wire.Object `json:"metadata"`
	SortBy    string      `json:"sort_by"`
	SortOrder string      `json:"sort_order"`
}

func (s *Server) findAssistants(w http.ResponseWriter, r *http.Request) (q assistantQuery, found []assistant, err error) {
	if err := readJSON(w, r, &q); err != nil {
		return q, nil, err
	}
	found = []assistant{}
	for _, name := range s.graphNames() {
		a := s.assistant(name)
		if cmp.Or(q.Graph, name) == name && strings.Contains(strings.ToLower(name), strings.ToLower(q.Name)) && holds(a.Metadata, q.Metadata) {
			found = append(found, a)
		}
	}
	if q.SortBy == "assistant_id" {
		slices.SortFunc(found, func(a, b assistant) int { return cmp.Compare(a.ID, b.ID) })
	}
	if q.SortOrder == "desc" {
		slices.Reverse(found)
	}
	err = q.check()
	return q, found, err
}

func (s *Server) searchAssistants(w http.ResponseWriter, r *http.Request) error {
	q, found, err := s.findAssistants(w, r)
	if err != nil {
		return err
	}
	if found = found[min(q.Offset, len(found)):]; len(found) > q.Limit {
		found = found[:q.Limit]
		w.Header().Set("X-Pagination-Next", strconv.Itoa(q.Offset+q.Limit))
	}
	return writeJSON(w, found)
}

func (s *Server) countAssistants(w http.ResponseWriter, r *http.Request) error {
	_, found, err := s.findAssistants(w, r)
	if err != nil {
		return err
	}
	return writeJSON(w, len(found))
}

func (s *Server) getAssistant(w http.ResponseWriter, r *http.Request) error {
	name, err := s.graphName(r.PathValue("assistant"))
	if err != nil {
		return err
	}
	return writeJSON(w, s.assistant(name))
}

// assistantSchemas gives null for each, which clients take as unknown.
func (s *Server) assistantSchemas(w http.ResponseWriter, r *http.Request) error {
	name, err := s.graphName(r.PathValue("assistant"))
	if err != nil {
		return err
	}
	return writeJSON(w, wire.Object{
		"graph_id": wire.Quote(name), "input_schema": nil, "output_schema": nil,
		"state_schema": nil, "config_schema": nil, "context_schema": nil,
	})
}

func (s *Server) drawAssistant(w http.ResponseWriter, r *http.Request) error {
	name, err := s.graphName(r.PathValue("assistant"))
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
	g := s.graphs[name]
	for _, id := range slices.Concat([]string{graph.Start}, g.Nodes(), []string{graph.End}) {
		drawing.Nodes = append(drawing.Nodes, node{id, "runnable", map[string]string{"name": id}})
	}
	for _, e := range g.Edges() {
		drawing.Edges = append(drawing.Edges, edge{e.From, e.To, e.Kind == graph.EdgeChoice})
	}
	return writeJSON(w, drawing)
}
