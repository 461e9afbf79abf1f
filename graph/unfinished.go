package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A site is an unfinished task, as it is stored.
type site struct {
	namespace, log string
	at             uint64 // its commit
	index          int
	*record.TaskState
}

func childNamespace(parent, node, id string) string {
	if parent == "" {
		return node + ":" + id
	}
	return parent + "|" + node + ":" + id
}

// unfinished returns the unfinished tasks of a point, each followed by those
// of its children.
func unfinished(ctx context.Context, thread *record.Thread, namespace, log string, at *record.Point) (sites []site, err error) {
	for i := range at.Tasks {
		if at.Tasks[i].Status != record.Done {
			if sites, err = descend(ctx, thread, sites, site{namespace, log, at.Seq, i, &at.Tasks[i]}, 0); err != nil {
				return nil, err
			}
		}
	}
	return sites, nil
}

func descend(ctx context.Context, thread *record.Thread, sites []site, s site, depth int) ([]site, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("%w: child runs contain each other", checkpoint.ErrCorrupt)
	}
	sites = append(sites, s)
	for _, c := range s.Children() {
		head, err := thread.Head(ctx, c.ID)
		if err != nil {
			return nil, err
		}
		for i := 0; head != nil && i < len(head.Tasks); i++ {
			if head.Tasks[i].Status == record.Done {
				continue
			}
			below := site{childNamespace(s.namespace, s.Target.Node, c.ID), c.ID, head.Seq, i, &head.Tasks[i]}
			if sites, err = descend(ctx, thread, sites, below, depth+1); err != nil {
				return nil, err
			}
		}
	}
	return sites, nil
}

// waiting reports whether running a paused task again would only bring it
// back to the same questions.
func waiting(ctx context.Context, thread *record.Thread, task *record.TaskState) (bool, error) {
	sites, err := descend(ctx, thread, nil, site{TaskState: task}, 0)
	if err != nil || slices.ContainsFunc(sites, func(s site) bool { return s.Status != record.Paused }) {
		return false, err
	}
	// A task that is paused with no question below it is at a breakpoint, and
	// its child's tasks are then pending.
	return slices.ContainsFunc(sites, func(s site) bool { return len(s.Questions()) > 0 }), nil
}
