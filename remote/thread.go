package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A thread is one on a server.
type thread struct {
	*client
	id string
}

func (t thread) path() string { return "/threads/" + url.PathEscape(t.id) }

func (t thread) runPath(id string) string { return t.path() + "/runs/" + url.PathEscape(id) }

func inputOf(messages ...model.Message) (wire.Object, error) {
	data, err := json.Marshal(wire.FromMessages(messages))
	return wire.Object{state.Messages.Name(): data}, err
}

// submit starts the run that key stands for, unless it has been started.
func (t thread) submit(ctx context.Context, key string, req wire.RunRequest) error {
	req.AssistantID = t.Graph
	req.RunID = derive(t.id, key)
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	err = t.do(ctx, http.MethodPost, t.path()+"/runs", body, new(wire.Run))
	if refused(err) != http.StatusNotFound {
		return err
	}
	if req.IfNotExists != "create" {
		if _, err := t.runs(ctx); err != nil {
			return err
		}
	}
	// It is not the thread that is missing, so the server does not have the graph.
	return resumableError{err, graph.ErrChanged}
}

// runs returns the thread's latest runs, newest first.
func (t thread) runs(ctx context.Context) (runs []wire.Run, err error) {
	err = t.do(ctx, http.MethodGet, t.path()+"/runs?limit=100", nil, &runs)
	return runs, err
}

func isOpen(r wire.Run) bool { return r.Status == wire.RunPending || r.Status == wire.RunRunning }

// isWorking reports whether a run is open, and is neither delayed nor input that waits behind a pause.
func isWorking(r wire.Run) bool { return isOpen(r) && !waitsFor(r, "pause") && !waitsFor(r, "start") }

// isOverdue reports whether an interrupt has expired, though its server has yet to act on that.
func isOverdue(in wire.Interrupt) bool {
	return !in.Deadline.IsZero() && !time.Now().Before(in.Deadline)
}

// waitsFor takes the value of a queue.Reason.
func waitsFor(r wire.Run, reason string) bool { return r.Waiting != nil && r.Waiting.Reason == reason }

// cancel stops the thread's runs, and waits for that.
func (t thread) cancel(ctx context.Context) error {
	runs, err := t.runs(ctx)
	if err != nil {
		return err
	}
	for _, r := range runs {
		if !isOpen(r) {
			continue
		}
		err := t.do(ctx, http.MethodPost, t.runPath(r.RunID)+"/cancel?wait=1&action=interrupt", nil, nil)
		if err != nil {
			return err
		}
	}
	return nil
}

// withdraw ends the thread's step, which takes its requests off the approvals page.
func (t thread) withdraw(ctx context.Context) error {
	end := fmt.Appendf(nil, `{"as_node":%q}`, graph.End)
	return t.do(ctx, http.MethodPost, t.path()+"/state", end, nil)
}

// A status says how the work in a thread stands.
type status string

const (
	running   status = "running"
	waiting   status = "waiting" // It waits for a person.
	succeeded status = "success"
	failed    status = "error"
	cancelled status = "cancelled"
)

// A standing is how a thread stands at one moment.
type standing struct {
	status     status
	interrupts []wire.Interrupt

	// waits has the times and signals that it is paused for, if it is paused for
	// nothing else. That began when it was updated.
	waits   []wire.Pending
	updated time.Time

	// run is the oldest that is working, or else the latest that has ended.
	run wire.Run

	// result has the whole conversation.
	result compiled.Result
}

// look returns how the thread stands. It goes by the thread's state, and not by any
// one run: a run that pauses succeeds, and whoever answers it starts another.
func (t thread) look(ctx context.Context) (s standing, err error) {
	// In this order, the state is never older than the runs.
	runs, err := t.runs(ctx)
	if err != nil {
		return s, err
	}
	var head wire.Thread
	if err := t.do(ctx, http.MethodGet, t.path(), nil, &head); err != nil {
		return s, err
	}
	s.run = currentRun(runs)
	for _, task := range slices.Sorted(maps.Keys(head.Interrupts)) {
		for _, in := range head.Interrupts[task] {
			s.interrupts = append(s.interrupts, in.Split()...)
		}
	}
	s.updated = head.UpdatedAt
	if head.Status == wire.ThreadInterrupted && len(s.interrupts) == 0 {
		s.waits = slices.DeleteFunc(head.Waits, func(w wire.Pending) bool { return w.Kind == wire.PendingStart })
	}
	s.result.Messages, err = wire.ToMessages(head.Values[state.Messages.Name()])
	if err != nil {
		return s, err
	}
	response := head.Values[compiled.Response.Name()]
	if !wire.Absent(response) {
		s.result.Response = response
	}
	switch {
	case isWorking(s.run) || head.Status == wire.ThreadBusy:
		s.status = running
	case len(s.waits) > 0 || slices.ContainsFunc(s.interrupts, isOverdue):
		s.status = running
	case len(s.interrupts) > 0:
		s.status = waiting
	case head.Status == wire.ThreadError || s.run.Status == wire.RunError && len(s.result.Messages) == 0:
		s.status = failed
	case s.run.Status == wire.RunInterrupted:
		s.status = cancelled
	case head.Status == wire.ThreadInterrupted:
		s.status = waiting // It is at a breakpoint, or has been edited.
	case s.run.Paused && callsLeft(s.result.Messages):
		s.status = cancelled // Its requests were withdrawn.
	default:
		s.status = succeeded
	}
	return s, nil
}

// currentRun returns the run that says how a thread stands, if it has one.
func currentRun(newestFirst []wire.Run) wire.Run {
	for _, r := range slices.Backward(newestFirst) {
		if isWorking(r) {
			return r
		}
	}
	for _, r := range newestFirst {
		if !isOpen(r) {
			return r
		}
	}
	return wire.Run{}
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

// poll is the least time between two looks at a thread that has not changed.
const poll = 250 * time.Millisecond

// wait returns the thread once no run is working on it, or with maySleep once it is in
// a long wait. It fails with an outage if the thread's run will not be tried again
// within the endpoint's patience.
func (t thread) wait(ctx context.Context, maySleep bool) (standing, error) {
	joined := ""
	for {
		s, err := t.look(ctx)
		if err != nil || s.status != running || maySleep && !t.nextLook(s).IsZero() {
			return s, err
		}
		if waitsFor(s.run, "outage") && time.Until(s.run.Waiting.Until) > t.Patience {
			delayed := fmt.Errorf("remote thread %s: %s", t.id, text.Truncate(s.run.Waiting.Message, maxDetail))
			return s, resumableError{delayed, &model.Error{Kind: model.ErrUnavailable, RetryAfter: time.Until(s.run.Waiting.Until)}}
		}
		// A thread can be busy with no run, and a proxy can end every join at once.
		if !isWorking(s.run) || s.run.RunID == joined {
			if err := backoff.Sleep(ctx, poll); err != nil {
				return s, err
			}
		}
		if isWorking(s.run) {
			joined = s.run.RunID
			t.join(ctx, joined)
		}
	}
}

// join waits a while for a run to end. However that wait ends, the next look
// tells what has happened.
func (t thread) join(ctx context.Context, run string) {
	ctx, cancel := context.WithTimeout(ctx, max(t.Patience, poll))
	defer cancel()
	_ = t.try(ctx, http.MethodGet, t.runPath(run)+"/join", nil, nil)
}
