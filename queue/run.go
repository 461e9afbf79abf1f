package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Run is one submitted call of a graph.
type Run struct {
	Thread string
	ID     string
	Graph  string
	Status Status
	IfBusy Strategy
	Data   json.RawMessage // [Request.Data]

	Created, Updated time.Time

	// Attempt counts how often it has started executing.
	Attempt int

	// Answers lists the interrupts that it answers, by id, until it ends. While
	// it is Pending they are still in the thread's state, but are spoken for.
	Answers []string

	// Err is an [*Error] if it is Failed or Cancelled.
	Err error
}

// Status says how a run stands.
type Status string

// The statuses. The last four are final: a pause is continued by another run.
const (
	Pending   Status = "pending"
	Running   Status = "running" // or its process has just died
	Paused    Status = "paused"
	Done      Status = "done"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Ended reports whether s is final.
func (s Status) Ended() bool { return s != Pending && s != Running }

const formatVersion = 1

// An entry is a run as it is stored.
type entry struct {
	stored checkpoint.Run

	Version   int             `json:"v"`
	Graph     string          `json:"graph"`
	IfBusy    Strategy        `json:"if_busy"`
	Data      json.RawMessage `json:"data,omitempty"`
	Temporary bool            `json:"temporary,omitempty"`
	Answers   []string        `json:"answers,omitempty"` // interrupt ids
	Created   time.Time       `json:"created"`
	Updated   time.Time       `json:"updated"`

	Generations uint64 `json:"generations,omitempty"` // given out while it was first in line
	Attempt     int    `json:"attempt,omitempty"`
	Stalls      int    `json:"stalls,omitempty"` // attempts since one saved anything
	Executing   bool   `json:"executing,omitempty"`
	Events      int    `json:"events,omitempty"` // how many its log holds

	// Applied is set by the write that stores the run's input, so that a later
	// attempt resumes instead. The thread's head was as follows before that.
	Applied      bool              `json:"applied,omitempty"`
	SeqBefore    uint64            `json:"seq_before,omitempty"`
	StatusBefore checkpoint.Status `json:"status_before,omitempty"`

	// What someone has asked for.
	Cancel   bool `json:"cancel,omitempty"`
	Rollback bool `json:"rollback,omitempty"`

	// The outcome is stored under the claim, but shown only once the run is no
	// longer open. Whoever sees it therefore finds the thread free.
	Outcome    Status `json:"outcome,omitempty"`
	Error      *Error `json:"error,omitempty"`
	Checkpoint uint64 `json:"checkpoint,omitempty"`
}

// decodeEntry reads a damaged record as that of a run that has failed. It can
// then be listed and deleted, and does not hold up the rest of its thread.
func decodeEntry(stored checkpoint.Run) (*entry, error) {
	e := &entry{stored: stored}
	err := json.Unmarshal(stored.Data, e)
	switch {
	case e.Version > formatVersion:
		return nil, e.wrap(checkpoint.ErrNewerFormat)
	case err != nil || !e.plausible():
		damage := keep(e.wrap(fmt.Errorf("its record cannot be read: %w", checkpoint.ErrCorrupt)))
		return &entry{stored: stored, Version: formatVersion, Outcome: Failed, Error: damage}, nil
	}
	return e, nil
}

func (e *entry) plausible() bool {
	_, ended := threadStatus[e.Outcome]
	return e.Version > 0 && e.Events >= 0 && (ended || e.Outcome == "" && e.stored.Stage == checkpoint.Open)
}

func (e *entry) wrap(err error) error {
	return fmt.Errorf("thread %q: run %q: %w", e.stored.Thread, e.stored.ID, err)
}

// unfinished returns the open runs that have no outcome, oldest first.
func unfinished(agenda checkpoint.Agenda) (entries []*entry, err error) {
	for _, stored := range agenda.Open {
		e, err := decodeEntry(stored)
		if err != nil {
			return nil, err
		}
		if e.Outcome == "" {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// openEntry returns the open run with the given id.
func openEntry(agenda checkpoint.Agenda, id string) (*entry, error) {
	for _, stored := range agenda.Open {
		if stored.ID == id {
			return decodeEntry(stored)
		}
	}
	return nil, fmt.Errorf("thread %q: open run %q: %w", agenda.Head.ID, id, checkpoint.ErrNotFound)
}

// log names the run's log. Its first record is the request, and each other
// holds some events.
func (e *entry) log() string { return "run-" + e.stored.ID }

// put adds the entry, as it now is, to an amendment.
func (e *entry) put(a *checkpoint.Amendment) {
	stored := e.stored
	stored.Data, _ = json.Marshal(e) // Submit has checked Data, and nothing else can fail
	a.Put = append(a.Put, stored)
}

// dropLog adds the removal of the run's log to an amendment.
func (e *entry) dropLog(a *checkpoint.Amendment) {
	if a.Batch.Truncate == nil {
		a.Batch.Truncate = map[string]uint64{}
	}
	a.Batch.Truncate[e.log()] = 0
}

// end adds to an amendment what shows the run's outcome.
func (e *entry) end(a *checkpoint.Amendment) {
	if e.Rollback {
		e.dropLog(a)
		a.Remove = append(a.Remove, e.stored.ID)
		return
	}
	e.stored.Stage, e.Updated, e.Answers = checkpoint.Ended, now(), nil
	e.put(a)
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

func (e *entry) run() Run {
	r := Run{
		Thread: e.stored.Thread, ID: e.stored.ID, Graph: e.Graph, Status: Pending, IfBusy: e.IfBusy,
		Data: e.Data, Created: e.Created, Updated: e.Updated, Attempt: e.Attempt, Answers: e.Answers,
	}
	if e.stored.Stage != checkpoint.Open {
		r.Status, r.Err = e.Outcome, e.Error.orNil()
	} else if e.Executing {
		r.Status = Running
	}
	return r
}

func (q *Queue) entry(ctx context.Context, thread, id string) (*entry, error) {
	stored, err := q.saver.Run(ctx, thread, id)
	if err != nil {
		return nil, err
	}
	return decodeEntry(stored)
}

// Run returns a run, or [checkpoint.ErrNotFound].
func (q *Queue) Run(ctx context.Context, thread, id string) (Run, error) {
	e, err := q.entry(ctx, thread, id)
	if err != nil {
		return Run{}, err
	}
	return e.run(), nil
}

// A Query selects runs. The zero Query selects all.
type Query struct {
	Thread string // if not empty, only this thread's
	Open   bool   // only those that are Pending or Running
}

// Runs yields the runs that match, newest first. One that cannot be read is
// yielded as an error, and the rest follow.
func (q *Queue) Runs(ctx context.Context, match Query) iter.Seq2[Run, error] {
	query := checkpoint.RunQuery{Thread: match.Thread}
	if match.Open {
		query.Stage = checkpoint.Open
	}
	return func(yield func(Run, error) bool) {
		for stored, err := range q.saver.Runs(ctx, query) {
			var e *entry
			if err == nil {
				e, err = decodeEntry(stored)
			}
			if err != nil && !yield(Run{}, err) || err == nil && !yield(e.run(), nil) {
				return
			}
		}
	}
}
