package api

import (
	"context"
	"math"
	"time"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// This file has what the API says of runs that steer, are delayed or sleep.

// maxDelay is far beyond any real use, and within what a duration holds.
const maxDelay = 100 * 365 * 24 * time.Hour

// checkTiming refuses a request that cannot steer or be delayed, if it asks to.
func checkTiming(req *wire.RunRequest) error {
	steers := req.Strategy == string(queue.Steer)
	switch {
	case req.AfterSeconds < 0 || req.AfterSeconds > maxDelay.Seconds():
		return web.Invalid("after_seconds must lie between 0 and 100 years, and is %v", req.AfterSeconds)
	case req.AfterSeconds > 0 && steers:
		return web.Invalid(`a run that steers cannot have after_seconds: use the multitask_strategy "enqueue"`)
	case req.AfterSeconds > 0 && req.Command != nil && !wire.Absent(req.Command.Resume):
		return web.Invalid("a run that answers an interrupt cannot have after_seconds")
	case steers && !isStart(req):
		return web.Invalid("a run that steers needs input, and cannot have a command: steering answers no interrupt")
	}
	return nil
}

func delayOf(req *wire.RunRequest) time.Duration {
	return time.Duration(math.Ceil(req.AfterSeconds * float64(time.Second)))
}

// steeringOf says what has become of the input of a run that steers. It returns ""
// for any other run, and for one that was cancelled first.
func steeringOf(run queue.Run) string {
	switch {
	case run.IfBusy != queue.Steer:
		return ""
	case run.Joined != "":
		return wire.SteeringJoined
	case run.Attempt > 0:
		return wire.SteeringStarted
	case run.Status.Ended():
		return ""
	}
	return wire.SteeringPending
}

// showRunInFull is showRun with what its record lacks: a large input, and the waits of a run that sleeps.
func (s *server) showRunInFull(ctx context.Context, run queue.Run) (wire.Run, error) {
	shown := showRun(run)
	err := s.addInput(ctx, &shown, run)
	if err != nil || !threads.Sleeps(run) {
		return shown, err
	}
	t, err := s.threads.Get(ctx, run.Thread)
	if err != nil {
		return shown, err
	}
	snap, err := t.State(ctx, "")
	shown.Waiting.Waits = threads.TaskWaits(snap)
	return shown, s.skipDamage(err)
}
