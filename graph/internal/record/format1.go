package record

import (
	"cmp"
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// This file derives what format 1 did not store.

// format1Internal lists the channels that were internal in format 1.
var format1Internal = []string{
	"agent_call", "agent_starting", "agent_strikes",
	"files_changes", "files_cleaned", "files_own_backend", "files_seen",
	"fork_history", "fork_system", "prompt_sections",
	"remote_late", "remote_question", "remote_refusals", "remote_thread",
}

// Format1Access returns the access of a channel that was stored in format 1.
func Format1Access(name string) channel.Access {
	if slices.Contains(format1Internal, name) {
		return channel.Internal
	}
	return 0
}

// Format1Context returns the context of a run of format 1, which was a channel
// of its state, or nil.
func Format1Context(values channel.Stored) ([]byte, error) {
	raw := values["run_context"]
	if raw == nil {
		return nil, nil
	}
	return raw.MarshalJSON()
}

// Format1Decisions returns the records that the decision log of a format 1
// thread would hold, oldest first. That format kept questions and answers only
// in the notes of tasks, with no time or name. It returns nothing for a thread
// that has such a log, or that has begun a run since.
func (t *Thread) Format1Decisions(ctx context.Context) ([]*Decision, error) {
	head, err := t.Head(ctx, RootLog)
	if head == nil || head.Run != 0 {
		return nil, err
	}
	for _, err := range t.Saver.Read(ctx, t.ID, DecisionLog, 0) {
		return nil, err
	}
	var all []*Decision
	type noteKey struct {
		seq uint64
		id  string
	}
	seen := map[noteKey]bool{} // An edit copies notes, with their first Seq.
	err = t.Walk(ctx, func(namespace string, task *TaskState) {
		for _, n := range task.Notes {
			if n.Kind != Question && n.Kind != Answer || seen[noteKey{n.Seq, n.ID}] {
				continue
			}
			seen[noteKey{n.Seq, n.ID}] = true
			d := &Decision{Seq: n.Seq, Event: Answered, ID: n.ID, Data: n.Data}
			if n.Kind == Question {
				d.Event = Asked
				d.Namespace, d.Node, d.Key = namespace, task.Target.Node, n.Key
			}
			all = append(all, d)
		}
	}, nil)
	slices.SortStableFunc(all, func(a, b *Decision) int { return cmp.Compare(a.Seq, b.Seq) })
	return all, err
}

// Format1Children returns what the lists of children of a format 1 thread would
// hold, oldest first. It returns nothing for a thread that has such lists, or that
// has begun a run since.
func (t *Thread) Format1Children(ctx context.Context) ([]ChildRun, error) {
	for _, err := range t.Saver.Read(ctx, t.ID, childListPrefix+RootLog, 0) {
		return nil, err
	}
	head, err := t.Head(ctx, RootLog)
	if head == nil || head.Run != 0 {
		return nil, err
	}
	var all []ChildRun
	err = t.Walk(ctx, nil, func(namespace string, n Note) {
		all = append(all, ChildRun{Namespace: namespace, Name: string(n.Data), Key: n.Key})
	})
	return all, err
}
