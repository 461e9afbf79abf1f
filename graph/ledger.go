package graph

import (
	"encoding/json"
	"fmt"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/model"
)

// A ledger is what a thread has spent. It is kept in the thread's head, not in
// its state, because a failed or forgotten branch was paid for all the same. It
// is safe for concurrent use.
type ledger struct {
	mu    sync.Mutex
	books books
	total Usage // total is the sum of books.Run.
	dirty bool  // dirty is set if books has changed since it was last encoded.
}

// books is the stored form of a ledger.
type books struct {
	runBooks // These are of the latest run.

	// Earlier is the usage of all other runs.
	Earlier Accounts `json:"earlier,omitempty"`

	// Tasks is how much of its background tasks' usage these books have counted.
	Tasks share `json:"tasks,omitzero"`

	// Versions has the highest that has worked on the thread, by the name of the graph.
	Versions map[string]int `json:"versions,omitempty"`
}

// runBooks is the usage of one run.
type runBooks struct {
	ID     uint64   `json:"id,omitempty"`
	Run    Accounts `json:"run,omitempty"`
	Models Accounts `json:"models,omitempty"`

	// Budgets has, by their ids, the usage of unfinished children that have one.
	Budgets Accounts `json:"budgets,omitempty"`
}

// switchRun makes next the books that usage is counted in, and returns those
// that it closes. Any usage that next has must have been closed before.
func (l *ledger) switchRun(next runBooks) runBooks {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &l.books
	if b.ID == next.ID {
		return runBooks{}
	}
	closed := b.runBooks
	b.Earlier.addAll(closed.Run)
	b.Earlier.subtractAll(next.Run)
	b.runBooks = next
	l.total = b.Run.Total()
	l.dirty = true
	return closed
}

// admit counts a call of m by r, unless a budget of r or of a run above it has
// no room for one.
func (l *ledger) admit(r *run, m model.Model) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkRoomLocked(r, m); err != nil {
		return err
	}
	l.addLocked(r, Usage{Calls: 1})
	return nil
}

func (l *ledger) checkRoomLocked(r *run, m model.Model) error {
	for holder := r; holder != nil; holder = holder.parent() {
		if holder.budget == (Budget{}) {
			continue
		}
		used := l.total
		if holder.parent() != nil {
			used = l.books.Budgets[record.LogOf(holder.log.Namespace)]
		}
		if limit := holder.budget.exceeded(used); limit != "" {
			return &budgetError{holder: holder, text: fmt.Sprintf("%v: %q %s", ErrBudget, holder.name, limit)}
		}
		if holder.budget.Cost == 0 {
			continue
		}
		if err := checkPriced(modelNames(m), r.prices); err != nil {
			return &budgetError{holder: holder, text: err.Error()}
		}
	}
	return nil
}

// refund takes back the call that admit counted.
func (l *ledger) refund(r *run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addLocked(r, Usage{Calls: -1})
}

// spend counts what the named model used for r, and returns it with its cost.
// Admitted is how many of its calls admit has already counted.
func (l *ledger) spend(r *run, name string, u Usage, admitted int64) Usage {
	u.Cost = r.prices[name].Cost(u.Usage)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.books.Models.add(name, u)
	rest := u
	rest.Calls -= admitted
	l.addLocked(r, rest)
	return u
}

func (l *ledger) addLocked(r *run, u Usage) {
	l.books.Run.add(r.name, u)
	l.total = l.total.Add(u)
	l.dirty = true
	for ; r.parent() != nil; r = r.parent() {
		if r.budget != (Budget{}) {
			l.books.Budgets.add(record.LogOf(r.log.Namespace), u)
		}
	}
}

// closeBudget closes and returns the books of a child that has finished.
func (l *ledger) closeBudget(childID string) runBooks {
	l.mu.Lock()
	defer l.mu.Unlock()
	used, ok := l.books.Budgets[childID]
	if !ok {
		return runBooks{}
	}
	delete(l.books.Budgets, childID)
	return runBooks{ID: l.books.ID, Budgets: Accounts{childID: used}}
}

// report sets a snapshot's usage.
func (l *ledger) report(s *Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.Usage.addAll(l.books.Run)
	s.ModelUsage.addAll(l.books.Models)
	s.ThreadUsage.addAll(l.books.Earlier)
	s.ThreadUsage.addAll(l.books.Run)
}

// encode returns the stored form, or nil if that has not changed.
func (l *ledger) encode() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dirty {
		return nil
	}
	l.dirty = false
	data, _ := json.Marshal(l.books) // Finite numbers always encode.
	return data
}

// decode reads the stored form into a new ledger.
func (l *ledger) decode(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := json.Unmarshal(data, &l.books); err != nil {
		return fmt.Errorf("%w: the thread's usage: %w", checkpoint.ErrCorrupt, err)
	}
	l.total = l.books.Run.Total()
	return nil
}
