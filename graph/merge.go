package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Conflict is a write that collides with one by an earlier task of the step.
// See [NodeOptions.OnConflict].
type Conflict struct {
	Channel string
	Key     string // for a map

	// Earlier is the state as the previous writer left it, after its own
	// conflicts were settled. It is valid only during the call.
	Earlier state.Reader
}

// A draft is a checkpoint in the making. The run does not change until it is
// complete.
type draft struct {
	source record.Source
	values []any
	own    []channel.Op // applied after the finished tasks' writes
	folded []channel.Op // the reducers' results, if the run is saved

	inherited []channel.Change // what a child run starts from

	edit  *outcome // the input or edit, which routes as its node would
	clean bool     // only edit routes: all earlier work is over
}

func (d *draft) apply(schema *channel.Schema, ops []channel.Op) {
	for i := range ops {
		op := &ops[i]
		d.values[op.Slot] = schema.Defs[op.Slot].Apply(d.values[op.Slot], op)
	}
}

func (d *draft) add(schema *channel.Schema, ops []channel.Op) {
	d.apply(schema, ops)
	d.own = append(d.own, ops...)
}

// merge applies the finished tasks' writes to d. On an error it returns the
// task at fault.
func (r *run) merge(d *draft) (blamed int, err error) {
	defer catch(&err) // reducers run here
	r.spareValues = append(r.spareValues[:0], r.values...)
	d.values, d.own = r.spareValues, nil
	if len(r.tasks) == 1 && r.tasks[0].status == record.Done {
		r.tasks[0].result.view.Commit(d.values)
		return 0, nil
	}
	var s settlement
	for blamed = range r.tasks {
		if p := &r.tasks[blamed]; p.status == record.Done {
			s.noteOverwrites(r, blamed)
		}
	}
	for blamed = range r.tasks {
		if p := &r.tasks[blamed]; p.status == record.Done {
			d.apply(r.graph.schema, p.result.writes())
			if err := s.settle(r, blamed); err != nil {
				return blamed, err
			}
		}
	}
	blamed = s.hooked //nolint:wastedassign // returned if a reducer panics
	d.add(r.graph.schema, s.repeatOverwrites(r))
	d.add(r.graph.schema, s.ops)
	return 0, nil
}

// A settlement sorts out who wrote what in a parallel step.
type settlement struct {
	writers     map[place]int    // the latest task to write each
	overwriters map[int32]int    // by slot, likewise
	beaten      []int32          // overwritten slots that a later task wrote
	settled     map[int]*outcome // tasks as their OnConflict left them
	ops         []channel.Op     // what OnConflict wrote
	hooked      int              // the latest task to add to ops
}

// A place is something that only one task may write.
type place struct {
	slot  int32
	key   string
	whole bool // an overwrite
}

func placeOf(def *channel.Def, op channel.Op) place {
	return place{op.Slot, op.Key, def.Overwrites(op.Verb)}
}

func (s *settlement) noteOverwrites(r *run, i int) {
	for _, op := range r.tasks[i].result.writes() {
		if r.graph.schema.Defs[op.Slot].Overwrites(op.Verb) {
			if s.overwriters == nil {
				s.overwriters = map[int32]int{}
			}
			s.overwriters[op.Slot] = i
		}
	}
}

// repeatOverwrites returns the writes that undo what later tasks wrote to
// overwritten channels.
func (s *settlement) repeatOverwrites(r *run) (ops []channel.Op) {
	for _, slot := range s.beaten {
		for _, op := range r.tasks[s.overwriters[slot]].result.writes() {
			if op.Slot == slot {
				ops = append(ops, op)
			}
		}
	}
	return ops
}

func (s *settlement) settle(r *run, i int) error {
	p := &r.tasks[i]
	var t *Task
	for _, op := range p.result.writes() {
		def := r.graph.schema.Defs[op.Slot]
		at := placeOf(def, op)
		overwriter, overwritten := s.overwriters[op.Slot]
		if overwritten && overwriter < i && !slices.Contains(s.beaten, op.Slot) {
			s.beaten = append(s.beaten, op.Slot)
		}
		if !at.whole && (overwritten || !def.Exclusive()) {
			continue
		}
		if s.writers == nil {
			s.writers, s.settled = map[place]int{}, map[int]*outcome{}
		}
		earlier, taken := s.writers[at]
		if s.writers[at] = i; !taken || earlier == i {
			continue
		}
		if p.node.OnConflict == nil {
			return conflictError(def, at, r.tasks[earlier].node.name)
		}
		// Settlements are applied last, so one that this write beats must go.
		s.ops = slices.DeleteFunc(s.ops, func(o channel.Op) bool {
			return o.Slot == at.slot && (at.whole || placeOf(def, o) == at)
		})
		if t == nil {
			s.settled[i] = new(outcome)
			t = r.hookTask(i, s.settled[i])
			s.settled[i].view.Restore(p.result.writes())
		}
		c := Conflict{def.Name, op.Key, &cmp.Or(s.settled[earlier], r.tasks[earlier].result).view}
		if err := usable(p.node.OnConflict(t, c)); err != nil {
			return err
		}
	}
	if t == nil {
		return nil
	}
	t.close()
	for _, op := range s.settled[i].writes()[len(p.result.writes()):] {
		s.writers[placeOf(r.graph.schema.Defs[op.Slot], op)] = i
		s.ops, s.hooked = append(s.ops, op), i
	}
	return s.settled[i].view.Err()
}

func (r *run) hookTask(i int, out *outcome) *Task {
	t := &Task{limited: true}
	r.open(t, i, out)
	return t
}

func conflictError(def *channel.Def, at place, earlier string) error {
	switch {
	case at.whole:
		return fmt.Errorf("%w: node %q also overwrote channel %q in this step", ErrConflict, earlier, def.Name)
	case def.Kind == channel.Map:
		return fmt.Errorf("%w: node %q also wrote key %q of channel %q in this step: use different keys, or set OnConflict", ErrConflict, earlier, at.key, def.Name)
	}
	return fmt.Errorf("%w: node %q also wrote channel %q in this step: use a List, Map or Reduce channel, or set OnConflict", ErrConflict, earlier, def.Name)
}

// sealFolds encodes the result of each reducer that the step fed. On an error
// it returns the last task that fed it.
func (r *run) sealFolds(d *draft) (blamed int, err error) {
	defer catch(&err)
	seal := func(ops []channel.Op) error {
		for _, op := range ops {
			if op.Verb != channel.Fold || channel.Touches(d.folded, op.Slot) {
				continue
			}
			result := channel.Op{Slot: op.Slot, Verb: channel.Set, Val: d.values[op.Slot]}
			if err := r.graph.schema.Defs[op.Slot].Seal(&result); err != nil {
				return err
			}
			d.values[op.Slot], d.folded = result.Val, append(d.folded, result)
		}
		return nil
	}
	for blamed = len(r.tasks) - 1; blamed >= 0; blamed-- {
		if p := &r.tasks[blamed]; p.status == record.Done {
			if err := seal(p.result.writes()); err != nil {
				return blamed, err
			}
		}
	}
	blamed = 0
	return blamed, seal(d.own)
}
