package server_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

func TestABackgroundRun(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		created := s.ok("POST /threads/t/runs", do("hold")+`,"metadata":{"n":1}}`)
		run, at := as[wire.Run](created), created.header.Get("Content-Location")
		equal(t, "its place", at, "/threads/t/runs/"+run.RunID)
		equal(t, "as created", fmt.Sprintf("%s %s %s", run.Status, run.Strategy, run.Metadata["n"]), "pending enqueue 1")
		queued := s.start(do("fail"))
		equal(t, "statuses", []string{s.status(at), s.status(queued), s.thread().Status}, "[running pending busy]")
		s.refuses(409, "DELETE "+at, "", "cancel it first")

		joined := s.ok("GET "+at+"/join", "")
		equal(t, "where to rejoin", joined.header.Get("Location"), at+"/join")
		line, err := joined.lines.ReadString('\n')
		equal(t, "a heartbeat", fmt.Sprintf("%q %v", line, err), `"\n" <nil>`)
		s.release <- struct{}{}
		const values = `{"script":["hold"],"trail":["first","second"]}`
		equal(t, "joined", joined.text(), values)

		contains(t, s.ok("GET "+queued+"/join", "").text(), `{"__error__":{"error":"error","message":"`, "out of ink")
		contains(t, as[wire.Run](s.ok("GET "+queued, "")).Error, "out of ink")
		contains(t, *s.state().Tasks[0].Error, "out of ink")
		equal(t, "the thread", s.thread().Status, "error")
		equal(t, "joined after the thread moved on", s.ok("GET "+at+"/join", "").text(), values)

		for query, want := range map[string]string{"": "[{error} {success}]", "limit=1": "[{error}]", "offset=1": "[{success}]", "status=success&limit=": "[{success}]"} {
			equal(t, query, as[[]struct{ Status string }](s.ok("GET /threads/t/runs?"+query, "")), want)
		}
		s.refuses(422, "GET /threads/t/runs?limit=many", "", "whole numbers")
		s.call(204, "DELETE "+at, "")
		s.refuses(404, "GET "+at, "", run.RunID)
	})
}

func TestRequestsThatAreRefused(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.refuses(404, "POST /threads/t/runs", `{"assistant_id":"flow","input":{}}`, `thread "t"`)
		s.refuses(404, "POST /threads/t/runs", `{"assistant_id":"nobody"}`, "no assistant")
		s.refuses(422, "POST /threads/t/runs", "", "assistant_id")
		for field, why := range map[string]string{
			`"webhook":"https://example.com"`:                        "webhook is not supported",
			`"after_seconds":"5"`:                                    "after_seconds must be a number",
			`"multitask_strategy":"shove"`:                           "enqueue, reject",
			`"stream_mode":["values","vibes"]`:                       `"vibes"`,
			`"on_disconnect":"panic"`:                                "on_disconnect",
			`"interrupt_before":["third"]`:                           `no node "third"`,
			`"config":{"recursion_limit":-1}`:                        "recursion_limit",
			`"input":{"count":1.5}`:                                  `"count"`,
			`"input":"hello"`:                                        "input must be an object",
			`"command":{"goto":"third"}`:                             `no node "third"`,
			`"command":{"update":[["count"]]}`:                       "pairs",
			`"metadata":{"a":"` + strings.Repeat("x", 16<<10) + `"}`: "16 KiB",
		} {
			for _, route := range []string{"POST /threads/t/runs", "POST /threads/t/runs/stream", "POST /runs/wait"} {
				s.refuses(422, route, do("")+","+field+"}", why)
			}
		}
		s.call(404, "GET /threads/t", "")
		s.ok("POST /threads", `{"thread_id":"t"}`)
		s.refuses(422, "POST /threads/t/runs", `{"assistant_id":"flow","input":null}`, "never run")
		equal(t, "empty input", s.finish(`{"assistant_id":"flow","input":{}`), `{"trail":["first","second"]}`)
		s.refuses(422, "POST /threads/t/runs", `{"assistant_id":"agent"}`, `last run by assistant "flow"`)
	})
}

func TestStrategies(t *testing.T) {
	for strategy, want := range map[string]string{
		"enqueue":   `success {"script":["hold","next"],"trail":["first","second","first","second"]}`,
		"interrupt": `interrupted {"script":["hold","next"],"trail":["first","first","second"]}`,
		"rollback":  `gone {"script":["next"],"trail":["first","second"]}`,
	} {
		t.Run(strategy, func(t *testing.T) {
			served(t, func(t *testing.T, s *site) {
				first := s.start(do("hold"))
				s.refuses(409, "POST /threads/t/runs", do("")+`,"multitask_strategy":"reject"}`, "busy")
				second := s.start(do("next") + `,"multitask_strategy":"` + strategy + `"`)
				if strategy == "enqueue" {
					s.release <- struct{}{}
				}
				values, status := s.ok("GET "+second+"/join", "").text(), "gone"
				if strategy == "rollback" {
					s.call(404, "GET "+first, "")
				} else {
					status = s.status(first)
				}
				equal(t, "the first run, and the second's values", status+" "+values, want)
			})
		})
	}
}

func TestCancelling(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		run := s.start(do("hold"))
		waiting, streaming := s.ok("GET "+run+"/join", ""), s.ok("GET "+run+"/stream", "")
		s.refuses(422, "POST "+run+"/cancel?action=erase", "", "rollback")
		s.call(202, "POST "+run+"/cancel?wait=0&action=interrupt", "")
		contains(t, waiting.text(), `"__error__":{"error":"cancelled"`)
		events := streaming.events()
		equal(t, "errors", len(named(events, "error")), "0")
		contains(t, named(events, "end")[0], `"interrupted"`)
		equal(t, "statuses", []string{s.status(run), s.thread().Status}, "[interrupted interrupted]")
		s.call(204, "POST "+run+"/cancel?wait=1", "")

		before := s.state().Checkpoint.ID
		run = s.start(do("hold"))
		waiting = s.ok("GET "+run+"/join", "")
		s.call(204, "POST "+run+"/cancel?wait=true&action=rollback", "")
		contains(t, waiting.text(), "rolled back")
		equal(t, "after a rollback", s.state().Checkpoint.ID, before)

		a, b, c := s.start(do("hold")), s.start(do("")), s.start(do(""))
		statuses := func() []string { return []string{s.status(a), s.status(b), s.status(c)} }
		s.refuses(422, "POST /runs/cancel", "", "which runs")
		s.refuses(404, "POST /runs/cancel", `{"thread_id":"t","run_ids":["`+path.Base(b)+`","none"]}`, `"none"`)
		s.call(204, "POST /runs/cancel?wait=1", `{"thread_id":"t","run_ids":["`+path.Base(c)+`"]}`)
		equal(t, "by id", statuses(), "[running pending interrupted]")
		s.call(204, "POST /runs/cancel?wait=1", `{"status":"pending"}`)
		equal(t, "by status", statuses(), "[running interrupted interrupted]")
		s.call(204, "POST /runs/cancel?wait=1", `{"status":"all"}`)
		equal(t, "all", statuses(), "[interrupted interrupted interrupted]")
	})
}

func TestBreakpointsAndCommands(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		equal(t, "at a breakpoint", s.finish(do("")+`,"interrupt_before":["second"]`), `{"__interrupt__":[],"script":[""],"trail":["first"]}`)
		equal(t, "past it", s.finish(`{"assistant_id":"flow","command":{"update":[["trail",["a"]],["trail",["b"]]]}`)["trail"], `["first","a","b","second"]`)
		equal(t, "a goto", s.finish(`{"assistant_id":"flow","input":{"count":1},"command":{"goto":"second"}`), `{"script":[""],"trail":["first","a","b","second","second"]}`)
		contains(t, string(s.finish(`{"assistant_id":"flow","command":{"goto":[{"node":"second","input":{"script":["fail"]}}]}`)["__error__"]), "out of ink")
		contains(t, string(s.finish(do("") + `,"config":{"recursion_limit":1}`)["__error__"]), `"error":"step_limit"`)
		contains(t, string(s.finish(do("") + `,"interrupt_after":"*"`)["__interrupt__"]), "[]")

		s.graphs["flow"] = s.flowWith(graph.Config{PauseBefore: []string{"second"}})
		s.halt()
		equal(t, "the graph's own breakpoint", s.another().finish(do("") + `,"interrupt_before":[]`)["__interrupt__"], "[]")
	})
}

func TestStatelessRuns(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		created := s.ok("POST /runs", do("")+"}")
		run := as[wire.Run](created)
		equal(t, "its place", created.header.Get("Content-Location"), "/runs/"+run.RunID)
		contains(t, named(s.ok("GET /runs/"+run.RunID+"/stream", "").events(), "end")[0], "success")
		contains(t, named(s.ok("POST /runs/stream", do("")+"}").events(), "values")[2], "second")
		kept := as[wire.Run](s.ok("POST /runs", do("")+`,"on_completion":"keep"}`))

		// A run's id must not lead to a thread of that name, which would be deleted.
		s.finish(do(""))
		s.ok("POST /runs/wait", do("")+`,"run_id":"t"}`).text()
		time.Sleep(time.Hour)
		s.call(404, "GET /threads/"+run.ThreadID, "")
		s.ok("GET /threads/"+kept.ThreadID, "")
		equal(t, "the thread named like a run", s.thread().Values["trail"], `["first","second"]`)
	})
}

func TestARepeatedRequestMakesOneRun(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for range 2 {
			s.finish(say("refund 7") + `,"run_id":"a"`)
		}
		for range 2 {
			contains(t, texts(t, s.finish(resume(approve)+`,"run_id":"b"`)), "Done: refunded 7")
		}
		equal(t, "runs", len(as[[]wire.Run](s.ok("GET /threads/t/runs", ""))), "2")
		equal(t, "refunds", s.refunded(), "[7]")
	})
}

func TestAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t).serve(queue.Config{Limit: 1}, server.Config{})
		run := s.start(do("hold"))
		refused := s.call(429, "POST /threads/u/runs/stream", do("")+"}")
		contains(t, refused.text(), "queue is full")
		equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
		s.call(404, "GET /threads/u", "")
		s.call(204, "POST "+run+"/cancel?wait=1", "")
		s.ok("POST /threads/u/runs", do("")+"}")
	})
}

func TestAnOutageIsNamedWhileItIsWaitedOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		var mended atomic.Bool
		b := graph.New("flow", script)
		b.Node("call", func(context.Context, *graph.Task) error {
			if mended.Load() {
				return nil
			}
			return fmt.Errorf("the provider said 503: %w", model.ErrUnavailable)
		})
		b.Edge(graph.Start, "call")
		shop.compile(b)
		s := shop.another()

		path := s.start(do(""))
		wait, thread := as[wire.Run](s.ok("GET "+path, "")).Waiting, s.thread()
		equal(t, "the run and the thread", fmt.Sprintln(wait.Reason, wait.Until.After(time.Now()), thread.Status), "outage true busy\n")
		for _, text := range []string{wait.Message, thread.Error, s.detail("").Error} {
			contains(t, text, "outage", "the provider said 503")
		}
		mended.Store(true)
		s.ok("GET "+path+"/join", "").text()
		equal(t, "afterwards", s.thread().Status+s.thread().Error, "idle")
	})
}

func TestUsageHasCostAndModels(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		m := modeltest.Func(func(context.Context, model.Request) (model.Message, error) {
			reply := model.Assistant("Hello.")
			reply.Usage, reply.Model = model.Usage{Input: 1e6, Output: 1e6}, "spare:small"
			return reply, nil
		})
		var err error
		shop.graphs["agent"], err = agent.New(agent.Config{
			Model: m, Checkpointer: shop.saver, Prices: map[string]model.Price{"spare:small": {Input: 1, Output: 2}},
		})
		must(t, err)
		s := shop.another()
		s.finish(say("one"))
		contains(t, string(s.finish(say("two"))["messages"]), `"model_provider":"spare","model_name":"small"`)
		for _, got := range []pageThread{s.detail(""), as[pageThread](s.ok("GET /threads/t/state", ""))} {
			equal(t, "costs", []float64{got.Usage.Cost, got.RunUsage.Cost, got.RunUsage.Models["spare:small"].Cost}, "[6 3 3]")
		}
	})
}

// A brokenWriter panics at a heartbeat, as a program's own wrapper might.
type brokenWriter struct{ http.ResponseWriter }

func (w brokenWriter) Write(data []byte) (int, error) {
	if strings.Contains(string(data), "heartbeat") {
		panic("broken")
	}
	return w.ResponseWriter.Write(data)
}

func TestAPanicAtAHeartbeatEndsOnlyItsResponse(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		path := s.start(do("hold"))
		r := httptest.NewRequest(http.MethodGet, "http://localhost"+path+"/stream?cancel_on_disconnect=1", nil)
		r.RemoteAddr = "127.0.0.1:4000"
		defer func() {
			equal(t, "the handler's end", recover(), http.ErrAbortHandler.Error())
			equal(t, "the run", s.status(path), "running")
		}()
		s.server.ServeHTTP(brokenWriter{httptest.NewRecorder()}, r)
	})
}
