package server_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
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

		must(t, front.queue.Cancel(t.Context(), "t", "r"))
		synctest.Wait()
		equal(t, "cancelled", front.calls(""), `[waiting {"order":7} waiting::]`)
	})
}

// A call can be in a conversation other than that of the run which made it.
func TestACallKeepsItsDecisionInAnotherRunsConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		refunds := func() model.Model {
			return modeltest.Script(model.Assistant("", modeltest.Call("refund", `{"order":7}`)), model.Assistant("Refunded."), model.Assistant("Yes."))
		}
		tools, gates := []tool.Tool{shop.refundTool()}, agent.Gate("refund")
		clerk, err := agent.New(agent.Config{Model: refunds(), Tools: tools, InterruptOn: gates})
		must(t, err)
		b := graph.New("outer", state.Messages)
		b.Subgraph("inside", clerk)
		b.Edge(graph.Start, "inside")
		shop.graphs["flow"], err = b.Compile(graph.Config{Checkpointer: shop.saver})
		must(t, err)

		task := deepagent.TaskCall("billing", "Refund 7")
		task.ID = "first"
		followUp := model.Call{ID: "second", Name: "follow_up", Args: `{"task_id":"first","subagent_type":"billing","description":"Is it done?"}`}
		shop.graphs["agent"], err = deepagent.New(deepagent.Config{
			Model:        modeltest.Script(model.Assistant("", task), model.Assistant("", followUp), model.Assistant("Done.")),
			Checkpointer: shop.saver, FollowUp: []string{"billing"},
			SubAgents: []deepagent.SubAgent{{Name: "billing", Description: "Refunds.", SystemPrompt: "You refund.", Model: refunds(), Tools: tools, InterruptOn: gates}},
		})
		must(t, err)

		s := shop.another()
		for name, thread := range map[string]string{"flow": "t", "agent": "followed"} {
			held := agent.Approvals(s.invoke(name, thread, agent.Ask("Go")))[0]
			s.invoke(name, thread, graph.Resume(held.Edit([]byte(`{"order":20}`))))
		}
		equal(t, "in the graph that shares its messages", s.calls(""), `[done {"order":20} finished:edit:]`)
		contains(t, s.ok("GET /command/transcript?thread=followed&call=second", "").text(), "Is it done?", `"args":"{\"order\":20}","proposed"`)
	})
}

func TestAnApprovalOverTheAPICanHoldAlways(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		root := d.by("root")
		root.finish(say("refund 7"))
		root.finish(keyed(root.waiting(), `{"decisions":[{"type":"approve","always":true}]}`))
		root.finish(say("refund 8"))
		equal(t, "calls", root.calls(""), `[done {"order":7} finished:approve:root done {"order":8} finished:approve:root]`)
	})
}
