package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file takes a chat's turns, and says how its thread stands between them.

// A standing is how a chat's thread stands.
type standing struct {
	snap *graph.Snapshot // snap is nil if the thread has yet to run.

	// tasks is set if background tasks have work to do, or wait for a person.
	tasks bool
}

func (s standing) unfinished() bool { return s.snap != nil && len(s.snap.Tasks) > 0 }

// look returns how the thread stands. A chat in a background task moves to its parent.
func (c *chat) look(ctx context.Context, s *store) (standing, error) {
	t, err := s.threads().Get(ctx, c.thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return standing{}, nil
	}
	if err != nil {
		return standing{}, err
	}
	c.exists = true
	family, err := s.threads().Family(ctx, t.Head.ID)
	if err != nil {
		return standing{}, err
	}
	c.thread = family.Parent.Head.ID
	snap, err := family.Parent.State(ctx, "")
	if err != nil {
		return standing{}, err
	}
	tasks, err := hasWorkLeft(ctx, s, family)
	return standing{snap, tasks}, err
}

// begin shows where the conversation was left, and asks what waits for the person.
func (c *chat) begin(ctx context.Context) error {
	s, err := c.openStore(toCreate)
	if err != nil {
		return err
	}
	now, err := c.look(ctx, s)
	s.close()
	if err != nil {
		return err
	}
	c.log.Printf("Thread %s, with %s", display.Line(c.thread), display.Line(c.agent.Config.Model.Info().String()))
	c.log.Note("Ctrl-C stops a turn, Ctrl-D leaves, and Alt-Enter starts a new line.")
	c.noteSchedules(c.agent)
	if now.snap == nil {
		return nil
	}
	c.recap(now.snap)
	asks := len(answerable(now.snap))+len(openQuestions(now.snap)) > 0
	if asks && now.snap.Status == checkpoint.Paused {
		c.turn(ctx, "")
		return nil
	}
	c.advise(now)
	return nil
}

// recap shows the last prompt, and its answer if it has one.
func (c *chat) recap(snap *graph.Snapshot) {
	for _, m := range slices.Backward(threads.Messages(snap)) {
		if m.Role == model.RoleUser {
			c.log.Block("> ", threads.Headline(m.Text()))
			break
		}
	}
	c.showAnswer(snap)
}

// showAnswer prints that of a finished run, unless it is on the screen already.
func (c *chat) showAnswer(snap *graph.Snapshot) {
	messages := threads.Messages(snap)
	if snap.Thread != c.thread || len(snap.Tasks) > 0 || len(messages) == 0 || messages[len(messages)-1].ID == c.shown {
		return
	}
	c.shown = messages[len(messages)-1].ID
	if answer := agent.Answer(snap); strings.TrimSpace(answer) != "" {
		c.out.Block("│ ", answer)
	}
}

const dropAdvice = "Press Enter to go on with it, or type a message, which drops what is unfinished."

// advise says what is left to do, if anything.
func (c *chat) advise(now standing) {
	c.warned = now.unfinished()
	switch {
	case now.unfinished():
		c.log.Note(display.Line(describeUnfinished(now.snap)))
		c.log.Note(dropAdvice)
	case now.tasks:
		c.log.Note("Background tasks are unfinished. They go on with your next message, or when you press Enter.")
	}
}

func describeUnfinished(snap *graph.Snapshot) string {
	pause := describePause(threads.PauseOf(snap))
	switch {
	case snap.Status == checkpoint.Paused && pause != "":
		return "The turn waits for " + pause + "."
	case snap.Status == checkpoint.Failed:
		return "The turn has failed."
	}
	return "The turn was stopped."
}

// turn gives the agent a message, or with "" goes on with what is unfinished. No failure
// of a turn ends the chat.
func (c *chat) turn(ctx context.Context, message string) {
	turn, stop := c.interruptible(ctx)
	err := c.run(turn, message)
	stopped := turn.Err() != nil
	stop()
	switch {
	case stopped:
		c.log.Printf("") // The terminal may have echoed ^C.
	case errors.Is(err, graph.ErrBudget):
		c.printError(fmt.Errorf("%w\nTo go further, raise the budget in %s and start the chat again", err, c.file))
	case err != nil:
		c.printError(err)
	}

	s, err := c.openStore(toRead)
	if err != nil {
		return // The next turn waits for the database, or says what is wrong.
	}
	now, err := c.look(ctx, s)
	s.close()
	if err != nil {
		return
	}
	if now.unfinished() {
		// A message that was typed during the turn would drop its work before the advice is read.
		c.prompter.HoldBack(ctx)
	}
	c.advise(now)
}

var errNotSent = errors.New("the thread has been given other work meanwhile, so your message was not sent: the up arrow brings it back")

func (c *chat) run(ctx context.Context, message string) error {
	s, err := c.awaitStore(ctx)
	if err != nil {
		return err
	}
	r := runner{app: c.app, agent: c.agent, store: s, thread: c.thread, later: map[string]bool{}, mutes: true, onAnswer: c.showAnswer}
	defer func() { r.store.close() }()
	now, err := c.look(ctx, s)
	if err != nil {
		return err
	}

	var next start
	switch {
	case message == "" && !now.unfinished() && !now.tasks:
		return nil
	case message == "":
		next, err = c.planResume(ctx, s, c.thread, nil)
	case now.unfinished() && !c.warned:
		err = errNotSent
	default:
		next = askFor(message, now.snap == nil)
		next.abandon = now.unfinished()
	}
	if err != nil {
		return err
	}
	if err := c.checkPending(c.agent, answerable(next.before)); err != nil {
		return err
	}
	snap, err := r.converse(ctx, next)
	if snap != nil {
		c.showAnswer(snap)
	}
	return err
}

// hasWorkLeft reports whether a family's background tasks, or their reports, need the command to go on.
func hasWorkLeft(ctx context.Context, s *store, family *threads.Family) (bool, error) {
	if len(family.Tasks) == 0 {
		return false, nil
	}
	paused := slices.ContainsFunc(family.Tasks, func(t *threads.Thread) bool { return t.Status == checkpoint.Paused })
	if paused || !family.Settled {
		return true, nil
	}
	// The command's own service sees no queued runs.
	for _, t := range append(slices.Clip(family.Tasks), family.Parent) {
		for _, err := range s.inboxSaver().Runs(ctx, checkpoint.RunQuery{Thread: t.Head.ID, Stage: checkpoint.Open}) {
			return err == nil, err
		}
	}
	return false, nil
}
