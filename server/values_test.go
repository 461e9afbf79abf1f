package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestInternalChannelsAreHidden(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const request = `{"assistant_id":"agent","if_not_exists":"create","input":{"messages":"write /a"},` +
			`"stream_mode":["values","updates","debug"],"stream_subgraphs":true}`
		shown := s.ok("POST /threads/t/runs/stream", request).text() + s.ok("GET /threads/t", "").text() +
			s.ok("GET /threads/t/state?subgraphs=1", "").text() + s.ok("POST /threads/t/history", "").text()
		contains(t, shown, `"files":{"/a":"text"}`)

		equal(t, "shown", strings.Contains(shown, "files_"), "false")
	})
}

var (
	visits  = state.Value[int]("visits").ReadOnly()
	draft   = state.Value[string]("draft").Private()
	scratch = state.Value[string]("scratch").Internal()
)

// guarded serves a flow that writes a channel of each kind that is closed to clients.
func guarded(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		b := graph.New("flow", script, count, visits, draft, scratch)
		b.Node("visit", func(_ context.Context, t *graph.Task) error {
			visits.Set(t, visits.Get(t)+1)
			draft.Set(t, "ours")
			scratch.Set(t, "hidden")
			return nil
		})
		b.Edge(graph.Start, "visit")
		shop.compile(b)
		test(t, shop.another())
	})
}

// compile replaces the shop's flow.
func (s *shop) compile(b *graph.Builder) {
	g, err := b.Compile(graph.Config{Checkpointer: s.saver})
	must(s.t, err)
	s.graphs["flow"] = g
}

// writes holds each request that writes state, with %s for the values.
var writes = map[string]string{
	`{"assistant_id":"flow","input":%s}`:                                     "POST /threads/t/runs/wait",
	`{"assistant_id":"flow","command":{"update":%s}}`:                        "POST /threads/t/runs/wait",
	`{"assistant_id":"flow","command":{"goto":{"node":"visit","input":%s}}}`: "POST /threads/t/runs/wait",
	`{"values":%s}`:                   "POST /threads/t/state",
	`{"values":%s,"as_node":"visit"}`: "POST /threads/t/state",
}

func TestClientsCannotWriteClosedChannels(t *testing.T) {
	guarded(t, func(t *testing.T, s *site) {
		s.refuses(422, "POST /threads/t/runs", `{"assistant_id":"flow","if_not_exists":"create","input":{"visits":9}}`, "read-only")
		s.finish(do(""))
		before := s.ok("GET /threads/t", "").text()
		equal(t, "an internal channel is shown", strings.Contains(before, "scratch"), "false")
		for request, route := range writes {
			s.refuses(422, route, fmt.Sprintf(request, `{"count":1,"visits":9}`), `"visits" is read-only`)
			s.refuses(422, route, fmt.Sprintf(request, `{"draft":"theirs"}`), `"draft" is private`)
			s.refuses(422, route, fmt.Sprintf(request, `{"scratch":"hidden"}`), `"scratch" is internal`)
		}
		s.refuses(422, "POST /threads/t/state", `{"values":[["visits",9]]}`, "read-only")
		s.refuses(422, "POST /threads", `{"supersteps":[{"updates":[{"values":{"visits":9}}]}]}`, "not supported")
		equal(t, "the thread", s.ok("GET /threads/t", "").text(), before)
	})
}

func TestClientsCannotWriteAnAgentsOwnChannels(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for _, name := range []string{"structured_response", "conversation_summary", "agent_call", "files_seen"} {
			input := fmt.Sprintf(`{"assistant_id":"agent","if_not_exists":"create","input":{%q:{}}}`, name)
			s.refuses(422, "POST /threads/t/runs", input, name, "only the program can write it")
		}
	})
}

func TestClientsMaySendValuesBack(t *testing.T) {
	guarded(t, func(t *testing.T, s *site) {
		given := s.finish(`{"assistant_id":"flow","if_not_exists":"create","input":{}`)
		equal(t, "given", given, `{"draft":"ours","visits":1}`)
		for request, route := range writes {
			s.ok(route, fmt.Sprintf(request, `{"count":5, "visits":1.0, "draft":"ours"}`)).text()
		}
		equal(t, "after values that had grown old", s.state().Values, `{"count":5,"draft":"ours","visits":3}`)
		s.refuses(422, "POST /runs/wait", `{"assistant_id":"flow","input":{"visits":1}}`, "read-only")
	})
}

func TestAMessageSentBackKeepsWhatClientsAreNotGiven(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		signed := model.Assistant("Hello.", modeltest.Call("look", `{"id": 9007199254740993}`))
		signed.ID, signed.Parts[0].Opaque = "signed", &model.Opaque{Provider: "test", Data: []byte(`"signature"`)}
		thread := graph.Options{Thread: "t"}
		s.finish(say("hi"))
		_, err := s.graphs["agent"].Update(t.Context(), thread, state.Messages.Of(signed))
		must(t, err)
		signature := func() bool {
			snap, err := s.graphs["agent"].State(t.Context(), thread)
			must(t, err)
			return state.Messages.Get(snap)[2].Parts[0].Opaque != nil
		}

		rounded := strings.Replace(string(s.state().Values["messages"]), "740993", "740992", 1)
		s.ok("POST /threads/t/state", `{"values":{"messages":`+rounded+`}}`)
		equal(t, "signed, after it came back", signature(), "true")
		s.ok("POST /threads/t/state", `{"values":{"messages":`+strings.Replace(rounded, "Hello.", "Goodbye.", 1)+`}}`)
		equal(t, "signed, after an edit", signature(), "false")
	})
}

func TestNotesAreBesideAResult(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(say("hi"))
		s.ok("POST /threads/t/state", `{"values":{"messages":{"type":"tool","tool_call_id":"c","content":"{}","additional_kwargs":{"notes":["It was edited."]}}}}`)
		contains(t, string(s.state().Values["messages"]), `"content":"{}","additional_kwargs":{"notes":["It was edited."]}`)
		contains(t, s.ok("POST /page/thread", `{"thread":"t","conversations":{"":9}}`).text(), `"text":"{}","notes":["It was edited."]`)
	})
}
