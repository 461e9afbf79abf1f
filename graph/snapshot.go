package graph

import (
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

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

	// Waits are the tasks' pauses for a time or a signal, at any depth.
	Waits []Wait

	// Seq stands for the moment that Interrupts shows. It rises as the step goes
	// on. [Archive.Interrupts] and [Graph.StateAt] find that moment again by it.
	Seq uint64

	// Status is set on what Invoke returns, and on the thread's newest state.
	Status checkpoint.Status

	// Usage is what the latest run has spent since its input, and ThreadUsage
	// what all runs have. They are set along with the outermost run's Status.
	Usage, ThreadUsage Accounts

	// ModelUsage is Usage again, by the "provider:name" of the model that answered.
	ModelUsage Accounts

	// Run has the settings of the outermost run. It is set by Invoke and State.
	Run Run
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

func newSnapshot(thread, namespace string, at recorder.Checkpoint) *Snapshot {
	return &Snapshot{
		Thread:     thread,
		Namespace:  namespace,
		Checkpoint: at.Seq,
		Seq:        at.Seq,
		Parent:     at.Parent,
		Step:       at.Step,
		Source:     sources[at.Source],
		Time:       timeOf(at.Time),
	}
}

// snapshot returns the run as it is in memory.
func (r *run) snapshot(status checkpoint.Status) *Snapshot {
	s := newSnapshot(r.session.thread.ID, r.log.Namespace, r.log.Head)
	s.Status = status
	s.Seq = max(s.Seq, r.restoredAt)
	s.Tasks = slices.Grow(s.Tasks, len(r.tasks))
	var finished []channel.Op
	for i := range r.tasks {
		k := &r.tasks[i]
		shown := TaskState{ID: record.TaskID(r.log.Head.Salt, i), Node: r.plan.Tasks[i].Node.Name}
		switch k.status {
		case done:
			shown.Done = true
			finished = append(finished, k.outcome.Writes()...)
		case failed:
			shown.Error = recorder.ErrorText(k.err)
		}
		s.Tasks = append(s.Tasks, shown)
	}
	schema := r.plan.Scope.Schema
	s.init(schema, preview(schema, r.plan.Values, finished), fixed(r.log.Foreign))
	return s
}

// setTasks gives the snapshot the tasks of a stored point. With progress, they
// also show how they have ended.
func (s *Snapshot) setTasks(at *record.Point, progress bool) {
	s.Tasks = slices.Grow([]TaskState(nil), len(at.Tasks))
	for i := range at.Tasks {
		saved := &at.Tasks[i]
		shown := TaskState{ID: record.TaskID(at.Salt, i), Node: saved.Target.Node}
		for _, n := range saved.Children() {
			namespace := record.ChildNamespace(s.Namespace, shown.Node, n.ID)
			shown.Children = append(shown.Children, Child{Namespace: namespace, Name: string(n.Data), Key: n.Key})
		}
		if progress {
			shown.Done = saved.Status == record.Done
			shown.Error = saved.Error
		}
		s.Tasks = append(s.Tasks, shown)
	}
}

// setInterrupts gives the snapshot those of a point's unfinished tasks, at every
// depth. It must come after setTasks.
func (s *Snapshot) setInterrupts(at *record.Point, tasks []*record.Unfinished) {
	s.Seq = record.Newest(at, tasks)
	s.Interrupts = interruptsOf(tasks)
	s.Waits = waitsOf(tasks)
	var outermost *TaskState // The tasks below one follow it.
	for _, task := range tasks {
		if task.Caller == nil {
			outermost = &s.Tasks[task.Index]
		}
		for q := range task.Questions() {
			outermost.Interrupts = append(outermost.Interrupts, q.ID)
		}
	}
}
