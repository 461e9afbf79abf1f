package checkpointtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

type (
	message      = checkpoint.Message
	inbox        = checkpoint.Inbox
	inboxPlanner = func(agenda, inbox) (amendment, error)
)

func (e *env) inboxSaver() checkpoint.InboxSaver {
	s, ok := e.saver.(checkpoint.InboxSaver)
	if !ok {
		e.Skip("the saver is not an InboxSaver")
	}
	return s
}

// later returns the time n seconds after epoch.
func later(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// letter returns a message with every field set but Thread.
func letter(key string) message {
	return message{Key: key, To: "task", Sent: epoch, Due: later(60), Data: []byte("#" + key)}
}

func posting(messages ...message) amendment { return amendment{Batch: batch{Post: messages}} }
func dropping(keys ...string) amendment     { return amendment{Batch: batch{Drop: keys}} }

// fixedInbox returns a plan that ignores what it is shown.
func fixedInbox(a amendment) inboxPlanner {
	return func(agenda, inbox) (amendment, error) { return a, nil }
}

func (e *env) amendInbox(thread string, amendments ...amendment) {
	e.Helper()
	for _, a := range amendments {
		e.must(e.inboxSaver().AmendInbox(e.ctx, thread, nil, fixedInbox(a)))
	}
}

func (e *env) inbox(thread string, keys ...string) (seen inbox) {
	e.Helper()
	e.must(e.inboxSaver().AmendInbox(e.ctx, thread, keys, func(_ agenda, in inbox) (amendment, error) {
		seen = in
		return amendment{}, nil
	}))
	return seen
}

func (e *env) message(thread, key string) message {
	e.Helper()
	m, err := e.inboxSaver().Message(e.ctx, thread, key)
	e.must(err)
	return m
}

func (e *env) collect(listing iter.Seq2[message, error]) (messages []message) {
	e.Helper()
	for m, err := range listing {
		e.must(err)
		messages = append(messages, m)
	}
	return messages
}

func (e *env) first(listing iter.Seq2[message, error]) message {
	e.Helper()
	for m, err := range listing {
		e.must(err)
		return m
	}
	e.Fatalf("no message is listed")
	return message{}
}

func (e *env) messages(thread, to string) []message {
	e.Helper()
	return e.collect(e.inboxSaver().Messages(e.ctx, thread, to))
}

func (e *env) due() []message {
	e.Helper()
	return e.collect(e.inboxSaver().Due(e.ctx))
}

// sameTime also requires got to be in UTC.
func sameTime(got, want time.Time) bool { return got.Equal(want) && got.Location() == time.UTC }

func (e *env) sameMessages(got, want []message) {
	e.Helper()
	show := func(m message) string {
		return fmt.Sprintf("{%.40q %.40q %.40q %v %v %.40q}", m.Thread, m.Key, m.To, m.Sent, m.Due, m.Data)
	}
	for i := range min(len(got), len(want)) {
		g, w := got[i], want[i]
		if g.Thread != w.Thread || g.Key != w.Key || g.To != w.To ||
			!sameTime(g.Sent, w.Sent) || !sameTime(g.Due, w.Due) || !bytes.Equal(g.Data, w.Data) {
			e.Fatalf("message %d: got %s, want %s", i, show(g), show(w))
		}
	}
	if len(got) != len(want) {
		e.Fatalf("got %d messages, want %d", len(got), len(want))
	}
}

func byKey(a, b message) int  { return cmp.Compare(a.Key, b.Key) }
func bySent(a, b message) int { return cmp.Or(a.Sent.Compare(b.Sent), byKey(a, b)) }

func byDue(a, b message) int {
	return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Thread, b.Thread), byKey(a, b))
}

// dueOf returns what Due yields of the messages.
func dueOf(messages []message) (due []message) {
	for _, m := range messages {
		if !m.Due.IsZero() {
			due = append(due, message{Thread: m.Thread, Key: m.Key, Due: m.Due})
		}
	}
	slices.SortFunc(due, byDue)
	return due
}

// wantInbox checks that every way of reading a thread's inbox finds just these
// messages, whose Thread it ignores.
func (e *env) wantInbox(thread string, messages ...message) {
	e.Helper()
	want := slices.SortedFunc(slices.Values(messages), byKey)
	addressed := map[string][]message{"task": nil}
	keys := []string{"absent"}
	var counted inbox
	for i := range want {
		want[i].Thread = thread
		m := want[i]
		keys = append(keys, m.Key)
		if m.To == "" {
			continue
		}
		addressed[m.To] = append(addressed[m.To], m)
		counted.Addressed++
		if m.Sent.After(counted.LastSent) {
			counted.LastSent = m.Sent
		}
	}

	e.sameMessages(e.messages(thread, ""), want)
	for to, some := range addressed {
		slices.SortFunc(some, bySent)
		e.sameMessages(e.messages(thread, to), some)
	}
	e.sameMessages(slices.DeleteFunc(e.due(), func(m message) bool { return m.Thread != thread }), dueOf(want))
	shown := e.inbox(thread, keys...)
	if shown.Addressed != counted.Addressed || !sameTime(shown.LastSent, counted.LastSent) {
		e.Fatalf("a plan saw %d addressed messages up to %v, want %d up to %v", shown.Addressed, shown.LastSent, counted.Addressed, counted.LastSent)
	}
	e.sameMessages(slices.SortedFunc(maps.Values(shown.Found), byKey), want)
	for _, m := range want {
		e.sameMessages([]message{shown.Found[m.Key], e.message(thread, m.Key)}, []message{m, m})
	}
	_, err := e.inboxSaver().Message(e.ctx, thread, "absent")
	e.wantErr("an absent message", err, checkpoint.ErrNotFound)
}

// testPost changes an inbox in each of the ways to store a batch.
func testPost(e *env) {
	s := e.inboxSaver()
	for thread, store := range map[string]func(thread string, b batch){
		"Write":      func(thread string, b batch) { e.write(thread, b) },
		"Amend":      func(thread string, b batch) { e.amend(thread, amendment{Batch: b}) },
		"AmendInbox": func(thread string, b batch) { e.amendInbox(thread, amendment{Batch: b}) },
	} {
		store(thread, batch{Drop: []string{"a"}})
		e.wantInbox(thread)

		a := letter("a")
		a.Thread = "ignored"
		bare := message{Key: "bare"}
		store(thread, batch{Post: []message{a, letter("b"), bare}})
		e.wantInbox(thread, a, letter("b"), bare)
		e.wantInbox("ignored")

		// A message that is replaced leaves no trace of its address or its times.
		for _, next := range []message{{Key: "a", To: "other", Sent: later(9), Due: later(1)}, {Key: "a"}, letter("a")} {
			store(thread, batch{Post: []message{{Key: "a", To: "brief", Due: epoch}, next}})
			e.wantInbox(thread, next, letter("b"), bare)
			e.sameMessages(e.messages(thread, "brief"), nil)
		}
		e.sameMessages(e.messages(thread, "other"), nil)

		store(thread, batch{Drop: []string{"a", "absent", "b", "a"}, Post: []message{letter("b")}})
		e.wantInbox(thread, letter("b"), bare)
		_, err := s.Message(e.ctx, thread, "a")
		e.wantErr("a dropped message", err, checkpoint.ErrNotFound)
		store(thread, batch{Drop: []string{"b", "bare"}})
		e.wantInbox(thread)
	}
}

func testInboxHead(e *env) {
	e.amendInbox("t", posting(letter("a"), letter("b")))
	e.write("t", batch{Drop: []string{"b"}})
	e.wantMissing("t")
	e.wantList(checkpoint.Query{})

	e.write("t", batch{Append: records("", 1), Status: checkpoint.Paused, Time: epoch})
	head := e.head("t")
	e.write("t", batch{Post: []message{letter("b"), letter("c")}})
	e.amendInbox("t", dropping("c"))
	e.wantHead(head)
	e.wantInbox("t", letter("a"), letter("b"))
}

func testInboxShown(e *env) {
	e.amendInbox("t", adding(checkpoint.Open, "a"), posting(
		message{Key: "late", To: "x", Sent: later(5)},
		message{Key: "early", To: "y", Sent: later(2)},
		message{Key: "no address", Sent: later(9)},
	))
	e.amendInbox("tt", posting(message{Key: "other", To: "x", Sent: later(20)}))
	e.claim("t", plain) // A claim does not keep AmendInbox out.
	var seen agenda
	var shown inbox
	e.must(e.inboxSaver().AmendInbox(e.ctx, "t", []string{"early", "other", "early"}, func(a agenda, in inbox) (amendment, error) {
		seen = a
		shown = in
		return dropping("late"), nil
	}))
	e.sameHead(seen.Head, e.head("t"))
	e.sameRuns(seen.Open, []run{e.run("t", "a")})
	if seen.CanRelease || len(shown.Found) != 1 || shown.Addressed != 2 || !shown.LastSent.Equal(later(5)) {
		e.Fatalf("a plan was shown %+v and %+v", seen, shown)
	}
	shown = e.inbox("t")
	if len(shown.Found) != 0 || shown.Addressed != 1 || !shown.LastSent.Equal(later(2)) {
		e.Fatalf("after the latest message was dropped, a plan was shown %+v", shown)
	}
}

func testInboxTimes(e *env) {
	zone := time.FixedZone("", 5*3600)
	var posted, want []message
	for i, t := range []time.Time{
		{},
		time.Unix(0, 0),
		time.Unix(0, 1999),
		epoch.Add(123456789).In(zone),
		time.Date(2300, 1, 1, 0, 0, 0, 1000, zone),
		time.Date(9999, 12, 31, 23, 59, 59, 999999999, time.UTC),
	} {
		m := message{Key: fmt.Sprint(9 - i), To: "task", Sent: t, Due: t}
		posted = append(posted, m)
		m.Sent = t.Truncate(time.Microsecond)
		m.Due = m.Sent
		want = append(want, m)
	}
	for i := range posted {
		e.amendInbox("t", posting(posted[i]))
		e.wantInbox("t", want[:i+1]...)
	}
}

// testInboxNames gives all messages the same times, so that only names order them.
func testInboxNames(e *env) {
	names := slices.Concat(oddNames, []string{"\x00schedules", "n", "n\x00", "n\x00\x00", "n\x00\x01", "n\x01", "nn"})
	slices.Sort(names)
	names = slices.Compact(names)
	rng := rand.New(rand.NewPCG(5, 6))
	long := make([]byte, 1024)
	for i := range long {
		long[i] = byte(rng.Uint32()) // A database cannot compress this to fit an index.
	}
	var messages, all []message
	for _, key := range append(slices.Clone(names), string(long)) {
		m := letter(key)
		m.To = key[:min(len(key), 256)]
		messages = append(messages, m)
	}
	for _, thread := range names {
		e.amendInbox(thread, posting(messages...))
		for _, m := range messages {
			m.Thread = thread
			all = append(all, m)
		}
	}
	e.sameMessages(e.due(), dueOf(all))
	for _, thread := range names {
		e.wantInbox(thread, messages...)
		e.amendInbox(thread, amendment{Batch: batch{Delete: true}})
	}
	e.sameMessages(e.due(), nil)
}

func testLargeMessage(e *env) {
	source := rand.NewChaCha8([32]byte{})
	for _, size := range []int{3 << 20, 40 << 10, 10, 1 << 20} {
		m := letter("a")
		m.Data = make([]byte, size)
		_, _ = source.Read(m.Data) // It never fails.
		e.amendInbox("t", posting(m, letter("b")))
		e.wantInbox("t", m, letter("b"))
	}
}

func testInboxDelete(e *env) {
	e.amendInbox("kept", posting(letter("a")))
	for _, exists := range []bool{false, true} {
		for _, remove := range []func(){
			func() { e.write("t", batch{Delete: true}) },
			func() { e.amendInbox("t", amendment{Batch: batch{Delete: true}}) },
		} {
			if exists {
				e.amend("t", parking("run"))
			}
			e.amendInbox("t", posting(letter("a"), message{Key: "bare"}))
			remove()
			e.wantInbox("t")
			e.wantRuns(runQuery{})
			e.wantBacklog(0)
		}
	}
	e.amendInbox("t", posting(letter("a")))
	e.write("t", batch{Delete: true, Post: []message{letter("b")}})
	e.wantInbox("t", letter("b"))
	e.wantMissing("t")
	e.wantInbox("kept", letter("a"))
}

func testInboxAtomic(e *env) {
	s := e.inboxSaver()
	e.amendInbox("t", posting(letter("a")), adding(checkpoint.Open, "run"))
	good := amendment{Batch: batch{Drop: []string{"a"}, Post: []message{letter("b")}}}

	bad := good
	bad.Put = adding(checkpoint.Open, "run").Put
	e.wantErr("adding a run again", s.AmendInbox(e.ctx, "t", nil, fixedInbox(bad)), checkpoint.ErrExists)
	bad = good
	bad.Batch.Delete = true
	bad.Batch.Append = records("", 2, 1)
	e.wantErr("a record out of order", e.claim("t", plain).Write(e.ctx, bad.Batch), checkpoint.ErrOutOfOrder)
	for _, want := range []error{errors.New("refused"), checkpoint.ErrNotFound} {
		got := s.AmendInbox(e.ctx, "t", nil, func(agenda, inbox) (amendment, error) { return good, want })
		if !errors.Is(got, want) || got.Error() != want.Error() {
			e.Fatalf("a plan failed with %q, and AmendInbox returned %v", want, got)
		}
	}
	func() {
		defer func() { _ = recover() }()
		_ = s.AmendInbox(e.ctx, "t", nil, func(agenda, inbox) (amendment, error) { panic("on purpose") })
	}()
	e.wantInbox("t", letter("a"))
}

func testInboxFencing(e *env) {
	s := e.inboxSaver()
	fenced := func(c checkpoint.Claim) {
		e.Helper()
		for _, a := range []amendment{posting(letter("late")), dropping("a")} {
			e.wantErr("Write with a lost claim", c.Write(e.ctx, a.Batch), checkpoint.ErrFenced)
			e.wantErr("Amend with a lost claim", s.Amend(e.ctx, "t", c, fixed(a)), checkpoint.ErrFenced)
		}
		e.wantInbox("t", letter("a"))
	}
	first := e.claim("t", plain)
	e.amendInbox("t", posting(letter("b")))
	e.must(first.Write(e.ctx, batch{Drop: []string{"b"}, Post: []message{letter("a")}}))
	second := e.claim("t", token(1, 1))
	fenced(first)
	e.must(second.Release(e.ctx))
	fenced(second)
}

// testConcurrentPosts has plans count in a message, and add one for each count, in
// inboxes that have no thread. No count may be lost, nor seen without its message.
func testConcurrentPosts(e *env) {
	const threads, writers, writes = 3, 4, 8
	s := e.inboxSaver()
	countOn := func(_ agenda, in inbox) (amendment, error) {
		n := len(in.Found["count"].Data)
		if n != in.Addressed {
			return amendment{}, fmt.Errorf("saw a count of %d with %d messages", n, in.Addressed)
		}
		return posting(message{Key: "count", Data: make([]byte, n+1)}, letter(fmt.Sprint(n))), nil
	}
	e.together(threads*writers, func(i int) (err error) {
		for n := 0; n < writes && err == nil; n++ {
			err = s.AmendInbox(e.ctx, fmt.Sprint(i%threads), []string{"count"}, countOn)
		}
		return err
	})
	want := []message{{Key: "count", Data: make([]byte, writers*writes)}}
	for n := range writers * writes {
		want = append(want, letter(fmt.Sprint(n)))
	}
	for i := range threads {
		e.wantInbox(fmt.Sprint(i), want...)
	}
}

// testInboxOrder has enough messages to span a saver's pages, and drops them from
// inside the loop, where a saver that held a lock would block.
func testInboxOrder(e *env) {
	s := e.inboxSaver()
	var all []message
	for _, thread := range []string{"t", "b"} {
		var messages []message
		for n := range 200 {
			messages = append(messages, message{Thread: thread, Key: fmt.Sprint(n * 37 % 201), To: "task", Sent: later(n % 3), Due: later(n % 4)})
		}
		e.amendInbox(thread, posting(messages...))
		all = append(all, messages...)
	}
	for _, c := range []struct {
		listing iter.Seq2[message, error]
		want    []message
	}{
		{s.Messages(e.ctx, "t", ""), slices.SortedFunc(slices.Values(all[:200]), byKey)},
		{s.Messages(e.ctx, "t", "task"), slices.SortedFunc(slices.Values(all[:200]), bySent)},
		{s.Due(e.ctx), dueOf(all)},
	} {
		// A sequence can be left early, and starts afresh each time.
		e.sameMessages([]message{e.first(c.listing)}, c.want[:1])
		var got []message
		for m, err := range c.listing {
			e.must(err)
			got = append(got, m)
			if len(got)%16 == 0 {
				e.amendInbox(m.Thread, dropping(m.Key))
			}
		}
		e.sameMessages(got, c.want)
		e.amendInbox("t", posting(all[:200]...))
	}
}

// postBulky posts messages whose data a saver cannot read without allocating it,
// and returns their size.
func (e *env) postBulky(thread, to string, n int) (size uint64) {
	var a amendment
	for i := range n {
		m := message{Key: fmt.Sprint("bulky", to, i), To: to, Due: later(100 + i), Data: make([]byte, 8<<10)}
		a.Batch.Post = append(a.Batch.Post, m)
		size += uint64(len(m.Data))
	}
	e.amendInbox(thread, a)
	return size
}

func testMessagesAreLazy(e *env) {
	size := e.postBulky("t", "task", 600)
	for _, to := range []string{"", "task"} {
		got := allocated(func() { e.first(e.inboxSaver().Messages(e.ctx, "t", to)) })
		if got > size/4 {
			e.Fatalf("reading the first message of %d bytes allocated %d", size, got)
		}
	}
}

// testInboxCost sees only this process. A server's plan needs a test of its own.
func testInboxCost(e *env) {
	cost := func() uint64 {
		return allocated(func() {
			e.messages("t", "task")
			e.inbox("t", "a")
			e.first(e.inboxSaver().Due(e.ctx))
		})
	}
	e.amendInbox("t", posting(letter("a")))
	alone := cost()
	size := e.postBulky("t", "other", 50)
	var many []message
	for i := range 3000 {
		many = append(many, message{Key: fmt.Sprint(i), Due: later(100 + i)})
	}
	e.amendInbox("t", posting(many...))
	among := cost()
	if among > alone+size/8 {
		e.Fatalf("finding one message allocated %d bytes alone, and %d among others", alone, among)
	}
}

func testInboxAliasing(e *env) {
	a := posting(letter("a"))
	a.Batch.Post[0].Sent = epoch.Add(1)
	e.amendInbox("t", a)
	if m := a.Batch.Post[0]; m.Thread != "" || m.Sent.Equal(epoch) {
		e.Fatalf("AmendInbox changed the message that it was given to %+v", m)
	}
	shown := e.inbox("t", "a")
	for _, m := range []message{a.Batch.Post[0], e.message("t", "a"), e.messages("t", "")[0], e.messages("t", "task")[0], shown.Found["a"]} {
		clear(m.Data[:cap(m.Data)])
	}
	clear(shown.Found)
	e.wantInbox("t", letter("a"))

	kept := e.inbox("t", "a")
	for range 3 {
		e.amendInbox("t", posting(message{Key: "a", Data: make([]byte, 1000)}))
	}
	if string(kept.Found["a"].Data) != "#a" {
		e.Fatalf("later writes changed an inbox to %+v", kept)
	}
}

func testInboxContext(e *env) {
	s := e.inboxSaver()
	e.amendInbox("t", posting(letter("a")))
	ctx, cancel := context.WithCancel(e.ctx)
	cancel()

	e.wantErr("AmendInbox", s.AmendInbox(ctx, "t", nil, fixedInbox(dropping("a"))), context.Canceled)
	_, err := s.Message(ctx, "t", "a")
	e.wantErr("Message", err, context.Canceled)
	for method, listing := range map[string]iter.Seq2[message, error]{"Messages": s.Messages(ctx, "t", "task"), "Due": s.Due(ctx)} {
		var last error
		for _, err := range listing {
			if last != nil {
				e.Fatalf("%s went on after an error", method)
			}
			last = err
		}
		e.wantErr(method, last, context.Canceled)
	}
	e.wantInbox("t", letter("a"))
}

// testInboxWatch looks again at every signal, as testWatch does.
func testInboxWatch(e *env) {
	s := e.inboxSaver()
	signals := s.Watch(e.ctx, "t")
	c := e.claim("t", plain)
	amend := func(a amendment) func() error {
		return func() error { return s.AmendInbox(e.ctx, "t", nil, fixedInbox(a)) }
	}
	for step, change := range []struct {
		apply func() error
		left  int
	}{
		{amend(posting(letter("a"), letter("b"))), 2},
		{amend(dropping("a")), 1},
		{amend(amendment{Batch: batch{Delete: true}}), 0},
		{amend(posting(letter("a"))), 1},
		{func() error { return c.Write(e.ctx, batch{Delete: true}) }, 0},
	} {
		done := make(chan error, 1)
		go func() { done <- change.apply() }()
		for seen := false; !seen; seen = len(e.messages("t", "")) == change.left {
			select {
			case <-signals:
			case <-e.ctx.Done():
				e.Fatalf("no signal followed change %d, which returned %v", step, <-done)
			}
		}
		e.must(<-done)
	}
}

func testInboxDurable(e *env) {
	if e.config.Reopen == nil {
		e.Skip("Config.Reopen is nil")
	}
	e.amendInbox("t", posting(letter("a"), letter("b"), message{Key: "bare"}), dropping("b"), parking("run"))
	e.saver = e.config.Reopen(e.TB, e.saver)
	e.wantInbox("t", letter("a"), message{Key: "bare"})
	e.wantRuns(runQuery{}, "run")
	e.wantRuns(runQuery{SkipParked: true})
	e.wantBacklog(0)
}

func testDamagedMessage(e *env) {
	s := e.inboxSaver()
	if e.config.DamageMessage == nil {
		e.Skip("Config.DamageMessage is nil")
	}
	e.amendInbox("t", posting(letter("a"), letter("b"), letter("c")))
	e.config.DamageMessage(e.TB, e.saver, "t", "b")
	_, err := s.Message(e.ctx, "t", "b")
	e.wantErr("a damaged message", err, checkpoint.ErrCorrupt)
	for _, to := range []string{"", "task"} {
		var got []string
		for m, err := range s.Messages(e.ctx, "t", to) {
			if err != nil {
				e.wantErr("Messages", err, checkpoint.ErrCorrupt)
				m.Key = "error"
			}
			got = append(got, m.Key)
		}
		if !slices.Equal(got, []string{"a", "error", "c"}) {
			e.Fatalf("Messages(%q) yielded %q, want an error between the two that are intact", to, got)
		}
	}
	e.write("t", batch{Delete: true})
	e.wantInbox("t")
}

// testInboxRandom compares the saver with a map over seeded batches.
func testInboxRandom(e *env) {
	rng := rand.New(rand.NewPCG(7, 8))
	model := map[string]map[string]message{}
	name := func(n int) string { return strings.Repeat("a", 1+rng.IntN(n)) }
	moment := func() time.Time { return []time.Time{{}, later(1), later(2), later(3)}[rng.IntN(4)] }
	for step := range 120 {
		thread := name(3)
		b := batch{Delete: rng.IntN(25) == 0}
		if b.Delete || model[thread] == nil {
			model[thread] = map[string]message{}
		}
		for range rng.IntN(3) {
			key := name(8)
			b.Drop = append(b.Drop, key)
			delete(model[thread], key)
		}
		for range rng.IntN(4) {
			m := message{Key: name(8), To: name(3)[1:], Sent: moment(), Due: moment(), Data: bytes.Repeat([]byte{byte(step)}, rng.IntN(3))}
			b.Post = append(b.Post, m)
			model[thread][m.Key] = m
		}
		if rng.IntN(2) == 0 {
			e.write(thread, b)
		} else {
			e.amendInbox(thread, amendment{Batch: b})
		}
		if e.config.Reopen != nil && step == 60 {
			e.saver = e.config.Reopen(e.TB, e.saver)
		}
		checked := name(3)
		e.wantInbox(checked, slices.Collect(maps.Values(model[checked]))...)
	}
}
