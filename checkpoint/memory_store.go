package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"
)

var _ StoreSaver = (*Memory)(nil)

func byAddress(a, b *Item) int { return a.Compare(b.Address) }

func byExpiry(a, b *Item) int { return cmp.Or(a.Expires.Compare(b.Expires), byAddress(a, b)) }

func (it *Item) clone() Item {
	c := *it
	c.Namespace = slices.Clone(it.Namespace)
	c.Data = bytes.Clone(it.Data)
	return c
}

func itemError(at Address, err error) error {
	return fmt.Errorf("item %q in %q: %w", at.Key, at.Namespace, err)
}

// Item implements [StoreSaver].
func (m *Memory) Item(ctx context.Context, at Address) (Item, error) {
	if err := ctx.Err(); err != nil {
		return Item{}, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	found := m.liveItem(at)
	if found == nil {
		return Item{}, itemError(at, ErrNotFound)
	}
	return found.clone(), nil
}

// searchItems returns the place that an item has in items, or would have.
func (m *Memory) searchItems(at Address) (int, bool) {
	return slices.BinarySearchFunc(m.items, &Item{Address: at}, byAddress)
}

// liveItem returns nil if the item is missing or has expired. The caller holds mu.
func (m *Memory) liveItem(at Address) *Item {
	i, found := m.searchItems(at)
	if !found || m.items[i].Expired(time.Now()) {
		return nil
	}
	return m.items[i]
}

// Items implements [StoreSaver].
func (m *Memory) Items(ctx context.Context, q ItemQuery) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(Item{}, err)
			return
		}
		from := q.Start()
		for {
			item, ok := m.itemFrom(q.Prefix, from)
			if !ok {
				return
			}
			from = Address{item.Namespace, item.Key + "\x00"}
			if q.SkipData {
				item.Data = nil
			}
			if !yield(item.clone(), nil) {
				return
			}
		}
	}
}

// itemFrom returns the first live item under prefix that is not before from.
func (m *Memory) itemFrom(prefix []string, from Address) (Item, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	now := time.Now()
	first, _ := m.searchItems(from)
	for _, item := range m.items[first:] {
		if !item.Under(prefix) {
			break
		}
		if !item.Expired(now) {
			return *item, true
		}
	}
	return Item{}, false
}

// SwapItem implements [StoreSaver].
func (m *Memory) SwapItem(ctx context.Context, s Swap) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.init()
	at := s.Item.Address
	if m.inboxes[s.Receipt.Thread].byKey[s.Receipt.Key] != nil {
		return itemError(at, fmt.Errorf("the receipt %w", ErrExists))
	}
	var version int64
	if old := m.liveItem(at); old != nil {
		version = old.Version
	}
	if s.Expect != version && s.Expect != AnyVersion {
		return itemError(at, ErrVersion)
	}

	if s.Receipt.Key != "" {
		m.addMessage(s.Receipt.Thread, Message{Key: s.Receipt.Key})
	}
	m.removeItem(at)
	for range ExpiredPerSwap {
		if len(m.expiring) == 0 || !m.expiring[0].Expired(time.Now()) {
			break
		}
		m.removeItem(m.expiring[0].Address)
	}
	if s.Item.Version != 0 {
		m.addItem(s.Item.clone())
	}
	return nil
}

func (m *Memory) addItem(added Item) {
	added.Expires = added.Expires.Truncate(time.Microsecond).UTC()
	i, _ := m.searchItems(added.Address)
	m.items = slices.Insert(m.items, i, &added)
	if !added.Expires.IsZero() {
		i, _ = slices.BinarySearchFunc(m.expiring, &added, byExpiry)
		m.expiring = slices.Insert(m.expiring, i, &added)
	}
}

func (m *Memory) removeItem(at Address) {
	i, found := m.searchItems(at)
	if !found {
		return
	}
	removed := m.items[i]
	m.items = cut(m.items, i)
	if !removed.Expires.IsZero() {
		i, _ = slices.BinarySearchFunc(m.expiring, removed, byExpiry)
		m.expiring = cut(m.expiring, i)
	}
}

// EraseItems implements [StoreSaver].
func (m *Memory) EraseItems(ctx context.Context, prefix []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	erased := func(item *Item) bool { return item.Under(prefix) }
	m.items = slices.DeleteFunc(m.items, erased)
	m.expiring = slices.DeleteFunc(m.expiring, erased)
	return nil
}
