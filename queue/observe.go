package queue

import (
	"log/slog"
	"time"
)

// An Observer is told what a queue does in this process, for metrics. Package otelqueue
// has one. Its functions may be nil. They must be quick, and safe for concurrent use.
type Observer struct {
	// RunEnded is called once the outcome of a run is stored. A crash may lose the call.
	RunEnded func(Run)

	// TimerFired is called as the queue acts on a due time, with how late it is.
	TimerFired func(late time.Duration)
}

// observeEnds reports the runs of a line that has just been stored.
func (q *Queue) observeEnds(l *line) {
	if q.config.Observer.RunEnded == nil {
		return
	}
	for _, e := range l.entries {
		run := q.show(e)
		if run.Status.Ended() {
			q.observe(func() { q.config.Observer.RunEnded(run) })
		}
	}
}

func (q *Queue) observeTimer(due time.Time) {
	if q.config.Observer.TimerFired != nil {
		q.observe(func() { q.config.Observer.TimerFired(time.Since(due)) })
	}
}

// observe keeps a panic in an observer from failing work that is done.
func (q *Queue) observe(call func()) {
	err := guard(func() error {
		call()
		return nil
	})
	if err != nil {
		q.log(slog.LevelWarn, "the queue's observer has failed", "error", err)
	}
}
