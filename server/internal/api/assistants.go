package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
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

func (s *server) assistant(name string) assistant {
	return assistant{
		ID: assistantID(name), Graph: name, Name: name, Metadata: wire.Object{"created_by": wire.Quote("system")},
		Version: 1, CreatedAt: s.started, UpdatedAt: s.started,
	}
}

// graphName returns the name of the graph that has the given name or id.
func (s *server) graphName(assistant string) (string, error) {
	if slices.Contains(s.threads.GraphNames(), assistant) {
		return assistant, nil
	}
	for _, name := range s.threads.GraphNames() {
		if assistantID(name) == assistant {
			return name, nil
		}
	}
	return "", web.Refuse(http.StatusNotFound, "there is no assistant %.64q; there are %q", assistant, s.threads.GraphNames())
}

type assistantQuery struct {
	window
	Graph     string      `json:"graph_id"`
	Name      string      `json:"name"`
	Metadata  wire.Object `json:"metadata"`
	SortBy    string      `json:"sort_by"`
	SortOrder string      `json:"sort_order"`
}

func (s *server) findAssistants(w http.ResponseWriter, r *http.Request) (q assistantQuery, found []assistant, err error) {
	if err := web.ReadJSON(w, r, &q); err != nil {
		return q, nil, err
	}
	found = []assistant{}
	for _, name := range s.threads.GraphNames() {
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

func (s *server) searchAssistants(w http.ResponseWriter, r *http.Request) error {
	q, found, err := s.findAssistants(w, r)
	if err != nil {
		return err
	}
	found = found[min(q.Offset, len(found)):]
	if len(found) > q.Limit {
		found = found[:q.Limit]
		w.Header().Set("X-Pagination-Next", strconv.Itoa(q.Offset+q.Limit))
	}
	return web.WriteJSON(w, found)
}

func (s *server) countAssistants(w http.ResponseWriter, r *http.Request) error {
	_, found, err := s.findAssistants(w, r)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, len(found))
}

func (s *server) getAssistant(w http.ResponseWriter, r *http.Request) error {
	name, err := s.graphName(r.PathValue("assistant"))
	if err != nil {
		return err
	}
	return web.WriteJSON(w, s.assistant(name))
}

// assistantSchemas gives null for each, which clients take as unknown.
func (s *server) assistantSchemas(w http.ResponseWriter, r *http.Request) error {
	name, err := s.graphName(r.PathValue("assistant"))
	if err != nil {
		return err
	}
	return web.WriteJSON(w, wire.Object{
		"graph_id": wire.Quote(name), "input_schema": nil, "output_schema": nil,
		"state_schema": nil, "config_schema": nil, "context_schema": nil,
	})
}

func (s *server) drawAssistant(w http.ResponseWriter, r *http.Request) error {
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
	g := s.threads.Graph(name)
	for _, id := range slices.Concat([]string{graph.Start}, g.Nodes(), []string{graph.End}) {
		drawing.Nodes = append(drawing.Nodes, node{id, "runnable", map[string]string{"name": id}})
	}
	for _, e := range g.Edges() {
		drawing.Edges = append(drawing.Edges, edge{e.From, e.To, e.Kind == graph.EdgeChoice})
	}
	return web.WriteJSON(w, drawing)
}
