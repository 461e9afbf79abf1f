package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/cron"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A schedule and its run are in different threads, so a firing takes three writes. The
// first chooses the time, the second stores a run that is named after it, and the third
// notes that. Whoever finds the first without the third repeats the second, to no effect
// if the run is there.

// fireSchedule acts on a schedule that the index lists as due.
func (q *Queue) fireSchedule(ctx context.Context, due checkpoint.Message) error {
	r, err := q.loadSchedule(ctx, strings.TrimPrefix(due.Key, schedulePrefix))
	if damaged(err) {
		q.log(slog.LevelWarn, "a schedule is due, and cannot be read", "error", err)
		return q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
			l.postpone(m, time.Minute)
			return nil
		})
	}
	if err != nil {
		return ignore(err, checkpoint.ErrNotFound)
	}
	if r.was.Due.IsZero() || r.was.Due.After(time.Now()) {
		return nil
	}

	before := *r
	err = q.advance(ctx, r)
	if err != nil && !errors.Is(err, errScheduleMoved) && ctx.Err() == nil {
		err = q.putOff(ctx, &before, err)
	}
	if errors.Is(err, errScheduleMoved) {
		q.expect(checkpoint.Message{Key: due.Key, Due: now().Add(turnRetry)}) // It may still be due.
		return nil
	}
	return err
}

// maxScheduleRetry bounds the wait between tries of a schedule.
const maxScheduleRetry = time.Minute

// putOff has a schedule that cannot fire tried again, after as long as it is late.
func (q *Queue) putOff(ctx context.Context, r *storedSchedule, cause error) error {
	if r.Error == nil {
		q.log(slog.LevelWarn, "a schedule cannot fire, and will be tried again", "schedule", r.id, "error", cause)
	}
	r.Error = storeError(cause)
	wait := min(max(time.Since(r.due()), time.Second), maxScheduleRetry)
	return q.saveSchedule(ctx, r, now().Add(wait))
}

// advance starts or skips the firing that is due.
func (q *Queue) advance(ctx context.Context, r *storedSchedule) error {
	r.Error = nil
	resumed := r.Starting != nil
	if resumed {
		_, err := q.saver.Run(ctx, r.Starting.Thread, r.Starting.Run)
		if err == nil {
			return q.settle(ctx, r, nil)
		}
		if !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	} else {
		if err := r.begin(now()); err != nil {
			return err
		}
		thread, err := q.overlap(ctx, r)
		if errors.Is(err, ErrBusy) {
			r.Starting.Thread = thread
			return q.settle(ctx, r, err)
		}
		if err != nil {
			return err
		}
	}

	s, err := q.newFiring(ctx, r)
	if err != nil {
		return err
	}
	full, err := q.beginSubmit(ctx)
	defer q.endSubmit()
	if err != nil {
		return err
	}
	if full {
		return fmt.Errorf("%w: it holds %d runs", ErrFull, q.config.Limit)
	}
	if !resumed {
		// This process is about to finish the firing, so the others need not look at once.
		if err := q.saveSchedule(ctx, r, now().Add(time.Second)); err != nil {
			return err
		}
	}
	err = q.submitFiring(ctx, r, s)
	if err != nil && !errors.Is(err, ErrBusy) {
		return err
	}
	return q.settle(ctx, r, err)
}

// begin chooses the latest of the times that have come, and moves the schedule past it.
func (r *storedSchedule) begin(now time.Time) error {
	times, err := cron.Parse(r.Cron, r.Zone)
	if err != nil {
		return err
	}
	if !r.Until.IsZero() && r.Until.Before(now) {
		now = r.Until
	}
	at := times.Latest(r.Next, now).UTC()
	if at.IsZero() { // The zone's rules have changed since Next was worked out.
		at = r.Next
	}
	name := r.id + "-" + at.Format("20060102T1504Z")
	r.Starting = &storedFiring{Time: at, Thread: cmp.Or(r.Thread, name), Run: name}
	r.Reached = at
	r.Next = times.Next(at).UTC()
	return nil
}

// settle notes that the firing has started its run, or else why it was skipped.
func (q *Queue) settle(ctx context.Context, r *storedSchedule, skipped error) error {
	f := r.Starting
	r.Starting = nil
	if skipped != nil {
		r.Skipped = &storedFiring{Time: f.Time, Thread: f.Thread, Error: storeError(skipped)}
	} else {
		r.Last = f
		r.Skipped = nil
	}
	err := q.saveSchedule(ctx, r, r.due())
	if err == nil && skipped != nil {
		q.log(slog.LevelInfo, "a schedule has skipped a firing", "schedule", r.id, "reason", skipped)
	}
	return err
}

// overlap fails with [ErrBusy] if a thread is in the way of a firing, and returns that thread.
func (q *Queue) overlap(ctx context.Context, r *storedSchedule) (string, error) {
	if r.Last != nil && r.Last.Thread != r.Thread {
		err := q.checkIdleWithTasks(ctx, r.Last.Thread)
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) { // Work that is damaged will never end.
			return r.Last.Thread, err
		}
	}
	if r.Thread == "" {
		return "", nil
	}
	return r.Thread, q.checkIdleWithTasks(ctx, r.Thread)
}

// checkIdleWithTasks is checkIdle for a thread and its background tasks.
func (q *Queue) checkIdleWithTasks(ctx context.Context, thread string) error {
	threads, err := inbox.Tasks(ctx, q.saver, thread)
	if err != nil {
		return err
	}
	for _, id := range append(threads, thread) {
		if err := q.checkIdle(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// checkIdle fails with [ErrBusy] if a thread has work that is under way, or that waits.
func (q *Queue) checkIdle(ctx context.Context, thread string) error {
	// The runs are read first, since one that ends meanwhile may leave a pause.
	l := new(line)
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: thread, Stage: checkpoint.Open}) {
		if err != nil {
			return err
		}
		l.entries = append(l.entries, e)
	}
	var err error
	l.head, err = q.saver.Thread(ctx, thread)
	if err != nil {
		return ignore(err, checkpoint.ErrNotFound)
	}
	if l.head.Status != checkpoint.Done {
		// One task may wait for an answer though another has failed.
		snap, err := q.archive().State(ctx, graph.Options{Thread: thread})
		answerable := func(in graph.Interrupt) bool { return in.Deadline.IsZero() || in.Deadline.After(time.Now()) }
		if err == nil && slices.ContainsFunc(snap.Interrupts, answerable) {
			return fmt.Errorf("%w: %q waits for an answer", ErrBusy, thread)
		}
		if err != nil && !damaged(err) && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	}
	return l.checkIdle()
}

// checkIdle fails with [ErrBusy] if new input would have to wait.
func (l *line) checkIdle() error {
	runs := l.unfinished()
	if len(runs) > 0 {
		return fmt.Errorf("%w: run %q of %q has yet to end", ErrBusy, runs[0].stored.ID, l.head.ID)
	}
	if l.head.Status == checkpoint.Paused {
		return fmt.Errorf("%w: %q is paused", ErrBusy, l.head.ID)
	}
	return nil
}

// newFiring returns the request of the firing that is starting.
func (q *Queue) newFiring(ctx context.Context, r *storedSchedule) (*submission, error) {
	input, err := renameMessages(r.Call.Input, r.Starting.Run)
	if err != nil {
		return nil, err
	}
	req := r.request()
	req.Input, err = q.decodeInput(r.Graph, input)
	if err != nil {
		return nil, err
	}
	req.ID = r.Starting.Run
	req.Options.Thread = r.Starting.Thread
	req.Options.Abandon = true
	req.Temporary = req.Temporary && req.ID == req.Options.Thread // The schedule may have just left a shared thread.
	s, err := q.newSubmission(ctx, &req)
	if err != nil {
		return nil, err
	}
	s.entry.Role = roleInput // It drops work that has failed, and never a pause.
	s.entry.Schedule = r.id
	return s, nil
}

// submitFiring stores a firing's run, unless that is there. It fails with [ErrBusy] if
// something else has reached the thread first.
func (q *Queue) submitFiring(ctx context.Context, r *storedSchedule, s *submission) error {
	thread := s.Options.Thread
	var anchors []string
	if r.Anchor != "" && thread == r.Thread {
		anchors = []string{r.Anchor}
	}
	err := q.amendInbox(ctx, thread, anchors, func(l *line, in checkpoint.Inbox) error {
		if len(in.Found) < len(anchors) {
			return errScheduleMoved // Its thread has just been deleted.
		}
		if err := l.checkIdle(); err != nil {
			return err
		}
		// Without an anchor, anyone may have made a thread with this id, to read what the firing writes.
		if anchors == nil && takenByAnother(l.head, s.Options.Metadata) || checkOwner(l.head, s.Options.Metadata) != nil {
			return fmt.Errorf("%w: %q has another owner than the schedule", ErrBusy, thread)
		}
		s.store(l)
		return l.admit(new(*s.entry))
	})
	if err == nil {
		q.wake(ctx, thread)
		return nil
	}
	_, missing := q.saver.Run(ctx, thread, s.ID)
	if errors.Is(missing, checkpoint.ErrNotFound) {
		return err
	}
	return missing
}

// releaseFiring prepares to delete the temporary thread of a run, if a schedule started
// that. It fails with [ErrBusy] while the thread is needed: no caller has seen its
// question, and its run is the only proof that the firing took place.
func (q *Queue) releaseFiring(ctx context.Context, e *entry, head checkpoint.Thread) error {
	if e.Schedule == "" {
		return nil
	}
	if time.Since(head.Updated) < q.config.Retention { // A later run has continued it.
		return ErrBusy
	}
	if err := q.checkIdle(ctx, e.stored.Thread); err != nil {
		return err
	}
	r, err := q.loadSchedule(ctx, e.Schedule)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound) || damaged(err):
		return nil
	case err != nil:
		return err
	case r.Starting != nil && r.Starting.Run == e.stored.ID:
		return ErrBusy
	case r.Last == nil || r.Last.Run != e.stored.ID:
		return nil
	}
	r.Last, err = q.withOutcome(ctx, r.Last)
	if err == nil {
		err = q.saveSchedule(ctx, r, r.was.Due)
	}
	if errors.Is(err, errScheduleMoved) {
		return ErrBusy
	}
	return err
}
