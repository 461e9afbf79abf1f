package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
)

// A pageThread is a summary or a detail, as the page reads it.
type pageThread struct {
	ID, Version, Status, Graph, Title, Unreadable, Run, Error string

	Asks []struct {
		ID       string
		Answered bool
		Approval struct {
			Agent, Tool, Args string
			Chain             []struct{ Agent, Description string }
		}
		Question struct {
			Value string
			Text  bool
		}
	}
	Unchanged     bool
	Usage         threads.Usage
	RunUsage      threads.Usage `json:"run_usage"`
	Decisions     []struct{ Stage, Decision, By string }
	LastRun       string `json:"last_run"`
	Children      []graph.Child
	Conversations map[string]struct {
		Earlier  int
		Messages []struct{ Role, Text string }
	}
}

func (s *site) summary(thread string) pageThread {
	s.t.Helper()
	return as[[]pageThread](s.ok("POST /page/summaries", fmt.Sprintf(`{"threads":[%q]}`, thread)))[0]
}

func (s *site) detail(more string) pageThread {
	s.t.Helper()
	return as[pageThread](s.ok("POST /page/thread", `{"thread":"t"`+more+`}`))
}

// listed returns the ids on one page of the list of threads.
func (s *site) listed(query string) (ids []string, next string) {
	s.t.Helper()
	page := as[struct {
		Threads []pageThread
		Next    string
	}](s.ok("GET /page/threads?"+query, ""))
	for _, t := range page.Threads {
		ids = append(ids, t.ID)
	}
	return ids, page.Next
}

// inbox returns the thread of each of the first asks that wait.
func (s *site) inbox(limit int) (ids []string) {
	s.t.Helper()
	for _, a := range as[struct{ Asks []struct{ Thread pageThread } }](s.ok(fmt.Sprint("GET /page/waiting?limit=", limit), "")).Asks {
		ids = append(ids, a.Thread.ID)
	}
	return ids
}

// ruling returns the body of an answer on the thread "t".
func ruling(run, interrupt, fields string) string {
	return fmt.Sprintf(`{"thread":"t","run":%q,"interrupt":%q,%s}`, run, interrupt, fields)
}

const (
	approval = `"decision":"approve"`
	accepted = `{"accepted":true,"decision":"approve"}`
	queued   = `{"accepted":false}`
)

// A watchedSaver counts the heads that are listed, and can hold up one submission.
type watchedSaver struct {
	checkpoint.Memory
	heads atomic.Int64
	hold  atomic.Pointer[chan struct{}]
}

func (w *watchedSaver) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	return func(yield func(checkpoint.Thread, error) bool) {
		for t, err := range w.Memory.Threads(ctx, q) {
			if w.heads.Add(1); !yield(t, err) {
				return
			}
		}
	}
}

func (w *watchedSaver) Amend(ctx context.Context, thread string, c checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if hold := w.hold.Swap(nil); hold != nil {
		<-*hold
	}
	return w.Memory.Amend(ctx, thread, c, plan)
}

func watched(t *testing.T, test func(*testing.T, *site, *watchedSaver)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		saver := new(watchedSaver)
		s := &shop{t: t, saver: saver, release: make(chan struct{})}
		s.graphs = map[string]*graph.Graph{"agent": s.agent(), "flow": s.flow()}
		test(t, s.another(), saver)
	})
}

func TestPageFilesNeedNoTokenAndItsRoutesDo(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s = s.serve(queue.Config{}, server.Config{Token: "secret"})
		index := s.ok("GET /", "")
		contains(t, index.header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
		contains(t, index.text(), `src="assets/main.js"`)

		files, err := os.ReadDir("internal/page/assets")
		must(t, err)
		absolute := regexp.MustCompile("(?:src=|href=|from |fetch\\(|url\\()[\"'`]?(?:/|https?:)")
		for _, file := range files {
			r := s.ok("GET /assets/"+file.Name(), "")
			if kind := r.header.Get("Content-Type"); kind == "" || strings.HasSuffix(file.Name(), ".js") != strings.Contains(kind, "javascript") {
				t.Errorf("%s has the type %q", file.Name(), kind)
			}
			equal(t, "a URL in "+file.Name()+" that is not relative", absolute.FindString(r.text()), "")
		}
		s.refuses(404, "GET /assets/missing.js", "", "missing.js")
		s.refuses(404, "GET /assets/..%2Fpage.go", "", "no file")
		for _, route := range []string{"GET threads", "POST summaries", "POST thread", "GET live", "POST answer", "GET answer"} {
			s.refuses(401, strings.Replace(route, " ", " /page/", 1), "")
		}
	})
}

func TestPageListsCostWhatIsUnfinished(t *testing.T) {
	watched(t, func(t *testing.T, s *site, saver *watchedSaver) {
		statuses := []checkpoint.Status{checkpoint.Paused, checkpoint.Running, checkpoint.Failed, checkpoint.Stopped, checkpoint.Done}
		want := map[string][]string{}
		for i := range 200 {
			id, status := fmt.Sprintf("%03d", i), statuses[i%len(statuses)]
			must(t, saver.Amend(t.Context(), id, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) {
				// Some share a time, so that a page can end among them.
				return checkpoint.Amendment{Batch: checkpoint.Batch{Status: status, Time: time.Unix(int64(i/17+1), 0)}}, nil
			}))
			want["recent"] = slices.Insert(want["recent"], 0, id)
			want[string(status)] = slices.Insert(want[string(status)], 0, id)
		}

		s.listed("")
		equal(t, "heads read for the first page", saver.heads.Load(), "51")
		saver.heads.Store(0)
		s.inbox(50)
		equal(t, "heads read for the inbox", saver.heads.Load(), "160")
		want["stopped"] = slices.Concat(want["stopped"], want["running"]) // No process holds those.
		slices.SortFunc(want["stopped"], func(a, b string) int { return strings.Compare(b, a) })
		for status, ids := range map[string][]string{"": want["recent"], "waiting": want["paused"], "stopped": want["stopped"], "sleeping": nil} {
			all, next := s.listed("status=" + status)
			for next != "" {
				var more []string
				more, next = s.listed("status=" + status + "&after=" + next)
				all = append(all, more...)
			}
			equal(t, "the status "+status, all, fmt.Sprint(ids))
		}
	})
}

func TestPageRefusesBadRequests(t *testing.T) {
	served(t, func(_ *testing.T, s *site) {
		s.refuses(422, "GET /page/threads?status=odd", "", "no status")
		s.refuses(422, "GET /page/threads?after=abc", "", "cursor")
		s.refuses(422, "GET /page/threads?text="+strings.Repeat("x", 257), "", "256 bytes")
		s.refuses(422, "GET /page/waiting?limit=5001", "", "limit")
		s.refuses(422, "GET /page/changes?thread=t", "", "checkpoint")
		s.refuses(404, "GET /page/graph?name=odd", "", "no graph")
		s.refuses(422, "POST /page/summaries", `{"threads":[`+strings.Repeat(`"t",`, 50)+`"t"]}`, "50 threads")
		s.refuses(422, "POST /page/thread", `{}`, "thread id")
		s.refuses(404, "POST /page/thread", `{"thread":"t"}`, `no thread "t"`)
		s.refuses(404, "GET /page/live?thread=t&run=r", "")
		s.refuses(422, "GET /page/live?thread=t&run=r&after=x", "", "after")
		s.refuses(422, "POST /page/answer", ruling("", "i", approval), "run id")
		s.refuses(404, "POST /page/answer", ruling("r", "i", approval))
		s.refuses(404, "GET /page/answer?thread=t&run=r", "", "rolled back or deleted")
	})
}

func TestPageSummaries(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.pause("1\n2")
		got := s.summary("t")
		equal(t, "summary", []string{got.Status, got.Graph, got.Title}, "[paused agent refund 1 2]")
		equal(t, "the second approval", got.Asks[1].Approval, `{billing refund {"order":2} [{desk 2}]}`)
		equal(t, "a thread that is gone", s.ok("POST /page/summaries", `{"threads":["gone"]}`).text(), `[{"id":"gone","version":"","asks":[]}]`)

		s.ok("POST /threads", `{"thread_id":"new"}`)
		must(t, s.saver.Amend(t.Context(), "t", nil, func(checkpoint.Agenda) (a checkpoint.Amendment, _ error) {
			a.Batch.Data = []byte("\xff damage")
			return a, nil
		}))
		both := as[[]pageThread](s.ok("POST /page/summaries", `{"threads":["t","new"]}`))
		if both[0].Unreadable == "" || both[1].Unreadable != "" || both[1].Status != "done" {
			t.Errorf("a damaged thread and an empty one gave %+v", both)
		}
	})
}

// The agent is inside a subgraph, two calls share an id, the first was edited,
// and the second is a fork.
func TestPageShowsTheTasksThatWereReallyGiven(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		delegate := func(to, task string) model.Model {
			call := deepagent.TaskCall(to, task)
			call.ID = "call_0"
			return modeltest.Script(model.Assistant("", call))
		}
		middle, err := deepagent.New(deepagent.Config{Model: delegate("clerk", "Inner task"), SubAgents: []deepagent.SubAgent{{
			Name: "clerk", Description: "Writes.", Mode: compiled.Fork, InterruptOn: agent.Gate("write_file"),
			Model: modeltest.Script(model.Assistant("", modeltest.Call("write_file", `{"file_path":"/a","content":"b"}`))),
		}}})
		must(t, err)
		top, err := deepagent.New(deepagent.Config{
			Name: "top", Model: delegate("middle", "As the model wrote it"), InterruptOn: agent.Gate("task"),
			CompiledSubAgents: []compiled.SubAgent{{Name: "middle", Description: "Delegates.", Runnable: compiled.Graph(middle)}},
		})
		must(t, err)
		b := graph.New("outer", state.Messages)
		b.Subgraph("inside", top)
		b.Edge(graph.Start, "inside")
		s.graphs["agent"], err = b.Compile(graph.Config{Checkpointer: s.saver})
		must(t, err)
		s = s.another()

		s.finish(say("Go"))
		edit := fmt.Sprintf(`"decision":"edit","json":%q`, deepagent.TaskCall("middle", "As edited").Args)
		s.ok("POST /page/answer", ruling("r", s.summary("t").Asks[0].ID, edit))
		synctest.Wait()
		equal(t, "chain", s.summary("t").Asks[0].Approval.Chain, "[{top As edited} {middle Inner task}]")
	})
}

func TestPageDecisions(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		ids := s.pause("1 2 3 4")
		for fields, why := range map[string]string{
			`"decision":"maybe"`:                               "must be one of",
			`"decision":"respond","text":" "`:                  "write what",
			`"decision":"edit","json":"{"`:                     "not valid",
			`"decision":"edit","json":"{\"order\":\"seven\"}"`: "at /args/order: ",
		} {
			s.refuses(422, "POST /page/answer", ruling("bad", ids[0], fields), why)
		}
		for i, fields := range []string{
			approval, `"decision":"edit","json":"{\"order\":20}"`, `"decision":"reject","text":"too old"`, `"decision":"respond","text":"by hand"`,
		} {
			body := ruling(fmt.Sprint("run", i), ids[i], fields)
			decision, _, _ := strings.Cut(fields, ",")
			accepted := `{"accepted":true,` + decision + `}`
			equal(t, fields, s.ok("POST /page/answer", body).text(), accepted)
			synctest.Wait()
			equal(t, "a repeat", s.ok("POST /page/answer", body).text(), accepted)
			s.refuses(409, "POST /page/answer", ruling("late", ids[i], approval), "someone else")
		}
		equal(t, "refunds", s.refunded(), "[1 20]")
		contains(t, texts(t, s.state().Values), "too old", "Done: by hand")
	})
}

func TestPageAnswersAQuestion(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(do("ask"))
		ask := s.summary("t").Asks[0]
		equal(t, "question", ask.Question, `{"door?" true}`)
		s.refuses(422, "POST /page/answer", ruling("r", ask.ID, `"json":"5"`), "string")
		s.ok("POST /page/answer", ruling("r", ask.ID, `"json":"\"red\""`))
		synctest.Wait()
		equal(t, "the next question", s.summary("t").Asks[0].Question.Value, `"roof?"`)
	})
}

// A pageIdler leaves runs queued.
type pageIdler struct{}

func (pageIdler) Wake(context.Context, string) error   { return nil }
func (pageIdler) Revive(context.Context, string) error { return nil }

func TestPageDoesNotCallAQueuedAnswerAccepted(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		id := s.pause("1")[0]
		s.halt()
		front := s.serve(queue.Config{Executor: pageIdler{}}, server.Config{})
		equal(t, "receipt", front.ok("POST /page/answer", ruling("first", id, approval)).text(), queued)
		equal(t, "spoken for", front.summary("t").Asks[0].Answered, "true")
		front.refuses(409, "POST /page/answer", ruling("second", id, approval), "someone else")

		must(t, front.queue.Cancel(t.Context(), "t", "first"))
		front.refuses(422, "GET /page/answer?thread=t&run=first", "", "did not take the answer")
		equal(t, "spoken for, after a cancel", front.summary("t").Asks[0].Answered, "false")

		equal(t, "receipt", front.ok("POST /page/answer", ruling("third", id, approval)).text(), queued)
		must(t, front.queue.Execute(t.Context(), "t", checkpoint.Token{}))
		equal(t, "receipt, once it has run", front.ok("GET /page/answer?thread=t&run=third&interrupt="+id, "").text(), accepted)
		equal(t, "refunds", s.refunded(), "[1]")
	})
}

func TestPageTellsALoserWhoseRunWasStored(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		id := s.pause("1")[0]
		s.halt()
		front := s.serve(queue.Config{Executor: pageIdler{}}, server.Config{})
		equal(t, "receipt", front.ok("POST /page/answer", ruling("loser", id, approval)).text(), queued)
		_, err := s.graphs["agent"].Invoke(t.Context(), graph.Resume(agent.Approval{ID: id}.Approve()), graph.Options{Thread: "t"})
		must(t, err)
		must(t, front.queue.Execute(t.Context(), "t", checkpoint.Token{}))

		front.refuses(409, "GET /page/answer?thread=t&run=loser&interrupt="+id, "", "someone else")
		equal(t, "the loser's run", front.status("/threads/t/runs/loser"), "error")
		equal(t, "the thread's error", front.detail("").Error, "")
		equal(t, "refunds", s.refunded(), "[1]")
	})
}

func TestPageTellsALoserWhoseAnswerHadBeenChecked(t *testing.T) {
	watched(t, func(t *testing.T, s *site, saver *watchedSaver) {
		id := s.pause("1")[0]
		synctest.Wait()
		hold := make(chan struct{})
		saver.hold.Store(&hold)
		go func() {
			defer close(hold)
			synctest.Wait() // until the loser's answer has been checked
			_, err := s.queue.Submit(t.Context(), queue.Request{
				Graph: "agent", ID: "winner", Input: graph.Resume(agent.Approval{ID: id}.Approve()), Options: graph.Options{Thread: "t"},
			})
			if _, failure := s.queue.Wait(t.Context(), "t", "winner"); err != nil || failure != nil {
				t.Error(err, failure)
			}
		}()
		s.refuses(409, "POST /page/answer", ruling("loser", id, approval), "someone else")
		s.call(404, "GET /threads/t/runs/loser", "")
		equal(t, "the thread's error", s.detail("").Error, "")
		equal(t, "refunds", s.refunded(), "[1]")
	})
}

func TestPageFindsTheGraphOfAThread(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		snap, err := s.graphs["agent"].Invoke(t.Context(), agent.Ask("refund 1 2"), graph.Options{Thread: "t"})
		must(t, err)
		first, second := ruling("a", snap.Interrupts[0].ID, approval), ruling("b", snap.Interrupts[1].ID, approval)
		s.refuses(422, "POST /page/answer", first, "graph_id")

		only := func(name string) *site {
			alone := &shop{t: t, saver: s.saver, graphs: map[string]*graph.Graph{name: s.graphs[name]}}
			return alone.another()
		}
		only("agent").ok("POST /page/answer", first)
		synctest.Wait()
		only("flow").refuses(422, "POST /page/answer", second, `"agent", which this server does not have`)
		equal(t, "refunds", s.refunded(), "[1]")
	})
}

func TestPageThreadView(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		ids := s.pause("1")
		got := s.detail("")
		child := got.Children[0].Namespace
		equal(t, "calls by billing", got.Usage.Agents["billing"].Calls, "1")
		equal(t, "unchanged", s.detail(fmt.Sprintf(`,"version":%q`, got.Version)).Unchanged, "true")

		s.ok("POST /page/answer", ruling("r", ids[0], approval))
		synctest.Wait()
		got = s.detail(fmt.Sprintf(`,"version":%q,"conversations":{"":2,%q:9,"tools:nothing":9}`, got.Version, child))
		equal(t, "namespaces", slices.Sorted(maps.Keys(got.Conversations)), fmt.Sprint([]string{"", child}))
		equal(t, "the end, from a call", got.Conversations[""], "{1 [{assistant On it.} {tool Done: refunded 1} {assistant Done: Done: refunded 1}]}")
		equal(t, "transcript", got.Conversations[child], "{0 [{user 1} {assistant } {tool refunded 1} {assistant Done: refunded 1}]}")
	})
}

func TestPageShowsWhyAThreadFailed(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.start(do("fail"))
		contains(t, s.detail("").Error, "out of ink")
		s.start(do(""))
		equal(t, "after a success", s.detail("").Error, "")

		_, _ = s.graphs["flow"].Invoke(t.Context(), graph.With(script.Of("fail")), graph.Options{Thread: "t"})
		contains(t, s.detail("").Error, "out of ink")
	})
}

func TestPageLive(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.start(say("hold"))
		route := "GET /page/live?thread=t&run=" + s.detail("").Run
		var e struct {
			Seq, Attempt int
			Kind         string
			Delta        model.Delta
		}
		events, text := json.NewDecoder(s.ok(route, "").lines), ""
		for text != "You said hold" {
			must(t, events.Decode(&e))
			text += e.Delta.Text
		}
		equal(t, "attempt", e.Attempt, "1")

		other := s.serve(queue.Config{Executor: pageIdler{}}, server.Config{})
		closing := other.ok(route, "")
		other.server.Close()
		if strings.Contains(closing.text(), `"end"`) {
			t.Error("a server that closed said that the run had ended")
		}

		s.release <- struct{}{}
		rest := s.ok(fmt.Sprint(route, "&after=", e.Seq), "").text()
		contains(t, rest, `"kind":"task end"`, `"kind":"end"`)
		equal(t, "tokens sent again", strings.Contains(rest, "token"), "false")
	})
}
