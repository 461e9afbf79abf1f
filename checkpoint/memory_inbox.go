package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"
)

var _ InboxSaver = (*Memory)(nil)

// A memoryInbox is one thread's messages, of which it has at least one. A stored
// message is replaced, and never changed.
type memoryInbox struct {
	byKey     map[string]*Message
	addressed []*Message // addressed has those with an address, in the order of bySent.
}

func bySent(a, b *Message) int { return cmp.Or(a.Sent.Compare(b.Sent), cmp.Compare(a.Key, b.Key)) }

func byDue(a, b *Message) int {
	return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Thread, b.Thread), cmp.Compare(a.Key, b.Key))
}

// AmendInbox implements [InboxSaver].
func (m *Memory) AmendInbox(ctx context.Context, thread string, keys []string, plan func(Agenda, Inbox) (Amendment, error)) error {
	return m.Amend(ctx, thread, nil, func(agenda Agenda) (Amendment, error) {
		stored := m.inboxes[thread] // Amend holds the lock.
		inbox := Inbox{Found: map[string]Message{}, Addressed: len(stored.addressed)}
		if inbox.Addressed > 0 {
			inbox.LastSent = stored.addressed[inbox.Addressed-1].Sent
		}
		for _, key := range keys {
			if found, ok := stored.byKey[key]; ok {
				inbox.Found[key] = found.clone()
			}
		}
		return plan(agenda, inbox)
	})
}

// Message implements [InboxSaver].
func (m *Memory) Message(ctx context.Context, thread, key string) (Message, error) {
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	found, ok := m.inboxes[thread].byKey[key]
	if !ok {
		return Message{}, threadError(thread, fmt.Errorf("message %q: %w", key, ErrNotFound))
	}
	return found.clone(), nil
}

// Messages implements [InboxSaver].
func (m *Memory) Messages(ctx context.Context, thread, to string) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(Message{}, err)
			return
		}
		for _, found := range m.messages(thread, to) {
			if !yield(found.clone(), nil) {
				return
			}
		}
	}
}

func (m *Memory) messages(thread, to string) []*Message {
	m.mu.RLock()
	defer m.mu.RUnlock()
	stored := m.inboxes[thread]
	if to == "" {
		return slices.SortedFunc(maps.Values(stored.byKey), func(a, b *Message) int { return cmp.Compare(a.Key, b.Key) })
	}
	return slices.DeleteFunc(slices.Clone(stored.addressed), func(other *Message) bool { return other.To != to })
}

// Due implements [InboxSaver].
func (m *Memory) Due(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(Message{}, err)
			return
		}
		for next := m.dueAfter(new(Message)); next != nil; next = m.dueAfter(next) {
			if !yield(Message{Thread: next.Thread, Key: next.Key, Due: next.Due}, nil) {
				return
			}
		}
	}
}

// dueAfter returns the message that Due yields after last, or nil.
func (m *Memory) dueAfter(last *Message) *Message {
	m.mu.RLock()
	defer m.mu.RUnlock()
	i, found := slices.BinarySearchFunc(m.due, last, byDue)
	if found {
		i++
	}
	if i == len(m.due) {
		return nil
	}
	return m.due[i]
}

func (m *Message) clone() Message {
	c := *m
	c.Data = bytes.Clone(m.Data)
	return c
}

// changeInbox applies to a thread's inbox what b says of it. The caller holds mu.
func (m *Memory) changeInbox(thread string, b Batch) {
	if b.Delete {
		for key := range m.inboxes[thread].byKey {
			m.dropMessage(thread, key)
		}
	}
	for _, key := range b.Drop {
		m.dropMessage(thread, key)
	}
	for _, posted := range b.Post {
		m.dropMessage(thread, posted.Key)
		m.addMessage(thread, posted.clone())
	}
}

func (m *Memory) addMessage(thread string, added Message) {
	added.Thread = thread
	added.Sent = added.Sent.Truncate(time.Microsecond).UTC()
	added.Due = added.Due.Truncate(time.Microsecond).UTC()
	inbox := m.inboxes[thread]
	if inbox.byKey == nil {
		inbox.byKey = map[string]*Message{}
	}
	inbox.byKey[added.Key] = &added
	if added.To != "" {
		inbox.addressed = insertSorted(inbox.addressed, &added, bySent)
	}
	if !added.Due.IsZero() {
		m.due = insertSorted(m.due, &added, byDue)
	}
	m.inboxes[thread] = inbox
}

func (m *Memory) dropMessage(thread, key string) {
	inbox := m.inboxes[thread]
	dropped, ok := inbox.byKey[key]
	if !ok {
		return
	}
	delete(inbox.byKey, key)
	inbox.addressed = removeSorted(inbox.addressed, dropped, bySent)
	m.due = removeSorted(m.due, dropped, byDue)
	m.inboxes[thread] = inbox
	if len(inbox.byKey) == 0 {
		delete(m.inboxes, thread)
	}
}

func insertSorted(list []*Message, m *Message, order func(a, b *Message) int) []*Message {
	i, _ := slices.BinarySearchFunc(list, m, order)
	return slices.Insert(list, i, m)
}

// removeSorted returns the list without m, which need not be in it.
func removeSorted(list []*Message, m *Message, order func(a, b *Message) int) []*Message {
	i, found := slices.BinarySearchFunc(list, m, order)
	if !found {
		return list
	}
	return cut(list, i)
}
