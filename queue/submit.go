package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
)

// A Request asks for a run.
type Request struct {
	Graph string // a key of [Config.Graphs]

	// Input is stored as by [graph.Graph.EncodeInput].
	Input graph.Input

	// Options are as for [graph.Graph.Invoke], and need a Thread. Metadata is
	// merged at once, and Events selects what is recorded. The queue sets
	// Durability (to Sync), Drain, Claim and Tracer, so leave those out.
	Options graph.Options

	// ID names the run within its thread. If the thread has a run with that id,
	// Submit returns it and does nothing else, so a request can be repeated
	// safely. The default is a random UUID.
	ID string

	// IfBusy says what to do if the thread has runs that have yet to end.
	IfBusy Strategy

	// KeepLaterPause narrows Options.Abandon to what the sender could know of.
	// The run drops the pause that the thread is in as Submit looks, and work
	// that has failed or stopped. It waits behind any pause that begins later,
	// as input without Abandon does. Interrupt and Rollback ignore it.
	KeepLaterPause bool

	// MustExist refuses to create the thread, with [checkpoint.ErrNotFound].
	MustExist bool

	// Temporary deletes the thread when the run's events expire, unless the run
	// has been deleted or rolled back by then.
	Temporary bool

	// Data is the caller's own, at most 16 KiB of JSON.
	Data json.RawMessage
}

// A Strategy says what becomes of a thread's unfinished runs when another is
// submitted. To put new input in the place of their work, also set
// [graph.Options.Abandon].
type Strategy string

// The strategies. The zero Strategy is Enqueue.
const (
	Enqueue   Strategy = "enqueue"   // the new run waits for them
	Reject    Strategy = "reject"    // the new run is refused with [ErrBusy]
	Interrupt Strategy = "interrupt" // as by [Queue.Cancel]
	Rollback  Strategy = "rollback"  // as by [Queue.Rollback]
)

const (
	maxData      = 16 << 10
	maxPerThread = 256
	wakeTimeout  = 5 * time.Second
)

// A call is a request as its run's log keeps it.
type call struct {
	Input       json.RawMessage   `json:"input"`
	Namespace   string            `json:"namespace,omitempty"`
	Checkpoint  uint64            `json:"checkpoint,omitempty"`
	Abandon     bool              `json:"abandon,omitempty"`
	Name        string            `json:"name,omitempty"`
	StepLimit   int               `json:"step_limit,omitempty"`
	Concurrency int               `json:"concurrency,omitempty"`
	Tokens      int64             `json:"token_budget,omitempty"`
	Calls       int64             `json:"call_budget,omitempty"`
	PauseBefore []string          `json:"pause_before,omitzero"`
	PauseAfter  []string          `json:"pause_after,omitzero"`
	Labels      map[string]string `json:"labels,omitempty"`
	Events      graph.EventKind   `json:"events,omitempty"`
}

func newCall(input json.RawMessage, o *graph.Options) call {
	return call{
		input, o.Namespace, o.Checkpoint, o.Abandon, o.Name, o.StepLimit, o.Concurrency,
		o.Budget.Tokens, o.Budget.Calls, o.PauseBefore, o.PauseAfter, o.Labels, o.Events,
	}
}

func (c *call) options() graph.Options {
	return graph.Options{
		Namespace: c.Namespace, Checkpoint: c.Checkpoint, Abandon: c.Abandon, Name: c.Name,
		StepLimit: c.StepLimit, Concurrency: c.Concurrency, Budget: graph.Budget{Tokens: c.Tokens, Calls: c.Calls},
		PauseBefore: c.PauseBefore, PauseAfter: c.PauseAfter, Labels: c.Labels, Events: c.Events,
	}
}

// Submit stores a run, and returns once that would survive a crash. Answers in
// the input are checked first, so of two runs that answer one interrupt, the
// second is refused or fails with [graph.ErrAnswer].
//
// If ctx ends or the storage is unavailable, the run may have been stored all
// the same, and will then execute. Set [Request.ID] to find out, or to try again.
func (q *Queue) Submit(ctx context.Context, req Request) (Run, error) {
	thread := req.Options.Thread
	if err := req.check(); err != nil {
		return Run{}, err
	}
	run, err := q.add(ctx, &req)
	if err != nil && req.ID != "" {
		// Whatever refused it, a repeat of a stored request is no mistake.
		if earlier, missing := q.Run(ctx, thread, req.ID); missing == nil {
			run, err = earlier, nil
		}
	}
	if err != nil || run.Status.Ended() {
		return run, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakeTimeout)
	defer cancel()
	if err := q.config.Executor.Wake(ctx, thread); err != nil {
		q.config.Logger.Warn("a run is stored, and waits for the next sweep", "thread", thread, "run", run.ID, "error", err)
	}
	return run, nil
}

func (r *Request) check() error {
	switch o := &r.Options; {
	case o.Thread == "":
		return errors.New("a queued run needs Options.Thread")
	case o.Durability != graph.Sync || o.Drain != nil || o.Claim != nil || o.Tracer != nil:
		return errors.New("a queued run cannot have Options.Durability, Drain, Claim or Tracer: the queue sets them")
	case !slices.Contains([]Strategy{"", Enqueue, Reject, Interrupt, Rollback}, r.IfBusy):
		return fmt.Errorf("unknown strategy %.32q: use enqueue, reject, interrupt or rollback", r.IfBusy)
	case len(r.Data) > maxData:
		return fmt.Errorf("%w: a run's data may be 16 KiB, and this is %d bytes", graph.ErrLimit, len(r.Data))
	case len(r.Data) > 0 && !json.Valid(r.Data):
		return errors.New("a run's Data must be JSON")
	}
	return errors.Join(id.Check("thread", r.Options.Thread), id.Check("run", cmp.Or(r.ID, "random")))
}

func (q *Queue) add(ctx context.Context, req *Request) (Run, error) {
	g, err := q.graph(req.Graph)
	if err != nil {
		return Run{}, err
	}
	others := q.submitting.Add(1) - 1
	defer q.submitting.Add(-1)
	backlog, err := q.saver.Backlog(ctx)
	if err != nil {
		return Run{}, err
	}
	if backlog+int(others) >= q.config.Limit {
		return Run{}, fmt.Errorf("%w: it holds %d runs; try again later", ErrFull, q.config.Limit)
	}
	input, err := g.EncodeInput(req.Input)
	if err != nil {
		return Run{}, err
	}
	request, err := json.Marshal(newCall(input, &req.Options))
	if err != nil {
		return Run{}, err
	}
	e := &entry{
		stored:  checkpoint.Run{Thread: req.Options.Thread, ID: cmp.Or(req.ID, uuid.NewString()), Stage: checkpoint.Open},
		Version: formatVersion, Graph: req.Graph, IfBusy: cmp.Or(req.IfBusy, Enqueue),
		Data: req.Data, Temporary: req.Temporary, Created: now(),
	}
	e.Updated = e.Created
	if e.Answers, err = q.checkAnswers(ctx, req); err != nil {
		return Run{}, err
	}
	err = q.saver.Amend(ctx, e.stored.Thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if req.MustExist && !agenda.Exists() {
			return a, fmt.Errorf("thread %q: %w", e.stored.Thread, checkpoint.ErrNotFound)
		}
		a.Batch = checkpoint.Batch{Metadata: req.Options.Metadata, Append: []checkpoint.Record{{Log: e.log(), Seq: 1, Data: request}}}
		err = e.admit(agenda, &a)
		return a, err
	})
	if err != nil {
		return Run{}, err
	}
	return e.run(), nil
}

// checkAnswers returns the ids of the interrupts that a request answers.
func (q *Queue) checkAnswers(ctx context.Context, req *Request) (ids []string, err error) {
	answers := req.Input.Answers()
	if len(answers) == 0 {
		return nil, nil
	}
	snap, err := graph.Archive{Saver: q.saver}.State(ctx, graph.Options{Thread: req.Options.Thread})
	if err != nil {
		return nil, err
	}
	for _, a := range answers {
		ids = append(ids, a.ID)
	}
	return ids, snap.CheckAnswers(answers...)
}

// admit adds a new run to an amendment, and what it does to those before it.
func (e *entry) admit(agenda checkpoint.Agenda, a *checkpoint.Amendment) error {
	thread := agenda.Head.ID
	earlier, err := unfinished(agenda)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(agenda.Open, func(r checkpoint.Run) bool { return r.ID == e.stored.ID }):
		return e.wrap(checkpoint.ErrExists)
	case len(earlier) >= maxPerThread:
		return fmt.Errorf("%w: thread %q has %d runs waiting; try again later", ErrFull, thread, maxPerThread)
	}
	for _, other := range earlier {
		for _, answered := range e.Answers {
			if slices.Contains(other.Answers, answered) {
				return fmt.Errorf("%w to interrupt %s: %w", graph.ErrAnswer, answered, ErrAnswered)
			}
		}
		switch e.IfBusy {
		case Reject:
			return fmt.Errorf("thread %q: %w with run %s", thread, ErrBusy, other.stored.ID)
		case Interrupt, Rollback:
			other.stop(e.IfBusy == Rollback, a)
		}
	}
	e.put(a)
	return nil
}
