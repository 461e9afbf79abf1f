package record

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/delta"
	"github.com/deepgraph-go/deepgraph/internal/eventlog"
)

// An Items record stands in for the dropped record with its Seq. It has the items
// that the stored events of queued runs would have found through that.
type Items struct {
	Seq    uint64
	Items  []Item
	Fields []Field
}

// An Item is the JSON of a value or, if it has a Base, a delta against that item.
type Item struct {
	ID   uint64
	Base ItemRef
	Data []byte
}

// An ItemRef finds an item by its record and its id. The zero ItemRef finds none.
type ItemRef struct{ Seq, ID uint64 }

// An ItemPlace is where in the state an item was written.
type ItemPlace struct{ Channel, Key string }

// An itemVersion is an item with its whole JSON.
type itemVersion struct {
	ref  ItemRef
	data []byte
	cost int // cost is that of reading the deltas that lead to it.
}

// deltaOverhead is what reading a delta costs besides its bytes.
const deltaOverhead = 64

// An ItemWriter builds a thread's log of items. It stores each as a delta against
// the last from its place, so that the log grows with the edits.
type ItemWriter struct {
	records map[uint64][]Item
	latest  map[ItemPlace]itemVersion
}

// Add adds an item.
func (w *ItemWriter) Add(ref ItemRef, place ItemPlace, data []byte) {
	if w.records == nil {
		w.records = map[uint64][]Item{}
		w.latest = map[ItemPlace]itemVersion{}
	}
	if slices.ContainsFunc(w.records[ref.Seq], func(item Item) bool { return item.ID == ref.ID }) {
		return
	}
	item := Item{ID: ref.ID, Data: data}
	version := itemVersion{ref: ref, data: data}
	base, found := w.latest[place]
	if found && base.cost < 2*len(data) {
		d := delta.Make(base.data, data)
		if 2*len(d) < len(data) {
			item.Base = base.ref
			item.Data = d
			version.cost = base.cost + len(d) + deltaOverhead
		}
	}
	w.records[ref.Seq] = append(w.records[ref.Seq], item)
	w.latest[place] = version
}

// Records returns the log, which ends with an empty record at last, or nil if
// there are no items.
func (w *ItemWriter) Records(last uint64) []checkpoint.Record {
	if len(w.records) == 0 {
		return nil
	}
	var records []checkpoint.Record
	for _, seq := range slices.Sorted(maps.Keys(w.records)) {
		records = append(records, Encode(eventlog.Items, seq, &Items{Items: w.records[seq]}))
	}
	return append(records, Encode(eventlog.Items, last, &Items{}))
}

// An ItemReader reads a thread's log of items. It remembers the last from each
// place, so that reading in order applies one delta for each.
type ItemReader struct {
	latest map[ItemPlace]itemVersion
}

// Read returns an item's JSON, or [checkpoint.ErrNotFound].
func (r *ItemReader) Read(ctx context.Context, t *Thread, ref ItemRef, place ItemPlace) ([]byte, error) {
	data, err := t.expandItem(ctx, ref, r.latest[place])
	if errors.Is(err, checkpoint.ErrCorrupt) { // Pruning may have rewritten the log part-way.
		data, err = t.expandItem(ctx, ref, itemVersion{})
	}
	if err != nil {
		return nil, err
	}
	if r.latest == nil {
		r.latest = map[ItemPlace]itemVersion{}
	}
	r.latest[place] = itemVersion{ref: ref, data: data}
	return data, nil
}

// expandItem follows an item's bases back to a whole one, or to the one that is known.
func (t *Thread) expandItem(ctx context.Context, ref ItemRef, known itemVersion) ([]byte, error) {
	var deltas [][]byte
	visited := map[ItemRef]bool{}
	for !visited[ref] {
		visited[ref] = true
		item, err := t.item(ctx, ref)
		switch {
		case err != nil:
			return nil, err
		case item == nil && deltas == nil:
			return nil, fmt.Errorf("record %d: %w", ref.Seq, checkpoint.ErrNotFound)
		case item == nil:
			continue // The loop ends, since ref has been visited.
		case item.Base == ItemRef{}:
			return applyDeltas(item.Data, deltas)
		case item.Base == known.ref:
			return applyDeltas(known.data, append(deltas, item.Data))
		}
		deltas = append(deltas, item.Data)
		ref = item.Base
	}
	return nil, fmt.Errorf("%w: record %d of log %q lacks the base of a delta", checkpoint.ErrCorrupt, ref.Seq, eventlog.Items)
}

// applyDeltas takes the deltas newest first.
func applyDeltas(base []byte, deltas [][]byte) ([]byte, error) {
	if len(deltas) == 0 {
		return base, nil
	}
	slices.Reverse(deltas)
	data, err := delta.Apply(base, deltas, channel.MaxWrite)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", checkpoint.ErrCorrupt, err)
	}
	return data, nil
}

// item returns an item as it is stored, or nil.
func (t *Thread) item(ctx context.Context, ref ItemRef) (*Item, error) {
	for stored, err := range t.Saver.Read(ctx, t.ID, eventlog.Items, ref.Seq) {
		if err != nil || stored.Seq != ref.Seq {
			return nil, err
		}
		rec, err := Decode(stored)
		items, ok := rec.(*Items)
		if !ok {
			return nil, err
		}
		for _, item := range items.Items {
			if item.ID == ref.ID {
				return &item, nil
			}
		}
		break
	}
	return nil, nil
}
