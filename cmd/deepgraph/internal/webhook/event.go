package webhook

import (
	"encoding/json"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/queue"
)

// An event is the body of a request. Its JSON is part of the command's interface.
type event struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"` // Timestamp is when the run paused or ended.
	Data      outcome   `json:"data"`
}

type outcome struct {
	Thread    string       `json:"thread_id"`
	Run       string       `json:"run_id"`
	Joined    string       `json:"joined_run_id,omitempty"`
	Parent    string       `json:"parent_thread_id,omitempty"`
	SubAgent  string       `json:"subagent,omitempty"`
	Status    queue.Status `json:"status"`
	Error     string       `json:"error,omitempty"`
	Approvals []approval   `json:"approvals"`
	Questions []question   `json:"questions"`
}

type approval struct {
	ID          string          `json:"id"`
	Agent       string          `json:"agent"`
	Tool        string          `json:"tool"`
	Args        json.RawMessage `json:"args,omitempty"`
	Description string          `json:"description,omitempty"`
	Role        agent.Role      `json:"role,omitempty"`
	InDoubt     bool            `json:"in_doubt"`
	Deadline    time.Time       `json:"deadline,omitzero"`
}

type question struct {
	ID       string          `json:"id"`
	Key      string          `json:"key"`
	Value    json.RawMessage `json:"value,omitempty"`
	Deadline time.Time       `json:"deadline,omitzero"`
}

// maxField bounds what a model or a tool can put in one field. A receiver would
// refuse a body that is too large however often it was sent.
const maxField = 8 << 10

func eventOf(n queue.Notice) event {
	run := n.Run
	data := outcome{Thread: run.Thread, Run: run.ID, Joined: run.Joined, Status: run.Status, Approvals: []approval{}, Questions: []question{}}
	data.Parent = n.Parent
	data.SubAgent = n.SubAgent
	if run.Err != nil {
		data.Error = text.Truncate(run.Err.Error(), maxField)
	}
	for _, in := range n.Interrupts {
		a, ok := agent.ApprovalOf(in)
		if !ok {
			data.Questions = append(data.Questions, question{ID: in.ID, Key: in.Key, Value: ifSmall(in.Value), Deadline: in.Deadline.UTC()})
			continue
		}
		data.Approvals = append(data.Approvals, approval{
			ID: a.ID, Agent: a.Agent, Tool: a.Tool, Args: ifSmall(a.Args),
			Description: text.Truncate(a.Description, maxField), Role: a.Role, InDoubt: a.InDoubt, Deadline: a.Deadline.UTC(),
		})
	}
	return event{Type: "run." + string(run.Status), Timestamp: run.Updated.UTC(), Data: data}
}

func ifSmall(value json.RawMessage) json.RawMessage {
	if len(value) > maxField {
		return nil
	}
	return value
}
