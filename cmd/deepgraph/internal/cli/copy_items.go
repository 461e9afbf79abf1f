package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// itemsAtOnce is how many items are written together, so that they can share commits.
const itemsAtOnce = 32

// storeSaver cannot fail: both kinds of database have a store.
func (s *store) storeSaver() checkpoint.StoreSaver { return s.Saver.(checkpoint.StoreSaver) }

// copyItems copies the items that the target lacks, and goes on past one that is damaged
// or that differs there. Receipts go with their threads, which have been copied by now.
func (r *copyReport) copyItems(ctx context.Context, source, target *store) error {
	var part []checkpoint.Item
	for item, err := range source.storeSaver().Items(ctx, checkpoint.ItemQuery{}) {
		switch {
		case errors.Is(err, checkpoint.ErrCorrupt):
			r.SkippedItems = append(r.SkippedItems, err.Error())
			continue
		case err != nil:
			return err
		}
		part = append(part, item)
		if len(part) < itemsAtOnce {
			continue
		}
		if err := r.addItems(ctx, target, part); err != nil {
			return err
		}
		part = nil
	}
	return r.addItems(ctx, target, part)
}

func (r *copyReport) addItems(ctx context.Context, target *store, items []checkpoint.Item) error {
	copied := make([]bool, len(items))
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { copied[i], errs[i] = copyItem(ctx, target, item) })
	}
	wg.Wait()
	var fatal error
	for i, err := range errs {
		switch {
		case copied[i]:
			r.Items++
		case endsCopy(err):
			fatal = err
		case err != nil:
			r.SkippedItems = append(r.SkippedItems, err.Error())
		}
	}
	return fatal
}

// copyItem reports false with no error if the target has the same item.
func copyItem(ctx context.Context, target *store, item checkpoint.Item) (copied bool, _ error) {
	err := target.storeSaver().SwapItem(ctx, checkpoint.Swap{Item: item})
	if !errors.Is(err, checkpoint.ErrVersion) {
		return err == nil, err
	}
	there, err := target.storeSaver().Item(ctx, item.Address)
	if err == nil && !bytes.Equal(there.Data, item.Data) {
		err = fmt.Errorf("%s already has a different item %q in %q", target.name, item.Key, item.Namespace)
	}
	return false, err
}
