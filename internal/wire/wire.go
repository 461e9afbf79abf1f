// Package wire is the JSON that LangGraph's clients speak, for packages server
// and remote.
package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
)

// An Object is a JSON object whose values are left as they are.
type Object = map[string]json.RawMessage

// InterruptKey holds a list of [Interrupt] among the values of a paused run,
// and ErrorKey a [Failure] in place of those of a failed one.
const (
	InterruptKey = "__interrupt__"
	ErrorKey     = "__error__"
)

// ValidToken reports whether a token can travel in a header unchanged.
func ValidToken(token string) bool {
	return !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}

// A Problem is the body of a response with an error status.
type Problem struct {
	Detail string `json:"detail"`
}

// A Failure is why a run failed.
type Failure struct {
	Error   string `json:"error"` // Error is the Kind of a queue.Error, or "error".
	Message string `json:"message"`
}

// The statuses of a thread.
const (
	ThreadIdle        = "idle"
	ThreadBusy        = "busy"
	ThreadInterrupted = "interrupted" // The thread has work left, and no run.
	ThreadError       = "error"
)

// A Thread is a thread with its newest state.
type Thread struct {
	ThreadID   string                 `json:"thread_id"`
	CreatedAt  time.Time              `json:"created_at"`
	UpdatedAt  time.Time              `json:"updated_at"`
	Metadata   Object                 `json:"metadata"`
	Status     string                 `json:"status"`
	Values     Object                 `json:"values"`
	Interrupts map[string][]Interrupt `json:"interrupts"` // The keys are task ids.

	// Error is why the thread has not got further, if something went wrong.
	Error string `json:"error,omitempty"`

	// Waits is what it waits for, apart from answers.
	Waits []Pending `json:"waits,omitempty"`
}

// A Pending is a time or a signal that a thread waits for. Its JSON is also part
// of the command's output.
type Pending struct {
	Kind string `json:"kind"` // Kind is a graph.WaitKind, or PendingStart.

	// Key is that of a sleep, the name of a signal, or the id of a delayed run.
	Key       string    `json:"key,omitempty"`
	Node      string    `json:"node,omitempty"`
	Namespace string    `json:"namespace,omitempty"`
	Until     time.Time `json:"until,omitzero"`
}

// PendingStart is the kind of a delayed run's wait.
const PendingStart = "start"

// The statuses of a run.
const (
	RunPending     = "pending"
	RunRunning     = "running"
	RunSuccess     = "success" // The run has finished or paused.
	RunError       = "error"
	RunInterrupted = "interrupted" // The run was cancelled.
)

// A Run is a submitted run.
type Run struct {
	RunID       string    `json:"run_id"`
	ThreadID    string    `json:"thread_id"`
	AssistantID string    `json:"assistant_id"`
	CreatedAt   time.Time `json:"created_at"`
	UpdatedAt   time.Time `json:"updated_at"`
	Status      string    `json:"status"`
	Metadata    Object    `json:"metadata"`
	Strategy    string    `json:"multitask_strategy"`
	Kwargs      Object    `json:"kwargs"`

	// These are ours.
	Error   string `json:"error,omitempty"`
	Paused  bool   `json:"paused,omitempty"` // It ended at an interrupt or a breakpoint.
	Waiting *Wait  `json:"waiting,omitempty"`

	// Steering is set for a run that steers, and Joined is the id of the run that took its input.
	Steering string `json:"steering,omitempty"`
	Joined   string `json:"joined_run_id,omitempty"`
}

// These say what has become of the input of a run that steers.
const (
	SteeringPending = "pending" // No run has taken it yet.
	SteeringJoined  = "joined"  // A run that was under way has taken it.
	SteeringStarted = "started" // It has started a run of its own.
)

// A Wait is what holds up a run that has yet to end.
type Wait struct {
	Reason  string    `json:"reason"` // Reason is a queue.Reason.
	Message string    `json:"message"`
	Until   time.Time `json:"until,omitzero"`  // Until is when the run goes on by itself.
	Waits   []Pending `json:"waits,omitempty"` // Waits has those of the tasks of a run that sleeps.
}

// A RunRequest asks for a run.
type RunRequest struct {
	AssistantID string `json:"assistant_id"`

	// RunID, which is ours, makes a request safe to repeat.
	RunID string `json:"run_id,omitempty"`

	// A nil Input continues the thread, and an empty one starts it again.
	Input        Object      `json:"input,omitzero"`
	Command      *Command    `json:"command,omitempty"`
	Checkpoint   *Checkpoint `json:"checkpoint,omitempty"`
	CheckpointID string      `json:"checkpoint_id,omitempty"`

	Config          Config  `json:"config,omitzero"`
	Context         Object  `json:"context,omitempty"`
	Metadata        Object  `json:"metadata,omitempty"`
	InterruptBefore Strings `json:"interrupt_before,omitzero"`
	InterruptAfter  Strings `json:"interrupt_after,omitzero"`

	StreamMode      Strings `json:"stream_mode,omitempty"`
	StreamSubgraphs bool    `json:"stream_subgraphs,omitempty"`
	OnDisconnect    string  `json:"on_disconnect,omitempty"`

	Strategy     string  `json:"multitask_strategy,omitempty"`
	IfNotExists  string  `json:"if_not_exists,omitempty"`
	OnCompletion string  `json:"on_completion,omitempty"`
	AfterSeconds float64 `json:"after_seconds,omitempty"`
	Webhook      string  `json:"webhook,omitempty"`
}

// Config is a run's settings.
type Config struct {
	Tags           []string `json:"tags,omitempty"`
	RecursionLimit int      `json:"recursion_limit,omitempty"`
	Configurable   Object   `json:"configurable,omitempty"`
}

// A Command continues a thread.
type Command struct {
	Resume json.RawMessage `json:"resume,omitempty"` // Resume is an answer, or answers by interrupt id.
	Update json.RawMessage `json:"update,omitempty"`
	Goto   json.RawMessage `json:"goto,omitempty"`
}

// Strings is a list of strings, of which one may stand alone.
type Strings []string

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Strings) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(List(data), (*[]string)(s))
}

// List puts a value in a list, unless it is one or is null.
func List(value json.RawMessage) json.RawMessage {
	if Absent(value) || value[0] == '[' {
		return value
	}
	return fmt.Appendf(nil, "[%s]", value)
}

// Absent reports whether a field was left out or null.
func Absent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// A State is a thread, or a child run in it, at one checkpoint.
type State struct {
	Values     Object      `json:"values"`
	Next       []string    `json:"next"`
	Tasks      []Task      `json:"tasks"`
	Checkpoint *Checkpoint `json:"checkpoint"`
	Parent     *Checkpoint `json:"parent_checkpoint"`
	Metadata   Object      `json:"metadata"`
	CreatedAt  *time.Time  `json:"created_at"`
	Interrupts []Interrupt `json:"interrupts"`
	Waits      []Pending   `json:"waits,omitempty"` // This is ours.
}

// A Task is one of the step that follows a checkpoint.
type Task struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	Path       []json.RawMessage `json:"path"`
	Error      *string           `json:"error"`
	Interrupts []Interrupt       `json:"interrupts"`
	Checkpoint *Checkpoint       `json:"checkpoint"` // Checkpoint is that of the task's child run.
	State      *State            `json:"state"`      // State is the child run's, if it was asked for.
	Result     Object            `json:"result"`
}

// A Checkpoint is the address of one.
type Checkpoint struct {
	ThreadID  string `json:"thread_id,omitempty"`
	Namespace string `json:"checkpoint_ns"`
	ID        string `json:"checkpoint_id,omitempty"`
}

const checkpointPrefix = "00000000-0000-8000-8"

// CheckpointID writes a checkpoint's number, which is below 2^60, as a UUID.
// Those of one thread sort as the numbers do, after that of [graph.Origin].
func CheckpointID(n uint64) string {
	if n == graph.Origin {
		n = 0
	}
	return fmt.Sprintf("%s%03x-%012x", checkpointPrefix, n>>48, n&(1<<48-1))
}

// ParseCheckpointID is the inverse of [CheckpointID].
func ParseCheckpointID(id string) (n uint64, ok bool) {
	digits := strings.Replace(strings.TrimPrefix(id, checkpointPrefix), "-", "", 1)
	n, err := strconv.ParseUint(digits, 16, 60)
	if err != nil || CheckpointID(n) != id {
		return 0, false
	}
	return cmp.Or(n, graph.Origin), true
}
