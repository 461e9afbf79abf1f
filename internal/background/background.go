// Package background has what the tools for background tasks and the places that run
// them agree on. Package async has the tools, which reach a server through package
// remote, or the agent's own queue through package deepagent.
package background

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// A SubAgent is one that can be given background tasks.
type SubAgent struct {
	Name, Description string
	Formerly          []string
	Runner            Runner

	// Graph is what the agent's own queue runs for a task. It is nil if a server runs them.
	Graph *graph.Graph
}

// A Runner runs one subagent's tasks, each in the thread that has its id. Its
// methods get the context of a tool.
type Runner interface {
	// Send has a task go on from the last of its messages, and starts it if need be.
	// The earlier ones are sent again, and keep their places by id, since the run that
	// is interrupted may not have stored them. A repeat of a key does nothing.
	Send(ctx context.Context, id, key string, messages []model.Message) error

	// Check returns how a task stands.
	Check(ctx context.Context, id string) (Report, error)

	// Cancel stops a task and withdraws its questions, and returns how it then stands.
	Cancel(ctx context.Context, id string) (Report, error)
}

// A Status says how a task stands.
type Status string

// The statuses.
const (
	Running   Status = "running"
	Waiting   Status = "waiting" // It waits for a person.
	Succeeded Status = "success"
	Failed    Status = "error"
	Cancelled Status = "cancelled"
)

// A Report is what the model is told of a task.
type Report struct {
	ID         string          `json:"task_id"`
	Thread     string          `json:"thread_id"`
	SubAgent   string          `json:"subagent_type,omitempty"`
	Status     Status          `json:"status"`
	Result     json.RawMessage `json:"result,omitempty"`
	Error      string          `json:"error,omitempty"`
	WaitingFor []string        `json:"waiting_for,omitempty"`
}

// NewReport returns a report that has only a status.
func NewReport(id string, s Status) Report { return Report{ID: id, Thread: id, Status: s} }

// DeriveID returns the UUID that stands for the given parts.
func DeriveID(parts ...string) string {
	return uuid.NewSHA1(uuid.Nil, []byte(strings.Join(parts, "\x00"))).String()
}
