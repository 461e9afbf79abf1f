package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Query selects items. The zero Query gives the ten that were written last.
type Query struct {
	// Where has conditions that an item must all meet.
	Where []Condition

	// Text, unless it is blank, selects the items that have any of its words, in the
	// key or in a string or number of the value. Case is ignored, and words are not stemmed.
	Text string

	Limit  int // Limit is 10 by default, and at most 1,000.
	Offset int
}

const defaultResults = 10

// Search returns the items of s, and of the spaces below it, that match q. The best
// match for its text comes first, then the latest written, and then the lowest address.
// It reads every item under s, and fails if one is damaged.
func (s Space[T]) Search(ctx context.Context, q Query) ([]Item[T], error) {
	p, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	search, err := newSearch(p, q)
	if err != nil {
		return nil, err
	}
	hits, err := search.rank(ctx)
	if err != nil {
		return nil, err
	}

	var items []Item[T]
	size := 0
	for _, h := range hits[min(q.Offset, len(hits)):] {
		r, err := search.load(ctx, h)
		if errors.Is(err, checkpoint.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		size += len(r.Value)
		if size > maxPageBytes {
			return nil, overLimit("the items have over %d MiB: ask for %d or fewer", maxPageBytes>>20, len(items))
		}
		item, err := itemOf[T](r)
		if err != nil {
			return nil, err
		}
		item.Score = h.score
		items = append(items, item)
		if len(items) == cmp.Or(q.Limit, defaultResults) {
			break
		}
	}
	return items, nil
}

// A search is a checked query at work.
type search struct {
	place
	filter  filter
	ranking *ranking // ranking is nil if the query has no text.
}

// A hit is an item that matches. It lacks the value, so that a search never holds them all.
type hit struct {
	at      checkpoint.Address
	version int64
	updated time.Time
	tally   tally
	score   float64
}

func newSearch(p place, q Query) (s search, err error) {
	s.place = p
	if err := checkPage(q.Limit, q.Offset); err != nil {
		return s, err
	}
	s.filter, err = newFilter(q.Where)
	if err == nil && strings.TrimSpace(q.Text) != "" {
		s.ranking, err = newRanking(q.Text)
	}
	return s, err
}

// rank returns all the hits, in order.
func (s search) rank(ctx context.Context) ([]hit, error) {
	var hits []hit
	for stored, err := range s.saver.Items(ctx, checkpoint.ItemQuery{Prefix: s.namespace}) {
		if err != nil {
			return nil, s.failed(ctx, err)
		}
		r, err := parseRecord(stored)
		if err != nil {
			return nil, err
		}
		h, matches := s.match(r)
		if matches {
			hits = append(hits, h)
		}
	}
	if s.ranking != nil {
		for i := range hits {
			hits[i].score = s.ranking.score(hits[i].tally)
		}
	}
	slices.SortFunc(hits, func(a, b hit) int {
		return cmp.Or(cmp.Compare(b.score, a.score), b.updated.Compare(a.updated), a.at.Compare(b.at))
	})
	return hits, nil
}

func (s search) match(r record) (hit, bool) {
	h := hit{at: r.at, version: r.version, updated: r.Updated}
	if s.filter == nil && s.ranking == nil {
		return h, true
	}
	value, _ := parseTree(r.Value) // It was checked as part of its record.
	if !s.filter.match(value) {
		return h, false
	}
	if s.ranking == nil {
		return h, true
	}
	h.tally = s.ranking.add(r.at.Key, value)
	return h, h.tally.counts != nil
}

// load reads a hit again. It fails with ErrNotFound if the item has gone, or no longer matches.
func (s search) load(ctx context.Context, h hit) (record, error) {
	r, err := s.read(ctx, h.at)
	if err != nil || r.version == h.version {
		return r, err
	}
	if _, matches := s.match(r); !matches {
		return r, checkpoint.ErrNotFound
	}
	return r, nil
}
