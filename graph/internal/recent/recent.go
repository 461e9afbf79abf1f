// Package recent keeps the latest values that fit in a given size.
package recent

import "container/list"

// A Map holds values by key. The zero Map is empty. It is not safe for concurrent use.
type Map[V any] struct {
	byKey map[string]*list.Element
	order list.List // order has each entry, oldest first.
	size  int
}

type entry[V any] struct {
	key   string
	value *V
	size  int
}

// Get returns the value with the given key, or nil.
func (m *Map[V]) Get(key string) *V {
	e := m.byKey[key]
	if e == nil {
		return nil
	}
	return e.Value.(entry[V]).value
}

// Put stores a value of the given size. It then drops the oldest others, until the
// sizes add up to at most limit.
func (m *Map[V]) Put(key string, value *V, size, limit int) {
	m.Remove(key)
	if m.byKey == nil {
		m.byKey = map[string]*list.Element{}
	}
	m.byKey[key] = m.order.PushBack(entry[V]{key, value, size})
	m.size += size
	for m.size > limit && len(m.byKey) > 1 {
		m.Remove(m.order.Front().Value.(entry[V]).key)
	}
}

// Remove drops the value with the given key, if there is one.
func (m *Map[V]) Remove(key string) {
	if e := m.byKey[key]; e != nil {
		m.size -= m.order.Remove(e).(entry[V]).size
		delete(m.byKey, key)
	}
}
