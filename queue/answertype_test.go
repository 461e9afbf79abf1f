package queue_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func askHowMany(_ context.Context, t *graph.Task) error {
	_, err := graph.Question[string, int]{Key: "n"}.Ask(t, "How many?")
	return err
}

// answerInJSON answers a thread's question, and lets all that follows from that happen.
func (s *shop) answerInJSON(thread, value string, want error) {
	s.t.Helper()
	waiting, err := graph.Archive{Saver: s.db}.Interrupts(s.t.Context(), thread, 0)
	noError(s.t, err)
	answer := graph.Answer{ID: waiting[0].ID, Value: json.RawMessage(value)}
	s.wait(s.submit(queue.Request{Graph: "shop", Input: graph.Resume(answer), Options: graph.Options{Thread: thread}}), want)
	passTime(time.Minute)
}

func TestAnAnswerOfTheWrongTypeDoesNotEndAScheduledRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openFor(t, oneNode(t, graph.Config{Checkpointer: new(checkpoint.Memory)}, askHowMany, order), queue.Config{})
		s.setSchedule(hourly("pens", "t"))
		passTime(time.Hour + time.Minute)
		s.answerInJSON("t", "1e30", graph.ErrAnswerType)
		equal(t, s.job().Last.Status, queue.Paused)
		s.answerInJSON("t", "1", nil)
		equal(t, s.job().Last.Status, queue.Done)
	})
}

func TestAnAnswerOfTheWrongTypeDoesNotEndABackgroundTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ask := tool.New("ask", "Ask.", func(ctx context.Context, _ struct{}) (string, error) {
			return "asked", askHowMany(ctx, graph.TaskFrom(ctx))
		})
		start := model.Call{Name: "start_async_task", Args: `{"subagent_type":"clerk","description":"Count."}`}
		clerk := modeltest.Script(model.Assistant("", model.Call{Name: "ask", Args: "{}"}), model.Assistant("counted"))
		g, err := deepagent.New(deepagent.Config{
			Model:        modeltest.Script(model.Assistant("", start), model.Assistant("started"), model.Assistant("heard")),
			Checkpointer: new(checkpoint.Memory), Background: []string{"*"}, Tools: []tool.Tool{ask},
			SubAgents: []deepagent.SubAgent{{Name: "clerk", Description: "Counts.", SystemPrompt: "Count.", Model: clerk}},
		})
		noError(t, err)
		s := openFor(t, g, queue.Config{})
		s.submit(queue.Request{Graph: "shop", Input: agent.Ask("Go."), Options: graph.Options{Thread: "t"}})
		passTime(time.Minute)
		var task string
		for head, err := range s.db.Threads(t.Context(), checkpoint.Query{Metadata: map[string]string{background.ParentKey: "t"}}) {
			noError(t, err)
			task = head.ID
		}
		reports := func() (all []string) {
			for _, m := range state.Messages.Get(s.state()) {
				if background.Ended(m) != "" {
					all = append(all, m.Text())
				}
			}
			return all
		}

		s.answerInJSON(task, "1e30", graph.ErrAnswerType)
		equal(t, reports(), nil)
		s.answerInJSON(task, "1", nil)
		equal(t, len(reports()), 1)
		equal(t, strings.Contains(reports()[0], "counted"), true)
	})
}

// slowWriter is a saver whose clock has moved on by the time that it applies an amendment.
type slowWriter struct{ checkpoint.Memory }

func (s *slowWriter) Amend(ctx context.Context, thread string, claim checkpoint.Claim, change func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	return s.Memory.Amend(ctx, thread, claim, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		a, err := change(agenda)
		if a.Batch.Stores() && a.Batch.Time.IsZero() {
			a.Batch.Time = time.Now().Add(time.Millisecond)
		}
		return a, err
	})
}

// The server shows a run's error on a paused thread only if the thread has not changed since.
func TestTheWriteThatEndsARunIsNoLaterChangeToItsThread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openFor(t, oneNode(t, graph.Config{Checkpointer: new(slowWriter)}, askHowMany, order, trail), queue.Config{})
		run := s.submit(request("pens"))
		s.wait(run, nil)
		head, err := s.db.Thread(t.Context(), "t")
		noError(t, err)
		equal(t, head.Updated, s.look(run).Updated)
	})
}
