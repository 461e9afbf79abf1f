package threads

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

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

// home returns the labels that start every namespace which the principal reaches.
func home(ctx context.Context) []string {
	p := PrincipalOf(ctx)
	if p.isAdmin() {
		return nil
	}
	return store.UserNamespace(p.Name)
}

func startsWith(labels, prefix []string) bool {
	return len(labels) >= len(prefix) && slices.Equal(labels[:len(prefix)], prefix)
}

// permitWrite refuses to write beyond the principal's home, whatever is there.
func permitWrite(ctx context.Context, namespace []string) error {
	if !startsWith(namespace, home(ctx)) {
		return forbidden("you may write only in namespaces that start with %q", home(ctx))
	}
	return nil
}

// Item returns an item, or [checkpoint.ErrNotFound]. Renew starts its TTL again.
func (s *Service) Item(ctx context.Context, namespace []string, key string, renew bool) (Item, error) {
	if !startsWith(namespace, home(ctx)) {
		return Item{}, checkpoint.ErrNotFound
	}
	item, err := s.space(namespace).Get(ctx, key)
	if err == nil && renew {
		err = s.renew(ctx, &item)
	}
	return item, storeRefusal(err)
}

// PutItem creates or replaces an item.
func (s *Service) PutItem(ctx context.Context, namespace []string, key string, value json.RawMessage, opts store.Options) error {
	if err := permitWrite(ctx, namespace); err != nil {
		return err
	}
	return storeRefusal(s.space(namespace).Put(ctx, key, value, opts))
}

// DeleteItem removes an item, if it is there.
func (s *Service) DeleteItem(ctx context.Context, namespace []string, key string, opts store.Options) error {
	if err := permitWrite(ctx, namespace); err != nil {
		return err
	}
	return storeRefusal(s.space(namespace).Delete(ctx, key, opts))
}

// SearchItems is [store.Space.Search] under a prefix. Renew starts the results' TTLs again.
func (s *Service) SearchItems(ctx context.Context, prefix []string, q store.Query, renew bool) ([]Item, error) {
	if startsWith(home(ctx), prefix) {
		prefix = home(ctx)
	}
	if !startsWith(prefix, home(ctx)) {
		return nil, nil
	}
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

// Namespaces is [store.Space.Namespaces] from the root, for those that the principal reaches.
func (s *Service) Namespaces(ctx context.Context, q store.NamespaceQuery) ([][]string, error) {
	own := home(ctx)
	shared := min(len(own), len(q.Prefix))
	for i, label := range q.Prefix[:shared] {
		if label != "*" && label != own[i] {
			return nil, nil
		}
	}
	q.Prefix = q.Prefix[shared:]
	found, err := s.space(own).Namespaces(ctx, q)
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
