package api

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

type assistantQuery struct {
	window
	Graph     string      `json:"graph_id"`
	Name      string      `json:"name"`
	Metadata  wire.Object `json:"metadata"`
	SortBy    string      `json:"sort_by"`
	SortOrder string      `json:"sort_order"`
	Select    []string    `json:"select"`
}

var assistantOrders = map[string]func(a, b assistant) int{
	"assistant_id": func(a, b assistant) int { return cmp.Compare(a.ID, b.ID) },
	"graph_id":     func(a, b assistant) int { return cmp.Compare(a.Graph, b.Graph) },
	"name":         func(a, b assistant) int { return cmp.Compare(a.Name, b.Name) },
	"created_at":   func(a, b assistant) int { return a.CreatedAt.Compare(b.CreatedAt) },
	"updated_at":   func(a, b assistant) int { return a.UpdatedAt.Compare(b.UpdatedAt) },
}

func (q *assistantQuery) selects(a assistant) bool {
	return cmp.Or(q.Graph, a.Graph) == a.Graph && strings.Contains(strings.ToLower(a.Name), strings.ToLower(q.Name)) && holds(a.Metadata, q.Metadata)
}

// findAssistants returns those that a request selects: the graphs' by name, and then the saved ones by id.
func (s *server) findAssistants(w http.ResponseWriter, r *http.Request) (q assistantQuery, found []assistant, err error) {
	if err := web.ReadJSON(w, r, &q); err != nil {
		return q, nil, err
	}
	err = cmp.Or(q.check(), oneOf("sort_by", q.SortBy, slices.Sorted(maps.Keys(assistantOrders))...), oneOf("sort_order", q.SortOrder, "asc", "desc"))
	if err != nil {
		return q, nil, err
	}
	for _, name := range s.threads.GraphNames() {
		if a, _ := s.graphAssistant(name); q.selects(a) {
			found = append(found, a)
		}
	}
	for saved, err := range s.threads.Assistants(r.Context()) {
		if err := s.skipDamage(err); err != nil {
			return q, nil, err
		}
		if a := showAssistant(saved); err == nil && q.selects(a) {
			found = append(found, a)
		}
	}
	return q, found, nil
}

func (s *server) searchAssistants(w http.ResponseWriter, r *http.Request) error {
	q, found, err := s.findAssistants(w, r)
	if err != nil {
		return err
	}
	if q.SortBy != "" {
		slices.SortStableFunc(found, assistantOrders[q.SortBy])
	}
	if q.SortOrder == "desc" {
		slices.Reverse(found)
	}
	found = found[min(q.Offset, len(found)):]
	if len(found) > q.Limit {
		found = found[:q.Limit]
		w.Header().Set("X-Pagination-Next", strconv.Itoa(q.Offset+q.Limit))
	}
	shown := make([]wire.Object, len(found))
	for i, a := range found {
		shown[i], err = objectOf(a)
		if err != nil {
			return err
		}
		maps.DeleteFunc(shown[i], func(name string, _ json.RawMessage) bool {
			return len(q.Select) > 0 && !slices.Contains(q.Select, name)
		})
	}
	return web.WriteJSON(w, shown)
}

func (s *server) countAssistants(w http.ResponseWriter, r *http.Request) error {
	_, found, err := s.findAssistants(w, r)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, len(found))
}

func (s *server) listVersions(w http.ResponseWriter, r *http.Request) error {
	var q struct {
		window
		Metadata wire.Object `json:"metadata"`
	}
	if err := web.ReadJSON(w, r, &q); err != nil {
		return err
	}
	if err := q.check(); err != nil {
		return err
	}
	id := r.PathValue("assistant")
	only, isGraph := s.graphAssistant(id)
	versions := []assistant{only}
	if !isGraph {
		saved, err := s.threads.Assistant(r.Context(), id)
		if err != nil {
			return err
		}
		versions = versions[:0]
		for _, v := range slices.Backward(saved.Versions) {
			versions = append(versions, showVersion(id, v))
		}
	}
	versions = slices.DeleteFunc(versions, func(a assistant) bool { return !holds(a.Metadata, q.Metadata) })
	versions = versions[min(q.Offset, len(versions)):]
	return web.WriteJSON(w, versions[:min(q.Limit, len(versions))])
}
