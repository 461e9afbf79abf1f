package channel

import "slices"

// A place is what a write replaces: a channel's item or, with no key, its value.
type place struct{ channel, key string }

// Compact drops the ops that a later one overwrites. It changes ops in place.
func (s *Schema) Compact(ops []Op) []Op {
	return compact(ops, func(op *Op) Change { return s.Defs[op.Slot].Change(op) })
}

// Compact is [Schema.Compact] for stored changes.
func Compact(changes []Change) []Change {
	return compact(changes, func(c *Change) Change { return *c })
}

func compact[W any](writes []W, describe func(*W) Change) []W {
	dropped := make([]bool, len(writes))
	replaced := map[string]bool{} // This has the channels that a later write replaces whole.
	later := map[place]int{}      // This has the next write to each item that is not dropped.
	for i := range slices.Backward(writes) {
		c := describe(&writes[i])
		at := place{c.Channel, c.Key}
		next, rewritten := later[at]
		switch {
		case replaced[c.Channel]:
			dropped[i] = true
		case c.Verb == Set || c.Verb == Clear:
			replaced[c.Channel] = true
		case c.Kind != Map && c.Kind != Messages:
		case !rewritten:
			later[at] = i
		case c.Kind == Map || describe(&writes[next]).Verb == Delete:
			dropped[i] = true
		case c.Verb == Put:
			// A message stays where it was first put.
			writes[i] = writes[next]
			dropped[next] = true
			later[at] = i
		default:
			later[at] = i
		}
	}

	kept := 0
	for i := range writes {
		if !dropped[i] {
			writes[kept] = writes[i]
			kept++
		}
	}
	return slices.Delete(writes, kept, len(writes))
}
