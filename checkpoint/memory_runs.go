package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
)

var _ RunSaver = (*Memory)(nil)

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
	agenda := Agenda{Head: Thread{ID: thread}, Open: m.matchRuns(RunQuery{thread, Open})}
	for i, r := range agenda.Open {
		agenda.Open[i].Data = bytes.Clone(r.Data)
	}
	var runs map[string]Run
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
	m.signal(thread)
	return nil
}

// checkPuts finds the runs that a cannot store, before anything changes.
func checkPuts(runs map[string]Run, a Amendment) error {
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

func (m *Memory) removeRun(t *memoryThread, id string) {
	r := t.runs[id]
	delete(m.byStage[r.Stage], r.Seq)
	delete(t.runs, id)
}

func (m *Memory) putRun(t *memoryThread, r Run) {
	m.removeRun(t, r.ID)
	r.Thread = t.head.ID
	r.Data = bytes.Clone(r.Data)
	if r.Seq == 0 {
		m.lastRun++
		r.Seq = m.lastRun
	}
	if t.runs == nil {
		t.runs = map[string]Run{}
	}
	if m.byStage[r.Stage] == nil {
		m.byStage[r.Stage] = map[uint64]Run{}
	}
	t.runs[r.ID] = r
	m.byStage[r.Stage][r.Seq] = r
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
			r.Data = bytes.Clone(r.Data)
			return r, nil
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
		m.mu.RLock()
		runs := m.matchRuns(q)
		m.mu.RUnlock()
		for _, r := range slices.Backward(runs) {
			r.Data = bytes.Clone(r.Data)
			if !yield(r, nil) {
				return
			}
		}
	}
}

// matchRuns returns runs by ascending Seq, with the stored Data, which no later
// write will change.
func (m *Memory) matchRuns(q RunQuery) (runs []Run) {
	add := func(r Run) {
		if q.Match(r) {
			runs = append(runs, r)
		}
	}
	if t := m.threads[q.Thread]; t != nil {
		for _, r := range t.runs {
			add(r)
		}
	}
	for stage, bySeq := range m.byStage {
		if q.Thread == "" && cmp.Or(q.Stage, stage) == stage {
			for _, r := range bySeq {
				add(r)
			}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.Seq, b.Seq) })
	return runs
}

// Backlog implements [RunSaver].
func (m *Memory) Backlog(ctx context.Context) (int, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.byStage[Open]), ctx.Err()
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
