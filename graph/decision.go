package graph

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A Decision is a question that a thread has asked, and what became of it.
// Decisions outlive pruning and rollbacks. A time is zero if the event has not
// happened, or if a release before stored decisions recorded it.
type Decision struct {
	// Interrupt is the question as it was shown, without its Schema.
	Interrupt
	Asked time.Time

	// Answer is nil if there is none. The question then still waits, if it is
	// among the thread's interrupts, and otherwise has expired or been dropped.
	Answer   json.RawMessage
	By       string // By is the [Options.Principal] of the call that answered.
	Answered time.Time

	// Under is set if no one was asked, to the id of the question whose standing answer
	// this one got; see [Question.Scope]. By and Answered are then that answer's.
	Under string

	// Expired is set once the run has gone on because the Deadline came first.
	Expired bool

	// Started is when the task, having been given the answer, last started an
	// [Effect]. Effect is the detail of that start. A withdrawn start does not count.
	Started time.Time
	Effect  string

	// Finished is when the task finished with this answer.
	Finished time.Time
}

// Decisions returns every question that a thread has asked, at any depth and on
// any branch, oldest first. One that was answered again after a rollback
// appears once for each answer.
func (a Archive) Decisions(ctx context.Context, threadID string) ([]Decision, error) {
	var events []*record.Decision
	for event, err := range a.decisionEvents(ctx, threadID) {
		if err != nil {
			return nil, inThread(threadID, err)
		}
		events = append(events, event)
	}
	slices.Reverse(events)
	return foldDecisions(events), nil
}

// RecentDecisions yields what [Archive.Decisions] returns, the question that was
// asked last first. It reads no further back than it yields. An error ends the sequence.
func (a Archive) RecentDecisions(ctx context.Context, threadID string) iter.Seq2[Decision, error] {
	return func(yield func(Decision, error) bool) {
		later := map[string][]*record.Decision{} // It has each question's events so far, newest first.
		for e, err := range a.decisionEvents(ctx, threadID) {
			if err != nil {
				yield(Decision{}, inThread(threadID, err))
				return
			}
			later[e.ID] = append(later[e.ID], e)
			if e.Event != record.Asked {
				continue
			}
			events := later[e.ID]
			delete(later, e.ID)
			slices.Reverse(events)
			for _, d := range slices.Backward(foldDecisions(events)) {
				if !yield(d, nil) {
					return
				}
			}
		}
	}
}

// decisionEvents yields the events of a thread's questions, newest first.
func (a Archive) decisionEvents(ctx context.Context, threadID string) iter.Seq2[*record.Decision, error] {
	return func(yield func(*record.Decision, error) bool) {
		thread, err := a.thread(threadID)
		if err != nil {
			yield(nil, err)
			return
		}
		logged := false
		for e, err := range record.Records[*record.Decision](ctx, thread, record.DecisionLog) {
			logged = true
			if !yield(e, err) {
				return
			}
		}
		if logged {
			return
		}
		derived, err := thread.Format1Decisions(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, e := range slices.Backward(derived) {
			if !yield(e, nil) {
				return
			}
		}
	}
}

// foldDecisions adds up the events of each question.
func foldDecisions(events []*record.Decision) []Decision {
	var all []Decision
	events = dropWithdrawnStarts(events)
	latest := map[string]int{} // It has the index in all of each question.
	for _, e := range events {
		i, known := latest[e.ID]
		switch {
		case e.Event == record.Asked:
			shown := Interrupt{ID: e.ID, Namespace: e.Namespace, Node: e.Node, Key: e.Key, Value: e.Data, Deadline: record.Due(e.Fields)}
			latest[e.ID] = len(all)
			all = append(all, Decision{Interrupt: shown, Asked: timeOf(e.Time)})
			continue
		case !known:
			continue
		case (e.Event == record.Answered || e.Event == record.Expired) && (all[i].Answer != nil || all[i].Expired):
			all = append(all, Decision{Interrupt: all[i].Interrupt, Asked: all[i].Asked})
			i = len(all) - 1
			latest[e.ID] = i
		}
		all[i].apply(e)
	}
	return all
}

// dropWithdrawnStarts returns the events without the starts that were taken back.
func dropWithdrawnStarts(events []*record.Decision) []*record.Decision {
	type subject struct{ question, effect string }
	withdrawn := map[subject]int{}
	var kept []*record.Decision
	for _, e := range slices.Backward(events) {
		s := subject{e.ID, e.Key}
		switch {
		case e.Event == record.StartWithdrawn:
			withdrawn[s]++
		case e.Event == record.Started && withdrawn[s] > 0:
			withdrawn[s]--
		default:
			kept = append(kept, e)
		}
	}
	slices.Reverse(kept)
	return kept
}

func (d *Decision) apply(e *record.Decision) {
	switch e.Event {
	case record.Answered:
		d.Answer = e.Data
		d.By = e.By
		d.Under = e.Under()
		d.Answered = timeOf(e.Time)
	case record.Expired:
		d.Expired = true
	case record.Withdrawn:
		*d = Decision{Interrupt: d.Interrupt, Asked: d.Asked}
	case record.Started:
		d.Started = timeOf(e.Time)
		d.Effect = string(e.Data)
	case record.Finished:
		d.Finished = timeOf(e.Time)
	}
}

// timeOf returns a stored time, of which 0 means none.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
