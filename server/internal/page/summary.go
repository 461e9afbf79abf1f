package page

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A summary is what the lists show of a thread. Of one that has been
// deleted, it has only the id.
type summary struct {
	head
	Status     checkpoint.Status `json:"status,omitempty"`
	Updated    time.Time         `json:"updated,omitzero"`
	Graph      string            `json:"graph,omitempty"`
	Parent     string            `json:"parent,omitempty"` // Parent is the thread whose background task this is.
	Owner      string            `json:"owner,omitempty"`
	Title      string            `json:"title,omitempty"`
	Request    string            `json:"request,omitempty"` // Request is what the user has asked for, if anything waits.
	Asks       []ask             `json:"asks"`
	Waits      []threads.Pending `json:"waits,omitempty"`
	Decisions  []decision        `json:"decisions,omitempty"` // The latest decisions say what became of cards.
	LastRun    string            `json:"last_run,omitempty"`  // LastRun is the id of the latest run that has ended.
	Error      string            `json:"error,omitempty"`
	Unreadable string            `json:"unreadable,omitempty"` // Unreadable says why the thread cannot be read.
	Unchanged  bool              `json:"unchanged,omitempty"`  // Unchanged is set in place of all but the head.
}

func (s *server) summarize(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Threads  []string
		Versions map[string]string // Versions has those of the summaries that the page already has.
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	if len(req.Threads) > maxRows {
		return web.Invalid("one request may read %d threads", maxRows)
	}
	summaries := make([]summary, len(req.Threads))
	for i, thread := range req.Threads {
		t, err := s.read(r.Context(), thread)
		if err == nil {
			summaries[i], err = t.summary(r.Context(), req.Versions[thread])
		}
		switch {
		case errors.Is(err, checkpoint.ErrUnavailable):
			return err
		case err != nil:
			summaries[i] = summary{head: head{ID: thread}, Asks: []ask{}}
			if !errors.Is(err, checkpoint.ErrNotFound) {
				summaries[i].Unreadable = refusalWords(err)
			}
		}
	}
	return web.WriteJSON(w, summaries)
}

// summary reads no more of a thread that is at rest at the given version.
func (t *reading) summary(ctx context.Context, version string) (summary, error) {
	now := headOf(&t.Head)
	if now.Version == version && t.Status == t.Head.Status {
		return summary{head: now, Unchanged: true}, nil
	}
	decisions, err := t.decisions(ctx, func(*threads.Decision) bool { return true })
	if err != nil {
		return summary{}, err
	}
	return t.summaryWith(ctx, decisions)
}

// summaryWith is summary for a caller that has read the latest decisions.
func (t *reading) summaryWith(ctx context.Context, decisions []threads.Decision) (summary, error) {
	s := summary{head: headOf(&t.Head), Status: t.Status, Updated: t.Head.Updated}
	messages, err := t.messages(ctx, "")
	if err != nil {
		return s, err
	}
	first := slices.IndexFunc(messages, func(m model.Message) bool { return m.Role == model.RoleUser })
	if first >= 0 {
		s.Title = oneLine(fmt.Sprintf("%.200s", messages[first].Text()))
	}
	s.Parent, _ = t.Parent()
	s.Owner = t.Head.Metadata[checkpoint.OwnerKey]
	s.Graph, err = t.GraphName(ctx)
	if err != nil {
		return s, err
	}
	last, err := t.LastRun(ctx)
	if err != nil {
		return s, err
	}
	s.LastRun = last.ID
	problem, err := t.Problem(ctx, t.states[""])
	if err != nil {
		return s, err
	}
	s.Error = plainWords(problem)
	for i, d := range decisions {
		if d.Stage == threads.StageQueued {
			s.Decisions = append(s.Decisions, fullDecision(d))
		} else if i >= len(decisions)-maxDecisions {
			s.Decisions = append(s.Decisions, briefDecision(d))
		}
	}
	s.Waits, err = t.Waits(ctx, t.states[""])
	if err != nil {
		return s, err
	}
	s.Asks, err = t.asks(ctx, decisions)
	if len(s.Asks) > 0 {
		s.Request = requestOf(messages)
	}
	return s, err
}

// maxRequest is how many bytes of the user's request a card has.
const maxRequest = 2000

// requestOf returns what the user has said since the agent last gave a final answer.
func requestOf(messages []model.Message) string {
	var said []string
	for _, m := range slices.Backward(messages) {
		if m.Role == model.RoleAssistant && len(m.Calls()) == 0 && len(said) > 0 {
			break
		}
		if m.Role == model.RoleUser {
			said = append(said, text.Truncate(m.Text(), maxRequest))
		}
	}
	slices.Reverse(said)
	return text.Truncate(strings.Join(said, "\n"), maxRequest)
}
