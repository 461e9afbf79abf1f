package api

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/store"
)

// A resultView is an item that a search found. Its score is null without a query.
type resultView struct {
	itemView
	Score *float64 `json:"score"`
}

func (s *server) searchItems(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		window
		Prefix []string    `json:"namespace_prefix"`
		Filter wire.Object `json:"filter"`
		Query  string      `json:"query"`
		Renew  bool        `json:"refresh_ttl"`
	}
	if err := web.ReadJSON(w, r, &body); err != nil {
		return err
	}
	where, err := conditions(nil, body.Filter)
	if err != nil {
		return err
	}
	q := store.Query{Where: where, Text: body.Query, Limit: body.Limit, Offset: body.Offset}
	items, err := s.threads.SearchItems(r.Context(), body.Prefix, q, body.Renew)
	if err != nil {
		return err
	}
	results := make([]resultView, len(items))
	for i, item := range items {
		results[i].itemView = viewOfItem(item)
		if item.Score > 0 {
			results[i].Score = &item.Score
		}
	}
	return web.WriteJSON(w, map[string][]resultView{"items": results})
}

const maxFilterDepth = 16

// conditions translates the part of a filter that is about the field at path. A key
// that starts with $ is an operator, and any other names a field inside that one.
func conditions(path []string, filter wire.Object) (all []store.Condition, _ error) {
	if len(path) > maxFilterDepth {
		return nil, web.Invalid("a filter may be nested %d deep", maxFilterDepth)
	}
	for _, key := range slices.Sorted(maps.Keys(filter)) {
		operand := filter[key]
		if strings.HasPrefix(key, "$") {
			all = append(all, store.Condition{Path: path, Operator: store.Operator(key), Operand: operand})
			continue
		}
		field := append(slices.Clip(path), key)
		var inner wire.Object
		if err := json.Unmarshal(operand, &inner); err != nil || len(inner) == 0 {
			all = append(all, store.Condition{Path: field, Operator: store.Equal, Operand: operand})
			continue
		}
		nested, err := conditions(field, inner)
		if err != nil {
			return nil, err
		}
		all = append(all, nested...)
	}
	return all, nil
}

func (s *server) listNamespaces(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		window
		Prefix   []string `json:"prefix"`
		Suffix   []string `json:"suffix"`
		MaxDepth int      `json:"max_depth"`
	}
	if err := web.ReadJSON(w, r, &body); err != nil {
		return err
	}
	q := store.NamespaceQuery{Prefix: body.Prefix, Suffix: body.Suffix, MaxDepth: body.MaxDepth, Limit: body.Limit, Offset: body.Offset}
	found, err := s.threads.Namespaces(r.Context(), q)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, map[string][][]string{"namespaces": append([][]string{}, found...)})
}
