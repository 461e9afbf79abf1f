package server_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

type pageStep struct {
	Checkpoint uint64
	Source     string
	Next       []struct {
		Node, Status string
		Children     []graph.Child
	}
}

// steps returns the checkpoints of a run in the thread "t", newest first.
func (s *site) steps(namespace string) []pageStep {
	s.t.Helper()
	body := fmt.Sprintf(`{"thread":"t","namespace":%q,"steps":99}`, namespace)
	return as[struct{ History struct{ Steps []pageStep } }](s.ok("POST /page/thread", body)).History.Steps
}

// work sends the page's request for a run of the thread "t", and lets that get as far as it can.
func (s *site) work(route, run, fields string) {
	s.t.Helper()
	s.ok("POST /page/"+route, fmt.Sprintf(`{"thread":"t","run":%q,%s}`, run, fields))
	synctest.Wait()
}

func TestInboxIsInTheOrderOfAsking(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		later := func(thread string, in graph.Input) *graph.Snapshot {
			time.Sleep(time.Minute)
			return s.invoke("agent", thread, in)
		}
		later("made first", agent.Ask("hello"))
		both := later("written last", agent.Ask("refund 1 2"))
		for range 60 {
			later(time.Now().String(), agent.Ask("refund 3"))
		}
		later("made first", agent.Ask("refund 4"))
		later("written last", graph.Resume(agent.Approvals(both)[0].Approve()))

		all := s.inbox(99)
		equal(t, "how many, the first and the last", []any{len(all), all[0], all[61]}, "[62 written last made first]")
		m.wantReads(t, "a poll with no change", 62, func() { equal(t, "the first page", s.inbox(50), fmt.Sprint(all[:50])) })
	})
}

func TestASearchReadsABoundedNumberOfThreads(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.invoke("agent", "oldest", agent.Ask("Where is my PARCEL?"))
		for i := range 210 {
			time.Sleep(time.Second)
			s.invoke("flow", fmt.Sprint(i), graph.Input{})
		}
		contains(t, s.ok("GET /page/threads?text=parcel", "").text(), `"threads":[]`, `"searched":200`)
		_, next := s.listed("text=parcel")
		contains(t, s.ok("GET /page/threads?text=parcel&after="+next, "").text(), `"id":"oldest"`, `"match":"Where is my PARCEL?"`, `"next":""`)
		byID, _ := s.listed("text=oldest")
		equal(t, "by its id, however old", byID, "[oldest]")

		for _, thread := range []string{"large", "larger"} {
			time.Sleep(time.Second)
			s.invoke("flow", thread, graph.With(script.Of(strings.Repeat("-", 9<<20))))
		}
		contains(t, s.ok("GET /page/threads?text=parcel", "").text(), `"searched":2}`)
	})
}

func TestPageRefusesBadInputAndStoresNothing(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for fields, why := range map[string]string{
			`"graph":"odd"`:                                  "no graph",
			`"graph":"flow","text":"hello"`:                  "takes no message",
			`"graph":"flow","values":"[1]"`:                  "must be an object",
			`"graph":"flow","values":"{\"count\":\"a\"}"`:    "at /count: got",
			`"graph":"flow","values":"{\"odd\":1}"`:          `"odd"`,
			`"graph":"flow","context":"{"`:                   "the context is not valid",
			`"graph":"agent","values":"{\"messages\":[{}]}"`: "its own box",
			`"graph":"agent","values":"{\"agent_call\":{}}"`: `"agent_call"`,
		} {
			s.refuses(422, "POST /page/input", `{"thread":"t","run":"r",`+fields+`}`, why)
		}
		s.refuses(422, "POST /page/resume", `{"thread":"t","run":"r","graph":"flow"}`, "only new input")
		s.call(404, "GET /threads/t", "")

		s.work("input", "r", `"graph":"flow"`)
		s.refuses(404, "POST /page/fork", `{"thread":"t","run":"f","checkpoint":999}`, "pruned")
		s.refuses(404, "POST /page/fork", `{"thread":"t","run":"f"}`, "pruned")
	})
}

func TestPageInputTakesThePlaceOfFailedWork(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.work("input", "fails", `"graph":"flow","values":"{\"script\":[\"fail\"]}"`)
		equal(t, "the node that failed", s.steps("")[0].Next, "[{second failed []}]")
		for range 2 {
			s.work("input", "repeated", `"values":"{\"script\":[\"\"]}"`)
		}
		equal(t, "trail", s.state().Values["trail"], `["first","first","second"]`)
	})
}

func TestPageForksInsideASubagentOnlyForAnAdmin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := map[string]server.Principal{"token-ana": {Name: "ana"}, "token-root": {Name: "root", Role: agent.RoleAdmin}}
		d := &desk{newShop(t).serve(queue.Config{}, server.Config{Tokens: tokens})}
		ana, root := d.by("ana"), d.by("root")
		ana.work("input", "r", `"graph":"agent","text":"refund 7"`)
		asked := ana.waiting()
		child := ana.steps("")[0].Next[0].Children[0].Namespace
		inside := ana.steps(child)
		fields := fmt.Sprintf(`"namespace":%q,"checkpoint":%d`, child, inside[len(inside)-1].Checkpoint)
		ana.refuses(403, "POST /page/fork", `{"thread":"t","run":"f",`+fields+`}`, "only an admin")

		root.work("fork", "f", fields)
		equal(t, "it is asked anew", ana.waiting() != asked, "true")
		equal(t, "whom it acts for", d.actsFor("t"), "ana")
	})
}

func TestChangesOfAPrunedCheckpoint(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.work("input", "stocks", `"graph":"flow","values":"{\"stock\":{\"pens\":9007199254740993,\"ink\":1}}"`)
		s.work("input", "sells", `"values":"{\"script\":[\"sell\"]}"`)
		changes := func(step int) string {
			return s.ok(fmt.Sprint("GET /page/changes?thread=t&checkpoint=", s.steps("")[step].Checkpoint), "").text()
		}
		equal(t, "a removal", changes(1), `{"changes":[{"channel":"stock","item":"pens","before":{"json":"9007199254740993"}},`+
			`{"channel":"trail","item":"3","after":{"json":"\"first\""}}],"more":0,"pruned":false}`)
		must(t, graph.Archive{Saver: s.saver}.Prune(t.Context(), "t", 1))
		contains(t, changes(0), `"item":"ink"`)
	})
}

// A namedSaver fails as the real ones do, with the name of its database.
type namedSaver struct {
	checkpoint.Memory
	failure error
}

func (n *namedSaver) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	if n.failure == nil {
		return n.Memory.Read(ctx, thread, log, upTo)
	}
	return func(yield func(checkpoint.Record, error) bool) {
		yield(checkpoint.Record{}, fmt.Errorf("/srv/private.db: thread %q: %w", thread, n.failure))
	}
}

func TestPageNeverNamesTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saver := new(namedSaver)
		s := shopOn(t, saver).another()
		s.pause("1")
		synctest.Wait()
		for failure, want := range map[error]struct {
			status int
			words  string
		}{
			fmt.Errorf("%w: dial private.example", checkpoint.ErrUnavailable): {503, "cannot reach its storage"},
			checkpoint.ErrCorrupt:                         {500, "damaged in storage"},
			errors.New("the role private does not exist"): {500, "its log says what"},
		} {
			saver.failure = failure
			text := s.call(want.status, "POST /page/thread", `{"thread":"t"}`).text()
			if want.status != 503 {
				text += s.ok("POST /page/summaries", `{"threads":["t"]}`).text()
			}
			contains(t, text, want.words)
			equal(t, "whether it is named in "+text, strings.Contains(text, "private"), "false")
		}
		saver.failure = nil
	})
}
