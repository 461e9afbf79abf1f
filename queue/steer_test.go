package queue_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// obliging calls the tool that the last message names after "use ", and otherwise says "ok".
func obliging() model.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		name, uses := strings.CutPrefix(req.Messages[len(req.Messages)-1].Text(), "use ")
		if uses {
			return model.Assistant("call", modeltest.Call(name, "{}")), nil
		}
		return model.Assistant("ok"), nil
	})
}

func openDesk(t *testing.T, wrap func(*graph.Graph, checkpoint.Saver) *graph.Graph) *shop {
	release := make(chan struct{})
	slow := func(ctx context.Context, _ struct{}) (string, error) {
		select {
		case <-release:
			return "result", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	sub, err := agent.New(agent.Config{Model: obliging(), Tools: []tool.Tool{tool.New("slow", "Waits.", slow)}})
	noError(t, err)
	helper := func(ctx context.Context, _ struct{}) (string, error) {
		res, err := compiled.Graph(sub).Delegate(ctx, compiled.Request{Messages: []model.Message{model.User("use slow")}})
		return "[" + said(res.Messages) + "]", err
	}
	gated := func(context.Context, struct{}) (string, error) { return "result", nil }
	config := agent.Config{
		Model: obliging(), InterruptOn: agent.Gate("gated"), Checkpointer: new(checkpoint.Memory),
		Tools: []tool.Tool{tool.New("slow", "Waits.", slow), tool.New("helper", "Delegates.", helper), tool.New("gated", "Asks.", gated)},
	}
	g, err := agent.New(config)
	noError(t, err)
	if wrap != nil {
		g = wrap(g, config.Checkpointer)
	}
	s := openFor(t, g, queue.Config{})
	s.release = release
	return s
}

func atDesk(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) { test(t, openDesk(t, nil)) })
}

func said(messages []model.Message) string {
	var texts []string
	for _, m := range messages {
		texts = append(texts, m.Text())
	}
	return strings.Join(texts, ",")
}

func steering(text string) queue.Request {
	return queue.Request{Graph: "shop", Input: agent.Ask(text), Options: graph.Options{Thread: "t", Abandon: true}, IfBusy: queue.Steer}
}

func wantSaid(t *testing.T, snap *graph.Snapshot, want string) {
	t.Helper()
	equal(t, said(state.Messages.Get(snap)), want)
}

func TestSteeringFollowsTheResultsThatAreDue(t *testing.T) {
	asSubgraph := func(g *graph.Graph, db checkpoint.Saver) *graph.Graph {
		b := graph.New("flow", state.Messages)
		b.Subgraph("agent", g)
		b.Edge(graph.Start, "agent")
		flow, err := b.Compile(graph.Config{Checkpointer: db})
		noError(t, err)
		return flow
	}
	for _, wrap := range []func(*graph.Graph, checkpoint.Saver) *graph.Graph{nil, asSubgraph} {
		synctest.Test(t, func(t *testing.T) {
			s := openDesk(t, wrap)
			first := s.submit(steering("use slow"))
			req := steering("one")
			req.ID = "once"
			one := s.submit(req)
			two := s.submit(steering("two"))
			s.submit(req)
			close(s.release)

			wantSaid(t, s.wait(two, nil), "use slow,call,result,one,two,ok")
			equal(t, s.look(one).Joined, first.ID)
			equal(t, s.look(first).Joined, "")
			s.submit(req)
			s.wantRuns("done done done")
			s.wantEmptyInbox()
		})
	}
}

func TestSteeringReachesNoSubagent(t *testing.T) {
	atDesk(t, func(t *testing.T, s *shop) {
		s.submit(steering("use helper"))
		run := s.submit(steering("one"))
		close(s.release)
		wantSaid(t, s.wait(run, nil), "use helper,call,[call,result,ok],one,ok")
	})
}

func TestSteeringAnswersNoApproval(t *testing.T) {
	atDesk(t, func(t *testing.T, s *shop) {
		s.submit(steering("use gated"))
		run := s.submit(steering("use gated"))
		s.wantWaiting(run, queue.ForPause)

		answer := s.submit(resuming(agent.Approvals(s.state())[0].Approve()))
		snap := s.wait(run, nil)
		wantSaid(t, snap, "use gated,call,result,use gated,call")
		equal(t, len(snap.Interrupts), 1)
		equal(t, s.look(run).Joined, answer.ID)
		s.wantRuns("paused paused paused")
	})
}

func TestSteeringThatADirectCallTookIsNotAppliedAgain(t *testing.T) {
	atDesk(t, func(t *testing.T, s *shop) {
		s.submit(steering("use gated"))
		run := s.submit(steering("one"))
		_, err := s.graph.Invoke(t.Context(), graph.Resume(agent.Approvals(s.state())[0].Approve()), graph.Options{Thread: "t"})
		noError(t, err)
		wantSaid(t, s.wait(run, nil), "use gated,call,result,one,ok")
	})
}

func TestCancellingSteering(t *testing.T) {
	atDesk(t, func(t *testing.T, s *shop) {
		s.submit(steering("use slow"))
		noError(t, s.Cancel(t.Context(), "t", s.submit(steering("withdrawn")).ID))
		joined := s.submit(steering("use slow"))
		s.release <- struct{}{}
		synctest.Wait()
		s.wantRuns("running cancelled running")

		noError(t, s.Cancel(t.Context(), "t", joined.ID))
		wantSaid(t, s.wait(joined, context.Canceled), "use slow,call,result,use slow,call")
		s.wantRuns("cancelled cancelled cancelled")
		s.wantEmptyInbox()
	})
}

func TestOnlyNewInputCanSteer(t *testing.T) {
	atDesk(t, func(t *testing.T, s *shop) {
		for _, in := range []graph.Input{graph.Resume(), graph.Replay(), graph.With(func(w state.Writer) { state.Messages.Remove(w, "m") }), agent.Ask("a").And(graph.Goto("model"))} {
			req := steering("")
			req.Input = in
			_, err := s.Submit(t.Context(), req)
			equal(t, err != nil && strings.Contains(err.Error(), "must be new input"), true)
		}
		s.refuses(steering(strings.Repeat("x", 1<<20)), graph.ErrLimit)
	})
}

// This runs on the real scheduler, so that messages meet runs at every point of ending.
func TestMessagesAroundTheEndOfARunAreEachAppliedOnceInOrder(t *testing.T) {
	s := openDesk(t, nil)
	var sent []string
	var runs []queue.Run
	for i := range 1000 {
		sent = append(sent, fmt.Sprint(i))
		run, err := s.Submit(t.Context(), steering(sent[i]))
		noError(t, err)
		runs = append(runs, run)
		if i%100 == 99 || i%7 == 0 {
			s.wait(runs[max(i-i%3, 0)], nil)
		}
	}
	s.wait(runs[len(runs)-1], nil)

	texts := strings.Split(said(state.Messages.Get(s.state())), ",")
	equal(t, slices.DeleteFunc(texts, func(text string) bool { return text == "ok" }), sent)
	started := 0
	for _, run := range runs {
		if s.look(run).Joined == "" {
			started++
		}
	}
	inputs := 0
	for snap, err := range s.graph.History(t.Context(), graph.Options{Thread: "t"}) {
		noError(t, err)
		if snap.Source == graph.SourceInput {
			inputs++
		}
	}
	equal(t, started, inputs)
}

// The reply that has read it is either the run's last, or calls a tool.
func TestSteeringThatIsCancelledWhileAModelReadsItIsNotApplied(t *testing.T) {
	for _, text := range []string{"never mind", "use quick"} {
		synctest.Test(t, func(t *testing.T) {
			turns := make(chan struct{})
			slowly := modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
				<-turns
				return obliging().Generate(ctx, req, nil)
			})
			quick := tool.New("quick", "Returns.", func(context.Context, struct{}) (string, error) { return "result", nil })
			g, err := agent.New(agent.Config{Model: slowly, Tools: []tool.Tool{quick}, Checkpointer: new(checkpoint.Memory)})
			noError(t, err)
			s := openFor(t, g, queue.Config{})
			first := s.submit(steering("use quick"))
			second := s.submit(steering(text))
			turns <- struct{}{}
			synctest.Wait()

			noError(t, s.Cancel(t.Context(), "t", second.ID))
			close(turns)
			wantSaid(t, s.wait(first, nil), "use quick,call,result,ok")
			s.wait(second, context.Canceled)
			s.wantEmptyInbox()
		})
	}
}

func TestSteeringWhoseRunIsDamagedIsReadOnlyOnce(t *testing.T) {
	atDesk(t, func(t *testing.T, s *shop) {
		first := s.submit(steering("use slow"))
		lost := s.submit(steering("lost"))
		noError(t, s.db.Amend(t.Context(), "t", nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
			a.Put = agenda.Open[1:]
			a.Put[0].Data = []byte("damaged")
			return a, nil
		}))
		close(s.release)
		wantSaid(t, s.wait(first, nil), "use slow,call,result,ok")
		equal(t, s.look(lost).Status, queue.Failed)
		s.wantEmptyInbox()
	})
}
