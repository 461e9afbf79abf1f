package api

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file ties an agent's tasks to its tool calls. Front ends find a subagent that way:
// they match its call to a task, and take its namespace to be "tools:" and the task's id.

// toolsNode is the node of an agent that has a task for each call.
const toolsNode = "tools"

// callsOf returns the calls that the tasks of a state carry out, by task id.
func callsOf(snap *graph.Snapshot) map[string]model.Call {
	tasks := slices.DeleteFunc(slices.Clone(snap.Tasks), func(t graph.TaskState) bool { return t.Node != toolsNode })
	if len(tasks) == 0 {
		return nil
	}
	messages, _ := conversation(&snap.Values)
	var calls []model.Call
	answered := map[string]bool{}
	for i := len(messages) - 1; i >= 0 && len(calls) == 0; i-- {
		answered[messages[i].CallID] = true
		calls = messages[i].Calls()
	}
	if len(calls) != len(tasks) { // A call that was answered before the step has no task.
		calls = slices.DeleteFunc(calls, func(c model.Call) bool { return answered[c.ID] })
		tasks = slices.DeleteFunc(tasks, func(t graph.TaskState) bool { return t.Done })
	}
	if len(calls) != len(tasks) {
		return nil
	}
	byTask := make(map[string]model.Call, len(tasks))
	for i, t := range tasks {
		byTask[t.ID] = calls[i]
	}
	return byTask
}

// addCalls gives each task that carries out a call the path of a Send, and the call's result if it has one.
func addCalls(shown *wire.State, snap *graph.Snapshot) {
	calls := callsOf(snap)
	for i := range shown.Tasks {
		if _, ok := calls[shown.Tasks[i].ID]; ok {
			shown.Tasks[i].Path = []json.RawMessage{wire.Quote("__pregel_push"), strconv.AppendInt(nil, int64(i), 10)}
		}
	}
	if len(calls) > 0 {
		messages, _ := conversation(&snap.Values)
		addCallResults(shown, calls, messages)
	}
}

func addCallResults(shown *wire.State, calls map[string]model.Call, messages []model.Message) {
	results := map[string]model.Message{}
	for i := len(messages) - 1; i >= 0 && len(messages[i].Calls()) == 0; i-- {
		results[messages[i].CallID] = messages[i]
	}
	for i, task := range shown.Tasks {
		call, isCall := calls[task.ID]
		if m, ok := results[call.ID]; isCall && ok {
			shown.Tasks[i].Result = resultOf(m)
		}
	}
}

// addResults gives the tasks of a past state the messages that they wrote, as the next state shows them.
func addResults(shown *wire.State, snap, next *graph.Snapshot) {
	after, ok := conversation(&next.Values)
	if !ok {
		return
	}
	if len(shown.Tasks) != 1 {
		addCallResults(shown, callsOf(snap), after)
		return
	}
	before, _ := conversation(&snap.Values)
	old := make(map[string]bool, len(before))
	for _, m := range before {
		old[m.ID] = true
	}
	shown.Tasks[0].Result = resultOf(slices.DeleteFunc(slices.Clone(after), func(m model.Message) bool { return old[m.ID] })...)
}

func resultOf(messages ...model.Message) wire.Object {
	data, _ := json.Marshal(wire.FromMessages(messages)) // Their raw parts are valid JSON.
	return wire.Object{messagesKey: data}
}

// A child run's id has this many digits, and a task's fewer.
const (
	childIDLength = 32
	taskIDLength  = 24
)

// resolveNamespace returns the namespace that a client means, which may name a subagent
// by its task or its call. What it does not find, it leaves as it is.
func resolveNamespace(ctx context.Context, t *threads.Thread, namespace string) (string, error) {
	resolved := ""
	for segment := range strings.SplitSeq(namespace, "|") {
		child, err := childNamed(ctx, t, resolved, segment)
		if err != nil || child == "" {
			return namespace, err
		}
		resolved = child
	}
	return resolved, nil
}

// childNamed returns the namespace of the child that a segment names, or "".
func childNamed(ctx context.Context, t *threads.Thread, parent, segment string) (string, error) {
	id, isCall := strings.CutPrefix(segment, toolsNode+":")
	if !isCall || len(id) == childIDLength {
		return joinNamespace(parent, segment), nil
	}
	for child, err := range t.RecentChildren(ctx, parent) {
		if err != nil || child.Key == id {
			return child.Namespace, err
		}
	}
	if len(id) != taskIDLength {
		return "", nil
	}
	for snap, err := range t.History(ctx, parent, 0) {
		if err != nil {
			return "", err
		}
		for _, task := range snap.Tasks {
			if n := len(task.Children); task.ID == id && n > 0 {
				return task.Children[n-1].Namespace, nil
			}
		}
	}
	return "", nil
}

func joinNamespace(parent, segment string) string {
	if parent == "" {
		return segment
	}
	return parent + "|" + segment
}
