package graph

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file decides whether a call continues a stored child, and notices when a
// deploy has cut a child off from the answer that it waits for.

// A childInput is the input of a child run, in the form that is compared.
type childInput struct {
	writes  []channel.Op
	targets []planner.Target

	// digest stands for both in a saved run. A child of format 1 has none.
	digest []byte
}

// readInput sets call.input.
func (call *childCall) readInput(saved bool) (err error) {
	defer catch(&err) // Updates and marshalers run here.
	p := call.graph.program
	input := &call.input
	input.writes, err = planner.Arguments(p.Schema, saved, call.in.edit.Updates)
	if err != nil {
		return err
	}
	for _, to := range call.in.edit.Targets {
		resolved, err := planner.New(p.Outermost(), saved).Resolve(to, nil)
		if err != nil {
			return err
		}
		if resolved.Node != nil {
			input.targets = append(input.targets, resolved)
		}
	}
	if saved {
		input.digest, err = recorder.Digest(p.Schema, input.writes, input.targets)
	}
	return err
}

// channels returns the names of those that the input writes.
func (in *childInput) channels(schema *channel.Schema) []string {
	var names []string
	for slot, def := range schema.Defs {
		if channel.Touches(in.writes, int32(slot)) {
			names = append(names, def.Name)
		}
	}
	return names
}

// matches reports whether a call has the input that c was started with.
func (c *child) matches(call *childCall) bool {
	if call.input.digest != nil {
		return call.anyInput || c.input.digest == nil || bytes.Equal(c.input.digest, call.input.digest)
	}
	sameTarget := func(a, b planner.Target) bool {
		return a.Node == b.Node && a.Send == b.Send && slices.EqualFunc(a.Args, b.Args, sameWrite)
	}
	return c.run.graph == call.graph &&
		slices.EqualFunc(c.input.writes, call.input.writes, sameWrite) &&
		slices.EqualFunc(c.input.targets, call.input.targets, sameTarget)
}

// sameWrite compares two writes of a run that is not saved. Like a digest, it
// ignores the ids of messages.
func sameWrite(a, b channel.Op) bool {
	if a.Slot != b.Slot || a.Verb != b.Verb {
		return false
	}
	first, isMessage := a.Val.(*model.Message)
	second, _ := b.Val.(*model.Message)
	if !isMessage || second == nil {
		return a.Key == b.Key && reflect.DeepEqual(a.Val, b.Val)
	}
	renamed := *first
	renamed.ID = second.ID
	return reflect.DeepEqual(&renamed, second)
}

// sameName reports whether a call runs a graph of c's name. A subgraph goes by
// the name of its node.
func (t *Task) sameName(c *child, call *childCall) bool {
	return c.name == call.name() || t.code.subgraph
}

// chooseChild returns the child, among those with a call's key, that has its name
// and input. Failing that, it returns the first that this attempt has not run,
// for the call to replace, or nil. The task must be locked.
func (t *Task) chooseChild(children []*child, call *childCall) *child {
	for _, c := range children {
		if c.id != "" && t.sameName(c, call) && c.matches(call) {
			return c
		}
	}
	for _, c := range children {
		if c.id == "" || c.lastCaller != t {
			return c
		}
	}
	return nil
}

// continuesChild reports whether a call continues c. If not, a new child takes
// its place. It fails if that would lose a question or repeat an effect.
func (t *Task) continuesChild(ctx context.Context, c *child, call *childCall) (bool, error) {
	if c.id == "" {
		return false, t.checkNotRenamed(ctx, call)
	}
	if c.discarded {
		return false, nil
	}
	sameName := t.sameName(c, call)
	if sameName && c.matches(call) {
		return true, nil
	}
	replaceable, err := t.replaceable(ctx, c)
	switch {
	case err != nil || replaceable:
		return false, err
	case !sameName:
		return false, errChildRenamed(c.name, call.name())
	}
	return false, fmt.Errorf("%w: child %q has asked a question, taken a signal or started an effect, and is now given other input: "+
		"give it the same input each time, making that in graph.Durable if need be", ErrChanged, call.key())
}

func errChildRenamed(old, now string) error {
	return fmt.Errorf("%w: child %q has unfinished work, and the node now runs %q in its place: restore its name and key, list them in Formerly, or abandon the work", ErrChanged, old, now)
}

// replaceable reports whether c has not acted and is at no question.
func (t *Task) replaceable(ctx context.Context, c *child) (bool, error) {
	t.mu().Lock()
	acted := t.memo.hasActed(c)
	t.mu().Unlock()
	if acted {
		return false, nil
	}
	asks, err := t.anyTaskBelow(ctx, c.id, isAtQuestion)
	return !asks, err
}

func isAtQuestion(task *record.TaskState) bool { return len(task.Open) > 0 }

// anyTaskBelow reports whether an unfinished task of a child, at any depth, passes test.
func (t *Task) anyTaskBelow(ctx context.Context, childID string, test func(*record.TaskState) bool) (bool, error) {
	thread := &t.run.session.thread
	if !thread.Saved() {
		return false, nil
	}
	if err := thread.Flush(); err != nil {
		return false, err
	}
	tasks, err := thread.Below(ctx, childID)
	if err != nil {
		return false, thread.FailRead(ctx, err)
	}
	return slices.ContainsFunc(tasks, func(u *record.Unfinished) bool { return test(u.TaskState) }), nil
}

// checkNotRenamed refuses to start a child that is a stored one under a new key:
// one that has the same input, is at a question, and has not been invoked again.
// Many children have no input at all, so that counts only between default keys.
// A numbered call is exempt, since others with its input may be on their way.
func (t *Task) checkNotRenamed(ctx context.Context, call *childCall) error {
	type suspect struct {
		storedChild
		key     string
		matches bool
	}
	var suspects []suspect
	mayBeUpgraded := call.graph.program.RenamesNodes || call.graph.program.Schema.HasEditions()
	t.mu().Lock()
	numbered := t.memo.numbered[call.key()] == t
	for c := range t.memo.unvisited {
		defaultKeys := call.opts.Key == "" && c.key == c.name && c.key != call.key()
		sameInput := len(call.input.writes) > 0 && c.input.digest != nil
		if !numbered && (defaultKeys || sameInput) && (mayBeUpgraded || c.matches(call)) {
			suspects = append(suspects, suspect{storedChild{c, c.id}, c.key, c.matches(call)})
		}
	}
	t.mu().Unlock()

	for _, s := range suspects {
		if !s.matches {
			same, err := t.hadInput(ctx, s.storedChild, call)
			if err != nil && !errors.Is(err, ErrChanged) { // It may be the child of another graph.
				return err
			}
			if !same {
				continue
			}
		}
		asks, err := t.anyTaskBelow(ctx, s.id, isAtQuestion)
		if err != nil {
			return err
		}
		if asks {
			return errChildRenamed(s.key, call.key())
		}
	}
	return nil
}

// checkAnswersReached fails a closed attempt that would finish without having
// invoked a child that has been answered. Skipping the child is taken to be meant
// if the node has diverged, or the state was edited.
func (t *Task) checkAnswersReached(ctx context.Context) error {
	m := t.memo
	if m == nil || m.diverged || t.stateWasEdited() {
		return nil
	}
	for c := range m.unvisited {
		unused, err := t.anyTaskBelow(ctx, c.id, (*record.TaskState).HasUnusedAnswer)
		if err != nil {
			return err
		}
		if unused {
			return fmt.Errorf("%w: child %q waits for an answer, and the node no longer runs it: restore the code, or abandon the work", ErrChanged, c.key)
		}
	}
	return nil
}
