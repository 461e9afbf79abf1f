package page

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// maxDecisions is how many of its latest decisions a thread's summary has.
const maxDecisions = 100

// A decision is what became of an approval or a question.
type decision struct {
	ID       string         `json:"id"`
	Stage    threads.Stage  `json:"stage"`
	Decision agent.Decision `json:"decision,omitempty"`
	By       string         `json:"by,omitempty"`
	Answered time.Time      `json:"answered,omitzero"`
	Deadline time.Time      `json:"deadline,omitzero"`
	Always   bool           `json:"always,omitempty"`
	Under    string         `json:"under,omitempty"`
	Gist     string         `json:"gist,omitempty"` // Gist is a line about what an edit changed, or the answer to a question.

	// A summary has these only for an answer that is queued.
	Asker   string `json:"asker,omitempty"`   // Asker is an agent or a node.
	Subject string `json:"subject,omitempty"` // Subject is a tool, or a question's key.
	Shown   string `json:"shown,omitempty"`   // Shown is the JSON of the arguments or the question.
	Message string `json:"message,omitempty"` // Message is a reason or a response.
	Answer  string `json:"answer,omitempty"`  // Answer is the JSON of an edit's arguments, or of a question's answer.
}

func briefDecision(d threads.Decision) decision {
	return decision{
		ID: d.ID, Stage: d.Stage, Decision: d.Decision, By: d.By, Answered: d.Answered, Deadline: d.Deadline,
		Always: d.Always, Under: d.Under, Gist: text.Truncate(gistOf(d), maxGist),
	}
}

// maxGist is how many bytes a decision's gist has.
const maxGist = 120

func gistOf(d threads.Decision) string {
	if d.Decision == agent.Edit {
		return changedArguments(d.Args, json.RawMessage(d.Arguments()))
	}
	switch string(d.Answer) {
	case "true":
		return "Yes"
	case "false":
		return "No"
	}
	var answer string
	err := json.Unmarshal(d.Answer, &answer)
	if err != nil || answer == "" {
		return string(d.Answer)
	}
	return answer
}

// changedArguments names each argument that differs, with its new value.
func changedArguments(proposed, edited json.RawMessage) string {
	var before, after map[string]json.RawMessage
	err := errors.Join(json.Unmarshal(proposed, &before), json.Unmarshal(edited, &after))
	if err != nil {
		return string(edited)
	}
	var changes []string
	for name, value := range after {
		if before[name] == nil || !schema.SameJSON(before[name], value) {
			changes = append(changes, name+": "+string(value))
		}
	}
	for name := range before {
		if after[name] == nil {
			changes = append(changes, name+" removed")
		}
	}
	slices.Sort(changes)
	return strings.Join(changes, ", ")
}

func fullDecision(d threads.Decision) decision {
	full := briefDecision(d)
	full.Asker, full.Subject = cmp.Or(d.Agent, d.Node), cmp.Or(d.Tool, d.Key)
	full.Shown, full.Message, full.Answer = cmp.Or(string(d.Args), string(d.Value)), d.Message, string(d.Answer)
	if d.Decision == agent.Edit {
		full.Answer = d.Arguments()
	}
	if q, _, ok := d.Question(); ok {
		shown, _ := json.Marshal(q.Text) // A string always encodes.
		full.Asker, full.Subject, full.Shown = q.Agent, agent.AskUserTool, string(shown)
	}
	return full
}

// record returns the thread's latest decisions, oldest first, and whether there are older ones.
func (t *reading) record(ctx context.Context, limit int) ([]decision, bool, error) {
	var latest []threads.Decision
	root := t.states[""]
	for d, err := range t.RecentDecisions(ctx, root) {
		if err != nil {
			return nil, false, err
		}
		latest = append(latest, d)
		if len(latest) > limit {
			break
		}
	}
	err := t.AddQueued(ctx, root, latest)
	record := []decision{}
	for _, d := range slices.Backward(latest[:min(limit, len(latest))]) {
		record = append(record, fullDecision(d))
	}
	return record, len(latest) > limit, err
}
