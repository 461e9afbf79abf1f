package channel

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"iter"
	"reflect"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/model"
)

var seed = maphash.MakeSeed()

// NewMessages defines a list of messages, keyed by their ids.
func NewMessages(name string) *Def {
	return newDef[model.Message](name, Messages, messages{})
}

// Conversation returns what a messages channel holds.
func Conversation(cur any) []model.Message {
	c, _ := cur.(conversation)
	return c.view()
}

// A conversation is the immutable value of a messages channel. No two of its
// messages have the same id.
type conversation struct {
	seq[model.Message]
	ids *idSet // ids is nil while the conversation is short enough to search.
}

// An idSet has every message id and answered call id that any version of a
// conversation has held, so that a new one is known without a search.
type idSet struct {
	mu     sync.Mutex
	hashes map[uint64]struct{}
}

// searchBelow is the length at which a conversation gets an idSet.
const searchBelow = 32

// add adds m's ids to the set, and reports whether its own is certainly new.
func (s *idSet) add(m *model.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.hashes)
	s.hashes[maphash.String(seed, m.ID)] = struct{}{}
	fresh := len(s.hashes) > before
	if m.CallID != "" {
		s.hashes[maphash.String(seed, m.CallID)] = struct{}{}
	}
	return fresh
}

// mayHave returns false only if no version of the conversation has held id.
func (s *idSet) mayHave(id string) bool {
	if s == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.hashes[maphash.String(seed, id)]
	return ok
}

// Answered reports whether a messages channel holds the result of a call.
func Answered(cur any, callID string) bool {
	c, _ := cur.(conversation)
	if callID == "" || !c.ids.mayHave(callID) {
		return false
	}
	for i := len(c.items) - 1; i >= 0; i-- {
		if c.items[i].CallID == callID {
			return true
		}
	}
	return false
}

// copy returns a conversation whose messages share nothing changeable with c's.
func (c conversation) copy() conversation {
	c.seq = own(slices.Clone(c.items))
	for i := range c.items {
		c.items[i].Parts = cloneParts(c.items[i].Parts)
	}
	return c
}

func (c conversation) index(id string) int {
	for i := len(c.items) - 1; i >= 0; i-- {
		if c.items[i].ID == id {
			return i
		}
	}
	return -1
}

// put returns c with m in the place of the message with its id, or else at the end.
func (c conversation) put(m *model.Message) conversation {
	if c.ids == nil && len(c.items) >= searchBelow {
		c.ids = &idSet{hashes: make(map[uint64]struct{}, 2*len(c.items))}
		for i := range c.items {
			c.ids.add(&c.items[i])
		}
	}
	isNew := false
	if c.ids != nil {
		isNew = c.ids.add(m)
	}
	if !isNew {
		if i := c.index(m.ID); i >= 0 {
			c.seq = own(slices.Clone(c.items))
			c.items[i] = *m
			return c
		}
	}
	c.seq = c.push(m)
	return c
}

// messages is the merger of a messages channel.
type messages struct{}

func (messages) apply(cur any, op *Op) any {
	c, _ := cur.(conversation)
	switch op.Verb {
	case Put:
		return c.put(op.Val.(*model.Message))
	case Delete:
		if i := c.index(op.Key); i >= 0 {
			c.seq = own(slices.Concat(c.items[:i], c.items[i+1:]))
		}
		return c
	}
	return conversation{}
}

func (messages) items(cur any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		items := Conversation(cur)
		for i := range items {
			if !yield(items[i].ID, &items[i]) {
				return
			}
		}
	}
}

func (messages) decode(data []byte) (any, error) {
	m := new(model.Message)
	return m, json.Unmarshal(data, m)
}

// survives reports whether m is known to be what its JSON, data, decodes to,
// which spares the decoding. Invalid UTF-8 is written as \ufffd.
func survives(m *model.Message, data []byte) bool {
	rewritten := func(p model.Part) bool { return p.Image != nil || p.Opaque != nil }
	return !slices.ContainsFunc(m.Parts, rewritten) && !bytes.Contains(data, []byte(`\ufffd`))
}

// cloneParts returns parts that share nothing changeable with the given ones.
func cloneParts(parts []model.Part) []model.Part {
	if len(parts) == 0 {
		return nil
	}
	parts = slices.Clip(slices.Clone(parts))
	for i := range parts {
		p := &parts[i]
		if p.Call != nil {
			p.Call = new(*p.Call)
		}
		if p.Image != nil {
			p.Image = &model.Image{URL: p.Image.URL, MediaType: p.Image.MediaType, Data: slices.Clone(p.Image.Data)}
		}
		if p.Opaque != nil {
			p.Opaque = &model.Opaque{Provider: p.Opaque.Provider, Data: slices.Clone(p.Opaque.Data)}
		}
	}
	return parts
}

// Borrow returns the stored form of ops, which start a child's conversation.
// Runs of messages that the parent's conversation holds unchanged become
// references to it.
func (d *Def) Borrow(dst []Change, ops []Op, parent any) []Change {
	held := Conversation(parent)
	next := 0 // Borrowed messages keep their order, so the search only moves forward.
	find := func(op *Op) int {
		if op.Verb != Put {
			return -1
		}
		i := slices.IndexFunc(held[next:], func(m model.Message) bool { return m.ID == op.Key })
		if i < 0 || !reflect.DeepEqual(&held[next+i], op.Val) {
			return -1
		}
		return next + i
	}
	from := -1 // This is where the current range of borrowed messages starts, if there is one.
	for i := range ops {
		at := find(&ops[i])
		switch {
		case at < 0:
			dst = append(dst, d.Change(&ops[i]))
			from = -1
			continue
		case from < 0 || at != next:
			dst = append(dst, Change{Channel: d.Name, Kind: d.Kind, Access: d.Access, Verb: Inherit})
			from = at
		}
		next = at + 1
		dst[len(dst)-1].Data = encodeSpan(from, next)
	}
	return dst
}
