package page

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// One request lists at most so many checkpoints, and so many child runs of each one's node.
const (
	maxSteps        = 2000
	maxStepChildren = 100
)

// A history is the latest checkpoints of one run, on all its branches, newest first.
type history struct {
	Namespace string `json:"namespace"`
	Steps     []step `json:"steps"`
	More      bool   `json:"more"`
	Damaged   int    `json:"damaged"` // Damaged counts those that could not be read.
}

// A step is a checkpoint, with the nodes that come after it.
type step struct {
	Checkpoint uint64       `json:"checkpoint"`
	Parent     uint64       `json:"parent"`
	Step       int          `json:"step"`
	Source     graph.Source `json:"source"`
	Time       time.Time    `json:"time"`
	Next       []nodeTasks  `json:"next"`
}

// nodeTasks sums up the tasks that one node has in a step.
type nodeTasks struct {
	Node     string     `json:"node"`
	Count    int        `json:"count"`
	Children []childRun `json:"children,omitempty"`

	// These are set only after the newest checkpoint.
	Status nodeStatus `json:"status,omitempty"`
	Having int        `json:"having,omitempty"` // Having is how many of the tasks have that status.
	Error  string     `json:"error,omitempty"`
}

type nodeStatus string

// The statuses of a node, whose most pressing task decides.
const (
	nodeDone     nodeStatus = "done"
	nodeNext     nodeStatus = "next"
	nodeRunning  nodeStatus = "running"
	nodeSleeping nodeStatus = "sleeping"
	nodeFailed   nodeStatus = "failed"
	nodeWaiting  nodeStatus = "waiting"
)

var leastPressingFirst = []nodeStatus{nodeDone, nodeNext, nodeRunning, nodeSleeping, nodeFailed, nodeWaiting}

func (t *reading) history(ctx context.Context, namespace string, limit int) (*history, error) {
	newest, err := t.state(ctx, namespace)
	if err != nil {
		return nil, err
	}
	h := &history{Namespace: namespace, Steps: []step{}}
	if newest.Checkpoint == 0 {
		return h, nil
	}
	for snap, err := range t.History(ctx, namespace, newest.Checkpoint) {
		if threads.IsDamage(err) {
			h.Damaged++
			continue
		}
		if err != nil {
			return nil, err
		}
		if len(h.Steps) >= min(limit, maxSteps) {
			h.More = true
			break
		}
		s := step{Checkpoint: snap.Checkpoint, Parent: snap.Parent, Step: snap.Step, Source: snap.Source, Time: snap.Time}
		if snap.Checkpoint == newest.Checkpoint {
			s.Next = byNode(newest.Tasks, func(task graph.TaskState) nodeStatus { return t.statusOf(task, newest) })
		} else {
			s.Next = byNode(snap.Tasks, func(graph.TaskState) nodeStatus { return "" })
		}
		h.Steps = append(h.Steps, s)
	}
	return h, nil
}

func byNode(tasks []graph.TaskState, statusOf func(graph.TaskState) nodeStatus) []nodeTasks {
	nodes := []nodeTasks{}
	for _, task := range tasks {
		i := slices.IndexFunc(nodes, func(n nodeTasks) bool { return n.Node == task.Node })
		if i < 0 {
			i = len(nodes)
			nodes = append(nodes, nodeTasks{Node: task.Node})
		}
		n := &nodes[i]
		n.Count++
		for _, c := range task.Children[:min(len(task.Children), maxStepChildren-len(n.Children))] {
			n.Children = append(n.Children, childRun(c))
		}
		status := statusOf(task)
		if slices.Index(leastPressingFirst, status) > slices.Index(leastPressingFirst, n.Status) {
			n.Status = status
			n.Having = 0
		}
		if status != "" && status == n.Status {
			n.Having++
		}
		if status == nodeFailed && n.Error == "" {
			n.Error = plainWords(task.Error)
		}
	}
	return nodes
}

// statusOf takes a task of a run's newest state.
func (t *reading) statusOf(task graph.TaskState, snap *graph.Snapshot) nodeStatus {
	sleeps := func(w graph.Wait) bool { return nodeToward(snap.Namespace, w) == task.Node }
	switch {
	case task.Done:
		return nodeDone
	case slices.ContainsFunc(task.Interrupts, func(id string) bool { return !t.Answered(id) }):
		return nodeWaiting
	case t.Status != checkpoint.Stopped && t.Status != checkpoint.Failed && slices.ContainsFunc(snap.Waits, sleeps):
		return nodeSleeping
	case t.Status == checkpoint.Running:
		return nodeRunning
	case task.Error != "":
		return nodeFailed
	}
	return nodeNext
}

// nodeToward returns the node of a run that waits, or that has the wait below it.
func nodeToward(namespace string, w graph.Wait) string {
	if w.Namespace == namespace {
		return w.Node
	}
	below := strings.TrimPrefix(strings.TrimPrefix(w.Namespace, namespace), "|")
	node, _, _ := strings.Cut(below, ":")
	return node
}
