package remote_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/tool"
)

var shipped = graph.Signal[string]{Name: "shipped"}

// A direct transport hands requests to a handler, so that a bubble's clock can move.
type direct struct {
	handler  http.Handler
	requests atomic.Int64
}

func (d *direct) RoundTrip(r *http.Request) (*http.Response, error) {
	d.requests.Add(1)
	w := httptest.NewRecorder()
	d.handler.ServeHTTP(w, r)
	return w.Result(), r.Context().Err()
}

// patient runs a test in a bubble, with a site whose tool "nap" sleeps for a day and
// "track" waits for a signal. "pay" and the question of "choose" expire after an hour.
func patient(t *testing.T, test func(*testing.T, *site, *direct)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t}
		tools := []tool.Tool{
			tool.New("nap", "Sleep.", func(ctx context.Context, _ struct{}) (string, error) {
				return "rested", graph.Sleep(ctx, "nap", 24*time.Hour)
			}),
			tool.New("track", "Wait.", func(ctx context.Context, _ struct{}) (string, error) { return shipped.Wait(ctx) }),
			tool.New("pay", "Pay.", func(context.Context, struct{}) (string, error) { return "paid", nil }),
			tool.New("choose", "Ask.", func(ctx context.Context, _ struct{}) (int, error) {
				return graph.Question[string, int]{Key: "colour", Expires: time.Hour}.Ask(graph.TaskFrom(ctx), "which?")
			}),
		}
		s.agent = must(agent.New(agent.Config{
			Model: modeltest.Func(obedient), Tools: tools, InterruptOn: agent.Gates{"pay": {Expires: time.Hour}},
			Signals: []graph.AnySignal{shipped}, Checkpointer: new(checkpoint.Memory),
		}))(t)
		s.queue = queueOf(t, s.agent)
		transport := &direct{handler: must(server.New(s.queue, server.Config{Token: "the-secret"}))(t)}
		s.Endpoint = remote.Endpoint{URL: "http://localhost", Token: "the-secret", HTTPClient: &http.Client{Transport: transport}}
		test(t, s, transport)
	})
}

func queueOf(t *testing.T, g *graph.Graph) *queue.Queue {
	q := must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"agent": g}, Logger: slog.New(slog.DiscardHandler)}))(t)
	t.Cleanup(func() { _ = q.Shutdown(t.Context()) })
	return q
}

// newestRun returns that of the site, which need not have ended.
func (s *site) newestRun() queue.Run {
	for run, err := range s.queue.Runs(s.t.Context(), queue.Query{}) {
		return must(run, err)(s.t)
	}
	return queue.Run{}
}

// pass moves the bubble's clock on, and lets all that is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestCallerSleepsWithTheRemoteThread(t *testing.T) {
	patient(t, func(t *testing.T, s *site, web *direct) {
		g := s.parent(new(checkpoint.Memory))
		res := invoke(t, g, agent.Ask(delegate("far", "nap {}")))
		equal(t, res.Status, checkpoint.Paused)
		equal(t, res.Due().Equal(s.newestRun().Waiting.Until), true)
		equal(t, invoke(t, g, graph.Resume()).Due(), res.Due())
		pass(time.Until(res.Due()))
		equal(t, agent.Answer(invoke(t, g, graph.Resume())), "rested")
		equal(t, web.requests.Load() < 30, true)
	})
}

func TestCallerWithNoInboxWaitsInPlace(t *testing.T) {
	patient(t, func(t *testing.T, s *site, _ *direct) {
		res := must(s.parent(nil).Invoke(t.Context(), agent.Ask(delegate("far", "nap {}")), graph.Options{}))(t)
		equal(t, agent.Answer(res), "rested")
	})
}

func TestRunCancelledInItsSleepIsNotStartedAgain(t *testing.T) {
	patient(t, func(t *testing.T, s *site, _ *direct) {
		g := s.parent(new(checkpoint.Memory))
		invoke(t, g, agent.Ask(delegate("far", "nap {}")))
		run := s.newestRun()
		must(0, s.queue.Cancel(t.Context(), run.Thread, run.ID))(t)
		pass(25 * time.Hour)
		contains(t, agent.Answer(invoke(t, g, graph.Resume())), "cancelled on its server")
		s.want("cancelled", "")
	})
}

func TestQueuedCallerNoticesASignal(t *testing.T) {
	patient(t, func(t *testing.T, s *site, web *direct) {
		q := queueOf(t, s.parent(new(checkpoint.Memory)))
		run := must(q.Submit(t.Context(), queue.Request{Graph: "agent", Input: agent.Ask(delegate("far", "track {}")), Options: here}))(t)
		pass(24 * time.Hour)
		equal(t, must(q.Run(t.Context(), run.Thread, run.ID))(t).Waiting.Reason, queue.ForTime)
		equal(t, web.requests.Load() < 400, true)

		must(0, s.queue.Signal(t.Context(), s.newestRun().Thread, shipped.Of("", "by air")))(t)
		sent := time.Now()
		equal(t, agent.Answer(must(q.Wait(t.Context(), run.Thread, run.ID))(t)), "by air")
		equal(t, time.Since(sent) <= 15*time.Minute, true)
	})
}

func TestRelayedRequestsExpire(t *testing.T) {
	for _, order := range []string{"pay {}", "choose {}"} {
		patient(t, func(t *testing.T, s *site, _ *direct) {
			g := s.parent(new(checkpoint.Memory))
			in := invoke(t, g, agent.Ask(delegate("far", order))).Interrupts[0]
			equal(t, time.Until(in.Deadline).Round(time.Minute), time.Hour)

			// The server is late to act on the deadline, and meanwhile still lists the request.
			must(0, s.queue.Shutdown(t.Context()))(t)
			pass(2 * time.Hour)
			done := make(chan *graph.Snapshot)
			go func() {
				res, _ := g.Invoke(t.Context(), graph.Resume(), here)
				done <- res
			}()
			pass(time.Minute)
			s.queue = queueOf(t, s.agent)
			contains(t, agent.Answer(<-done), "expired")
			s.want("paused done", "")
		})
	}
}

func TestBackgroundTaskThatWaitsIsNotOver(t *testing.T) {
	patient(t, func(t *testing.T, s *site, _ *direct) {
		b := boss{s, new(checkpoint.Memory)}
		napping, tracking, paying := b.start("nap {}"), b.start("track {}"), b.start("pay {}")
		synctest.Wait()
		contains(t, b.check(napping), `"status":"running"`, "sleeps until")
		contains(t, b.check(tracking), `"status":"running"`, "waits for a signal")
		contains(t, b.check(paying), `"status":"waiting"`)
		pass(25 * time.Hour)
		contains(t, b.check(napping), `"status":"success"`, "rested")
		contains(t, b.check(paying), `"status":"success"`, "expired")
		contains(t, b.cancel(tracking), `"status":"cancelled"`)
	})
}
