package queue

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A Notice says that a run has paused or ended, or that it waits out an outage
// with questions that can be answered meanwhile. See [Config.Notify].
type Notice struct {
	// ID is the same each time that this notice is given.
	ID string

	Run Run

	// Interrupts are those that waited as the run paused, failed or met an outage.
	// They may have been answered since.
	Interrupts []graph.Interrupt

	// If the run is that of a background task, Parent is the thread that started
	// the task, and SubAgent is who does it.
	Parent, SubAgent string
}

// noticePrefix begins the key of a notice's message. The notice's id follows.
const noticePrefix = inbox.NoticePrefix

func isNotice(key string) bool { return strings.HasPrefix(key, noticePrefix) }

// A storedNotice is the data of that message. It holds the run's record, since the
// run may be deleted before the notice is given.
type storedNotice struct {
	Run   string           `json:"run"`
	Stage checkpoint.Stage `json:"stage"`
	Entry json.RawMessage  `json:"entry"`
}

// noticeInterrupts has a notice given for a run that an outage has stopped at the given
// state, which may be nil, if that has questions that the last such notice did not.
func (e *entry) noticeInterrupts(snap *graph.Snapshot) {
	if snap == nil || len(snap.Interrupts) == 0 {
		return
	}
	digest := sha256.New()
	for _, in := range snap.Interrupts {
		digest.Write([]byte(in.ID))
	}
	e.Noticed = hex.EncodeToString(digest.Sum(nil)[:8])
	e.PartWay = partWay(snap)
}

// notice returns the message about a run as it now stands.
func (e *entry) notice() checkpoint.Message {
	record, _ := json.Marshal(e) // Submit has checked Data, and nothing else can fail.
	data, _ := json.Marshal(storedNotice{Run: e.stored.ID, Stage: e.stored.Stage, Entry: record})
	return checkpoint.Message{Key: noticePrefix + uuid.NewString(), Sent: e.Updated, Due: e.Updated, Data: data}
}

const (
	// maxNotifying is how many calls of the hook a queue makes at once.
	maxNotifying = 64

	// A call has notifyTimeout. If its process dies, the notice is due again after noticeLease.
	notifyTimeout = 30 * time.Second
	noticeLease   = 2 * notifyTimeout
)

// fireNotice postpones a notice that is due, and has the hook called in the background.
func (q *Queue) fireNotice(ctx context.Context, due checkpoint.Message) error {
	select {
	case q.notifying <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	var leased *checkpoint.Message
	err := q.amendInbox(ctx, due.Thread, []string{due.Key}, func(l *line, in checkpoint.Inbox) error {
		leased = nil
		m, found := in.Found[due.Key]
		if found && !m.Due.After(l.now) {
			m.Due = l.now.Add(noticeLease)
			inbox.Post(&l.batch, m)
			leased = &m
		}
		return nil
	})
	if err != nil || leased == nil {
		<-q.notifying
		return err
	}
	q.work.Go(func() { // The clock is counted as work too, so Shutdown cannot have missed this.
		defer func() { <-q.notifying }()
		q.giveNotice(*leased)
	})
	return nil
}

// giveNotice calls the hook, and then drops the message or sets the time of the next try.
func (q *Queue) giveNotice(m checkpoint.Message) {
	failure := guard(func() error { return q.notify(m) })
	if failure != nil {
		q.log(slog.LevelWarn, "a notice could not be given, and will be tried again", "thread", m.Thread, "error", failure)
	}
	// If this fails, the notice is given again when its lease ends.
	_ = guard(func() error {
		return q.amendInbox(q.life, m.Thread, []string{m.Key}, func(l *line, in checkpoint.Inbox) error {
			_, found := in.Found[m.Key]
			if found && failure != nil {
				l.postpone(m, time.Second)
			} else if found {
				inbox.Drop(&l.batch, m.Key)
			}
			return nil
		})
	})
}

func (q *Queue) notify(m checkpoint.Message) error {
	ctx, cancel := context.WithTimeout(q.life, notifyTimeout)
	defer cancel()
	e, err := noticedEntry(m)
	if err != nil {
		return err
	}
	n := Notice{ID: strings.TrimPrefix(m.Key, noticePrefix), Run: e.asStored()}
	if e.Outcome != Done && e.Checkpoint != 0 {
		n.Interrupts, err = q.archive().Interrupts(ctx, m.Thread, max(e.Checkpoint, e.PartWay))
	}
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) && !damaged(err) {
		return err
	}
	if !n.Run.Status.Ended() && len(n.Interrupts) == 0 {
		return nil // Its questions have been rolled back since, so there is nothing to tell.
	}
	if e.Task {
		link, err := inbox.ReadLink(ctx, q.inbox, m.Thread)
		if err != nil && !damaged(err) {
			return err
		}
		if link != nil {
			n.Parent = link.Parent
			n.SubAgent = link.SubAgent
		}
	}
	return q.config.Notify(ctx, n)
}

// noticedEntry is the inverse of [entry.notice].
func noticedEntry(m checkpoint.Message) (*entry, error) {
	var stored storedNotice
	if err := json.Unmarshal(m.Data, &stored); err != nil {
		return nil, fmt.Errorf("%w: a notice: %w", checkpoint.ErrCorrupt, err)
	}
	return decodeEntry(checkpoint.Run{Thread: m.Thread, ID: stored.Run, Stage: stored.Stage, Data: stored.Entry})
}

// owesNotice reports whether a thread has a notice that has yet to be given.
func (q *Queue) owesNotice(ctx context.Context, thread string) (bool, error) {
	if q.config.Notify == nil {
		return false, nil
	}
	for m, err := range q.inbox.Messages(ctx, thread, "") {
		if err != nil && !damaged(err) {
			return false, err
		}
		if isNotice(m.Key) {
			return true, nil
		}
	}
	return false, nil
}
