package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A pageDetail is what the thread view shows.
type pageDetail struct {
	pageSummary
	Run           string                      `json:"run,omitempty"` // the one to follow
	Error         string                      `json:"error,omitempty"`
	Usage         graph.Accounts              `json:"usage,omitempty"`
	Children      []pageChild                 `json:"children"`
	Conversations map[string]pageConversation `json:"conversations"` // by namespace
}

type pageChild struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key"` // for a subagent, the id of the call
}

type pageConversation struct {
	Earlier  int           `json:"earlier"` // how many messages are left out
	Messages []pageMessage `json:"messages"`
}

// A pageMessage leaves out images and providers' opaque data.
type pageMessage struct {
	ID        string       `json:"id"`
	Role      model.Role   `json:"role"`
	Text      string       `json:"text,omitempty"`
	Reasoning string       `json:"reasoning,omitempty"`
	Images    int          `json:"images,omitempty"`
	Calls     []model.Call `json:"calls,omitempty"`
	CallID    string       `json:"call_id,omitempty"`
	IsError   bool         `json:"is_error,omitempty"`
}

func (s *Server) pageThread(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Thread        string
		Version       string         // of what the page has
		Conversations map[string]int // how many of each namespace's last messages to send
	}
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	t, err := s.readForPage(r.Context(), req.Thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return refuse(http.StatusNotFound, "there is no thread %q", req.Thread)
	} else if err != nil {
		return err
	}
	// Runs can come and go with no change to the head.
	version := pageHeadOf(&t.head).Version + " " + t.ended.ID + " " + strconv.Itoa(len(t.open))
	if req.Version == version {
		return writeJSON(w, map[string]bool{"unchanged": true})
	}
	detail, err := t.detail(r.Context(), req.Conversations)
	if err != nil {
		return err
	}
	detail.Version = version
	return writeJSON(w, detail)
}

func (t *pageReading) detail(ctx context.Context, wanted map[string]int) (*pageDetail, error) {
	summary, err := t.summary(ctx)
	if err != nil {
		return nil, err
	}
	root := t.states[""]
	d := &pageDetail{pageSummary: summary, Usage: root.ThreadUsage, Children: []pageChild{}, Conversations: map[string]pageConversation{}}
	if len(t.open) > 0 {
		d.Run = t.open[len(t.open)-1].ID
	} else {
		d.Error = t.failure(root)
	}

	children, err := t.archive.Children(ctx, t.head.ID)
	if err != nil {
		return nil, err
	}
	namespaces := []string{""}
	for _, c := range children {
		d.Children, namespaces = append(d.Children, pageChild(c)), append(namespaces, c.Namespace)
	}
	for _, namespace := range namespaces {
		if wanted[namespace] <= 0 {
			continue
		}
		messages, err := t.messages(ctx, namespace)
		if err != nil {
			return nil, err
		}
		d.Conversations[namespace] = pageConversationOf(messages, wanted[namespace])
	}
	return d, nil
}

// failure returns why a thread that is at rest did not get further, or "".
func (t *pageReading) failure(root *graph.Snapshot) (why string) {
	// A thread can also be run without the queue, which then knows nothing of it.
	if t.ended.Status == queue.Failed && (t.head.Status == checkpoint.Failed || !t.head.Updated.After(t.ended.Updated)) {
		return t.ended.Err.Error()
	}
	for _, task := range root.Tasks {
		why = cmp.Or(why, task.Error)
	}
	return why
}

func pageConversationOf(messages []model.Message, last int) pageConversation {
	c := pageConversation{Earlier: max(len(messages)-last, 0), Messages: []pageMessage{}}
	for c.Earlier > 0 && messages[c.Earlier].Role == model.RoleTool {
		c.Earlier-- // results stay with their calls
	}
	for _, m := range messages[c.Earlier:] {
		shown := pageMessage{ID: m.ID, Role: m.Role, Text: m.Text(), Calls: m.Calls(), CallID: m.CallID, IsError: m.IsError}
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

// A pageEvent is a token, or a hint that the thread has changed.
type pageEvent struct {
	Seq       int         `json:"seq"`
	Attempt   int         `json:"attempt"`
	Kind      string      `json:"kind"`
	Namespace string      `json:"namespace,omitempty"`
	Task      string      `json:"task,omitempty"`
	Message   string      `json:"message,omitempty"`
	Delta     model.Delta `json:"delta,omitzero"`
}

// pageLive streams a run's events, one on each line.
func (s *Server) pageLive(w http.ResponseWriter, r *http.Request) error {
	thread, run := r.FormValue("thread"), r.FormValue("run")
	if err := checkRunIDs(thread, run); err != nil {
		return err
	}
	after, err := strconv.Atoi(cmp.Or(r.FormValue("after"), "0"))
	if err != nil {
		return invalid("after must be the seq of an event")
	}
	if _, err := s.queue.Run(r.Context(), thread, run); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	opts := queue.StreamOptions{After: after, Events: graph.EventToken | graph.EventTaskStart | graph.EventTaskEnd}
	for e, err := range s.queue.Stream(ctx, thread, run, opts) {
		if err != nil && e.Kind != graph.EventEnd {
			break // the page connects again
		}
		line, _ := json.Marshal(pageEvent{e.Seq, e.Attempt, e.Kind.String(), e.Namespace, e.TaskID, e.MessageID, e.Delta}) // it always encodes
		if write(w, append(line, '\n')) != nil {
			break
		}
	}
	return nil
}
