package graph

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
)

// EventKind says what an [Event] reports. Kinds can be combined with | in
// [Options.Events].
type EventKind uint16

// The kinds of event, and the field that each sets.
const (
	EventValues    EventKind = 1 << iota // State: as a run starts, and after each step
	EventUpdate                          // Update: a task finished
	EventToken                           // Delta, MessageID: a model is writing
	EventTaskStart                       // none
	EventTaskEnd                         // Err: nil, a failure, or why it stopped
	EventProgress                        // Progress: from [Task.Progress]
	EventInterrupt                       // Interrupt: a task has paused on it
	EventEnd                             // State: what Invoke would return; always sent, last
)

var eventNames = []string{"values", "update", "token", "task start", "task end", "progress", "interrupt", "end"}

func (k EventKind) String() string {
	var names []string
	for i, name := range eventNames {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

// An Event is something that happened in a run or in one of its children. What
// it points to is shared, and must not be changed.
type Event struct {
	Kind EventKind
	Seq  int // 1, 2, 3... within one stream

	Namespace string            // of the run; "" for the outermost
	Labels    map[string]string // of the run; see also [Task.AddLabels]
	Step      int
	Node      string // if it is about a task
	TaskID    string // likewise

	// MessageID is the message that a token belongs to, or the last that an
	// update wrote.
	MessageID string

	State     *Snapshot
	Update    *Changes
	Delta     model.Delta
	Progress  any
	Interrupt *Interrupt
	Err       error
}

// Changes are the writes of one task. Reading a channel from them gives only
// what the task wrote: the items it appended, the input it gave a reducer.
type Changes struct {
	Values
	Removed     map[string][]string // map keys and message ids, by channel
	Overwritten []string            // channels
}

// Stream runs the graph as [Graph.Invoke] does, and yields its events. The
// last is an [EventEnd], which comes with the run's error if there is one.
//
// With [Sync] durability, results, states and interrupts are saved before they
// are yielded. A slow reader slows the run down instead of filling memory.
// Leaving the loop early cancels the run and waits for it to stop.
func (g *Graph) Stream(ctx context.Context, in Input, opts Options) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		s := &stream{kinds: cmp.Or(opts.Events, ^EventKind(0)), events: make(chan Event, 32), ended: make(chan struct{})}
		end := Event{Kind: EventEnd, Err: errGoexit}
		go func() {
			defer close(s.ended)
			defer catch(&end.Err)
			end.State, end.Err = g.invoke(ctx, &in, &opts, s)
		}()
		defer func() {
			cancel()
			for _, more := s.next(); more; _, more = s.next() {
				continue
			}
		}()
		seq := 1
		for e, more := s.next(); more; e, more = s.next() {
			if e.Seq = seq; !yield(e, nil) {
				return
			}
			seq++
		}
		if end.Seq, end.Labels = seq, s.labels; end.State != nil {
			end.Namespace, end.Step = end.State.Namespace, end.State.Step
		}
		yield(end, end.Err)
	}
}

// A stream carries events to one reader. Its channel is never closed, since a
// goroutine that a node left behind may still report progress.
type stream struct {
	kinds  EventKind
	labels map[string]string // of its run
	events chan Event
	ended  chan struct{}
}

func (s *stream) next() (Event, bool) {
	select {
	case e := <-s.events:
		return e, true
	case <-s.ended:
	}
	select {
	case e := <-s.events:
		return e, true
	default:
		return Event{}, false
	}
}

func (r *run) emit(e Event) {
	if e.Namespace = r.namespace; e.Labels == nil {
		e.Labels = r.labels
	}
	for _, s := range r.streams {
		if s.kinds&e.Kind != 0 {
			select {
			case s.events <- e:
			case <-s.ended:
			}
		}
	}
}

// Progress sends v to the run's streams at once, as an [EventProgress]. It is
// not saved.
func (t *Task) Progress(v any) { t.emit(Event{Kind: EventProgress, Progress: v}) }

func (t *Task) emit(e Event) {
	if labels, open := t.labels(); open && t.run.wanted&e.Kind != 0 {
		e.Labels, e.Step, e.Node, e.TaskID = labels, t.Step(), t.node.name, t.ID()
		t.run.emit(e)
	}
}

func (r *run) emitValues() {
	if r.wanted&EventValues != 0 {
		r.emit(Event{Kind: EventValues, Step: r.step, State: r.snapshot("")})
	}
}

func taskEvent(kind EventKind, p *pending, i int, at *stamp) Event {
	return Event{Kind: kind, Step: at.step + 1, Node: p.node.name, TaskID: taskID(at.salt, i)}
}

func (r *run) emitStart(p *pending, i int) {
	e := taskEvent(EventTaskStart, p, i, &r.stamp)
	r.emit(e)
}

// emitOutcome announces how task i of the checkpoint at ended.
func (r *run) emitOutcome(p *pending, i int, at *stamp) {
	if p.result != nil && r.wanted&EventUpdate != 0 {
		e := taskEvent(EventUpdate, p, i, at)
		e.Update, e.MessageID = changesOf(r.graph.schema, p.result.writes())
		r.emit(e)
	}
	if p.status == record.Paused && r.wanted&EventInterrupt != 0 {
		for _, q := range p.memo.open() {
			e := taskEvent(EventInterrupt, p, i, at)
			e.Interrupt = new(interruptOf(r.namespace, p.node.name, &q.Note))
			r.emit(e)
		}
	}
	if r.wanted&EventTaskEnd != 0 {
		e := taskEvent(EventTaskEnd, p, i, at)
		e.Err = p.err
		r.emit(e)
	}
}

func changesOf(schema *channel.Schema, ops []channel.Op) (c *Changes, messageID string) {
	c = new(Changes)
	values := slices.Clone(schema.Empty())
	c.init(schema, values, nil)
	defer catch(new(error)) // a reducer that panics fails the commit instead
	for _, op := range ops {
		def := schema.Defs[op.Slot]
		switch {
		case def.Overwrites(op.Verb) && !slices.Contains(c.Overwritten, def.Name):
			c.Overwritten = append(c.Overwritten, def.Name)
		case op.Verb == channel.Delete:
			if c.Removed == nil {
				c.Removed = map[string][]string{}
			}
			c.Removed[def.Name] = append(c.Removed[def.Name], op.Key)
		case op.Verb == channel.Fold && values[op.Slot] == nil:
			op.Verb = channel.Set
		case def.Kind == channel.Messages && op.Verb == channel.Put:
			messageID = op.Key
		}
		values[op.Slot] = def.Apply(values[op.Slot], &op)
	}
	return c, messageID
}
