package page

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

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
	delayed, err := t.Waits(r.Context(), nil)
	if err != nil {
		return err
	}
	version := fmt.Sprintln(headOf(&t.Head).Version, t.Status, last.ID, current.ID, threads.Delay(current), delayed)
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
	windows, children, err := t.windows(ctx, wanted)
	if err != nil {
		return nil, err
	}
	// An unfolded child may belong to no call that is shown, and its decisions may then be of any age.
	outer := windows[""]
	unbounded := slices.ContainsFunc(children, func(c childRun) bool {
		direct := !strings.Contains(c.Namespace, "|")
		return direct && windows[c.Namespace] != nil && !outer.calls[c.Key]
	})
	decisions, err := t.decisions(ctx, func(d *threads.Decision) bool { return !unbounded && outer.follows(d.OuterCallID) })
	if err != nil {
		return nil, err
	}
	brief, err := t.summaryWith(ctx, decisions)
	if err != nil {
		return nil, err
	}

	root := t.states[""]
	d := &detail{
		summary: brief,
		Usage:   threads.ThreadUsage(root), RunUsage: threads.RunUsage(root),
		Children: children, Conversations: map[string]conversation{},
	}
	if run, ok := t.Current(); ok {
		d.Run = run.ID
	}
	for namespace, w := range windows {
		if wanted[namespace] > 0 {
			d.Conversations[namespace] = conversationOf(w, decisionsByCall(decisions, namespace))
		}
	}
	return d, nil
}

// windows returns one on the outermost conversation and on each wanted one below
// it, by namespace, with the children that they show.
func (t *reading) windows(ctx context.Context, wanted map[string]int) (map[string]*window, []childRun, error) {
	windows := map[string]*window{}
	runs := []childRun{}
	for open := []string{""}; len(open) > 0; open = open[1:] {
		namespace := open[0]
		messages, err := t.messages(ctx, namespace)
		if err != nil {
			return nil, nil, err
		}
		windows[namespace] = newWindow(messages, wanted[namespace])
		children, err := t.children(ctx, namespace, windows[namespace])
		if err != nil {
			return nil, nil, err
		}
		for _, c := range children {
			runs = append(runs, childRun(c))
			if wanted[c.Namespace] > 0 {
				open = append(open, c.Namespace)
			}
		}
	}
	return windows, runs, nil
}

// conversationOf returns a window's messages, with the decisions about their calls.
func conversationOf(w *window, decisions map[string][]decision) conversation {
	c := conversation{Earlier: len(w.earlier), Messages: []message{}}
	for _, m := range w.shown {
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
