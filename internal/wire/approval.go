package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
)

// An Interrupt is a question that awaits an answer.
type Interrupt struct {
	ID    string          `json:"id"`
	Value json.RawMessage `json:"value"`

	// Deadline, which is ours, is when it expires.
	Deadline time.Time `json:"deadline,omitzero"`

	// These are ours, for any but an approval: its [graph.Question]'s.
	Key    string          `json:"key,omitempty"`
	Schema json.RawMessage `json:"response_schema,omitempty"`
}

// A review is the value of an interrupt that asks for approvals. It has a config for each request.
type review struct {
	Requests []actionRequest `json:"action_requests"`
	Configs  []reviewConfig  `json:"review_configs"`
}

type actionRequest struct {
	Name        string          `json:"name"`
	Args        json.RawMessage `json:"args"`
	Description string          `json:"description,omitempty"`

	// These are ours. ID answers this request alone.
	ID       string             `json:"id,omitempty"`
	Deadline time.Time          `json:"deadline,omitzero"`
	CallID   string             `json:"call_id"`
	Agent    string             `json:"agent"`
	Chain    []agent.Delegation `json:"chain,omitempty"`
	InDoubt  bool               `json:"in_doubt,omitempty"`
	Starts   int                `json:"starts,omitempty"`
}

type reviewConfig struct {
	Name      string           `json:"action_name"`
	Decisions []agent.Decision `json:"allowed_decisions"`
	Role      agent.Role       `json:"role,omitempty"` // This is ours.
}

// FromInterrupt returns an interrupt, with an approval in the shape that
// approval front ends read.
func FromInterrupt(in graph.Interrupt) Interrupt {
	if a, ok := agent.ApprovalOf(in); ok {
		return FromApproval(a)
	}
	return Interrupt{ID: in.ID, Value: in.Value, Deadline: in.Deadline.UTC(), Key: in.Key, Schema: in.Schema}
}

// FromInterrupts returns interrupts as clients see them: one for each [Group]. It never returns nil.
func FromInterrupts(interrupts []graph.Interrupt) []Interrupt {
	out := []Interrupt{}
	for _, group := range Groups(interrupts) {
		out = append(out, group.Interrupt())
	}
	return out
}

// FromApproval returns the interrupt that asks for one approval.
func FromApproval(a agent.Approval) Interrupt { return fromApprovals(a.ID, []agent.Approval{a}) }

// fromApprovals returns an interrupt whose deadline is the earliest of the approvals'.
func fromApprovals(id string, approvals []agent.Approval) Interrupt {
	in := Interrupt{ID: id}
	var r review
	for _, a := range approvals {
		deadline := a.Deadline.UTC()
		r.Requests = append(r.Requests, actionRequest{
			Name: a.Tool, Args: a.Args, Description: cmp.Or(a.Description, defaultDescription(a.Agent, a.Tool)),
			ID: a.ID, Deadline: deadline, CallID: a.CallID, Agent: a.Agent, Chain: a.Chain, InDoubt: a.InDoubt, Starts: a.Starts,
		})
		r.Configs = append(r.Configs, reviewConfig{a.Tool, a.Decisions, a.Role})
		if in.Deadline.IsZero() || !deadline.IsZero() && deadline.Before(in.Deadline) {
			in.Deadline = deadline
		}
	}
	in.Value, _ = json.Marshal(r) // Args has been through JSON, and nothing else can fail.
	return in
}

func defaultDescription(agentName, tool string) string {
	return fmt.Sprintf("The agent %q needs approval to call %q.", agentName, tool)
}

// review reports false if the interrupt does not ask for approvals.
func (in Interrupt) review() (review, bool) {
	var r review
	err := json.Unmarshal(in.Value, &r)
	return r, err == nil && len(r.Requests) > 0 && len(r.Requests) == len(r.Configs)
}

// approval returns one of the requests.
func (r review) approval(i int) agent.Approval {
	c := r.Requests[i]
	if c.Description == defaultDescription(c.Agent, c.Name) {
		c.Description = ""
	}
	return agent.Approval{
		ID: c.ID, Agent: c.Agent, Chain: c.Chain, CallID: c.CallID, Tool: c.Name, Args: c.Args,
		Description: c.Description, Decisions: r.Configs[i].Decisions, InDoubt: c.InDoubt, Starts: c.Starts, Deadline: c.Deadline,
		Role: r.Configs[i].Role,
	}
}

// Approval is the inverse of [FromApproval]. It reports false for any other interrupt.
func (in Interrupt) Approval() (agent.Approval, bool) {
	r, ok := in.review()
	if !ok || len(r.Requests) != 1 {
		return agent.Approval{}, false
	}
	a := r.approval(0)
	a.ID = in.ID
	a.Deadline = in.Deadline
	return a, true
}

// Split returns an interrupt for each request that can be answered alone. LangGraph's
// requests have no ids, so one of its interrupts stays whole, as does any other question.
func (in Interrupt) Split() []Interrupt {
	r, ok := in.review()
	unnamed := func(c actionRequest) bool { return c.ID == "" }
	if !ok || len(r.Requests) == 1 || slices.ContainsFunc(r.Requests, unnamed) {
		return []Interrupt{in}
	}
	parts := make([]Interrupt, len(r.Requests))
	for i := range parts {
		parts[i] = FromApproval(r.approval(i))
	}
	return parts
}

// Decisions is the answer to an approval, or to several in order.
type Decisions struct {
	Decisions []Decision `json:"decisions"`
}

// A Decision answers one approval.
type Decision struct {
	Type    agent.Decision `json:"type"`
	Message string         `json:"message,omitempty"`
	Edited  *Action        `json:"edited_action,omitempty"`
	Always  bool           `json:"always,omitempty"`
}

// An Action is a call as a reviewer has edited it.
type Action struct {
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"`
}

// ParseDecisions returns the decisions in the value of a resume.
func ParseDecisions(value json.RawMessage) ([]Decision, error) {
	var in struct {
		Decisions []struct {
			Decision
			EditedAlt *Action `json:"editedAction"` // JavaScript front ends use this name.
		} `json:"decisions"`
	}
	err := json.Unmarshal(value, &in)
	if err != nil || len(in.Decisions) == 0 {
		return nil, errors.New(`an approval is answered like {"decisions": [{"type": "approve"}]}`)
	}
	out := make([]Decision, len(in.Decisions))
	for i, d := range in.Decisions {
		out[i] = d.Decision
		if d.Edited == nil {
			out[i].Edited = d.EditedAlt
		}
	}
	return out, nil
}

// FromAnswer returns the answer to an approval as a client sends it.
func FromAnswer(a agent.Approval, answer graph.Answer) (Decision, error) {
	var ruling struct {
		Decision
		Args json.RawMessage `json:"args"`
	}
	err := json.Unmarshal(answer.Value, &ruling)
	if ruling.Type == agent.Edit {
		ruling.Edited = &Action{Name: a.Tool, Args: ruling.Args}
	}
	return ruling.Decision, err
}
