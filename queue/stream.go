package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// StreamOptions select a run's events. The zero value selects all.
type StreamOptions struct {
	After     int             // After selects those with a higher Seq.
	Events    graph.EventKind // Events, if it is set, selects these kinds.
	Outermost bool            // Outermost leaves out those of child runs.
}

// Stream yields a run's events, those so far and then the rest as they come.
// As from [graph.Graph.Stream], the last is always a [graph.EventEnd], with the
// run's error if it has one. Once events have expired it is the only one.
//
// Any other error comes with the zero Event and ends the stream. Stream waits
// out storage that is unavailable. A slow reader holds up no one, and leaving
// the loop does nothing to the run.
func (q *Queue) Stream(ctx context.Context, thread, id string, opts StreamOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		r := reader{q: q, thread: thread, id: id, opts: opts, yield: yield}
		r.updates = graph.Unpacker{Saver: q.saver, Thread: thread}
		r.opts.After = max(opts.After, 0)
		if err := r.follow(ctx); err != nil {
			yield(Event{}, err)
		}
	}
}

// Wait waits for a run to end, and returns what [graph.Graph.Invoke] would
// have. The snapshot is nil if the run never began, or has been pruned away.
// It goes on waiting while the run does, as behind a pause; see [Run.Waiting].
func (q *Queue) Wait(ctx context.Context, thread, id string) (snap *graph.Snapshot, err error) {
	for e, failure := range q.Stream(ctx, thread, id, StreamOptions{Events: graph.EventEnd}) {
		snap, err = e.State, failure
	}
	return snap, err
}

// A reader yields one run's events to one caller of Stream.
type reader struct {
	q          *Queue
	thread, id string
	updates    graph.Unpacker
	yield      func(Event, error) bool

	// created tells the run from a later one with its id. It is zero until the run is found.
	created time.Time

	// opts.After advances as events are read.
	opts StreamOptions

	// held is set if the run waited for a pause when it was last read, and done
	// once there is nothing more to yield.
	held, done bool
}

// follow yields events until the reader is done. It takes them from the run's feed
// when it can, and otherwise from the storage.
func (r *reader) follow(ctx context.Context) error {
	var changed, opened <-chan struct{}
	for !r.done {
		var err error
		followed := r.q.feeds.find(runKey{r.thread, r.id})
		if followed != nil {
			err = r.followFeed(ctx, followed)
		}
		if r.done {
			break
		}
		if changed == nil {
			changed = r.q.saver.Watch(ctx, r.thread)
			opened = r.q.feeds.opened.Watch(ctx, r.thread)
		}
		after := r.opts.After
		if err == nil {
			err = r.catchUp(ctx)
		}

		live := r.q.feeds.find(runKey{r.thread, r.id})
		var retry <-chan time.Time
		switch {
		case r.done:
			return nil
		case errors.Is(err, checkpoint.ErrUnavailable):
			retry = time.After(recheck)
		case err != nil:
			return err
		case live != nil && (live != followed || r.opts.After > after):
			continue
		case r.held:
			r.checkPause(ctx)
			retry = time.After(recheck)
		}
		select {
		case <-changed:
		case <-opened:
		case <-retry:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// followFeed yields an attempt's events as they come. It returns when the attempt
// is over, or the reader has fallen behind what the feed holds.
func (r *reader) followFeed(ctx context.Context, f *feed) error {
	if err := r.identify(f.created); err != nil {
		return err
	}
	for over := false; !r.done; {
		var changed <-chan struct{}
		if r.opts.Events != graph.EventEnd {
			events, next, ok := f.after(r.opts.After)
			if !ok {
				return nil
			}
			if err := r.sendAll(ctx, events); err != nil {
				return err
			}
			changed = next
		}
		if over || r.done {
			break
		}
		select {
		case <-changed:
		case <-f.closed:
			over = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if r.done {
		return nil
	}
	if end := f.takeEnd(); end != nil {
		r.yield(*end, nil)
		r.done = true
	}
	return nil
}

// sendAll yields the events that follow opts.After.
func (r *reader) sendAll(ctx context.Context, events []*storedEvent) error {
	for i := 0; i < len(events) && !r.done; i++ {
		if err := r.send(ctx, events[i]); err != nil {
			return err
		}
		r.opts.After++
	}
	return nil
}

// checkPause spares the caller the wait for a sweep, if a direct call of the
// graph has ended the pause. Such a call tells no queue. Failures are left to
// the next check.
func (r *reader) checkPause(ctx context.Context) {
	head, err := r.q.saver.Thread(ctx, r.thread)
	if err == nil && head.Status != checkpoint.Paused && head.Status != checkpoint.Running {
		_ = r.q.revive(ctx, r.thread)
	}
}

// identify fails unless the run that was created at the given time is the one that
// the reader began with.
func (r *reader) identify(created time.Time) error {
	if r.created.IsZero() {
		r.created = created
	}
	if !r.created.Equal(created) {
		return fmt.Errorf("thread %q: run %q was removed, and another has its id: %w", r.thread, r.id, checkpoint.ErrNotFound)
	}
	return nil
}

// entry reads the run. After a read of the thread, that also shows that the thread
// is still the run's, and not a new one whose checkpoints have the same numbers.
func (r *reader) entry(ctx context.Context) (*entry, error) {
	e, err := r.q.entry(ctx, r.thread, r.id)
	if err != nil {
		return nil, err
	}
	return e, r.identify(e.Created)
}

// followJoined turns the reader to the run that its own has joined, unless that is gone.
func (r *reader) followJoined(ctx context.Context, own *entry) (*entry, error) {
	joined, err := r.q.entry(ctx, r.thread, own.Joined)
	if err != nil {
		return own, ignore(err, checkpoint.ErrNotFound)
	}
	r.id = joined.stored.ID
	r.created = joined.Created
	return joined, nil
}

// catchUp yields what is stored so far.
func (r *reader) catchUp(ctx context.Context) error {
	e, err := r.entry(ctx)
	if err == nil && e.Joined != "" {
		e, err = r.followJoined(ctx, e)
	}
	executor, isLocal := r.q.config.Executor.(*local)
	if isLocal && (errors.Is(err, checkpoint.ErrNotFound) || err == nil && e.stored.Stage != checkpoint.Open) {
		executor.awaitFree(ctx, r.thread)
	}
	if err != nil {
		return err
	}
	r.held = e.waitsFor(ForPause)
	for r.opts.After < e.Events && r.opts.Events != graph.EventEnd && !r.done {
		events, err := r.read(ctx, e, r.opts.After)
		if err != nil {
			return err
		}
		if len(events) == 0 {
			break // They have expired.
		}
		if _, err := r.entry(ctx); err != nil {
			return err
		}
		if err := r.sendAll(ctx, events); err != nil {
			return err
		}
	}
	if r.done || e.stored.Stage == checkpoint.Open {
		return nil
	}
	end, err := r.end(ctx, e)
	if err != nil {
		return err
	}
	if _, err := r.entry(ctx); err != nil {
		return err
	}
	r.yield(end, end.Err)
	r.done = true
	return nil
}

// read returns the next few events after the given one, which must not be the last.
func (r *reader) read(ctx context.Context, e *entry, after int) ([]*storedEvent, error) {
	var batches [][]*storedEvent // The newest comes first.
	upTo := min(after+maxBatch, e.Events) + 1
	for rec, err := range r.q.saver.Read(ctx, r.thread, e.log(), uint64(upTo)) {
		if err != nil {
			return nil, err
		}
		var batch []*storedEvent
		if err := json.Unmarshal(rec.Data, &batch); err != nil {
			return nil, e.wrap(fmt.Errorf("%w: %w", checkpoint.ErrCorrupt, err))
		}
		if slices.Contains(batch, nil) {
			return nil, e.wrap(fmt.Errorf("%w: an event is null", checkpoint.ErrCorrupt))
		}
		before := int(rec.Seq) - 1 - len(batch)
		skip := min(max(after-before, 0), len(batch))
		batches = append(batches, batch[skip:])
		if before <= after {
			slices.Reverse(batches)
			return slices.Concat(batches...), nil
		}
	}
	return nil, nil
}

func (r *reader) wants(s *storedEvent) bool {
	switch {
	case s.Kind == 0:
		return false // It only holds the place of an event that was lost.
	case s.Kind == graph.EventEnd:
		return false // It is yielded once the run has ended.
	case r.opts.Outermost && s.Namespace != "":
		return false
	}
	return r.opts.Events == 0 || r.opts.Events&s.Kind != 0
}

// send yields the event that follows opts.After, if it is wanted.
func (r *reader) send(ctx context.Context, s *storedEvent) error {
	if !r.wants(s) {
		return nil
	}
	e := s.event(r.opts.After + 1)
	if s.Kind == graph.EventValues {
		snap, err := r.values(ctx, s)
		if err != nil {
			return ignore(err, checkpoint.ErrNotFound) // It is pruned, or being rolled back.
		}
		if _, err := r.entry(ctx); err != nil {
			return err
		}
		e.State = snap
	}
	update, err := r.updates.Unpack(ctx, s.Update)
	if err != nil {
		return ignore(err, checkpoint.ErrNotFound) // Its run is being removed, or its events are expiring.
	}
	e.Update = update
	r.done = !r.yield(e, nil)
	return nil
}

// values returns the state of a values event.
func (r *reader) values(ctx context.Context, s *storedEvent) (*graph.Snapshot, error) {
	at := graph.Options{Thread: r.thread, Namespace: s.Namespace, Checkpoint: s.Checkpoint}
	if s.PartWay != 0 {
		e, err := r.entry(ctx)
		if err != nil {
			return nil, err
		}
		snap, err := r.partWayState(ctx, e, at, s.PartWay)
		if snap != nil || err != nil {
			return snap, err
		}
	}
	return r.q.archive().State(ctx, at)
}

// partWayState returns a checkpoint with the progress that its step had made by seq.
// It returns nil if that is gone, or the run's graph cannot read it.
func (r *reader) partWayState(ctx context.Context, e *entry, at graph.Options, seq uint64) (*graph.Snapshot, error) {
	g, found := r.q.graphs[e.Graph]
	if !found {
		return nil, nil
	}
	snap, err := g.StateAt(ctx, at, seq)
	switch {
	case errors.Is(err, checkpoint.ErrUnavailable):
		return nil, err
	case err == nil && snap.Checkpoint == at.Checkpoint:
		return snap, nil
	}
	return nil, nil
}

// end returns the last event of a run that has ended.
func (r *reader) end(ctx context.Context, e *entry) (Event, error) {
	last, seq := &storedEvent{Kind: graph.EventEnd, Attempt: e.Attempt}, e.Events+1
	if e.Events > 0 {
		events, err := r.read(ctx, e, e.Events-1)
		if err != nil {
			return Event{}, err
		}
		if len(events) == 1 && events[0].Kind == graph.EventEnd {
			last, seq = events[0], e.Events
		}
	}
	last.Error = e.Error
	end := last.event(seq)
	if e.Checkpoint == 0 {
		return end, nil
	}
	snap, err := r.finalState(ctx, e)
	if err != nil {
		return end, ignore(err, checkpoint.ErrNotFound)
	}
	// The thread may have moved on since.
	snap.Status = threadStatus[e.Outcome]
	if seq == e.Events {
		snap.Usage = last.Usage
		snap.ThreadUsage = last.ThreadUsage
		snap.ModelUsage = last.ModelUsage
		snap.Interrupts, err = r.finalInterrupts(ctx, last, snap)
	}
	end.State = snap
	return end, ignore(err, checkpoint.ErrNotFound)
}

// finalInterrupts returns those that a run ended with, given its last event and
// what finalState has found.
func (r *reader) finalInterrupts(ctx context.Context, last *storedEvent, snap *graph.Snapshot) ([]graph.Interrupt, error) {
	if last.InterruptsAt == snap.Seq {
		return snap.Interrupts, nil
	}
	if last.InterruptsAt != 0 {
		return r.q.archive().Interrupts(ctx, r.thread, last.InterruptsAt)
	}
	var interrupts []graph.Interrupt
	for _, in := range last.Interrupts {
		interrupts = append(interrupts, graph.Interrupt(in))
	}
	return interrupts, nil
}

// finalState returns the state that a run ended with. It prefers the thread's
// newest, which the graph may have at hand.
func (r *reader) finalState(ctx context.Context, e *entry) (*graph.Snapshot, error) {
	at := graph.Options{Thread: r.thread}
	snap, err := r.state(ctx, e, at)
	if err != nil {
		return nil, err
	}
	at.Checkpoint = e.Checkpoint
	seq := max(e.Checkpoint, e.PartWay)
	if snap.Seq > seq && e.PartWay != 0 {
		past, err := r.partWayState(ctx, e, at, seq)
		if err != nil {
			return nil, err
		}
		if past != nil {
			past.Interrupts, err = r.q.archive().Interrupts(ctx, r.thread, seq)
			return past, err
		}
	}
	if snap.Checkpoint != e.Checkpoint || snap.Seq > seq && e.Version > 1 {
		return r.state(ctx, e, at)
	}
	return snap, nil
}

// state asks the run's graph if it can. That may have the state at hand, and can
// apply the reducers of a step that is part-way. The archive also reads a state that
// the graph can no longer decode.
func (r *reader) state(ctx context.Context, e *entry, at graph.Options) (*graph.Snapshot, error) {
	if g, found := r.q.graphs[e.Graph]; found {
		snap, err := g.State(ctx, at)
		if err == nil || errors.Is(err, checkpoint.ErrUnavailable) {
			return snap, err
		}
	}
	return r.q.archive().State(ctx, at)
}
