package checkpointtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

type (
	address   = checkpoint.Address
	item      = checkpoint.Item
	itemQuery = checkpoint.ItemQuery
	swap      = checkpoint.Swap
)

// These are times at which an item has expired, and has not, by any clock.
var (
	longAgo = time.Date(1999, 1, 2, 3, 4, 5, 0, time.UTC)
	farOff  = time.Date(9000, 1, 2, 3, 4, 5, 6000, time.UTC)
)

func (e *env) storeSaver() checkpoint.StoreSaver {
	s, ok := e.saver.(checkpoint.StoreSaver)
	if !ok {
		e.Skip("the saver is not a StoreSaver")
	}
	return s
}

// note returns an item at version 1, whose data follows from its address.
func note(key string, namespace ...string) item {
	return item{Address: address{Namespace: namespace, Key: key}, Version: 1, Data: fmt.Appendf(nil, "%q%q", namespace, key)}
}

// revised returns it at another version.
func revised(it item, version int64) item {
	it.Version = version
	it.Data = fmt.Appendf(nil, "version %d", version)
	return it
}

func expiring(it item, expires time.Time) item {
	it.Expires = expires
	return it
}

func (e *env) swap(s swap) error { return e.storeSaver().SwapItem(e.ctx, s) }

// add stores items that are missing.
func (e *env) add(items ...item) {
	e.Helper()
	for _, it := range items {
		e.must(e.swap(swap{Item: it}))
	}
}

func (e *env) items(q itemQuery) (items []item) {
	e.Helper()
	for it, err := range e.storeSaver().Items(e.ctx, q) {
		e.must(err)
		items = append(items, it)
	}
	return items
}

func sameItem(a, b item) bool {
	return a.Compare(b.Address) == 0 && a.Version == b.Version && a.Expires.Equal(b.Expires) && bytes.Equal(a.Data, b.Data)
}

func showItem(it item) string {
	return fmt.Sprintf("{%.40q %.40q %d %v %.40q}", it.Namespace, it.Key, it.Version, it.Expires, it.Data)
}

func (e *env) wantItems(q itemQuery, want ...item) {
	e.Helper()
	got := e.items(q)
	for i := range min(len(got), len(want)) {
		if !sameItem(got[i], want[i]) {
			e.Fatalf("Items(%.40q): item %d is %s, want %s", q.Prefix, i, showItem(got[i]), showItem(want[i]))
		}
	}
	if len(got) != len(want) {
		e.Fatalf("Items(%.40q) yields %d items, want %d", q.Prefix, len(got), len(want))
	}
}

// wantStore checks all the items, as they are listed and one by one.
func (e *env) wantStore(want ...item) {
	e.Helper()
	e.wantItems(itemQuery{}, want...)
	for _, it := range want {
		got, err := e.storeSaver().Item(e.ctx, it.Address)
		e.must(err)
		if !sameItem(got, it) {
			e.Fatalf("got item %s, want %s", showItem(got), showItem(it))
		}
	}
}

func (e *env) wantNoItem(at address) {
	e.Helper()
	_, err := e.storeSaver().Item(e.ctx, at)
	e.wantErr(fmt.Sprintf("Item(%q)", at), err, checkpoint.ErrNotFound)
}

func testSwap(e *env) {
	first := note("k", "a")
	removal := item{Address: first.Address}
	e.wantNoItem(first.Address)
	e.wantErr("replacing a missing item", e.swap(swap{Item: first, Expect: 1}), checkpoint.ErrVersion)
	e.wantErr("removing a missing item", e.swap(swap{Item: removal, Expect: 1}), checkpoint.ErrVersion)
	e.must(e.swap(swap{Item: removal}))
	e.wantStore()

	e.add(first)
	second := revised(first, checkpoint.AnyVersion-1)
	for _, expect := range []int64{0, 2} {
		e.wantErr("replacing another version", e.swap(swap{Item: second, Expect: expect}), checkpoint.ErrVersion)
		e.wantErr("removing another version", e.swap(swap{Item: removal, Expect: expect}), checkpoint.ErrVersion)
	}
	e.wantStore(first)
	e.must(e.swap(swap{Item: second, Expect: 1}))
	e.wantStore(second)
	e.must(e.swap(swap{Item: removal, Expect: second.Version}))
	e.wantNoItem(first.Address)

	empty := item{Address: first.Address, Version: 7}
	for _, it := range []item{first, empty} {
		e.must(e.swap(swap{Item: it, Expect: checkpoint.AnyVersion}))
		e.wantStore(it)
	}
	e.must(e.swap(swap{Item: removal, Expect: checkpoint.AnyVersion}))
	e.wantStore()
	e.wantList(checkpoint.Query{})
}

// lookalikes returns items whose addresses a joined string or a pattern would confuse, in order.
func lookalikes() []item {
	items := []item{
		note("k", "acme"), note("k", "acme", "corp"), note("corp", "acme"), note("k", "acme-corp"), note("k", "acme\x01"),
		note("k", "a_b"), note("k", "a-b"), note("k", "a%b"), note("k", "a.b"), note("k", "a:b"), note("k", "a/b"), note("k", "a,b"),
		note("k", "a", "b"), note("b", "a"), note("b/k", "a"), note("k", "ab"), note("k", "A"), note("k", "%"), note("k", "*"),
		note("k", "NULL"), note("k", `"{\}`), note("k", "é"), note("\xff", "\xff\xff"), note("k", "\xff\xff", "\xff"),
		note(strings.Repeat("k", 1023), "l"), note("k", slices.Repeat([]string{"m"}, 32)...),
	}
	slices.SortFunc(items, func(a, b item) int { return a.Compare(b.Address) })
	return items
}

func under(items []item, prefix []string) []item {
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool { return !it.Under(prefix) })
}

func testPrefixes(e *env) {
	all := lookalikes()
	e.add(all...)
	e.wantStore(all...)
	for _, it := range all {
		e.wantItems(itemQuery{Prefix: it.Namespace}, under(all, it.Namespace)...)
	}
	e.wantItems(itemQuery{Prefix: []string{"acme"}}, note("corp", "acme"), note("k", "acme"), note("k", "acme", "corp"))
	e.wantItems(itemQuery{Prefix: []string{"acm"}})
}

func testItemOrder(e *env) {
	all := []item{note("a", "n"), note("z", "n"), note("a", "n", "a"), note("a", "n", "a", "b"), note("a", "n", "a!"), note("a", "n!")}
	for _, it := range slices.Backward(all) {
		e.add(it)
	}
	for i, it := range all {
		e.wantItems(itemQuery{From: it.Address}, all[i:]...)
		e.wantItems(itemQuery{From: address{Namespace: it.Namespace, Key: it.Key + "\x01"}}, all[i+1:]...)
	}
	e.wantItems(itemQuery{Prefix: []string{"n"}, From: address{Namespace: []string{"n", "a\x01"}}}, all[4])
	e.wantItems(itemQuery{Prefix: []string{"n", "a"}, From: all[0].Address}, all[2:4]...)
	e.wantItems(itemQuery{Prefix: []string{"n", "a"}, From: all[5].Address})
	e.wantItems(itemQuery{Prefix: []string{"n!"}, SkipData: true}, item{Address: all[5].Address, Version: 1})
}

func testErase(e *env) {
	s := e.storeSaver()
	left := lookalikes()
	left[0].Expires = farOff
	e.add(left...)
	e.must(s.EraseItems(e.ctx, []string{"none"}))
	for len(left) > 0 {
		prefix := left[0].Namespace
		e.must(s.EraseItems(e.ctx, prefix))
		left = slices.DeleteFunc(left, func(it item) bool { return it.Under(prefix) })
		e.wantItems(itemQuery{}, left...)
	}
}

func testExpiry(e *env) {
	gone, kept := expiring(note("gone", "a"), longAgo), expiring(note("kept", "a"), farOff)
	e.add(kept, gone)
	e.wantNoItem(gone.Address)
	e.wantStore(kept)
	e.wantErr("replacing an expired version", e.swap(swap{Item: revised(gone, 2), Expect: 1}), checkpoint.ErrVersion)

	// The time of the item that it replaces must not take the new one away.
	again := note("gone", "a")
	e.add(again, note("other", "a"))
	e.wantStore(again, kept, note("other", "a"))
}

func testReclaim(e *env) {
	e.storeSaver()
	if e.config.CountItems == nil {
		e.Skip("Config.CountItems is nil")
	}
	kept := expiring(note("kept", "a"), farOff)
	e.add(kept)
	for i := range 3 * checkpoint.ExpiredPerSwap {
		e.add(expiring(note("k", fmt.Sprint(i)), longAgo))
	}
	e.add(note("last", "a"))
	if n := e.config.CountItems(e.TB, e.saver); n != 2 {
		e.Fatalf("%d items take up space, want the 2 that have not expired", n)
	}
	e.wantStore(kept, note("last", "a"))
}

func testReceipt(e *env) {
	first := note("k", "a")
	receipt := checkpoint.Receipt{Thread: "t", Key: "op"}
	e.wantErr("a swap from another version", e.swap(swap{Item: first, Expect: 5, Receipt: receipt}), checkpoint.ErrVersion)
	e.wantInbox("t")
	e.must(e.swap(swap{Item: first, Receipt: receipt}))
	e.wantInbox("t", message{Key: "op"})
	e.wantMissing("t")

	for _, expect := range []int64{0, 1, checkpoint.AnyVersion} {
		e.wantErr("a repeated swap", e.swap(swap{Item: revised(first, 2), Expect: expect, Receipt: receipt}), checkpoint.ErrExists)
	}
	e.wantStore(first)
	removal := swap{Item: item{Address: first.Address}, Expect: 1, Receipt: checkpoint.Receipt{Thread: "u", Key: "op"}}
	e.must(e.swap(removal))
	e.wantErr("a swap repeated after a removal", e.swap(swap{Item: first, Receipt: receipt}), checkpoint.ErrExists)
	e.add(first)
	e.wantErr("a repeated removal", e.swap(removal), checkpoint.ErrExists)

	e.write("t", batch{Delete: true})
	e.wantInbox("t")
	e.wantStore(first)
}

func testReceiptRace(e *env) {
	e.storeSaver()
	for round := range 10 {
		var applied atomic.Int64
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				err := e.swap(swap{Item: note(fmt.Sprint(i), fmt.Sprint(round)), Receipt: checkpoint.Receipt{Thread: "t", Key: fmt.Sprint(round)}})
				if err == nil {
					applied.Add(1)
				} else if !errors.Is(err, checkpoint.ErrExists) {
					e.Errorf("unexpected error: %v", err)
				}
			})
		}
		wg.Wait()
		stored := e.items(itemQuery{Prefix: []string{fmt.Sprint(round)}})
		if applied.Load() != 1 || len(stored) != 1 {
			e.Fatalf("%d swaps with one receipt succeeded and stored %d items, want 1", applied.Load(), len(stored))
		}
	}
}

func testConcurrentSwaps(e *env) {
	const writers, each = 8, 10
	s := e.storeSaver()
	counter := note("counter", "a")
	increment := func() error {
		old, err := s.Item(e.ctx, counter.Address)
		if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
		return s.SwapItem(e.ctx, swap{Item: revised(counter, old.Version+1), Expect: old.Version})
	}
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for done := 0; done < each; {
				err := increment()
				if err == nil {
					done++
				} else if !errors.Is(err, checkpoint.ErrVersion) {
					e.Errorf("unexpected error: %v", err)
					return
				}
			}
		})
	}
	wg.Wait()
	e.wantStore(revised(counter, writers*each))
}

func testLargeItem(e *env) {
	var all []item
	for i := range 6 {
		large := note(fmt.Sprint(i), "a")
		large.Data = bytes.Repeat(large.Data, 150_000)
		all = append(all, large)
	}
	e.add(all...)
	e.wantStore(all...)
	all[1].Data = all[1].Data[:40_000]
	all[2].Data = []byte("small")
	for _, it := range all[1:3] {
		e.must(e.swap(swap{Item: it, Expect: 1}))
	}
	e.wantStore(all...)
}

func testItemsAreLazy(e *env) {
	s := e.storeSaver()
	const count, size = 400, 10_000
	var all []item
	for i := range count {
		it := note(fmt.Sprintf("%03d", i), "a")
		it.Data = make([]byte, size)
		all = append(all, it)
	}
	var wg sync.WaitGroup
	for part := range slices.Chunk(all, count/8) {
		wg.Go(func() {
			for _, it := range part {
				if err := s.SwapItem(e.ctx, swap{Item: it}); err != nil {
					e.Errorf("unexpected error: %v", err)
				}
			}
		})
	}
	wg.Wait()
	e.wantItems(itemQuery{}, all...)
	used := allocated(func() {
		for _, err := range s.Items(e.ctx, itemQuery{}) {
			e.must(err)
			break
		}
	})
	if used > count*size/3 {
		e.Fatalf("reading the first item allocated %d bytes, of %d that are stored", used, count*size)
	}
	for it, err := range s.Items(e.ctx, itemQuery{}) { // A listing must not block a write.
		e.must(err)
		e.must(e.swap(swap{Item: revised(it, 2), Expect: 1}))
		break
	}
}

func testItemAliasing(e *env) {
	spoil := func(it item) {
		it.Namespace[0] = "spoiled"
		clear(it.Data)
	}
	given := note("k", "a")
	e.add(given)
	spoil(given)
	e.wantStore(note("k", "a"))
	got, err := e.storeSaver().Item(e.ctx, note("k", "a").Address)
	e.must(err)
	spoil(got)
	spoil(e.items(itemQuery{})[0])
	e.wantStore(note("k", "a"))
}

func testItemContext(e *env) {
	s := e.storeSaver()
	first := note("k", "a")
	e.add(first)
	ended, cancel := context.WithCancel(e.ctx)
	cancel()
	_, err := s.Item(ended, first.Address)
	e.wantErr("Item", err, context.Canceled)
	err = nil
	for _, err = range s.Items(ended, itemQuery{}) {
		break
	}
	e.wantErr("Items", err, context.Canceled)
	e.wantErr("SwapItem", s.SwapItem(ended, swap{Item: revised(first, 2), Expect: 1}), context.Canceled)
	e.wantErr("EraseItems", s.EraseItems(ended, first.Namespace), context.Canceled)
	e.wantStore(first)
}

func testItemsDurable(e *env) {
	s := e.storeSaver()
	if e.config.Reopen == nil {
		e.Skip("Config.Reopen is nil")
	}
	first := swap{Item: expiring(note("k", "a"), farOff), Receipt: checkpoint.Receipt{Thread: "t", Key: "op"}}
	e.must(e.swap(first))
	e.add(note("k", "b"))
	e.must(s.EraseItems(e.ctx, []string{"b"}))
	e.saver = e.config.Reopen(e.TB, e.saver)
	e.wantStore(first.Item)
	e.wantErr("a repeated swap", e.swap(first), checkpoint.ErrExists)
}

func testDamagedItem(e *env) {
	s := e.storeSaver()
	if e.config.DamageItem == nil {
		e.Skip("Config.DamageItem is nil")
	}
	damaged := expiring(note("b", "n"), farOff)
	e.add(note("a", "n"), damaged, note("c", "n"))
	e.config.DamageItem(e.TB, e.saver, damaged.Address)
	_, err := s.Item(e.ctx, damaged.Address)
	e.wantErr("a damaged item", err, checkpoint.ErrCorrupt)
	var got []string
	for it, err := range s.Items(e.ctx, itemQuery{}) {
		if err != nil {
			e.wantErr("listing a damaged item", err, checkpoint.ErrCorrupt)
			it.Key = "error"
		}
		got = append(got, it.Key)
	}
	if want := []string{"a", "error", "c"}; !slices.Equal(got, want) {
		e.Fatalf("Items yields %q, want %q", got, want)
	}

	e.must(e.swap(swap{Item: note("b", "n"), Expect: checkpoint.AnyVersion}))
	e.wantStore(note("a", "n"), note("b", "n"), note("c", "n"))
	e.config.DamageItem(e.TB, e.saver, damaged.Address)
	e.must(s.EraseItems(e.ctx, damaged.Namespace))
	e.wantStore()
}
