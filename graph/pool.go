package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/model"
)

// A thread and its background tasks have a ledger each, and may run in different
// processes. They share a budget through a pool, which is a message in the parent's
// inbox. Each counts a call there in the transaction that checks the budget.

// A pool is the data of that message.
type pool struct {
	// Tasks is what all the thread's tasks have ever spent.
	Tasks share `json:"tasks"`

	// Offset, with the total of Tasks, gives what the parent's latest run and the
	// tasks have spent since its books were opened. It is kept only under a budget.
	Offset Usage `json:"offset,omitzero"`

	// Budget is that of the parent's latest model call, unless a task has since been
	// resumed with another.
	Budget Budget `json:"budget,omitzero"`
}

// A share is usage that only ever comes whole, so that storing it twice counts it once.
type share struct {
	// ID tells a pool from that of a thread which the parent was copied from.
	ID     string   `json:"id,omitempty"`
	Run    Accounts `json:"run,omitempty"`
	Models Accounts `json:"models,omitempty"`
}

// replace takes one part of s out, and puts a later form of that part in.
func (s *share) replace(old, later share) {
	s.Run.replace(old.Run, later.Run)
	s.Models.replace(old.Models, later.Models)
}

func (a *Accounts) replace(old, later Accounts) {
	if !maps.Equal(old, later) {
		a.subtractAll(old)
		a.addAll(later)
	}
}

func (p *pool) used() Usage { return p.Offset.Add(p.Tasks.Run.Total()) }

// errOrphan is the failure of a background task whose parent has been deleted.
var errOrphan = errors.New("the thread that started this background task has been deleted")

// A member is a session's part in a pool, as the parent or as a task.
type member struct {
	saver  checkpoint.InboxSaver
	thread string
	ledger *ledger

	// These are set for a task. The budget is that of the run which started it.
	link   *inbox.Link
	budget Budget

	// turn is held for each change, so that no older share is stored over a newer.
	turn chan struct{}
}

// joinPool sets s.member, if the thread is a background task or may have some.
func (s *session) joinPool(ctx context.Context) error {
	g := s.graph
	saver, ok := g.config.Checkpointer.(checkpoint.InboxSaver)
	if !ok || g.background == nil && g.parent == nil {
		return nil
	}
	m := &member{saver: saver, thread: s.thread.ID, ledger: &s.ledger, turn: make(chan struct{}, 1)}
	s.member = m
	if g.parent == nil {
		_, err := m.collect(ctx)
		return err
	}
	var err error
	m.link, err = inbox.ReadLink(ctx, saver, m.thread)
	if err != nil {
		return err
	}
	if m.link == nil {
		return fmt.Errorf("graph %q runs only the background tasks of %q, and this thread is not one", g.Name(), g.parent.Name())
	}
	var settings Run
	if err := json.Unmarshal(m.link.Settings, &settings); err != nil {
		return fmt.Errorf("%w: the settings of the task's parent: %w", checkpoint.ErrCorrupt, err)
	}
	m.budget = settings.Budget.or(g.parent.config.Budget)
	return nil
}

// checkParent fails if the thread is a background task whose parent is gone.
func (m *member) checkParent(ctx context.Context) error {
	if m == nil || m.link == nil {
		return nil
	}
	head, err := m.saver.Thread(ctx, m.link.Parent)
	if errors.Is(err, checkpoint.ErrNotFound) || err == nil && !m.link.IsParent(head) {
		return errOrphan
	}
	return err
}

// admit is [ledger.admit], under the budget that the thread shares, if it does.
func (s *session) admit(ctx context.Context, r *run, called model.Model) error {
	if s.member == nil {
		return s.ledger.admit(r, called)
	}
	return s.admitShared(ctx, r, called)
}

func (s *session) admitShared(ctx context.Context, r *run, called model.Model) error {
	m := s.member
	top := r.outermost()
	if m.link == nil && top.budget == (Budget{}) {
		p, err := m.collect(ctx)
		if err != nil {
			return s.thread.FailRead(ctx, err)
		}
		if p.Budget == (Budget{}) {
			return s.ledger.admit(r, called)
		}
	}

	admitted := false
	var refusal error
	err := m.change(ctx, func(p *pool) {
		if admitted { // The saver is trying again.
			s.ledger.refund(r)
		}
		refusal = nil
		if m.link == nil {
			p.Budget = top.budget
		} else {
			p.Budget = s.settings.Budget.or(p.Budget.or(m.budget)) // A task's run has one only from a resume.
			refusal = p.checkBudget(top, called, r.prices)
		}
		if refusal == nil {
			refusal = s.ledger.admit(r, called)
		}
		admitted = refusal == nil
	})
	if err != nil && admitted {
		s.ledger.refund(r)
	}
	if err != nil && !errors.Is(err, errOrphan) {
		return s.thread.FailRead(ctx, err)
	}
	return cmp.Or(err, refusal)
}

// checkBudget returns why a task's parent has no room for another call, if it has none.
func (p *pool) checkBudget(top *run, called model.Model, prices map[string]model.Price) error {
	limit := p.Budget.exceeded(p.used())
	if limit != "" {
		return &budgetError{holder: top, text: fmt.Sprintf("%v: %q, with its background tasks, %s", ErrBudget, top.graph.parent.Name(), limit)}
	}
	if p.Budget.Cost == 0 {
		return nil
	}
	if err := checkPriced(modelNames(called), prices); err != nil {
		return &budgetError{holder: top, text: err.Error()}
	}
	return nil
}

// publishCall lets the others under a budget know what a call by r has cost. If that
// fails, they learn of it at the next call, or at the end.
func (m *member) publishCall(ctx context.Context, r *run) {
	if m == nil {
		return
	}
	budget := m.budget
	if m.link == nil {
		budget = r.outermost().budget
	}
	if budget != (Budget{}) {
		_ = m.change(ctx, nil)
	}
}

// publishRetry spaces the tries of publishEnd.
var publishRetry = backoff.Policy{Initial: 20 * time.Millisecond, Max: 5 * time.Second}

// publishEnd adds all that a task has spent to the pool, before its end is stored. It
// waits out storage that refuses, since a failure now would cost the task its result.
func (m *member) publishEnd(ctx context.Context, drain <-chan struct{}) error {
	if m == nil || m.link == nil {
		return nil
	}
	for tries := 1; ; tries++ {
		err := m.change(ctx, nil)
		switch {
		case errors.Is(err, errOrphan):
			return nil
		case drain == nil || !errors.Is(err, checkpoint.ErrUnavailable):
			return err
		}
		select {
		case <-time.After(publishRetry.Delay(tries)):
		case <-drain:
			return nil // The storage will refuse the end too, so a later call comes here again.
		}
	}
}

// collect adds to a parent's books what its tasks have spent since it last did, and returns the pool.
func (m *member) collect(ctx context.Context) (pool, error) {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	stored, err := m.saver.Message(ctx, m.thread, inbox.PoolKey)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return pool{}, nil
	}
	if err != nil {
		return pool{}, err
	}
	p, err := inbox.Decode[pool](stored)
	if err == nil {
		m.ledger.collect(p.Tasks)
	}
	return p, err
}

// change brings the pool and the ledger into step, in one transaction. Between, unless it
// is nil, is called while they are, and may add to the ledger.
func (m *member) change(ctx context.Context, between func(*pool)) error {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	parent := m.thread
	keys := []string{inbox.PoolKey}
	if m.link != nil {
		parent = m.link.Parent
		keys = append(keys, m.shareKey())
	}
	err := m.saver.AmendInbox(ctx, parent, keys, func(agenda checkpoint.Agenda, in checkpoint.Inbox) (a checkpoint.Amendment, err error) {
		if m.link != nil && !m.link.IsParent(agenda.Head) {
			return a, errOrphan
		}
		p, err := inbox.Decode[pool](in.Found[inbox.PoolKey])
		if err != nil {
			return a, err
		}
		own, err := inbox.Decode[share](in.Found[m.shareKey()])
		if err != nil {
			return a, err
		}
		p.Tasks.ID = cmp.Or(p.Tasks.ID, id.New())
		m.merge(&p, &own)
		if between != nil {
			between(&p)
			m.merge(&p, &own)
		}
		postJSON(&a.Batch, inbox.PoolKey, p)
		if m.link != nil {
			postJSON(&a.Batch, m.shareKey(), own)
		}
		return a, nil
	})
	if errors.Is(err, checkpoint.ErrFull) || errors.Is(err, checkpoint.ErrReadOnly) {
		return fmt.Errorf("%w: %w", checkpoint.ErrUnavailable, err) // The queue then tries the run again.
	}
	return err
}

// shareKey returns the key of the message with what the pool has of a task's latest run.
func (m *member) shareKey() string {
	m.ledger.mu.Lock()
	defer m.ledger.mu.Unlock()
	return inbox.PoolKey + "/" + m.thread + "/" + strconv.FormatUint(m.ledger.books.ID, 10)
}

// merge brings the pool and the ledger into step. Own is a task's share of the pool.
func (m *member) merge(p *pool, own *share) {
	if m.link == nil {
		m.ledger.collect(p.Tasks)
		offset := Accounts{"": m.ledger.share().Run.Total()}
		offset.subtractAll(Accounts{"": p.Tasks.Run.Total()})
		p.Offset = offset[""]
		return
	}
	latest := m.ledger.share()
	p.Tasks.replace(*own, latest)
	*own = latest
}

func postJSON[T any](b *checkpoint.Batch, key string, v T) {
	data, _ := json.Marshal(v) // Finite numbers always encode.
	inbox.Post(b, checkpoint.Message{Key: key, Data: data})
}

// share returns a copy of the latest run's usage.
func (l *ledger) share() share {
	l.mu.Lock()
	defer l.mu.Unlock()
	return share{Run: maps.Clone(l.books.Run), Models: maps.Clone(l.books.Models)}
}

// collect counts in the latest run what the tasks' usage has gained since the last call.
func (l *ledger) collect(tasks share) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &l.books
	if b.Tasks.ID != tasks.ID {
		b.Tasks = share{}
	}
	if maps.Equal(b.Tasks.Run, tasks.Run) && maps.Equal(b.Tasks.Models, tasks.Models) {
		return
	}
	b.Run.replace(b.Tasks.Run, tasks.Run)
	b.Models.replace(b.Tasks.Models, tasks.Models)
	b.Tasks = tasks
	l.total = b.Run.Total()
	l.dirty = true
}

// checkLeft returns [ErrBudget] if a run that keeps the thread's usage could make no call.
func (s *session) checkLeft(r *run) error {
	limit := r.budget.exceeded(s.ledger.share().Run.Total())
	if limit != "" {
		return fmt.Errorf("%w: %q %s", ErrBudget, r.name, limit)
	}
	return nil
}

// openBooks is switchRun for a new run, which may keep the usage of the one before.
func (s *session) openBooks(runID uint64, keepUsage bool) {
	if !keepUsage {
		s.switchRun(runID)
		return
	}
	s.ledger.noteVersion(s.graph)
	used := s.ledger.share()
	s.saveClosed(s.ledger.switchRun(runBooks{ID: runID, Run: used.Run, Models: used.Models}))
}

func (r *run) outermost() *run {
	for r.parent() != nil {
		r = r.parent()
	}
	return r
}
