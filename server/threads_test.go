package server_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

func TestANewThread(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		equal(t, "length of a random id", len(as[wire.Thread](s.ok("POST /threads", "")).ThreadID), "36")
		contains(t, s.ok("POST /threads", `{"thread_id":"t"}`).text(), `"metadata":{},"status":"idle","values":{},"interrupts":{}`)
		s.refuses(409, "POST /threads", `{"thread_id":"t"}`, "exists")
		contains(t, s.ok("POST /threads", `{"thread_id":"t","if_exists":"do_nothing","metadata":{"a":1}}`).text(), `"metadata":{}`)
		contains(t, s.ok("GET /threads/t/state", "").text(), `"values":{},"next":[],"tasks":[],"checkpoint":null`)
		equal(t, "history", s.ok("POST /threads/t/history", "").text(), "[]")
		equal(t, "runs", s.ok("GET /threads/t/runs", "").text(), "[]")

		s.refuses(422, "POST /threads", `{"ttl":{"ttl":5}}`, "ttl is not supported")
		s.refuses(422, "POST /threads", `{"supersteps":[{}]}`, "supersteps is not supported")
		s.refuses(422, "POST /threads", `{"thread_id":".."}`, "URL")
		s.refuses(422, "GET /threads/"+strings.Repeat("x", 257), "", "256 bytes")
		for _, route := range []string{"GET ", "PATCH ", "DELETE ", "GET /state", "POST /state", "POST /history", "GET /runs", "GET /runs/r", "POST /runs/r/cancel"} {
			s.refuses(404, strings.Replace(route, " ", " /threads/none", 1), "", `thread "none"`)
		}
	})
}

func TestAnyTextNamesAThread(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for _, id := range []string{"a/b", "é ?#%", "line\nbreak", "search"} {
			run := s.ok("POST /threads/"+url.PathEscape(id)+"/runs/wait", do("")+"}").header.Get("Content-Location")
			equal(t, "the run's thread", as[wire.Run](s.ok("GET "+run, "")).ThreadID, id)
		}
	})
}

func TestMetadata(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const metadata = `{"big":12345678901234567890,"empty":"","like":"json:1","n":1,"nested":{"a":[1,null]},"owner":"ada","s":"1"}`
		s.ok("POST /threads", `{"thread_id":"t","metadata":`+metadata+`}`)
		equal(t, "as it was sent", s.thread().Metadata, metadata)
		for query, want := range map[string]string{`"big":12345678901234567890`: "1", `"big":12345678901234567891`: "0", `"n":1.0`: "1", `"s":1`: "0", `"empty":""`: "1"} {
			equal(t, query, s.ok("POST /threads/count", `{"metadata":{`+query+`}}`).text(), want)
		}
		head, err := s.saver.Thread(t.Context(), "t")
		must(t, err)
		equal(t, "as a Go program sees it", head.Metadata["owner"]+" "+head.Metadata["n"], "ada json:1")

		s.start(do("hold"))
		patched := as[wire.Thread](s.ok("PATCH /threads/t", `{"metadata":{"n":null,"owner":"bo"}}`)).Metadata
		equal(t, "patched during a run", fmt.Sprintf("%q %s %s", patched["n"], patched["owner"], patched["graph_id"]), `"" "bo" "flow"`)
		s.release <- struct{}{}
		synctest.Wait()
		equal(t, "after it", s.thread().Metadata["owner"], `"bo"`)

		half := strings.Repeat("x", 40<<10)
		s.call(204, "PATCH /threads/t", `{"metadata":{"a":"`+half+`"}}`, "Prefer", "return=minimal")
		s.refuses(422, "PATCH /threads/t", `{"metadata":{"b":"`+half+`"}}`, "64 KiB")
	})
}

func TestSearch(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for i, word := range []string{"", "ask", "fail", "hold"} {
			s.ok("POST /threads", fmt.Sprintf(`{"thread_id":"%d","metadata":{"half":"h%d","tags":["all",%d]}}`, i, i%2, i))
			s.ok(fmt.Sprintf("POST /threads/%d/runs", i), do(word)+"}")
			time.Sleep(time.Second)
		}
		s.ok("PATCH /threads/1", `{"metadata":{"touched":true}}`)
		s.ok("POST /runs/wait", do("")+"}").text() // whose thread is not listed
		for query, want := range map[string]string{
			``:                                      "3210",
			`{"limit":2,"offset":1}`:                "21",
			`{"offset":9223372036854775807}`:        "",
			`{"sort_order":"asc","limit":3}`:        "012",
			`{"sort_by":"updated_at"}`:              "1320",
			`{"sort_by":"status"}`:                  "1023",
			`{"status":"idle"}`:                     "0",
			`{"status":"interrupted"}`:              "1",
			`{"status":"error"}`:                    "2",
			`{"status":"busy"}`:                     "3",
			`{"metadata":{"half":"h1"}}`:            "31",
			`{"metadata":{"tags":[2]}}`:             "2",
			`{"metadata":{"touched":"true"}}`:       "",
			`{"values":{"trail":["second"]}}`:       "0",
			`{"ids":["0","2","2","none"]}`:          "20",
			`{"ids":["0","2"],"status":"error"}`:    "2",
			`{"metadata":{"graph_id":"elsewhere"}}`: "",
		} {
			got := ""
			for _, found := range as[[]wire.Thread](s.ok("POST /threads/search", query)) {
				got += found.ThreadID
			}
			equal(t, query, got, want)
		}
		equal(t, "selected", s.ok("POST /threads/search", `{"status":"idle","select":["values"]}`).text(), `[{"values":{"script":[""],"trail":["first","second"]}}]`)
		equal(t, "count", s.ok("POST /threads/count", `{"metadata":{"half":"h0"}}`).text(), "2")
		s.refuses(422, "POST /threads/search", `{"status":"paused"}`, "interrupted")
		s.refuses(422, "POST /threads/search", `{"limit":1001}`, "limit")
	})
}

func TestDeletingAThreadStopsItsRuns(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		running, queued := s.start(do("hold")), s.start(do(""))
		s.call(204, "DELETE /threads/t", "")
		synctest.Wait()
		for _, path := range []string{"/threads/t", running, queued} {
			s.call(404, "GET "+path, "")
		}
	})
}

func TestThreadsOfAGoProgram(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		opts := graph.Options{Thread: "t", Metadata: map[string]string{"owner": "ada", "odd": "json:{"}}
		_, err := s.graphs["flow"].Invoke(t.Context(), graph.With(script.Of("")), opts)
		must(t, err)
		equal(t, "metadata", s.thread().Metadata, `{"odd":"json:{","owner":"ada"}`)
		equal(t, "values, with no graph to read them", s.state().Values["trail"], `["first","second"]`)
		s.refuses(400, "POST /threads/t/state", `{"values":{"count":1}}`, "graph_id")

		delete(s.graphs, "agent")
		only := s.serve(queue.Config{}, server.Config{})
		only.ok("POST /threads/t/state", `{"values":{"count":1}}`)
		equal(t, "an edit through the only graph", s.state().Values["count"], "1")

		run, err := s.queue.Submit(t.Context(), queue.Request{Graph: "flow", Options: opts, Data: []byte(`[1]`)})
		must(t, err)
		equal(t, "values of its run", len(named(s.ok("GET /threads/t/runs/"+run.ID+"/stream", "").events(), "values")), "3")
	})
}

func TestADamagedThreadHidesNoOthers(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(do(""))
		s.ok("POST /threads", `{"thread_id":"sound"}`)
		head, err := s.saver.Thread(t.Context(), "t")
		must(t, err)
		must(t, s.saver.Amend(t.Context(), "t", nil, func(checkpoint.Agenda) (a checkpoint.Amendment, _ error) {
			a.Batch.Append = []checkpoint.Record{{Seq: head.Seq + 1, Data: []byte("\x01 not a record")}}
			return a, nil
		}))
		s.refuses(500, "GET /threads/t/state", "", "damaged")
		equal(t, "threads found", len(as[[]wire.Thread](s.ok("POST /threads/search", ""))), "2")
		s.call(204, "DELETE /threads/t", "")
	})
}

// A fixedSaver fails its test at any claim or write.
type fixedSaver struct {
	*checkpoint.Memory
	t *testing.T
}

func (f fixedSaver) Claim(context.Context, string, checkpoint.Token) (checkpoint.Claim, error) {
	f.t.Error("a read took a claim")
	return nil, checkpoint.ErrReadOnly
}

func (f fixedSaver) Amend(context.Context, string, checkpoint.Claim, func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	f.t.Error("a read wrote")
	return checkpoint.ErrReadOnly
}

func TestReadingNeverClaimsOrWrites(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		saver := new(checkpoint.Memory)
		must(t, saver.Amend(t.Context(), "t", nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) {
			return checkpoint.Amendment{Batch: checkpoint.Batch{Status: checkpoint.Running}}, nil // as a kill leaves it
		}))
		s := shopOn(t, fixedSaver{saver, t}).another()
		equal(t, "statuses", []string{s.thread().Status, s.summary("t").Status, s.detail("").Status}, "[interrupted stopped stopped]")
		contains(t, s.ok("POST /threads/search", "").text(), `"interrupted"`)
		for _, route := range []string{"GET /threads/t/state", "POST /threads/t/history", "GET /threads/t/runs", "GET /threads/t/decisions"} {
			s.ok(route, "")
		}
	})
}

func TestAThreadIsBusyOnlyWhileItsProcessLives(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		claim, err := s.saver.Claim(t.Context(), "t", checkpoint.Token{})
		must(t, err)
		go func() {
			_, _ = s.graphs["flow"].Invoke(t.Context(), graph.With(script.Of("hold")), graph.Options{Thread: "t", Claim: claim})
		}()
		synctest.Wait()
		before := s.thread()
		equal(t, "alive", before.Status, "busy")

		must(t, claim.Release(t.Context())) // as a kill would
		contains(t, s.ok("POST /page/summaries", `{"threads":["t"]}`).text(), `"status":"stopped"`)
		equal(t, "found", s.ok("POST /threads/count", `{"status":"interrupted"}`).text(), "1")
		equal(t, "dead", fmt.Sprint(s.thread().Status, s.thread().UpdatedAt.Equal(before.UpdatedAt)), "interruptedtrue")
		close(s.release)
		synctest.Wait()
		equal(t, "continued", s.finish(`{"assistant_id":"flow"`)["trail"], `["first","second"]`)
	})
}
