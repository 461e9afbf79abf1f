package queue_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A sharedMemory is a saver that several processes could share.
type sharedMemory struct{ *checkpoint.Memory }

func (sharedMemory) ID(context.Context) (string, error) { return "", errors.ErrUnsupported }

func TestQueuesOnOneDatabaseLeaveEachOthersGraphsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := sharedMemory{new(checkpoint.Memory)}
		other, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"other": waiterOn(t, db)}, Sweep: time.Second, Logger: quiet})
		noError(t, err)
		defer func() { noError(t, other.Shutdown(t.Context())) }()

		first := openFor(t, waiterOn(t, db), queue.Config{})
		var runs []queue.Run
		for i := range 20 {
			req := request("sleep")
			req.Options.Thread = fmt.Sprint(i)
			runs = append(runs, first.submit(req))
		}
		first.kill()
		pass(2 * nap)

		second := openFor(t, first.graph, queue.Config{})
		third := openFor(t, waiterOn(t, db), queue.Config{})
		for _, run := range runs {
			wantTrail(t, second.wait(run, nil), "in sleep")
			equal(t, third.look(run).Attempt, 2)
		}
	})
}
