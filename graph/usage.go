package graph

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/model"
)

// Usage counts model calls and their tokens.
type Usage struct {
	model.Usage
	Calls int64 `json:"calls,omitempty"`
}

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage { return Usage{u.Usage.Add(v.Usage), u.Calls + v.Calls} }

// Accounts is usage by the name of the graph or agent that made the calls.
type Accounts map[string]Usage

// Total returns the sum of all accounts.
func (a Accounts) Total() (total Usage) {
	for _, u := range a {
		total = total.Add(u)
	}
	return total
}

func (a *Accounts) add(name string, u Usage) {
	if *a == nil {
		*a = Accounts{}
	}
	(*a)[name] = (*a)[name].Add(u)
}

// A Budget limits what a run and all its children spend through
// [Task.Generate], from its input to its end, across pauses. A zero field has
// no limit. Tokens are known only after a call, so calls under way can take
// the total past their limit.
type Budget struct {
	Tokens int64
	Calls  int64
}

// A ledger is what a thread has spent. It is kept in the thread's head, not in
// its state, because a failed or forgotten branch was paid for all the same.
type ledger struct {
	mu    sync.Mutex
	dirty bool
	total Usage // of Run
	books
}

type books struct {
	Run     Accounts `json:"run,omitempty"`     // since the latest input
	Earlier Accounts `json:"earlier,omitempty"` // before it
	Budgets Accounts `json:"budgets,omitempty"` // by log, of unfinished children that have one
}

// admit counts a call by r, unless a budget above it is used up.
func (l *ledger) admit(r *run) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for holder := r; holder != nil; holder = holder.outer {
		b, used := holder.budget, l.total
		if holder.outer != nil && b != (Budget{}) {
			used = l.Budgets[holder.log]
		}
		switch {
		case b.Calls > 0 && used.Calls >= b.Calls:
			return fmt.Errorf("%w: %q may make %d model calls", ErrBudget, holder.name, b.Calls)
		case b.Tokens > 0 && used.Total() >= b.Tokens:
			return fmt.Errorf("%w: %q may use %d tokens and has used %d", ErrBudget, holder.name, b.Tokens, used.Total())
		}
	}
	l.record(r, Usage{Calls: 1})
	return nil
}

func (l *ledger) spend(r *run, u Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record(r, u)
}

func (l *ledger) record(r *run, u Usage) {
	l.Run.add(r.name, u)
	l.total, l.dirty = l.total.Add(u), true
	for ; r.outer != nil; r = r.outer {
		if r.budget != (Budget{}) {
			l.Budgets.add(r.log, u)
		}
	}
}

func (l *ledger) closeBudget(log string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.Budgets, log)
}

func (l *ledger) newRun() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, u := range l.Run {
		l.Earlier.add(name, u)
		l.dirty = true
	}
	l.Run, l.Budgets, l.total = nil, nil, Usage{}
}

// report returns the usage of the latest run and of the whole thread.
func (l *ledger) report() (run, thread Accounts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	run, thread = maps.Clone(l.Run), maps.Clone(l.Earlier)
	for name, u := range run {
		thread.add(name, u)
	}
	return run, thread
}

// encode returns the stored form, or nil if it has not changed.
func (l *ledger) encode() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dirty {
		return nil
	}
	l.dirty = false
	data, _ := json.Marshal(l.books) // maps of integers always encode
	return data
}

func (l *ledger) decode(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := json.Unmarshal(data, &l.books); err != nil {
		return fmt.Errorf("%w: the thread's usage: %w", checkpoint.ErrCorrupt, err)
	}
	l.total = l.Run.Total()
	return nil
}
