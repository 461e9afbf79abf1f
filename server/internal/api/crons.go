package api

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// cronTimes are the fields of a request that say when a schedule fires.
type cronTimes struct {
	Schedule *string `json:"schedule"`
	Timezone *string `json:"timezone"`
	Enabled  *bool   `json:"enabled"`

	// EndTime is raw, since null removes it.
	EndTime json.RawMessage `json:"end_time"`
}

// cronData is what the server stores with a schedule.
type cronData struct {
	// Payload is the rest of the request, which is about its runs.
	Payload wire.Object `json:"cron_payload"`
}

// payloadOf returns nil for a schedule that was not made through the API.
func payloadOf(schedule queue.Schedule) wire.Object {
	var data cronData
	_ = json.Unmarshal(schedule.Data, &data) // A Go program's schedules have data of its own.
	return data.Payload
}

// readCron returns the two parts of a request's body. The payload has no nulls.
func readCron(w http.ResponseWriter, r *http.Request) (times cronTimes, payload wire.Object, err error) {
	body := json.RawMessage("{}")
	if err := web.ReadJSON(w, r, &body); err != nil {
		return times, nil, err
	}
	err = cmp.Or(web.Decode("the body", body, &times), web.Decode("the body", body, &payload))
	maps.DeleteFunc(payload, func(name string, value json.RawMessage) bool {
		return wire.Absent(value) || name == "schedule" || name == "timezone" || name == "enabled" || name == "end_time"
	})
	return times, payload, err
}

// apply gives a schedule the fields that the request has.
func (t cronTimes) apply(schedule *queue.Schedule) error {
	if t.Schedule != nil {
		schedule.Cron = *t.Schedule
	}
	if t.Timezone != nil {
		schedule.Zone = *t.Timezone
	}
	if t.Enabled != nil {
		schedule.Disabled = !*t.Enabled
	}
	if t.EndTime == nil {
		return nil
	}
	schedule.Until = time.Time{}
	if err := json.Unmarshal(t.EndTime, &schedule.Until); err != nil {
		return web.Invalid(`end_time must be a time with its offset, such as "2027-01-31T09:00:00Z", and is %.64s`, t.EndTime)
	}
	return nil
}

func (s *server) createCron(w http.ResponseWriter, r *http.Request) error {
	times, payload, err := readCron(w, r)
	if err != nil {
		return err
	}
	if times.Schedule == nil {
		return web.Invalid(`a cron needs a schedule, such as "0 9 * * mon-fri"`)
	}
	schedule := queue.Schedule{ID: uuid.NewString()}
	if r.PathValue("thread") != "" {
		t, err := s.namedThread(r)
		if err != nil {
			return err
		}
		schedule.Request.Options.Thread = t.Head.ID
	}
	if err := cmp.Or(times.apply(&schedule), s.planCron(r.Context(), &schedule, payload)); err != nil {
		return err
	}
	schedule, err = s.threads.AddSchedule(r.Context(), schedule)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, showCron(schedule))
}

func (s *server) patchCron(w http.ResponseWriter, r *http.Request) error {
	times, changes, err := readCron(w, r)
	if err != nil {
		return err
	}
	id := r.PathValue("cron")
	schedule, err := s.threads.UpdateSchedule(r.Context(), id, func(schedule *queue.Schedule) (replaced bool, err error) {
		err = times.apply(schedule)
		if err != nil || len(changes) == 0 {
			return false, err
		}
		payload := payloadOf(*schedule)
		if payload == nil {
			return false, web.Invalid("schedule %q was made by a Go program, so only its schedule, timezone, end_time and enabled can be changed here", id)
		}
		return true, s.replanCron(r.Context(), schedule, payload, changes)
	})
	if err != nil {
		return err
	}
	return web.WriteJSON(w, showCron(schedule))
}

// replanCron lays changes over a schedule's payload. The payload names channels and nodes
// as they were when it was sent, and the stored request follows renames. So while the
// graph stays the same, the input and breakpoints that are not changed come from that.
func (s *server) replanCron(ctx context.Context, schedule *queue.Schedule, payload, changes wire.Object) error {
	metadata := mergeObjects(payload["metadata"], changes["metadata"])
	maps.Copy(payload, changes)
	if metadata != nil {
		payload["metadata"] = metadata
	}
	old := schedule.Request
	fresh := maps.Clone(payload)
	maps.DeleteFunc(fresh, func(name string, _ json.RawMessage) bool {
		return changes[name] == nil && (name == "input" || name == "interrupt_before" || name == "interrupt_after")
	})
	err := s.planCron(ctx, schedule, fresh)
	if err != nil {
		return err
	}
	req := &schedule.Request
	if req.Graph != old.Graph {
		return s.planCron(ctx, schedule, payload)
	}
	if changes["input"] == nil {
		req.Input = old.Input
	}
	if changes["interrupt_before"] == nil {
		req.Options.PauseBefore = old.Options.PauseBefore
	}
	if changes["interrupt_after"] == nil {
		req.Options.PauseAfter = old.Options.PauseAfter
	}
	schedule.Data, err = json.Marshal(cronData{payload})
	return err
}

// mergeObjects lays one JSON object over another. It returns nil unless both are objects.
func mergeObjects(under, over json.RawMessage) json.RawMessage {
	var fields wire.Object
	if err := cmp.Or(json.Unmarshal(under, &fields), json.Unmarshal(over, &fields)); err != nil {
		return nil
	}
	merged, _ := json.Marshal(fields) // It was decoded from JSON.
	return merged
}

func (s *server) deleteCron(w http.ResponseWriter, r *http.Request) error {
	if err := s.threads.DeleteSchedule(r.Context(), r.PathValue("cron")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// A cronRun is a payload, decoded.
type cronRun struct {
	wire.RunRequest
	OnRunCompleted string `json:"on_run_completed"`
}

// planCron gives a schedule the request that a payload asks for. The thread stays the same.
func (s *server) planCron(ctx context.Context, schedule *queue.Schedule, payload wire.Object) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	var run cronRun
	if err := web.Decode("the body", body, &run); err != nil {
		return err
	}
	if err := run.check(); err != nil {
		return err
	}

	req := &run.RunRequest
	req.Strategy = ""
	req.OnCompletion = run.OnRunCompleted
	req.Metadata = withCronID(req.Metadata, schedule.ID)
	req.Config.Configurable = withCronID(req.Config.Configurable, schedule.ID)
	if req.Input == nil {
		req.Input = wire.Object{}
	}
	thread := schedule.Request.Options.Thread
	schedule.Request, err = s.plan(ctx, cmp.Or(thread, temporaryThread(schedule.ID)), thread == "", req)
	if err != nil {
		return err
	}
	schedule.Request.Options.Thread = thread
	schedule.Request.Options.Metadata[threads.ScheduleKey] = schedule.ID
	schedule.Data, err = json.Marshal(cronData{payload})
	return err
}

func (r *cronRun) check() error {
	switch {
	case r.Command != nil || r.Checkpoint != nil || r.CheckpointID != "" || r.RunID != "" || r.AfterSeconds != 0:
		return web.Invalid("each firing starts a new run, so a cron cannot have command, checkpoint, checkpoint_id, run_id or after_seconds")
	case r.Strategy != "" && r.Strategy != "reject" && r.Strategy != "enqueue":
		return web.Invalid("a cron's multitask_strategy cannot be %.32q: a firing is skipped while the thread is busy, so leave it out", r.Strategy)
	}
	return cmp.Or(checkRun(&r.RunRequest), oneOf("on_run_completed", r.OnRunCompleted, "delete", "keep"))
}

func withCronID(fields wire.Object, id string) wire.Object {
	all := wire.Object{}
	maps.Copy(all, fields)
	all[threads.ScheduleKey] = wire.Quote(id)
	return all
}
