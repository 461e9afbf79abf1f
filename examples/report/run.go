package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A database holds one run at a time.
var thread = graph.Options{Thread: "report", Events: graph.EventUpdate | graph.EventProgress}

func (c command) run(ctx context.Context) (err error) {
	var j job
	if c.action == "" {
		j, err = c.newJob()
		if err != nil {
			return err
		}
	} else if _, err := os.Stat(c.db); errors.Is(err, fs.ErrNotExist) {
		return c.nothingWaits()
	}

	db, err := bolt.Open(c.db)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	// An archive needs no graph, which cannot be built until the model is known.
	archive := graph.Archive{Saver: db}
	snap, err := archive.State(ctx, thread)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	unfinished := err == nil && snap.Status != checkpoint.Done

	switch {
	case c.action == "" && unfinished:
		return fmt.Errorf("the run on %s is not finished. Settle it first, or start this one with another -db.\n\n%s", input.Get(snap).Name, c.choices(snap))
	case c.action == "":
		if err := archive.Delete(ctx, thread.Thread); err != nil {
			return err
		}
		return c.drive(ctx, db, j, agent.Ask("Report on the table in "+j.Name+".").With(input.Of(j)))
	case !unfinished:
		return c.nothingWaits()
	case c.action == "discard":
		if err := archive.Delete(ctx, thread.Thread); err != nil {
			return err
		}
		say(os.Stdout, "Discarded the run on %s.", input.Get(snap).Name)
		return nil
	}
	answers, err := c.answers(snap)
	if err != nil {
		return err
	}
	c.inDoubt = slices.ContainsFunc(agent.Approvals(snap), func(a agent.Approval) bool { return a.InDoubt })
	return c.drive(ctx, db, input.Get(snap), graph.Resume(answers...))
}

// answers turns the command into answers to what the run has asked. Only the
// first approval is ever shown, so only that one is decided.
func (c command) answers(snap *graph.Snapshot) ([]graph.Answer, error) {
	waiting := agent.Approvals(snap)
	switch {
	case c.action == "continue":
		return nil, nil
	case len(waiting) == 0:
		return nil, fmt.Errorf("nothing waits for approval, but a run was cut short.\n\n%s", c.choices(snap))
	case c.action == "reject":
		return []graph.Answer{waiting[0].Reject("")}, nil
	}
	// An approval is good for one attempt, so do not spend it on one that must fail.
	if err := checkTarget(input.Get(snap).Out); err != nil {
		return nil, fmt.Errorf("%w, then approve again", err)
	}
	return []graph.Answer{waiting[0].Approve()}, nil
}

// drive runs the team until it ends or pauses, and says how things stand.
func (c command) drive(ctx context.Context, db checkpoint.Saver, j job, in graph.Input) error {
	m, err := chooseModel(j.Model)
	if err != nil {
		return err
	}
	team, err := newTeam(m, db)
	if err != nil {
		return err
	}
	showModel(j.Model)

	var snap *graph.Snapshot
	for event, err := range team.Stream(ctx, in, thread) {
		if err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx) // The cause names the signal.
			}
			return fmt.Errorf("the run stopped: %w\n\n%s", err, c.choices(event.State))
		}
		showEvent(event)
		snap = event.State // The last event has the outcome.
	}

	if waiting := agent.Approvals(snap); len(waiting) > 0 {
		return showApproval(waiting[0], j.Out, c.choices(snap))
	}
	switch {
	case published.Get(snap):
		say(os.Stdout, "\nDone. The report is in %s.", shortPath(j.Out))
	case c.action == "reject" && c.inDoubt:
		say(os.Stdout, "Rejected. The attempt that was cut short may have written %s, so look there.", shortPath(j.Out))
	case c.action == "reject":
		say(os.Stdout, "Rejected. Nothing was published.")
	default:
		return fmt.Errorf("the run ended without publishing. The coordinator said: %s", visible(agent.Answer(snap)))
	}
	return nil
}

func (c command) nothingWaits() error {
	return fmt.Errorf("there is nothing to %s: no run waits in %s. Start one with:\n\n  %s", c.action, visible(c.db), c.line(""))
}
