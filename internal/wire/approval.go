package wire

import (
	"encoding/json"
	"errors"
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

// A review is the value of an approval's interrupt.
type review struct {
	Requests []actionRequest `json:"action_requests"`
	Configs  []reviewConfig  `json:"review_configs"`
}

type actionRequest struct {
	Name        string          `json:"name"`
	Args        json.RawMessage `json:"args"`
	Description string          `json:"description,omitempty"`

	// These are ours.
	CallID  string             `json:"call_id"`
	Agent   string             `json:"agent"`
	Chain   []agent.Delegation `json:"chain,omitempty"`
	InDoubt bool               `json:"in_doubt,omitempty"`
	Starts  int                `json:"starts,omitempty"`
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

// FromInterrupts is [FromInterrupt] for several. It never returns nil.
func FromInterrupts(interrupts []graph.Interrupt) []Interrupt {
	out := make([]Interrupt, len(interrupts))
	for i, in := range interrupts {
		out[i] = FromInterrupt(in)
	}
	return out
}

// FromApproval returns the interrupt that asks for an approval.
func FromApproval(a agent.Approval) Interrupt {
	value, _ := json.Marshal(review{ // Args has been through JSON, and nothing else can fail
		Requests: []actionRequest{{a.Tool, a.Args, a.Description, a.CallID, a.Agent, a.Chain, a.InDoubt, a.Starts}},
		Configs:  []reviewConfig{{a.Tool, a.Decisions, a.Role}},
	})
	return Interrupt{ID: a.ID, Value: value, Deadline: a.Deadline.UTC()}
}

// Approval is the inverse of [FromApproval]. It reports false for any other interrupt.
func (in Interrupt) Approval() (agent.Approval, bool) {
	var r review
	err := json.Unmarshal(in.Value, &r)
	if err != nil || len(r.Requests) != 1 || len(r.Configs) != 1 {
		return agent.Approval{}, false
	}
	c := r.Requests[0]
	return agent.Approval{
		ID: in.ID, Agent: c.Agent, Chain: c.Chain, CallID: c.CallID, Tool: c.Name, Args: c.Args,
		Description: c.Description, Decisions: r.Configs[0].Decisions, InDoubt: c.InDoubt, Starts: c.Starts, Deadline: in.Deadline,
		Role: r.Configs[0].Role,
	}, true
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
