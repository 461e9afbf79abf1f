package graph

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// Values is a state that no longer changes. It is a [state.Reader], and safe
// for concurrent use.
type Values struct {
	reader
	frozen *channel.Frozen
}

func (v *Values) init(schema *channel.Schema, values []any, stored func() (channel.Stored, error)) {
	v.frozen = new(channel.Frozen)
	v.frozen.Init(schema, values, stored)
	v.reader = v.frozen
}

// Err returns why a channel that was read gave its zero value: the graph does
// not declare it, or what is stored does not fit its type.
func (v *Values) Err() error { return v.frozen.Err() }

// Channels returns the sorted names of the channels that have been written.
func (v *Values) Channels() []string { return v.frozen.Names() }

// JSON returns each written channel by name: a map channel as an object, a
// list or conversation as an array.
func (v *Values) JSON() (map[string]json.RawMessage, error) {
	stored, err := v.frozen.Stored()
	if err != nil {
		return nil, err
	}
	all := make(map[string]json.RawMessage, len(stored))
	for name, raw := range stored {
		if all[name], err = raw.MarshalJSON(); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// A Snapshot is a run at one checkpoint. Read channels from it as from a task.
//
// The newest snapshot of a run whose step is part-way also shows that step's
// progress: the writes of its finished tasks, and its interrupts.
type Snapshot struct {
	Values

	Thread     string
	Namespace  string
	Checkpoint uint64 // its id, higher for each newer one; 0 if not saved
	Parent     uint64 // the checkpoint before it on its branch, or 0
	Step       int    // counts along the branch from 0
	Source     Source
	Time       time.Time // when it was saved

	// Tasks is the step that follows, in write order.
	Tasks []TaskState

	// Interrupts are those that await an answer, at any depth.
	Interrupts []Interrupt

	// Status is set on what Invoke returns, and on the thread's newest state.
	Status checkpoint.Status

	// Usage is what the latest run has spent since its input, and ThreadUsage
	// what all runs have. They are set along with the outermost run's Status.
	Usage, ThreadUsage Accounts
}

// Source says what made a checkpoint.
type Source string

// The sources.
const (
	SourceInput  Source = "input"  // new input
	SourceStep   Source = "step"   // a step of tasks
	SourceUpdate Source = "update" // an edit
	SourceFork   Source = "fork"   // a new branch from an older checkpoint
)

var sources = [...]Source{record.Input: SourceInput, record.Step: SourceStep, record.Update: SourceUpdate, record.Fork: SourceFork}

// A TaskState is a task as a [Snapshot] shows it.
type TaskState struct {
	ID    string
	Node  string
	Done  bool
	Error string // why its latest attempt failed

	// Children are the runs that it has started.
	Children []Child

	// Interrupts are the ids of those that it waits for, at any depth.
	Interrupts []string
}

// A Child is a run inside a task. Read it with its Namespace in [Options].
type Child struct {
	Namespace string
	Name      string // [Options.Name], or its graph's
	Key       string // [Options.Key], or its graph's name
}

// Next returns the node of each task that has yet to finish.
func (s *Snapshot) Next() []string {
	var nodes []string
	for _, t := range s.Tasks {
		if !t.Done {
			nodes = append(nodes, t.Node)
		}
	}
	return nodes
}

// At returns the options that address this checkpoint.
func (s *Snapshot) At() Options {
	return Options{Thread: s.Thread, Namespace: s.Namespace, Checkpoint: s.Checkpoint}
}

func newSnapshot(thread, namespace string, at stamp) *Snapshot {
	s := &Snapshot{Thread: thread, Namespace: namespace, Checkpoint: at.seq, Parent: at.parent, Step: at.step, Source: sources[at.source]}
	if at.time != 0 {
		s.Time = time.UnixMicro(at.time)
	}
	return s
}

// snapshot returns the run as it is in memory.
func (r *run) snapshot(status checkpoint.Status) *Snapshot {
	s := newSnapshot(r.session.threadID(), r.namespace, r.stamp)
	if s.Status = status; status != "" && r.outer == nil {
		s.Usage, s.ThreadUsage = r.session.ledger.report()
	}
	var finished []channel.Op
	for i := range r.tasks {
		p := &r.tasks[i]
		t := TaskState{ID: taskID(r.salt, i), Node: p.node.name, Done: p.result != nil}
		if t.Done {
			finished = append(finished, p.result.writes()...)
		} else if p.status == record.Failed {
			t.Error = p.err.Error()
		}
		s.Tasks = append(s.Tasks, t)
	}
	s.init(r.graph.schema, preview(r.graph.schema, r.values, finished), fixed(r.foreign))
	return s
}

// preview returns a copy of values with the writes of a step that has not committed.
func preview(schema *channel.Schema, values []any, ops []channel.Op) (shown []any) {
	d := draft{values: slices.Clone(values)}
	shown = d.values
	defer catch(new(error)) // a reducer that panics fails the commit instead
	d.apply(schema, ops)
	return shown
}

func fixed(s channel.Stored) func() (channel.Stored, error) {
	if s == nil {
		return nil
	}
	return func() (channel.Stored, error) { return s, nil }
}

// readTasks replaces the snapshot's tasks with those that are stored.
func (s *Snapshot) readTasks(ctx context.Context, thread *record.Thread) error {
	head, err := thread.Head(ctx, logOf(s.Namespace))
	if head == nil {
		return err
	}
	s.setTasks(head, true)
	return s.readInterrupts(ctx, thread, head)
}

func (s *Snapshot) setTasks(at *record.Point, progress bool) {
	s.Tasks = nil
	for i := range at.Tasks {
		saved := &at.Tasks[i]
		t := TaskState{ID: taskID(at.Salt, i), Node: saved.Target.Node, Children: childrenOf(s.Namespace, saved)}
		if progress {
			t.Done, t.Error = saved.Status == record.Done, saved.Error
		}
		s.Tasks = append(s.Tasks, t)
	}
}

func childrenOf(namespace string, t *record.TaskState) (children []Child) {
	for _, n := range t.Children() {
		children = append(children, Child{childNamespace(namespace, t.Target.Node, n.ID), string(n.Data), n.Key})
	}
	return children
}

func (s *Snapshot) readInterrupts(ctx context.Context, thread *record.Thread, at *record.Point) error {
	sites, err := unfinished(ctx, thread, s.Namespace, logOf(s.Namespace), at)
	var task *TaskState // which its children's sites follow
	for _, site := range sites {
		if site.namespace == s.Namespace {
			task = &s.Tasks[site.index]
		}
		for _, q := range site.Questions() {
			s.Interrupts = append(s.Interrupts, interruptOf(site.namespace, site.Target.Node, &q))
			task.Interrupts = append(task.Interrupts, q.ID)
		}
	}
	return err
}
