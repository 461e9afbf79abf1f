package api

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file serves a LangGraph program that has one of our graphs as a node. When that
// parent is resumed, the node sends its old input again, and says the rest in its config.
// As new input, that would drop the pause which is being answered.

// These are keys of a config's configurable.
const (
	parentPrefix = "__pregel_"

	// resumingKey is true in the parent's first step after a resume, and in a node's retry.
	resumingKey = parentPrefix + "resuming"

	// answersKey has the answers that the parent was resumed with, for any of its nodes.
	// It is still there in later steps.
	answersKey = parentPrefix + "resume_map"
)

// adoptParentsResume makes a request continue its thread, if that is what a parent means by it.
func (s *server) adoptParentsResume(ctx context.Context, thread string, req *wire.RunRequest) error {
	resuming := string(req.Config.Configurable[resumingKey]) == "true"
	answers, _ := keyedByID(req.Config.Configurable[answersKey])
	if !isStart(req) || !resuming && len(answers) == 0 {
		return nil
	}
	t, err := s.threads.Get(ctx, thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil {
		return err
	}
	if ours := answersTo(snap, answers); len(ours) > 0 {
		resume, err := json.Marshal(ours)
		req.Input, req.Command = nil, &wire.Command{Resume: resume}
		return err
	}
	if !resuming {
		return nil
	}
	repeated, err := repeatsInput(ctx, t, snap, req.Input, answers)
	if repeated {
		req.Input = nil
	}
	return err
}

// answersTo returns those of some answers that are for what waits in a state.
func answersTo(snap *graph.Snapshot, answers wire.Object) wire.Object {
	ids := threads.IDs(snap)
	for _, group := range wire.Groups(snap.Interrupts) {
		ids = append(ids, group.ID())
	}
	ours := wire.Object{}
	for _, id := range ids {
		if answer, ok := answers[id]; ok {
			ours[id] = answer
		}
	}
	return ours
}

// repeatsInput reports whether a resuming parent has sent this input before. It has not if
// it stopped ahead of the node. The id of a message tells. Without one, the input is old
// if the thread has work left, or has asked something that the parent now answers.
func repeatsInput(ctx context.Context, t *threads.Thread, snap *graph.Snapshot, input, answers wire.Object) (bool, error) {
	sent, _ := wire.ToMessages(input[messagesKey]) // A mistake is reported when the input is decoded.
	if len(sent) > 0 && sent[len(sent)-1].ID != "" {
		held, _ := conversation(&snap.Values)
		return slices.ContainsFunc(held, func(m model.Message) bool { return m.ID == sent[len(sent)-1].ID }), nil
	}
	if len(snap.Tasks) > 0 || len(answers) == 0 {
		return len(snap.Tasks) > 0, nil
	}
	answered := map[string]bool{}
	for id := range answers {
		answered[wire.Stem(id)] = true
	}
	for d, err := range t.RecentDecisions(ctx, snap) {
		if err != nil || answered[wire.Stem(d.ID)] {
			return err == nil, err
		}
	}
	return false, nil
}
