package threads

import (
	"context"
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A listCounter counts the listings of the whole inbox of the thread "parent".
type listCounter struct {
	checkpoint.Memory
	listings int
}

func (c *listCounter) Messages(ctx context.Context, thread, to string) iter.Seq2[checkpoint.Message, error] {
	if thread == "parent" && to == "" {
		c.listings++
	}
	return c.Memory.Messages(ctx, thread, to)
}

func (c *listCounter) store(t *testing.T, thread string, a checkpoint.Amendment) {
	t.Helper()
	err := c.Amend(t.Context(), thread, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) { return a, nil })
	if err != nil {
		t.Fatal(err)
	}
}

func posting(messages ...checkpoint.Message) checkpoint.Amendment {
	return checkpoint.Amendment{Batch: checkpoint.Batch{Post: messages}}
}

// newFamily stores the finished threads "parent" and "task".
func newFamily(t *testing.T) *listCounter {
	db := new(listCounter)
	created := inbox.Now()
	link := inbox.Link{Parent: "parent", Created: created}
	for thread, m := range map[string]checkpoint.Message{"parent": {Key: inbox.TaskKey("task")}, "task": link.Message()} {
		db.store(t, thread, checkpoint.Amendment{Batch: checkpoint.Batch{Status: checkpoint.Done, Time: created, Post: []checkpoint.Message{m}}})
	}
	return db
}

func TestAFamilyIsDeletedOnlyIfNothingIsYetToHappen(t *testing.T) {
	due := func(key string) checkpoint.Amendment {
		return posting(checkpoint.Message{Key: key, Due: inbox.Now().Add(time.Hour)})
	}
	for name, c := range map[string]struct {
		thread string
		change checkpoint.Amendment
		needed bool
	}{
		"a timer for its age":   {"parent", due(inbox.RetireKey), false},
		"the end of a pause":    {"task", posting(inbox.PauseEnded()), false},
		"a failed task":         {"task", checkpoint.Amendment{Batch: checkpoint.Batch{Status: checkpoint.Failed}}, false},
		"a paused task":         {"task", checkpoint.Amendment{Batch: checkpoint.Batch{Status: checkpoint.Paused}}, true},
		"a task's run":          {"task", checkpoint.Amendment{Put: []checkpoint.Run{{ID: "r", Stage: checkpoint.Open}}}, true},
		"a task's outcome":      {"task", due(inbox.OutcomePrefix + "r"), true},
		"a task's notice":       {"task", due(inbox.NoticePrefix + "n"), true},
		"a notice":              {"parent", due(inbox.NoticePrefix + "n"), true},
		"a delayed run's timer": {"parent", due(inbox.TimerPrefix + "r"), true},
		"a schedule":            {"parent", posting(checkpoint.Message{Key: inbox.SchedulePrefix + "s"}), true},
		"an unread report":      {"parent", posting(checkpoint.Message{Key: inbox.ReportPrefix + "task/r", To: inbox.Steering}), true},
	} {
		t.Run(name, func(t *testing.T) {
			db := newFamily(t)
			db.store(t, c.thread, c.change)
			err := Ties{Saver: db}.DeleteUnneeded(t.Context(), "parent", nil)
			_, needed := errors.AsType[*NeededError](err)
			if needed != c.needed || !needed && err != nil {
				t.Fatalf("got %v", err)
			}
			for _, thread := range []string{"parent", "task"} {
				_, err := db.Thread(t.Context(), thread)
				if kept := err == nil; kept != c.needed {
					t.Errorf("reading %q gives %v", thread, err)
				}
			}
			if db.listings != 1 {
				t.Errorf("the parent's inbox was listed %d times", db.listings)
			}
		})
	}
}
