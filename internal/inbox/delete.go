package inbox

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/id"
)

// This file deletes a thread with what is tied to it. A commit changes only one thread, so
// the one that deletes leaves a due message in the empty inbox, for what others still need.
// Whatever is killed after that, a queue finishes the deletion.

// DeletionPrefix begins the key of that message. For a task, the id of its report follows.
const DeletionPrefix = "deletion/"

// A Deletion is the data of that message.
type Deletion struct {
	// Link is that of a task whose parent has yet to hear of its end.
	Link *Link `json:"link,omitempty"`

	// Tasks has those of a parent, which are to be deleted too.
	Tasks []string `json:"tasks,omitempty"`
}

func (d Deletion) message(name string) checkpoint.Message {
	data, _ := json.Marshal(d) // The link has just been decoded.
	return checkpoint.Message{Key: DeletionPrefix + name, Sent: Now(), Due: Now(), Data: data}
}

// Delete removes the thread, with its schedules and background tasks. It leaves a task that
// is at work to the queue that runs it. C must have been read under the thread's claim.
//
// Unless check is nil, it is called in the commit, and an error of its own keeps the thread.
// The schedules are gone by then.
func (c *Contents) Delete(ctx context.Context, saver checkpoint.InboxSaver, claim checkpoint.Claim, check func(checkpoint.Agenda) error) error {
	if c.scheduled {
		if err := dropSchedules(ctx, saver, c.Thread); err != nil {
			return err
		}
	}
	batch := checkpoint.Batch{Delete: true, Post: slices.Clone(c.deletions)}
	reminder := Deletion{Tasks: c.Tasks}.message(id.New())
	if len(c.Tasks) > 0 {
		Post(&batch, reminder)
	}
	if err := c.commit(ctx, saver, claim, batch, check); err != nil {
		return err
	}
	if len(c.Tasks) == 0 {
		return nil
	}

	working, err := DeleteOrphans(ctx, saver, c.Tasks)
	if err != nil || len(working) > 0 {
		return err
	}
	return saver.AmendInbox(ctx, c.Thread, nil, func(checkpoint.Agenda, checkpoint.Inbox) (a checkpoint.Amendment, err error) {
		Drop(&a.Batch, reminder.Key)
		return a, nil
	})
}

// commit writes the batch that deletes the thread, with any report that it owes as a task.
func (c *Contents) commit(ctx context.Context, saver checkpoint.InboxSaver, claim checkpoint.Claim, batch checkpoint.Batch, check func(checkpoint.Agenda) error) error {
	link, ended, err := c.unreported(ctx, saver)
	if err != nil {
		return err
	}
	if link == nil && check == nil {
		return claim.Write(ctx, batch)
	}
	return saver.Amend(ctx, c.Thread, claim, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		a := checkpoint.Amendment{Batch: batch}
		reports := ended
		awake := slices.ContainsFunc(agenda.Open, func(run checkpoint.Run) bool { return !run.Parked })
		if link != nil && (awake || agenda.Head.Status == checkpoint.Paused) {
			reports = []string{"deleted"}
		}
		for _, report := range reports {
			Post(&a.Batch, Deletion{Link: link}.message(report))
		}
		if check == nil {
			return a, nil
		}
		return a, check(agenda)
	})
}

// unreported returns the link of a task whose parent may be waiting for it, or else nil. It
// also returns the ids of the runs that may have ended with no report by the time of the deletion.
func (c *Contents) unreported(ctx context.Context, saver checkpoint.InboxSaver) (link *Link, runs []string, err error) {
	if !c.isTask {
		return nil, nil, nil
	}
	link, err = ReadLink(ctx, saver, c.Thread)
	if err != nil || link == nil || link.Cancelled {
		return nil, nil, unlessDamage(err)
	}
	parent, err := link.FindParent(ctx, saver)
	if err != nil || parent.ID == "" {
		return nil, nil, unlessDamage(err)
	}
	link.Brief = nil // It goes with the task.

	// The runs are read first, since one that ends meanwhile leaves an outcome.
	for run, err := range saver.Runs(ctx, checkpoint.RunQuery{Thread: c.Thread, Stage: checkpoint.Open, SkipParked: true}) {
		if err == nil {
			return link, []string{run.ID}, nil
		}
		if unlessDamage(err) != nil {
			return nil, nil, err
		}
	}
	latest, err := Read(ctx, saver, c.Thread)
	if err != nil {
		return nil, nil, err
	}
	return link, latest.outcomes, nil
}

// unlessDamage passes over damage, since deleting is a way to be rid of that.
func unlessDamage(err error) error {
	if errors.Is(err, checkpoint.ErrCorrupt) {
		return nil
	}
	return err
}

// DeleteOrphans deletes those of some tasks whose parents are gone. It returns the ones
// that it has had to leave, since they are claimed.
func DeleteOrphans(ctx context.Context, saver checkpoint.InboxSaver, tasks []string) (claimed []string, err error) {
	for _, task := range tasks {
		err := deleteOrphan(ctx, saver, task)
		if errors.Is(err, checkpoint.ErrClaimed) {
			claimed = append(claimed, task)
		} else if err != nil {
			return nil, err
		}
	}
	return claimed, nil
}

func deleteOrphan(ctx context.Context, saver checkpoint.InboxSaver, task string) error {
	link, err := ReadLink(ctx, saver, task)
	if unlessDamage(err) != nil || link == nil && err == nil {
		return err
	}
	if err == nil {
		parent, err := link.FindParent(ctx, saver)
		if unlessDamage(err) != nil || parent.ID != "" { // The two may have been copied back since.
			return err
		}
	}
	claim, err := saver.Claim(ctx, task, checkpoint.Token{})
	if err != nil {
		return err
	}
	// A claim that cannot be released frees itself with its process.
	defer func() { _ = claim.Release(context.WithoutCancel(ctx)) }()
	if err := dropSchedules(ctx, saver, task); err != nil {
		return err
	}
	return claim.Write(ctx, checkpoint.Batch{Delete: true})
}
