package sim

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A crowd is the second simulation: several threads of one agent under a queue, whose
// users never wait for it to come to rest. Each life of its process has a bubble of its
// own, and so can begin earlier than the one before ended.
type crowd struct {
	*world
	dice
	users    []*user
	schedule *queue.Schedule // is nil if there is none
	book     *book

	clock time.Time // when the last life ended
}

// A life is one process of a crowd.
type life struct {
	*process
	book   *book
	queue  *queue.Queue
	began  time.Time
	healed bool

	// opened is closed once queue is set, which may be after its first runs have begun.
	opened chan struct{}
}

const (
	// maxStepBack is how far the clock can step back between two lives.
	maxStepBack = 3 * time.Minute

	// farOff is the delay of a run that everything else must end before.
	farOff = 24 * time.Hour
)

func newCrowd(seed uint64, l *ledger) *crowd {
	w := &world{seed: seed, storage: new(checkpoint.Memory), ledger: l}
	c := &crowd{world: w, dice: newDice(seed, "crowd"), book: newBook(l)}
	c.clock = time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC).Add(c.within(time.Minute))
	for i := range c.between(2, 3) {
		c.users = append(c.users, c.newUser(fmt.Sprint("t", i+1)))
	}
	if c.chance(40) {
		c.schedule = c.newSchedule()
	}
	return c
}

// play plays a history: some lives with faults, one without in which all must end but
// the runs that are far off, and one for those.
func (c *crowd) play(t *testing.T) {
	for range c.between(2, 6) {
		c.live(t, c.downtime(), false, c.suffer)
	}
	c.live(t, c.downtime(), true, func(l *life) { c.heal(l, farOff/2) })
	c.live(t, farOff+time.Hour, true, func(l *life) {
		c.heal(l, 2*farOff)
		c.audit(l)
	})
}

// downtime returns how far the clock moves between two lives.
func (c *crowd) downtime() time.Duration {
	switch c.IntN(5) {
	case 0, 1:
		c.ledger.count("clock: steps back")
		return -c.within(pick(c.dice, typicalRun, time.Second, maxStepBack, maxStepBack))
	case 2:
		return c.within(5 * time.Minute)
	}
	return c.within(typicalRun)
}

// live runs one life, in which the users do what they have yet to do until body returns.
func (c *crowd) live(t *testing.T, downtime time.Duration, healed bool, body func(*life)) {
	if c.ledger.failed() {
		return
	}
	inBubble(t, c.ledger, func() {
		time.Sleep(time.Until(c.clock.Add(downtime)))
		c.move.Add(1)
		c.book.begin(downtime)
		l := c.start(healed)
		var users sync.WaitGroup
		for _, u := range c.users {
			users.Go(func() { u.act(l) })
		}
		users.Go(func() { c.setSchedule(l) })
		body(l)
		l.kill()
		users.Wait()
		l.shutDown(0)
		c.book.end()
		c.clock = time.Now()
	})
}

func (c *crowd) start(healed bool) *life {
	c.faults.arm()
	if !healed {
		c.faults.arm(c.chooseFaults()...)
	}
	l := &life{process: c.newProcess(code{}), book: c.book, began: time.Now(), healed: healed, opened: make(chan struct{})}
	l.graph = l.buildAssistant(slowSaver{l.saver})
	l.queue = must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"main": l.graph}, Notify: l.notify}))
	close(l.opened)
	return l
}

// chooseFaults returns those of one life. Most lives end in a kill.
func (c *crowd) chooseFaults() (armed []*fault) {
	passes := func() int { return c.IntN(pick(c.dice, 10, 30, 80)) }
	if c.chance(85) {
		armed = append(armed, &fault{pick(c.dice, killBefore, killAfter), pick(c.dice, atWrite, atWrite, atInboxWrite), passes(), 1})
	}
	for range c.IntN(4) {
		strikes := pick(c.dice, 1, 1, 2, 4)
		armed = append(armed, pick(c.dice,
			&fault{pick(c.dice, unavailable, lostReply, lostReply, full), pick(c.dice, atWrite, atInboxWrite), passes(), strikes},
			&fault{unavailable, pick(c.dice, atRead, atInboxRead, atIndex), passes(), strikes},
			&fault{outage, atCall, passes() / 4, strikes},
		))
	}
	// Many failures reach the short gaps between the commits of a firing or a report.
	for range pick(c.dice, 0, 0, 20) {
		armed = append(armed, &fault{pick(c.dice, unavailable, lostReply), atInboxWrite, c.IntN(60), 1})
	}
	return armed
}

// suffer lets a life go on until it is killed, or else shuts it down.
func (c *crowd) suffer(l *life) {
	if l.nap(c.within(pick(c.dice, 10*typicalRun, time.Minute, 3*time.Minute))) {
		c.book.note("the process shuts down")
		l.shutDown(c.within(typicalRun))
	}
}

func (l *life) shutDown(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = l.queue.Shutdown(ctx) // Runs stay queued either way.
}

// nap waits, and reports whether the process is still alive.
func (l *life) nap(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-l.life.Done():
	}
	return !l.dead()
}

// heal gives every thread what it waits for, until nothing is left to happen within
// the given time.
func (c *crowd) heal(l *life, horizon time.Duration) {
	deadline := time.Now().Add(patience)
	for nap := 50 * time.Millisecond; !c.ledger.failed(); nap = min(2*nap, 20*time.Second) {
		time.Sleep(nap)
		left := c.unfinished(l, horizon)
		if left == "" {
			return
		}
		if time.Now().After(deadline) {
			c.ledger.fail("something is stuck: %s", left)
		}
		for _, head := range c.threads() {
			if head.Status == checkpoint.Paused {
				c.attend(l, head.ID)
			}
		}
	}
}

func (c *crowd) attend(l *life, thread string) {
	if err := l.attend(thread); err != nil {
		c.ledger.fail("%s cannot be given what it waits for: %v", thread, err)
	}
}

func (c *crowd) threads() (heads []checkpoint.Thread) {
	for head, err := range c.storage.Threads(context.Background(), checkpoint.Query{}) {
		heads = append(heads, must(head, err))
	}
	return heads
}

// unfinished names something that has yet to happen within the given time, or returns "".
func (c *crowd) unfinished(l *life, horizon time.Duration) string {
	ctx := context.Background()
	for _, u := range c.users {
		if !u.finished.Load() {
			return "the user of " + u.thread + " cannot finish"
		}
	}
	for run, err := range l.queue.Runs(ctx, queue.Query{Open: true}) {
		w := must(run, err).Waiting
		if w == nil || w.Reason != queue.ForStart || time.Until(w.Until) < horizon {
			return fmt.Sprintf("run %s of %s is %s, and waits for %+v", run.ID, run.Thread, run.Status, w)
		}
	}
	for m, err := range c.storage.Due(ctx) {
		if time.Until(must(m, err).Due) < horizon {
			return fmt.Sprintf("message %s of %q is due in %v", m.Key, m.Thread, time.Until(m.Due))
		}
	}
	for _, head := range c.threads() {
		if head.Status == checkpoint.Paused || head.Status == checkpoint.Running {
			return fmt.Sprintf("thread %s is %s", head.ID, head.Status)
		}
	}
	return ""
}

// A slowSaver takes time over whatever is done without a claim, so that a run can go on
// between any two steps of a sender or a clock.
type slowSaver struct{ *saver }

func (s slowSaver) takeTime(name string) {
	d := newDice(s.process.seed, fmt.Sprint(name, time.Now().UnixNano()))
	time.Sleep(d.within(pick(d, time.Microsecond, longestWait)))
}

func (s slowSaver) Amend(ctx context.Context, thread string, held checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if held == nil {
		s.takeTime("amend " + thread)
	}
	return s.saver.Amend(ctx, thread, held, plan)
}

func (s slowSaver) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	s.takeTime("amend the inbox of " + thread)
	return s.saver.AmendInbox(ctx, thread, keys, plan)
}
