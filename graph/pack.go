package graph

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// storedChanges is the JSON form of Changes. The events of queued runs keep it.
type storedChanges struct {
	Writes      []storedWrite       `json:"writes,omitempty"`
	Removed     map[string][]string `json:"removed,omitempty"`
	Overwritten []string            `json:"overwritten,omitempty"`

	// Access has that of each channel that is written. Format 1 has none.
	Access map[string]channel.Access `json:"access,omitempty"`

	// Base is the checkpoint that the deltas are against, if there are any.
	Base address `json:"base,omitzero"`

	// Holder is the record, in the log of Base, that has the values left out.
	Holder uint64 `json:"holder,omitempty"`
}

// A storedWrite has a value, a delta, or the place of its value in the holder.
type storedWrite struct {
	channel.Recorded
	Delta []byte     `json:"delta,omitempty"`
	Held  *heldValue `json:"held,omitempty"`
}

// A heldValue finds a change in a record. Pruning may rewrite that, which the sum shows.
type heldValue struct {
	Index int    `json:"index"`
	Sum   uint32 `json:"sum"`
}

// An address finds a checkpoint in a thread. The salt tells it from one that has
// taken its number, in a new thread of the same name.
type address struct {
	Log  string `json:"log,omitempty"`
	Seq  uint64 `json:"seq"`
	Salt uint64 `json:"salt"`
}

// minPacked is the size from which a delta in an event is worth the loading of its base.
const minPacked = 1 << 10

// minHeld is the size from which a value in an event is worth the reading of its holder.
const minHeld = 512

// stored returns the JSON form of c. If that is packed, it refers to the thread's records.
func (c *Changes) stored(packed bool) (storedChanges, error) {
	values, err := c.storedValues()
	if err != nil {
		return storedChanges{}, err
	}
	stored := storedChanges{Removed: c.Removed, Overwritten: c.Overwritten, Access: map[string]channel.Access{}}
	var held map[uint32]int
	if packed {
		held = largeValues(c.holder.Changes)
	}
	for _, change := range values.Changes(nil) {
		w := storedWrite{Recorded: channel.Recorded{Channel: change.Channel, Kind: change.Kind, Verb: change.Verb, Key: change.Key, Edition: change.Edition}}
		sum := crc32.ChecksumIEEE(change.Data)
		index, isHeld := held[sum]
		isHeld = isHeld && bytes.Equal(c.holder.Changes[index].Data, change.Data)
		if packed && !isHeld && len(change.Data) >= minPacked {
			change = c.bases.Shrink([]channel.Change{change})[0]
		}
		switch {
		case isHeld:
			w.Held = &heldValue{Index: index, Sum: sum}
			stored.Base = c.before
			stored.Holder = c.holder.Seq
		case change.Delta:
			w.Delta = change.Data
			stored.Base = c.before
		default:
			w.Value = change.Data
		}
		stored.Writes = append(stored.Writes, w)
		stored.Access[w.Channel] = change.Access
	}
	return stored, nil
}

// storedValues returns what the task wrote, in stored form.
func (c *Changes) storedValues() (channel.Stored, error) {
	if c.encoded == nil {
		return c.frozen.Stored()
	}
	values := channel.Stored{}
	return values, applyStored(values, c.encoded)
}

// plainWrites returns sealed writes in stored form, if each only sets or puts an
// item. They then need not be encoded again.
func plainWrites(schema *channel.Schema, ops []channel.Op) []channel.Change {
	for i := range ops {
		if ops[i].Verb != channel.Set && ops[i].Verb != channel.Put {
			return nil
		}
	}
	return schema.Changes(ops)
}

// largeValues returns the indexes of the changes that hold a large value whole, by its sum.
func largeValues(changes []channel.Change) map[uint32]int {
	indexes := map[uint32]int{}
	for i, change := range changes {
		if !change.Delta && len(change.Data) >= minHeld {
			indexes[crc32.ChecksumIEEE(change.Data)] = i
		}
	}
	return indexes
}

func (s *storedChanges) writes() []channel.Change {
	writes := make([]channel.Change, len(s.Writes))
	for i, w := range s.Writes {
		writes[i] = channel.Change{Channel: w.Channel, Kind: w.Kind, Access: s.Access[w.Channel], Verb: w.Verb, Key: w.Key, Data: w.Value, Edition: w.Edition}
		if s.Access == nil {
			writes[i].Access = record.Format1Access(w.Channel)
		}
		if w.Delta != nil {
			writes[i].Delta = true
			writes[i].Data = w.Delta
		}
	}
	return writes
}

// restore is the inverse of [Changes.stored], given the writes with no deltas.
func (c *Changes) restore(stored *storedChanges, writes []channel.Change) error {
	values := channel.Stored{}
	for i := range writes {
		if err := values.Apply(&writes[i], nil); err != nil {
			return err
		}
	}
	*c = Changes{Removed: stored.Removed, Overwritten: stored.Overwritten}
	c.init(nil, nil, fixed(values))
	return nil
}

// MarshalJSON returns a form of the changes that only UnmarshalJSON should read.
func (c *Changes) MarshalJSON() ([]byte, error) {
	stored, err := c.stored(false)
	if err != nil {
		return nil, err
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements [json.Unmarshaler]. Channels are decoded as they are read.
func (c *Changes) UnmarshalJSON(data []byte) error {
	var stored storedChanges
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	writes := stored.writes()
	if channel.HasDelta(writes) || stored.Holder != 0 {
		return errors.New("the changes are packed: decode them as graph.PackedChanges, and use a graph.Unpacker")
	}
	return c.restore(&stored, writes)
}

// PackedChanges are the [Changes] of an event, for keeping beside their thread.
// Their JSON leaves a large item to the thread's own record of it, or gives how it
// differs from the thread's checkpoint. An [Unpacker] turns them back.
type PackedChanges struct {
	changes *Changes // changes is nil if these have been read from JSON.
	stored  storedChanges
}

// Pack returns c as PackedChanges, or nil if c is. The work is left to MarshalJSON.
func (c *Changes) Pack() *PackedChanges {
	if c == nil {
		return nil
	}
	return &PackedChanges{changes: c}
}

// MarshalJSON returns a form of the changes that only UnmarshalJSON should read.
func (p *PackedChanges) MarshalJSON() ([]byte, error) {
	if p.changes == nil {
		return json.Marshal(p.stored)
	}
	stored, err := p.changes.stored(true)
	if err != nil {
		return nil, err
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements [json.Unmarshaler]. It also reads the JSON of [Changes].
func (p *PackedChanges) UnmarshalJSON(data []byte) error {
	*p = PackedChanges{}
	return json.Unmarshal(data, &p.stored)
}

// An Unpacker turns the [PackedChanges] of one thread back into [Changes]. It
// keeps the items that it has rebuilt, so that reading events in order seldom
// loads a checkpoint. It is not safe for concurrent use.
type Unpacker struct {
	Saver  checkpoint.Saver
	Thread string

	rebuilt channel.Bases
	items   record.ItemReader
}

// Unpack returns the changes that were packed, or nil if p is nil. If they need
// a checkpoint that has been pruned or rolled back, or is not stored yet, the
// error is [checkpoint.ErrNotFound]. Pruning and rollbacks keep what the stored
// events of queued runs need.
func (u *Unpacker) Unpack(ctx context.Context, p *PackedChanges) (*Changes, error) {
	if p == nil {
		return nil, nil
	}
	if p.changes != nil {
		return p.changes, nil
	}
	writes, err := u.expandFromAnywhere(ctx, &p.stored)
	if err != nil {
		return nil, inThread(u.Thread, err)
	}
	c := new(Changes)
	if err := c.restore(&p.stored, writes); err != nil {
		return nil, inThread(u.Thread, fmt.Errorf("%w: %w", checkpoint.ErrCorrupt, err))
	}
	return c, nil
}

// expand returns the stored writes with no deltas.
func (u *Unpacker) expand(ctx context.Context, stored *storedChanges) ([]channel.Change, error) {
	packed := stored.writes()
	if stored.Holder != 0 {
		if err := u.fillHeld(ctx, stored, packed); err != nil {
			return nil, err
		}
	}
	writes, err := channel.Expand(packed, u.rebuilt)
	if err != nil { // A delta's checksum shows that the item kept is not its base.
		base, err := u.load(ctx, stored.Base)
		if err != nil {
			return nil, err
		}
		writes, err = channel.Expand(packed, base)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", checkpoint.ErrCorrupt, err)
		}
	}
	for i := range packed {
		if packed[i].Delta {
			u.rebuilt = u.rebuilt.With(writes[i:i+1], channel.Bases{})
		}
	}
	return writes, nil
}

// fillHeld gives the stored writes the values that they left to their holder.
func (u *Unpacker) fillHeld(ctx context.Context, stored *storedChanges, writes []channel.Change) error {
	thread, err := Archive{u.Saver}.thread(u.Thread)
	if err != nil {
		return err
	}
	held, err := thread.Changes(ctx, stored.Base.Log, stored.Holder)
	if err != nil {
		return err
	}
	for i, w := range stored.Writes {
		if w.Held == nil {
			continue
		}
		index := w.Held.Index
		if index < 0 || index >= len(held) || crc32.ChecksumIEEE(held[index].Data) != w.Held.Sum {
			return fmt.Errorf("record %d: %w", stored.Holder, checkpoint.ErrNotFound)
		}
		writes[i].Data = held[index].Data
	}
	return nil
}

func (u *Unpacker) load(ctx context.Context, base address) (channel.Stored, error) {
	thread, err := Archive{u.Saver}.thread(u.Thread)
	if err != nil {
		return nil, err
	}
	at, err := thread.Load(ctx, base.Log, base.Seq)
	switch {
	case err != nil:
		return nil, err
	case at == nil || at.Salt != base.Salt:
		return nil, fmt.Errorf("checkpoint %d: %w", base.Seq, checkpoint.ErrNotFound)
	}
	return at.State.Values, nil
}
