package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file tells a parent that its background task has ended, in three commits, each
// of which leaves a due message for the next:
//
//  1. The task's run ends, and its inbox gets an outcome.
//  2. The parent's inbox gets the report, as steering that belongs to no run. So no
//     cancellation drops it, and it takes no place in the line. It leaves the inbox
//     only with the result of the model call that has read it.
//  3. If the parent is idle, it gets a run with no input, whose model call does that.
//     Otherwise this is tried again when its run ends.

// These are the keys of the due messages. The id of the task's run follows the prefix.
const (
	outcomePrefix = inbox.OutcomePrefix
	unreadKey     = inbox.UnreadKey
)

// taskFirer returns what fires a message about background tasks, or nil for any other.
func (q *Queue) taskFirer(key string) func(context.Context, checkpoint.Message) error {
	switch {
	case strings.HasPrefix(key, outcomePrefix):
		return q.fireOutcome
	case key == unreadKey:
		return q.fireUnread
	case key == withdrawKey:
		return q.fireWithdraw
	case strings.HasPrefix(key, inbox.DeletionPrefix):
		return q.fireDeletion
	}
	return nil
}

// speaksForTask reports whether the outcome of a task's run is that of the task. It is
// not for an answer that came second, or for input that another run has taken.
func (e *entry) speaksForTask() bool { return e.Joined == "" && (e.Applied || e.Ordered) }

// storeEnds adds to a batch what the runs that have just ended mean for a task or a parent.
func (l *line) storeEnds(b *checkpoint.Batch) {
	for _, e := range l.entries {
		if e.Parent && e.stored.Stage == checkpoint.Ended {
			inbox.Post(b, unread())
		}
	}
	// Runs that end together have done one piece of work.
	for _, e := range slices.Backward(l.entries) {
		if !e.Task || e.stored.Stage != checkpoint.Ended || !e.speaksForTask() {
			continue
		}
		if !e.leftPaused() && !e.Hushed {
			outcome := e.notice()
			outcome.Key = outcomePrefix + e.stored.ID
			inbox.Post(b, outcome)
		}
		return
	}
}

// unread returns the message that has the queue look for reports that a parent has yet to read.
func unread() checkpoint.Message {
	return checkpoint.Message{Key: unreadKey, Sent: now(), Due: now(), Data: []byte(id.New())}
}

// report returns that of a task whose run has ended at the given state, which may be nil.
func (e *entry) report(snap *graph.Snapshot) tasks.Report {
	report := tasks.NewReport(e.stored.Thread, tasks.Succeeded)
	switch {
	case e.Outcome == Cancelled:
		report.Status = tasks.Cancelled
	case e.Outcome == Failed:
		report.Status = tasks.Failed
		report.Error = e.Error.restore().Error()
	case snap != nil:
		report.Result = tasks.ResultOf(snap)
	}
	return report
}

// fireOutcome delivers a task's report, and then drops its outcome.
func (q *Queue) fireOutcome(ctx context.Context, due checkpoint.Message) error {
	failure := q.deliver(ctx, due)
	if refused(failure) || ctx.Err() != nil {
		return failure
	}
	if failure != nil {
		q.log(slog.LevelWarn, "a background task's report could not be delivered, and will be tried again", "thread", due.Thread, "error", failure)
	}
	return q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		if failure != nil {
			l.postpone(m, taskRetry)
		} else {
			inbox.Drop(&l.batch, m.Key)
		}
		return nil
	})
}

// A storedTask is the data of the message that a parent has for a task.
type storedTask struct {
	// Reported lists the task's runs whose reports have been delivered.
	Reported []string `json:"reported"`

	// Link is the task's as of the last of those. The task may be gone when that is read.
	Link *inbox.Link `json:"link"`
}

// deliver puts the report of an outcome in the parent's inbox, unless it has been there.
func (q *Queue) deliver(ctx context.Context, due checkpoint.Message) error {
	m, err := q.inbox.Message(ctx, due.Thread, due.Key)
	if err != nil {
		return ignore(err, checkpoint.ErrNotFound)
	}
	link, err := inbox.ReadLink(ctx, q.inbox, due.Thread)
	if err != nil || link == nil {
		return err
	}
	link.Brief = nil // The parent's copy has no use for it.
	runID := strings.TrimPrefix(m.Key, outcomePrefix)
	if len(m.Data) == 0 {
		return q.deliverEdit(ctx, link, due.Thread, runID)
	}
	report, err := q.reportOf(ctx, m)
	if err != nil {
		return err
	}
	return q.postReport(ctx, link, report, runID)
}

// deliverEdit is deliver for [inbox.EndedByEdit]. It leaves the report to the task's newest
// run if that has one to give, as a run that was asleep or has been ordered since does.
func (q *Queue) deliverEdit(ctx context.Context, link *inbox.Link, task, editID string) error {
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: task}) {
		if err != nil {
			return err
		}
		if !e.speaksForTask() {
			continue
		}
		if !e.leftPaused() {
			return nil
		}
		break
	}
	report := tasks.NewReport(task, tasks.Cancelled)
	report.Error = "an edit of its state ended it"
	return q.postReport(ctx, link, report, editID)
}

// postReport puts the report of a task's run in the parent's inbox, unless it has been there.
func (q *Queue) postReport(ctx context.Context, link *inbox.Link, report tasks.Report, runID string) error {
	parent, err := q.graph(link.Graph)
	if err != nil {
		return err
	}
	report.SubAgent = link.SubAgent
	input, err := parent.EncodeInput(graph.With(state.Messages.Of(report.Message(runID))))
	if err != nil {
		return err
	}
	taskKey := inbox.TaskKey(report.ID)
	return q.amendInbox(ctx, link.Parent, []string{taskKey}, func(l *line, in checkpoint.Inbox) error {
		task, err := inbox.Decode[storedTask](in.Found[taskKey])
		if err != nil || !link.IsParent(l.head) || slices.Contains(task.Reported, runID) {
			return err
		}
		task.Reported = append(task.Reported, runID)
		task.Link = link
		data, _ := json.Marshal(task) // The link has just been decoded.
		inbox.Post(&l.batch, checkpoint.Message{Key: taskKey, Data: data})
		inbox.Post(&l.batch, unread())
		return inbox.Add(&l.batch, in, checkpoint.Message{Key: inbox.ReportPrefix + report.ID + "/" + runID, To: inbox.Steering, Data: input})
	})
}

// reportOf returns the report of an outcome.
func (q *Queue) reportOf(ctx context.Context, outcome checkpoint.Message) (tasks.Report, error) {
	e, err := noticedEntry(outcome)
	if err != nil {
		return tasks.Report{}, err
	}
	var snap *graph.Snapshot
	if e.Outcome == Done {
		snap, err = q.archive().State(ctx, graph.Options{Thread: outcome.Thread, Checkpoint: e.Checkpoint})
	}
	if refused(err) || ctx.Err() != nil {
		return tasks.Report{}, errors.Join(err, ctx.Err())
	}
	report := e.report(snap)
	if err != nil {
		report.Error = "its result cannot be read: " + err.Error()
	}
	return report, nil
}

// fireUnread starts a run on a parent that is idle, and has reports to read.
func (q *Queue) fireUnread(ctx context.Context, due checkpoint.Message) error {
	seen, err := q.inbox.Message(ctx, due.Thread, unreadKey)
	if err != nil {
		return ignore(err, checkpoint.ErrNotFound)
	}
	s, failure := q.newReader(ctx, due.Thread)
	if refused(failure) || ctx.Err() != nil {
		return failure
	}
	if failure != nil {
		q.log(slog.LevelWarn, "a thread has a report to read, and this queue cannot continue it", "thread", due.Thread, "error", failure)
	}
	return q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		switch {
		case !slices.Equal(m.Data, seen.Data): // A report has come or a run has ended since, so it is due again.
		case failure != nil:
			l.postpone(m, taskRetry)
		default:
			inbox.Drop(&l.batch, m.Key)
			if s != nil && l.head.Status == checkpoint.Done && l.idle() {
				l.entries = append(l.entries, new(*s.entry))
				s.store(l)
			}
		}
		return nil
	})
}

// idle reports whether the line has no runs but those that are delayed.
func (l *line) idle() bool {
	return !slices.ContainsFunc(l.entries, func(e *entry) bool { return !e.waitsFor(ForStart) })
}

// newestReport returns the key of the newest report that a thread has yet to read, or "".
func (q *Queue) newestReport(ctx context.Context, thread string) (key string, err error) {
	for m, err := range q.inbox.Messages(ctx, thread, inbox.Steering) {
		if err != nil {
			return "", err
		}
		if strings.HasPrefix(m.Key, inbox.ReportPrefix) {
			key = m.Key
		}
	}
	return key, nil
}

// newReader returns the request of a run that reads a thread's reports, or nil if it needs
// none. A report starts only one, so a run that is cancelled or fails is not made again.
func (q *Queue) newReader(ctx context.Context, thread string) (*submission, error) {
	key, err := q.newestReport(ctx, thread)
	if err != nil || key == "" {
		return nil, err
	}
	runID := tasks.DeriveID(key)
	_, err = q.saver.Run(ctx, thread, runID)
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return nil, err
	}
	task, _, _ := strings.Cut(strings.TrimPrefix(key, inbox.ReportPrefix), "/")
	m, err := q.inbox.Message(ctx, thread, inbox.TaskKey(task))
	if err != nil {
		return nil, err
	}
	stored, err := inbox.Decode[storedTask](m)
	if err != nil {
		return nil, err
	}
	link := cmp.Or(stored.Link, &inbox.Link{})
	var settings graph.Run
	if err := json.Unmarshal(link.Settings, &settings); err != nil {
		return nil, fmt.Errorf("%w: the settings of the run that started task %q: %w", checkpoint.ErrCorrupt, task, err)
	}
	opts := optionsOf(&settings)
	opts.Thread = thread
	opts.KeepUsage = true
	opts.Budget, err = q.sharedBudget(ctx, thread, opts.Budget)
	if err != nil {
		return nil, err
	}
	s, err := q.newSubmission(ctx, &Request{Graph: link.Graph, Options: opts, ID: runID})
	if err != nil {
		return nil, err
	}
	s.entry.Reads = true
	return s, nil
}

// sharedBudget returns the budget that a thread and its tasks were last under, or else fallback.
func (q *Queue) sharedBudget(ctx context.Context, thread string, fallback graph.Budget) (graph.Budget, error) {
	m, err := q.inbox.Message(ctx, thread, inbox.PoolKey)
	if err != nil {
		return fallback, ignore(err, checkpoint.ErrNotFound)
	}
	pool, err := inbox.Decode[struct {
		Budget graph.Budget `json:"budget"`
	}](m)
	return cmp.Or(pool.Budget, fallback), err
}

// readElsewhere reports whether the attempt's run was to read reports that another has read.
func (x *attempt) readElsewhere(ctx context.Context) (bool, error) {
	key, err := x.q.newestReport(ctx, x.thread)
	return key == "", err
}
