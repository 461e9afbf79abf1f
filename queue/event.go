package queue

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// An Event is a [graph.Event] that has been through storage. Its Seq counts
// through all the run's attempts, its Progress is a [json.RawMessage], and its
// Err is an [*Error].
type Event struct {
	graph.Event

	// Attempt is the one that it came from. When that rises, messages that were
	// part-way will not be finished, so discard their tokens.
	Attempt int
}

// A storedEvent refers to its state instead of holding it, which would make a
// run's log grow with the square of its steps.
type storedEvent struct {
	Kind      graph.EventKind   `json:"kind"`
	Attempt   int               `json:"attempt"`
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Step      int               `json:"step,omitempty"`
	Node      string            `json:"node,omitempty"`
	TaskID    string            `json:"task,omitempty"`
	MessageID string            `json:"message,omitempty"`

	Checkpoint uint64               `json:"checkpoint,omitempty"`
	Update     *graph.PackedChanges `json:"update,omitempty"`
	Delta      model.Delta          `json:"delta,omitzero"`
	Progress   json.RawMessage      `json:"progress,omitempty"`
	Interrupts []storedInterrupt    `json:"interrupts,omitempty"`
	Error      *storedError         `json:"error,omitempty"`

	// PartWay is the Seq of a values event's snapshot, if that is past its checkpoint.
	PartWay uint64 `json:"part_way,omitempty"`

	// These are set only on the last event.
	Usage       graph.Accounts `json:"usage,omitempty"`
	ThreadUsage graph.Accounts `json:"thread_usage,omitempty"`
	ModelUsage  graph.Accounts `json:"model_usage,omitempty"`

	// InterruptsAt stands in for Interrupts if those are large. It is the snapshot's
	// Seq, by which the thread finds them.
	InterruptsAt uint64 `json:"interrupts_at,omitempty"`
}

type storedInterrupt struct {
	ID        string          `json:"id"`
	Namespace string          `json:"namespace,omitempty"`
	Node      string          `json:"node"`
	Key       string          `json:"key,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
	Schema    json.RawMessage `json:"schema,omitempty"`
	Deadline  time.Time       `json:"deadline,omitzero"`
}

func storeEvent(e *graph.Event, attempt int) *storedEvent {
	s := &storedEvent{
		Kind: e.Kind, Attempt: attempt, Namespace: e.Namespace, Labels: e.Labels, Step: e.Step, Node: e.Node,
		TaskID: e.TaskID, MessageID: e.MessageID, Update: e.Update.Pack(), Delta: e.Delta, Error: storeError(e.Err),
	}
	if e.Kind == graph.EventProgress {
		s.Progress = storeProgress(e.Progress)
	}
	if e.Interrupt != nil {
		s.Interrupts = []storedInterrupt{storedInterrupt(*e.Interrupt)}
	}
	if e.State != nil {
		s.Checkpoint = e.State.Checkpoint
		s.Usage = e.State.Usage
		s.ThreadUsage = e.State.ThreadUsage
		s.ModelUsage = e.State.ModelUsage
		s.setInterrupts(e.State)
	}
	if e.Kind == graph.EventValues {
		s.PartWay = partWay(e.State)
	}
	return s
}

// partWay returns the snapshot's Seq if its step has begun, and otherwise 0.
func partWay(snap *graph.Snapshot) uint64 {
	if snap.Seq > snap.Checkpoint {
		return snap.Seq
	}
	return 0
}

// maxInterrupts is how many bytes of a snapshot's interrupts an event holds. With
// no limit, answering many one at a time would store the square of their number.
const maxInterrupts = 8 << 10

func (s *storedEvent) setInterrupts(snap *graph.Snapshot) {
	size := 0
	for _, in := range snap.Interrupts {
		size += len(in.ID) + len(in.Namespace) + len(in.Node) + len(in.Key) + len(in.Value) + len(in.Schema)
		if size > maxInterrupts {
			s.Interrupts = nil
			s.InterruptsAt = snap.Seq
			return
		}
		s.Interrupts = append(s.Interrupts, storedInterrupt(in))
	}
}

// storeProgress returns a node's progress as JSON, or a string that says why it
// cannot. It runs the program's marshaler outside the graph, so it must recover.
func storeProgress(progress any) json.RawMessage {
	var data json.RawMessage
	err := guard(func() (err error) {
		data, err = json.Marshal(progress)
		return err
	})
	if err != nil {
		data, _ = json.Marshal(fmt.Sprint("progress that cannot be stored: ", err))
	}
	return data
}

// event returns all of the event but its state.
func (s *storedEvent) event(seq int) Event {
	e := graph.Event{
		Kind: s.Kind, Seq: seq, Namespace: s.Namespace, Labels: s.Labels, Step: s.Step, Node: s.Node,
		TaskID: s.TaskID, MessageID: s.MessageID, Delta: s.Delta, Err: s.Error.restore(),
	}
	if s.Progress != nil {
		e.Progress = s.Progress
	}
	if s.Kind == graph.EventInterrupt && len(s.Interrupts) > 0 {
		e.Interrupt = new(graph.Interrupt(s.Interrupts[0]))
	}
	return Event{e, s.Attempt}
}

// maxBatch is the most events that one record of a run's log holds.
const maxBatch = 256

// An eventBatch is the data of such a record: a JSON array of events. The
// record's Seq is one more than that of its last event, since the request comes first.
type eventBatch struct {
	data  []byte
	count int
}

// encodeEvents returns as many batches as the events need.
func encodeEvents(events []*storedEvent) ([]eventBatch, error) {
	var batches []eventBatch
	for chunk := range slices.Chunk(events, maxBatch) {
		b := eventBatch{count: len(chunk)}
		err := guard(func() (err error) {
			b.data, err = json.Marshal(chunk)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("the run's events cannot be stored: %w", err)
		}
		batches = append(batches, b)
	}
	return batches, nil
}

// blankEvents returns batches of n events that have no kind, which readers pass over.
func blankEvents(n int) []eventBatch {
	var batches []eventBatch
	for chunk := range slices.Chunk(make([]struct{}, max(n, 0)), maxBatch) {
		data, _ := json.Marshal(chunk) // Empty structs always encode.
		batches = append(batches, eventBatch{data: data, count: len(chunk)})
	}
	return batches
}
