package server_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

// elsewhere is an executor that leaves runs for another queue's sweep.
type elsewhere struct{}

func (elsewhere) Wake(context.Context, string) error   { return nil }
func (elsewhere) Revive(context.Context, string) error { return nil }

func TestServersThatShareOnlyADatabase(t *testing.T) {
	url := servicetest.Database(t)
	open := func(c queue.Config) *site {
		db, err := postgres.Open(t.Context(), url)
		must(t, err)
		t.Cleanup(func() { must(t, db.Close()) })
		return shopOn(t, db).serve(c, server.Config{})
	}
	a, b := open(queue.Config{Executor: elsewhere{}}), open(queue.Config{Executor: elsewhere{}})
	worker := open(queue.Config{Sweep: 20 * time.Millisecond})

	const metadata = `{"a\u0000b":"c\u0000d"}`
	a.ok("POST /threads", `{"thread_id":"t","metadata":`+metadata+`}`)
	equal(t, "metadata", b.thread().Metadata, metadata)

	r := a.stream(say("hold") + `,"stream_mode":"messages-tuple"`)
	events := r.until("said")
	r.hangUp()
	r = b.ok("GET "+r.header.Get("Location"), "", "Last-Event-ID", events[len(events)-1].id)
	worker.release <- struct{}{}
	equal(t, "a stream begun on one and ended on the other", spoken(t, append(events, r.events()...)), "[desk:You said hold]")

	answer, statuses := keyed(a.pause("7")[0], approve)+"}", make([]int, 6)
	var people sync.WaitGroup
	for i := range statuses {
		people.Go(func() {
			resp, err := []*site{a, b}[i%2].client.Post("http://localhost/threads/t/runs", "", strings.NewReader(answer))
			if err == nil {
				statuses[i] = resp.StatusCode
				_ = resp.Body.Close()
			}
		})
	}
	people.Wait()
	slices.Sort(statuses)
	equal(t, "six answers at once", statuses, "[200 409 409 409 409 409]")
	contains(t, texts(t, b.finish(say("thanks"))), "Done: refunded 7", "You said thanks")
	equal(t, "refunds", worker.refunded(), "[7]")

	a.ok("POST /threads/t/runs", say("hold")+"}")
	b.call(http.StatusNoContent, "DELETE /threads/t", "")
	a.call(http.StatusNotFound, "GET /threads/t", "")
}
