package server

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
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// pageRows is how many threads one request may list or read.
const pageRows = 50

// pageLists holds the statuses that each list goes through. A thread that is
// not done can have interrupts, and a paused one nearly always does.
var pageLists = map[string][]checkpoint.Status{
	"unfinished": {checkpoint.Paused, checkpoint.Running, checkpoint.Failed, checkpoint.Stopped},
	"recent":     {""},
}

// A pageHead names a thread. While its version stays, so does its state.
type pageHead struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

func pageHeadOf(t *checkpoint.Thread) pageHead {
	return pageHead{t.ID, fmt.Sprintf("%s-%d-%d", t.Status, t.Seq, t.Updated.UnixMicro())}
}

type pageList struct {
	Threads []pageHead `json:"threads"`
	Next    string     `json:"next"` // the cursor of the next page, if there is one
}

// A pageCursor is the last thread of a page.
type pageCursor struct {
	Part    uint // the index of its status in the list
	Created time.Time
	ID      string
}

func (c pageCursor) covers(part uint, t *checkpoint.Thread) bool {
	return c.ID != "" && part == c.Part && cmp.Or(t.Created.Compare(c.Created), cmp.Compare(t.ID, c.ID)) >= 0
}

// pageThreads lists threads, and reads none of them.
func (s *Server) pageThreads(w http.ResponseWriter, r *http.Request) error {
	statuses, ok := pageLists[r.FormValue("list")]
	if !ok {
		return invalid(`list must be "unfinished" or "recent"`)
	}
	var after, last pageCursor
	if data, err := base64.RawURLEncoding.DecodeString(r.FormValue("after")); err != nil || len(data) > 0 && json.Unmarshal(data, &after) != nil {
		return invalid("after must be the cursor of an earlier page")
	}
	list := pageList{Threads: []pageHead{}}
	for part := after.Part; part < uint(len(statuses)); part++ {
		for t, err := range s.saver.Threads(r.Context(), checkpoint.Query{Status: statuses[part]}) {
			switch {
			case errors.Is(err, checkpoint.ErrCorrupt) || errors.Is(err, checkpoint.ErrNewerFormat):
				// One damaged head must not hide the rest.
			case err != nil:
				return err
			case after.covers(part, &t):
			case len(list.Threads) == pageRows:
				data, err := json.Marshal(last)
				if err != nil {
					return err
				}
				list.Next = base64.RawURLEncoding.EncodeToString(data)
				return writeJSON(w, list)
			default:
				list.Threads, last = append(list.Threads, pageHeadOf(&t)), pageCursor{part, t.Created, t.ID}
			}
		}
	}
	return writeJSON(w, list)
}

// A pageSummary is what the lists show of a thread. Of one that has been
// deleted, it has only the id.
type pageSummary struct {
	pageHead
	Status     checkpoint.Status `json:"status,omitempty"`
	Updated    time.Time         `json:"updated,omitzero"`
	Graph      string            `json:"graph,omitempty"`
	Title      string            `json:"title,omitempty"`
	Asks       []pageAsk         `json:"asks"`
	Unreadable string            `json:"unreadable,omitempty"` // why
}

func (s *Server) pageSummaries(w http.ResponseWriter, r *http.Request) error {
	var req struct{ Threads []string }
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	if len(req.Threads) > pageRows {
		return invalid("one request may read %d threads", pageRows)
	}
	summaries := make([]pageSummary, len(req.Threads))
	for i, thread := range req.Threads {
		t, err := s.readForPage(r.Context(), thread)
		if err == nil {
			summaries[i], err = t.summary(r.Context())
		}
		switch {
		case errors.Is(err, checkpoint.ErrUnavailable):
			return err
		case err != nil:
			summaries[i] = pageSummary{pageHead: pageHead{ID: thread}, Asks: []pageAsk{}}
			if !errors.Is(err, checkpoint.ErrNotFound) {
				summaries[i].Unreadable = err.Error()
			}
		}
	}
	return writeJSON(w, summaries)
}

// A pageReading is a thread as one request finds it.
type pageReading struct {
	archive graph.Archive
	head    checkpoint.Thread
	open    []queue.Run // newest first
	ended   queue.Run   // the newest, if there is one
	states  map[string]*graph.Snapshot
}

// readForPage reads all but the state, which is then never older than the rest.
func (s *Server) readForPage(ctx context.Context, thread string) (_ *pageReading, err error) {
	if err := checkID("thread", thread); err != nil {
		return nil, err
	}
	t := &pageReading{archive: s.archive, states: map[string]*graph.Snapshot{}}
	if t.head, err = s.saver.Thread(ctx, thread); err != nil {
		return nil, err
	}
	for run, err := range s.queue.Runs(ctx, queue.Query{Thread: thread}) {
		switch {
		case err != nil:
			return nil, err
		case !run.Status.Ended():
			t.open = append(t.open, run)
		case t.ended.ID == "" && !errors.Is(run.Err, graph.ErrAnswer): // an answer that came second did nothing
			t.ended = run
		}
		// Runs execute in order, so only a cancelled one can be ahead of an open one.
		if t.ended.ID != "" && run.Status.Ended() && run.Status != queue.Cancelled {
			break
		}
	}
	if len(t.open) == 0 {
		t.head.Status = s.status(ctx, t.head)
	}
	return t, nil
}

// state returns the newest state of a namespace, which is empty if it has none.
func (t *pageReading) state(ctx context.Context, namespace string) (*graph.Snapshot, error) {
	if snap := t.states[namespace]; snap != nil {
		return snap, nil
	}
	snap, err := t.archive.State(ctx, graph.Options{Thread: t.head.ID, Namespace: namespace})
	if errors.Is(err, checkpoint.ErrNotFound) {
		snap, err = new(graph.Snapshot), nil
	}
	t.states[namespace] = snap
	return snap, err
}

// messages returns the conversation of a namespace. A workflow may have none.
func (t *pageReading) messages(ctx context.Context, namespace string) ([]model.Message, error) {
	snap, err := t.state(ctx, namespace)
	if err != nil || snap.Checkpoint == 0 {
		return nil, err
	}
	return state.Messages.Get(snap), nil
}

// graph returns the name of the graph that runs the thread, if that is known.
func (t *pageReading) graph() string {
	if len(t.open) > 0 {
		return t.open[len(t.open)-1].Graph
	}
	return cmp.Or(t.ended.Graph, t.head.Metadata[graphKey])
}

func (t *pageReading) summary(ctx context.Context) (pageSummary, error) {
	summary := pageSummary{pageHead: pageHeadOf(&t.head), Status: t.head.Status, Updated: t.head.Updated, Graph: t.graph()}
	messages, err := t.messages(ctx, "")
	if err != nil {
		return summary, err
	}
	if i := slices.IndexFunc(messages, func(m model.Message) bool { return m.Role == model.RoleUser }); i >= 0 {
		summary.Title = strings.Join(strings.Fields(fmt.Sprintf("%.200s", messages[i].Text())), " ")
	}
	if summary.Status == checkpoint.Done && len(t.open) > 0 {
		summary.Status = checkpoint.Running // or about to be
	}
	summary.Asks, err = t.asks(ctx)
	return summary, err
}
