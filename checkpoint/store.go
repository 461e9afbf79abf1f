package checkpoint

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"
)

// A StoreSaver is an [InboxSaver] that also keeps items, which belong to no thread.
// Package store builds values, filters and ranking on these methods.
//
// To every method, an item that has expired by this process's clock is missing. Each
// swap that succeeds also removes up to [ExpiredPerSwap] of those, earliest first, so
// they cannot pile up and nothing has to sweep them.
type StoreSaver interface {
	InboxSaver

	// Item returns an item, or [ErrNotFound].
	Item(ctx context.Context, at Address) (Item, error)

	// Items yields the items that q selects, in the order of [Address.Compare]. It is
	// lazy, and its cost follows the number that it yields. Errors are as for
	// [InboxSaver.Messages].
	Items(ctx context.Context, q ItemQuery) iter.Seq2[Item, error]

	// SwapItem applies all of s or none of it, and returns once it would survive a
	// crash. It fails with [ErrExists] if the receipt is there already, and otherwise
	// with [ErrVersion] if the item is not at the version that s expects.
	SwapItem(ctx context.Context, s Swap) error

	// EraseItems removes at once all items whose namespace starts with the labels of
	// prefix, even if they are damaged or have expired. Prefix is not empty.
	EraseItems(ctx context.Context, prefix []string) error
}

// ExpiredPerSwap is how many expired items one swap removes.
const ExpiredPerSwap = 16

// An Address names an item. It has at least one label. No label or key is empty or
// holds a NUL, and together they have at most 1,024 bytes.
type Address struct {
	Namespace []string
	Key       string
}

// Compare orders addresses label by label and then by key, so a namespace's own
// items come just before those of the namespaces below it.
func (a Address) Compare(b Address) int {
	return cmp.Or(slices.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Key, b.Key))
}

// Under reports whether a's namespace starts with the labels of prefix.
func (a Address) Under(prefix []string) bool {
	return len(a.Namespace) >= len(prefix) && slices.Equal(a.Namespace[:len(prefix)], prefix)
}

// An Item is opaque data at an address.
type Item struct {
	Address

	// Version is the writer's choice, from 1 to below [AnyVersion].
	Version int64

	// Expires, unless it is zero, is when the item goes. It is kept as a message's times are.
	Expires time.Time

	Data []byte
}

// Expired reports whether the item is gone at the given time.
func (it Item) Expired(now time.Time) bool { return !it.Expires.IsZero() && !it.Expires.After(now) }

// An ItemQuery selects items. The zero ItemQuery selects all.
type ItemQuery struct {
	// Prefix selects the items whose namespace starts with these labels.
	Prefix []string

	// From leaves out the items before it. Its key may be empty, and its last
	// label or its key may end with the byte 1, to start after a name.
	From Address

	// SkipData leaves each item's Data nil.
	SkipData bool
}

// Start returns the lowest address that q could select.
func (q ItemQuery) Start() Address {
	first := Address{Namespace: q.Prefix}
	if q.From.Compare(first) > 0 {
		return q.From
	}
	return first
}

// AnyVersion makes a [Swap] replace whatever is there, even if it is damaged.
const AnyVersion = math.MaxInt64

// A Swap replaces or removes one item.
type Swap struct {
	// Item is what to store. If its Version is 0, the item at its address is removed.
	Item Item

	// Expect is the version that the item must be at. Zero means that it is missing.
	Expect int64

	// Receipt makes a repeated swap apply once, unless it is zero.
	Receipt Receipt
}

// A Receipt is the id of an operation. It is kept as a message with only a Key in the
// inbox of the thread that made the swap, and so lasts as long as that thread.
type Receipt struct {
	Thread string
	Key    string
}
