package graph

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/text"
)

// This file says which of a node's tasks a stored question belongs to.

// InterruptItems returns the item of a [Map] or the arguments of a Send that each of a thread's
// waiting interrupts is inside, by the interrupt's id. The text is as in [Failure.Item], and
// interrupts that are inside neither are left out. It reads the state of each map that waits.
func (g *Graph) InterruptItems(ctx context.Context, threadID string) (map[string]string, error) {
	items, err := g.interruptItems(ctx, threadID)
	return items, inThread(threadID, err)
}

func (g *Graph) interruptItems(ctx context.Context, threadID string) (_ map[string]string, err error) {
	defer catch(&err) // Unmarshalers run here.
	thread, err := Archive{g.config.Checkpointer}.thread(threadID)
	if err != nil {
		return nil, err
	}
	g.steps.Prime(thread)
	_, tasks, err := newestStep(ctx, thread)
	if err != nil {
		return nil, err
	}
	namer := itemNamer{thread: thread, graphs: g.graphsOf(tasks), states: map[string]*Values{}}
	items := map[string]string{}
	for _, task := range tasks {
		for q := range task.Questions() {
			path, err := namer.path(ctx, task)
			if err != nil {
				return nil, err
			}
			if path != "" {
				items[q.ID] = path
			}
		}
	}
	return items, nil
}

// graphsOf returns the graphs that run the tasks, by log, as far as nodes list them in Calls.
func (g *Graph) graphsOf(tasks []*record.Unfinished) map[string]*Graph {
	graphs := map[string]*Graph{record.RootLog: g}
	for _, task := range tasks {
		owner := graphs[task.Log()]
		if owner == nil || owner.program.Node(task.Target.Node) == nil {
			continue
		}
		n := owner.program.Node(task.Target.Node)
		for _, child := range task.Children() {
			i := slices.Index(n.Calls, n.Callee(child.Key, string(child.Data)))
			if i >= 0 {
				graphs[child.ID] = owner.code(n).Calls[i]
			}
		}
	}
	return graphs
}

// An itemNamer describes the items of one thread's stored tasks.
type itemNamer struct {
	thread *record.Thread
	graphs map[string]*Graph
	states map[string]*Values // states has those that have been read, by log.
}

// path is [run.itemPath] for a stored task.
func (n itemNamer) path(ctx context.Context, task *record.Unfinished) (string, error) {
	var path []string
	for ; task != nil; task = task.Caller {
		item, err := n.item(ctx, task)
		if err != nil {
			return "", err
		}
		if item != "" {
			path = slices.Insert(path, 0, item)
		}
	}
	return strings.Join(path, " > "), nil
}

func (n itemNamer) item(ctx context.Context, task *record.Unfinished) (string, error) {
	if !task.Target.Send || len(task.Target.Args) > 0 {
		return describeStoredArgs(task.Target.Args), nil
	}
	g := n.graphs[task.Log()]
	if g == nil || g.program.Node(task.Target.Node) == nil {
		return fmt.Sprintf("%s[%d]", task.Target.Node, task.Index), nil // Its list is unknown, and its place still tells it apart.
	}
	list := g.code(g.program.Node(task.Target.Node)).items
	if list == nil {
		return "", nil
	}
	values := n.states[task.Log()]
	if values == nil {
		values = new(Values)
		at, _, err := values.load(ctx, n.thread, task.Log(), 0)
		if at == nil {
			return "", err
		}
		n.states[task.Log()] = values
	}
	return describeListItem(channel.DefOf(list), channel.Read(values, channel.Peek(list)), task.Index), nil
}

func describeStoredArgs(args []channel.Change) string {
	var parts []string
	for _, c := range args {
		if c.Data != nil && c.Access.Listed() {
			parts = append(parts, c.Channel+"="+text.Truncate(string(c.Data), maxValueText))
		}
	}
	return text.Truncate(strings.Join(parts, ", "), maxItemText)
}
