// Package tasks has what the tools of package background agree on with the places that
// run their tasks: a server, through package remote, or the agent's own queue.
package tasks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A SubAgent is one that can be given background tasks.
type SubAgent struct {
	Name, Description string
	Formerly          []string
	Runner            Runner

	// Graph is what the agent's own queue runs for a task. It is nil if a server runs them.
	Graph *graph.Graph

	// Wrapped is the subagent's own graph, if Graph only runs that.
	Wrapped *graph.Graph

	// Carried lists the shared channels whose values something takes to a task and back.
	Carried []state.Channel

	// Err is a mistake in the subagent's settings.
	Err error
}

// CheckShared refuses those of a parent's channels that the subagent would share. On a
// thread of its own it would find them empty, and its writes would never come back.
func (s *SubAgent) CheckShared(channels []state.Channel) error {
	if s.Graph == nil {
		return nil
	}
	var shared []string
	for _, c := range channels {
		if c == nil { // Compiling the graph reports that.
			continue
		}
		carried := slices.ContainsFunc(s.Carried, func(other state.Channel) bool { return other.Name() == c.Name() })
		private := channel.DefOf(c).Access&channel.Private != 0
		declared := s.Graph.Declares(c) || s.Wrapped != nil && s.Wrapped.Declares(c)
		if !carried && !private && declared && !slices.Contains(shared, c.Name()) {
			shared = append(shared, c.Name())
		}
	}
	if shared == nil {
		return nil
	}
	return fmt.Errorf("subagent %q cannot run in the background, since it shares the channels %q with its parent: "+
		"make them private, or pass the data in files or in the run's context", s.Name, shared)
}

// A Runner runs one subagent's tasks, each in the thread that has its id. Its
// methods get the context of a tool.
type Runner interface {
	// Send has a task go on from the last of its messages, and starts it if need be.
	// The earlier ones are sent again, and keep their places by id, since the run that
	// is interrupted may not have stored them. A repeat of a key does nothing,
	// and may fail with [ErrRepeated].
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

// maxWaitingFor bounds what the model is shown of each thing that a task waits for.
const maxWaitingFor = 500

// WaitsFor adds to what the task waits for.
func (r *Report) WaitsFor(what string) {
	r.WaitingFor = append(r.WaitingFor, text.Truncate(what, maxWaitingFor))
}
