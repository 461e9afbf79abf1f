package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/text"
)

// This file says which of a node's tasks has failed, and collects such failures.

// A Failure is a task that failed for good; see [NodeOptions.Failures].
type Failure struct {
	Node string `json:"node"`

	// Index is the item's place in the list of a [Map], or the task's among the
	// Sends of its step. It is -1 for any other task.
	Index int `json:"index"`

	// Item is as in [NodeError], after those of the maps and Sends around the task.
	Item string `json:"item,omitempty"`

	Error string `json:"error"`

	// Started lists the effects that the task or its children had started, such as approved
	// calls. They may have happened, so look at them before you try the item again.
	Started []string `json:"started,omitempty"`
}

func (n *node) collects() bool { return channel.DefOf(n.Failures) != nil }

// collect finishes task i with a [Failure], if it has failed and its node collects that.
func (r *run) collect(ctx context.Context, i int, code *node) {
	k := &r.tasks[i]
	if k.status != failed || !code.collects() || r.resumable(k.err) {
		return
	}
	started, err := r.startedEffects(ctx, k.memo)
	if err != nil {
		k.moveTo(pending, r.session.thread.FailRead(ctx, err))
		return
	}
	failure := Failure{Node: code.name, Index: r.sendIndex(i), Item: r.itemPath(i), Error: recorder.ErrorText(k.err), Started: started}
	k.moveTo(running, nil)
	r.plan.Begin(&k.outcome, r.plan.Tasks[i])
	code.Failures.Append(&k.outcome.View, failure)
	if err := r.route(&k.outcome); err != nil {
		k.moveTo(failed, fmt.Errorf("%s; and after collecting that: %w", failure.Error, err))
		return
	}
	k.moveTo(done, nil)
}

// route runs the routes of an outcome's node.
func (r *run) route(o *planner.Outcome) (err error) {
	defer catch(&err)
	r.plan.Route(o)
	return o.View.Err()
}

// sendIndex returns the place of task i among the Sends of its step, or -1.
func (r *run) sendIndex(i int) int {
	if !r.plan.Tasks[i].Send {
		return -1
	}
	return i - slices.IndexFunc(r.plan.Tasks, func(to planner.Target) bool { return to.Send })
}

// nodeError returns the error of a run in which task i has failed with err.
func (r *run) nodeError(i int, err error) error {
	if item := asNodeError(err); item != nil && r.code(i).mapped != "" && item.Node == r.code(i).name {
		return item
	}
	return &NodeError{Node: r.plan.Tasks[i].Node.Name, Item: r.describeItem(i), Err: err}
}

// nameChild adds a child's key to the error that it ended with. A subgraph goes by
// the name of its node.
func (t *Task) nameChild(err error, call *childCall) error {
	failure := asNodeError(err)
	if failure == nil || t.code.subgraph {
		return err
	}
	named := *failure
	named.Child = call.key()
	return &named
}

// asNodeError returns err if it is a NodeError itself, and otherwise nil.
func asNodeError(err error) *NodeError {
	failure, ok := errors.AsType[*NodeError](err)
	if !ok || !isExactly(err, failure) {
		return nil
	}
	return failure
}

// These limit the text of one value in an item's description, and of all.
const (
	maxValueText = 120
	maxItemText  = 400
)

// itemPath describes the items of the tasks that task i is inside, and then its own.
func (r *run) itemPath(i int) string {
	path := []string{r.describeItem(i)}
	for ; r.caller != nil; r = r.parent() {
		path = append(path, r.parent().describeItem(int(r.caller.index)))
	}
	slices.Reverse(path)
	return strings.Join(slices.DeleteFunc(path, func(item string) bool { return item == "" }), " > ")
}

// describeItem returns the [NodeError.Item] of task i.
func (r *run) describeItem(i int) string {
	schema := r.plan.Scope.Schema
	if items := r.code(i).items; items != nil {
		slot, _ := schema.Named(items.Name())
		return describeListItem(schema.Defs[slot], r.plan.Values[slot], i)
	}

	var parts []string
	size := 0
	for _, op := range r.plan.Tasks[i].Args {
		def := schema.Defs[op.Slot]
		if op.Val == nil || !def.Access.Listed() || size > maxItemText {
			continue
		}
		part := describeValue(def.Name, op.Val)
		parts = append(parts, part)
		size += len(part)
	}
	return text.Truncate(strings.Join(parts, ", "), maxItemText)
}

// describeListItem returns the place of item i in a list, with its start unless the list is internal.
func describeListItem(def *channel.Def, list any, i int) string {
	name := fmt.Sprintf("%s[%d]", def.Name, i)
	if !def.Access.Listed() || i >= def.Len(list) {
		return name
	}
	return describeValue(name, def.Item(list, i))
}

// describeValue returns a name with the start of the value that item points to.
func describeValue(name string, item any) string {
	value, err := showValue(item)
	if err != nil {
		return name
	}
	return name + "=" + value
}

func showValue(item any) (_ string, err error) {
	defer catch(&err) // The value's own methods run here.
	if s, ok := item.(fmt.Stringer); ok {
		return strconv.Quote(text.Truncate(s.String(), maxValueText)), nil
	}
	data, err := channel.Encode(item)
	return text.Truncate(string(data), maxValueText), err
}
