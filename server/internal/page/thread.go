package page

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A detail is what the thread view shows.
type detail struct {
	summary
	Run           string                  `json:"run,omitempty"` // the one to follow
	Error         string                  `json:"error,omitempty"`
	Usage         graph.Accounts          `json:"usage,omitempty"`
	Children      []childRun              `json:"children"`
	Conversations map[string]conversation `json:"conversations"` // by namespace
}

type childRun struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key"` // for a subagent, the id of the call
}

type conversation struct {
	Earlier  int       `json:"earlier"` // how many messages are left out
	Messages []message `json:"messages"`
}

// A message leaves out images and providers' opaque data.
type message struct {
	ID        string       `json:"id"`
	Role      model.Role   `json:"role"`
	Text      string       `json:"text,omitempty"`
	Reasoning string       `json:"reasoning,omitempty"`
	Images    int          `json:"images,omitempty"`
	Calls     []call `json:"calls,omitempty"`
	CallID    string       `json:"call_id,omitempty"`
	IsError   bool         `json:"is_error,omitempty"`
}

// A call is a tool call, with its diff if it edits a file.
type call struct {
	model.Call
	Diff []diffLine `json:"diff,omitempty"`
}

func (s *server) showThread(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Thread        string
		Version       string         // of what the page has
		Conversations map[string]int // how many of each namespace's last messages to send
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	t, err := s.read(r.Context(), req.Thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return web.Refuse(http.StatusNotFound, "there is no thread %q", req.Thread)
	} else if err != nil {
		return err
	}
	// Runs can come and go with no change to the head.
	last, err := t.LastRun(r.Context())
	if err != nil {
		return err
	}
	version := fmt.Sprintln(headOf(&t.Head).Version, t.Status, last.ID, len(t.Open))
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
	d := &detail{summary: brief, Usage: root.ThreadUsage, Children: []childRun{}, Conversations: map[string]conversation{}}
	if run, ok := t.Current(); ok {
		d.Run = run.ID
	}
	d.Error, err = t.Problem(ctx, root)
	if err != nil {
		return nil, err
	}

	children, err := t.Children(ctx)
	if err != nil {
		return nil, err
	}
	namespaces := []string{""}
	for _, c := range children {
		d.Children, namespaces = append(d.Children, childRun(c)), append(namespaces, c.Namespace)
	}
	for _, namespace := range namespaces {
		if wanted[namespace] <= 0 {
			continue
		}
		messages, err := t.messages(ctx, namespace)
		if err != nil {
			return nil, err
		}
		d.Conversations[namespace] = conversationOf(messages, wanted[namespace])
	}
	return d, nil
}

func conversationOf(messages []model.Message, last int) conversation {
	c := conversation{Earlier: max(len(messages)-last, 0), Messages: []message{}}
	for c.Earlier > 0 && messages[c.Earlier].Role == model.RoleTool {
		c.Earlier-- // results stay with their calls
	}
	for _, m := range messages[c.Earlier:] {
		shown := message{ID: m.ID, Role: m.Role, Text: m.Text(), CallID: m.CallID, IsError: m.IsError}
		for _, c := range m.Calls() {
shown.Calls = append(shown.Calls, call{Call: c, Diff: diffOf(c.Args)})
}
		for _, p := range m.Parts {
			switch p.Kind {
			case model.PartReasoning:
				shown.Reasoning += p.Text
			case model.PartImage:
				shown.Images++
			}
		}
		c.Messages = append(c.Messages, shown)
	}
	return c
}
