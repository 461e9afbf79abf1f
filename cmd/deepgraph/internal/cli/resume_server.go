package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// resumeOnServer is resume with --server, where the server's agent does the work.
func (a *app) resumeOnServer(ctx context.Context, prefix string, decisions []decision) error {
	ctx, stop := a.interruptible(ctx)
	defer stop()
	c, err := newClient(a.server)
	if err != nil {
		return err
	}
	id, v, err := viewThread(ctx, a, prefix, func(from viewer, id string) (threads.View, error) { return from.View(ctx, id, 0) })
	if err != nil {
		return err
	}
	replies, err := a.repliesFor(id, decisions, v.Snapshot(), v.Decisions)
	if err != nil {
		return err
	}

	a.log.Printf("Thread %s", display.Line(id))
	v.Waits = slices.DeleteFunc(v.Waits, isDelay) // A resume does nothing about those.
	outcome := threads.Outcome{Thread: id, Status: v.Status, Usage: v.RunUsage, Pause: v.Pause}
	// A run would only come back to the same questions, and a reviewer may not start one.
	onlyAsks := v.Status == checkpoint.Paused && len(v.Interrupts) > 0 && len(v.Waits) == 0 && !threads.Overdue(v.Due)
	if len(replies) > 0 || !onlyAsks {
		outcome, err = c.resume(ctx, threads.Resumption{Thread: id, Replies: replies})
	}
	if err == nil {
		a.announceAlways(allowedAlways(v.Snapshot(), replies))
		outcome, err = a.converseWithServer(ctx, c, outcome)
	}
	if err != nil {
		return err
	}
	return a.reportOutcome(outcome)
}

// converseWithServer answers a thread's pauses on a terminal.
func (a *app) converseWithServer(ctx context.Context, c *serverClient, outcome threads.Outcome) (threads.Outcome, error) {
	r := runner{app: a, later: map[string]bool{}}
	for a.prompter != nil && !a.json && outcome.Status == checkpoint.Paused {
		a.prompted = true
		snap := outcome.Snapshot()
		var requests []display.Request
		for _, approval := range agent.Approvals(snap) {
			if !r.later[approval.ID] && outcome.Deciders[approval.ID] == "" {
				requests = append(requests, display.Request{Approval: approval})
			}
		}
		questions := slices.DeleteFunc(outcome.Questions(), func(q agent.Question) bool { return outcome.Deciders[q.ID] != "" })
		replies, err := r.ask(ctx, a.prompter, snap, requests, questions)
		if errors.Is(err, display.ErrQuit) {
			return outcome, nil
		}
		replies = r.dropExpired(snap, replies)
		if err != nil || len(replies) == 0 {
			return outcome, err
		}
		outcome, err = c.resume(ctx, threads.Resumption{Thread: outcome.Thread, Replies: replies})
		if errors.As(err, new(refusal)) {
			r.reportLost(replies)
		}
		if err != nil {
			return outcome, err
		}
	}
	return outcome, nil
}
