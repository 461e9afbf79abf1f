package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// This file has the stream of the thread protocol. No log of its events is stored. They are
// made from those of the thread's runs, so that each has the same id on any connection.

// A filter selects the events that a client wants.
type filter struct {
	Channels   []string   `json:"channels"`
	Namespaces [][]string `json:"namespaces"` // These are prefixes, and none means all.
	Depth      *int       `json:"depth"`      // Depth is how far below a prefix an event may be.
	Since      *uint64    `json:"since"`
}

func (f *filter) check() error {
	if len(f.Channels) == 0 || f.Depth != nil && *f.Depth < 0 || len(f.Namespaces) > maxLimit {
		return web.Invalid("a stream needs channels, may have %d namespaces, and cannot have a negative depth", maxLimit)
	}
	for _, channel := range f.Channels {
		kind, _, _ := strings.Cut(channel, ":")
		if kind == onCustom {
			continue
		}
		err := oneOf("a channel", cmp.Or(channel, " "), onValues, onUpdates, onMessages, onTools, onLifecycle, onInput, onCheckpoints, onCustom, "tasks")
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *filter) selects(n *note) bool {
	channel, _, _ := strings.Cut(n.method, ".")
	if !slices.Contains(f.Channels, channel) && (n.name == "" || !slices.Contains(f.Channels, onCustom+":"+n.name)) {
		return false
	}
	return len(f.Namespaces) == 0 || slices.ContainsFunc(f.Namespaces, func(prefix []string) bool {
		below := len(n.namespace) - len(prefix)
		return below >= 0 && (f.Depth == nil || below <= *f.Depth) && slices.EqualFunc(prefix, n.namespace[:len(prefix)], sameSegment)
	})
}

// sameSegment takes a segment with no id to stand for all of that node.
func sameSegment(wanted, segment string) bool {
	node, _, _ := strings.Cut(segment, ":")
	return wanted == segment || wanted == node
}

// A seq is made of the thread's Seq as a run started, the number of an event in that run, and
// the place of a note among that event's. It stays below 2^53 for 134 million records.
const (
	noteBits  = 6
	eventBits = 20
	lastEvent = 1<<eventBits - 1
)

// seqOf returns the seq of the first note of an event.
func seqOf(after uint64, event int) uint64 {
	return (after<<eventBits | uint64(min(event, lastEvent))) << noteBits
}

// A subscriber sends a thread's events to one client.
type subscriber struct {
	server *server
	thread string
	filter filter
	write  func([]byte)

	seq uint64 // seq is that of the latest note, whether or not it was sent.

	// asked has the interrupts that have been announced, and are not known to be answered.
	asked []wire.Group

	// newest has the children's values that the stream began with, until its replay reaches them.
	newest map[place]note
}

// A place is a checkpoint of a run or of one of its children.
type place struct {
	namespace  string
	checkpoint uint64
}

func (s *server) subscribe(w http.ResponseWriter, r *http.Request) error {
	sub := &subscriber{server: s, thread: r.PathValue("thread"), newest: map[place]note{}}
	if err := web.ReadJSON(w, r, &sub.filter); err != nil {
		return err
	}
	if err := sub.filter.check(); err != nil {
		return err
	}
	runs, opening, err := sub.open(r.Context())
	if err != nil {
		return err
	}
	s.followThread(w, r, func(ctx context.Context, write func([]byte)) error {
		sub.write = write
		if err := sub.send(0, opening); err != nil {
			return err
		}
		return eachRun(ctx, runs, sub.relay)
	})
	return nil
}

// open returns the runs to send, and the notes that go before them.
//
// Without a cursor it replays only the latest run. The React hook takes any ending for that of
// the run which it has just started. What it needs of earlier runs, it gets from their states.
func (sub *subscriber) open(ctx context.Context) (*threads.Follower, []note, error) {
	service := sub.server.threads
	if since := sub.filter.Since; since != nil {
		runs, err := service.Follow(ctx, sub.thread, func(run queue.Run) bool { return run.After >= *since>>(eventBits+noteBits) })
		return runs, nil, err
	}
	t, err := service.Get(ctx, sub.thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		runs, err := service.Follow(ctx, sub.thread, func(queue.Run) bool { return true })
		return runs, nil, err
	}
	if err != nil {
		return nil, nil, err
	}
	opening, err := sub.children(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	latest, requests, err := sub.latest(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	replays := func(run queue.Run) bool {
		wasOpen := slices.ContainsFunc(t.Open, func(open queue.Run) bool { return open.ID == run.ID })
		return run.ID == latest.ID || wasOpen || run.Attempt > 0 && run.After >= t.Head.Seq && run.Updated.After(latest.Updated)
	}
	runs, err := service.Follow(ctx, sub.thread, replays)
	return runs, append(opening, requests...), err
}

// latest returns the ended run that left the thread as it is. If there is no such run,
// as after an edit, it returns the requests that wait. A busy thread has neither.
func (sub *subscriber) latest(ctx context.Context, t *threads.Thread) (queue.Run, []note, error) {
	if _, busy := t.Current(); busy || slices.ContainsFunc(t.Open, threads.Sleeps) {
		return queue.Run{}, nil, nil
	}
	run, err := t.LastRun(ctx)
	if err != nil {
		return run, nil, err
	}
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil || run.UpTo >= snap.Checkpoint {
		return run, nil, err
	}
	if run.UpTo > 0 {
		run = queue.Run{} // One that saved nothing is replayed for its failure.
	}
	n := newNarrator(queue.Run{})
	n.request(snap)
	sub.asked = wire.Groups(snap.Interrupts)
	return run, n.take(fmt.Sprint("state-", snap.Seq)), nil
}

// children returns the newest values of the child runs that the filter names.
func (sub *subscriber) children(ctx context.Context, t *threads.Thread) ([]note, error) {
	var notes []note
	for _, path := range sub.filter.Namespaces {
		named := note{method: onValues, namespace: path}
		if len(path) == 0 || !sub.filter.selects(&named) {
			continue
		}
		snap, err := childAt(ctx, t, path)
		if err != nil && !isGone(err) {
			return nil, err
		}
		if snap != nil {
			named.id = fmt.Sprintf("state:%s:%d", strings.Join(path, "|"), snap.Seq)
			named.data = shownValues{&snap.Values}
			notes = append(notes, named)
			sub.newest[place{snap.Namespace, snap.Checkpoint}] = named
		}
	}
	return notes, nil
}

// childAt returns the state of the one child that a path names, or nil.
func childAt(ctx context.Context, t *threads.Thread, path []string) (*graph.Snapshot, error) {
	_, id, _ := strings.Cut(path[len(path)-1], ":")
	namespace, err := resolveNamespace(ctx, t, strings.Join(path, "|"))
	if err != nil || id == "" {
		return nil, err
	}
	snap, err := t.State(ctx, namespace)
	// The React hook asks for a subagent by its call until it learns the task. Given
	// values, it would keep to that name, under which no later event comes.
	byCall := len(id) != taskIDLength && len(id) != childIDLength
	if err != nil || byCall && len(snap.Tasks) > 0 {
		return nil, err
	}
	return snap, nil
}

// relay sends the notes of one run.
func (sub *subscriber) relay(ctx context.Context, run queue.Run) error {
	if run.Attempt == 0 && sub.filter.Since != nil {
		sub.seq = max(sub.seq, *sub.filter.Since) // A run that never started has no place of its own.
	}
	n := newNarrator(run)
	answered := func(in graph.Interrupt) bool { return slices.Contains(run.Answers, in.ID) }
	n.begin()
	if err := sub.send(seqOf(run.After, 0)+1, append(n.take("begin"), sub.settle(answered)...)); err != nil {
		return err
	}
	for e, err := range sub.server.threads.Stream(ctx, run, queue.StreamOptions{}) {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case e.Kind == 0 && !isGone(err):
			return err
		case e.Kind == 0 || e.Kind == graph.EventEnd:
			return sub.end(ctx, n, e.State, err)
		}
		n.tell(&e)
		if err := sub.send(seqOf(run.After, e.Seq), append(n.take(strconv.Itoa(e.Seq)), sub.restate(&e)...)); err != nil {
			return err
		}
	}
	return nil
}

// restate repeats a child's newest values under a new id, when the replay has reached them.
//
// A panel that opens during a replay gets the rest of it, and then a new one from the start.
// It skips the ids that it has seen, so it would be left with the earlier values.
func (sub *subscriber) restate(e *queue.Event) []note {
	if e.Kind != graph.EventValues {
		return nil
	}
	at := place{e.Namespace, e.State.Checkpoint}
	again, ok := sub.newest[at]
	if !ok {
		return nil
	}
	delete(sub.newest, at)
	again.id += ":again"
	return []note{again}
}

// end sends the last notes of a run, whose last state may be nil.
func (sub *subscriber) end(ctx context.Context, n *narrator, last *graph.Snapshot, failure error) error {
	if last == nil && errors.Is(failure, checkpoint.ErrNotFound) {
		var err error
		last, err = sub.server.stateWithout(ctx, n.run)
		if err != nil {
			return err
		}
		n.branches = true
	}
	n.conclude(last)
	notes := n.take("end")
	if last != nil {
		waiting := threads.IDs(last)
		notes = append(notes, sub.settle(func(in graph.Interrupt) bool { return !slices.Contains(waiting, in.ID) })...)
		sub.asked = wire.Groups(last.Interrupts)
	}
	if err := sub.send(seqOf(n.run.After, lastEvent-1), notes); err != nil {
		return err
	}
	if failure != nil && failureOf(last, failure).Error == cancelled {
		// A client would take this ending for that of the run which it has sent in this one's place.
		replaced, err := sub.server.threads.Replaced(ctx, n.run)
		if replaced || err != nil {
			return err
		}
	}
	n.end(last, failure)
	return sub.send(seqOf(n.run.After, lastEvent), n.take("outcome"))
}

// settle returns a note for each announced interrupt that has a request which is over.
func (sub *subscriber) settle(over func(graph.Interrupt) bool) []note {
	var notes []note
	sub.asked = slices.DeleteFunc(sub.asked, func(group wire.Group) bool {
		if !slices.ContainsFunc(group, over) {
			return false
		}
		notes = append(notes, note{
			id: "answered:" + group.ID(), method: inputAnswered, namespace: []string{}, data: map[string][]string{"interrupt_ids": {group.ID()}},
		})
		return true
	})
	return notes
}

// send numbers some notes from first, or else from where it has got to, and sends those that are wanted.
func (sub *subscriber) send(first uint64, notes []note) error {
	var frames []frame
	for i := range notes {
		n := &notes[i]
		sub.seq = max(sub.seq+1, first)
		if since := sub.filter.Since; since != nil && sub.seq <= *since || !sub.filter.selects(n) {
			continue
		}
		e := protocolEvent{Type: "event", ID: n.id, Seq: sub.seq, Method: n.method}
		e.Params.Namespace, e.Params.Node, e.Params.Data, e.Params.Time = n.namespace, n.node, n.data, time.Now().UnixMilli()
		frames = append(frames, frame{name: n.method, data: e, id: strconv.FormatUint(sub.seq, 10)})
	}
	data, err := encodeFrames(frames)
	if len(data) > 0 {
		sub.write(data)
	}
	return err
}

// A protocolEvent is a note as it is sent.
type protocolEvent struct {
	Type   string `json:"type"`
	ID     string `json:"event_id"`
	Seq    uint64 `json:"seq"`
	Method string `json:"method"`
	Params struct {
		Namespace []string `json:"namespace"`
		Time      int64    `json:"timestamp"`
		Node      string   `json:"node,omitempty"`
		Data      any      `json:"data"`
	} `json:"params"`
}
