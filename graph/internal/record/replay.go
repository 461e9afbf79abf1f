package record

import (
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// State is what a commit's chain adds up to. It has no deltas.
type State struct {
	Values   channel.Stored
	Base     *Base
	Handback []channel.Change
}

// replay applies the chain's changes, oldest first. Deltas are expanded last, so
// that no version of an item is built only to be replaced.
func (k *link) replay() (State, error) {
	var chain []*link
	for at := k; at != nil; at = at.prev {
		chain = append(chain, at)
	}
	first := chain[len(chain)-1]
	s := State{Values: channel.Stored{}, Base: first.Base, Handback: slices.Clone(first.Handback)}
	var changes []channel.Change
	for _, at := range slices.Backward(chain) {
		var err error
		changes, err = at.appendChanges(changes[:0], s.Values)
		if err == nil {
			err = s.apply(changes, at.parent)
		}
		if err != nil {
			return State{}, damaged(at.Seq, err)
		}
	}
	if err := s.expand(); err != nil {
		return State{}, damaged(k.Seq, err)
	}
	return s, nil
}

// appendChanges appends all that the commit changes, given the state before it.
func (k *link) appendChanges(dst []channel.Change, before channel.Stored) (_ []channel.Change, err error) {
	if k.Full {
		before = k.parent
	}
	for _, t := range k.merged {
		dst, err = channel.Link(dst, t.Writes, before)
		if err != nil {
			return nil, err
		}
	}
	return channel.Link(dst, k.Changes, before)
}

func (s *State) apply(changes []channel.Change, parent channel.Stored) error {
	for i := range changes {
		if err := s.Values.Apply(&changes[i], parent); err != nil {
			return err
		}
		if changes[i].Up {
			s.Handback = append(s.Handback, changes[i])
		}
	}
	return nil
}

func (s *State) expand() error {
	s.Handback = channel.Compact(s.Handback)
	if err := channel.ExpandLinked(s.Handback); err != nil {
		return err
	}
	return s.Values.Expand()
}

// ExpandWrites replaces the deltas in the writes of the point's tasks with the
// JSON that they stand for, given the point's state.
func (p *Point) ExpandWrites(state channel.Source) error {
	for i := range p.Tasks {
		writes, err := channel.Expand(p.Tasks[i].Writes, state)
		if err != nil {
			return damaged(p.Seq, err)
		}
		p.Tasks[i].Writes = writes
	}
	return nil
}

func damaged(seq uint64, err error) error {
	return fmt.Errorf("checkpoint %d: %w: %w", seq, checkpoint.ErrCorrupt, err)
}
