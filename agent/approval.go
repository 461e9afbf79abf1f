package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
)

// A Review says how a call is put to a person. The zero Review asks about
// every call and allows every decision.
type Review struct {
	// Decisions lists what the reviewer may do. Empty means anything.
	Decisions []Decision

	// Description is shown to the reviewer. Describe, if set, makes it from the call.
	Description string
	Describe    func(ctx context.Context, call ToolCall) string

	// When, if set, picks the calls to hold. Their arguments are valid. Once a
	// call is held, it stays held whatever When says later.
	When func(ctx context.Context, call ToolCall) bool

	// Expires, if it is above zero, is how long the call waits for a decision. It is
	// then declined, and the model is told that no one answered in time.
	Expires time.Duration

	// Role, if set, is the least that a server requires of whoever decides. By default
	// the thread's owner may. A call keeps the role that it was held with.
	Role Role

	// Covers, if set, says what [Approval.AllowAlways] would allow, as in "every command,
	// with no sandbox". It is shown with that choice, which holds only while this is unchanged.
	Covers string

	// Exempt holds no call. In [Gates] it takes tools out of a broader key.
	Exempt bool

	// guarded is set if a guard holds the call, and so for the sake of its arguments.
	guarded bool
}

func (r *Review) check() error {
	if r.Expires < 0 {
		return errors.New("its Expires must not be negative")
	}
	for _, d := range r.Decisions {
		if !slices.Contains(allDecisions, d) {
			return fmt.Errorf("unknown decision %q: use %q", d, allDecisions)
		}
	}
	return r.Role.Err()
}

// A Decision is a kind of answer to an [Approval].
type Decision string

// The decisions. See the methods of [Approval].
const (
	Approve Decision = "approve"
	Edit    Decision = "edit"
	Reject  Decision = "reject"
	Respond Decision = "respond"
)

// Expired is the decision of a [Ruling] whose deadline came first. No one can give it.
const Expired Decision = "expired"

var allDecisions = []Decision{Approve, Edit, Reject, Respond}

// An Approval is a call that waits for a person. Pass what one of its methods
// returns to [graph.Resume]. One approval never causes two executions.
type Approval struct {
	ID    string `json:"id,omitempty"` // the interrupt's
	Agent string `json:"agent"`

	// Chain is the calls that led to Agent, outermost first.
	Chain []Delegation `json:"chain,omitempty"`

	CallID      string          `json:"call_id"`
	Tool        string          `json:"tool"`
	Args        json.RawMessage `json:"args"`
	Description string          `json:"description,omitempty"`
	Decisions   []Decision      `json:"decisions"`

	// Role is that of the [Review]. A program that passes on people's answers itself
	// must check it, as package server does.
	Role Role `json:"role,omitempty"`

	// Scope is the same for the calls that [Approval.AllowAlways] would allow: those of this
	// agent and tool, with this schema and role. It is empty if the call is in doubt, is held
	// by a guard, is relayed, or cannot be approved. Covers is that of the [Review].
	Scope  string `json:"scope,omitempty"`
	Covers string `json:"covers,omitempty"`

	// InDoubt says that the call was started before and left no result, as
	// after a crash. It may already have taken effect. Check; then approve to
	// run it again, respond with what it did, or reject.
	InDoubt bool `json:"in_doubt,omitempty"`

	// Starts is how many times it was started.
	Starts int `json:"starts,omitempty"`

	// Deadline is when it expires, or zero if it never does. It is the interrupt's.
	Deadline time.Time `json:"deadline,omitzero"`
}

// A Delegation is a call, usually of the task tool, that runs another agent.
type Delegation struct {
	Agent  string `json:"agent"` // that made the call
	CallID string `json:"call_id"`
	Tool   string `json:"tool"`
}

// A verdict is the stored answer to an approval.
type verdict struct {
	Type    Decision        `json:"type"`
	Args    json.RawMessage `json:"args,omitempty"`
	Message string          `json:"message,omitempty"`
	Always  bool            `json:"always,omitempty"`
}

var approval = graph.Question[Approval, verdict]{Key: "agent_approval"}

// Approvals returns the calls that wait in a snapshot, at any depth.
func Approvals(snap *graph.Snapshot) []Approval { return waitingIn(snap, ApprovalOf) }

// waitingIn returns the interrupts that read accepts of a snapshot, which may be nil.
func waitingIn[T any](snap *graph.Snapshot, read func(graph.Interrupt) (T, bool)) []T {
	if snap == nil {
		return nil
	}
	var pending []T
	for _, in := range snap.Interrupts {
		if item, ok := read(in); ok {
			pending = append(pending, item)
		}
	}
	return pending
}

// ApprovalOf returns the approval that an interrupt asks for, if it is one.
func ApprovalOf(in graph.Interrupt) (Approval, bool) {
	a, ok := approval.Read(in)
	if !ok {
		a, ok = relayed.Read(in)
	}
	a.ID = in.ID
	a.Deadline = in.Deadline
	return a, ok && a.CallID != ""
}

// Approve runs the call as it is shown.
func (a Approval) Approve() graph.Answer { return approval.Answer(a.ID, verdict{Type: Approve}) }

// Edit runs the call with other arguments, and tells the model so. Arguments
// that the tool would refuse fail the Resume.
func (a Approval) Edit(args json.RawMessage) graph.Answer {
	return approval.Answer(a.ID, verdict{Type: Edit, Args: args})
}

// Reject does not run the call. The model is told, with the reason if there is one.
func (a Approval) Reject(reason string) graph.Answer {
	return approval.Answer(a.ID, verdict{Type: Reject, Message: reason})
}

// Respond does not run the call, and gives the model text as its result.
func (a Approval) Respond(text string) graph.Answer {
	return approval.Answer(a.ID, verdict{Type: Respond, Message: text})
}

// verdictSchema returns the schema of an answer to a request about a tool whose
// arguments have the schema args.
func verdictSchema(request Approval, args json.RawMessage) (json.RawMessage, error) {
	// With an $id of its own, the tool's schema keeps its $refs and its draft.
	var embedded map[string]json.RawMessage
	if err := json.Unmarshal(args, &embedded); err != nil {
		return nil, err
	}
	if embedded["$id"] == nil {
		embedded["$id"] = json.RawMessage(`"https://deepgraph.invalid/arguments"`)
	}
	argsJSON, err := json.Marshal(embedded)
	if err != nil {
		return nil, err
	}
	var always, onlyApproves string
	if request.Scope != "" {
		always = `"always":{"type":"boolean"},`
		onlyApproves = `{"if":{"properties":{"type":{"const":"approve"}}},"else":{"properties":{"always":false}}},`
	}
	types, err := json.Marshal(request.Decisions)
	return fmt.Appendf(nil, `{"type":"object","required":["type"],"additionalProperties":false,`+
		`"properties":{"type":{"enum":%s},%s"message":{"type":"string"},"args":%s},"allOf":[%s`+
		`{"if":{"properties":{"type":{"const":"edit"}}},"then":{"required":["args"]},"else":{"properties":{"args":false}}},`+
		`{"if":{"properties":{"type":{"const":"respond"}}},"then":{"required":["message"]}}]}`, types, always, argsJSON, onlyApproves), err
}

// A Ruling is an approval and what became of it.
type Ruling struct {
	Approval // Approval is the request as it was shown.

	// Decision is empty if no one has answered. Message is the reason for a
	// rejection, or the response.
	Decision Decision
	Message  string

	// Always is set if the decision is [Approval.AllowAlways]. For a call that an earlier
	// one has allowed, [graph.Decision.Under] names that.
	Always bool

	// Edited has the arguments that an edit gave. Ran has those that the call was
	// started with, or nil if this decision started nothing here.
	Edited, Ran json.RawMessage

	// Relayed is set if the call is another thread's; see [Relay].
	Relayed bool
}

// RulingOf reads one of a thread's stored decisions, if it is about a tool call.
// See [graph.Archive.Decisions].
func RulingOf(d graph.Decision) (Ruling, bool) {
	request, ok := ApprovalOf(d.Interrupt)
	if !ok {
		return Ruling{}, false
	}
	v := verdictOf(d)
	r := Ruling{Approval: request, Decision: v.Type, Message: v.Message, Always: v.Always, Edited: v.Args}
	_, r.Relayed = relayed.Read(d.Interrupt)
	if started, ok := parseStart(d.Effect); ok {
		r.Ran = objectArgs(started.Args)
	}
	return r, true
}

// verdictOf returns the answer to an approval, or the zero verdict if it has none.
func verdictOf(d graph.Decision) verdict {
	if d.Expired {
		return verdict{Type: Expired}
	}
	var v verdict
	_ = json.Unmarshal(d.Answer, &v) // An answer has met its schema.
	return v
}

func (v verdict) declines() bool { return v.Type == Reject || v.Type == Respond || v.Type == Expired }

// objectArgs returns a call's arguments, where none at all stand for {}.
func objectArgs(args string) json.RawMessage {
	return json.RawMessage(cmp.Or(strings.TrimSpace(args), "{}"))
}
