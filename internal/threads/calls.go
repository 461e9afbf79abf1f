package threads

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/model"
)

// A CallStatus says what has become of a tool call.
type CallStatus string

// The statuses of a call.
const (
	CallWaiting   CallStatus = "waiting" // It waits for a person, or something below it does.
	CallQueued    CallStatus = "queued"  // Its answer is stored, and waits for the thread to be free.
	CallRunning   CallStatus = "running"
	CallSleeping  CallStatus = "sleeping"
	CallStopped   CallStatus = "stopped" // It has no result, and nothing is working on it.
	CallDone      CallStatus = "done"
	CallFailed    CallStatus = "failed"
	CallRejected  CallStatus = "rejected"
	CallResponded CallStatus = "responded" // A person wrote its result.
	CallExpired   CallStatus = "expired"
	CallWithdrawn CallStatus = "withdrawn" // Its request was dropped.
	CallRefused   CallStatus = "refused"   // It was approved, and something else kept it from starting.
)

// A Call is a tool call and what became of it. The command prints it as it is, so its
// JSON is part of that interface.
type Call struct {
	ID     string     `json:"id"`
	Tool   string     `json:"tool"`
	Status CallStatus `json:"status"`

	// Args are those that it was started with, or else would be. Proposed has the
	// model's own, if they differ.
	Args     string `json:"args"`
	Proposed string `json:"proposed,omitempty"`
	Edited   bool   `json:"edited,omitempty"` // Edited is set if a person wrote Args.

	// InDoubt is set if a start has left no result, and so may have taken effect.
	InDoubt bool `json:"in_doubt,omitempty"`

	Decisions []Decision `json:"decisions,omitempty"` // The oldest is first.
}

// A Conversation is some messages, and what became of each of their calls.
type Conversation struct {
	Messages []model.Message `json:"messages"`
	Calls    []Call          `json:"calls"`
}

// Calls says what became of the calls in some of a snapshot's messages, in their order.
// It is the only place that does. A decision outranks a result, whose text may say anything.
//
// Snap is the newest state of a run at any depth. Decisions are the thread's latest, oldest
// first, after [Thread.AddQueued].
func (t *Thread) Calls(ctx context.Context, snap *graph.Snapshot, messages []model.Message, decisions []Decision) ([]Call, error) {
	results := map[string]*model.Message{}
	for i := range messages {
		if messages[i].Role == model.RoleTool {
			results[messages[i].CallID] = &messages[i]
		}
	}
	about := map[string][]Decision{}
	for _, d := range decisions {
		if d.relayed {
			continue
		}
		question, _, _ := d.Question()
		id := cmp.Or(d.CallID, question.CallID)
		if id != "" {
			about[id] = append(about[id], d)
		}
	}

	calls := []Call{}
	branch := branch{thread: t, tip: snap}
	for _, m := range messages {
		made := m.Calls()
		for i, proposed := range made {
			result := results[proposed.ID]
			own, err := branch.decisionsAbout(ctx, proposed, result, about[proposed.ID])
			if err != nil {
				return nil, err
			}
			c := decidedCall(proposed, own, result)
			if c.Status == "" {
				c.Status = t.progress(snap, taskOf(snap, made, i))
			}
			if len(own) > 0 && own[len(own)-1].Stage == StageStarted && c.Status == CallStopped {
				c.InDoubt = true
			}
			calls = append(calls, c)
		}
	}
	return calls, nil
}

// decisionsAbout picks a call's decisions from all that have its id. Its result may be nil.
func (b *branch) decisionsAbout(ctx context.Context, call model.Call, result *model.Message, sameID []Decision) ([]Decision, error) {
	own := inNamespace(sameID, b.tip.Namespace)
	if len(own) > 1 || len(own) == 1 && contradicts(own[0], result) {
		return b.keep(ctx, own)
	}
	if len(own) > 0 || result == nil {
		return own, nil
	}
	// Another run may have made the call: a subgraph that shares the messages, or the run
	// that a fork or a follow-up goes on from. Unrelated subagents can use one id too.
	for _, d := range slices.Backward(sameID) {
		same := isSubgraphOf(d.Namespace, b.tip.Namespace) || schema.SameJSON(d.Args, []byte(call.Args))
		there := inNamespace(sameID, d.Namespace)
		if d.Tool == call.Name && same && !contradicts(there[len(there)-1], result) {
			return there, nil
		}
	}
	return nil, nil
}

func inNamespace(decisions []Decision, namespace string) []Decision {
	return slices.DeleteFunc(slices.Clone(decisions), func(d Decision) bool { return d.Namespace != namespace })
}

// isSubgraphOf reports whether one run is below another, with no tool call between them.
func isSubgraphOf(inner, outer string) bool {
	path, isBelow := strings.CutPrefix(inner, outer)
	return isBelow && !strings.Contains("|"+path, "|tools:")
}

// contradicts reports whether a decision cannot be the one that led to a result, which may be nil.
func contradicts(d Decision, result *model.Message) bool {
	switch {
	case result == nil:
		return d.Stage == StageFinished || d.Stage == StageDropped || d.Decision == agent.Reject || d.Decision == agent.Respond
	case d.Decision == agent.Respond:
		return result.Text() != d.Message
	}
	return !result.IsError && d.Ran == nil && d.Answer == nil
}

// decidedCall leaves the status empty if the call is free to run and has no result.
func decidedCall(proposed model.Call, decisions []Decision, result *model.Message) Call {
	c := Call{ID: proposed.ID, Tool: proposed.Name, Args: proposed.Args, Decisions: decisions}
	var last Decision
	for _, d := range decisions {
		last = d
		if d.Tool == "" {
			continue // It is a question to the user.
		}
		c.Args = d.Arguments()
		c.InDoubt = c.InDoubt || d.inDoubt
		c.Edited = c.Edited && d.inDoubt || d.Decision == agent.Edit // A call in doubt keeps its arguments.
	}
	if !schema.SameJSON([]byte(c.Args), []byte(proposed.Args)) {
		c.Proposed = proposed.Args
	}

	switch {
	case last.Stage == StageQueued && result == nil:
		c.Status = CallQueued
	case last.Stage == StageWaiting && result == nil:
		c.Status = CallWaiting
	case last.Stage == StageExpired:
		c.Status = CallExpired
	case last.Decision == agent.Reject:
		c.Status = CallRejected
	case last.Decision == agent.Respond:
		c.Status = CallResponded
	case result == nil:
	case !result.IsError:
		c.Status = CallDone
	case last.Stage == StageDropped:
		c.Status = CallWithdrawn
	case last.Stage == StageStarted:
		c.Status, c.InDoubt = CallStopped, true // It was dropped after it had started.
	case last.Stage == StageAnswered && last.Tool != "" && !last.Asked.IsZero(): // Format 1 has neither times nor starts.
		c.Status = CallRefused
	default:
		c.Status = CallFailed
	}
	return c
}

// Arguments returns those that the call was started with, or else those that the
// decision leaves it with.
func (d Decision) Arguments() string {
	switch {
	case d.Ran != nil:
		return string(d.Ran)
	case d.edit != nil:
		return string(d.edit)
	}
	return string(d.Args)
}

// taskOf returns the task that works on one of a reply's calls, or the zero task.
func taskOf(snap *graph.Snapshot, calls []model.Call, i int) graph.TaskState {
	for _, task := range snap.Tasks {
		if slices.ContainsFunc(task.Children, func(c graph.Child) bool { return c.Key == calls[i].ID }) {
			return task
		}
	}
	if len(snap.Tasks) == len(calls) {
		return snap.Tasks[i] // An agent sends its calls in their order.
	}
	return graph.TaskState{}
}

// progress returns the status of a call that has no result, and no question of its own to approve.
func (t *Thread) progress(snap *graph.Snapshot, task graph.TaskState) CallStatus {
	switch {
	case slices.ContainsFunc(task.Interrupts, func(id string) bool { return !t.Answered(id) }):
		return CallWaiting
	case t.Status == checkpoint.Running:
		return CallRunning
	case t.Status == checkpoint.Paused && len(snap.Waits) > 0:
		return CallSleeping
	}
	return CallStopped
}

// conversation returns all of a snapshot's messages, with their calls.
func (t *Thread) conversation(ctx context.Context, snap *graph.Snapshot, messages []model.Message, decisions []Decision) (Conversation, error) {
	calls, err := t.Calls(ctx, snap, messages, decisions)
	return Conversation{Messages: append([]model.Message{}, messages...), Calls: calls}, err
}

// pastConversation is conversation as it was at an earlier checkpoint, when nothing was at work.
func (t *Thread) pastConversation(ctx context.Context, snap *graph.Snapshot, messages []model.Message, decisions []Decision) (Conversation, error) {
	later := func(d Decision) bool { return !d.Asked.Before(snap.Time) }
	then := Thread{Head: t.Head, Status: checkpoint.Stopped, service: t.service}
	return then.conversation(ctx, snap, messages, slices.DeleteFunc(slices.Clone(decisions), later))
}
