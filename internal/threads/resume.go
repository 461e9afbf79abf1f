package threads

import (
	"context"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// An Outcome is how far a run has got.
type Outcome struct {
	Thread string            `json:"thread"`
	Status checkpoint.Status `json:"status"`
	Answer string            `json:"answer"`
	Error  string            `json:"error"`
	Usage  Usage             `json:"usage"`
	Pause

	OverBudget bool `json:"over_budget"`
}

// OutcomeOf describes a run that reached snap, which is nil if it never began.
func OutcomeOf(thread string, snap *graph.Snapshot, err error) Outcome {
	o := Outcome{Thread: thread, Error: textOf(err), Usage: RunUsage(snap), Pause: PauseOf(snap), OverBudget: errors.Is(err, graph.ErrBudget)}
	switch {
	case err != nil:
		o.Status = checkpoint.Failed
	case snap != nil:
		o.Status = snap.Status
	}
	if o.Status == checkpoint.Done {
		o.Answer = agent.Answer(snap)
	}
	return o
}

// A Resumption asks for a thread to be continued, with any replies.
type Resumption struct {
	Thread  string  `json:"thread"`
	Replies []Reply `json:"replies"`
}

// Resume queues a run that continues a thread. It sets no options, so the thread's run
// keeps its own.
func (s *Service) Resume(ctx context.Context, r Resumption) (queue.Run, error) {
	t, err := s.Get(ctx, r.Thread)
	if err != nil {
		return queue.Run{}, err
	}
	snap, err := t.State(ctx, "")
	if err != nil {
		return queue.Run{}, err
	}
	if snap == nil {
		return queue.Run{}, invalid("thread %q has never run, so there is nothing to continue", r.Thread)
	}
	answers, err := Answers(snap, r.Replies...)
	if err != nil {
		return queue.Run{}, err
	}
	name, err := t.GraphName(ctx)
	if err != nil {
		return queue.Run{}, err
	}
	if s.graphs[name] == nil {
		return queue.Run{}, invalid("thread %q does not name one of this server's graphs: set %s in its metadata", r.Thread, GraphKey)
	}
	return s.Submit(ctx, queue.Request{Graph: name, Input: graph.Resume(answers...), Options: graph.Options{Thread: r.Thread}, MustExist: true})
}

// A call of Outcome waits for at most outcomeWait. It learns at once that the run has
// ended, and within outcomePoll that it has begun a long wait.
const (
	outcomeWait = 10 * time.Second
	outcomePoll = 250 * time.Millisecond
)

// Outcome waits a while for a run to end, to sleep or to meet an outage. If it does
// none of those, the status is [checkpoint.Running].
func (s *Service) Outcome(ctx context.Context, thread, id string) (Outcome, error) {
	for began := time.Now(); time.Since(began) < outcomeWait; {
		run, err := s.Run(ctx, thread, id)
		switch {
		case err != nil:
			return Outcome{}, err
		case errors.Is(run.Err, graph.ErrAnswer):
			return Outcome{}, stale("%w", run.Err)
		case errors.Is(run.Err, graph.ErrChanged):
			return Outcome{}, invalid("the server does not have the agent that this thread needs: %w", run.Err)
		case run.Status.Ended(), Sleeps(run):
			return s.outcomeNow(ctx, thread, run.Err)
		case waitsFor(run, queue.ForOutage):
			return s.outcomeNow(ctx, thread, errors.New(Delay(run)))
		}
		briefly, cancel := context.WithTimeout(ctx, outcomePoll)
		_, _ = s.Wait(briefly, run) // The run is read again.
		cancel()
	}
	return Outcome{Thread: thread, Status: checkpoint.Running}, nil
}

func (s *Service) outcomeNow(ctx context.Context, thread string, failure error) (Outcome, error) {
	t, err := s.Get(ctx, thread)
	if err != nil {
		return Outcome{}, err
	}
	snap, err := t.State(ctx, "")
	o := OutcomeOf(thread, snap, failure)
	o.Deciders = t.deciders(ctx, o.Interrupts)
	return o, err
}
