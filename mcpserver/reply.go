package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A status says how a task stands.
type status string

const (
	done      status = "done"
	working   status = "working" // It may also sleep, or wait out an outage.
	waiting   status = "waiting" // It needs a person.
	failed    status = "failed"
	cancelled status = "cancelled"
)

// A reply is the result of any of the tools.
type reply struct {
	Thread string       `json:"thread,omitempty" jsonschema:"The task's thread"`
	Status status       `json:"status,omitempty" jsonschema:"done, working, waiting (for a person), failed or cancelled"`
	Answer string       `json:"answer,omitempty" jsonschema:"The report of a task that is done"`
	Detail string       `json:"detail,omitempty" jsonschema:"Why there is no answer, and what to do next"`
	Tasks  []listedTask `json:"tasks,omitempty" jsonschema:"Your latest tasks, newest first"`

	// idleUntil, if it is set, is a time before which the task is not expected to go on.
	idleUntil time.Time
}

type listedTask struct {
	Thread  string `json:"thread"`
	Task    string `json:"task"`
	Started string `json:"started"`
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// describe says how a thread stands, together with its background tasks.
func (s *served) describe(ctx context.Context, family *threads.Family) (reply, error) {
	id := family.Parent.Head.ID
	later := fmt.Sprintf("call %s with this thread for the result. Do not send the task again.", s.Name+resultSuffix)

	var requests []string
	for _, t := range membersOf(family) {
		request, err := s.requestOf(ctx, t)
		if err != nil {
			return reply{}, err
		}
		if request != "" {
			requests = append(requests, request)
		}
	}
	if len(requests) > 0 {
		detail := strings.Join(requests, " ") + " You cannot answer this, and must not try to: tell your user. Once a person has answered, " + later
		return reply{Thread: id, Status: waiting, Detail: detail}, nil
	}

	r := reply{Thread: id, Status: working, Detail: "The task goes on. Later, " + later}
	for _, run := range family.Parent.Open {
		if run.Waiting != nil && run.Waiting.Reason != queue.ForPause {
			r.Detail = "The task goes on, but " + threads.Delay(run) + ". Later, " + later
			if run.Waiting.Reason != queue.ForSignal {
				r.idleUntil = run.Waiting.Until
			}
			return r, nil
		}
	}
	for _, t := range membersOf(family) {
		if !family.Settled || t.Status == checkpoint.Running || t.Status == checkpoint.Paused {
			return r, nil
		}
	}
	return s.outcomeOf(ctx, family.Parent)
}

// requestOf says what a thread needs of a person, or returns "".
func (s *served) requestOf(ctx context.Context, t *threads.Thread) (string, error) {
	// Beside an outage, other calls may wait for an answer.
	run, _ := t.Current()
	if t.Status == checkpoint.Done || t.Status == checkpoint.Running && run.Waiting == nil {
		return "", nil
	}
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil {
		return "", err
	}
	var needs []string
	for _, in := range snap.Interrupts {
		expired := !in.Deadline.IsZero() && !time.Now().Before(in.Deadline)
		if !expired {
			needs = append(needs, needOf(in))
		}
	}
	atBreakpoint, err := s.isAtBreakpoint(ctx, t, snap)
	if err != nil {
		return "", err
	}
	if atBreakpoint {
		needs = append(needs, "resume it")
	}
	if len(needs) == 0 {
		return "", nil
	}
	how := fmt.Sprintf("Whoever runs this server does that in thread %q.", t.Head.ID)
	if s.HowToAnswer != nil {
		how = s.HowToAnswer(t.Head.ID)
	}
	return "The task is paused, and needs a person to " + text.Some(needs) + ". " + how, nil
}

// isAtBreakpoint reports whether a thread is paused with nothing to wait for. It reads the
// thread again, since one that was woken before its state was read looks the same.
func (s *served) isAtBreakpoint(ctx context.Context, t *threads.Thread, snap *graph.Snapshot) (bool, error) {
	if t.Status != checkpoint.Paused || len(snap.Interrupts)+len(snap.Waits) > 0 {
		return false, nil
	}
	now, err := s.service.Get(ctx, t.Head.ID)
	if err != nil {
		return false, err
	}
	return now.Status == checkpoint.Paused && now.Head.Seq == t.Head.Seq, nil
}

// needOf leaves out the interrupt's id, which only someone who answers needs.
func needOf(in graph.Interrupt) string {
	need := "answer a question"
	approval, isApproval := agent.ApprovalOf(in)
	switch {
	case approval.InDoubt:
		need = "check a call of " + approval.Tool + " that was cut short and may have taken effect"
	case isApproval:
		need = "decide on a call of " + approval.Tool + " that has not run"
	}
	if !in.Deadline.IsZero() {
		need += " by " + timestamp(in.Deadline)
	}
	return need
}

// outcomeOf describes a thread that is at rest.
func (s *served) outcomeOf(ctx context.Context, t *threads.Thread) (reply, error) {
	snap, err := t.State(ctx, "")
	if err != nil {
		return reply{}, err
	}
	last, err := newestRun(ctx, t)
	if err != nil {
		return reply{}, err
	}
	// The thread may have been run since without the queue, which then knows nothing of it.
	isLatest := !t.Head.Updated.After(last.Updated)
	endedByEdit := snap != nil && snap.Source == graph.SourceUpdate && last.Status != queue.Done

	r := reply{Thread: t.Head.ID}
	switch {
	case t.Status == checkpoint.Failed, last.Status == queue.Failed && isLatest && !endedByEdit:
		problem, err := t.Problem(ctx, snap)
		if err != nil {
			return reply{}, err
		}
		r.Status = failed
		r.Detail = "The task failed, and may have done part of its work: " + problem + ". Its progress is saved, and whoever runs this server can resume it."
	case snap == nil, t.Status == checkpoint.Stopped, endedByEdit, t.Head.Metadata[cutKey] == checkpointOf(snap), last.Status == queue.Cancelled && isLatest:
		r.Status = cancelled
		r.Detail = "The task was stopped, and may have done part of its work."
	default:
		r.Status = done
		r.Answer = s.reportOf(snap)
	}
	return r, nil
}

// newestRun returns a thread's latest run, even if that never began. An answer that came
// second did nothing, and does not count.
func newestRun(ctx context.Context, t *threads.Thread) (queue.Run, error) {
	for run, err := range t.Runs(ctx) {
		if err != nil || !errors.Is(run.Err, graph.ErrAnswer) {
			return run, err
		}
	}
	return queue.Run{}, nil
}

func (s *served) reportOf(snap *graph.Snapshot) string {
	if s.service.Graph(s.Graph).Declares(compiled.Response) {
		response := string(compiled.Response.Get(snap))
		if response != "" && response != "null" {
			return response
		}
	}
	return agent.Answer(snap)
}
