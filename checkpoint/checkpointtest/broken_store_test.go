package checkpointtest

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A brokenStore is Memory with some methods of StoreSaver replaced.
type brokenStore struct {
	*checkpoint.Memory
	items func(context.Context, itemQuery) iter.Seq2[item, error]
	swap  func(context.Context, swap) error
	erase func(context.Context, []string) error
}

func (s *brokenStore) Items(ctx context.Context, q itemQuery) iter.Seq2[item, error] {
	return s.items(ctx, q)
}

func (s *brokenStore) SwapItem(ctx context.Context, w swap) error { return s.swap(ctx, w) }

func (s *brokenStore) EraseItems(ctx context.Context, prefix []string) error {
	return s.erase(ctx, prefix)
}

func wrapStore(m *checkpoint.Memory) *brokenStore {
	return &brokenStore{m, m.Items, m.SwapItem, m.EraseItems}
}

// reswap is the flaw of changing each swap.
func reswap(change func(*swap)) func(*brokenStore) {
	return func(s *brokenStore) {
		s.swap = func(ctx context.Context, w swap) error {
			change(&w)
			return s.Memory.SwapItem(ctx, w)
		}
	}
}

// relistItems is the flaw of loading all items, and yielding those that keep accepts.
func relistItems(keep func(itemQuery, item) bool) func(*brokenStore) {
	return func(s *brokenStore) {
		s.items = func(ctx context.Context, q itemQuery) iter.Seq2[item, error] {
			return func(yield func(item, error) bool) {
				var all []item
				for it, err := range s.Memory.Items(ctx, itemQuery{}) {
					if err != nil {
						return
					}
					all = append(all, it)
				}
				for _, it := range all {
					if keep(q, it) && !yield(it, nil) {
						return
					}
				}
			}
		}
	}
}

var storeFlaws = map[string]func(*brokenStore){
	"ConcurrentSwaps": reswap(func(w *swap) { w.Item.Data = nil }),
	"DamagedItem":     func(*brokenStore) {}, // The config does no damage.
	"Erase": func(s *brokenStore) {
		s.erase = func(ctx context.Context, prefix []string) error { return s.Memory.EraseItems(ctx, nil) }
	},
	"Expiry": reswap(func(w *swap) { w.Item.Expires = time.Time{} }),
	"ItemAliasing": func(s *brokenStore) {
		var kept []item
		reswap(func(w *swap) { kept = append(kept, w.Item) })(s)
		s.items = func(context.Context, itemQuery) iter.Seq2[item, error] {
			return func(yield func(item, error) bool) { yield(kept[0], nil) }
		}
	},
	"ItemContext": func(s *brokenStore) {
		s.swap = func(_ context.Context, w swap) error { return s.Memory.SwapItem(context.Background(), w) }
	},
	"ItemOrder":    relistItems(func(q itemQuery, it item) bool { return it.Under(q.Prefix) }),
	"ItemsAreLazy": relistItems(func(itemQuery, item) bool { return true }),
	"ItemsDurable": func(*brokenStore) {}, // The config forgets everything.
	"LargeItem":    reswap(func(w *swap) { w.Item.Data = slices.Clip(w.Item.Data[:min(len(w.Item.Data), 1<<16)]) }),
	"Prefixes": relistItems(func(q itemQuery, it item) bool {
		return strings.HasPrefix(strings.Join(it.Namespace, "."), strings.Join(q.Prefix, "."))
	}),
	"Receipt":     reswap(func(w *swap) { w.Receipt.Thread = "t" }),
	"ReceiptRace": reswap(func(w *swap) { w.Receipt = checkpoint.Receipt{} }),
	"Reclaim":     func(*brokenStore) {}, // The config counts too many.
	"Swap":        reswap(func(w *swap) { w.Expect = checkpoint.AnyVersion }),
}
