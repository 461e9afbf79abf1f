package sim

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A user acts on one of a crowd's threads. An act that is cut off is made again, in the
// next life if need be, before the one that follows.
type user struct {
	thread   string
	acts     []act // that are left
	finished atomic.Bool
}

type act struct {
	after time.Duration
	do    func(*life) error
}

// A letter is a message of a user, and what the model does about it.
type letter struct {
	id, thread string
	ifBusy     queue.Strategy
	delay      time.Duration
	errands    []errand

	// The book keeps the remaining fields.

	firstSent time.Time
	readBy    map[string]bool // the runs in which a model found it new
}

func (c *crowd) newUser(thread string) *user {
	u := &user{thread: thread}
	var sent []*letter
	for i := range c.between(3, 9) {
		a := act{after: c.within(pick(c.dice, time.Microsecond, longestWait, typicalRun, typicalRun, 30*time.Second))}
		switch n := c.IntN(22); {
		case i > 0 && n < 4:
			a.do = func(l *life) error { return l.attend(thread) }
		case i > 0 && n < 6:
			m := pick(c.dice, sent[len(sent)-1], pick(c.dice, sent...))
			rollBack := c.chance(40)
			a.do = func(l *life) error { return l.stop(m, rollBack) }
		case i > 0 && n < 8:
			a.do = func(l *life) error { return l.signalInVain(thread) }
		case i > 0 && n == 8:
			m := pick(c.dice, sent...)
			a.do = func(l *life) error { return l.sendAgain(m) }
		case i > 0 && n == 9:
			a.do = func(l *life) error { return l.deleteTasks(thread) }
		default:
			m := c.newLetter(fmt.Sprintf("%s.m%d", thread, i+1), thread)
			sent = append(sent, m)
			a.do = func(l *life) error { return l.send(m) }
		}
		u.acts = append(u.acts, a)
	}
	return u
}

func (c *crowd) newLetter(id, thread string) *letter {
	m := &letter{id: id, thread: thread, ifBusy: queue.Steer, readBy: map[string]bool{}}
	if c.chance(25) {
		m.ifBusy = queue.Enqueue
		m.delay = pick(c.dice, 0, c.within(typicalRun), c.within(2*time.Minute), farOff)
	}
	for range pick(c.dice, 0, 1, 1, 2, 3) {
		m.errands = append(m.errands, pick(c.dice, errands...))
	}
	c.book.letters = append(c.book.letters, m)
	c.ledger.note("%s: %s, delayed by %v, for %v", id, m.ifBusy, m.delay, m.errands)
	return m
}

func (u *user) act(l *life) {
	for len(u.acts) > 0 && l.nap(u.acts[0].after) {
		err := u.acts[0].do(l)
		switch {
		case l.dead():
		case isStorageFault(err):
			u.acts[0].after = time.Millisecond
		case err != nil:
			l.ledger.fail("the user of %s is refused: %v", u.thread, err)
			return
		default:
			u.acts = u.acts[1:]
		}
	}
	u.finished.Store(len(u.acts) == 0)
}

func (l *life) send(m *letter) error {
	l.book.sending(m)
	// A run that steers or is delayed drops no pause, but only work that was cancelled.
	options := graph.Options{Thread: m.thread, Abandon: m.ifBusy == queue.Steer || m.delay > 0, Events: graph.EventInterrupt}
	_, err := l.queue.Submit(context.Background(), queue.Request{
		Graph: "main", ID: m.id, Input: agent.Ask(m.id), Options: options, IfBusy: m.ifBusy, Delay: m.delay, KeepLaterPause: true,
	})
	return err
}

func (l *life) sendAgain(m *letter) error {
	if l.book.hasRolledBack(m.thread) {
		return nil // Its id may be free again.
	}
	l.ledger.count("steering: sent twice under an id")
	return l.send(m)
}

// signalInVain sends a signal that nothing waits for. It stays in the inbox, and
// after a step of the clock it is from the future.
func (l *life) signalInVain(thread string) error {
	return l.queue.Signal(context.Background(), thread, signalOf(signalNames[1]).Of("", "in vain"))
}

// stop cancels a letter's run, or rolls it back.
func (l *life) stop(m *letter, rollBack bool) error {
	run, err := l.queue.Run(context.Background(), m.thread, m.id)
	if err != nil || run.Status.Ended() {
		return ignore(err, checkpoint.ErrNotFound)
	}
	l.book.stopping(m, rollBack)
	stop := l.queue.Cancel
	if rollBack {
		stop = l.queue.Rollback
	}
	return ignore(stop(context.Background(), m.thread, m.id), checkpoint.ErrNotFound)
}

// attend approves what a thread asks about, and sends the signal that it waits for.
func (l *life) attend(thread string) error {
	ctx := context.Background()
	snap, err := graph.Archive{Saver: l.storage}.State(ctx, graph.Options{Thread: thread})
	if err != nil {
		return ignore(err, checkpoint.ErrNotFound)
	}
	if len((&view{waits: snap.Waits}).awaitedSignals()) > 0 {
		l.book.note("%s is signalled", thread)
		return l.queue.Signal(ctx, thread, signalOf(signalNames[0]).Of("", time.Now().Format(time.RFC3339Nano)))
	}
	var answers []graph.Answer
	for _, in := range snap.Interrupts {
		approval, _ := agent.ApprovalOf(in)
		l.book.approving(approval)
		answers = append(answers, approval.Approve())
	}
	if len(answers) == 0 {
		return nil
	}
	options := graph.Options{Thread: thread, Events: graph.EventInterrupt}
	_, err = l.queue.Submit(ctx, queue.Request{Graph: "main", ID: l.book.nextAnswerID(), Input: graph.Resume(answers...), Options: options})
	return ignore(err, graph.ErrAnswer, checkpoint.ErrNotFound) // It may have expired, been answered or been rolled back.
}

func ignore(err error, expected ...error) error {
	if isAny(err, expected...) {
		return nil
	}
	return err
}

// notify is a hook that takes its time, and often fails.
func (l *life) notify(ctx context.Context, n queue.Notice) error {
	name := fmt.Sprint("notice ", n.Run.Thread, time.Now().UnixNano())
	if err := l.wait(ctx, name); err != nil {
		return err
	}
	fails := !l.healed && newDice(l.seed, name).chance(30)
	l.book.noticed(n, fails)
	if fails {
		return errors.New("the hook fails")
	}
	return nil
}
