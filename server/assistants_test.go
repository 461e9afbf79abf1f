package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestAssistants(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		type assistant struct{ Name string }
		search := func(query string) []assistant { return as[[]assistant](s.ok("POST /assistants/search", query)) }
		equal(t, "all", search(""), "[{agent} {flow}]")
		equal(t, "by graph", search(`{"graph_id":"flow"}`), "[{flow}]")
		equal(t, "by name", search(`{"name":"AG","metadata":{"created_by":"system"}}`), "[{agent}]")
		equal(t, "past the end", s.ok("POST /assistants/search", `{"offset":9}`).text(), "[]")
		equal(t, "the next page", s.ok("POST /assistants/search", `{"limit":1}`).header.Get("X-Pagination-Next"), "1")
		equal(t, "the last page", search(`{"limit":1,"offset":1}`), "[{flow}]")
		equal(t, "count", s.ok("POST /assistants/count", "").text(), "2")

		// This is uuid5 of "agent" in LangGraph's namespace.
		const id = "fe096781-5601-53d2-b2f6-0d3403f7e9ca"
		contains(t, s.ok("GET /assistants/agent", "").text(), id)
		equal(t, "by id", as[assistant](s.ok("GET /assistants/"+id, "")), "{agent}")
		s.refuses(404, "GET /assistants/nobody", "", `"agent" "flow"`)
		equal(t, "drawing", as[struct {
			Nodes []struct{ ID string }
			Edges []struct{ Source, Target string }
		}](s.ok("GET /assistants/flow/graph", "")), "{[{__start__} {first} {second} {__end__}] [{__start__ first} {first second} {second __end__}]}")
	})
}

// contextOf returns that of the latest run of the thread "t".
func (s *site) contextOf() json.RawMessage {
	s.t.Helper()
	snap, err := graph.Archive{Saver: s.saver}.State(s.t.Context(), graph.Options{Thread: "t"})
	must(s.t, err)
	return snap.Run.Context
}

// under returns a request for the assistant "saved" in place of the agent.
func under(request string) string { return strings.Replace(request, `"agent"`, `"saved"`, 1) }

func TestASavedAssistantGivesItsSettingsToRuns(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.ok("POST /assistants", `{"assistant_id":"saved","graph_id":"agent","context":{"a":1,"b":1},"config":{"configurable":{"a":0,"c":1}}}`)
		other := s.another()
		other.finish(under(say("hi")) + `,"context":{"b":2}`)
		equal(t, "the context", s.contextOf(), `{"a":1,"b":2,"c":1}`)
		equal(t, "the run's assistant", as[[]wire.Run](s.ok("GET /threads/t/runs", ""))[0].AssistantID, "saved")
		equal(t, "the checkpoint's", s.state().Metadata["assistant_id"], `"saved"`)

		s.ok("PATCH /assistants/saved", `{"config":{"recursion_limit":1}}`)
		contains(t, string(s.finish(under(say("write /a")))[wire.ErrorKey]), "step_limit")
		s.ok("POST /assistants/saved/latest", `{"version":1}`)
		contains(t, texts(t, s.finish(under(say("write /a")))), "Done")
		contains(t, s.ok("PATCH /assistants/saved", `{"name":"Third"}`).text(), `"version":3`, `"c":1`)
	})
}

func TestACronRunsWithItsAssistantsContext(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.ok("POST /assistants", `{"assistant_id":"saved","graph_id":"agent","context":{"a":1}}`)
		s.ok("POST /threads", `{"thread_id":"t"}`)
		s.ok("POST /threads/t/runs/crons", under(helloCron))
		time.Sleep(25 * time.Hour)
		contains(t, string(s.contextOf()), `"a":1`, "cron_id")
		run := as[[]wire.Run](s.ok("GET /threads/t/runs", ""))[0]
		equal(t, "its run's assistant", run.AssistantID, "saved")
	})
}

func TestAPausedRunOutlivesItsAssistant(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.ok("POST /assistants", `{"assistant_id":"saved","graph_id":"agent","context":{"a":1}}`)
		s.ok("POST /runs/crons", under(helloCron))
		s.finish(under(say("refund 1 2 3")))
		waiting := s.state().Interrupts
		s.finish(approving(waiting[0].ID))
		s.ok("PATCH /assistants/saved", `{"graph_id":"flow","context":{"a":2}}`)
		s.finish(under(approving(waiting[1].ID)))
		s.call(204, "DELETE /assistants/saved", "")
		s.finish(under(approving(waiting[2].ID)))
		equal(t, "refunds and context", s.refunded()+string(s.contextOf()), `[1 2 3]{"a":1}`)
		equal(t, "the thread's assistant", s.thread().Metadata["assistant_id"], `"saved"`)
		equal(t, "crons", s.ok("POST /runs/crons/count", "").text(), "0")
		s.refuses(404, "POST /threads/t/runs", under(say("hi"))+"}", "no assistant")
	})
}

func TestMistakesWithAssistants(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const saved = `{"assistant_id":"saved","graph_id":"agent"`
		s.ok("POST /assistants", saved+`,"name":"First"}`)
		s.refuses(409, "POST /assistants", saved+"}", "exists")
		contains(t, s.ok("POST /assistants", saved+`,"if_exists":"do_nothing"}`).text(), "First")
		s.refuses(409, "POST /assistants", `{"assistant_id":"flow","graph_id":"agent"}`, "exists")
		s.refuses(422, "POST /assistants", `{}`, "graph_id")
		s.refuses(404, "POST /assistants", `{"graph_id":"nothing"}`, `"agent" "flow"`)
		s.refuses(422, "PATCH /assistants/saved", `{"context":[]}`, "an object")
		s.refuses(422, "PATCH /assistants/saved", `{"name":"`+strings.Repeat("x", 300<<10)+`"}`, "256 KiB")
		s.refuses(422, "PATCH /assistants/agent", `{}`, "cannot be changed")
		s.refuses(422, "DELETE /assistants/agent", "", "cannot be changed")
		s.refuses(422, "DELETE /assistants/saved?delete_threads=true", "", "prune")
		s.refuses(404, "POST /assistants/saved/latest", `{"version":2}`, "no version 2")
		s.refuses(404, "PATCH /assistants/nobody", `{}`)
		equal(t, "count", s.ok("POST /assistants/count", "").text(), "3")
		contains(t, s.ok("GET /assistants/saved", "").text(), `"version":1`)
	})
}

func TestAnAssistantKeepsTheVersionsThatFit(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.ok("POST /assistants", `{"assistant_id":"saved","graph_id":"agent"}`)
		for range 6 {
			s.ok("PATCH /assistants/saved", `{"description":"`+strings.Repeat("x", 250<<10)+`"}`).text()
		}
		equal(t, "versions", as[[]struct{ Version int }](s.ok("POST /assistants/saved/versions", "")), "[{7} {6} {5} {4}]")
	})
}

func TestAssistantsHaveOwners(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		ana, bo := d.by("ana"), d.by("bo")
		ana.ok("POST /assistants", `{"assistant_id":"saved","graph_id":"agent","owner":"bo","context":{"tenant":"secret"}}`)
		bo.ok("POST /assistants", `{"graph_id":"agent"}`)

		// Naming it in a thread of his own gives bo the graph, and none of its settings.
		bo.finish(say("hi"))
		bo.ok("PATCH /threads/t", `{"metadata":{"assistant_id":"saved"}}`)
		bo.refuses(404, "POST /threads/t/runs", under(say("hi"))+"}")
		bo.finish(`{"assistant_id":"saved","command":{"goto":"__end__"}`)
		equal(t, "his context", bo.contextOf(), "null")
		bo.call(204, "DELETE /threads/t", "")

		ana.finish(under(say("refund 7")))
		d.by("rev").finish(under(approving(ana.state().Interrupts[0].ID)))
		equal(t, "refunds", d.refunded(), "[7]")

		d.by("root").call(204, "DELETE /principals/ana", "")
		equal(t, "left after erasing", d.by("root").ok("POST /assistants/count", "").text(), "3")
		ana.refuses(404, "GET /assistants/saved", "")
	})
}

type outline struct {
	Title string    `json:"title"`
	Parts []outline `json:"parts,omitempty"`
}

func TestSchemasDescribeWhatClientsSendAndGet(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		b := graph.New("outer", count, stock, state.List[outline]("plans"), state.Value[int]("own").Private(), state.Value[int]("hidden").Internal())
		b.Subgraph("inner", shop.agent())
		b.Node("last", func(context.Context, *graph.Task) error { return nil })
		b.Edge(graph.Start, "inner")
		b.Edge("inner", "last")
		var err error
		shop.graphs["outer"], err = b.Compile(graph.Config{Checkpointer: shop.saver})
		must(t, err)
		s := shop.another()

		schemas := as[wire.Object](s.ok("GET /assistants/outer/schemas", ""))
		names := func(raw json.RawMessage) []string {
			return slices.Sorted(maps.Keys(parse[struct{ Properties wire.Object }](t, raw).Properties))
		}
		equal(t, "channels", fmt.Sprint(names(schemas["input_schema"]), names(schemas["state_schema"])), "[count plans stock] [count own plans stock]")
		fits := func(raw json.RawMessage, value string) bool {
			compiled, err := schema.Compile(raw)
			must(t, err)
			_, err = schema.Decode[json.RawMessage](compiled, []byte(value))
			return err == nil
		}
		equal(t, "good input", fits(schemas["input_schema"], `{"stock":{"pens":1},"plans":[{"title":"a","parts":[{"title":"b"}]}]}`), "true")
		equal(t, "bad input", fits(schemas["input_schema"], `{"plans":[{"title":"a","parts":[{"title":7}]}]}`), "false")
		output := as[wire.Object](s.ok("GET /assistants/agent/schemas", ""))["output_schema"]
		equal(t, "an agent's output", fits(output, s.ok("POST /runs/wait", say("write /a")+"}").text()), "true")

		subgraphs := func(path string) []string {
			return slices.Sorted(maps.Keys(as[wire.Object](s.ok("GET /assistants/outer/subgraphs"+path, ""))))
		}
		equal(t, "subgraphs", subgraphs(""), "[inner]")
		equal(t, "at any depth", subgraphs("?recurse=true"), "[inner inner|tools:billing inner|tools:general-purpose]")
		equal(t, "by namespace", subgraphs("/inner%7Ctools:billing"), "[inner|tools:billing]")
		equal(t, "none", subgraphs("/last"), "[]")
	})
}
