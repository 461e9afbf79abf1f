package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A book is the ledger of a crowd. This file has what it is told as a history goes on.
type book struct {
	*ledger

	// latest is the furthest that the clock came in any life that has ended.
	latest time.Time
	lives  []span

	letters    []*letter
	cancelled  map[string]bool // the threads on which a run has been cancelled
	rolledBack map[string]bool // those on which one has been rolled back
	answers    int

	approvals map[string][]string // by call, the ids of the interrupts that were approved
	paidCalls map[string]int

	notices map[string]*notice // by thread and run

	deletedTasks map[string]*outcome // by id, as they were when someone tried to delete them

	scheduleErrands []errand
}

// A span is the time of one life.
type span struct{ from, to time.Time }

// A notice is what the hook has been told of one run.
type notice struct {
	queue.Notice
	failed, given bool
}

func newBook(l *ledger) *book {
	return &book{
		ledger: l, cancelled: map[string]bool{}, rolledBack: map[string]bool{}, approvals: map[string][]string{},
		paidCalls: map[string]int{}, notices: map[string]*notice{}, deletedTasks: map[string]*outcome{},
	}
}

// note adds a line to the trace, with the time.
func (b *book) note(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stamp(format, args...)
}

// stamp is note for callers that hold the lock.
func (b *book) stamp(format string, args ...any) {
	b.tracef("%s %s", time.Now().UTC().Format("15:04:05.000000"), fmt.Sprintf(format, args...))
}

func (b *book) begin(downtime time.Duration) {
	b.note("a process starts, after %v", downtime)
	b.lives = append(b.lives, span{from: time.Now()})
}

func (b *book) end() {
	b.lives[len(b.lives)-1].to = time.Now()
	if time.Now().After(b.latest) {
		b.latest = time.Now()
	}
}

// hasCome reports whether the clock has ever shown the given time.
func (b *book) hasCome(t time.Time) bool { return !t.After(time.Now()) || !t.After(b.latest) }

// sending records that a letter is about to be submitted.
func (b *book) sending(m *letter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stamp("%s is sent", m.id)
	if m.firstSent.IsZero() || time.Now().Before(m.firstSent) {
		m.firstSent = time.Now().Truncate(time.Microsecond)
	}
}

func (b *book) stopping(m *letter, rollBack bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stamp("%s is cancelled, and rolled back: %t", m.id, rollBack)
	b.cancelled[m.thread] = true
	b.rolledBack[m.thread] = b.rolledBack[m.thread] || rollBack
}

func (b *book) deleting(task *outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stamp("task %s is deleted, unless it is at work", task.ID)
	b.deletedTasks[task.ID] = task
}

func (b *book) hasRolledBack(thread string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rolledBack[thread]
}

func (b *book) letter(id string) *letter {
	i := slices.IndexFunc(b.letters, func(m *letter) bool { return m.id == id })
	if i < 0 {
		return nil
	}
	return b.letters[i]
}

// read records that a model finds a new message in the given run, and returns its errands.
func (b *book) read(thread, text, run string, afterResults bool) []errand {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stamp("%s reads %.60q in run %s", thread, text, run)
	if text == scheduledText {
		return b.scheduleErrands
	}
	if strings.Contains(text, reportMark) {
		return nil
	}
	m := b.letter(text)
	switch {
	case m == nil || m.thread != thread:
		b.violate("%s reads %q, which no one has sent it", thread, text)
		return nil
	case m.delay > 0 && !b.hasCome(m.firstSent.Add(m.delay).Truncate(time.Microsecond)):
		b.violate("%s is read before its delay is over", m.id)
	case m.ifBusy == queue.Steer && afterResults:
		b.counts["steering: read after the results of calls"]++
	}
	m.readBy[run] = true
	return m.errands
}

// checkResultsFollowCalls checks that nothing stands between a call and its result.
func (b *book) checkResultsFollowCalls(thread string, conversation []model.Message) {
	var reply model.Message
	for _, m := range conversation {
		if m.Role != model.RoleTool {
			reply = m
		} else if !slices.ContainsFunc(reply.Calls(), func(c model.Call) bool { return c.ID == m.CallID }) {
			b.fail("in %s, the result of %s comes after %q", thread, m.CallID, reply.Text())
		}
	}
}

// approving records that an approval is about to be given.
func (b *book) approving(a agent.Approval) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stamp("%s is approved", a.CallID)
	if !slices.Contains(b.approvals[a.CallID], a.ID) {
		b.approvals[a.CallID] = append(b.approvals[a.CallID], a.ID)
	}
}

const answerPrefix = "answer"

func (b *book) nextAnswerID() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answers++
	return fmt.Sprint(answerPrefix, b.answers)
}

// paid checks that each payment has an approval of its own. No letter may stand in for one.
func (b *book) paid(call string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stamp("%s pays", call)
	b.paidCalls[call]++
	if b.paidCalls[call] > len(b.approvals[call]) {
		b.violate("%s pays %d times, on %d approvals", call, b.paidCalls[call], len(b.approvals[call]))
	}
}

// noticed checks a call of the hook.
func (b *book) noticed(n queue.Notice, fails bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := n.Run.Thread + "/" + n.Run.ID
	b.stamp("the hook hears that %s is %s, and fails: %t", key, n.Run.Status, fails)
	asks := len(n.Interrupts) > 0
	if !n.Run.Status.Ended() {
		b.counts["notice: of a question beside an outage"]++
		if !asks || n.Run.Waiting == nil || n.Run.Waiting.Reason != queue.ForOutage {
			b.violate("the notice that %s is %s has %d interrupts, and the wait %+v", key, n.Run.Status, len(n.Interrupts), n.Run.Waiting)
		}
		return
	}
	known := b.notices[key]
	switch {
	case known == nil:
		known = &notice{Notice: n}
		b.notices[key] = known
	case known.ID != n.ID || known.Run.Status != n.Run.Status:
		b.violate("run %s has two notices, that it is %s and %s", key, known.Run.Status, n.Run.Status)
	case known.given:
		b.counts["notice: given again, after a fault"]++
	case known.failed:
		b.counts["notice: given again, after the hook failed"]++
	}
	// A run that has failed or was cancelled may leave questions too.
	if n.Run.Status == queue.Paused && !asks || n.Run.Status == queue.Done && asks {
		b.violate("the notice that %s is %s has %d interrupts", key, n.Run.Status, len(n.Interrupts))
	}
	known.failed = known.failed || fails
	known.given = known.given || !fails
}
