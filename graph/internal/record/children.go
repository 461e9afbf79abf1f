package record

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// This file has the lists of the children that each run has started. Without them,
// finding even the latest child could take reading all of a run's steps.

const childListPrefix = undonePrefix + "children:"

// IsChildList reports whether a log lists the children of some run.
func IsChildList(log string) bool { return strings.HasPrefix(log, childListPrefix) }

// A ChildRun is a child run, as its parent's list has it.
type ChildRun struct {
	Namespace, Name, Key string
}

// Entry returns the record that adds the child to its parent's list.
func (s ChildRun) Entry() Entry {
	note := Note{Kind: Child, Key: s.Key, ID: s.Namespace, Data: []byte(s.Name)}
	return Entry{Log: childListPrefix + LogOf(s.parent()), Record: &Task{Status: Unchanged, Notes: []Note{note}}}
}

// parent returns the namespace of the run that started the child.
func (s ChildRun) parent() string {
	return s.Namespace[:max(strings.LastIndexByte(s.Namespace, '|'), 0)]
}

// ChildRunOf reads a record of a list of children.
func ChildRunOf(t *Task) (ChildRun, error) {
	if len(t.Notes) != 1 || t.Notes[0].Kind != Child {
		return ChildRun{}, fmt.Errorf("%w: record %d is not about a child", checkpoint.ErrCorrupt, t.Seq)
	}
	n := &t.Notes[0]
	return ChildRun{Namespace: n.ID, Name: string(n.Data), Key: n.Key}, nil
}

// ChildrenOf yields the children of the run with the given namespace, newest first.
func (t *Thread) ChildrenOf(ctx context.Context, namespace string) iter.Seq2[ChildRun, error] {
	return func(yield func(ChildRun, error) bool) {
		unlisted, err := t.Format1Children(ctx)
		if err != nil {
			yield(ChildRun{}, err)
			return
		}
		for _, s := range slices.Backward(unlisted) {
			if s.parent() == namespace && !yield(s, nil) {
				return
			}
		}
		for rec, err := range Records[*Task](ctx, t, childListPrefix+LogOf(namespace)) {
			var s ChildRun
			if err == nil {
				s, err = ChildRunOf(rec)
			}
			if !yield(s, err) || err != nil {
				return
			}
		}
	}
}
