package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"net/http"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

type threadQuery struct {
	window
	IDs       []string    `json:"ids"`
	Metadata  wire.Object `json:"metadata"`
	Values    wire.Object `json:"values"`
	Status    string      `json:"status"`
	SortBy    string      `json:"sort_by"`
	SortOrder string      `json:"sort_order"`
	Select    []string    `json:"select"`
	Extract   wire.Object `json:"extract"`
}

func readThreadQuery(w http.ResponseWriter, r *http.Request) (*threadQuery, error) {
	q := new(threadQuery)
	if err := web.ReadJSON(w, r, q); err != nil {
		return nil, err
	}
	return q, cmp.Or(
		q.check(), unsupported("extract", len(q.Extract) > 0),
		oneOf("status", q.Status, wire.ThreadIdle, wire.ThreadBusy, wire.ThreadInterrupted, wire.ThreadError),
		oneOf("sort_by", q.SortBy, slices.Sorted(maps.Keys(threadOrders))...), oneOf("sort_order", q.SortOrder, "asc", "desc"),
	)
}

func byUpdate(a, b *threads.Thread) int { return a.Head.Updated.Compare(b.Head.Updated) }

var threadOrders = map[string]func(a, b *threads.Thread) int{
	"thread_id":        func(a, b *threads.Thread) int { return cmp.Compare(a.Head.ID, b.Head.ID) },
	"status":           func(a, b *threads.Thread) int { return cmp.Compare(threadStatuses[a.Status], threadStatuses[b.Status]) },
	"created_at":       func(a, b *threads.Thread) int { return a.Head.Created.Compare(b.Head.Created) },
	"updated_at":       byUpdate,
	"state_updated_at": byUpdate,
}

// matches yields the threads that q selects, the most recently created first.
// An error ends the sequence.
func (s *server) matches(ctx context.Context, q *threadQuery) iter.Seq2[*threads.Thread, error] {
	return func(yield func(*threads.Thread, error) bool) {
		for t, err := range s.candidates(ctx, q) {
			found := false
			if err == nil {
				found, err = q.selects(ctx, t)
			}
			if err := s.skipDamage(err); err != nil {
				yield(nil, err)
				return
			}
			if found && !yield(t, nil) {
				return
			}
		}
	}
}

// selects reports whether a thread matches. It loads the state only for a search by
// values, and for a temporary thread, which is listed only while it waits for a person.
func (q *threadQuery) selects(ctx context.Context, t *threads.Thread) (bool, error) {
	otherStatus := q.Status != "" && q.Status != threadStatuses[t.Status]
	if otherStatus || !holds(showMetadata(t.Head.Metadata), q.Metadata) {
		return false, nil
	}
	if t.Head.Metadata[temporaryKey] != "" && len(q.IDs) == 0 {
		waits, err := t.AwaitsPerson(ctx)
		if err != nil || !waits {
			return false, err
		}
	}
	if len(q.Values) == 0 {
		return true, nil
	}
	shown, err := showThread(ctx, t)
	return holds(shown.Values, q.Values), err
}

// candidates yields threads that include all those which q selects.
func (s *server) candidates(ctx context.Context, q *threadQuery) iter.Seq2[*threads.Thread, error] {
	if len(q.IDs) == 0 {
		narrow := threads.Query{Metadata: storeMetadata(q.Metadata)}
		maps.DeleteFunc(narrow.Metadata, func(_, text string) bool { return !isPlain(text) })
		for status, word := range threadStatuses {
			if word == q.Status {
				narrow.Statuses = append(narrow.Statuses, status)
			}
		}
		return s.threads.List(ctx, narrow)
	}
	return func(yield func(*threads.Thread, error) bool) {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(q.IDs))) {
			t, err := s.threads.Get(ctx, id)
			if errors.Is(err, checkpoint.ErrNotFound) {
				continue
			}
			if !yield(t, err) {
				return
			}
		}
	}
}

// skipDamage logs an error that is about one thread, which must not hide the rest.
func (s *server) skipDamage(err error) error {
	if threads.IsDamage(err) {
		s.mux.Logger.Warn("a search met something that cannot be read", "error", err)
		return nil
	}
	return err
}

func (s *server) countThreads(w http.ResponseWriter, r *http.Request) error {
	q, err := readThreadQuery(w, r)
	if err != nil {
		return err
	}
	n := 0
	for _, err := range s.matches(r.Context(), q) {
		if err != nil {
			return err
		}
		n++
	}
	return web.WriteJSON(w, n)
}

func (s *server) searchThreads(w http.ResponseWriter, r *http.Request) error {
	q, err := readThreadQuery(w, r)
	if err != nil {
		return err
	}
	by := cmp.Or(q.SortBy, "created_at")
	ordered := by == "created_at" && q.SortOrder != "asc" && len(q.IDs) == 0
	var found []*threads.Thread
	for t, err := range s.matches(r.Context(), q) {
		if err != nil {
			return err
		}
		found = append(found, t)
		if ordered && len(found)-q.Limit == q.Offset {
			break
		}
	}
	slices.SortStableFunc(found, func(a, b *threads.Thread) int { return threadOrders[by](b, a) })
	if q.SortOrder == "asc" {
		slices.Reverse(found)
	}
	found = found[min(q.Offset, len(found)):]
	return web.WriteList(s.mux, w, r, func(yield func(wire.Object, error) bool) {
		for _, t := range found[:min(q.Limit, len(found))] {
			if !yield(s.selectFields(r.Context(), t, q.Select)) {
				return
			}
		}
	})
}

// selectFields returns the named fields of a thread, or with no names all.
func (s *server) selectFields(ctx context.Context, t *threads.Thread, names []string) (wire.Object, error) {
	wanted := func(name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	shown := outline(t)
	if wanted("values") || wanted("interrupts") || wanted("error") || wanted("waits") {
		var err error
		shown, err = showThread(ctx, t)
		if err := s.skipDamage(err); err != nil {
			return nil, err
		}
	}
	fields, err := objectOf(shown)
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return !wanted(name) })
	return fields, err
}
