package planner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// ErrConflict means that two tasks of one step wrote the same thing.
var ErrConflict = errors.New("conflicting writes")

// A Conflict is a write that collides with one by an earlier task of the step.
type Conflict struct {
	Channel string
	Key     string
	Earlier state.Reader
}

// A Resolver runs the nodes' conflict hooks.
type Resolver interface {
	// Resolves reports whether the node of the given task has such a hook.
	Resolves(task int) bool

	// Resolve calls the hook, which reads and writes through o.
	Resolve(task int, o *Outcome, c Conflict) error
}

// A merger applies the writes of a step with several tasks, and sorts out those
// that collide.
type merger struct {
	draft    *Draft
	resolver Resolver

	writers     map[place]int // writers has the latest task to write each place.
	overwriters map[int32]int // overwriters has the last task to overwrite each slot.

	// rewritten lists the overwritten slots that a later task also wrote.
	rewritten []int32

	resolved     map[int]*Outcome // resolved has tasks as their hooks left them.
	resolutions  []channel.Op     // resolutions are what the hooks wrote.
	lastResolved int              // lastResolved is the latest task to add to those.
}

// A place is something that only one task of a step may write: a value, a key
// of a map, or the whole of a channel.
type place struct {
	slot  int32
	key   string
	whole bool
}

func (m *merger) def(op channel.Op) *channel.Def { return m.draft.plan.Scope.Schema.Defs[op.Slot] }

func (m *merger) placeOf(op channel.Op) place {
	return place{slot: op.Slot, key: op.Key, whole: m.def(op).Overwrites(op.Verb)}
}

func (m *merger) merge() error {
	d := m.draft
	m.findOverwrites()
	for i, o := range d.Outcomes {
		if o == nil {
			continue
		}
		d.Culprit = i
		d.Apply(o.Writes())
		if err := m.resolveConflicts(i); err != nil {
			return err
		}
	}
	d.Culprit = m.lastResolved
	m.repeatOverwrites()
	d.Write(m.resolutions)
	return nil
}

func (m *merger) findOverwrites() {
	for i, o := range m.draft.Outcomes {
		if o == nil {
			continue
		}
		for _, op := range o.Writes() {
			if !m.def(op).Overwrites(op.Verb) {
				continue
			}
			if m.overwriters == nil {
				m.overwriters = map[int32]int{}
			}
			m.overwriters[op.Slot] = i
		}
	}
}

// repeatOverwrites discards what later tasks wrote to an overwritten channel,
// by making the overwriting task's writes once more.
func (m *merger) repeatOverwrites() {
	for _, slot := range m.rewritten {
		for _, op := range m.draft.Outcomes[m.overwriters[slot]].Writes() {
			if op.Slot == slot {
				m.draft.Write([]channel.Op{op})
			}
		}
	}
}

// resolveConflicts finds the writes of a task that collide with those of
// earlier tasks, and calls its hook for each.
func (m *merger) resolveConflicts(task int) error {
	writes := m.draft.Outcomes[task].Writes()
	for _, op := range writes {
		earlier, collides := m.claim(task, op)
		if !collides {
			continue
		}
		if !m.resolver.Resolves(task) {
			return m.conflictError(op, earlier)
		}
		if err := m.resolve(task, op, earlier); err != nil {
			return err
		}
	}
	resolved := m.resolved[task]
	if resolved == nil {
		return nil
	}
	for _, op := range resolved.Writes()[len(writes):] {
		m.writers[m.placeOf(op)] = task
		m.resolutions = append(m.resolutions, op)
		m.lastResolved = task
	}
	return resolved.View.Err()
}

// claim notes that a task made a write, and returns the earlier task that wrote
// the same place, if there is one.
func (m *merger) claim(task int, op channel.Op) (earlier int, collides bool) {
	overwriter, overwritten := m.overwriters[op.Slot]
	if overwritten && overwriter < task && !slices.Contains(m.rewritten, op.Slot) {
		m.rewritten = append(m.rewritten, op.Slot)
	}
	at := m.placeOf(op)
	if !at.whole && (overwritten || !m.def(op).Exclusive()) {
		return 0, false
	}
	if m.writers == nil {
		m.writers = map[place]int{}
		m.resolved = map[int]*Outcome{}
	}
	earlier, taken := m.writers[at]
	m.writers[at] = task
	return earlier, taken && earlier != task
}

func (m *merger) resolve(task int, op channel.Op, earlier int) error {
	// Resolutions apply last, so one that this write replaces must go.
	at := m.placeOf(op)
	m.resolutions = slices.DeleteFunc(m.resolutions, func(other channel.Op) bool {
		return other.Slot == at.slot && (at.whole || m.placeOf(other) == at)
	})

	if m.resolved[task] == nil {
		plan := m.draft.plan
		o := new(Outcome)
		plan.Begin(o, plan.Tasks[task])
		o.View.Restore(m.draft.Outcomes[task].Writes())
		m.resolved[task] = o
	}
	previous := m.resolved[earlier]
	if previous == nil {
		previous = m.draft.Outcomes[earlier]
	}
	conflict := Conflict{Channel: m.def(op).Name, Key: op.Key, Earlier: &previous.View}
	return m.resolver.Resolve(task, m.resolved[task], conflict)
}

func (m *merger) conflictError(op channel.Op, earlier int) error {
	def := m.def(op)
	node := m.draft.Outcomes[earlier].Node.Name
	switch {
	case def.Overwrites(op.Verb):
		return fmt.Errorf("%w: node %q also overwrote channel %q in this step", ErrConflict, node, def.Name)
	case def.Kind == channel.Map:
		return fmt.Errorf("%w: node %q also wrote key %q of channel %q in this step: use different keys, or set OnConflict", ErrConflict, node, op.Key, def.Name)
	}
	return fmt.Errorf("%w: node %q also wrote channel %q in this step: use a List, Map or Reduce channel, or set OnConflict", ErrConflict, node, def.Name)
}
