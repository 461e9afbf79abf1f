package graph

import (
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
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

	// An event's changes know the checkpoint that their task started from, its
	// large items, and the record that holds the changes.
	before address
	bases  channel.Bases
	holder recorder.Holder

	// encoded has the writes as a saved run encoded them, if it did and all are plain.
	encoded []channel.Change
}

// changesOf returns a task's writes as Changes, and the id of the last message
// among them.
func changesOf(schema *channel.Schema, ops []channel.Op) (c *Changes, messageID string) {
	c = new(Changes)
	values := slices.Clone(schema.Empty())
	c.init(schema, values, nil)
	defer catch(new(error)) // A reducer that panics fails the commit instead.
	for _, op := range ops {
		def := schema.Defs[op.Slot]
		if def.Access.Listed() {
			c.noteRemoval(def, op)
		}
		if def.Access.Listed() && def.Kind == channel.Messages && op.Verb == channel.Put {
			messageID = op.Key
		}
		if op.Verb == channel.Fold && values[op.Slot] == nil {
			op.Verb = channel.Set
		}
		values[op.Slot] = def.Apply(values[op.Slot], &op)
	}
	return c, messageID
}

// noteRemoval adds a write to Removed or Overwritten, if it belongs in either.
func (c *Changes) noteRemoval(def *channel.Def, op channel.Op) {
	switch {
	case def.Overwrites(op.Verb) && !slices.Contains(c.Overwritten, def.Name):
		c.Overwritten = append(c.Overwritten, def.Name)
	case op.Verb == channel.Delete:
		if c.Removed == nil {
			c.Removed = map[string][]string{}
		}
		c.Removed[def.Name] = append(c.Removed[def.Name], op.Key)
	}
}
