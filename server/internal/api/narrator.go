package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// The channels of the thread protocol. An event's method is its channel, except on onInput.
const (
	onValues      = "values"
	onUpdates     = "updates"
	onMessages    = "messages"
	onTools       = "tools"
	onLifecycle   = "lifecycle"
	onInput       = "input"
	onCheckpoints = "checkpoints"
	onCustom      = "custom"

	inputRequested = "input.requested"
	inputAnswered  = "input.answered"
)

// A note is an event of the thread protocol, before it has a seq.
type note struct {
	id        string
	method    string
	namespace []string
	node      string
	name      string // name is that of a custom event, if it has one.
	data      any    // data is encoded only if the note is sent.
}

// A narrator turns a run's events into notes. It is given them all, whatever a client wants.
type narrator struct {
	run     queue.Run
	attempt int
	notes   []note // notes collects those of the current event.

	// branches is set if the run goes on from an earlier checkpoint.
	branches bool

	scopes   map[string]*scope  // scopes has the runs that have been seen, by namespace.
	speeches map[string]*speech // speeches has the unfinished messages, by id.
	spoken   map[string]bool    // spoken has the ids of the finished ones.
}

// A scope is the run or one of its children.
type scope struct {
	// path is its namespace as clients know it, which names a subagent by its task.
	path []string
	name string

	calls    map[string]model.Call // calls are those of its current step, by task id.
	children []*child              // children are those that are under way.

	state *graph.Snapshot // state has its latest values, and is nil before the first.
}

// A child is a run that a task of a scope has started.
type child struct {
	*scope
	namespace string
	node      string
	task      string // task is the task's id, if that is known.
}

func newNarrator(run queue.Run) *narrator {
	root := &scope{path: []string{}, name: run.Graph}
	return &narrator{
		run: run, branches: dataOf(run).Branches,
		scopes: map[string]*scope{"": root}, speeches: map[string]*speech{}, spoken: map[string]bool{},
	}
}

func (n *narrator) add(method string, path []string, node string, data any) {
	n.notes = append(n.notes, note{method: method, namespace: path, node: node, data: data})
}

// take returns the notes so far, with ids made from a name for their event. Clients read
// the run's id from those.
func (n *narrator) take(event string) []note {
	notes := n.notes
	n.notes = nil
	for i := range notes {
		notes[i].id = cmp.Or(notes[i].id, fmt.Sprintf("synth:%s:%s.%d", n.run.ID, event, i))
	}
	return notes
}

type lifecycle struct {
	Event string            `json:"event"`
	Graph string            `json:"graph_name,omitempty"`
	Cause map[string]string `json:"cause,omitempty"`
	Error string            `json:"error,omitempty"`
}

func (n *narrator) begin() {
	if n.run.Attempt > 0 {
		n.add(onLifecycle, []string{}, "", lifecycle{Event: "running", Graph: n.run.Graph})
	}
}

// enter returns the scope of an event, and announces it if it is new.
func (n *narrator) enter(namespace string, labels map[string]string) *scope {
	if sc := n.scopes[namespace]; sc != nil {
		return sc
	}
	at := strings.LastIndexByte(namespace, '|')
	parent, segment := n.enter(namespace[:max(at, 0)], nil), namespace[at+1:]
	node, _, _ := strings.Cut(segment, ":")
	c := &child{scope: &scope{name: node}, namespace: namespace, node: node}
	started := lifecycle{Event: "started"}
	for task, call := range parent.calls {
		if node == toolsNode && call.ID == labels[compiled.LabelCall] {
			c.task, c.name, segment = task, cmp.Or(labels[compiled.LabelAgent], node), toolsNode+":"+task
			started.Cause = map[string]string{"type": "toolCall", "tool_call_id": call.ID}
		}
	}
	c.path = parent.below(segment)
	n.scopes[namespace] = c.scope
	parent.children = append(parent.children, c)
	started.Graph = c.name
	n.add(onLifecycle, c.path, "", started)
	return c.scope
}

// isAt reports whether the scope's latest values are those of a state's checkpoint.
func (sc *scope) isAt(snap *graph.Snapshot) bool {
	return sc.state != nil && sc.state.Checkpoint == snap.Checkpoint
}

func (sc *scope) below(segment string) []string { return append(slices.Clip(sc.path), segment) }

// tell adds the notes of any event but the last.
func (n *narrator) tell(e *queue.Event) {
	if e.Attempt > n.attempt {
		n.attempt = e.Attempt
		n.breakOff(func(*speech) bool { return true }, "the run was started again")
	}
	sc := n.enter(e.Namespace, e.Labels)
	switch e.Kind {
	case graph.EventValues:
		n.leave(sc, func(c *child) bool { return !sc.isAt(e.State) }, nil)
		sc.calls = callsOf(e.State)
		n.values(sc, e.State)
	case graph.EventToken:
		n.token(sc, e)
	case graph.EventUpdate:
		n.update(sc, e)
	case graph.EventProgress:
		n.custom(sc, e)
	case graph.EventTaskStart:
		if call, ok := sc.calls[e.TaskID]; ok {
			n.tool(sc, e, toolEvent{Event: "tool-started", Call: call.ID, Name: call.Name, Input: argsOf(call)})
		}
	case graph.EventTaskEnd:
		n.endTask(sc, e)
	}
}

// shownValues encodes as [showValues].
type shownValues struct{ values *graph.Values }

func (v shownValues) MarshalJSON() ([]byte, error) {
	shown, err := showValues(v.values)
	if err != nil {
		return nil, err
	}
	return json.Marshal(shown)
}

// shownChanges encodes as [showChanges].
type shownChanges struct{ changes *graph.Changes }

func (c shownChanges) MarshalJSON() ([]byte, error) {
	shown, err := showChanges(c.changes)
	if err != nil {
		return nil, err
	}
	return json.Marshal(shown)
}

func (n *narrator) values(sc *scope, snap *graph.Snapshot) {
	sc.state = snap
	saved := struct {
		ID     string `json:"id"`
		Parent string `json:"parent_id,omitempty"`
		Step   *int   `json:"step,omitempty"`
		Source string `json:"source"`
	}{ID: wire.CheckpointID(snap.Checkpoint), Source: sourceOf(snap)}
	if parent := parentOf(snap); parent != nil {
		saved.Parent = parent.ID
	}
	if !n.branches { // The React hook takes a lower step for a replay, and would keep the old branch's messages.
		saved.Step = &snap.Step
	}
	n.add(onCheckpoints, sc.path, "", saved)
	n.add(onValues, sc.path, "", shownValues{&snap.Values})
}

type toolEvent struct {
	Event   string          `json:"event"`
	Call    string          `json:"tool_call_id"`
	Name    string          `json:"tool_name,omitempty"`
	Input   json.RawMessage `json:"input,omitempty"`
	Output  *wire.Message   `json:"output,omitempty"`
	Message string          `json:"message,omitempty"`
}

// tool adds a note in the namespace of its task, which is also that of its subagent.
func (n *narrator) tool(sc *scope, e *queue.Event, data toolEvent) {
	n.add(onTools, sc.below(toolsNode+":"+e.TaskID), e.Node, data)
}

func (n *narrator) update(sc *scope, e *queue.Event) {
	n.leave(sc, func(c *child) bool { return c.task == e.TaskID }, nil)
	messages, _ := conversation(&e.Update.Values)
	rewritten := slices.Contains(e.Update.Overwritten, messagesKey)
	call, isCall := sc.calls[e.TaskID]
	for _, m := range messages {
		switch {
		case m.Role == model.RoleAssistant && (!rewritten || n.speeches[m.ID] != nil):
			n.finish(sc, e, m)
		case !isCall || m.CallID != call.ID:
		case m.IsError:
			n.tool(sc, e, toolEvent{Event: "tool-error", Call: call.ID, Message: m.Text()})
		default:
			n.tool(sc, e, toolEvent{Event: "tool-finished", Call: call.ID, Output: new(wire.FromMessage(m))})
		}
	}
	n.add(onUpdates, sc.path, e.Node, struct {
		Node   string       `json:"node"`
		Values shownChanges `json:"values"`
	}{e.Node, shownChanges{e.Update}})
}

// custom passes on progress as a payload. Progress that has a name and a payload is sent as it is.
func (n *narrator) custom(sc *scope, e *queue.Event) {
	progress, _ := e.Progress.(json.RawMessage)
	var data struct {
		Name    string          `json:"name,omitempty"`
		Payload json.RawMessage `json:"payload"`
	}
	if err := json.Unmarshal(progress, &data); err != nil || data.Name == "" || data.Payload == nil {
		data.Name, data.Payload = "", progress
	}
	n.notes = append(n.notes, note{method: onCustom, namespace: sc.path, node: e.Node, name: data.Name, data: data})
}

func (n *narrator) endTask(sc *scope, e *queue.Event) {
	ofTask := func(s *speech) bool { return s.task == e.TaskID }
	if e.Err == nil {
		n.finishDrafts(ofTask)
		return
	}
	n.breakOff(ofTask, e.Err.Error())
	n.leave(sc, func(c *child) bool { return c.task == e.TaskID || c.task == "" && c.node == e.Node }, e.Err)
	if call, ok := sc.calls[e.TaskID]; ok && outcomeOf(e.Err) == "failed" {
		n.tool(sc, e, toolEvent{Event: "tool-error", Call: call.ID, Message: e.Err.Error()})
	}
}

// outcomeOf returns the last lifecycle event of work that ended with err, which may be nil.
func outcomeOf(err error) string {
	switch {
	case err == nil:
		return "completed"
	case errors.Is(err, graph.ErrPaused) || errors.Is(err, graph.ErrDrained) || errors.Is(err, context.Canceled):
		return "interrupted"
	}
	return "failed"
}

// leave announces the end of those of a scope's children that are over, and of theirs.
func (n *narrator) leave(sc *scope, over func(*child) bool, err error) {
	sc.children = slices.DeleteFunc(sc.children, func(c *child) bool {
		if !over(c) {
			return false
		}
		n.leave(c.scope, func(*child) bool { return true }, err)
		ended := lifecycle{Event: outcomeOf(err), Graph: c.name}
		if ended.Event == "failed" {
			ended.Error = err.Error()
		}
		n.add(onLifecycle, c.path, "", ended)
		if err == nil {
			delete(n.scopes, c.namespace)
		}
		return true
	})
}

// conclude adds the notes that go just before the run's ending. Its last state may be nil.
func (n *narrator) conclude(last *graph.Snapshot) {
	root := n.scopes[""]
	n.breakOff(func(*speech) bool { return true }, "the run has stopped")
	n.leave(root, func(*child) bool { return true }, graph.ErrPaused)
	if last == nil {
		return
	}
	// These have ids of their own, since the notes before them are gone once the run's events expire.
	if !root.isAt(last) || len(last.Next()) < len(last.Tasks) {
		n.values(root, last)
		for i := len(n.notes) - 2; i < len(n.notes); i++ {
			n.notes[i].id = fmt.Sprintf("synth:%s:last-%s", n.run.ID, n.notes[i].method)
		}
	}
	n.request(last)
}

// request announces the interrupts of a state.
func (n *narrator) request(snap *graph.Snapshot) {
	for _, group := range wire.Groups(snap.Interrupts) {
		in := group.Interrupt()
		path := []string{}
		if sc := n.scopes[group[0].Namespace]; sc != nil {
			path = sc.path
		}
		n.notes = append(n.notes, note{
			id: fmt.Sprintf("synth:%s:request-%s", n.run.ID, in.ID), method: inputRequested, namespace: path,
			data: struct {
				ID      string          `json:"interrupt_id"`
				Payload json.RawMessage `json:"payload"`
			}{in.ID, in.Value},
		})
	}
}

// end adds the run's ending.
func (n *narrator) end(last *graph.Snapshot, err error) {
	ended := lifecycle{Event: "completed", Graph: n.run.Graph}
	switch {
	case err != nil && failureOf(last, err).Error != cancelled:
		ended.Event, ended.Error = "failed", failureOf(last, err).Message
	case err != nil || last != nil && last.Status == checkpoint.Paused:
		ended.Event = "interrupted"
	}
	n.add(onLifecycle, []string{}, "", ended)
}
