package page

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A detail is what the thread view shows.
type detail struct {
	summary
	Run           string                  `json:"run,omitempty"` // Run is the id of the run to follow.
	Usage         threads.Usage           `json:"usage"`
	RunUsage      threads.Usage           `json:"run_usage"`
	Children      []childRun              `json:"children"`
	Conversations map[string]conversation `json:"conversations"` // The keys are namespaces.
}

type childRun struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key"` // For a subagent, Key is the id of the call.
}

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

// A call is a tool call, with its diff if it edits a file.
type call struct {
	model.Call
	Diff      []diffLine `json:"diff,omitempty"`
	Decisions []decision `json:"decisions,omitempty"` // The oldest is first.
}

func (s *server) showThread(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Thread        string
		Version       string         // Version is that of what the page already has.
		Conversations map[string]int // This says how many messages to send, by namespace.
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	t, err := s.read(r.Context(), req.Thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return web.Refuse(http.StatusNotFound, "there is no thread %q", req.Thread)
	}
	if err != nil {
		return err
	}
	// Runs can come and go with no change to the head.
	last, err := t.LastRun(r.Context())
	if err != nil {
		return err
	}
	current, _ := t.Current()
	version := fmt.Sprintln(headOf(&t.Head).Version, t.Status, last.ID, current.ID, threads.Delay(current))
	if req.Version == version {
		return web.WriteJSON(w, map[string]bool{"unchanged": true})
	}
	d, err := t.detail(r.Context(), req.Conversations)
	if err != nil {
		return err
	}
	d.Version = version
	return web.WriteJSON(w, d)
}

func (t *reading) detail(ctx context.Context, wanted map[string]int) (*detail, error) {
	brief, err := t.summary(ctx)
	if err != nil {
		return nil, err
	}
	root := t.states[""]
	d := &detail{
		summary: brief,
		Usage:   threads.ThreadUsage(root), RunUsage: threads.RunUsage(root),
		Children: []childRun{}, Conversations: map[string]conversation{},
	}
	if run, ok := t.Current(); ok {
		d.Run = run.ID
	}
	decisions, err := t.decisions(ctx)
	if err != nil {
		return nil, err
	}

	children, err := t.Children(ctx)
	if err != nil {
		return nil, err
	}
	namespaces := []string{""}
	for _, c := range children {
		d.Children = append(d.Children, childRun(c))
		namespaces = append(namespaces, c.Namespace)
	}
	for _, namespace := range namespaces {
		if wanted[namespace] <= 0 {
			continue
		}
		messages, err := t.messages(ctx, namespace)
		if err != nil {
			return nil, err
		}
		d.Conversations[namespace] = conversationOf(messages, wanted[namespace], decisionsByCall(decisions, namespace))
	}
	return d, nil
}

// conversationOf returns the last messages, with the decisions about their calls.
func conversationOf(messages []model.Message, last int, decisions map[string][]decision) conversation {
	c := conversation{Earlier: max(len(messages)-last, 0), Messages: []message{}}
	for c.Earlier > 0 && messages[c.Earlier].Role == model.RoleTool {
		c.Earlier-- // Results stay with their calls.
	}
	for _, m := range messages[c.Earlier:] {
		shown := message{ID: m.ID, Role: m.Role, Text: m.Text(), CallID: m.CallID, IsError: m.IsError}
		for _, c := range m.Calls() {
			shown.Calls = append(shown.Calls, call{Call: c, Diff: diffOf(c.Args), Decisions: decisions[c.ID]})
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
		c.Messages = append(c.Messages, shown)
	}
	return c
}
