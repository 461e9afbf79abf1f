package server_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestBookkeepingIsHidden(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const request = `{"assistant_id":"agent","if_not_exists":"create","input":{"messages":"write /a"},` +
			`"stream_mode":["values","updates","debug"],"stream_subgraphs":true}`
		shown := s.ok("POST /threads/t/runs/stream", request).text() + s.ok("GET /threads/t", "").text() +
			s.ok("GET /threads/t/state?subgraphs=1", "").text() + s.ok("POST /threads/t/history", "").text()
		contains(t, shown, `"files":{"/a":"text"}`)

		stored, err := s.graphs["agent"].State(t.Context(), graph.Options{Thread: "t"})
		must(t, err)
		contains(t, strings.Join(stored.Channels(), " "), "files_changes")
		equal(t, "shown", strings.Contains(shown, "files_"), "false")
		s.refuses(422, "POST /threads/t/state", `{"values":{"files_cleaned":9}}`, "agent's own")
	})
}

func TestRunContext(t *testing.T) {
	type settings struct{ User, Tone string }
	given := state.Value[settings]("run_context")
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		b := graph.New("flow", script, trail, given)
		b.Node("ask", func(_ context.Context, t *graph.Task) error {
			_, err := colour.Ask(t, "door?")
			trail.Append(t, given.Get(t).User+"/"+given.Get(t).Tone)
			return err
		})
		b.Edge(graph.Start, "ask")
		g, err := b.Compile(graph.Config{Checkpointer: shop.saver})
		must(t, err)
		shop.graphs["flow"] = g
		s := shop.another()

		const red = `{"assistant_id":"flow","command":{"resume":"red"}`
		s.finish(do("") + `,"context":{"user":"ada"},"config":{"configurable":{"user":"no","tone":"dry"}}`)
		equal(t, "after a resume that has none", s.finish(red + `,"config":{"configurable":{"thread_id":"t"}}`)["trail"], `["ada/dry"]`)
		equal(t, "stored", s.state().Values["run_context"], `{"User":"ada","Tone":"dry"}`)
		s.finish(do(""))
		equal(t, "after one that has its own", s.finish(red + `,"context":{"user":"bo"}`)["trail"], `["ada/dry","bo/"]`)
		s.refuses(422, "POST /threads/t/runs", do("")+`,"context":{"user":7}}`, "run_context")
		s.refuses(422, "POST /threads/t/runs", do("")+`,"context":{"key":"secret"}}`, "unknown field")
		s.ok("POST /runs/wait", say("hi")+`,"context":{"user":7}}`)
	})
}
