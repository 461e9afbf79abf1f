package page

import (
	"context"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
)

type conversation struct {
	Earlier  int       `json:"earlier"` // Earlier counts the messages that are left out.
	Messages []message `json:"messages"`
}

// A message leaves out images and providers' opaque data.
type message struct {
	ID        string     `json:"id"`
	Role      model.Role `json:"role"`
	Text      string     `json:"text,omitempty"`
	Reasoning string     `json:"reasoning,omitempty"`
	Notes     []string   `json:"notes,omitempty"`
	Images    int        `json:"images,omitempty"`
	Calls     []call     `json:"calls,omitempty"`
	CallID    string     `json:"call_id,omitempty"`
	IsError   bool       `json:"is_error,omitempty"`
}

// A call is a tool call as [threads.Call] describes it, with its diff if it edits a file.
type call struct {
	threads.Call
	Diff      []diffLine `json:"diff,omitempty"`
	Decisions []decision `json:"decisions,omitempty"` // The oldest is first.
}

// conversation returns the messages of a window on a namespace, with what became of their calls.
func (t *reading) conversation(ctx context.Context, namespace string, w *window, decisions []threads.Decision) (conversation, error) {
	c := conversation{Earlier: len(w.earlier), Messages: []message{}}
	calls, err := t.Calls(ctx, t.states[namespace], w.shown, decisions)
	if err != nil {
		return c, err
	}
	for _, m := range w.shown {
		shown := messageOf(m)
		for i := range shown.Calls {
			shown.Calls[i] = callOf(calls[0])
			calls = calls[1:]
		}
		c.Messages = append(c.Messages, shown)
	}
	return c, nil
}

func callOf(c threads.Call) call {
	shown := call{Call: c, Diff: diffOf(c.Args)}
	for _, d := range c.Decisions {
		shown.Decisions = append(shown.Decisions, fullDecision(d))
	}
	return shown
}

// messageOf leaves the calls as the model made them.
func messageOf(m model.Message) message {
	shown := message{ID: m.ID, Role: m.Role, Text: m.Text(), CallID: m.CallID, IsError: m.IsError}
	for _, c := range m.Calls() {
		shown.Calls = append(shown.Calls, call{Call: threads.Call{ID: c.ID, Tool: c.Name, Args: c.Args}})
	}
	for _, p := range m.Parts {
		switch p.Kind {
		case model.PartReasoning:
			shown.Reasoning += p.Text
		case model.PartNote:
			shown.Notes = append(shown.Notes, p.Text)
		case model.PartImage:
			shown.Images++
		}
	}
	return shown
}
