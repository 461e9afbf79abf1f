package server_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

// calls returns a line for each call that the command would show of the thread "t".
func (s *site) calls(query string) (lines []string) {
	s.t.Helper()
	for _, c := range as[threads.View](s.ok("GET /command/show?thread=t"+query, "")).Calls {
		line := fmt.Sprintf("%s %s", c.Status, c.Args)
		for _, d := range c.Decisions {
			line += fmt.Sprintf(" %s:%s:%s", d.Stage, d.Decision, d.By)
		}
		if c.InDoubt {
			line += " in doubt"
		}
		lines = append(lines, line)
	}
	return lines
}

func TestACallShowsTheDecisionsOfItsBranch(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		root := d.by("root")
		later := func(request string) (checkpoint string) {
			time.Sleep(time.Second)
			root.finish(request)
			time.Sleep(time.Second)
			return root.state().Checkpoint.ID
		}
		from := func(checkpoint string) string { return `,"checkpoint_id":"` + checkpoint + `"` }
		held := later(say("refund 7"))
		heldAt := as[threads.View](root.ok("GET /command/show?thread=t", "")).Checkpoint
		rejected := later(keyed(root.waiting(), `{"decisions":[{"type":"reject"}]}`))
		const firstBranch = `[rejected {"order":7} answered:reject:root]`
		equal(t, "rejected", root.calls(""), firstBranch)

		later(`{"assistant_id":"agent"` + from(held))
		equal(t, "replayed", root.calls(""), `[waiting {"order":7} waiting::]`)
		later(keyed(root.waiting(), `{"decisions":[{"type":"edit","edited_action":{"args":{"order":20}}}]}`))
		equal(t, "edited", root.calls(""), `[done {"order":20} finished:edit:root]`)
		equal(t, "at the checkpoint before it was asked", root.calls(fmt.Sprint("&checkpoint=", heldAt)), `[stopped {"order":7}]`)

		later(say("thanks") + from(rejected))
		equal(t, "back on the first branch", root.calls(""), firstBranch)

		later(`{"assistant_id":"agent"` + from(held))
		equal(t, "replayed after it ran", root.calls(""), `[waiting {"order":20} finished:edit:root waiting:: in doubt]`)
		later(say("never mind"))
		equal(t, "dropped", root.calls(""), `[withdrawn {"order":20} finished:edit:root dropped:: in doubt]`)
	})
}

func TestACallShowsItsQueuedAnswer(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		d.by("ana").finish(say("refund 7"))
		id := d.by("ana").waiting()
		d.halt()
		front := d.serve(queue.Config{Executor: pageIdler{}}, server.Config{})
		answer := agent.Approval{ID: id}.Edit([]byte(`{"order":20}`))
		req := queue.Request{Graph: "agent", ID: "r", Input: graph.Resume(answer), Options: graph.Options{Thread: "t", Principal: "rev"}}
		_, err := front.queue.Submit(t.Context(), req)
		must(t, err)
		equal(t, "queued", front.calls(""), `[queued {"order":20} queued:edit:rev]`)

		must(t, front.queue.Cancel(context.Background(), "t", "r"))
		synctest.Wait()
		equal(t, "cancelled", front.calls(""), `[waiting {"order":7} waiting::]`)
	})
}
