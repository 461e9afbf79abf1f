package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"sort"
	"sync"
)

// Memory is a [StoreSaver] that lasts as long as the process. The zero value is
// ready to use, and must not be copied after that.
type Memory struct {
	mu      sync.RWMutex
	threads map[string]*memoryThread
	lists   map[threadList]threadIndex
	holders map[string]*memoryClaim
	tokens  map[string]Token // tokens has each thread's highest token.

	runs     map[RunQuery]runIndex // runs has the answer to each query.
	lastRun  uint64
	watchers map[chan struct{}]string // watchers has the thread that each one watches.

	inboxes map[string]memoryInbox
	due     []*Message // due has the messages with a due time, in the order of byDue.

	items    []*Item // items are in the order of byAddress. Each is replaced, and never changed.
	expiring []*Item // expiring has those that expire, in the order of byExpiry.
}

// init makes the maps on first use. The caller holds mu.
func (m *Memory) init() {
	if m.threads == nil {
		m.threads = map[string]*memoryThread{}
		m.lists = map[threadList]threadIndex{}
		m.holders = map[string]*memoryClaim{}
		m.tokens = map[string]Token{}
		m.runs = map[RunQuery]runIndex{}
		m.watchers = map[chan struct{}]string{}
		m.inboxes = map[string]memoryInbox{}
	}
}

// A memoryThread is one stored thread. Readers use its records without the
// lock, so a record is never changed once it has been appended.
type memoryThread struct {
	head Thread
	logs map[string][]Record // Each log has its oldest record first, and is never empty.
	runs map[string]*Run
}

// clone returns a head that shares nothing with the stored one.
func (t *memoryThread) clone() Thread {
	h := t.head
	h.Metadata = maps.Clone(h.Metadata)
	h.Data = bytes.Clone(h.Data)
	return h
}

// below returns the records of log with Seq less than seq.
func below(log []Record, seq uint64) []Record {
	return log[:sort.Search(len(log), func(i int) bool { return log[i].Seq >= seq })]
}

// Claim implements [Saver].
func (m *Memory) Claim(ctx context.Context, thread string, token Token) (Claim, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.init()
	switch {
	case token == Token{}:
		if m.holders[thread] != nil {
			return nil, threadError(thread, ErrClaimed)
		}
	case token.Compare(m.tokens[thread]) <= 0:
		return nil, threadError(thread, ErrFenced)
	default:
		m.tokens[thread] = token
	}
	c := &memoryClaim{m, thread}
	m.holders[thread] = c
	return c, nil
}

// Claimed implements [ClaimReader].
func (m *Memory) Claimed(ctx context.Context, thread string) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.holders[thread] != nil, ctx.Err()
}

// Thread implements [Saver].
func (m *Memory) Thread(ctx context.Context, id string) (Thread, error) {
	if err := ctx.Err(); err != nil {
		return Thread{}, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	t := m.threads[id]
	if t == nil {
		return Thread{}, threadError(id, ErrNotFound)
	}
	return t.clone(), nil
}

// Threads implements [Saver].
func (m *Memory) Threads(ctx context.Context, q Query) iter.Seq2[Thread, error] {
	return func(yield func(Thread, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(Thread{}, err)
			return
		}
		var last *Thread
		for {
			head, ok := m.threadBefore(q, last)
			if !ok || !yield(head, nil) {
				return
			}
			last = &head
		}
	}
}

// threadBefore returns the match of q that Threads yields after last, or first if
// that is nil.
func (m *Memory) threadBefore(q Query, last *Thread) (Thread, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	older := m.lists[listFor(q)]
	if last != nil {
		i, _ := older.search(last)
		older = older[:i]
	}
	for _, t := range slices.Backward(older) {
		if q.Match(t.head) {
			return t.clone(), true
		}
	}
	return Thread{}, false
}

// Logs implements [Saver].
func (m *Memory) Logs(ctx context.Context, thread string) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	t := m.threads[thread]
	if t == nil {
		return nil, nil
	}
	return slices.Sorted(maps.Keys(t.logs)), nil
}

// Read implements [Saver].
func (m *Memory) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(Record{}, err)
			return
		}
		for _, r := range slices.Backward(m.records(thread, log, cmp.Or(upTo, math.MaxUint64))) {
			r.Data = bytes.Clone(r.Data)
			if !yield(r, nil) {
				return
			}
		}
	}
}

// records returns part of a log, which no later write will change.
func (m *Memory) records(thread, log string, upTo uint64) []Record {
	m.mu.RLock()
	defer m.mu.RUnlock()
	t := m.threads[thread]
	switch {
	case t == nil:
		return nil
	case upTo >= t.head.Seq:
		return t.logs[log]
	}
	return below(t.logs[log], upTo+1)
}

// A memoryClaim holds its thread for as long as it is the one in holders.
type memoryClaim struct {
	m      *Memory
	thread string
}

func (c *memoryClaim) Write(ctx context.Context, b Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m := c.m
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.holders[c.thread] != c {
		return threadError(c.thread, ErrFenced)
	}
	return m.write(c.thread, b)
}

// write applies all of b, or none of it. The caller holds mu.
func (m *Memory) write(thread string, b Batch) error {
	old := m.threads[thread]
	t := old
	if t == nil || b.Delete {
		t = &memoryThread{head: Thread{ID: thread}}
	}
	if err := t.checkOrder(b); err != nil {
		return threadError(thread, err)
	}
	if b.Delete && old != nil {
		delete(m.threads, thread)
		m.relist(old, listsOf(&old.head), threadLists{})
		for id := range old.runs {
			m.removeRun(old, id)
		}
	}
	if b.Delete {
		m.signal(thread) // There may have been an inbox, even with no thread.
	}
	if b.Stores() {
		m.store(t, b)
	}
	m.changeInbox(thread, b)
	return nil
}

// store applies b to t, which may be new, and keeps the lists in step.
func (m *Memory) store(t *memoryThread, b Batch) {
	was := listsOf(&t.head)
	t.apply(b)
	m.threads[t.head.ID] = t
	m.relist(t, was, listsOf(&t.head))
}

// checkOrder finds the one way in which b can fail, before anything changes.
func (t *memoryThread) checkOrder(b Batch) error {
	lasts := map[string]uint64{}
	for _, r := range b.Append {
		last, ok := lasts[r.Log]
		if !ok {
			log := t.logs[r.Log]
			if from, ok := b.Truncate[r.Log]; ok {
				log = below(log, from)
			}
			if len(log) > 0 {
				last = log[len(log)-1].Seq
			}
		}
		if r.Seq <= last {
			return fmt.Errorf("log %q: %w: %d after %d", r.Log, ErrOutOfOrder, r.Seq, last)
		}
		lasts[r.Log] = r.Seq
	}
	return nil
}

func (t *memoryThread) apply(b Batch) {
	if t.logs == nil {
		t.logs = map[string][]Record{}
	}
	for name, from := range b.Truncate {
		kept := below(t.logs[name], from)
		switch {
		case len(kept) == 0:
			delete(t.logs, name)
		case len(kept) < len(t.logs[name]):
			t.logs[name] = slices.Clone(kept) // Appending must not overwrite what a reader holds.
		}
	}
	for _, r := range b.Append {
		r.Data = bytes.Clone(r.Data)
		t.logs[r.Log] = append(t.logs[r.Log], r)
	}
	t.head.Apply(b)
}

func (c *memoryClaim) Release(context.Context) error {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.m.holders[c.thread] == c {
		delete(c.m.holders, c.thread)
	}
	return nil
}

func threadError(thread string, err error) error {
	return fmt.Errorf("thread %q: %w", thread, err)
}
