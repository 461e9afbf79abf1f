package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

// These tests are of what stock front ends and LangGraph's own programs rely on.

// fromParent adds to a request what a parent graph's node sends beside its input.
func fromParent(request string, resuming bool, answers string) string {
	return fmt.Sprintf(`%s,"config":{"configurable":{"tone":"dry","__pregel_resuming":%t,"__pregel_resume_map":%s}}`, request, resuming, answers)
}

func TestAParentsResumeIsNotNewInput(t *testing.T) {
	atTill(t, agent.Review{}, func(t *testing.T, s *site) {
		s.finish(fromParent(say("1 2"), true, "null")) // It had stopped ahead of the node.
		equal(t, "the context", s.contextOf(), `{"tone":"dry"}`)
		id := s.state().Interrupts[0].ID
		another := fmt.Sprintf(`%q:true`, strings.Repeat("0", 32))
		s.finish(fromParent(say("1 2"), true, "{"+another+"}"))
		equal(t, "after an answer for another node", s.state().Interrupts[0].ID, id)

		answers := fmt.Sprintf(`{%s,%q:%s}`, another, id, decide("approve", "reject"))
		done := texts(t, s.finish(fromParent(say("1 2"), true, answers)))
		equal(t, "a repeat", texts(t, s.finish(fromParent(say("1 2"), true, answers))), done)
		equal(t, "refunds", s.refunded(), "[1]")
		s.finish(fromParent(say("3"), false, answers))
		equal(t, "a later step's input", asked(s.state().Interrupts), "[[3]]")

		s.finish(fromParent(`{"assistant_id":"agent","input":{"messages":[{"type":"human","id":"new","content":"4"}]}`, true, "null"))
		equal(t, "a message that the thread lacks", asked(s.state().Interrupts), "[[4]]")
	})
}

func TestAParentsAnswerNeedsTheRole(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		ana := d.by("ana")
		ana.finish(say("refund 7"))
		request := fromParent(say("refund 7"), true, fmt.Sprintf(`{%q:%s}`, ana.state().Interrupts[0].ID, approve))
		ana.refuses(403, "POST /threads/t/runs", request+"}", "reviewer")
		d.by("rev").finish(request)
		equal(t, "refunds", d.refunded(), "[7]")
	})
}

func TestABranchFromBeforeTheFirstMessage(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		s := d.by("ana")
		s.finish(say("write /a"))
		s.finish(say("refund 7"))
		history := s.history(`{"limit":100}`)
		origin := history[len(history)-1].Parent.ID
		at := fmt.Sprintf(`,"checkpoint_id":%q`, origin)
		contains(t, s.ok("GET /threads/t/state/"+origin, "").text(), `"values":{}`, origin)
		equal(t, "before it", len(s.history(fmt.Sprintf(`{"before":%q}`, origin))), "0")
		s.refuses(422, "POST /threads/t/runs", `{"assistant_id":"agent"`+at+"}", "give it input")

		values := s.finish(say("edited") + at)
		equal(t, "the branch", texts(t, values)+string(values["files"])+s.thread().Status, "edited | Heard: editedidle")
		branched := s.history(`{"limit":100}`)
		equal(t, "its parent, and the old branch", fmt.Sprint(branched[1].Parent.ID, len(branched)-len(history)), origin+"2")
		s.ok("POST /threads/t/state", `{"values":{"messages":["seed"]}`+at+"}")
		equal(t, "an update there", texts(t, s.state().Values), "seed")
	})
}

func TestASubagentIsFoundByItsTaskOrItsCall(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		ids := s.pause("1 2")
		s.finish(approving(ids[0]))
		transcript := func(id string) string {
			return texts(t, s.history(`{"limit":1,"checkpoint":{"checkpoint_ns":"tools:` + id + `"}}`)[0].Values)
		}
		history := s.history("")
		calls := parse[[]wire.Message](t, history[1].Tasks[0].Result["messages"])[0].Calls
		waiting := history[0].Tasks[1]
		equal(t, "a waiting task", fmt.Sprintf("%s %d %s", waiting.Path, len(waiting.Result), transcript(waiting.ID)), `["__pregel_push" 1] 0 2 | `)

		s.finish(approving(ids[1]))
		for i, task := range s.history("")[2].Tasks {
			equal(t, "its result's call", parse[[]wire.Message](t, task.Result["messages"])[0].CallID, calls[i].ID)
			want := fmt.Sprintf("%d |  | refunded %[1]d | Done: refunded %[1]d", i+1)
			equal(t, "by task", transcript(task.ID), want)
			equal(t, "by call", transcript(calls[i].ID), want)
		}
		s.refuses(404, "POST /threads/t/history", `{"checkpoint":{"checkpoint_ns":"tools:nothing"}}`)
	})
}

func TestACheckpointNamesTheRunThatSavedIt(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.start(say("last") + `,"run_id":"late","after_seconds":60`)
		s.finish(say("refund 7") + `,"run_id":"ask","metadata":{"team":"a","step":"mine"}`)
		paused := s.state()
		s.finish(approving(paused.Interrupts[0].ID) + `,"run_id":"answer"`)
		s.ok("POST /threads/t/state", `{"values":{"messages":["note"]}}`)
		time.Sleep(2 * time.Minute)
		runs := func(history []wire.State) (ids []string) {
			for _, at := range history {
				ids = append(ids, strings.Trim(string(at.Metadata["run_id"]), `"`))
			}
			return ids
		}
		equal(t, "the thread's", runs(s.history("")), "[late late  answer answer ask ask]")
		equal(t, "the subagent's", runs(s.history(`{"checkpoint":{"checkpoint_ns":"`+paused.Tasks[0].Checkpoint.Namespace+`"}}`)), "[answer answer ask ask]")
		equal(t, "by metadata", runs(s.history(`{"metadata":{"team":"a","step":1}}`)), "[ask]")
		equal(t, "the newest", s.state().Metadata["run_id"], `"late"`)
	})
}

func TestARunShowsWhatItWasSent(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		kwargs := func(path string) wire.Object { return as[wire.Run](s.ok("GET "+path, "")).Kwargs }
		small := s.start(say("refund 7") + `,"context":{"key":"private"}`)
		answer := s.start(resume(approve))
		long := strings.Repeat("x", 20_000)
		large := s.start(`{"assistant_id":"agent","input":{"messages":["` + long + `"],"files":{"/a":"text","/b":null}}`)
		input := parse[wire.Object](t, kwargs(large)["input"])
		equal(t, "a large input", texts(t, input)+string(input["files"]), long+`{"/a":"text","/b":null}`)
		_, err := s.queue.Submit(t.Context(), queue.Request{Graph: "flow", ID: "go", Input: graph.With(script.Of("a", "b"), count.Of(2)), Options: graph.Options{Thread: "u"}})
		must(t, err)
		equal(t, "a Go program's", kwargs("/threads/u/runs/go")["input"], `{"count":2,"script":["a","b"]}`)

		time.Sleep(time.Hour)
		equal(t, "a small input", kwargs(small), `{"input":{"messages":[{"role":"user","content":"refund 7"}]},"stream_mode":["values"],"subgraphs":false}`)
		equal(t, "a command", kwargs(answer)["command"], `{"resume":`+approve+`}`)
		equal(t, "a large input that has expired", kwargs(large)["input"], "null")
	})
}

func TestAMessageComesBackAsItWasSent(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for _, block := range []string{
			`{"type":"image","mimeType":"image/png","data":"aGk=","metadata":{"name":"a.png"}}`,
			`{"mime_type":"image/png","base64":"aGk=","type":"image"}`,
			`{"type":"image","source_type":"url","url":"https://example.com/a.png"}`,
			`{"type":"image_url","image_url":"data:image/png;base64,aGk="}`,
			`{"type":"image_url","image_url":{"url":"data:image/png;base64,aGk=","detail":"low"}}`,
			`{"type":"image_url","image_url":{"url":"https://example.com/a.png"}}`,
			`{"type":"text","text":"hi","cache_control":{"type":"ephemeral"}}`,
			`{"type":"text","text":"hi"}`,
		} {
			sent := `{"type":"human","id":"m","content":[` + block + `],"additional_kwargs":{"hidden":true,"notes":"mine"},"response_metadata":{"model_name":"x"}}`
			s.finish(`{"assistant_id":"agent","if_not_exists":"create","input":{"messages":[` + sent + `]}`)
			equal(t, "the message", parse[[]json.RawMessage](t, s.another().state().Values["messages"])[0], sent)

			snap, err := graph.Archive{Saver: s.saver}.State(t.Context(), graph.Options{Thread: "t"})
			must(t, err)
			stored, err := snap.JSON()
			must(t, err)
			if bytes.Count(stored["messages"], []byte("aGk=")) > 1 {
				t.Errorf("the image is stored twice: %s", stored["messages"])
			}
		}
		const result = `{"type":"tool","id":"r","content":"ok","additional_kwargs":{},"response_metadata":{},"tool_call_id":"c","status":"success","artifact":{"rows":[1]}}`
		s.ok("POST /threads/t/state", `{"values":{"messages":[`+result+`]}}`)
		contains(t, string(s.state().Values["messages"]), result)
	})
}

func TestWhatIsIgnoredOrRefusedOutOfSightIsLogged(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		s := newShop(t).serve(queue.Config{}, server.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		const start = `{"assistant_id":"agent","if_not_exists":"create","input":{`
		equal(t, "with a known key", texts(t, s.finish(start+`"messages":["hi"],"user_id":"u7"}`)), "hi | You said hi")
		s.refuses(422, "POST /threads/t/runs", start+`"mesages":["hi"]}}`, "no channel", "messages")
		s.refuses(422, "POST /threads/t/runs", start+`"messages":["hi"],"files":7,"user_id":"u7"}}`, "files")
		s.refuses(422, "POST /threads/t/state", `{"values":{"messages":["hi"],"user_id":"u7"}}`, "user_id")
		s.call(403, "OPTIONS /threads", "", "Origin", "http://localhost:3000", "Access-Control-Request-Method", "POST")
		synctest.Wait()
		contains(t, log.String(), "keys=user_id", "--origin", "origin=http://localhost:3000")
		equal(t, "lines", strings.Count(log.String(), "\n"), "2")
	})
}

func TestAThreadWhoseRunHasYetToStartHasANextNode(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.halt()
		s.start(say("hi"))
		equal(t, "before it starts", s.state().Next, "[__start__]")
		s.another()
		synctest.Wait()
		equal(t, "after it ends", s.state().Next, "[]")
	})
}
