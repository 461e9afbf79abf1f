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
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// maxRows is how many threads one request may list or summarize.
const maxRows = 50

// A head names a thread. While its version stays, so does its state.
type head struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

func headOf(t *checkpoint.Thread) head {
	return head{t.ID, fmt.Sprintf("%s-%d-%d", t.Status, t.Seq, t.Updated.UnixMicro())}
}

type listing struct {
	Threads  []row  `json:"threads"`
	Next     string `json:"next"`     // Next is the cursor of the next page, if there is one.
	Searched int    `json:"searched"` // Searched counts the threads that a text was looked for in.
}

type row struct {
	head
	Match string `json:"match,omitempty"` // Match is the passage that has the text.
}

// A cursor is the last thread of a page.
type cursor struct {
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

func (c cursor) String() string {
	data, _ := json.Marshal(c) // It always encodes.
	return base64.RawURLEncoding.EncodeToString(data)
}

// covers reports whether a thread was on the cursor's page, or on an earlier one.
func (c cursor) covers(t *checkpoint.Thread) bool {
	return c.ID != "" && cmp.Or(t.Created.Compare(c.Created), cmp.Compare(t.ID, c.ID)) >= 0
}

// statusFilters has the status of the threads that each of the page's filters selects from.
var statusFilters = map[string]checkpoint.Status{
	"": "", "waiting": checkpoint.Paused, "sleeping": checkpoint.Paused,
	"running": checkpoint.Running, "failed": checkpoint.Failed, "stopped": checkpoint.Stopped, "done": checkpoint.Done,
}

// A filter selects threads by what their heads and runs say.
type filter struct{ status, owner string }

func (f filter) query() threads.Query {
	var q threads.Query
	if f.status != "" {
		q.Statuses = []checkpoint.Status{statusFilters[f.status]}
	}
	if f.owner != "" {
		q.Metadata = map[string]string{checkpoint.OwnerKey: f.owner}
	}
	return q
}

func (f filter) selects(t *threads.Thread) bool {
	switch {
	case f.owner != "" && t.Head.Metadata[checkpoint.OwnerKey] != f.owner:
		return false
	case f.status == "":
		return true
	case t.Status == checkpoint.Paused && t.Head.Asleep != (f.status == "sleeping"):
		return false
	}
	return t.Status == statusFilters[f.status]
}

// listThreads lists threads, newest first. It reads them only to look for a text.
func (s *server) listThreads(w http.ResponseWriter, r *http.Request) error {
	f := filter{status: r.FormValue("status"), owner: r.FormValue("owner")}
	if _, ok := statusFilters[f.status]; !ok {
		return web.Invalid("there is no status %.32q", f.status)
	}
	after, err := parseCursor(r.FormValue("after"))
	if err != nil {
		return web.Invalid("after must be the cursor of an earlier page")
	}
	text := strings.TrimSpace(r.FormValue("text"))
	if len(text) > maxSearchText || len(f.owner) > maxSearchText {
		return web.Invalid("what you search for may be %d bytes long", maxSearchText)
	}
	list, err := s.list(r.Context(), f, newSearch(text), after)
	if err != nil {
		return err
	}
	if after.ID == "" {
		err = s.putNamedFirst(r.Context(), &list, f, text)
	}
	if err != nil {
		return err
	}
	return web.WriteJSON(w, list)
}

func (s *server) list(ctx context.Context, f filter, search *search, after cursor) (listing, error) {
	var last cursor
	list := listing{Threads: []row{}}
	for t, err := range s.threads.List(ctx, f.query()) {
		if threads.IsDamage(err) {
			continue // One damaged head must not hide the rest.
		}
		if err != nil {
			return list, err
		}
		if after.covers(&t.Head) || !f.selects(t) {
			continue
		}
		if len(list.Threads) == maxRows || search.isSpent() {
			list.Next = last.String()
			break
		}
		last = cursor{t.Head.Created, t.Head.ID}
		match, found, err := search.in(ctx, t)
		if err != nil {
			return list, err
		}
		if found {
			list.Threads = append(list.Threads, row{headOf(&t.Head), match})
		}
	}
	list.Searched = search.threads
	return list, nil
}

// putNamedFirst puts the thread that has a given id at the top of a list, however old it is.
func (s *server) putNamedFirst(ctx context.Context, list *listing, f filter, id string) error {
	t, err := s.threads.Get(ctx, id)
	if errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, threads.ErrInvalid) || threads.IsDamage(err) {
		return nil
	}
	if err != nil || !f.selects(t) {
		return err
	}
	others := slices.DeleteFunc(list.Threads, func(r row) bool { return r.ID == id })
	list.Threads = slices.Insert(others, 0, row{head: headOf(&t.Head)})
	return nil
}
