package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
)

// Amend implements [RunSaver].
func (m *Memory) Amend(ctx context.Context, thread string, claim Claim, plan func(Agenda) (Amendment, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.init()
	if claim != nil && claim != Claim(m.holders[thread]) {
		return threadError(thread, ErrFenced)
	}
	agenda := Agenda{Head: Thread{ID: thread}, Open: m.openRuns(thread), CanRelease: claim != nil}
	var runs map[string]*Run
	if t := m.threads[thread]; t != nil {
		agenda.Head = t.clone()
		runs = t.runs
	}
	a, err := plan(agenda)
	if err != nil || !a.Changes() {
		return err
	}
	if err := checkPuts(runs, a); err != nil {
		return threadError(thread, err)
	}
	if err := m.write(thread, a.Batch); err != nil {
		return err
	}
	if m.threads[thread] == nil && len(a.Put) > 0 {
		m.store(&memoryThread{head: Thread{ID: thread}}, Batch{})
	}
	if t := m.threads[thread]; t != nil {
		for _, id := range a.Remove {
			m.removeRun(t, id)
		}
		for _, r := range a.Put {
			m.putRun(t, r)
		}
	}
	if a.Release && claim != nil {
		delete(m.holders, thread)
	}
	m.signal(thread)
	return nil
}

// checkPuts finds the runs that a cannot store, before anything changes.
func checkPuts(runs map[string]*Run, a Amendment) error {
	added := map[string]bool{}
	for _, r := range a.Put {
		old, exists := runs[r.ID]
		exists = exists && !a.Batch.Delete && !slices.Contains(a.Remove, r.ID)
		switch {
		case r.Stage < Open || r.Stage > Closed:
			return fmt.Errorf("run %q: there is no stage %d", r.ID, r.Stage)
		case r.Seq == 0 && (exists || added[r.ID]):
			return fmt.Errorf("run %q: %w", r.ID, ErrExists)
		case r.Seq != 0 && (!exists || old.Seq != r.Seq):
			return fmt.Errorf("run %q: %w", r.ID, ErrNotFound)
		}
		added[r.ID] = true
	}
	return nil
}

// openRuns returns copies of a thread's open runs, by ascending Seq.
func (m *Memory) openRuns(thread string) []Run {
	var open []Run
	for _, r := range m.runs[RunQuery{Thread: thread, Stage: Open}] {
		open = append(open, r.clone())
	}
	return open
}

func (r *Run) clone() Run {
	c := *r
	c.Data = bytes.Clone(r.Data)
	return c
}

// listings returns the queries with the given stage, which may be zero, that
// list r. Of those that skip parked runs, only the one for all open runs has a list.
func listings(r *Run, stage Stage) []RunQuery {
	queries := []RunQuery{{Stage: stage}, {Thread: r.Thread, Stage: stage}}
	if stage == Open && !r.Parked {
		queries = append(queries, unparked)
	}
	return queries
}

var unparked = RunQuery{Stage: Open, SkipParked: true}

// listRun adds r to the answers of its listings.
func (m *Memory) listRun(r *Run, stage Stage) {
	for _, q := range listings(r, stage) {
		m.runs[q] = m.runs[q].with(r)
	}
}

// unlistRun undoes listRun.
func (m *Memory) unlistRun(r *Run, stage Stage) {
	for _, q := range listings(r, stage) {
		m.runs[q] = m.runs[q].without(r)
		if len(m.runs[q]) == 0 {
			delete(m.runs, q)
		}
	}
}

func (m *Memory) removeRun(t *memoryThread, id string) {
	r := t.runs[id]
	if r == nil {
		return
	}
	m.unlistRun(r, 0)
	m.unlistRun(r, r.Stage)
	delete(t.runs, id)
}

func (m *Memory) putRun(t *memoryThread, r Run) {
	if t.runs == nil {
		t.runs = map[string]*Run{}
	}
	stored := t.runs[r.ID]
	if stored == nil {
		m.lastRun++
		stored = &Run{Thread: t.head.ID, ID: r.ID, Seq: m.lastRun}
		t.runs[r.ID] = stored
		m.listRun(stored, 0)
	} else {
		m.unlistRun(stored, stored.Stage)
	}
	stored.Stage = r.Stage
	stored.Parked = r.Parked && r.Stage == Open
	stored.Data = bytes.Clone(r.Data)
	m.listRun(stored, r.Stage)
}

// Run implements [RunSaver].
func (m *Memory) Run(ctx context.Context, thread, id string) (Run, error) {
	if err := ctx.Err(); err != nil {
		return Run{}, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if t := m.threads[thread]; t != nil {
		if r, ok := t.runs[id]; ok {
			return r.clone(), nil
		}
	}
	return Run{}, threadError(thread, fmt.Errorf("run %q: %w", id, ErrNotFound))
}

// Runs implements [RunSaver].
func (m *Memory) Runs(ctx context.Context, q RunQuery) iter.Seq2[Run, error] {
	return func(yield func(Run, error) bool) {
		if err := ctx.Err(); err != nil {
			yield(Run{}, err)
			return
		}
		last := uint64(math.MaxUint64)
		if q.OldestFirst {
			last = 0
		}
		for {
			r, ok := m.nextRun(q, last)
			if !ok || q.Match(r) && !yield(r, nil) {
				return
			}
			last = r.Seq
		}
	}
}

// nextRun returns the run that follows the given Seq in the list that serves q.
func (m *Memory) nextRun(q RunQuery, seq uint64) (Run, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	matches := m.runs[RunQuery{Thread: q.Thread, Stage: q.Stage}]
	if q.SkipParked && q.Stage == Open && q.Thread == "" {
		matches = m.runs[unparked]
	}
	i := matches.search(seq) - 1
	if q.OldestFirst {
		i = matches.search(seq + 1)
	}
	if i < 0 || i == len(matches) {
		return Run{}, false
	}
	return matches[i].clone(), true
}

// Backlog implements [RunSaver].
func (m *Memory) Backlog(ctx context.Context) (int, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.runs[unparked]), ctx.Err()
}

// Watch implements [RunSaver].
func (m *Memory) Watch(ctx context.Context, thread string) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.init()
	c := make(chan struct{}, 1)
	m.watchers[c] = thread
	context.AfterFunc(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watchers, c)
	})
	return c
}

// signal tells a thread's watchers of a change. The caller holds mu, so nobody
// else sends, and a send to an empty channel cannot block.
func (m *Memory) signal(thread string) {
	for c, watched := range m.watchers {
		if watched == thread && len(c) == 0 {
			c <- struct{}{}
		}
	}
}
