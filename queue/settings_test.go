package queue_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

var tenant = graph.Context[string]()

// introduce asks a question, meets an outage until the given time, and then
// writes whom the run is for.
func introduce(until time.Time) func(context.Context, *graph.Task) error {
	return func(ctx context.Context, t *graph.Task) error {
		if _, err := query.Ask(t, "sure?"); err != nil {
			return err
		}
		if time.Now().Before(until) {
			return model.ErrUnavailable
		}
		who, err := tenant.From(ctx)
		if err != nil {
			who = "nobody"
		}
		trail.Append(t, t.Principal()+"@"+who)
		return nil
	}
}

func TestTheStoredRunOutlivesAnswersOutagesAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		g := oneNode(t, graph.Config{Checkpointer: db}, introduce(time.Now().Add(time.Hour)), trail)
		s := openFor(t, g, queue.Config{})
		s.submit(queue.Request{Graph: "shop", Options: graph.Options{
			Thread: "t", Principal: "ana", Context: tenant.Of("acme"), StepLimit: 7,
			Budget: graph.Budget{Calls: 3, Cost: 1.5}, Labels: map[string]string{"tier": "gold"},
		}})

		intruder := s.yes()
		intruder.Options.Context = tenant.Of("other")
		equal(t, s.look(s.submit(intruder)).Status, queue.Failed)

		answer := s.yes()
		answer.Options.Principal = "bob"
		answer.Options.Budget.Calls = 4
		run := s.submit(answer)
		s.wantWaiting(run, queue.ForOutage)
		s.kill()

		// A limit that someone changes during the wait is not set back by the retry.
		_, err := g.Invoke(t.Context(), graph.Resume(), graph.Options{Thread: "t", Budget: graph.Budget{Calls: 5}})
		wantError(t, err, model.ErrUnavailable)

		s = openFor(t, g, queue.Config{})
		snap := s.wait(run, nil)
		wantTrail(t, snap, "ana@acme")
		equal(t, snap.Run, graph.Run{
			Principal: "ana", Context: json.RawMessage(`"acme"`), StepLimit: 7,
			Budget: graph.Budget{Calls: 5, Cost: 1.5}, Labels: map[string]string{"tier": "gold"},
		})
		decisions, err := graph.Archive{Saver: db}.Decisions(t.Context(), "t")
		noError(t, err)
		equal(t, decisions[0].By, "bob")

		s.submit(queue.Request{Graph: "shop", Options: graph.Options{Thread: "t"}})
		wantTrail(t, s.wait(s.submit(s.yes()), nil), "ana@acme @nobody")
	})
}

// queueFormat1 stores a run as that format did, and returns it.
func (s *shop) queueFormat1(id string, writer *graph.Graph, in graph.Input) queue.Run {
	s.t.Helper()
	input, err := writer.EncodeInput(in)
	noError(s.t, err)
	s.amend(checkpoint.Amendment{
		Batch: checkpoint.Batch{Append: []checkpoint.Record{{Log: "run-" + id, Seq: 1, Data: fmt.Appendf(nil, `{"input":%s}`, input)}}},
		Put:   []checkpoint.Run{{ID: id, Stage: checkpoint.Open, Data: []byte(`{"v":1,"graph":"shop","if_busy":"enqueue"}`)}},
	})
	time.Sleep(time.Minute) // A sweep finds it.
	return queue.Run{Thread: "t", ID: id}
}

func TestTheContextChannelOfAFormat1RunBecomesItsContext(t *testing.T) {
	runContext := state.Value[string]("run_context")
	for _, channels := range [][]state.Channel{{trail}, {trail, runContext}} {
		synctest.Test(t, func(t *testing.T) {
			work := introduce(time.Time{})
			old := oneNode(t, graph.Config{}, work, trail, runContext)
			s := openFor(t, oneNode(t, graph.Config{Checkpointer: new(checkpoint.Memory)}, work, channels...), queue.Config{})

			s.queueFormat1("1", old, graph.With(runContext.Of("acme"), trail.Of("in")))
			next := s.queueFormat1("2", old, graph.With(runContext.Of("beta")))
			s.wantWaiting(next, queue.ForPause)
			answer := s.queueFormat1("3", old, s.yes().Input.With(runContext.Of("other")))
			wantTrail(t, s.wait(answer, nil), "in @acme")
			wantTrail(t, s.wait(s.submit(s.yes()), nil), "in @acme @beta")
		})
	}
}
