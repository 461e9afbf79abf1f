package recorder

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// An Origin says where a child run's first state comes from.
type Origin struct {
	Parent *Log
	Index  int // Index is that of the calling task.

	// Input has the child's arguments, in its own slots, and Arguments the names
	// of their channels.
	Input     []channel.Op
	Arguments []string

	// TaskArgs and TaskWrites are what the calling task has on top of the
	// parent's checkpoint, in the parent's slots.
	TaskArgs, TaskWrites []channel.Op
}

// Inherit readies a new child's log for its first commit, whose draft holds the
// state that the child starts with. What the parent's checkpoint holds is
// referred to, not copied.
func (l *Log) Inherit(d *planner.Draft, from *Origin) error {
	if !l.thread.Saved() {
		return nil
	}
	parent := from.Parent
	l.Bases = parent.Bases
	l.base = &record.Base{
		Log:       parent.name,
		At:        parent.Head.Seq,
		Salt:      parent.Head.Salt,
		Index:     from.Index,
		Graph:     l.Plan.Scope.Program.Name,
		Arguments: from.Arguments,
		Carries:   true,
	}
	for slot, value := range d.Values {
		if value == nil {
			continue
		}
		if err := l.inheritChannel(d, int32(slot), from); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) inheritChannel(d *planner.Draft, slot int32, from *Origin) (err error) {
	scope := l.Plan.Scope
	def := scope.Schema.Defs[slot]
	parent := from.Parent

	if scope.Shares(slot) && slices.Contains(parent.Plan.Outdated, scope.Up[slot]) {
		// The parent's checkpoint has the channel under another name or version.
		l.inherited, err = def.Changes(l.inherited, d.Values[slot])
		return err
	}
	writes := writesTo(from.Input, slot)
	if scope.Shares(slot) {
		up := scope.Up[slot]
		args := writesTo(from.TaskArgs, up)
		writes = slices.Concat(args, writesTo(from.TaskWrites, up))
		if parent.Plan.Values[up] != nil && len(args) == 0 {
			l.inherited = append(l.inherited, channel.Change{Channel: def.Name, Kind: def.Kind, Access: def.Access, Edition: def.Edition, Verb: channel.Inherit})
			l.size.measured = parent.size.measured
		}
	}

	switch {
	case def.Kind == channel.Messages && !scope.Shares(slot):
		// The input of a fork or a follow-up is mostly what its parent holds.
		l.inherited = def.Borrow(l.inherited, writes, scope.Parent.Schema, parent.Plan.Values)
		l.size.measured = max(l.size.measured, channel.SizeOf(scope.Schema.Changes(writes)))
	case def.Kind == channel.Reduce && len(writes) > 0:
		result := channel.Op{Verb: channel.Set, Val: d.Values[slot]}
		if err := def.Seal(&result); err != nil {
			return err
		}
		d.Values[slot] = result.Val
		l.inherited = append(l.inherited, def.Change(&result))
	default:
		for i := range writes {
			l.inherited = append(l.inherited, def.Change(&writes[i]))
		}
	}
	return nil
}

func writesTo(ops []channel.Op, slot int32) []channel.Op {
	var writes []channel.Op
	for _, op := range ops {
		if op.Slot == slot {
			writes = append(writes, op)
		}
	}
	return writes
}
