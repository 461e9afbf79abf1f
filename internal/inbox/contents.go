package inbox

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Contents is what one listing of a thread's inbox tells of the thread.
type Contents struct {
	Thread string

	// Tasks has the ids of the background tasks that it has started. Some may have been deleted.
	Tasks []string

	// Pending is set if a message is yet to be acted on, or is damaged and so may be.
	Pending bool

	isTask    bool
	scheduled bool
	outcomes  []string             // outcomes has the ids of the runs whose reports are on their way.
	deletions []checkpoint.Message // deletions are those of earlier threads with the same id.
}

// Read lists a thread's inbox.
func Read(ctx context.Context, saver checkpoint.InboxSaver, thread string) (*Contents, error) {
	c := &Contents{Thread: thread}
	for m, err := range saver.Messages(ctx, thread, "") {
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return nil, err
		}
		c.Pending = c.Pending || err != nil || isPending(m)
		switch {
		case m.Key == LinkKey:
			c.isTask = true
		case strings.HasPrefix(m.Key, TaskKey("")):
			c.Tasks = append(c.Tasks, strings.TrimPrefix(m.Key, TaskKey("")))
		case strings.HasPrefix(m.Key, SchedulePrefix):
			c.scheduled = true
		case strings.HasPrefix(m.Key, OutcomePrefix):
			c.outcomes = append(c.outcomes, strings.TrimPrefix(m.Key, OutcomePrefix))
		case strings.HasPrefix(m.Key, DeletionPrefix) && err == nil:
			c.deletions = append(c.deletions, m)
		}
	}
	return c, nil
}

// Deleted reports whether the deletion of a thread with this id has yet to be finished.
func (c *Contents) Deleted() bool { return len(c.deletions) > 0 }

// isPending reports whether a message stands for something that has yet to happen, though
// its thread may be done. Steering, a schedule's mark, a delayed run's timer and a notice all do.
func isPending(m checkpoint.Message) bool {
	onlyLooks := slices.Contains([]string{RetireKey, WakeKey, UnreadKey, WithdrawKey}, m.Key)
	due := !m.Due.IsZero() && !onlyLooks
	return due || m.To == Steering || strings.HasPrefix(m.Key, OutcomePrefix) || strings.HasPrefix(m.Key, SchedulePrefix)
}
