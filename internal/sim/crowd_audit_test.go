package sim

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file has the checks of a crowd that need its whole history.

// An outcome is a thread as a history leaves it.
type outcome struct {
	checkpoint.Thread
	runs         []queue.Run // oldest first
	conversation []model.Message
}

func (o *outcome) run(id string) queue.Run {
	i := slices.IndexFunc(o.runs, func(run queue.Run) bool { return run.ID == id })
	if i < 0 {
		return queue.Run{}
	}
	return o.runs[i]
}

// places returns the indexes of the user's messages that hold a text.
func (o *outcome) places(holds func(text string) bool) (at []int) {
	for i, m := range o.conversation {
		if m.Role == model.RoleUser && holds(m.Text()) {
			at = append(at, i)
		}
	}
	return at
}

func (c *crowd) audit(l *life) {
	ctx := context.Background()
	var outcomes []*outcome
	for _, head := range c.threads() {
		o := &outcome{Thread: head}
		for run, err := range l.queue.Runs(ctx, queue.Query{Thread: head.ID}) {
			o.runs = slices.Insert(o.runs, 0, must(run, err))
		}
		snap, err := graph.Archive{Saver: c.storage}.State(ctx, graph.Options{Thread: head.ID})
		if !errors.Is(err, checkpoint.ErrNotFound) {
			o.conversation = state.Messages.Get(must(snap, err))
		}
		outcomes = append(outcomes, o)
	}
	for _, o := range outcomes {
		c.book.checkResultsFollowCalls(o.ID, o.conversation)
		c.book.checkNothingAbandoned(o)
		c.book.checkLetters(o)
		c.book.checkRuns(o)
		c.checkNothingLeft(o)
	}
	c.checkSchedule(l, outcomes)
	c.checkTasks(outcomes)
}

// abandonedText is part of the result of a call whose work new input has dropped.
const abandonedText = "was abandoned"

// checkNothingAbandoned checks that no letter, firing or report has dropped a call that waited.
func (b *book) checkNothingAbandoned(o *outcome) {
	for _, m := range o.conversation {
		if strings.Contains(m.Text(), abandonedText) && !b.cancelled[o.ID] {
			b.fail("call %s is abandoned, though no one has stopped it", m.CallID)
		}
	}
}

// checkLetters checks that each letter is in its conversation once, those that steer in order.
func (b *book) checkLetters(o *outcome) {
	last := -1
	for _, m := range b.letters {
		if m.thread != o.ID {
			continue
		}
		run := o.run(m.id)
		at := o.places(func(text string) bool { return text == m.id })
		mayBeMissing := run.Joined == "" && run.Err != nil
		switch {
		case run.ID == "" && (len(at) > 0 || !b.rolledBack[o.ID]):
			b.fail("%s has no run, and is in the conversation %d times", m.id, len(at))
			continue
		case run.ID == "":
			b.count("steering: rolled back")
			continue
		case len(at) > 0 && run.Joined == "" && run.Attempt == 0:
			b.fail("%s is in the conversation, though its run is %s without having begun or joined another", m.id, run.Status)
		case len(at) == 0 && mayBeMissing:
			continue
		case len(at) != 1:
			b.fail("%s is in the conversation %d times, and its run is %s", m.id, len(at), run.Status)
			continue
		case m.ifBusy == queue.Steer && at[0] < last:
			b.fail("%s has passed a message that was sent before it", m.id)
		case m.ifBusy == queue.Steer:
			last = at[0]
		case m.delay > 0:
			b.count("delayed run")
		}
		b.checkJoined(o, m, run)
	}
}

// checkJoined checks that a letter's run names the one that read it, and ended with that.
func (b *book) checkJoined(o *outcome, m *letter, run queue.Run) {
	switch other := o.run(run.Joined); {
	case run.Joined == "" && run.Err == nil && !m.readBy[run.ID]:
		b.fail("%s is said to have had a run of its own, and was read in %v", m.id, m.readBy)
	case run.Joined == "" && m.ifBusy == queue.Steer:
		b.count("steering: starts the next run")
	case run.Joined == "":
	case m.ifBusy != queue.Steer || !m.readBy[run.Joined]:
		b.fail("%s is said to have joined %s, and was read in %v", m.id, run.Joined, m.readBy)
	case run.Status != other.Status:
		b.fail("%s is %s, and the run that it joined is %s", m.id, run.Status, other.Status)
	case b.letter(other.ID) == nil:
		b.count("steering: waits out a pause, and joins what continues it")
	default:
		b.count("steering: joins a run")
	}
}

// checkRuns checks that each run has ended for a true reason, and that the hook has heard.
func (b *book) checkRuns(o *outcome) {
	for _, run := range o.runs {
		// A rollback may remove the question, or all of the thread, while an answer waits its turn.
		lostAnswer := isAny(run.Err, graph.ErrAnswer, checkpoint.ErrNotFound) && strings.HasPrefix(run.ID, answerPrefix)
		afterCancel := isAny(run.Err, context.Canceled, graph.ErrUnfinished) || lostAnswer
		explained := afterCancel && b.cancelled[o.ID]
		if run.Err != nil && !explained {
			b.fail("run %s of %s fails for no good reason: %v", run.ID, o.ID, run.Err)
		}
		n := b.notices[o.ID+"/"+run.ID]
		switch {
		case run.Joined != "":
		case n == nil || !n.given || n.Run.Status != run.Status:
			b.fail("run %s of %s is %s, and the hook has not had that: %+v", run.ID, o.ID, run.Status, n)
		default:
			b.count("notice: " + string(run.Status))
		}
	}
}

// checkNothingLeft checks that an inbox has no message that nothing will take or drop.
// Only a signal may wait for a task that is yet to come.
func (c *crowd) checkNothingLeft(o *outcome) {
	for m, err := range c.storage.Messages(context.Background(), o.ID, "") {
		kind, _, _ := strings.Cut(must(m, err).Key, "/")
		if !strings.HasPrefix(m.To, "signal/") && !slices.Contains(lastingMessages, kind) && !c.mayWait(o, m.Key) {
			c.ledger.fail("%s is left with the message %s", o.ID, m.Key)
		}
	}
}

// lastingMessages are the kinds of message that are records, and stay with their thread.
var lastingMessages = []string{"schedule", "task", "parent", "usage"}
