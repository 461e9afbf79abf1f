package server_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

// atTill runs a test with an agent that answers "1 2" with a gated call for each order, in one
// reply. It gives the orders after a slash, as in "1 /2,3", to a subagent that does the same.
func atTill(t *testing.T, gate agent.Review, test func(*testing.T, *site)) {
	t.Parallel()
	play := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		if last.Role == model.RoleTool {
			return model.Assistant("Done."), nil
		}
		var calls []model.Call
		for order := range strings.FieldsSeq(last.Text()) {
			call := modeltest.Call("refund", `{"order":`+order+`}`)
			if orders, delegates := strings.CutPrefix(order, "/"); delegates {
				call = deepagent.TaskCall("billing", strings.ReplaceAll(orders, ",", " "))
			}
			calls = append(calls, call)
		}
		return model.Assistant("", calls...), nil
	})
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		tools, gates := []tool.Tool{shop.refundTool()}, agent.Gates{"refund": gate}
		g, err := deepagent.New(deepagent.Config{
			Name: "till", Model: play, Checkpointer: shop.saver, Tools: tools, InterruptOn: gates,
			SubAgents: []deepagent.SubAgent{{Name: "billing", Description: "Refunds.", SystemPrompt: "You refund.", Tools: tools, InterruptOn: gates}},
		})
		must(t, err)
		shop.graphs["agent"] = g
		test(t, shop.another())
	})
}

func decide(types ...string) string {
	return `{"decisions":[{"type":"` + strings.Join(types, `"},{"type":"`) + `"}]}`
}

// asked returns the arguments of each interrupt's requests.
func asked(interrupts []wire.Interrupt) string {
	var all [][]string
	for _, in := range interrupts {
		var args []string
		for _, request := range in.Split() {
			a, _ := request.Approval()
			args = append(args, string(a.Args))
		}
		all = append(all, args)
	}
	return strings.NewReplacer(`{"order":`, "", "}", "").Replace(fmt.Sprint(all))
}

func (s *shop) refundedInOrder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(slices.Sorted(slices.Values(s.refunds)))
}

func TestTheCallsOfOneReplyAreOneInterrupt(t *testing.T) {
	atTill(t, agent.Review{}, func(t *testing.T, s *site) {
		events := s.ok("POST /threads/t/runs/stream", say("1 /2,3 4")+`,"stream_mode":"updates"}`).events()
		updates := named(events, "updates")
		streamed := parse[map[string][]wire.Interrupt](t, []byte(updates[len(updates)-1]))[wire.InterruptKey]
		now := s.state()
		equal(t, "streamed", asked(streamed), "[[1 4] [2 3]]")
		equal(t, "in the state", asked(now.Interrupts), "[[1 4] [2 3]]")
		equal(t, "by task", asked(now.Tasks[0].Interrupts)+asked(now.Tasks[1].Interrupts)+asked(now.Tasks[2].Interrupts), "[[1 4]][[2 3]][]")
		equal(t, "in the thread", asked(s.thread().Interrupts[now.Tasks[0].ID]), "[[1 4]]")
		contains(t, string(now.Interrupts[1].Value), `"description":"The agent \"billing\" needs approval to call \"refund\"."`)

		s.finish(resume(decide("reject", "approve", "approve", "reject")))
		equal(t, "refunds, decided in the order shown", s.refundedInOrder(), "[2 4]")
	})
}

func TestAGroupIsAnsweredWholeOrByRequest(t *testing.T) {
	atTill(t, agent.Review{}, func(t *testing.T, s *site) {
		s.finish(say("1 2 3"))
		group := s.state().Interrupts[0]
		requests := group.Split()
		const route = "POST /threads/t/runs"
		s.refuses(422, route, keyed(group.ID, approve)+"}", "3 requests", requests[2].ID)
		s.refuses(422, route, keyed(group.ID, "true")+"}", `{"decisions"`)
		s.refuses(422, route, keyed(group.ID, decide("approve", "approve", "accept"))+"}", requests[2].ID)
		both := fmt.Sprintf(`{%q:%s,%q:%s}`, group.ID, decide("approve", "approve", "approve"), requests[0].ID, decide("reject"))
		s.refuses(422, route, resume(both)+"}", "two decisions")

		s.finish(keyed(requests[1].ID, approve))
		rest := s.state().Interrupts
		equal(t, "after one", asked(rest)+s.refunded(), "[[1 3]][2]")
		s.refuses(409, route, keyed(group.ID, decide("approve", "approve"))+"}", "answered already")
		s.finish(keyed(rest[0].ID, decide("reject", "approve")))
		equal(t, "after all", s.refunded()+s.thread().Status, "[2 3]idle")
	})
}

func TestAGroupThatHasExpiredSaysSo(t *testing.T) {
	atTill(t, agent.Review{Expires: time.Hour}, func(t *testing.T, s *site) {
		s.finish(say("1 2"))
		group := s.state().Interrupts[0]
		equal(t, "deadlines", []time.Duration{time.Until(group.Deadline), time.Until(group.Split()[1].Deadline)}, "[1h0m0s 1h0m0s]")
		time.Sleep(2 * time.Hour)
		s.refuses(409, "POST /threads/t/runs", keyed(group.ID, decide("approve", "approve"))+"}", "expired at")
		equal(t, "refunds", s.refunded(), "[]")
	})
}
