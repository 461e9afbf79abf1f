package recorder

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// This file has what a log does about a checkpoint that an earlier build saved under
// other names or versions. The checkpoint stays as it is. The next one stores the
// upgraded channels whole, so that no committed state mixes the two.

// noteUpgrades compares the tasks of a restored point with the program.
func (l *Log) noteUpgrades(at *record.Point) {
	p := l.Plan.Scope.Program
	renamed := func(to record.Target) bool { return p.CurrentName(to.Node) != to.Node }
	l.storedNodes = nil
	for i := range at.Tasks {
		task := &at.Tasks[i]
		if renamed(task.Target) {
			if l.storedNodes == nil {
				l.storedNodes = map[int]string{}
			}
			l.storedNodes[i] = task.Target.Node
		}
		l.Plan.Outdated = l.Plan.Scope.Schema.AddOutdated(l.Plan.Outdated, task.Writes)
		l.renamedSends = l.renamedSends || slices.ContainsFunc(task.Next, renamed)
	}
}

// ChildNamespace returns the namespace of a child of one of the step's tasks. It has
// the name that the task was stored under, which is what every reader goes by.
func (l *Log) ChildNamespace(index int, id string) string {
	node, renamed := l.storedNodes[index]
	if !renamed {
		node = l.Plan.Tasks[index].Node.Name
	}
	return record.ChildNamespace(l.Namespace, node, id)
}
