package state

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A MapChannel holds values by key. Two tasks of one step may not both write
// the same key. A write costs time in the logarithm of the map's size.
type MapChannel[V any] struct{ handle }

// Map returns a channel that holds Vs by string key.
func Map[V any](name string) MapChannel[V] {
	return MapChannel[V]{channel.NewHandle(channel.NewMap[V](name))}
}

// Private returns the channel as one that is never shared with a parent or
// child graph, and that clients cannot write.
func (c MapChannel[V]) Private() MapChannel[V] {
	return MapChannel[V]{restrict(c, channel.Private)}
}

// Internal returns the channel as one that clients can neither see nor write.
func (c MapChannel[V]) Internal() MapChannel[V] {
	return MapChannel[V]{restrict(c, channel.Internal)}
}

// ReadOnly returns the channel as one that clients can see but not write.
func (c MapChannel[V]) ReadOnly() MapChannel[V] {
	return MapChannel[V]{restrict(c, channel.ReadOnly)}
}

func (c MapChannel[V]) tree(r Reader) *channel.Tree[V] {
	return channel.Entries[V](channel.Read(r, c.handle))
}

// Get returns the value under key, and whether there is one.
func (c MapChannel[V]) Get(r Reader, key string) (V, bool) { return c.tree(r).Get(key) }

// Len returns the number of keys.
func (c MapChannel[V]) Len(r Reader) int { return c.tree(r).Len() }

// All yields the entries in key order, as they were when it was called.
func (c MapChannel[V]) All(r Reader) iter.Seq2[string, V] { return c.tree(r).From("") }

// From is like All, starting at the first key that is not less than key.
func (c MapChannel[V]) From(r Reader, key string) iter.Seq2[string, V] { return c.tree(r).From(key) }

// Prefix is like All for the keys that start with prefix.
func (c MapChannel[V]) Prefix(r Reader, prefix string) iter.Seq2[string, V] {
	entries := c.From(r, prefix)
	return func(yield func(string, V) bool) {
		for key, v := range entries {
			if !strings.HasPrefix(key, prefix) || !yield(key, v) {
				return
			}
		}
	}
}

// Put writes v under key.
func (c MapChannel[V]) Put(w Writer, key string, v V) {
	channel.Write(w, c.handle, channel.Put, key, &v)
}

// Delete removes key, if it is there.
func (c MapChannel[V]) Delete(w Writer, key string) {
	channel.Write(w, c.handle, channel.Delete, key, nil)
}

// Overwrite makes entries the whole map. What other tasks of the step write to
// the channel is discarded; two of them may not both overwrite it.
func (c MapChannel[V]) Overwrite(w Writer, entries map[string]V) {
	channel.Write(w, c.handle, channel.Clear, "", nil)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		c.Put(w, key, entries[key])
	}
}

// Of returns the update that puts v under key.
func (c MapChannel[V]) Of(key string, v V) Update { return func(w Writer) { c.Put(w, key, v) } }
