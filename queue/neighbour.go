package queue

import (
	"context"
	"log/slog"
	"time"
)

// A sharedDatabase is a saver that several processes can use at once. See cluster.Saver.
type sharedDatabase interface {
	ID(context.Context) (string, error)
}

// leaves reports whether a run is not for this queue's own executor, since the queue
// lacks its graph and another on the same database may have it. The sweep of that one
// finds the run. Any queue can end a run that has been cancelled.
func (q *Queue) leaves(e *entry) bool {
	_, isLocal := q.config.Executor.(*local)
	_, shared := q.saver.(sharedDatabase)
	return isLocal && shared && e != nil && !e.Cancel && q.graphs[e.Graph] == nil
}

// unwantedAfter is how long such a run may wait before the log says so.
const unwantedAfter = 15 * time.Minute

// noteLeft logs a run that has been left to another queue, if none has taken it.
func (q *Queue) noteLeft(e *entry) {
	if !e.Executing && !e.Slept && time.Since(e.Updated) > unwantedAfter {
		q.log(slog.LevelWarn, "a run waits for a queue that has its graph: start one, or cancel the run",
			"thread", e.stored.Thread, "run", e.stored.ID, "graph", e.Graph)
	}
}
