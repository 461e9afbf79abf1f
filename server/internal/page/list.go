package page

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// maxRows is how many threads one request may list or read.
const maxRows = 50

// lists holds the queries that each list goes through. A thread that is not
// done can have interrupts, and one that is paused and not asleep nearly always does.
var lists = map[string][]checkpoint.Query{
	"unfinished": {
		{Status: checkpoint.Paused, SkipAsleep: true},
		{Status: checkpoint.Running},
		{Status: checkpoint.Failed},
		{Status: checkpoint.Stopped},
	},
	"recent": {{}},
}

// A head names a thread. While its version stays, so does its state.
type head struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

func headOf(t *checkpoint.Thread) head {
	return head{t.ID, fmt.Sprintf("%s-%d-%d", t.Status, t.Seq, t.Updated.UnixMicro())}
}

type listing struct {
	Threads []head `json:"threads"`
	Next    string `json:"next"` // Next is the cursor of the next page, if there is one.
}

// A cursor is the last thread of a page.
type cursor struct {
	Part    uint // Part is the index of the thread's query in the list.
	Created time.Time
	ID      string
}

// parseCursor returns the zero cursor for "".
func parseCursor(text string) (cursor, error) {
	var c cursor
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(data) == 0 {
		return c, err
	}
	err = json.Unmarshal(data, &c)
	return c, err
}

// covers reports whether a thread was on the cursor's page, or on an earlier one.
func (c cursor) covers(part uint, t *checkpoint.Thread) bool {
	return c.ID != "" && part == c.Part && cmp.Or(t.Created.Compare(c.Created), cmp.Compare(t.ID, c.ID)) >= 0
}

// listThreads lists threads, and reads none of them.
func (s *server) listThreads(w http.ResponseWriter, r *http.Request) error {
	queries, ok := lists[r.FormValue("list")]
	if !ok {
		return web.Invalid(`list must be "unfinished" or "recent"`)
	}
	after, err := parseCursor(r.FormValue("after"))
	if err != nil {
		return web.Invalid("after must be the cursor of an earlier page")
	}
	var last cursor
	list := listing{Threads: []head{}}
	for part := after.Part; part < uint(len(queries)); part++ {
		for t, err := range s.threads.Heads(r.Context(), queries[part]) {
			switch {
			case threads.IsDamage(err):
				// One damaged head must not hide the rest.
			case err != nil:
				return err
			case after.covers(part, &t):
			case len(list.Threads) == maxRows:
				data, err := json.Marshal(last)
				if err != nil {
					return err
				}
				list.Next = base64.RawURLEncoding.EncodeToString(data)
				return web.WriteJSON(w, list)
			default:
				list.Threads = append(list.Threads, headOf(&t))
				last = cursor{part, t.Created, t.ID}
			}
		}
	}
	return web.WriteJSON(w, list)
}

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
	Asks       []ask             `json:"asks"`
	Waits      []threads.Pending `json:"waits,omitempty"`
	Decisions  []decision        `json:"decisions,omitempty"` // The latest decisions say what became of cards.
	LastRun    string            `json:"last_run,omitempty"`  // LastRun is the id of the latest run that has ended.
	Error      string            `json:"error,omitempty"`
	Unreadable string            `json:"unreadable,omitempty"` // Unreadable says why the thread cannot be read.
}

func (s *server) summarize(w http.ResponseWriter, r *http.Request) error {
	var req struct{ Threads []string }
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
			summaries[i], err = t.summary(r.Context())
		}
		switch {
		case errors.Is(err, checkpoint.ErrUnavailable):
			return err
		case err != nil:
			summaries[i] = summary{head: head{ID: thread}, Asks: []ask{}}
			if !errors.Is(err, checkpoint.ErrNotFound) {
				summaries[i].Unreadable = err.Error()
			}
		}
	}
	return web.WriteJSON(w, summaries)
}

func (t *reading) summary(ctx context.Context) (summary, error) {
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
		s.Title = strings.Join(strings.Fields(fmt.Sprintf("%.200s", messages[first].Text())), " ")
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
	s.Error, err = t.Problem(ctx, t.states[""])
	if err != nil {
		return s, err
	}
	for _, d := range decisions[max(len(decisions)-maxDecisions, 0):] {
		s.Decisions = append(s.Decisions, briefDecision(d))
	}
	s.Waits, err = t.Waits(ctx, t.states[""])
	if err != nil {
		return s, err
	}
	s.Asks, err = t.asks(ctx)
	return s, err
}
