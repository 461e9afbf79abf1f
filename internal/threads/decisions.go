package threads

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A Stage is how far a question, and the call that it guards, have got.
type Stage string

// The stages.
const (
	StageWaiting  Stage = "waiting"
	StageDropped  Stage = "dropped"  // It stopped waiting with no answer.
	StageExpired  Stage = "expired"  // Its deadline came before any answer.
	StageAnswered Stage = "answered" // Nothing has started here because of it.
	StageStarted  Stage = "started"  // The call is running, or was cut short.
	StageFinished Stage = "finished" // The call ran and has a result.
)

// A Decision is a question that a thread has asked, and what became of it. The
// API and the command print it as it is, so its JSON is part of their interface.
type Decision struct {
	ID        string    `json:"id"` // ID is the interrupt's.
	Namespace string    `json:"namespace"`
	Stage     Stage     `json:"status"`
	Asked     time.Time `json:"asked,omitzero"`
	Deadline  time.Time `json:"deadline,omitzero"`
	Answered  time.Time `json:"answered,omitzero"`
	By        string    `json:"by,omitempty"`

	// These are set for an approval. Args is what was shown, and Ran what the call was started with.
	Agent    string          `json:"agent,omitempty"`
	Tool     string          `json:"tool,omitempty"`
	CallID   string          `json:"call_id,omitempty"`
	Args     json.RawMessage `json:"args,omitempty"`
	Decision agent.Decision  `json:"decision,omitempty"`
	Message  string          `json:"message,omitempty"`
	Ran      json.RawMessage `json:"ran,omitempty"`
	Started  time.Time       `json:"started,omitzero"`
	Finished time.Time       `json:"finished,omitzero"`

	// Always is set if the approval also holds for later calls. In one of those, Under is the
	// id of the decision that allowed it, whose By and Answered it has.
	Always bool   `json:"always,omitempty"`
	Under  string `json:"under,omitempty"`

	// OuterCallID is that of the outermost agent's call: this one, or the delegation that led to it.
	OuterCallID string `json:"-"`

	edit    json.RawMessage // edit has the arguments that a reviewer wrote, started or not.
	inDoubt bool            // inDoubt is set if the call had been started before.
	relayed bool            // relayed is set if the call is another thread's.

	// These are set for any other question.
	Node   string          `json:"node,omitempty"`
	Key    string          `json:"key,omitempty"`
	Value  json.RawMessage `json:"value,omitempty"`
	Answer json.RawMessage `json:"answer,omitempty"`
}

// Question returns what an agent asked its user, if the decision is about that, and the
// answer, which is "" if there is none.
func (d Decision) Question() (q agent.Question, answer string, ok bool) {
	q, ok = agent.QuestionOf(graph.Interrupt{ID: d.ID, Key: d.Key, Value: d.Value, Deadline: d.Deadline})
	_ = json.Unmarshal(d.Answer, &answer) // An answer to such a question is a string.
	return q, answer, ok
}

// Decisions returns every question that the thread has asked, oldest first. It is
// the only source for what became of a call. Root is the thread's newest state,
// which may be nil.
func (t *Thread) Decisions(ctx context.Context, root *graph.Snapshot) ([]Decision, error) {
	stored, err := t.service.archive.Decisions(ctx, t.Head.ID)
	if err != nil {
		return nil, err
	}
	waiting := waitingSet(root)
	decisions := make([]Decision, len(stored))
	latest := map[string]graph.Decision{}
	for i, d := range stored {
		decisions[i] = t.decision(d, waiting)
		latest[d.ID] = d
	}
	for _, id := range IDs(root) {
		if again, ok := t.reopened(latest[id]); ok {
			decisions = append(decisions, again)
		}
	}
	return decisions, nil
}

// RecentDecisions yields what [Thread.Decisions] returns, the question that was
// asked last first. It reads no further back than it yields.
func (t *Thread) RecentDecisions(ctx context.Context, root *graph.Snapshot) iter.Seq2[Decision, error] {
	return func(yield func(Decision, error) bool) {
		waiting := waitingSet(root)
		previous := ""
		for d, err := range t.service.archive.RecentDecisions(ctx, t.Head.ID) {
			if err != nil {
				yield(Decision{}, err)
				return
			}
			if waiting[d.ID] && d.ID != previous {
				again, ok := t.reopened(d)
				if ok && !yield(again, nil) {
					return
				}
			}
			if !yield(t.decision(d, waiting), nil) {
				return
			}
			previous = d.ID
		}
	}
}

func waitingSet(root *graph.Snapshot) map[string]bool {
	ids := IDs(root)
	waiting := make(map[string]bool, len(ids))
	for _, id := range ids {
		waiting[id] = true
	}
	return waiting
}

func (t *Thread) decision(d graph.Decision, waiting map[string]bool) Decision {
	// A run may have asked since the state was read.
	waits := waiting[d.ID] || d.Asked.After(t.Head.Updated)
	if waits && d.Answer == nil && Overdue(d.Deadline) && !t.Answered(d.ID) {
		d.Expired = true // No answer can come now, though the run has yet to go on.
	}
	return decisionOf(d, waits)
}

// reopened takes the latest decision about a question that waits. If that was
// answered before the thread was read, a rollback has reopened the question, which
// is then listed again.
func (t *Thread) reopened(latest graph.Decision) (Decision, bool) {
	if latest.Answer == nil || latest.Answered.After(t.Head.Updated) {
		return Decision{}, false
	}
	return decisionOf(graph.Decision{Interrupt: latest.Interrupt, Asked: latest.Asked}, true), true
}

func decisionOf(stored graph.Decision, waits bool) Decision {
	d := Decision{ID: stored.ID, Namespace: stored.Namespace, Asked: stored.Asked, Deadline: stored.Deadline, Answered: stored.Answered, By: stored.By, Under: stored.Under}
	ruling, isApproval := agent.RulingOf(stored)
	if isApproval {
		d.Agent, d.Tool, d.CallID, d.Args = ruling.Agent, ruling.Tool, ruling.CallID, ruling.Args
		d.Decision, d.Message, d.Ran = ruling.Decision, ruling.Message, ruling.Ran
		d.edit, d.inDoubt, d.relayed = ruling.Edited, ruling.InDoubt, ruling.Relayed
		d.Always = ruling.Always
		d.OuterCallID = ruling.CallID
		if len(ruling.Chain) > 0 {
			d.OuterCallID = ruling.Chain[0].CallID
		}
	} else {
		d.Node, d.Key, d.Value, d.Answer = stored.Node, stored.Key, stored.Value, stored.Answer
	}
	switch {
	case stored.Expired:
		d.Stage = StageExpired
	case stored.Answer == nil && waits:
		d.Stage = StageWaiting
	case stored.Answer == nil:
		d.Stage = StageDropped
	case d.Ran == nil:
		d.Stage = StageAnswered
	case stored.Finished.IsZero():
		d.Stage, d.Started = StageStarted, stored.Started
	default:
		d.Stage, d.Started, d.Finished = StageFinished, stored.Started, stored.Finished
	}
	return d
}
