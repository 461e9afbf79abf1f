package remote

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A thread is one on a server.
type thread struct {
	*client
	id string
}

func (t thread) runPath(id string) string { return "/threads/" + t.id + "/runs/" + url.PathEscape(id) }

func inputOf(messages ...model.Message) (wire.Object, error) {
	data, err := json.Marshal(wire.FromMessages(messages))
	return wire.Object{state.Messages.Name(): data}, err
}

// submit starts the run that key stands for, unless it has been started.
func (t thread) submit(ctx context.Context, key string, req wire.RunRequest) error {
	req.AssistantID, req.RunID = t.Graph, derive(t.id, key)
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	return t.do(ctx, http.MethodPost, "/threads/"+t.id+"/runs", body, new(wire.Run))
}

// runs returns the thread's latest runs, newest first.
func (t thread) runs(ctx context.Context) (runs []wire.Run, err error) {
	err = t.do(ctx, http.MethodGet, "/threads/"+t.id+"/runs?limit=100", nil, &runs)
	return runs, err
}

func isOpen(r wire.Run) bool { return r.Status == wire.RunPending || r.Status == wire.RunRunning }

// cancel stops the thread's runs, and waits for that.
func (t thread) cancel(ctx context.Context) error {
	runs, err := t.runs(ctx)
	for _, r := range runs {
		if err == nil && isOpen(r) {
			err = t.do(ctx, http.MethodPost, t.runPath(r.RunID)+"/cancel?wait=1&action=interrupt", nil, nil)
		}
	}
	return err
}

// A status says how the work in a thread stands.
type status string

const (
	running   status = "running"
	waiting   status = "waiting" // for a person
	succeeded status = "success"
	failed    status = "error"
	cancelled status = "cancelled"
)

// A standing is a thread at one moment.
type standing struct {
	status     status
	run        wire.Run // the one that is open, or else the latest
	interrupts []wire.Interrupt
	result     compiled.Result // the whole conversation
}

// look goes by the thread's state, and not by any one run: a run that pauses
// succeeds, and whoever answers it starts another.
func (t thread) look(ctx context.Context) (s standing, err error) {
	// In this order, the state is never older than the runs.
	runs, err := t.runs(ctx)
	if err != nil {
		return s, err
	}
	var head wire.Thread
	if err := t.do(ctx, http.MethodGet, "/threads/"+t.id, nil, &head); err != nil {
		return s, err
	}
	open := slices.IndexFunc(runs, isOpen)
	if len(runs) > 0 {
		s.run = runs[max(open, 0)]
	}
	for _, task := range slices.Sorted(maps.Keys(head.Interrupts)) {
		s.interrupts = append(s.interrupts, head.Interrupts[task]...)
	}
	if s.result.Messages, err = wire.ToMessages(head.Values[state.Messages.Name()]); err != nil {
		return s, err
	}
	if response := head.Values[compiled.Response.Name()]; !wire.Absent(response) {
		s.result.Response = response
	}
	switch {
	case open >= 0 || head.Status == wire.ThreadBusy:
		s.status = running
	case len(s.interrupts) > 0:
		s.status = waiting
	case head.Status == wire.ThreadError || s.run.Status == wire.RunError && len(s.result.Messages) == 0:
		s.status = failed
	case s.run.Status == wire.RunInterrupted:
		s.status = cancelled
	case head.Status == wire.ThreadInterrupted:
		s.status = waiting // at a breakpoint, or edited
	case s.run.Paused && callsLeft(s.result.Messages):
		s.status = cancelled // its requests were withdrawn
	default:
		s.status = succeeded
	}
	return s, nil
}

// callsLeft reports whether a conversation stops short of its last calls' results.
func callsLeft(messages []model.Message) bool {
	for i, m := range slices.Backward(messages) {
		if m.Role != model.RoleTool {
			return len(m.Calls()) > len(messages)-1-i
		}
	}
	return false
}

// poll is how often a thread is looked at when it has no run to wait for.
const poll = 250 * time.Millisecond

// settle returns the thread once no run is working on it.
func (t thread) settle(ctx context.Context) (standing, error) {
	for {
		s, err := t.look(ctx)
		if err != nil || s.status != running {
			return s, err
		}
		if !isOpen(s.run) {
			// It has only just been given a run, or is being run without the queue.
			if err := backoff.Sleep(ctx, poll); err != nil {
				return s, err
			}
			continue
		}
		// However the wait ends, looking again tells what happened. A run that
		// was rolled back is not found.
		if err := t.do(ctx, http.MethodGet, t.runPath(s.run.RunID)+"/join", nil, nil); err != nil && refused(err) != http.StatusNotFound {
			return s, err
		}
	}
}
