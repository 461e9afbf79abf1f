package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
)

// A Request asks for a run.
type Request struct {
	Graph string // Graph is a key of [Config.Graphs].

	// Input is stored as by [graph.Graph.EncodeInput].
	Input graph.Input

	// Options are as for [graph.Graph.Invoke], and need a Thread. Metadata is
	// merged at once, and Events selects what is recorded. The queue sets
	// Durability (to Sync), Drain, Claim and Tracer, so leave those out.
	//
	// New input waits behind a pause, whether that begins before or after
	// Submit, unless Abandon is set. A resume goes ahead of such input.
	//
	// If Metadata has [checkpoint.OwnerKey], the thread must be new or have that
	// owner already. Any other is refused with [checkpoint.ErrNotFound].
	Options graph.Options

	// ID names the run within its thread. If the thread has a run with that id,
	// Submit returns it and does nothing else, so a request can be repeated
	// safely. The default is a random UUID.
	ID string

	// IfBusy says what to do if the thread has runs that have yet to end.
	IfBusy Strategy

	// Delay, if it is above zero, is how long the run waits before it joins its
	// thread's line. Meanwhile other runs ignore it, and IfBusy applies only then.
	Delay time.Duration

	// KeepLaterPause narrows Options.Abandon to what the sender could know of.
	// The run drops the pause that the thread is in as Submit looks, and work
	// that has failed or stopped. It waits behind any pause that begins later,
	// as input without Abandon does. Interrupt and Rollback ignore it. With
	// Steer it always holds, and with that or a Delay the run drops no pause.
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
// [graph.Options.Abandon]. A resume leaves alone the runs that it goes ahead of.
type Strategy string

// The strategies. The zero Strategy is Enqueue.
const (
	Enqueue   Strategy = "enqueue"   // The new run waits for them.
	Reject    Strategy = "reject"    // The new run is refused with [ErrBusy].
	Interrupt Strategy = "interrupt" // They are stopped as by [Queue.Cancel].
	Rollback  Strategy = "rollback"  // They are undone as by [Queue.Rollback].

	// Steer is Enqueue, except that a run before this one may take its input, as an
	// agent does before each model call; see [graph.Task.TakeSteering]. This run
	// then has [Run.Joined], and has the other's events and outcome.
	Steer Strategy = "steer"
)

const (
	maxData      = 16 << 10
	maxPerThread = 256
)

// Submit stores a run, and returns once that would survive a crash. Answers in
// the input are checked first, so of two runs that answer one interrupt, the
// second is refused or fails with [graph.ErrAnswer].
//
// If ctx ends or the storage is unavailable, the run may have been stored all
// the same, and will then execute. Set [Request.ID] to find out, or to try again.
func (q *Queue) Submit(ctx context.Context, req Request) (Run, error) {
	if err := req.check(); err != nil {
		return Run{}, err
	}
	req.detach()
	if err := q.route(ctx, &req); err != nil {
		return Run{}, err
	}
	run, started, err := q.addOrFind(ctx, &req)
	if err != nil {
		return Run{}, err
	}
	held := run.Waiting != nil && (run.Waiting.Reason == ForPause || run.Waiting.Reason == ForStart)
	if !run.Status.Ended() && !held && !started {
		q.wake(ctx, run.Thread)
	}
	return run, nil
}

func (r *Request) check() error {
	o := &r.Options
	switch {
	case o.Thread == "":
		return errors.New("a queued run needs Options.Thread")
	case o.Durability != graph.Sync || o.Drain != nil || o.Claim != nil || o.Tracer != nil:
		return errors.New("a queued run cannot have Options.Durability, Drain, Claim or Tracer: the queue sets them")
	case o.Key != "" || o.Formerly != nil || o.Private != nil || o.FromState:
		return errors.New("a queued run cannot have Options.Key, Formerly, Private or FromState, which are for child runs")
	case !slices.Contains([]Strategy{"", Enqueue, Reject, Interrupt, Rollback, Steer}, r.IfBusy):
		return fmt.Errorf("unknown strategy %.32q: use enqueue, reject, interrupt, rollback or steer", r.IfBusy)
	case r.Delay < 0:
		return errors.New("a run's Delay cannot be negative")
	case r.Delay > 0 && (r.IfBusy == Steer || len(r.Input.Answers()) > 0):
		return errors.New("a run that steers or answers cannot have a Delay")
	case len(r.Data) > maxData:
		return fmt.Errorf("%w: a run's data may be 16 KiB, and this is %d bytes", graph.ErrLimit, len(r.Data))
	case len(r.Data) > 0 && !json.Valid(r.Data):
		return errors.New("a run's Data must be JSON")
	}
	return errors.Join(id.Check("thread", o.Thread), id.Check("run", cmp.Or(r.ID, "random")))
}

// detach copies what the caller may change once Submit has returned, since a run
// with a head start goes on using its request.
func (r *Request) detach() {
	o := &r.Options
	o.Labels = maps.Clone(o.Labels)
	o.Metadata = maps.Clone(o.Metadata)
	o.PauseBefore = slices.Clone(o.PauseBefore)
	o.PauseAfter = slices.Clone(o.PauseAfter)
	r.Data = slices.Clone(r.Data)
}

// addOrFind is add, except that it returns the run that already has the request's id.
func (q *Queue) addOrFind(ctx context.Context, req *Request) (run Run, started bool, err error) {
	for checks := 1; ; checks++ {
		run, started, err = q.add(ctx, req, checks < maxAnswerChecks)
		if errors.Is(err, errThreadMoved) {
			continue
		}
		if err == nil || req.ID == "" || isNotOwner(err) {
			return run, started, err
		}
		// Whatever refused it, a repeat of a stored request is no mistake.
		earlier, missing := q.Run(ctx, req.Options.Thread, req.ID)
		switch {
		case missing != nil && !errors.Is(err, checkpoint.ErrExists):
			return Run{}, false, err
		case !errors.Is(missing, checkpoint.ErrNotFound):
			return earlier, false, missing
		}
		// The earlier run has just been removed, so its id is free again.
	}
}

// errThreadMoved means that another run may have given a request's answers, and
// ended, since they were checked.
var errThreadMoved = errors.New("the thread has changed since the answers were checked")

// maxAnswerChecks bounds the checks of answers on a thread that keeps changing.
// After the last, a stale answer is left to fail its run.
const maxAnswerChecks = 4

// add stores the run that a request asks for, and reports whether it has already
// started to execute. If mayRecheck is set, it may fail with errThreadMoved.
func (q *Queue) add(ctx context.Context, req *Request, mayRecheck bool) (run Run, started bool, err error) {
	var checkedAt uint64
	if mayRecheck && len(req.Input.Answers()) > 0 {
		head, err := q.saver.Thread(ctx, req.Options.Thread)
		if err == nil { // Otherwise the check of the answers reports the error.
			checkedAt = head.Seq
		}
	}
	s, err := q.newSubmission(ctx, req)
	if err != nil {
		return Run{}, false, err
	}
	s.checkedAt = checkedAt
	if req.Delay > 0 { // It does not count toward the limit.
		run, err = q.enqueue(ctx, s, false)
		return run, false, err
	}

	full, err := q.beginSubmit(ctx)
	defer q.endSubmit()
	if err != nil {
		return Run{}, false, err
	}
	if !full {
		err = q.startAtOnce(ctx, s)
		if err == nil {
			return q.show(s.entry), true, nil
		}
		if !errors.Is(err, errMustQueue) {
			return Run{}, false, err
		}
	}
	run, err = q.enqueue(ctx, s, full)
	return run, false, err
}

// A submission is a request that has been checked and encoded.
type submission struct {
	*Request
	call   *call
	record []byte // record is the call, as the run's log keeps it.
	entry  *entry // entry is the run before it has joined a line. It is never changed.

	// checkedAt is the thread's Seq before the answers were checked, or 0.
	checkedAt uint64
}

func (q *Queue) newSubmission(ctx context.Context, req *Request) (*submission, error) {
	g, err := q.graph(req.Graph)
	if err != nil {
		return nil, err
	}
	input, err := g.EncodeInput(req.Input)
	if err != nil {
		return nil, err
	}
	s := &submission{Request: req, call: newCall(input, &req.Options)}
	s.record, err = s.call.encode()
	switch {
	case err != nil:
	case req.IfBusy == Steer:
		err = q.checkSteering(s.call)
	case req.Delay > 0 && q.inbox == nil:
		err = q.errNoInbox("a delayed run")
	}
	if err != nil {
		return nil, err
	}
	s.entry, err = q.newEntry(ctx, req, s.call)
	return s, err
}

// store adds the request to what a line is about to write.
func (s *submission) store(l *line) {
	l.batch.Metadata = s.Options.Metadata
	l.batch.Append = append(slices.Clip(l.batch.Append), checkpoint.Record{Log: s.entry.log(), Seq: 1, Data: s.record})
}

// enqueue stores a run at the end of its thread's line.
func (q *Queue) enqueue(ctx context.Context, s *submission, full bool) (Run, error) {
	var e entry
	admit := func(l *line) error {
		e = *s.entry
		if err := checkOwner(l.head, s.Options.Metadata); err != nil {
			return err
		}
		if s.MustExist && l.head.Status == "" {
			return fmt.Errorf("thread %q: %w", l.head.ID, checkpoint.ErrNotFound)
		}
		// A full queue must still take what would let its waiting runs go on.
		if full && !slices.ContainsFunc(l.unfinished(), func(other *entry) bool { return l.passes(&e, other) }) {
			return fmt.Errorf("%w: it holds %d runs; try again later", ErrFull, q.config.Limit)
		}
		s.store(l)
		if err := l.admit(&e); err != nil {
			return err
		}
		if s.checkedAt != 0 && s.checkedAt != l.head.Seq {
			return errThreadMoved
		}
		return nil
	}
	var err error
	if s.IfBusy == Steer {
		err = q.amendInbox(ctx, s.Options.Thread, nil, func(l *line, in checkpoint.Inbox) error {
			if err := admit(l); err != nil {
				return err
			}
			return l.offer(&e, s.call, in)
		})
	} else {
		err = q.amend(ctx, s.Options.Thread, nil, admit)
	}
	if err != nil {
		return Run{}, err
	}
	return q.show(&e), nil
}

// newEntry returns the entry for a request, once it has checked its answers.
func (q *Queue) newEntry(ctx context.Context, req *Request, c *call) (*entry, error) {
	thread := req.Options.Thread
	created := now()
	e := &entry{
		stored:  checkpoint.Run{Thread: thread, ID: cmp.Or(req.ID, uuid.NewString()), Stage: checkpoint.Open},
		changed: true,
		Version: formatVersion, Graph: req.Graph, IfBusy: cmp.Or(req.IfBusy, Enqueue), Role: c.role(),
		Data: req.Data, Temporary: req.Temporary, Created: created, Updated: created,
		Parent: q.parents[req.Graph], Task: q.isTaskGraph(req.Graph),
	}
	var err error
	e.Answers, err = q.checkAnswers(ctx, req)
	if err != nil {
		return nil, err
	}
	if req.Delay > 0 {
		e.Wait = &storedWait{Reason: ForStart, Until: created.Add(req.Delay).Truncate(time.Microsecond)}
	}
	keepsPause := req.KeepLaterPause || req.IfBusy == Steer
	if !keepsPause || !c.Abandon || e.IfBusy.cancels() || c.mode() != modeNew {
		return e, nil
	}
	if req.IfBusy == Steer || req.Delay > 0 {
		e.Role = roleInput
		return e, nil
	}
	paused, err := q.currentPause(ctx, thread)
	if damaged(err) {
		return e, nil // Nothing could end that pause, and a fork may get past the damage.
	}
	e.Role = roleInput
	e.Abandons = paused
	return e, err
}

func (s Strategy) cancels() bool { return s == Interrupt || s == Rollback }

// checkAnswers returns the ids of the interrupts that are answered.
func (q *Queue) checkAnswers(ctx context.Context, req *Request) ([]string, error) {
	answers := req.Input.Answers()
	if len(answers) == 0 {
		return nil, nil
	}
	g, err := q.graph(req.Graph)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, a := range answers {
		ids = append(ids, a.ID)
	}
	return ids, g.CheckAnswers(ctx, req.Options.Thread, answers...)
}
