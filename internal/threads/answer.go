package threads

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
)

// A Reply is what a person says to one interrupt.
type Reply struct {
	ID string // ID is the interrupt's.

	// Decision is for an approval. Text is the reason for Reject, the result for
	// Respond, and with no Decision the answer to an [agent.Question].
	Decision agent.Decision
	Text     string

	// Always goes with Approve, and makes it [agent.Approval.AllowAlways].
	Always bool `json:",omitempty"`

	// Value is the arguments for Edit, or the answer to any question as JSON.
	Value json.RawMessage `json:",omitempty"`
}

// A ReplyError says what is wrong with a reply. It is an [ErrInvalid].
type ReplyError struct {
	ID      string // ID is the interrupt's.
	Problem string
}

func (e *ReplyError) Error() string {
	return fmt.Sprintf("%v to interrupt %s: %s", graph.ErrAnswer, e.ID, e.Problem)
}

func (e *ReplyError) Unwrap() error { return ErrInvalid }

// Waiting returns the interrupts of a snapshot that have the given ids, in that
// order. If one is not there, the error is [ErrStale]. The snapshot may be nil.
func Waiting(snap *graph.Snapshot, ids ...string) ([]graph.Interrupt, error) {
	byID := make(map[string]*graph.Interrupt, len(ids))
	for _, id := range ids {
		byID[id] = nil
	}
	for i := 0; snap != nil && i < len(snap.Interrupts); i++ {
		in := &snap.Interrupts[i]
		if _, wanted := byID[in.ID]; wanted {
			byID[in.ID] = in
		}
	}
	found := make([]graph.Interrupt, len(ids))
	for i, id := range ids {
		if byID[id] == nil {
			return nil, stale("interrupt %.64s is not waiting: it may have been answered already, or expired; those that are: [%s]", id, text.Some(IDs(snap)))
		}
		found[i] = *byID[id]
	}
	return found, nil
}

// IDs returns the ids of the interrupts that wait in a snapshot, which may be nil.
func IDs(snap *graph.Snapshot) []string {
	if snap == nil {
		return nil
	}
	ids := make([]string, len(snap.Interrupts))
	for i, in := range snap.Interrupts {
		ids[i] = in.ID
	}
	return ids
}

// Answers turns replies into answers that a resume of the snapshot will take. It
// is the only place that does. The error is [ErrStale] or a [*ReplyError].
func Answers(snap *graph.Snapshot, replies ...Reply) ([]graph.Answer, error) {
	ids := make([]string, len(replies))
	for i, reply := range replies {
		ids[i] = reply.ID
	}
	waiting, err := Waiting(snap, ids...)
	if err != nil {
		return nil, err
	}
	var answers []graph.Answer
	seen := map[string]bool{}
	for i, reply := range replies {
		in := waiting[i]
		if seen[in.ID] {
			return nil, reply.refuse("there are two decisions for it")
		}
		seen[in.ID] = true
		if Overdue(in.Deadline) {
			return nil, errExpired(in.ID, in.Deadline)
		}
		answer, err := reply.answer(in)
		if err != nil {
			return nil, err
		}
		alone := graph.Snapshot{Interrupts: waiting[i : i+1]}
		if err := alone.CheckAnswers(answer); err != nil {
			// The engine's message begins as a ReplyError's does.
			return nil, reply.refuse("%s", strings.TrimPrefix(err.Error(), reply.refuse("").Error()))
		}
		answers = append(answers, answer)
	}
	return answers, nil
}

func (r Reply) refuse(format string, args ...any) error {
	return &ReplyError{ID: r.ID, Problem: fmt.Sprintf(format, args...)}
}

func (r Reply) answer(in graph.Interrupt) (graph.Answer, error) {
	if question, ok := agent.QuestionOf(in); ok {
		return r.answerQuestion(question)
	}
	approval, ok := agent.ApprovalOf(in)
	if !ok {
		return graph.Answer{ID: in.ID, Value: r.Value}, nil
	}
	if !slices.Contains(approval.Decisions, r.Decision) {
		return graph.Answer{}, r.refuse("the decision %.32q is not allowed: it must be one of %q", r.Decision, approval.Decisions)
	}
	if r.Always {
		return r.allowAlways(approval)
	}
	switch r.Decision {
	case agent.Approve:
		return approval.Approve(), nil
	case agent.Edit:
		if !json.Valid(r.Value) {
			return graph.Answer{}, r.refuse("the arguments are not valid JSON")
		}
		return approval.Edit(r.Value), nil
	case agent.Respond:
		if strings.TrimSpace(r.Text) == "" {
			return graph.Answer{}, r.refuse("a response needs a message: write what the agent should get as the result")
		}
		return approval.Respond(r.Text), nil
	}
	return approval.Reject(r.Text), nil
}

func (r Reply) allowAlways(approval agent.Approval) (graph.Answer, error) {
	switch {
	case r.Decision != agent.Approve:
		return graph.Answer{}, r.refuse("only the decision %q can hold always", agent.Approve)
	case approval.InDoubt:
		return graph.Answer{}, r.refuse("a call in doubt cannot be allowed always: decide it alone")
	case approval.Scope == "":
		return graph.Answer{}, r.refuse("a call that a rule holds, or that is another server's, cannot be allowed always: decide it alone")
	}
	return approval.AllowAlways(), nil
}

// answerQuestion says in plain words what the question's schema would refuse.
func (r Reply) answerQuestion(q agent.Question) (graph.Answer, error) {
	answer := r.Text
	isText := r.Value == nil || json.Unmarshal(r.Value, &answer) == nil
	switch {
	case r.Decision != "" || !isText:
		return graph.Answer{}, r.refuse("it is a question and not an approval, so its answer is a string")
	case strings.TrimSpace(answer) == "":
		return graph.Answer{}, r.refuse("the answer is empty")
	case !q.FreeText && !slices.Contains(q.Choices, answer):
		return graph.Answer{}, r.refuse("%.64q is not among the choices, which are %q", answer, q.Choices)
	}
	return q.Answer(answer), nil
}
