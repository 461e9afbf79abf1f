package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/store"
)

// An itemView is an item as clients know it, with our version and expiry.
type itemView struct {
	Namespace []string        `json:"namespace"`
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value"`
	Created   time.Time       `json:"created_at"`
	Updated   time.Time       `json:"updated_at"`
	Expires   time.Time       `json:"expires_at,omitzero"`
	Version   int64           `json:"version"`
}

func viewOfItem(it threads.Item) itemView {
	return itemView{it.Namespace, it.Key, it.Value, it.Created, it.Updated, it.Expires, it.Version}
}

// An itemRequest is the body of a put or a delete.
type itemRequest struct {
	Namespace []string        `json:"namespace"`
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value"`
	TTL       *float64        `json:"ttl"` // This is in minutes.
	IfVersion *int64          `json:"if_version"`
}

func readItemRequest(w http.ResponseWriter, r *http.Request) (body itemRequest, err error) {
	if err := web.ReadJSON(w, r, &body); err != nil {
		return body, err
	}
	if len(body.Namespace) == 0 {
		return body, errNoNamespace
	}
	return body, nil
}

var errNoNamespace = web.Refuse(http.StatusBadRequest, "namespace is required, with at least one label")

func (s *server) putItem(w http.ResponseWriter, r *http.Request) error {
	body, err := readItemRequest(w, r)
	if err != nil {
		return err
	}
	for _, label := range body.Namespace {
		if strings.Contains(label, ".") {
			return web.Invalid("the label %.64q has a dot, which separates labels when an item is read", label)
		}
	}
	if len(body.Value) == 0 || body.Value[0] != '{' {
		return web.Invalid("value must be an object")
	}
	opts := store.Options{IfVersion: body.IfVersion}
	if body.TTL != nil {
		if *body.TTL <= 0 {
			return web.Invalid("ttl must be a number of minutes above 0, or null for an item that stays")
		}
		const longest = 1 << 62 // The store refuses this, and a longer time would overflow.
		opts.TTL = time.Duration(min(max(*body.TTL*float64(time.Minute), 1), longest))
	}
	if err := s.threads.PutItem(r.Context(), body.Namespace, body.Key, body.Value, opts); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) deleteItem(w http.ResponseWriter, r *http.Request) error {
	body, err := readItemRequest(w, r)
	if err != nil {
		return err
	}
	if err := s.threads.DeleteItem(r.Context(), body.Namespace, body.Key, store.Options{IfVersion: body.IfVersion}); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) getItem(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	if query.Get("namespace") == "" {
		return errNoNamespace
	}
	renew, err := queryBool(r, "refresh_ttl")
	if err != nil {
		return err
	}
	item, err := s.threads.Item(r.Context(), strings.Split(query.Get("namespace"), "."), query.Get("key"), renew)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound):
		return web.WriteJSON(w, nil) // The clients take null, and not 404, for a missing item.
	case err != nil:
		return err
	}
	return web.WriteJSON(w, viewOfItem(item))
}
