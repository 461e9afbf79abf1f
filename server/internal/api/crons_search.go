package api

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A cronView is a schedule, as clients know it.
type cronView struct {
	ID             string      `json:"cron_id"`
	AssistantID    string      `json:"assistant_id"`
	ThreadID       *string     `json:"thread_id"`
	UserID         *string     `json:"user_id"`
	Schedule       string      `json:"schedule"`
	Timezone       *string     `json:"timezone"`
	EndTime        *time.Time  `json:"end_time"`
	Enabled        bool        `json:"enabled"`
	OnRunCompleted *string     `json:"on_run_completed"`
	Payload        wire.Object `json:"payload"`
	Metadata       wire.Object `json:"metadata"`
	NextRunDate    *time.Time  `json:"next_run_date"`
	CreatedAt      time.Time   `json:"created_at"`
	UpdatedAt      time.Time   `json:"updated_at"`

	// The rest are ours.
	Declared bool        `json:"declared,omitempty"`
	LastRun  *firingView `json:"last_run,omitempty"`
	Skipped  *firingView `json:"skipped,omitempty"`
	Error    string      `json:"error,omitempty"`
}

// A firingView is what became of one of a schedule's times.
type firingView struct {
	Time     time.Time `json:"time"`
	ThreadID string    `json:"thread_id"`
	RunID    string    `json:"run_id,omitempty"`
	Status   string    `json:"status,omitempty"`
	Paused   bool      `json:"paused,omitempty"`
	Error    string    `json:"error,omitempty"`
}

func cronAssistant(s queue.Schedule) string {
	return assistantOf(queue.Run{Graph: s.Request.Graph, Data: s.Request.Data})
}

func showCron(s queue.Schedule) cronView {
	v := cronView{
		ID: s.ID, AssistantID: cronAssistant(s), ThreadID: orNull(s.Request.Options.Thread), UserID: orNull(s.Request.Options.Principal),
		Schedule: s.Cron, Timezone: orNull(s.Zone), EndTime: orNull(s.Until), Enabled: !s.Disabled, NextRunDate: orNull(nextRunDate(s)),
		Payload: showPayload(s), Metadata: wire.Object{}, CreatedAt: s.Created, UpdatedAt: s.Updated,
		Declared: s.Declared, LastRun: showFiring(s.Last), Skipped: showFiring(s.Skipped),
	}
	_ = json.Unmarshal(v.Payload["metadata"], &v.Metadata) // The key is optional.
	if s.Request.Temporary {
		v.OnRunCompleted = new("delete")
	} else if v.ThreadID == nil {
		v.OnRunCompleted = new("keep")
	}
	if s.Err != nil {
		v.Error = s.Err.Error()
	}
	return v
}

// orNull returns nil for the zero value.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// nextRunDate is set for a disabled schedule too, as clients expect.
func nextRunDate(s queue.Schedule) time.Time {
	if !s.Disabled {
		return s.Next
	}
	next, err := s.NextAfter(time.Now())
	if err != nil || !s.Until.IsZero() && next.After(s.Until) {
		return time.Time{}
	}
	return next.UTC()
}

// showPayload returns the payload as it was sent, with the ids that the server gives it.
func showPayload(s queue.Schedule) wire.Object {
	payload := wire.Object{}
	maps.Copy(payload, payloadOf(s))
	payload["assistant_id"] = wire.Quote(cronAssistant(s))

	// These keys are optional, and what was decoded from JSON encodes.
	config := wire.Object{}
	var configurable wire.Object
	_ = json.Unmarshal(payload["config"], &config)
	_ = json.Unmarshal(config["configurable"], &configurable)
	config["configurable"], _ = json.Marshal(withCronID(configurable, s.ID))
	payload["config"], _ = json.Marshal(config)
	return payload
}

func showFiring(f *queue.Firing) *firingView {
	if f == nil {
		return nil
	}
	v := &firingView{Time: f.Time, ThreadID: f.Thread, RunID: f.Run, Status: runStatuses[f.Status], Paused: f.Status == queue.Paused}
	if f.Err != nil {
		v.Error = f.Err.Error()
	}
	return v
}

type cronQuery struct {
	window
	AssistantID string      `json:"assistant_id"`
	ThreadID    string      `json:"thread_id"`
	Enabled     *bool       `json:"enabled"`
	Metadata    wire.Object `json:"metadata"`
	SortBy      string      `json:"sort_by"`
	SortOrder   string      `json:"sort_order"`
	Select      []string    `json:"select"`
}

func (q *cronQuery) selects(s queue.Schedule, v cronView) bool {
	return slices.Contains([]string{"", s.Request.Graph, v.AssistantID}, q.AssistantID) &&
		(q.ThreadID == "" || q.ThreadID == s.Request.Options.Thread) &&
		(q.Enabled == nil || *q.Enabled == v.Enabled) &&
		holds(v.Metadata, q.Metadata)
}

// cronOrders compares schedules by each field that they can be sorted by.
var cronOrders = map[string]func(a, b cronView) int{
	"cron_id":       func(a, b cronView) int { return cmp.Compare(a.ID, b.ID) },
	"assistant_id":  func(a, b cronView) int { return cmp.Compare(a.AssistantID, b.AssistantID) },
	"thread_id":     func(a, b cronView) int { return nullsLast(a.ThreadID, b.ThreadID, cmp.Compare[string]) },
	"next_run_date": func(a, b cronView) int { return nullsLast(a.NextRunDate, b.NextRunDate, time.Time.Compare) },
	"end_time":      func(a, b cronView) int { return nullsLast(a.EndTime, b.EndTime, time.Time.Compare) },
	"created_at":    func(a, b cronView) int { return a.CreatedAt.Compare(b.CreatedAt) },
	"updated_at":    func(a, b cronView) int { return a.UpdatedAt.Compare(b.UpdatedAt) },
}

func nullsLast[T any](a, b *T, compare func(a, b T) int) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return 1
	case b == nil:
		return -1
	}
	return compare(*a, *b)
}

func (s *server) findCrons(w http.ResponseWriter, r *http.Request) (q cronQuery, found []cronView, err error) {
	if err := web.ReadJSON(w, r, &q); err != nil {
		return q, nil, err
	}
	badOrder := cmp.Or(oneOf("sort_by", q.SortBy, slices.Sorted(maps.Keys(cronOrders))...), oneOf("sort_order", q.SortOrder, "asc", "desc"))
	if err := cmp.Or(q.check(), badOrder); err != nil {
		return q, nil, err
	}
	for schedule, err := range s.threads.Schedules(r.Context()) {
		if err := s.skipDamage(err); err != nil {
			return q, nil, err
		}
		v := showCron(schedule)
		if err == nil && q.selects(schedule, v) {
			found = append(found, v)
		}
	}
	return q, found, nil
}

func (s *server) searchCrons(w http.ResponseWriter, r *http.Request) error {
	q, found, err := s.findCrons(w, r)
	if err != nil {
		return err
	}
	slices.SortStableFunc(found, cronOrders[cmp.Or(q.SortBy, "created_at")])
	if q.SortOrder != "asc" {
		slices.Reverse(found)
	}
	found = found[min(q.Offset, len(found)):]
	if len(found) > q.Limit {
		found = found[:q.Limit]
		w.Header().Set("X-Pagination-Next", strconv.Itoa(q.Offset+q.Limit))
	}
	shown := []wire.Object{}
	for _, v := range found {
		fields, err := objectOf(v)
		if err != nil {
			return err
		}
		maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool {
			return len(q.Select) > 0 && !slices.Contains(q.Select, name)
		})
		shown = append(shown, fields)
	}
	return web.WriteJSON(w, shown)
}

func (s *server) countCrons(w http.ResponseWriter, r *http.Request) error {
	_, found, err := s.findCrons(w, r)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, len(found))
}
