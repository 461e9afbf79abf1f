package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

func (s *server) createAndStream(w http.ResponseWriter, r *http.Request) error {
	run, tied, err := s.submit(w, r)
	if err != nil {
		return err
	}
	w.Header().Set("Location", runPath(run)+"/stream")
	s.stream(w, r, newEncoder(run, dataOf(run)), nil, tied)
	return nil
}

func (s *server) joinStream(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	modes := queryList(r, "stream_mode")
	tied, badTied := queryBool(r, "cancel_on_disconnect")
	subgraphs, badSubgraphs := queryBool(r, "stream_subgraphs")
	from, badID := parsePosition(r.Header.Get("Last-Event-ID"))
	if err := cmp.Or(err, checkModes(modes), badTied, badSubgraphs, badID); err != nil {
		return err
	}
	// The client must get the same events if it comes back.
	view := dataOf(run)
	if len(modes) > 0 {
		view.Modes = modes
	}
	if r.URL.Query().Get("stream_subgraphs") != "" {
		view.Subgraphs = subgraphs
	}
	again := url.Values{
		"stream_mode": view.Modes, "stream_subgraphs": {strconv.FormatBool(view.Subgraphs)}, "cancel_on_disconnect": {strconv.FormatBool(tied)},
	}
	w.Header().Set("Location", runPath(run)+"/stream?"+again.Encode())
	s.stream(w, r, newEncoder(run, view), from, tied)
	return nil
}

// A position is how far a client has read. One event of a run can make several
// frames: the last has the event's number as its id, as in "17", and those
// before have "17-1", "17-2" and so on.
type position struct {
	event  int
	frames int // frames counts those read of that event, and 0 means all.
}

// parsePosition returns nil for the very start.
func parsePosition(id string) (*position, error) {
	if id == "" || id == "-1" || id == "-" {
		return nil, nil
	}
	before, after, _ := strings.Cut(id, "-")
	event, badEvent := strconv.ParseUint(before, 10, 31)
	frames, badFrames := strconv.ParseUint(cmp.Or(after, "0"), 10, 31)
	if errors.Join(badEvent, badFrames) != nil {
		return nil, web.Invalid("Last-Event-ID must be the id of one of this run's events, or -1")
	}
	return &position{int(event), int(frames)}, nil
}

// unread returns the frames of an event that come after p, with their ids.
func (p position) unread(event int, frames []frame) []frame {
	for i := range frames {
		frames[i].id = strconv.Itoa(event)
		if i < len(frames)-1 {
			frames[i].id += "-" + strconv.Itoa(i+1)
		}
	}
	switch {
	case event > p.event:
		return frames
	case p.frames == 0:
		return nil
	}
	return frames[min(p.frames, len(frames)):]
}

// sseHeartbeat is a comment, which clients pass over.
const sseHeartbeat = ": heartbeat\n\n"

// A frame is one server-sent event.
type frame struct {
	name string
	data any
	id   string
}

// A node's name, and so a namespace, may hold anything.
var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func encodeFrames(frames []frame) (out []byte, err error) {
	for _, f := range frames {
		data, err := json.Marshal(f.data)
		if err != nil {
			return nil, err
		}
		out = fmt.Appendf(out, "event: %s\ndata: %s\n", oneLine.Replace(f.name), data)
		if f.id != "" {
			out = fmt.Appendf(out, "id: %s\n", f.id)
		}
		out = append(out, '\n')
	}
	return out, nil
}

// stream answers with a run's events, from the start or from a position.
func (s *server) stream(w http.ResponseWriter, r *http.Request, enc *encoder, from *position, tied bool) {
	w.Header().Set("Content-Type", "text/event-stream")
	s.follow(w, r, follower{enc.run, tied, sseHeartbeat}, func(ctx context.Context, write func([]byte)) {
		send := func(frames ...frame) error {
			data, err := encodeFrames(frames)
			if len(data) > 0 {
				write(data)
			}
			return err
		}
		if from == nil {
			first := enc.metadata(1)
			first.id, from = "0", &position{}
			_ = send(first) // Strings always encode.
		} else {
			write(nil)
		}
		if err := s.relay(ctx, enc, *from, send); err != nil {
			_ = send(enc.ending(nil, err)...) // Strings always encode.
		}
	})
}

// relay sends the frames that follow a position. It fails if it cannot reach the run's end.
func (s *server) relay(ctx context.Context, enc *encoder, from position, send func(...frame) error) error {
	// The event that the client has last is read again, for its attempt and any frames left.
	opts := queue.StreamOptions{After: from.event - 1, Events: enc.kinds, Outermost: !enc.view.Subgraphs}
	attempt, behind := 1, from.event > 1
	for e, err := range s.threads.Stream(ctx, enc.run, opts) {
		if e.Kind == 0 || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if behind && e.Kind&enc.stateful != 0 {
			if err := s.catchUp(ctx, enc, opts, e.Seq); err != nil {
				return err
			}
			behind = false
		}
		if e.Kind == graph.EventEnd && enc.run.IfBusy == queue.Steer {
			// The last frame says whether it has joined another. A run that is gone keeps what is known.
			latest, err := s.threads.Run(ctx, enc.run.Thread, enc.run.ID)
			if err == nil {
				enc.run = latest
			}
		}
		frames, err := enc.encode(e)
		if err != nil {
			return err
		}
		if e.Kind == graph.EventEnd {
			// These may be sent twice, but never left out.
			frames[len(frames)-1].id = strconv.Itoa(e.Seq)
			return send(frames...)
		}
		frames = from.unread(e.Seq, frames)
		if e.Attempt > attempt && e.Seq > from.event {
			frames = append([]frame{enc.metadata(e.Attempt)}, frames...)
		}
		attempt = e.Attempt
		if err := send(frames...); err != nil {
			return err
		}
	}
	return nil
}

// catchUp shows the encoder the events before the given one, which must be of
// a stateful kind, so that it knows what a client that has come back was sent.
func (s *server) catchUp(ctx context.Context, enc *encoder, opts queue.StreamOptions, before int) error {
	opts.After, opts.Events = 0, enc.stateful
	for e, err := range s.threads.Stream(ctx, enc.run, opts) {
		if e.Kind == 0 {
			return err
		}
		if e.Seq >= before || e.Kind == graph.EventEnd {
			break
		}
		if _, err := enc.encode(e); err != nil {
			return err
		}
	}
	return nil
}
