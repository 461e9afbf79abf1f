package inbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
)

// These are the keys of a background task's metadata that name the thread which started
// it and its subagent. They are for people, and nothing depends on them.
const (
	ParentMetadata   = "parent_thread_id"
	SubAgentMetadata = "subagent"
)

// ReportPrefix begins the key of the steering that holds a task's report.
const ReportPrefix = "report/"

// OutcomePrefix begins the key of a task's end that is on its way to the parent.
const OutcomePrefix = "outcome/"

// EndedByEdit returns the outcome of a task whose pause an edit has ended. No run has ended
// with it, so it has no data, and its key has an id of its own in place of a run's.
func EndedByEdit() checkpoint.Message {
	return checkpoint.Message{Key: OutcomePrefix + id.New(), Sent: Now(), Due: Now()}
}

// PoolKey is the key of the message with what a thread's tasks have spent. Its JSON has
// the budget that they share under "budget", once that is known.
const PoolKey = "usage"

// LinkKey is the key of the message that makes a thread a background task.
const LinkKey = "parent"

// A Link is the data of that message.
type Link struct {
	// Parent is the thread that started the task. Created tells it from a later
	// thread with the same id.
	Parent  string    `json:"parent"`
	Created time.Time `json:"created"`

	// Graph is the queue's name for the parent's graph.
	Graph    string `json:"graph"`
	SubAgent string `json:"subagent"`

	// Brief is the task's first message, for a branch of the parent that lacks its start.
	Brief *model.Message `json:"brief,omitempty"`

	// Settings is the graph.Run of the parent's run that last gave the task input.
	Settings json.RawMessage `json:"settings"`

	// Cancelled is set if the parent has cancelled the task since then.
	Cancelled bool `json:"cancelled,omitempty"`
}

// TaskGraph returns the name under which a queue runs a graph's background subagent.
func TaskGraph(parent, subagent string) string { return parent + "/" + subagent }

// TaskGraph returns the queue's name for the task's graph.
func (l *Link) TaskGraph() string { return TaskGraph(l.Graph, l.SubAgent) }

// Message returns the message that holds the link.
func (l *Link) Message() checkpoint.Message {
	data, _ := json.Marshal(l) // The settings have just been encoded or decoded.
	return checkpoint.Message{Key: LinkKey, Data: data}
}

// IsParent reports whether head is that of the task's parent.
func (l *Link) IsParent(head checkpoint.Thread) bool {
	return head.ID == l.Parent && head.Created.Equal(l.Created)
}

// FindParent returns the head of the task's parent, or the zero head if that has been deleted.
func (l *Link) FindParent(ctx context.Context, saver checkpoint.Saver) (checkpoint.Thread, error) {
	head, err := saver.Thread(ctx, l.Parent)
	if errors.Is(err, checkpoint.ErrNotFound) || err == nil && !l.IsParent(head) {
		return checkpoint.Thread{}, nil
	}
	return head, err
}

// Parent is [Link.FindParent] for any thread. One that is no task has none.
func Parent(ctx context.Context, saver checkpoint.InboxSaver, thread string) (checkpoint.Thread, error) {
	link, err := ReadLink(ctx, saver, thread)
	if err != nil || link == nil {
		return checkpoint.Thread{}, err
	}
	return link.FindParent(ctx, saver)
}

// ReadLink returns a thread's link, or nil if the thread is no background task.
func ReadLink(ctx context.Context, saver checkpoint.InboxSaver, thread string) (*Link, error) {
	m, err := saver.Message(ctx, thread, LinkKey)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	link, err := Decode[Link](m)
	return &link, err
}

// Decode returns the JSON data of a message, or the zero T if it has none.
func Decode[T any](m checkpoint.Message) (v T, err error) {
	if len(m.Data) == 0 {
		return v, nil
	}
	if err := json.Unmarshal(m.Data, &v); err != nil {
		return v, fmt.Errorf("%w: thread %q: message %q: %w", checkpoint.ErrCorrupt, m.Thread, m.Key, err)
	}
	return v, nil
}

// TaskKey returns the key of the message that a thread has for each task that it has started.
func TaskKey(task string) string { return "task/" + task }

// Tasks returns the ids of the background tasks that a thread has started.
func Tasks(ctx context.Context, saver checkpoint.Saver, thread string) ([]string, error) {
	inboxes, ok := saver.(checkpoint.InboxSaver)
	if !ok {
		return nil, nil
	}
	c, err := Read(ctx, inboxes, thread)
	if err != nil {
		return nil, err
	}
	return c.Tasks, nil
}

// HasDue reports whether a thread has a message that a queue is about to act on. A notice
// does not count, since it gives the thread no work. Nor does [PauseEnded], which a queue
// may not see until its next sweep.
func HasDue(ctx context.Context, saver checkpoint.Saver, thread string) (bool, error) {
	inboxes, ok := saver.(checkpoint.InboxSaver)
	if !ok {
		return false, nil
	}
	soon := Now().Add(time.Second)
	for m, err := range inboxes.Messages(ctx, thread, "") {
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return false, err
		}
		pauseEnded := m.Key == WakeKey && len(m.Data) == 0
		if !m.Due.IsZero() && m.Due.Before(soon) && !strings.HasPrefix(m.Key, NoticePrefix) && !pauseEnded {
			return true, nil
		}
	}
	return false, nil
}

// NoticePrefix begins the key of a notice's message. The notice's id follows.
const NoticePrefix = "notice/"
