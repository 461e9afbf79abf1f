package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// onlyOnce reports whether a call must not be repeated, whether or not anything
// would hold it now.
func (a *agent) onlyOnce(ctx context.Context, t *boundTool, call ToolCall) (bool, error) {
	if _, asked := approval.Asked(call.Task); asked || t.NotRepeatable {
		return true, nil
	}
	if t.gate == nil && !a.guarded || call.Task.Thread() == "" {
		return false, nil
	}
	// It may have been approved on another branch, where the state was different.
	effect, err := call.Task.Effect(ctx, call.Key())
	return err == nil && effect.Starts > 0, err
}

// runOnce runs a call that needs approval or must not be repeated.
//
// The thread counts the call's starts, and each approval is asked for under
// the count at that time. The write that records a start therefore also uses
// the approval up: whoever enters the call next has a new question to ask.
func (a *agent) runOnce(ctx context.Context, t *boundTool, call ToolCall, review *Review) (ToolResult, error) {
	if res := call.frame.declined.Load(); res != nil {
		return *res, nil
	}
	effect, err := call.Task.Effect(ctx, call.Key())
	if err != nil {
		return ToolResult{}, err
	}
	started := effect.Starts > 0
	var last start
	if started {
		if err := json.Unmarshal([]byte(effect.Detail), &last); err != nil {
			return ToolResult{}, err
		}
		if t = a.tools[last.Tool]; t == nil {
			return ToolResult{Result: tool.Errorf("This call was started once and may already have taken effect. The tool %q no longer exists.", last.Tool)}, nil
		}
		if call.Name, call.Args = last.Tool, last.Args; t.Resumes && call.Task.HasChild(call.ID) {
			return t.runAs(ctx, call, last)
		}
	}

	if started && call.Task.Thread() == "" {
		return ToolResult{Result: tool.Errorf("This call was started once and may already have taken effect, so it was not run again.")}, nil
	}
	if earlier, asked := approval.Asked(call.Task); asked || started || review != nil {
		request := earlier
		if !asked || earlier.Starts != effect.Starts {
			request = newApproval(ctx, call, cmp.Or(review, t.gate, new(Review)), effect.Starts)
		}
		r, err := ask(call.Task, t, request)
		if err != nil {
			return ToolResult{}, err
		}
		switch r.Type {
		case Reject, Respond:
			res := ToolResult{Result: declined(r, started)}
			call.frame.declined.Store(&res)
			return res, nil
		case Edit:
			request.Args, last.Edited = r.Args, true
		}
		// What runs is what the reviewer saw or wrote, even if a hook has since
		// changed its mind.
		if t = a.tools[request.Tool]; t == nil {
			return ToolResult{Result: tool.Errorf("The tool %q no longer exists.", request.Tool)}, nil
		}
		call.Name, call.Args = request.Tool, string(request.Args)
		if _, err := a.review(ctx, t, call); err != nil {
			return last.annotate(call, ToolResult{tool.Errorf("Error: %v", err), err}), nil
		}
	}

	last.Tool, last.Args = call.Name, call.Args
	detail, err := json.Marshal(last)
	if err == nil {
		err = effect.Start(string(detail))
	}
	if err != nil {
		return ToolResult{}, err
	}
	return t.runAs(ctx, call, last)
}

// A start is what the thread keeps of an execution.
type start struct {
	Tool   string `json:"tool"`
	Args   string `json:"args"`
	Edited bool   `json:"edited,omitempty"`
}

func (t *boundTool) runAs(ctx context.Context, call ToolCall, s start) (res ToolResult, err error) {
	defer func() { res = s.annotate(call, res) }()
	defer contain(call, &res, &err)
	return t.run(ctx, call)
}

// annotate tells the model of an edit, so that it does not take its own call
// for undone and make it again.
func (s start) annotate(call ToolCall, res ToolResult) ToolResult {
	if s.Edited {
		res.Result = res.WithNote("A person reviewed this call and changed its arguments to " + call.Args +
			". Those replaced yours and gave this result, so do not make your version of the call again.")
	}
	return res
}

func declined(r ruling, inDoubt bool) tool.Result {
	if r.Type == Respond {
		return tool.Text(r.Message)
	}
	text := "A person declined this call, so nothing ran. Do not try it again."
	if inDoubt {
		text = "This call was interrupted and may already have taken effect. A person declined to run it again. Do not try it again."
	}
	if r.Message != "" {
		text += " Their reason: " + r.Message
	}
	return tool.Errorf("%s", text)
}

func ask(task *graph.Task, t *boundTool, request Approval) (r ruling, err error) {
	q := approval.For(strconv.Itoa(request.Starts))
	if q.Schema, err = rulingSchema(request.Decisions, t.Spec().Schema); err != nil {
		return r, err
	}
	return q.Ask(task, request)
}

func newApproval(ctx context.Context, call ToolCall, r *Review, starts int) Approval {
	a := Approval{
		Agent: agentName(call.Task), CallID: call.ID, Tool: call.Name, Description: r.Description,
		Args:    json.RawMessage(cmp.Or(strings.TrimSpace(call.Args), "{}")),
		InDoubt: starts > 0, Starts: starts,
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
	a.Chain = chainOf(ctx)
	return a
}

// chainOf returns the calls that ctx is inside, outermost first.
func chainOf(ctx context.Context) (chain []Delegation) {
	for c := innermostCall(ctx); c != nil; c = innermostCall(c.Context) {
		chain = append(chain, Delegation{agentName(c.call.Task), c.call.ID, c.call.Name})
	}
	slices.Reverse(chain)
	return chain
}

func agentName(t *graph.Task) string { return cmp.Or(t.Label(compiled.LabelAgent), t.Graph()) }
