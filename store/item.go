package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// An Item is a value with its address and history. Its times are in UTC.
type Item[T any] struct {
	Namespace []string
	Key       string
	Value     T

	// Version changes with each write, and is never 0. It has no order, so that an
	// item which is deleted and made again does not pass for the old one.
	Version int64

	Created time.Time
	Updated time.Time
	Expires time.Time // Expires is zero if the item stays.

	// Score is above 0 in the result of a search for keywords. A better match has more.
	Score float64
}

// A record is a saver's item, decoded but for its value. Its exported fields are stored.
type record struct {
	Created time.Time       `json:"created"`
	Updated time.Time       `json:"updated"`
	TTL     time.Duration   `json:"ttl,omitzero"`
	Value   json.RawMessage `json:"value"`

	at      checkpoint.Address
	version int64
	expires time.Time
}

func itemError(at checkpoint.Address, err error) error {
	return fmt.Errorf("item %q in %q: %w", at.Key, at.Namespace, err)
}

func parseRecord(stored checkpoint.Item) (record, error) {
	r := record{at: stored.Address, version: stored.Version, expires: stored.Expires}
	err := json.Unmarshal(stored.Data, &r)
	if err != nil || r.Value == nil {
		return record{}, itemError(stored.Address, fmt.Errorf("%w: it cannot be decoded", checkpoint.ErrCorrupt))
	}
	return r, nil
}

// stored returns the saver's item for r.
func (r record) stored() (checkpoint.Item, error) {
	data, err := encode(r)
	return checkpoint.Item{Address: r.at, Version: r.version, Expires: r.expires, Data: data}, err
}

// encode is [json.Marshal] without the escapes for HTML, which would count against [MaxValue].
func encode[T any](v T) (json.RawMessage, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(&v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

func itemOf[T any](r record) (Item[T], error) {
	item := Item[T]{Namespace: r.at.Namespace, Key: r.at.Key, Version: r.version, Created: r.Created, Updated: r.Updated, Expires: r.expires}
	if err := json.Unmarshal(r.Value, &item.Value); err != nil {
		return item, itemError(r.at, fmt.Errorf("its value does not fit the space's type: %w", err))
	}
	return item, nil
}

func (p place) read(ctx context.Context, at checkpoint.Address) (record, error) {
	stored, err := p.saver.Item(ctx, at)
	if err != nil {
		return record{}, p.failed(ctx, err)
	}
	return parseRecord(stored)
}

// Get returns an item, or [checkpoint.ErrNotFound] with the zero Item.
func (s Space[T]) Get(ctx context.Context, key string) (Item[T], error) {
	p, at, err := s.openItem(ctx, key)
	if err != nil {
		return Item[T]{}, err
	}
	r, err := p.read(ctx, at)
	if err != nil {
		return Item[T]{}, err
	}
	return itemOf[T](r)
}

// List yields the items of s itself whose keys start with prefix, by key. It reads
// lazily. An item that cannot be read is yielded as an error, and the rest follow.
func (s Space[T]) List(ctx context.Context, prefix string) iter.Seq2[Item[T], error] {
	return func(yield func(Item[T], error) bool) {
		p, err := s.open(ctx)
		if err == nil && prefix != "" {
			err = checkName("key", prefix)
		}
		if err != nil {
			yield(Item[T]{}, err)
			return
		}
		from := checkpoint.Address{Namespace: p.namespace, Key: prefix}
		for stored, err := range p.saver.Items(ctx, checkpoint.ItemQuery{Prefix: p.namespace, From: from}) {
			listed := len(stored.Namespace) == len(p.namespace) && strings.HasPrefix(stored.Key, prefix)
			if stored.Key != "" && !listed {
				return
			}
			item := Item[T]{Namespace: stored.Namespace, Key: stored.Key}
			err = p.failed(ctx, err)
			if err == nil {
				item, err = decodeItem[T](stored)
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

// decodeItem returns an item that has at least its address.
func decodeItem[T any](stored checkpoint.Item) (Item[T], error) {
	r, err := parseRecord(stored)
	if err != nil {
		return Item[T]{Namespace: stored.Namespace, Key: stored.Key}, err
	}
	return itemOf[T](r)
}
