package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// heartbeat keeps proxies from closing a quiet response, and lets clients
// notice a dead one.
const heartbeat = 5 * time.Second

// A follower is a client whose response lasts as long as a run.
type follower struct {
	run  queue.Run
	tied bool   // tied is set if the run is cancelled when the client leaves.
	beat string // beat is the heartbeat's text, which the client ignores.
}

// follow has body write the response, with heartbeats between its writes. The
// context ends when the client leaves or stalls, or the server closes.
func (s *server) follow(w http.ResponseWriter, r *http.Request, f follower, body func(ctx context.Context, send func([]byte))) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	ctx, done := s.mux.WhileOpen(r.Context())
	// The body and the heartbeats take turns to write.
	turn := make(chan struct{}, 1)
	send := func(data []byte) {
		turn <- struct{}{}
		defer func() { <-turn }()
		if ctx.Err() != nil {
			return
		}
		if err := web.Write(w, data); err != nil {
			done()
		}
	}
	var beating sync.WaitGroup
	var panicked atomic.Bool
	defer beating.Wait()
	defer done()
	beating.Go(func() {
		// The writer may be a program's own, and net/http guards only the handler's goroutine.
		defer func() {
			if value := recover(); value != nil {
				s.mux.Logger.Error("a panic while writing a heartbeat", "panic", value, "stack", string(debug.Stack()))
				panicked.Store(true)
				done()
			}
		}()
		beat(ctx, func() { send([]byte(f.beat)) })
	})

	body(ctx, send)
	switch {
	case ctx.Err() == nil:
	case s.mux.Closed() || panicked.Load():
		// A response that ended properly would pass for the run's end.
		panic(http.ErrAbortHandler)
	case f.tied:
		s.cancelTied(ctx, f.run)
	}
}

// beat calls send at each heartbeat until ctx ends.
func beat(ctx context.Context, send func()) {
	ticks := time.Tick(heartbeat)
	for ctx.Err() == nil {
		select {
		case <-ticks:
			send()
		case <-ctx.Done():
		}
	}
}

// cancelTied cancels a run whose client has left, and so whose context has ended.
// The React hook ties every run, so closing its tab must not end one that sleeps, any
// more than it ends a pause. Nor may it end another's run that this one has joined.
func (s *server) cancelTied(ctx context.Context, run queue.Run) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), submitTimeout)
	defer cancel()
	latest, err := s.threads.Run(ctx, run.Thread, run.ID)
	if err == nil && (threads.Sleeps(latest) || latest.Joined != "") {
		return
	}
	err = s.threads.Stop(ctx, []queue.Run{run}, threads.StopOptions{})
	if err != nil && !errors.Is(err, threads.ErrForbidden) { // A reviewer who leaves stops no one's run.
		s.mux.Logger.Error("a run goes on although its client has left", "thread", run.Thread, "run", run.ID, "error", err)
	}
}

// cancelled is the kind of failure of a run that someone stopped.
const cancelled = "cancelled"

// failureOf returns why a run failed, or could not be followed to its end. Its
// last state may be nil.
func failureOf(last *graph.Snapshot, err error) wire.Failure {
	if e, ok := errors.AsType[*queue.Error](err); ok {
		if e.Kind == cancelled && last != nil && last.Status == checkpoint.Failed {
			return wire.Failure{Error: "error", Message: e.Message} // The cancelled context was a node's own.
		}
		return wire.Failure{Error: cmp.Or(e.Kind, "error"), Message: e.Message}
	}
	if errors.Is(err, checkpoint.ErrNotFound) {
		return wire.Failure{Error: cancelled, Message: "the run was rolled back or deleted"}
	}
	return wire.Failure{Error: "error", Message: err.Error()}
}

func (s *server) createAndWait(w http.ResponseWriter, r *http.Request) error {
	run, tied, err := s.submit(w, r)
	if err == nil {
		s.wait(w, r, run, tied)
	}
	return err
}

func (s *server) joinRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	tied, badFlag := queryBool(r, "cancel_on_disconnect")
	if err := cmp.Or(err, badFlag); err != nil {
		return err
	}
	s.wait(w, r, run, tied)
	return nil
}

// wait answers with a run's last values. The status goes out first, so a
// failure is in the body.
func (s *server) wait(w http.ResponseWriter, r *http.Request, run queue.Run, tied bool) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Location", runPath(run)+"/join")
	s.follow(w, r, follower{run, tied, "\n"}, func(ctx context.Context, send func([]byte)) {
		send(nil)
		var data []byte
		snap, err := s.threads.Wait(ctx, run)
		if err == nil {
			data, err = result(snap)
		}
		if err != nil {
			data, _ = json.Marshal(map[string]wire.Failure{wire.ErrorKey: failureOf(snap, err)}) // Strings always encode.
		}
		send(append(data, '\n'))
	})
}

// result returns a run's last values, with its interrupts if it paused.
func result(snap *graph.Snapshot) (json.RawMessage, error) {
	if snap == nil {
		return json.RawMessage("{}"), nil // The state has been pruned.
	}
	values, err := showValues(&snap.Values)
	if err == nil && snap.Status == checkpoint.Paused {
		values[wire.InterruptKey], err = json.Marshal(wire.FromInterrupts(snap.Interrupts))
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(values)
}
