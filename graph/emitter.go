package graph

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// An emitter sends a run's events to the streams of that run and of those above it.
type emitter struct {
	streams []*stream
	own     *stream   // own is the stream of this very run, if it has one.
	wanted  EventKind // wanted has the kinds that any of the streams takes.

	namespace string
	labels    map[string]string
}

// inherit makes e send to the streams of its parent run, and no others.
func (e *emitter) inherit(parent *emitter) {
	e.streams = parent.streams
	e.wanted = parent.wanted
}

// listen adds the run's own stream, unless that is nil.
func (e *emitter) listen(s *stream) {
	e.own = s
	if s != nil {
		e.streams = append(slices.Clip(e.streams), s)
		e.wanted |= s.kinds
	}
}

func (e *emitter) setLabels(labels map[string]string) {
	e.labels = labels
	if e.own != nil {
		e.own.labels = labels
	}
}

func (e *emitter) wants(kind EventKind) bool { return e.wanted&kind != 0 }

// emit waits until each stream that wants the event has taken it, or has ended.
func (e *emitter) emit(event *Event) {
	event.Namespace = e.namespace
	if event.Labels == nil {
		event.Labels = e.labels
	}
	for _, s := range e.streams {
		if s.kinds&event.Kind == 0 {
			continue
		}
		select {
		case s.events <- *event:
		case <-s.ended:
		}
	}
}

func taskEvent(kind EventKind, at *recorder.Checkpoint, index int, node string) *Event {
	return &Event{Kind: kind, Step: at.Step + 1, Node: node, TaskID: record.TaskID(at.Salt, index)}
}

// taskStarted announces the start of a task of the checkpoint at.
func (e *emitter) taskStarted(at *recorder.Checkpoint, index int, node string) {
	if e.wants(EventTaskStart) {
		e.emit(taskEvent(EventTaskStart, at, index, node))
	}
}

// taskEnded announces how a task of the checkpoint at, which has the given bases, has ended.
// Holder is the record of its writes.
func (e *emitter) taskEnded(at *recorder.Checkpoint, bases channel.Bases, holder *recorder.Holder, index int, k *task, schema *channel.Schema) {
	node := k.outcome.Node.Name
	if k.status == done && e.wants(EventUpdate) {
		event := taskEvent(EventUpdate, at, index, node)
		event.Update, event.MessageID = changesOf(schema, k.outcome.Writes())
		event.Update.before = address{Log: record.LogOf(e.namespace), Seq: at.Seq, Salt: at.Salt}
		event.Update.bases = bases
		event.Update.holder = *holder
		if holder.Seq != 0 {
			event.Update.encoded = plainWrites(schema, k.outcome.Writes())
		}
		e.emit(event)
	}
	if k.status == paused && e.wants(EventInterrupt) {
		for _, q := range k.memo.openQuestions() {
			if q.Kind != record.Question {
				continue
			}
			event := taskEvent(EventInterrupt, at, index, node)
			event.Interrupt = new(interruptOf(e.namespace, node, &q.Note))
			e.emit(event)
		}
	}
	if e.wants(EventTaskEnd) {
		event := taskEvent(EventTaskEnd, at, index, node)
		event.Err = k.err
		e.emit(event)
	}
}

func (r *run) emitValues() {
	if r.events.wants(EventValues) {
		r.events.emit(&Event{Kind: EventValues, Step: r.log.Head.Step, State: r.snapshot("")})
	}
}

// Progress sends v to the run's streams at once, as an [EventProgress]. It is
// not saved.
func (t *Task) Progress(v any) { t.emit(&Event{Kind: EventProgress, Progress: v}) }

// emit sends an event of the task's own, unless the task is closed.
func (t *Task) emit(event *Event) {
	labels, open := t.currentLabels()
	if !open || !t.run.events.wants(event.Kind) {
		return
	}
	event.Labels = labels
	event.Step = t.Step()
	event.Node = t.Node()
	event.TaskID = t.ID()
	t.run.events.emit(event)
}
