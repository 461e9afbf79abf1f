package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/internal/text"
)

// An Answer is given to [Resume].
type Answer struct {
	ID    string // ID is the interrupt's.
	Value json.RawMessage
	err   error
}

// CheckAnswers returns the [ErrAnswer] that [Resume] would give at this
// snapshot, if any.
func (s *Snapshot) CheckAnswers(answers ...Answer) error {
	return checkAnswers(answers, slices.Values(s.Interrupts), time.Now())
}

// CheckAnswers returns the [ErrAnswer] that [Resume] would now give on a thread, if
// any. It takes no claim, and reads no state.
func (g *Graph) CheckAnswers(ctx context.Context, threadID string, answers ...Answer) error {
	thread, err := Archive{g.config.Checkpointer}.thread(threadID)
	if err != nil {
		return err
	}
	g.steps.Prime(thread)
	head, tasks, err := newestStep(ctx, thread)
	if err != nil {
		return inThread(threadID, err)
	}
	g.steps.Keep(thread, head, tasks)
	return checkAnswers(answers, questionsOf(tasks), time.Now())
}

// questionsOf yields each question that tasks wait for, with only what an answer is
// checked against.
func questionsOf(tasks []*record.Unfinished) iter.Seq[Interrupt] {
	return func(yield func(Interrupt) bool) {
		for _, task := range tasks {
			for q := range task.Questions() {
				if !yield(Interrupt{ID: q.ID, Schema: q.Schema, Deadline: q.Due()}) {
					return
				}
			}
		}
	}
}

// maxRefused is how many bad answers an error describes.
const maxRefused = 10

// checkAnswers checks answers, given at the time now, against the questions that wait.
func checkAnswers(answers []Answer, waiting iter.Seq[Interrupt], now time.Time) error {
	answered := make(map[string]bool, len(answers))
	for _, a := range answers {
		answered[a.ID] = false
	}
	questions := map[string]Interrupt{}
	for q := range waiting {
		if _, wanted := answered[q.ID]; wanted {
			questions[q.ID] = q
		}
	}
	var errs []error
	for _, a := range answers {
		q, ok := questions[a.ID]
		switch {
		case len(errs) == maxRefused:
			return errors.Join(append(errs, errors.New("the other answers were not checked"))...)
		case !ok:
			errs = append(errs, staleAnswer(a.ID, waiting))
		case answered[a.ID]:
			errs = append(errs, fmt.Errorf("%w: interrupt %s is answered twice", ErrAnswer, a.ID))
		case !q.Deadline.IsZero() && !now.Before(q.Deadline):
			errs = append(errs, fmt.Errorf("%w to interrupt %s: it %w at %s", ErrAnswer, a.ID, ErrExpired, q.Deadline.Format(time.RFC3339)))
		default:
			if err := a.check(q.Schema); err != nil {
				errs = append(errs, fmt.Errorf("%w to interrupt %s: %w", ErrAnswer, a.ID, err))
			}
		}
		answered[a.ID] = true
	}
	return errors.Join(errs...)
}

func staleAnswer(answerID string, waiting iter.Seq[Interrupt]) error {
	var ids []string
	for q := range waiting {
		ids = append(ids, q.ID)
	}
	if len(ids) == 0 {
		return fmt.Errorf("%w: no interrupt with id %.64q is waiting, nor any other: it may have been answered already or expired", ErrAnswer, answerID)
	}
	return fmt.Errorf("%w: no interrupt with id %.64q is waiting, though it may have been answered already or expired; those that wait are %s", ErrAnswer, answerID, text.Some(ids))
}

// check returns why the answer does not meet a schema, if it does not.
func (a Answer) check(rawSchema []byte) error {
	switch {
	case a.err != nil:
		return a.err
	case len(a.Value) > channel.MaxWrite:
		return fmt.Errorf("%w: an answer may be 64 MiB", ErrLimit)
	}
	s, err := schema.Compile(rawSchema)
	if err != nil {
		return err
	}
	return s.Validate(a.Value)
}

// expectUse notes that the call's tasks are to use checked answers, and returns
// those by the ids of their questions.
func (s *session) expectUse(tasks []*record.Unfinished, answers []Answer) map[string][]byte {
	values := map[string][]byte{}
	s.unused.ids = map[string]bool{}
	for _, a := range answers {
		values[a.ID] = a.Value
		s.unused.ids[a.ID] = true
	}
	// An earlier call may have been cut off after it stored its answers.
	for _, task := range tasks {
		for _, id := range task.LatestAnswers() {
			s.unused.ids[id] = true
		}
	}
	return values
}

// markUsed notes that a task has been given the answer to a question.
func (s *session) markUsed(question string) {
	s.unused.Lock()
	defer s.unused.Unlock()
	delete(s.unused.ids, question)
}

// withdrawAnswers takes back the answers that nothing has used, so that their
// questions wait again. It reports whether any now does.
func (s *session) withdrawAnswers(ctx context.Context) (bool, error) {
	if len(s.unused.ids) == 0 {
		return false, nil
	}
	if err := s.thread.Close(); err != nil {
		return false, err
	}
	if err := s.markStarted(ctx); err != nil {
		return false, err
	}
	_, tasks, err := newestStep(ctx, &s.thread.Thread)
	if err != nil {
		return false, err
	}
	withdrawn := editor.Withdraw(&s.thread, tasks, s.unused.ids)
	if withdrawn {
		// If a kill left the thread running, a resume would hide that the answers were not used.
		s.thread.SetStatus(checkpoint.Paused)
		s.thread.SetWake(wakeOf(s.graph.Name(), tasks, s.unused.ids))
	}
	return withdrawn, nil
}

// markStarted marks as used each answer on which an earlier call started an effect.
func (s *session) markStarted(ctx context.Context) error {
	decisions, err := Archive{Saver: s.thread.Saver}.Decisions(ctx, s.thread.ID)
	started := map[string]bool{}
	for _, d := range decisions {
		started[d.ID] = !d.Started.IsZero() // A later answer, after a rollback, replaces an earlier one.
	}
	maps.DeleteFunc(s.unused.ids, func(id string, _ bool) bool { return started[id] })
	return err
}
