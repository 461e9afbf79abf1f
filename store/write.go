package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Options are those of one write.
type Options struct {
	// IfVersion, if set, makes the write fail with [checkpoint.ErrVersion] unless the
	// item is at that version. Version 0 is that of a missing item.
	IfVersion *int64

	// TTL makes the item expire that long after the write. With zero, Put makes it stay
	// and Update gives it its former TTL again.
	TTL time.Duration

	// Step tells apart the writes that one task makes to one item. When the task is
	// repeated it finds each write by its item and step, so it may use each pair once.
	Step string

	// Repeat makes the write again each time that its task is repeated. It then needs
	// no Step, and leaves no receipt with the thread.
	Repeat bool
}

func (o Options) check() error {
	switch {
	case o.TTL < 0:
		return invalid("the TTL is negative")
	case o.TTL > maxTTL:
		return overLimit("the TTL is over 100 years: leave it out for an item that stays")
	}
	return nil
}

// Put creates or replaces an item.
func (s Space[T]) Put(ctx context.Context, key string, value T, opts Options) error {
	return s.write(ctx, key, opts, edit{replaces: true, apply: func(old record) (record, error) {
		return revise(old, value, opts.TTL)
	}})
}

// Update has change alter an item's value, which is the zero T if the item is missing,
// and stores the result. If another write comes between, it calls change again, so no
// update is lost. An error from change is returned, and nothing is stored.
func (s Space[T]) Update(ctx context.Context, key string, change func(*T) error, opts Options) error {
	return s.write(ctx, key, opts, edit{apply: func(old record) (_ record, err error) {
		var item Item[T]
		if old.version != 0 {
			item, err = itemOf[T](old)
		}
		if err != nil {
			return old, err
		}
		if err := change(&item.Value); err != nil {
			return old, err
		}
		return revise(old, item.Value, cmp.Or(opts.TTL, old.TTL))
	}})
}

// Delete removes an item. One that is missing is no error.
func (s Space[T]) Delete(ctx context.Context, key string, opts Options) error {
	return s.write(ctx, key, opts, edit{replaces: true, apply: func(record) (record, error) { return record{}, nil }})
}

// Renew starts an item's TTL again, and changes nothing else. It fails with
// [checkpoint.ErrNotFound] if the item is missing.
func (s Space[T]) Renew(ctx context.Context, key string) (expires time.Time, err error) {
	p, at, err := s.openItem(ctx, key)
	if err != nil {
		return expires, err
	}
	r, err := p.read(ctx, at)
	if err != nil || r.TTL == 0 {
		return expires, err
	}
	err = s.write(ctx, key, Options{Repeat: true}, edit{apply: func(old record) (record, error) {
		if old.version == 0 {
			return old, itemError(at, checkpoint.ErrNotFound)
		}
		old.expires = expiry(old.TTL)
		expires = old.expires
		return old, nil
	}})
	return expires, err
}

// Erase removes at once all the items of s and of the spaces below it. A task that is
// repeated erases again.
func (s Space[T]) Erase(ctx context.Context) error {
	p, err := s.open(ctx)
	if err != nil {
		return err
	}
	if len(p.namespace) == 0 {
		return invalid("erasing needs a label, so that a slip cannot empty the store")
	}
	if err := p.begin(ctx); err != nil {
		return err
	}
	return p.failed(ctx, p.saver.EraseItems(ctx, p.namespace))
}

// now returns the time as precisely as every saver keeps it.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// expiry returns when an item that is written now expires, or zero.
func expiry(ttl time.Duration) time.Time {
	if ttl == 0 {
		return time.Time{}
	}
	return now().Add(ttl).Truncate(time.Microsecond)
}

// maxVersion keeps versions within the numbers that JavaScript holds exactly.
const maxVersion = 1<<53 - 1

// revise returns the record that follows old.
func revise[T any](old record, value T, ttl time.Duration) (record, error) {
	data, err := encodeValue(value)
	if err != nil {
		return old, err
	}
	r := record{Created: old.Created, Updated: now(), TTL: ttl, Value: data, version: 1 + rand.Int64N(maxVersion), expires: expiry(ttl)}
	if old.version == 0 {
		r.Created = r.Updated
	}
	return r, nil
}

func encodeValue[T any](value T) (json.RawMessage, error) {
	data, err := encode(value)
	switch {
	case err != nil:
		return nil, invalid("the value cannot be stored: %w", err)
	case len(data) > MaxValue:
		return nil, overLimit("the value has %d bytes as JSON, and may have %d", len(data), MaxValue)
	case !utf8.Valid(data):
		return nil, invalid("the value is not UTF-8")
	}
	return data, nil
}

// An edit makes an item's next record from its latest. The zero record is a missing item.
type edit struct {
	apply func(old record) (record, error)

	// replaces is set if apply needs nothing of the old value, which may then be damaged.
	replaces bool
}

func (s Space[T]) write(ctx context.Context, key string, opts Options, e edit) error {
	p, at, err := s.openItem(ctx, key)
	if err != nil {
		return err
	}
	if err := opts.check(); err != nil {
		return err
	}
	if err := p.begin(ctx); err != nil {
		return err
	}
	w := write{place: p, edit: e, at: at, ifVersion: opts.IfVersion}
	if p.task == nil || opts.Repeat {
		return w.commit(ctx)
	}
	return w.commitOnce(ctx, opts.Step)
}

// begin readies the task, if there is one, for a write.
func (p place) begin(ctx context.Context) error {
	if p.task == nil {
		return nil
	}
	return p.task.Begin(ctx)
}

// A write is an edit on its way to a saver.
type write struct {
	place
	edit
	at        checkpoint.Address
	ifVersion *int64
	receipt   checkpoint.Receipt
}

// commit starts again whenever another write gets in first, so some write always succeeds.
func (w write) commit(ctx context.Context) error {
	for {
		swap, err := w.plan(ctx)
		if err != nil {
			return err
		}
		err = w.saver.SwapItem(ctx, swap)
		switch {
		case errors.Is(err, checkpoint.ErrExists):
			return nil // A worker that has since lost the thread made this same write.
		case !errors.Is(err, checkpoint.ErrVersion):
			return w.failed(ctx, err)
		}
	}
}

// plan reads the item, and returns the swap that makes the edit.
func (w write) plan(ctx context.Context) (checkpoint.Swap, error) {
	old, err := w.read(ctx, w.at)
	swap := checkpoint.Swap{Item: checkpoint.Item{Address: w.at}, Expect: old.version, Receipt: w.receipt}
	switch {
	case errors.Is(err, checkpoint.ErrCorrupt) && w.replaces && w.ifVersion == nil:
		swap.Expect = checkpoint.AnyVersion
	case err != nil && !errors.Is(err, checkpoint.ErrNotFound):
		return swap, err
	case w.ifVersion != nil && *w.ifVersion != old.version:
		return swap, itemError(w.at, checkpoint.ErrVersion)
	}
	next, err := w.apply(old)
	if err != nil || next.version == 0 {
		return swap, err
	}
	next.at = w.at
	swap.Item, err = next.stored()
	return swap, err
}
