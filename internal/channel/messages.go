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

// Borrow returns the stored form of ops, which start a child's conversation. Runs of
// messages that a conversation among the parent's values holds unchanged become
// references to it.
func (d *Def) Borrow(dst []Change, ops []Op, parent *Schema, values []any) []Change {
	var run loan // This is the current range of borrowed messages, if there is one.
	for i := range ops {
		one := run.find(&ops[i], parent, values)
		switch {
		case one.lender == nil:
			dst = append(dst, d.Change(&ops[i]))
			run.from = run.to
			continue
		case one.lender == run.lender && one.from == run.to && run.from < run.to:
			run.to = one.to
		default:
			run = one
			dst = append(dst, Change{Channel: d.Name, Kind: d.Kind, Access: d.Access, Verb: Inherit})
			if one.lender.Name != d.Name {
				dst[len(dst)-1].Key = one.lender.Name
			}
		}
		dst[len(dst)-1].Data = encodeSpan(run.from, run.to)
	}
	return dst
}

// A loan is a range of one of the parent's conversations.
type loan struct {
	lender   *Def
	held     []model.Message // held is all of that conversation.
	from, to int
}

// find returns the loan of the one message that op puts, or the zero loan. Borrowed
// messages mostly keep their order, so it first looks just after l.
func (l loan) find(op *Op, parent *Schema, values []any) loan {
	if op.Verb != Put {
		return loan{}
	}
	if l.to < len(l.held) && reflect.DeepEqual(&l.held[l.to], op.Val) {
		return loan{l.lender, l.held, l.to, l.to + 1}
	}
	for slot, def := range parent.Defs {
		if def.Kind != Messages {
			continue
		}
		c, _ := values[slot].(conversation)
		if !c.ids.mayHave(op.Key) {
			continue
		}
		i := c.index(op.Key)
		if i >= 0 && reflect.DeepEqual(&c.items[i], op.Val) {
			return loan{def, c.items, i, i + 1}
		}
	}
	return loan{}
}
