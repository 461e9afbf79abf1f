package threads

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/store"
)

// An Item is one of the store's, with its value as JSON.
type Item = store.Item[json.RawMessage]

// space returns the items at and below a namespace. Every use of the store starts here.
func (s *Service) space(namespace []string) store.Space[json.RawMessage] {
	return store.At[json.RawMessage](namespace...).In(s.archive.Saver)
}

// Item returns an item, or [checkpoint.ErrNotFound]. Renew starts its TTL again.
func (s *Service) Item(ctx context.Context, namespace []string, key string, renew bool) (Item, error) {
	item, err := s.space(namespace).Get(ctx, key)
	if err == nil && renew {
		err = s.renew(ctx, &item)
	}
	return item, storeRefusal(err)
}

// PutItem creates or replaces an item.
func (s *Service) PutItem(ctx context.Context, namespace []string, key string, value json.RawMessage, opts store.Options) error {
	return storeRefusal(s.space(namespace).Put(ctx, key, value, opts))
}

// DeleteItem removes an item, if it is there.
func (s *Service) DeleteItem(ctx context.Context, namespace []string, key string, opts store.Options) error {
	return storeRefusal(s.space(namespace).Delete(ctx, key, opts))
}

// SearchItems is [store.Space.Search] under a prefix. Renew starts the results' TTLs again.
func (s *Service) SearchItems(ctx context.Context, prefix []string, q store.Query, renew bool) ([]Item, error) {
	items, err := s.space(prefix).Search(ctx, q)
	if err != nil || !renew {
		return items, storeRefusal(err)
	}
	for i := range items {
		if err := s.renew(ctx, &items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Namespaces is [store.Space.Namespaces] from the root.
func (s *Service) Namespaces(ctx context.Context, q store.NamespaceQuery) ([][]string, error) {
	found, err := s.space(nil).Namespaces(ctx, q)
	return found, storeRefusal(err)
}

// renew leaves an item as it was read if it has gone since.
func (s *Service) renew(ctx context.Context, item *Item) error {
	if item.Expires.IsZero() {
		return nil
	}
	expires, err := s.space(item.Namespace).Renew(ctx, item.Key)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil
	}
	item.Expires = expires
	return err
}

func storeRefusal(err error) error {
	if errors.Is(err, store.ErrInvalid) || errors.Is(err, graph.ErrNoStore) {
		return invalid("%w", err)
	}
	return err
}
