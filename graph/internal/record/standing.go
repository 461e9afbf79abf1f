package record

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// The tags of standing answers.
const (
	scopeTag = 40 // A question's note may have its scope.
	underTag = 41 // The event [Answered] may have the id of the question whose standing answer it repeats.
)

// SetScope gives a question's note its scope.
func (n *Note) SetScope(scope string) {
	n.Fields = append(n.Fields, Field{Tag: scopeTag, Data: []byte(scope)})
}

// Scope returns that of a question's note, or "".
func (n *Note) Scope() string { return textOf(n.Fields, scopeTag) }

// Under returns the id of the question whose standing answer an event repeats, or "".
func (d *Decision) Under() string { return textOf(d.Fields, underTag) }

// RepeatFor returns a standing answer as the answer to another question. It keeps
// who gave it, and when.
func (d *Decision) RepeatFor(question string) *Decision {
	under := Field{Tag: underTag, Data: []byte(d.ID)}
	return &Decision{Event: Answered, ID: question, Time: d.Time, By: d.By, Data: d.Data, Fields: []Field{under}}
}

func textOf(fields []Field, tag uint64) string {
	for _, f := range fields {
		if f.Tag == tag {
			return string(f.Data)
		}
	}
	return ""
}

// Stands reports whether an answer to the note's question holds for the later ones of its scope.
func (n *Note) Stands(answer []byte) bool {
	var members map[string]json.RawMessage
	return n.Scope() != "" && json.Unmarshal(answer, &members) == nil && string(members["always"]) == "true"
}

// StandingLog returns the name of the log that holds the thread's standing answers for
// a scope. The name depends on the thread's id, so they do not hold in a copy under another.
func (t *Thread) StandingLog(scope string) string {
	return fmt.Sprintf("%sstanding:%x", undonePrefix, sha256.Sum256([]byte(t.ID+"\x00"+scope)))
}

// Standing returns the latest standing answer for a scope that has not been withdrawn, or nil.
func (t *Thread) Standing(ctx context.Context, scope string) (*Decision, error) {
	withdrawn := map[string]bool{}
	for event, err := range Records[*Decision](ctx, t, t.StandingLog(scope)) {
		switch {
		case err != nil:
			return nil, err
		case event.Event == Withdrawn:
			withdrawn[event.ID] = true
		case event.Event == Answered && !withdrawn[event.ID]:
			return event, nil
		}
	}
	return nil, nil
}
