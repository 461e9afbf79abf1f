package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// This file streams all of a thread's runs, in the frames that each run's own stream has.

// The modes of such a stream.
const (
	modeRuns      = "run_modes"
	modeLifecycle = "lifecycle"
	modeState     = "state_update"
)

// A cursor is how far a client has read such a stream. As an event's id it is like
// "12/17-1/RUN": the run's place among the thread's, a position in it or "done", and its id.
type cursor struct {
	after uint64
	run   string
	at    *position // at is nil once the run is done.
}

const runDone = "done"

// parseCursor returns nil if there is no id, and the zero cursor for the thread's very start.
func parseCursor(id string) (*cursor, error) {
	if id == "" {
		return nil, nil
	}
	if id == "-" || id == "-1" {
		return &cursor{}, nil
	}
	place, rest, _ := strings.Cut(id, "/")
	at, run, _ := strings.Cut(rest, "/")
	var c cursor
	var badPlace, badRun, badPosition error
	c.after, badPlace = strconv.ParseUint(place, 10, 64)
	c.run, badRun = url.PathUnescape(run)
	if at != runDone {
		c.at, badPosition = parsePosition(at)
	}
	if cmp.Or(badPlace, badRun, badPosition) != nil || c.run == "" {
		return nil, web.Invalid(`Last-Event-ID must be the id of one of this stream's events, or "-"`)
	}
	return &c, nil
}

// precedes reports whether a run that has ended has frames after c, which may be nil for now.
func (c *cursor) precedes(run queue.Run) bool { return c != nil && run.After >= c.after }

// A joiner sends a thread's runs to one client.
type joiner struct {
	server *server
	modes  []string
	from   *cursor
	write  func([]byte)
}

func (s *server) joinThread(w http.ResponseWriter, r *http.Request) error {
	var modes []string
	for _, list := range slices.Concat(queryList(r, "stream_modes"), queryList(r, "stream_mode")) {
		modes = append(modes, strings.Split(list, ",")...)
	}
	if len(modes) == 0 {
		modes = []string{modeRuns}
	}
	for _, mode := range modes {
		if err := oneOf("stream_modes", cmp.Or(mode, " "), modeRuns, modeLifecycle, modeState); err != nil {
			return err
		}
	}
	from, badID := parseCursor(r.Header.Get("Last-Event-ID"))
	t, err := s.namedThread(r)
	if err := cmp.Or(err, badID); err != nil {
		return err
	}
	runs, err := s.threads.Follow(r.Context(), t.Head.ID, from.precedes)
	if err != nil {
		return err
	}
	w.Header().Set("Location", "/threads/"+url.PathEscape(t.Head.ID)+"/stream?"+url.Values{"stream_modes": modes}.Encode())
	s.followThread(w, r, func(ctx context.Context, write func([]byte)) error {
		j := joiner{s, modes, from, write}
		return eachRun(ctx, runs, j.relay)
	})
	return nil
}

// followThread answers with a stream that outlasts runs. If body fails it hangs up, so that the client comes back.
func (s *server) followThread(w http.ResponseWriter, r *http.Request, body func(ctx context.Context, write func([]byte)) error) {
	w.Header().Set("Content-Type", "text/event-stream")
	s.follow(w, r, follower{beat: sseHeartbeat}, func(ctx context.Context, write func([]byte)) {
		write(nil)
		if err := body(ctx, write); err != nil && ctx.Err() == nil {
			s.mux.Logger.Error("a thread's stream failed", "thread", r.PathValue("thread"), "error", err)
			panic(http.ErrAbortHandler)
		}
	})
}

func eachRun(ctx context.Context, runs *threads.Follower, relay func(context.Context, queue.Run) error) error {
	for run, err := range runs.Runs(ctx) {
		if err == nil {
			err = relay(ctx, run)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// relay sends the frames of one run that the client has yet to read.
func (j *joiner) relay(ctx context.Context, run queue.Run) error {
	var at *position
	if j.from != nil && j.from.run == run.ID {
		at = j.from.at
		if at == nil {
			return nil
		}
	}
	view, whole := dataOf(run), slices.Contains(j.modes, modeRuns)
	if !whole {
		view.Modes = nil
	}
	enc := newEncoder(run, view)
	bounded := whole || slices.Contains(j.modes, modeLifecycle)
	send := func(frames ...frame) error {
		// Clients would take a run's end for the stream's.
		frames = slices.DeleteFunc(frames, func(f frame) bool { return f.name == "end" || !whole && (f.name != "metadata" || !bounded) })
		return j.send(run, frames...)
	}
	if at == nil {
		first := enc.metadata(1)
		first.id, at = "0", &position{}
		_ = send(first) // Strings always encode.
	}
	err := j.server.relay(ctx, enc, *at, send)
	if err != nil && !isGone(err) {
		return err
	}
	return j.finish(ctx, run, bounded)
}

// finish sends the frames that follow a run.
func (j *joiner) finish(ctx context.Context, run queue.Run, bounded bool) error {
	var frames []frame
	if slices.Contains(j.modes, modeState) {
		shown, err := j.stateAfter(ctx, run)
		if err != nil {
			return err
		}
		if shown != nil {
			frames = append(frames, frame{name: modeState, data: map[string]*wire.State{"state": shown}})
		}
	}
	if bounded {
		frames = append(frames, frame{name: "metadata", data: map[string]string{"status": "run_done", "run_id": run.ID}})
	}
	if len(frames) > 0 {
		frames[len(frames)-1].id = runDone
	}
	return j.send(run, frames...)
}

// stateAfter returns the state that a run has left, or nil.
func (j *joiner) stateAfter(ctx context.Context, run queue.Run) (*wire.State, error) {
	snap, failure := j.server.threads.Wait(ctx, run)
	if snap == nil && errors.Is(failure, checkpoint.ErrNotFound) {
		var err error
		snap, err = j.server.stateWithout(ctx, run)
		if err != nil {
			return nil, err
		}
		run = queue.Run{}
	}
	if snap == nil {
		return nil, nil
	}
	shown, err := showState(snap)
	if err != nil {
		return nil, err
	}
	shown.Metadata = metadataOf(snap, run)
	return shown, nil
}

// stateWithout returns the state of a thread whose run has been rolled back, or nil if it has none.
func (s *server) stateWithout(ctx context.Context, run queue.Run) (*graph.Snapshot, error) {
	t, err := s.threads.Get(ctx, run.Thread)
	if isGone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return t.State(ctx, "")
}

// send makes a cursor of each frame's id.
func (j *joiner) send(run queue.Run, frames ...frame) error {
	for i, f := range frames {
		if f.id != "" {
			frames[i].id = fmt.Sprintf("%d/%s/%s", run.After, f.id, url.PathEscape(run.ID))
		}
	}
	data, err := encodeFrames(frames)
	if len(data) > 0 {
		j.write(data)
	}
	return err
}

// isGone reports whether a run could not be followed because it was removed or cannot be read.
func isGone(err error) bool { return web.StatusOf(err) == http.StatusNotFound || threads.IsDamage(err) }
