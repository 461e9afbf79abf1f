package server_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

type payment struct {
	Amount int `json:"amount"`
}

var paid = graph.Signal[payment]{Name: "paid"}

// order has one node, which waits in the way that the script's last word says.
func (s *shop) order() *graph.Graph {
	b := graph.New("order", script, trail)
	b.Node("wait", func(ctx context.Context, t *graph.Task) error {
		words := script.Get(t)
		outcome := words[len(words)-1]
		var err error
		switch outcome {
		case "sleep":
			err = graph.Sleep(ctx, "nap", time.Hour)
		case "pay":
			var p payment
			p, err = paid.WaitFor(ctx, 24*time.Hour)
			outcome = fmt.Sprint("paid ", p.Amount)
		case "ask":
			outcome, err = graph.Question[string, string]{Key: "colour", Expires: time.Hour}.Ask(t, "which?")
		}
		if errors.Is(err, graph.ErrExpired) {
			outcome, err = "expired", nil
		}
		trail.Append(t, outcome)
		return err
	})
	b.Edge(graph.Start, "wait")
	g, err := b.Compile(graph.Config{Checkpointer: s.saver, Signals: []graph.AnySignal{paid}})
	must(s.t, err)
	return g
}

// A runMeter is a memory saver that counts the runs that are listed.
type runMeter struct {
	checkpoint.Memory
	runs atomic.Int64
}

func (m *runMeter) Runs(ctx context.Context, q checkpoint.RunQuery) iter.Seq2[checkpoint.Run, error] {
	return func(yield func(checkpoint.Run, error) bool) {
		for run, err := range m.Memory.Runs(ctx, q) {
			m.runs.Add(1)
			if !yield(run, err) {
				return
			}
		}
	}
}

// ordering is like served, with the graph "order" too. Its clock starts at midnight on 2000-01-01.
func ordering(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := shopOn(t, new(runMeter))
		s.graphs["order"] = s.order()
		test(t, s.another())
	})
}

func ordered(word string) string { return strings.Replace(do(word), "flow", "order", 1) }

func (s *site) run(path string) wire.Run {
	s.t.Helper()
	return as[wire.Run](s.ok("GET "+path, ""))
}

func encoded[T any](v T) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}

// pass moves the bubble's clock on, and lets all that is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

const napping = `[{"kind":"sleep","key":"nap","node":"wait","until":"2000-01-01T01:00:00Z"}]`

func TestSleepingThreadSaysUntilWhen(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		path := s.start(ordered("sleep"))
		thread, state := s.thread(), s.state()
		equal(t, "the thread", []any{thread.Status, len(thread.Interrupts), thread.Error}, "[interrupted 0 ]")
		equal(t, "its waits", encoded(thread.Waits), napping)
		equal(t, "the state's", encoded(state.Waits), napping)
		equal(t, "next, which clients would take for a breakpoint", state.Next, "[]")
		equal(t, "the run's wait", encoded(s.run(path).Waiting),
			`{"reason":"time","message":"the run sleeps until 2000-01-01T01:00:00Z","until":"2000-01-01T01:00:00Z","waits":`+napping+`}`)
		contains(t, s.ok("POST /threads/search", `{"select":["waits"]}`).text(), napping)
		contains(t, s.ok("POST /page/summaries", `{"threads":["t"]}`).text(), napping)

		s.start(ordered("later"))
		equal(t, "with input behind it", s.thread().Status, "interrupted")
		events := s.ok("GET "+path+"/stream", "").events()
		if text := fmt.Sprint(events); strings.Contains(text, wire.InterruptKey) || len(named(events, "end")) != 1 {
			t.Errorf("the stream should go on through the sleep: %s", text)
		}
		synctest.Wait()
		equal(t, "the trail", s.thread().Values["trail"], `["sleep","later"]`)
	})
}

func TestSleepingRunOutlastsItsConnection(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		stream := s.ok("POST /threads/t/runs/stream", ordered("sleep")+`,"on_disconnect":"cancel"}`)
		synctest.Wait()
		stream.hangUp()
		pass(2 * time.Hour)
		equal(t, "the run", s.status(stream.header.Get("Content-Location")), "success")
	})
}

func TestSignalWakesItsThreadOnce(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		path := s.start(ordered("pay"))
		equal(t, "the waits", encoded(s.run(path).Waiting.Waits), `[{"kind":"signal","key":"paid","node":"wait","until":"2000-01-02T00:00:00Z"}]`)
		for range 2 {
			s.call(http.StatusAccepted, "POST /threads/t/signals/paid", `{"id":"p1","value":{"amount":5}}`)
			synctest.Wait()
			equal(t, "the run", s.status(path), "success")
		}
		equal(t, "the trail", s.finish(ordered("pay"))["trail"], `["paid 5","expired"]`)
	})
}

func TestSignalBeforeTheFirstRunIsKept(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		s.ok("POST /threads", `{"thread_id":"t"}`)
		s.refuses(422, "POST /threads/t/signals/paid", `{"value":{"amount":5}}`, "graph_id")
		s.ok("PATCH /threads/t", `{"metadata":{"graph_id":"order"}}`)
		s.call(http.StatusAccepted, "POST /threads/t/signals/paid", `{"value":{"amount":5}}`)
		equal(t, "the trail", s.finish(ordered("pay"))["trail"], `["paid 5"]`)
	})
}

func TestBadSignalsAreRefusedByName(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		const route, good = "POST /threads/t/signals/paid", `{"value":{"amount":5}}`
		s.refuses(404, route, good, `thread "t"`)
		s.start(ordered("sleep"))
		s.refuses(422, "POST /threads/t/signals/sent", good, `no signal "sent"`, `"paid"`)
		s.refuses(422, route, `{"value":{"amount":"five"}}`, "amount", "integer")
		s.refuses(422, route, `{"amount":5}`, `unknown key "amount"`)
		s.refuses(422, route, ``, "no value")
		s.refuses(422, route, `{"id":7,"value":{"amount":5}}`, "id must be a string")
		s.refuses(413, route, `{"value":"`+strings.Repeat("x", inbox.MaxData)+`"}`, "1 MiB")
		for range inbox.MaxMessages {
			must(t, s.queue.Signal(t.Context(), "t", paid.Of("", payment{})))
		}
		s.refuses(429, route, good, "inbox is full")
		s.refuses(429, "POST /threads/t/runs", ordered("x")+steer+"}", "inbox is full")
	})
}

func TestLateAnswerIsRefusedAsExpired(t *testing.T) {
	for _, fired := range []bool{true, false} {
		t.Run(fmt.Sprint("fired ", fired), func(t *testing.T) {
			ordering(t, func(t *testing.T, s *site) {
				s.start(ordered("ask"))
				in := s.state().Interrupts[0]
				equal(t, "the deadline", encoded(in.Deadline), `"2000-01-01T01:00:00Z"`)
				if !fired {
					s.halt()
				}
				pass(time.Hour + time.Minute)
				late := strings.Replace(keyed(in.ID, `"red"`), "agent", "order", 1) + "}"
				s.refuses(409, "POST /threads/t/runs", late, "expired at 2000-01-01T01:00:00Z")
				s.refuses(410, "POST /page/answer", ruling("r", in.ID, `"json":"\"red\""`), "expired")
				d := s.decisions()[0]
				equal(t, "the decision", []any{d.Stage, d.Deadline.Equal(in.Deadline)}, "[expired true]")
			})
		})
	}
}

func TestRunThatTheQueueAddsCanBeFollowed(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		s.start(ordered("ask"))
		pass(time.Hour + time.Minute)
		runs := as[[]wire.Run](s.ok("GET /threads/t/runs", ""))
		equal(t, "the runs", []any{len(runs), runs[0].Status, len(runs[0].Metadata), runs[0].AssistantID == runs[1].AssistantID}, "[2 success 0 true]")
		path := "/threads/t/runs/" + runs[0].RunID
		equal(t, "its values", as[wire.Object](s.ok("GET "+path+"/join", ""))["trail"], `["expired"]`)
		values := named(s.ok("GET "+path+"/stream", "").events(), "values")
		contains(t, values[len(values)-1], `["expired"]`)
	})
}

func TestDelayedRunBlocksNothing(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		path := s.start(ordered("late") + `,"after_seconds":90.5,"run_id":"r"`)
		equal(t, "its wait", encoded(s.run(path).Waiting), `{"reason":"start","message":"the run starts at 2000-01-01T00:01:30Z","until":"2000-01-01T00:01:30.5Z"}`)
		equal(t, "the thread", s.thread().Status, "idle")
		equal(t, "its waits", encoded(s.thread().Waits), `[{"kind":"start","key":"r","until":"2000-01-01T00:01:30.5Z"}]`)
		equal(t, "busy threads", s.ok("POST /threads/count", `{"status":"busy"}`).text(), "0")
		s.finish(ordered("now") + `,"multitask_strategy":"reject"`)
		equal(t, "the trail", as[wire.Object](s.ok("GET "+path+"/join", ""))["trail"], `["now","late"]`)
		equal(t, "with no thread", as[wire.Object](s.ok("POST /runs/wait", ordered("x")+`,"after_seconds":3600}`))["trail"], `["x"]`)
	})
}

func TestParkedRunsAreCancelledAndDeleted(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		park := func() []string {
			return []string{s.start(ordered("sleep")), s.start(ordered("late") + `,"after_seconds":60`)}
		}
		paths := park()
		s.call(http.StatusNoContent, "POST /runs/cancel?wait=1", `{"status":"pending"}`)
		equal(t, "the waits", len(s.thread().Waits), "0")
		pass(2 * time.Hour)
		equal(t, "the runs", []string{s.status(paths[0]), s.status(paths[1])}, "[interrupted interrupted]")
		equal(t, "all runs", len(as[[]wire.Run](s.ok("GET /threads/t/runs", ""))), "2")

		park()
		s.call(http.StatusNoContent, "DELETE /threads/t", "")
		pass(2 * time.Hour)
		s.refuses(404, "GET /threads/t", "")
	})
}

func TestListsReadNoParkedRuns(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		for i := range 100 {
			_, err := s.queue.Submit(t.Context(), queue.Request{Graph: "order", Input: graph.With(script.Of("sleep")), Options: graph.Options{Thread: fmt.Sprint(i)}})
			must(t, err)
		}
		synctest.Wait()
		meter := &s.saver.(*runMeter).runs
		meter.Store(0)
		contains(t, s.ok("POST /threads/search", `{"limit":1}`).text(), napping)
		equal(t, "busy threads", s.ok("POST /threads/count", `{"status":"busy"}`).text(), "0")
		equal(t, "paused threads", s.ok("POST /threads/count", `{"status":"interrupted"}`).text(), "100")
		s.inbox(50)
		if n := meter.Load(); n > 5 {
			t.Errorf("%d runs were read, want at most 5", n)
		}
		equal(t, "the graph of a sleeping thread", s.summary("7").Graph, "order")
	})
}

const steer = `,"multitask_strategy":"steer"`

func TestSteeringJoinsTheRunOrStartsTheNext(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		id := s.pause("7")[0]
		path := s.start(say("hurry") + steer)
		equal(t, "while the approval waits", []any{s.run(path).Steering, s.thread().Status, len(s.state().Interrupts)}, "[pending interrupted 1]")
		host := as[wire.Run](s.ok("POST /threads/t/runs", keyed(id, `{"decisions":[{"type":"approve"}]}`)+"}"))
		end := named(s.ok("GET "+path+"/stream", "").events(), "end")[0]
		contains(t, end, `"status":"success","steering":"joined","joined_run_id":"`+host.RunID)
		synctest.Wait()
		run := s.run(path)
		equal(t, "afterwards", []any{run.Status, run.Steering, run.Joined == host.RunID}, "[success joined true]")
		equal(t, "the conversation", texts(t, s.thread().Values), "refund 7 | On it. | Done: refunded 7 | hurry | You said hurry")

		contains(t, named(s.stream(say("more")+steer).events(), "end")[0], `"steering":"started"`)
		equal(t, "with no thread", texts(t, as[wire.Object](s.ok("POST /runs/wait", say("hi")+steer+"}"))), "hi | You said hi")
	})
}

func TestBadTimingIsRefusedByName(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		answer := keyed(s.pause("7")[0], `{"decisions":[{"type":"approve"}]}`)
		for request, why := range map[string]string{
			say("x") + `,"after_seconds":-1`:                                        "after_seconds must lie",
			say("x") + `,"after_seconds":1e30`:                                      "after_seconds must lie",
			say("x") + `,"after_seconds":1` + steer:                                 "cannot have after_seconds",
			answer + `,"after_seconds":1`:                                           "cannot have after_seconds",
			answer + steer:                                                          "answers no interrupt",
			`{"assistant_id":"agent"` + steer:                                       "needs input",
			say("x") + `,"webhook":"/hook"`:                                         "serve --notify",
			say("x") + steer + `,"checkpoint_id":"` + s.state().Checkpoint.ID + `"`: "cannot have a checkpoint",
			say(strings.Repeat("x", inbox.MaxData)) + steer:                         "1 MiB",
		} {
			s.refuses(422, "POST /threads/t/runs", request+"}", why)
		}
		equal(t, "the refunds", s.refunded(), "[]")
	})
}

func TestSleepCanBeEndedFromOutside(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		path := s.start(ordered("sleep"))
		s.refuses(409, "POST /threads/t/runs", ordered("x")+`,"multitask_strategy":"reject"}`)
		s.start(ordered("now") + `,"multitask_strategy":"interrupt"`)
		equal(t, "after new input", []any{s.status(path), s.thread().Status, string(s.thread().Values["trail"])}, `[interrupted idle ["now"]]`)

		path = s.start(ordered("sleep"))
		s.ok("POST /threads/t/state", `{"as_node":"__end__"}`)
		pass(time.Minute)
		equal(t, "after an edit", []any{s.status(path), s.thread().Status, len(s.thread().Waits)}, "[success idle 0]")
	})
}

func TestDelayedRunThatIsRejectedIsNoErrorOfItsThread(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		s.start(ordered("sleep"))
		path := s.start(ordered("late") + `,"after_seconds":60,"multitask_strategy":"reject"`)
		pass(2 * time.Minute)
		equal(t, "the run, and the thread's error", []any{s.status(path), s.thread().Error}, "[error ]")
		pass(time.Hour)
		equal(t, "afterwards", []any{s.thread().Status, s.thread().Error}, "[idle ]")
	})
}

func TestSleepersBuryNoApproval(t *testing.T) {
	ordering(t, func(t *testing.T, s *site) {
		inbox := func() []string {
			synctest.Wait()
			equal(t, "the threads that ask", s.inbox(50), "[asks]")
			ids, _ := s.listed("status=waiting")
			return ids
		}
		s.ok("POST /threads/asks/runs", ordered("ask")+"}")
		s.ok("POST /threads/stops/runs", ordered("sleep")+`,"interrupt_before":"wait"}`)
		pass(time.Second)
		for i := range 60 {
			s.ok(fmt.Sprintf("POST /threads/%d/runs", i), ordered([]string{"sleep", "pay"}[i%2])+"}")
		}
		equal(t, "the inbox", inbox(), "[stops asks]")

		s.ok("POST /threads/stops/runs", `{"assistant_id":"order"}`)
		equal(t, "past the breakpoint", inbox(), "[asks]")
	})
}
