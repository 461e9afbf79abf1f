package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A ToolCall is a call on its way to a tool.
type ToolCall struct {
	Task *graph.Task
	model.Call

	frame *frame
}

// A frame is what all copies of a ToolCall share.
type frame struct {
	ctx   context.Context // ctx is the task's, without what hooks have added.
	ref   callRef
	reply *model.Message // reply is the message that made the call.

	// declined is the reviewer's result, once they have said that the call is not to run.
	declined atomic.Pointer[ToolResult]

	// unspent is the approval that this attempt was given, once its start has been withdrawn.
	unspent atomic.Pointer[grant]

	// failure is the resumable failure of the latest try, which no hook may swallow.
	failure atomic.Pointer[error]
}

// A callRef is the argument of a task of the tools node. Unlike the
// conversation it cannot be edited, so the call's key is made from it.
type callRef struct {
	ID    string `json:"id"`
	Reply string `json:"reply"` // the id of the message that made the call
}

// callOf returns the call that a task of the tools node was sent for.
func callOf(t *graph.Task) (ToolCall, bool) {
	ref, messages := currentCall.Get(t), state.Messages.Get(t)
	for i := len(messages) - 1; i >= 0 && ref.ID != ""; i-- {
		for _, p := range messages[i].Parts {
			if p.Call != nil && p.Call.ID == ref.ID {
				return ToolCall{t, *p.Call, &frame{ref: ref, reply: &messages[i]}}, true
			}
		}
	}
	return ToolCall{}, false
}

type callKey struct{}

// callContext is the context of a running tool.
type callContext struct {
	context.Context
	call ToolCall
}

func (c *callContext) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func innermostCall(ctx context.Context) *callContext {
	c, _ := ctx.Value(callKey{}).(*callContext)
	return c
}

// CallFrom returns the call that a tool was given ctx for.
func CallFrom(ctx context.Context) (ToolCall, bool) {
	c := innermostCall(ctx)
	if c == nil {
		return ToolCall{}, false
	}
	return c.call, true
}

// Key returns the call's idempotency key, 32 hex digits. An ordinary tool may
// run again after a crash, a retry or a replay, and always with the same key.
func (c ToolCall) Key() string {
	text := c.ID
	if c.frame != nil {
		text = c.Task.Thread() + "\x00" + c.frame.ref.Reply + "\x00" + c.frame.ref.ID
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Earlier returns the calls that come before this one in the model's reply.
// They run at the same time as it does.
func (c ToolCall) Earlier() []model.Call {
	if c.frame == nil {
		return nil
	}
	calls := c.frame.reply.Calls()
	return calls[:slices.IndexFunc(calls, func(o model.Call) bool { return o.ID == c.frame.ref.ID })]
}

// Asked reports whether the call has been put to a reviewer, and so may have
// waited for any length of time.
func (c ToolCall) Asked() bool {
	if c.frame == nil {
		return false
	}
	_, asked := approval.Last(c.Task)
	return asked
}

// Shown returns the latest request that was put to a reviewer for the call, if any.
func (c ToolCall) Shown() (Approval, bool) {
	if c.frame == nil {
		return Approval{}, false
	}
	question, asked := approval.Last(c.Task)
	if !asked {
		return Approval{}, false
	}
	return ApprovalOf(question.Interrupt)
}

// chainOf returns the calls that ctx is inside, outermost first.
func chainOf(ctx context.Context) []Delegation {
	var chain []Delegation
	for c := innermostCall(ctx); c != nil; c = innermostCall(c.Context) {
		chain = append(chain, Delegation{Agent: agentName(c.call.Task), CallID: c.call.ID, Tool: c.call.Name})
	}
	slices.Reverse(chain)
	return chain
}

func agentName(t *graph.Task) string { return cmp.Or(t.Label(compiled.LabelAgent), t.Graph()) }
