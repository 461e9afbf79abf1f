package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/tool"
)

// This file runs the calls that need approval or must not be repeated.
//
// The thread counts a call's starts, and each approval is asked for under the
// count at that time. The write that records a start therefore also uses the
// approval up: whoever enters the call next has a new question to ask. A tool
// that reports [tool.ErrNotRun] has its start withdrawn, which gives the approval back.

// A start is what the thread keeps of an execution, as its effect's detail.
type start struct {
	Tool   string `json:"tool"`
	Args   string `json:"args"`
	Edited bool   `json:"edited,omitempty"`
}

// parseStart reads an effect's detail, if it is that of a tool call.
func parseStart(detail string) (start, bool) {
	var s start
	err := json.Unmarshal([]byte(detail), &s)
	return s, err == nil && s.Tool != ""
}

// A grant is a request, and the answer that lets its call run.
type grant struct {
	request Approval
	verdict verdict
}

// A onceCall is one entry into such a call.
type onceCall struct {
	agent  *agent
	call   ToolCall // call has the tool and arguments that are to run.
	effect *graph.Effect
	edited bool   // edited is set if a reviewer wrote the arguments.
	grant  *grant // grant allows the start. It is nil if no one had to be asked.
}

// mayHaveBegun reports whether a call has been put to a reviewer or has been
// started, whether or not anything would hold it now. T is nil for an unknown tool.
func (a *agent) mayHaveBegun(ctx context.Context, t *boundTool, call ToolCall) (bool, error) {
	if _, asked := approval.Last(call.Task); asked {
		return true, nil
	}
	// It may have been approved on another branch, where the state was different.
	if t != nil && t.gate == nil && !t.NotRepeatable && !a.guarded {
		return false, nil
	}
	effect, err := call.Task.Effect(ctx, call.Key())
	return err == nil && effect.Starts > 0, err
}

// beginOnce enters a call that has neither been asked about nor started.
func (a *agent) beginOnce(ctx context.Context, t *boundTool, call ToolCall, review *Review) (ToolResult, error) {
	effect, err := call.Task.Effect(ctx, call.Key())
	if err != nil {
		return ToolResult{}, err
	}
	c := &onceCall{agent: a, call: call, effect: effect}
	if review == nil {
		return c.start(ctx, t)
	}
	return c.ask(ctx, t, review)
}

// continueOnce enters a call again. What runs is what the reviewer saw or what
// was started, even if a hook has since changed its mind.
func (a *agent) continueOnce(ctx context.Context, call ToolCall) (ToolResult, error) {
	if res := call.frame.declined.Load(); res != nil {
		return *res, nil
	}
	effect, err := call.Task.Effect(ctx, call.Key())
	if err != nil {
		return ToolResult{}, err
	}
	c := &onceCall{agent: a, call: call, effect: effect}
	if last, started := parseStart(effect.Detail); started {
		c.call.Name = a.currentName(last.Tool)
		c.call.Args = last.Args
		c.edited = last.Edited
	}

	// A hook is trying again. The task gives an attempt each answer only once.
	if g := call.frame.unspent.Swap(nil); g != nil && g.request.Starts == effect.Starts {
		return c.obey(ctx, g.request, g.verdict)
	}

	question, asked := approval.Last(call.Task)
	shown, _ := approval.Read(question.Interrupt)
	if asked && shown.Starts == effect.Starts {
		return c.followAnswer(ctx, shown, question)
	}
	t := a.tools[c.call.Name]
	switch {
	case t == nil:
		return ToolResult{}, errToolRemoved(c.call.Name)
	case t.Resumes && (call.Task.HasChild(call.ID) || call.Task.HasWaited()), t.Name == AskUserTool && hasAskedUser(call.Task):
		if question.Answer != nil {
			_, _ = askApproval(call.Task, shown, question.Schema, 0) // This ties the call's end to its decision.
		}
		return c.run(ctx, t)
	case call.Task.Thread() == "":
		return ToolResult{Result: tool.Errorf("This call was started once and may already have taken effect, so it was not run again.")}, nil
	}
	review, _ := a.review(ctx, t, c.call) // A call in doubt is asked about even if a guard would now refuse it.
	again := *cmp.Or(review, t.gate, new(Review))
	again.Role = stricter(again.Role, shown.Role)
	return c.ask(ctx, t, &again)
}

// ask puts the call to a reviewer. It pauses the task, since the question is new.
func (c *onceCall) ask(ctx context.Context, t *boundTool, review *Review) (ToolResult, error) {
	request := newApproval(ctx, c.call, review, c.effect.Starts)
	if !request.InDoubt && !review.guarded && slices.Contains(request.Decisions, Approve) {
		request.Scope = scopeOf(ctx, c.call, t, review)
		request.Covers = review.Covers
	}
	shape, err := verdictSchema(request, t.Spec().Schema)
	if err != nil {
		return ToolResult{}, err
	}
	v, err := askApproval(c.call.Task, request, shape, review.Expires)
	if err != nil {
		return ToolResult{}, err
	}
	return c.obey(ctx, request, v)
}

// followAnswer goes on from a question that the call has already asked. A deploy
// since then stands in the way only of an answer that would run the tool.
func (c *onceCall) followAnswer(ctx context.Context, shown Approval, question graph.Decision) (ToolResult, error) {
	if question.Answer != nil && !verdictOf(question).declines() {
		if err := c.checkUnchanged(ctx, shown, question.Schema); err != nil {
			return ToolResult{}, err
		}
	}
	v, err := askApproval(c.call.Task, shown, question.Schema, 0)
	if err != nil {
		return ToolResult{}, err
	}
	return c.obey(ctx, shown, v)
}

// checkTool returns [graph.ErrChanged] unless the tool is still the one that
// the reviewer was shown. Shape is the schema that their answer had to meet.
func (a *agent) checkTool(shown Approval, shape json.RawMessage) error {
	t := a.tools[shown.Tool]
	if t == nil {
		return errToolRemoved(shown.Tool)
	}
	now, err := verdictSchema(shown, t.Spec().Schema)
	if err != nil {
		return err
	}
	if !schema.Equivalent(shape, now) {
		return fmt.Errorf("%w: the arguments of tool %q are no longer those that its approval showed: restore the tool, or answer with a rejection or a response", graph.ErrChanged, t.Name)
	}
	return nil
}

// checkUnchanged is checkTool, and also asks whether the guards find the call changed.
func (c *onceCall) checkUnchanged(ctx context.Context, shown Approval, shape json.RawMessage) error {
	if err := c.agent.checkTool(shown, shape); err != nil {
		return err
	}
	call := c.call
	call.Name = c.agent.currentName(shown.Tool)
	call.Args = string(shown.Args)
	_, err := c.agent.askGuards(ctx, call)
	if errors.Is(err, graph.ErrChanged) {
		return err
	}
	return nil // Any other refusal is the call's result.
}

// obey does what the reviewer has decided about a request.
func (c *onceCall) obey(ctx context.Context, request Approval, v verdict) (ToolResult, error) {
	if v.declines() {
		res := ToolResult{Result: declined(v, request.InDoubt)}
		c.call.frame.declined.Store(&res)
		return res, nil
	}
	c.grant = &grant{request, v}
	c.call.Name = c.agent.currentName(request.Tool)
	c.call.Args = string(request.Args)
	if v.Type == Edit {
		c.call.Args = string(v.Args)
		c.edited = true
	}

	t := c.agent.tools[c.call.Name]
	review, err := c.agent.review(ctx, t, c.call)
	switch {
	case v.Type == Edit && review != nil && !request.Role.Includes(review.Role):
		// Whoever made the edit may lack the role that the new arguments need.
		return ToolResult{Result: tool.Errorf("A person changed this call's arguments to %s. Those need the approval of the role %s, so nothing ran. "+
			"To ask for that, make the call with them.", c.call.Args, review.Role)}, nil
	case err == nil:
		return c.start(ctx, t)
	case c.call.Task.Resumable(err):
		return ToolResult{}, err
	}
	return c.noteEdit(errorResult(err)), nil
}

// start records that the call starts, and then runs it.
func (c *onceCall) start(ctx context.Context, t *boundTool) (ToolResult, error) {
	detail, _ := json.Marshal(start{Tool: c.call.Name, Args: c.call.Args, Edited: c.edited}) // Strings always encode.
	if err := c.effect.Start(string(detail)); err != nil {
		return ToolResult{}, err
	}
	return c.run(ctx, t)
}

func (c *onceCall) run(ctx context.Context, t *boundTool) (res ToolResult, err error) {
	defer func() { res = c.noteEdit(res) }()
	defer contain(c.call, &res, &err)
	res, err = t.run(ctx, c.call)
	if neverRan(err) {
		c.withdraw()
	}
	return res, err
}

// neverRan reports whether a tool's error says that its call had no effect. A
// node of a graph that the tool ran cannot speak for the whole call.
func neverRan(err error) bool {
	_, fromNode := errors.AsType[*graph.NodeError](err)
	return errors.Is(err, tool.ErrNotRun) && !fromNode
}

// withdraw takes back the call's start. If that fails, as when this entry only
// continues a child, the start stands.
func (c *onceCall) withdraw() {
	err := c.effect.Withdraw()
	if err == nil {
		c.call.frame.unspent.Store(c.grant)
	}
}

// noteEdit tells the model of an edit, so that it does not take its own call
// for undone and make it again.
func (c *onceCall) noteEdit(res ToolResult) ToolResult {
	if c.edited {
		res.Result = res.WithNote("A person reviewed this call and changed its arguments to " + c.call.Args +
			". Those replaced yours and gave this result, so do not make your version of the call again.")
	}
	return res
}

// declined returns the result of a call that the reviewer has kept from running.
func declined(v verdict, inDoubt bool) tool.Result {
	if v.Type == Respond {
		return tool.Text(v.Message)
	}
	var text string
	switch {
	case v.Type == Expired && inDoubt:
		text = "This call was interrupted and may already have taken effect. The request to run it again expired before anyone answered. Do not try it again."
	case v.Type == Expired:
		text = "The request to approve this call expired before anyone answered, so nothing ran. No one has refused it. Say so instead of making the call again."
	case inDoubt:
		text = "This call was interrupted and may already have taken effect. A person declined to run it again. Do not try it again."
	default:
		text = "A person declined this call, so nothing ran. Do not try it again."
	}
	if v.Message != "" {
		text += " Their reason: " + v.Message
	}
	return tool.Errorf("%s", text)
}

// askApproval asks about a request, under the count of starts that it shows. A
// question that has been asked before keeps its deadline, whatever expires is.
func askApproval(t *graph.Task, request Approval, shape json.RawMessage, expires time.Duration) (verdict, error) {
	q := approval.For(strconv.Itoa(request.Starts))
	q.Schema = shape
	q.Expires = expires
	q.Scope = request.Scope
	v, err := q.Ask(t, request)
	if errors.Is(err, graph.ErrExpired) {
		return verdict{Type: Expired}, nil
	}
	return v, err
}

func newApproval(ctx context.Context, call ToolCall, r *Review, starts int) Approval {
	a := Approval{
		Agent:       agentName(call.Task),
		Chain:       chainOf(ctx),
		CallID:      call.ID,
		Tool:        call.Name,
		Args:        objectArgs(call.Args),
		Description: r.Description,
		Role:        r.Role,
		InDoubt:     starts > 0,
		Starts:      starts,
	}
	if r.Describe != nil {
		a.Description = r.Describe(ctx, call)
	}
	for _, d := range allDecisions {
		// There must be a way to say that a call in doubt is not to run again.
		if len(r.Decisions) == 0 || slices.Contains(r.Decisions, d) || a.InDoubt && (d == Reject || d == Respond) {
			a.Decisions = append(a.Decisions, d)
		}
	}
	if a.InDoubt {
		a.Description = JoinPrompt("This call was started before and left no result. It may already have run.", a.Description)
	}
	return a
}
