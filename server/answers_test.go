package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/tool"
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
		s.finish(keyed(ids[2], approve))
		done := s.finish(resume(`{"decisions":[{"type":"reject","message":"too late"},{"type":"respond","message":"paid in cash"}]}`))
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

// at adds the thread's newest checkpoint to a request, as the React hook does.
func (s *site) at(request string) string {
	return fmt.Sprintf(`%s,"checkpoint":{"checkpoint_ns":"","checkpoint_id":%q}`, request, s.state().Checkpoint.ID)
}

// twice serves an agent that refunds order 1 and then order 2, itself or through a subagent.
func twice(t *testing.T, delegated bool, c server.Config, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		config := deepagent.Config{
			Checkpointer: shop.saver, Tools: []tool.Tool{shop.refundTool()}, InterruptOn: agent.Gate("refund"),
			Model: modeltest.Script(
				model.Assistant("", modeltest.Call("refund", `{"order":1}`)),
				model.Assistant("", modeltest.Call("refund", `{"order":2}`)),
				model.Assistant("Both are done."),
			),
		}
		if delegated {
			config.SubAgents = []deepagent.SubAgent{{Name: "billing", Description: "Refunds.", SystemPrompt: "You refund.", Model: config.Model}}
			config.Model = modeltest.Script(model.Assistant("", deepagent.TaskCall("billing", "Go.")), model.Assistant("Done."))
		}
		var err error
		shop.graphs["agent"], err = deepagent.New(config)
		must(t, err)
		s := shop.serve(queue.Config{}, c)
		s.finish(say("Go."))
		test(t, s)
	})
}

func TestAnApprovalWithNoIDReachesNoLaterRequest(t *testing.T) {
	const route, advice = "POST /threads/t/runs", `{"INTERRUPT_ID": {"decisions"`
	edit := resume(`{"decisions":[{"type":"edit","edited_action":{"args":{"order":9}}}]}`)
	t.Run("in a later step", func(t *testing.T) {
		twice(t, false, server.Config{}, func(t *testing.T, s *site) {
			first := s.at(resume(approve))
			s.finish(resume(approve))
			s.refuses(409, route, resume(approve)+"}", advice)
			s.refuses(409, route, edit+"}", advice)
			s.refuses(409, route, first+"}", "moved on")
			equal(t, "refunds", s.refunded(), "[1]")
			s.finish(s.at(resume(approve)))
			equal(t, "refunds, given the second checkpoint", s.refunded(), "[1 2]")
		})
	})
	t.Run("under the same checkpoint", func(t *testing.T) {
		twice(t, true, server.Config{}, func(t *testing.T, s *site) {
			first := s.at(resume(approve))
			s.finish(first)
			equal(t, "the second request", s.at(resume(approve)), first)
			s.refuses(409, route, first+"}", advice)
			contains(t, texts(t, s.finish(resume(`{"decisions":[{"type":"reject"}]}`))), "Done.")
			equal(t, "refunds", s.refunded(), "[1]")
		})
	})
	t.Run("unless the server allows it", func(t *testing.T) {
		twice(t, true, server.Config{BlindApprovals: true}, func(t *testing.T, s *site) {
			s.finish(resume(approve))
			s.finish(resume(approve))
			equal(t, "refunds", s.refunded(), "[1 2]")
		})
	})
}

func TestACheckpointDoesNotTellApartTheCallsOfOneReply(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		var err error
		shop.graphs["agent"], err = agent.New(agent.Config{
			Checkpointer: shop.saver, Tools: []tool.Tool{shop.refundTool()}, InterruptOn: agent.Gate("refund"),
			Model: modeltest.Script(model.Assistant("", modeltest.Call("refund", `{"order":1}`), modeltest.Call("refund", `{"order":2}`))),
		})
		must(t, err)
		s := shop.another()
		s.finish(say("Go."))
		s.finish(keyed(s.state().Interrupts[0].Split()[0].ID, approve))
		s.refuses(409, "POST /threads/t/runs", s.at(resume(approve))+"}", "earlier request")

		// An edit carries the waiting call over to a new checkpoint, whatever it adds.
		s.ok("POST /threads/t/state", `{"values":{"messages":[["ai","One moment."]]}}`)
		s.refuses(409, "POST /threads/t/runs", s.at(resume(approve))+"}", "earlier request")
		equal(t, "refunds", s.refunded(), "[1]")
	})
}

func TestARequestThatWasDroppedCountsAsEarlier(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.pause("1")
		s.pause("2 3")
		both := resume(`{"decisions":[{"type":"approve"},{"type":"approve"}]}`)
		s.refuses(409, "POST /threads/t/runs", both+"}", "earlier request")
		s.finish(s.at(both))
		contains(t, s.refunded(), "2", "3")
	})
}

func TestInputThatCameBeforeAPauseWaitsBehindIt(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.halt() // so that both are queued before the first pauses
		s.start(say("refund 7"))
		later := s.start(say("thanks"))
		s = s.another()
		synctest.Wait()

		thread, page := s.thread(), s.detail("")
		equal(t, "in the API", fmt.Sprint(thread.Status, len(thread.Interrupts)), "interrupted1")
		equal(t, "found", s.ok("POST /threads/count", `{"status":"interrupted"}`).text(), "1")
		equal(t, "on the page", fmt.Sprintf("%s %q %t", page.Status, page.Run, page.Asks[0].Answered), `paused "" false`)
		equal(t, "the input", as[wire.Run](s.ok("GET "+later, "")).Waiting.Reason, "pause")
		s.ok("POST /threads/t/state", `{"values":{"files":{"/a":"b"}}}`)

		s.finish(resume(approve))
		contains(t, texts(t, as[wire.Object](s.ok("GET "+later+"/join", ""))), "refunded 7", "You said thanks")
	})
}

func TestChangedCodeIsNamedAndTheApprovalWaits(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		id := s.pause("7")[0]
		s.halt()
		renamed, err := deepagent.New(deepagent.Config{
			Name: "desk", Model: modeltest.Script(), Checkpointer: s.saver,
			SubAgents: []deepagent.SubAgent{{Name: "payments", Description: "Refunds.", SystemPrompt: "You refund."}},
		})
		must(t, err)
		s.graphs["agent"] = renamed
		s = s.another()

		contains(t, string(s.finish(keyed(id, approve))[wire.ErrorKey]), `"error":"changed"`, "billing")
		thread, page := s.thread(), s.summary("t")
		equal(t, "statuses", []string{thread.Status, page.Status, page.Asks[0].ID}, "[interrupted paused "+id+"]")
		contains(t, thread.Error, "billing")
		contains(t, page.Error, "billing")
		equal(t, "the decision", s.decisions()[0].Stage, "waiting")
	})
}

func TestAnAnswerOfTheWrongTypeIsExplainedAndTheQuestionWaits(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.halt()
		b := graph.New("flow", script)
		b.Node("ask", func(_ context.Context, t *graph.Task) error {
			_, err := graph.Question[string, int]{Key: "n"}.Ask(t, "How many?")
			return err
		})
		b.Edge(graph.Start, "ask")
		g, err := b.Compile(graph.Config{Checkpointer: s.saver})
		must(t, err)
		s.graphs["flow"] = g
		s = s.another()
		s.finish(do("ask"))
		id := s.state().Interrupts[0].ID
		answer := func(value string) string {
			return string(s.finish(`{"assistant_id":"flow","command":{"resume":` + value + `}`)[wire.ErrorKey])
		}

		const why = "number 99999999999999999999 does not fit in int"
		contains(t, answer("99999999999999999999"), `"error":"answer_type"`, why)
		thread, page := s.thread(), s.summary("t")
		equal(t, "statuses", []string{thread.Status, page.Status, page.Asks[0].ID}, "[interrupted paused "+id+"]")
		contains(t, thread.Error, why)
		contains(t, page.Error, why)
		equal(t, "the decision", s.decisions()[0].Stage, "waiting")

		equal(t, "the next error", answer("9"), "")
		equal(t, "the thread", []string{s.thread().Status, s.thread().Error}, "[idle ]")
	})
}

// A rollback takes back an answer, so the same interrupt can be answered again.
func TestAnAnswerThatWasRolledBackIsNotTheLastWord(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		id := s.pause("7")[0]
		before, err := s.saver.Thread(t.Context(), "t")
		must(t, err)
		s.finish(keyed(id, `{"decisions":[{"type":"reject"}]}`))
		synctest.Wait()
		must(t, graph.Archive{Saver: s.saver}.Rollback(t.Context(), before, nil))
		stages := func() (all []string) {
			for _, d := range s.decisions() {
				all = append(all, fmt.Sprint(d.Stage, " ", d.Decision))
			}
			return all
		}
		equal(t, "waiting", s.state().Interrupts[0].ID, id)
		equal(t, "after the rollback", stages(), "[answered reject waiting ]")

		contains(t, s.ok("POST /page/answer", ruling("r", id, `"decision":"approve"`)).text(), `"decision":"approve"`)
		synctest.Wait()
		equal(t, "after another answer", stages(), "[answered reject finished approve]")
	})
}
