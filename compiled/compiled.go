// Package compiled lets an agent delegate to anything: a graph, another agent
// or a plain function.
//
// A compiled subagent brings its own model, tools and guards. The approval
// gates and file rules of the agent that calls it do not reach inside it.
package compiled

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Runnable does a delegated task. It may be called from several goroutines
// at once.
//
// Ctx is that of the calling task, so Delegate may ask a [graph.Question] or
// use [graph.Durable]. It is called again, from its top, after a pause or a
// crash. Only a runnable made by [Graph] or [Typed] continues where it was.
//
// An error for which [graph.Task.Resumable] holds, such as one that wraps
// [model.ErrUnavailable], stops the run until it is resumed. Any other becomes
// an error result for the model.
//
// If a runnable also has a method Err() error, what that returns fails the build
// of an agent.
type Runnable interface {
	Delegate(ctx context.Context, req Request) (Result, error)
}

// A Request is one delegation.
type Request struct {
	Name   string // the subagent's
	CallID string // the id of the tool call that delegates

	// Key is unique to the call, and the same each time it is entered.
	Key string

	// Messages ends with the task. A fork or a follow-up has the history before it.
	Messages []model.Message

	// Formerly lists the subagent's earlier names.
	Formerly []string

	// With is more input for a runnable made by [Graph]. A follow-up brings back state in it.
	With []state.Update
}

// Task returns the text of the last message.
func (r Request) Task() string {
	if len(r.Messages) == 0 {
		return ""
	}
	return r.Messages[len(r.Messages)-1].Text()
}

// A Result is what a runnable did. The agent that delegated is told Response
// if there is one, and otherwise the last assistant text in Messages.
type Result struct {
	Messages []model.Message // only those that it added
	Response json.RawMessage

	// State is where the graph of a runnable made by [Graph] ended or stopped.
	State *graph.Snapshot
}

// Text returns a result that is one assistant message.
func Text(text string) Result { return Result{Messages: []model.Message{model.Assistant(text)}} }

// Func is a function as a [Runnable].
type Func func(ctx context.Context, req Request) (Result, error)

// Delegate calls f.
func (f Func) Delegate(ctx context.Context, req Request) (Result, error) { return f(ctx, req) }

// Mode says what a subagent knows when it starts.
type Mode string

// The modes. The zero Mode is Isolated.
const (
	Isolated Mode = "isolated" // only the task
	Handoff  Mode = "handoff"  // another name for Isolated
	Fork     Mode = "fork"     // the parent's conversation, then the task
)

// A SubAgent is a runnable that an agent's model can choose by name.
type SubAgent struct {
	Name string

	// Description tells the model what the subagent is for.
	Description string

	Runnable Runnable
	Mode     Mode

	formerly *[]string // The pointer keeps a SubAgent comparable.
}

// Formerly returns the subagent with more earlier names. It takes the tasks that were
// given to those, and goes on with their unfinished work.
func (s SubAgent) Formerly(names ...string) SubAgent {
	s.formerly = new(slices.Concat(s.FormerNames(), names))
	return s
}

// FormerNames returns the names given to [SubAgent.Formerly]. Do not change them.
func (s SubAgent) FormerNames() []string {
	if s.formerly == nil {
		return nil
	}
	return *s.formerly
}

// Err returns everything that is wrong with the subagent, or nil.
func (s SubAgent) Err() error {
	var errs []error
	fail := func(format string, args ...any) {
		errs = append(errs, fmt.Errorf("subagent %q: %w", s.Name, fmt.Errorf(format, args...)))
	}
	if strings.TrimSpace(s.Name) == "" {
		fail("Name is required")
	}
	if strings.TrimSpace(s.Description) == "" {
		fail("Description is required: the model chooses a subagent by it")
	}
	if s.Mode != "" && s.Mode != Isolated && s.Mode != Handoff && s.Mode != Fork {
		fail("unknown Mode %q: use %q or %q", s.Mode, Isolated, Fork)
	}
	if s.Mode == Fork && s.IsTyped() {
		fail("a typed subagent cannot be a fork, since it takes no conversation")
	}
	switch r := s.Runnable.(type) {
	case nil:
		fail("Runnable is required")
	case Func:
		if r == nil {
			fail("Runnable is a nil function")
		}
	case graphRunnable:
		if err := r.check(); err != nil {
			fail("%w", err)
		}
	case interface{ Err() error }:
		if err := r.Err(); err != nil {
			fail("%w", err)
		}
	}
	return errors.Join(errs...)
}

// Graph returns the subagent's graph, or nil if neither [Graph] nor [Typed] made its runnable.
func (s SubAgent) Graph() *graph.Graph {
	if r, ok := s.Runnable.(typedRunnable); ok {
		return r.child()
	}
	r, _ := s.Runnable.(graphRunnable)
	return r.graph
}
