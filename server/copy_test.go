package server_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// copy copies the thread "t", and returns the copy's path.
func (s *site) copy() string {
	s.t.Helper()
	return "/threads/" + as[wire.Thread](s.ok("POST /threads/t/copy", "")).ThreadID
}

func TestACopyHasTheHistoryAndNoneOfTheWork(t *testing.T) {
	atTill(t, agent.Review{}, func(t *testing.T, s *site) {
		s.finish(say("1 2"))
		requests := s.state().Interrupts[0].Split()
		s.finish(approving(requests[0].ID))
		path := s.copy()
		copied := as[wire.Thread](s.ok("GET "+path, ""))
		equal(t, "the copy", fmt.Sprint(copied.Status, len(copied.Interrupts), texts(t, copied.Values)), "idle01 2 |  | refunded 1")
		contains(t, s.ok("GET "+path+"/decisions", "").text(), `"status":"finished"`, `"status":"dropped"`)
		s.refuses(409, "POST "+path+"/runs", approving(requests[1].ID)+"}", "not waiting")
		s.ok("POST "+path+"/runs/wait", `{"assistant_id":"agent"}`).text()

		s.finish(approving(requests[1].ID))
		equal(t, "refunds", s.refunded(), "[1 2]")
		contains(t, s.ok("POST "+path+"/runs/wait", say("3")+"}").text(), `"order":3`, wire.InterruptKey)

		// A replay in the copy needs approvals of its own.
		history := as[[]wire.State](s.ok("POST "+path+"/history", "{}"))
		replay := fmt.Sprintf(`{"assistant_id":"agent","checkpoint_id":%q}`, history[len(history)-2].Checkpoint.ID)
		again := parse[[]wire.Interrupt](t, as[wire.Object](s.ok("POST "+path+"/runs/wait", replay))[wire.InterruptKey])
		equal(t, "asked again", asked(again)+s.refunded(), "[[1 2]][1 2]")
	})
}

func TestACopyOfABusyOrEmptyThread(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.ok("POST /threads", `{"thread_id":"t","metadata":{"rank":1}}`)
		contains(t, s.ok("GET "+s.copy(), "").text(), `"rank":1`)
		s.start(do("hold"))
		s.refuses(409, "POST /threads/t/copy", "", "busy")
		s.refuses(409, "POST /threads/prune", `{"thread_ids":["t"],"strategy":"keep_latest"}`, "busy")
		equal(t, "threads", s.ok("POST /threads/count", "").text(), "2")
	})
}

func TestACopyKeepsItsOwnerAndLeavesBackgroundTasksAlone(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		ana := d.by("ana")
		ana.start(say("delegate 7"))
		path := d.by("root").copy()
		contains(t, ana.ok("POST "+path+"/runs/wait", say("hi")+"}").text(), "Heard: hi")
		task := as[[]wire.Thread](ana.ok("POST /threads/search", `{"metadata":{"parent_thread_id":"t"}}`))[0]
		ana.refuses(422, "POST /threads/"+task.ThreadID+"/copy", "", "background task")
		ana.call(204, "DELETE "+path, "")

		for _, waiting := range task.Interrupts {
			reply := as[commandReply](d.by("rev").ok("POST /threads/"+task.ThreadID+"/commands", responding(waiting[0].ID, approve)))
			equal(t, "the answer", reply.Type+reply.Message, "success")
		}
		synctest.Wait()
		equal(t, "refunds", d.refunded(), "[7]")
	})
}

func TestAPrunedPauseCanBeAnswered(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(say("one"))
		id := s.pause("7")[0]
		s.refuses(422, "POST /threads/prune", `{}`, "thread_ids")
		s.refuses(422, "POST /threads/prune", `{"thread_ids":["t"],"strategy":"all"}`, "keep_latest")
		equal(t, "pruned", s.ok("POST /threads/prune", `{"thread_ids":["t","t","none"],"strategy":"keep_latest"}`).text(), `{"pruned_count":1}`)
		equal(t, "checkpoints", len(s.history("")), "1")
		s.finish(approving(id))
		equal(t, "refunds", s.refunded(), "[7]")
	})
}

func TestABatchIsCheckedBeforeItStarts(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		ana, bo := d.by("ana"), d.by("bo")
		ana.finish(say("hi"))
		for why, second := range map[string]string{
			"no assistant": `{"assistant_id":"nobody"}`,
			"no channel":   `{"assistant_id":"agent","input":{"x":1}}`,
			"not found":    `{"thread_id":"t",` + hello[1:],
		} {
			status := 404
			if why == "no channel" {
				status = 422
			}
			bo.refuses(status, "POST /runs/batch", "["+hello+","+second+"]", "run 2", "none was started", why)
		}
		bo.refuses(422, "POST /runs/batch", "["+strings.Repeat(hello+",", 100)+hello+"]", "100")
		equal(t, "what bo has", d.holdings("bo"), "")

		runs := as[[]wire.Run](bo.ok("POST /runs/batch", "["+hello+`,{"assistantId":"agent","input":{},"afterSeconds":60}]`))
		contains(t, bo.ok("GET /threads/"+runs[0].ThreadID+"/runs/"+runs[0].RunID+"/join", "").text(), "Heard: hello")
		equal(t, "the second", runs[1].Waiting.Reason, "start")
		ana.refuses(404, "GET /threads/"+runs[1].ThreadID, "")
	})
}
