package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/wire"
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
	if err := readJSON(w, r, q); err != nil {
		return nil, err
	}
	return q, cmp.Or(
		q.check(), unsupported("extract", len(q.Extract) > 0),
		oneOf("status", q.Status, wire.ThreadIdle, wire.ThreadBusy, wire.ThreadInterrupted, wire.ThreadError),
		oneOf("sort_by", q.SortBy, slices.Sorted(maps.Keys(threadOrders))...), oneOf("sort_order", q.SortOrder, "asc", "desc"),
	)
}

// A match is a thread that a search found, as an outline until its state is needed.
type match struct {
	wire.Thread
	head checkpoint.Thread
}

func byUpdate(a, b *match) int { return a.UpdatedAt.Compare(b.UpdatedAt) }

var threadOrders = map[string]func(a, b *match) int{
	"thread_id":        func(a, b *match) int { return cmp.Compare(a.ThreadID, b.ThreadID) },
	"status":           func(a, b *match) int { return cmp.Compare(a.Status, b.Status) },
	"created_at":       func(a, b *match) int { return a.CreatedAt.Compare(b.CreatedAt) },
	"updated_at":       byUpdate,
	"state_updated_at": byUpdate,
}

// matches yields the threads that q selects, the most recently created first.
// An error ends the sequence.
func (s *Server) matches(ctx context.Context, q *threadQuery) iter.Seq2[*match, error] {
	return func(yield func(*match, error) bool) {
		open, err := s.openRuns(ctx, "")
		if err != nil {
			yield(nil, err)
			return
		}
		busy := map[string]bool{}
		for _, run := range open {
			busy[run.Thread] = true
		}
		for head, err := range s.candidates(ctx, q) {
			m, found := &match{s.outline(ctx, head, busy[head.ID]), head}, false
			if err == nil {
				found, err = s.selects(ctx, q, *m)
			}
			if err = s.overlook(err); err != nil {
				yield(nil, err)
				return
			}
			if found && !yield(m, nil) {
				return
			}
		}
	}
}

func (s *Server) selects(ctx context.Context, q *threadQuery, m match) (bool, error) {
	hidden := m.head.Metadata[temporaryKey] != "" && len(q.IDs) == 0
	if hidden || cmp.Or(q.Status, m.Status) != m.Status || !holds(m.Metadata, q.Metadata) {
		return false, nil
	}
	if len(q.Values) == 0 {
		return true, nil
	}
	err := s.addState(ctx, &m.Thread, m.head)
	return holds(m.Values, q.Values), err
}

// candidates yields heads that include all those which q selects.
func (s *Server) candidates(ctx context.Context, q *threadQuery) iter.Seq2[checkpoint.Thread, error] {
	if len(q.IDs) == 0 {
		narrow := checkpoint.Query{Metadata: storeMetadata(q.Metadata)}
		maps.DeleteFunc(narrow.Metadata, func(_, text string) bool { return text == "" || strings.HasPrefix(text, jsonMark) })
		narrow.Status = map[string]checkpoint.Status{wire.ThreadIdle: checkpoint.Done, wire.ThreadError: checkpoint.Failed}[q.Status]
		return s.saver.Threads(ctx, narrow)
	}
	return func(yield func(checkpoint.Thread, error) bool) {
		for _, thread := range slices.Compact(slices.Sorted(slices.Values(q.IDs))) {
			if head, err := s.threadHead(ctx, thread); !errors.Is(err, checkpoint.ErrNotFound) && !yield(head, err) {
				return
			}
		}
	}
}

// overlook logs an error that is about one thread, which must not hide the rest.
func (s *Server) overlook(err error) error {
	if errors.Is(err, checkpoint.ErrCorrupt) || errors.Is(err, checkpoint.ErrNewerFormat) {
		s.config.Logger.Warn("a search met a thread that cannot be read", "error", err)
		return nil
	}
	return err
}

func (s *Server) countThreads(w http.ResponseWriter, r *http.Request) error {
	q, err := readThreadQuery(w, r)
	if err != nil {
		return err
	}
	n := 0
	for _, err := range s.matches(r.Context(), q) {
		if n++; err != nil {
			return err
		}
	}
	return writeJSON(w, n)
}

func (s *Server) searchThreads(w http.ResponseWriter, r *http.Request) error {
	q, err := readThreadQuery(w, r)
	if err != nil {
		return err
	}
	by := cmp.Or(q.SortBy, "created_at")
	ordered := by == "created_at" && q.SortOrder != "asc" && len(q.IDs) == 0
	var found []*match
	for m, err := range s.matches(r.Context(), q) {
		if err != nil {
			return err
		}
		if found = append(found, m); ordered && len(found)-q.Limit == q.Offset {
			break
		}
	}
	slices.SortStableFunc(found, func(a, b *match) int { return threadOrders[by](b, a) })
	if q.SortOrder == "asc" {
		slices.Reverse(found)
	}
	found = found[min(q.Offset, len(found)):]
	return writeList(s, w, r, func(yield func(wire.Object, error) bool) {
		for _, m := range found[:min(q.Limit, len(found))] {
			if !yield(s.selectFields(r.Context(), *m, q.Select)) {
				return
			}
		}
	})
}

// selectFields returns the named fields of a thread, or with no names all.
func (s *Server) selectFields(ctx context.Context, m match, names []string) (wire.Object, error) {
	wanted := func(name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	if wanted("values") || wanted("interrupts") {
		if err := s.overlook(s.addState(ctx, &m.Thread, m.head)); err != nil {
			return nil, err
		}
	}
	fields, err := objectOf(m.Thread)
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return !wanted(name) })
	return fields, err
}
