package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
)

const approve = `{"decisions":[{"type":"approve"}]}`

func resume(value string) string { return `{"assistant_id":"agent","command":{"resume":` + value + `}` }

func keyed(id, value string) string { return resume(fmt.Sprintf(`{%q:%s}`, id, value)) }

// pause has the agent ask about some refunds, and returns the interrupts' ids.
func (s *site) pause(orders string) (ids []string) {
	s.t.Helper()
	for _, in := range parse[[]wire.Interrupt](s.t, s.finish(say("refund " + orders))[wire.InterruptKey]) {
		ids = append(ids, in.ID)
	}
	return ids
}

func TestAnApprovalAppearsWhereClientsLook(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		ids := s.pause("1 2")
		now, thread := s.state(), s.thread()
		for i, task := range now.Tasks {
			equal(t, "a task's", fmt.Sprint(len(task.Interrupts), task.Interrupts[0].ID), "1"+ids[i])
			equal(t, "the thread's", thread.Interrupts[task.ID][0].ID, ids[i])
			contains(t, string(now.Interrupts[i].Value), fmt.Sprintf(`{"action_requests":[{"name":"refund","args":{"order":%d}`, i+1), `"agent":"billing"`,
				`"review_configs":[{"action_name":"refund","allowed_decisions":["approve","edit","reject","respond"]}]`)
		}
		run := as[[]wire.Run](s.ok("GET /threads/t/runs", ""))[0]
		equal(t, "statuses", fmt.Sprint(len(now.Tasks), thread.Status, run.Status, run.Paused), "2interruptedsuccesstrue")
	})
}

func TestEveryDecision(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		ids := s.pause("1 2 3 4")
		left := s.finish(keyed(ids[1], `{"decisions":[{"type":"edit","edited_action":{"name":"refund","args":{"order":20}}}]}`))
		equal(t, "still waiting", len(parse[[]wire.Interrupt](t, left[wire.InterruptKey])), "3")
		contains(t, texts(t, left), "refunded 20")
		done := s.finish(resume(`{"decisions":[{"type":"reject","message":"too late"},{"type":"approve"},{"type":"respond","message":"paid in cash"}]}`))
		contains(t, texts(t, done), "too late", "refunded 3", "paid in cash")
		equal(t, "refunds", s.refunded()+s.thread().Status, "[20 3]idle")
	})
}

func TestABadAnswerChangesNothing(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		ids := s.pause("1 2")
		before := s.ok("GET /threads/t", "").text()
		const route = "POST /threads/t/runs"
		s.refuses(422, route, resume(approve)+"}", ids...)
		s.refuses(422, route, resume(`true`)+"}", ids...)
		s.refuses(409, route, keyed(strings.Repeat("0", 32), approve)+"}", ids...)
		s.refuses(409, route, keyed(ids[0], approve)+`,"checkpoint_id":"`+s.state().Parent.ID+`"}`, "moved on")
		for answer, why := range map[string]string{
			`"yes"`:                                                `{"decisions"`,
			`{"decisions":[]}`:                                     `{"decisions"`,
			`{"decisions":[{"type":"accept"}]}`:                    `"approve"`,
			`{"decisions":[{"type":"edit"}]}`:                      "edited_action",
			`{"decisions":[{"type":"respond"}]}`:                   "message",
			`{"decisions":[{"type":"approve"},{"type":"reject"}]}`: "2 decisions",
			`{"decisions":[{"type":"approve","edited_action":{"args":{"order":2}}}]}`:          "edited_action",
			`{"decisions":[{"type":"edit","edited_action":{"args":{"order":"x"}}}]}`:           "order",
			`{"decisions":[{"type":"edit","edited_action":{"name":"rm","args":{"order":2}}}]}`: `"rm"`,
		} {
			s.refuses(422, route, resume(fmt.Sprintf(`{%q:%s,%q:%s}`, ids[0], approve, ids[1], answer))+"}", ids[1], why)
		}
		synctest.Wait()
		equal(t, "the thread", s.ok("GET /threads/t", "").text(), before)
		equal(t, "runs and refunds", fmt.Sprint(len(as[[]wire.Run](s.ok("GET /threads/t/runs", ""))), s.refunded()), "1[]")
	})
}

func TestTwoPeopleAnswer(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		id := s.pause("7")[0]
		s.halt() // so that the first answer stays queued
		s.start(resume(approve))
		s.refuses(409, "POST /threads/t/runs", resume(approve)+"}", "someone else")
		s.refuses(409, "POST /threads/t/runs", keyed(id, approve)+`,"multitask_strategy":"interrupt"}`, "someone else")
		s.another()
		synctest.Wait()
		s.refuses(409, "POST /threads/t/runs", resume(approve)+"}", "answered already")
		s.refuses(409, "POST /threads/t/runs", keyed(id, approve)+"}", "answered already")
		equal(t, "refunds", s.refunded(), "[7]")
	})
}

// A double click must not approve what the first click's run goes on to ask.
func TestABusyThreadTakesNoBareAnswer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		b := graph.New("flow", script)
		b.Node("ask", func(_ context.Context, t *graph.Task) error {
			_, err := colour.Ask(t, "door?")
			return err
		})
		b.Node("slow", func(ctx context.Context, _ *graph.Task) error { return shop.hold(ctx) })
		b.Edge(graph.Start, "ask")
		b.Edge(graph.Start, "slow")
		g, err := b.Compile(graph.Config{Checkpointer: shop.saver})
		must(t, err)
		shop.graphs["flow"] = g

		s := shop.another()
		s.start(do(""))
		id := s.state().Interrupts[0].ID
		s.refuses(409, "POST /threads/t/runs", `{"assistant_id":"flow","command":{"resume":"red"}}`, "unfinished run")
		s.start(`{"assistant_id":"flow","command":{"resume":{"` + id + `":"red"}}`)
		close(shop.release)
		synctest.Wait()
		equal(t, "status", s.thread().Status, "idle")
	})
}

func TestAnAnswerNeverGoesToALaterQuestion(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const red = `{"assistant_id":"flow","command":{"resume":"red"}`
		s.finish(do("ask"))
		contains(t, string(s.state().Interrupts[0].Schema), `"string"`)
		s.refuses(422, "POST /threads/t/runs", `{"assistant_id":"flow","command":{"resume":false}}`, "string")

		// The answer is queued behind new input, which will ask again.
		s.halt()
		s.start(do("ask"))
		late := s.start(strings.Replace(red, `"red"`, `{"`+s.state().Interrupts[0].ID+`":"red"}`, 1))
		s.another()
		contains(t, s.ok("GET "+late+"/join", "").text(), `"error":"answer"`)
		equal(t, "waiting", s.state().Interrupts[0].Value, `"door?"`)

		contains(t, string(s.finish(red)[wire.InterruptKey]), "roof?")
		equal(t, "answered", s.finish(strings.Replace(red, "red", "grey", 1))["trail"], `["first","first","second","red","grey"]`)
	})
}

func TestNewInputAbandonsApprovals(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.pause("7")
		contains(t, texts(t, s.finish(say("never mind"))), "You said never mind")
		equal(t, "refunds", s.refunded()+s.thread().Status, "[]idle")
	})
}
