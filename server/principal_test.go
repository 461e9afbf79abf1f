package server_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

// as returns the site as the given user reaches it.
func (s *site) as(name string) *site {
	user := *s
	user.header = http.Header{"X-User": {name}}
	return &user
}

func (s *site) decisions() []threads.Decision {
	s.t.Helper()
	return as[[]threads.Decision](s.ok("GET /threads/t/decisions", ""))
}

func TestARunKeepsItsContextPrincipalAndLimits(t *testing.T) {
	type settings struct{ Tone, Size string }
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		b := graph.New("flow", script, trail)
		b.Node("ask", func(ctx context.Context, t *graph.Task) error {
			given, missing := graph.Context[settings]().From(ctx)
			trail.Append(t, fmt.Sprintf("%s %v %t", t.Principal(), given, missing != nil))
			_, err := colour.Ask(t, "door?")
			return err
		})
		b.Node("last", func(context.Context, *graph.Task) error { return nil })
		b.Edge(graph.Start, "ask")
		b.Edge("ask", "last")
		shop.compile(b)
		s := shop.serve(queue.Config{}, server.Config{Authenticate: userHeader})
		ada, bo := s.as("ada"), s.as("bo")
		const own = `,"context":{"tone":"dry"},"config":{"configurable":{"tone":"no","size":"big"}},"interrupt_before":"last","principal":"root"`

		ada.finish(do("") + own)
		equal(t, "over HTTP", bo.finish(`{"assistant_id":"flow","command":{"resume":"red"},"context":{"tone":"wet"}`)["trail"], `["ada {dry big} false"]`)
		equal(t, "at the breakpoint", bo.state().Next, "[last]")

		ada.finish(do("") + own)
		bo.ok("POST /page/answer", ruling("r", bo.state().Interrupts[0].ID, `"json":"\"red\""`))
		synctest.Wait()
		equal(t, "on the page", bo.state().Values["trail"], `["ada {dry big} false","ada {dry big} false"]`)
		equal(t, "at the breakpoint", bo.state().Next, "[last]")

		bo.finish(do("") + `,"config":{"configurable":{"thread_id":"t"}}`)
		contains(t, string(ada.finish(`{"assistant_id":"flow","command":{"resume":"red"}`)["trail"]), `"ada { } true"]`)
		var by []string
		for _, d := range ada.decisions() {
			by = append(by, d.By+" "+string(d.Answer))
		}
		equal(t, "answers", by, `[bo "red" bo "red" ada "red"]`)
	})
}

func TestARunThatBeginsWithoutInputTakesTheContext(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		b := graph.New("flow", script, trail)
		b.Node("first", func(context.Context, *graph.Task) error { return nil })
		b.Node("sign", func(ctx context.Context, t *graph.Task) error {
			given, err := graph.Context[struct{ Tone string }]().From(ctx)
			trail.Overwrite(t, t.Principal(), given.Tone)
			return err
		})
		b.Edge(graph.Start, "first")
		b.Edge("first", "sign")
		shop.compile(b)
		s := shop.serve(queue.Config{}, server.Config{Authenticate: userHeader})
		ada, bo := s.as("ada"), s.as("bo")

		ada.finish(do("") + `,"context":{"tone":"dry"}`)
		equal(t, "after a goto", bo.finish(`{"assistant_id":"flow","command":{"goto":"sign"},"context":{"tone":"wet"}`)["trail"], `["ada","wet"]`)
		bo.ok("POST /threads/t/state", `{"as_node":"first","values":{}}`)
		equal(t, "after an update", bo.finish(`{"assistant_id":"flow","context":{"tone":"warm"}`)["trail"], `["ada","warm"]`)
	})
}

func TestAContextThatIsTooLargeIsRefused(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.refuses(422, "POST /threads/t/runs", do("")+`,"context":{"a":"`+strings.Repeat("x", 1<<20)+`"}}`, "1 MiB")
		s.call(404, "GET /threads/t", "")
	})
}

func TestDecisionsSayWhatBecameOfEachCall(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s = s.serve(queue.Config{}, server.Config{Authenticate: userHeader})
		ada, bo := s.as("ada"), s.as("bo")
		ids := ada.pause("1 2 3")
		report := func() (lines []string) {
			all := ada.decisions()
			for _, id := range ids {
				d := all[slices.IndexFunc(all, func(d threads.Decision) bool { return d.ID == id })]
				lines = append(lines, fmt.Sprintf("%s %s %s|%s|%s|%s|%s|%t", d.Stage, d.Tool, d.Args, d.Decision, d.By, d.Message, d.Ran, d.Answered.IsZero()))
			}
			return lines
		}
		ada.finish(keyed(ids[0], `{"decisions":[{"type":"edit","edited_action":{"args":{"order":10}}}]}`))
		bo.ok("POST /page/answer", ruling("r", ids[1], `"decision":"reject","text":"too old"`))
		synctest.Wait()
		const decided = `[finished refund {"order":1}|edit|ada||{"order":10}|false answered refund {"order":2}|reject|bo|too old||false `
		equal(t, "decisions", report(), decided+`waiting refund {"order":3}|||||true]`)
		all := ada.decisions()
		child := all[slices.IndexFunc(all, func(d threads.Decision) bool { return d.ID == ids[0] })].Namespace
		contains(t, ada.ok("POST /page/thread", fmt.Sprintf(`{"thread":"t","conversations":{%q:9}}`, child)).text(),
			`"stage":"finished","decision":"edit","by":"ada"`, `"status":"done","args":"{\"order\":10}","proposed":"{\"order\":1}","edited":true`)

		ada.finish(say("never mind"))
		must(t, graph.Archive{Saver: s.saver}.Prune(t.Context(), "t", 1))
		equal(t, "after new input and a prune", report(), decided+`dropped refund {"order":3}|||||true]`)
		contains(t, fmt.Sprint(ada.summary("t").Decisions), "{finished edit ada}", "{answered reject bo}", "{dropped  }")
	})
}
