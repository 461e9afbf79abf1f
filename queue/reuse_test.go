package queue_test

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestCallerMayChangeItsRequestAfterSubmit(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		req := request("hold")
		req.Options.Labels = map[string]string{"team": "billing"}
		req.Options.PauseAfter = []string{"second"}
		req.Data = json.RawMessage("1")
		run := s.submit(req)
		req.Options.Labels["team"] = "other"
		req.Options.PauseAfter[0] = "other"
		req.Data[0] = '2'
		close(s.release)

		equal(t, string(run.Data), "1")
		equal(t, s.wait(run, nil).Run, graph.Run{Labels: map[string]string{"team": "billing"}, PauseAfter: []string{"second"}})
		for e, err := range s.Stream(t.Context(), "t", run.ID, queue.StreamOptions{}) {
			noError(t, err)
			equal(t, e.Labels["team"], "billing")
		}
	})
}

// A runSpy calls beforeRun once, before the next read of a run.
type runSpy struct {
	checkpoint.Memory
	beforeRun func()
}

func (s *runSpy) Run(ctx context.Context, thread, id string) (checkpoint.Run, error) {
	if call := s.beforeRun; call != nil {
		s.beforeRun = nil
		call()
	}
	return s.Memory.Run(ctx, thread, id)
}

func TestRepeatOfARunThatIsBeingRemovedIsANewRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(runSpy)
		s := openShop(t, db, queue.Config{})
		req := request("tea")
		req.ID = "r"
		s.submit(req)
		db.beforeRun = func() { noError(t, s.Delete(t.Context(), "t", "r")) }
		s.wait(s.submit(req), nil)
		s.wantRuns("done")
	})
}

func TestReaderGetsNothingOfALaterThreadWithTheSameName(t *testing.T) {
	for _, kinds := range []graph.EventKind{0, graph.EventTaskStart | graph.EventEnd} {
		for _, nextID := range []string{"r", "other"} {
			inShop(t, func(t *testing.T, s *shop) {
				req := request("tea")
				req.ID = "r"
				s.submit(req)
				replaced := false
				var last error
				for e, err := range s.Stream(t.Context(), "t", "r", queue.StreamOptions{Events: kinds}) {
					last = err
					if e.State != nil {
						equal(t, order.Get(e.State), "tea")
					}
					if !replaced {
						replaced = true
						noError(t, graph.Archive{Saver: s.db}.Delete(t.Context(), "t"))
						time.Sleep(time.Second)
						req = request("coffee")
						req.ID = nextID
						s.submit(req)
					}
				}
				wantError(t, last, checkpoint.ErrNotFound)
			})
		}
	}
}
