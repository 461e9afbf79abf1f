package server_test

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
)

// A meter is a memory saver that counts the heads and records that are read.
type meter struct {
	checkpoint.Memory
	reads atomic.Int64
}

func counted[T any](m *meter, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			m.reads.Add(1)
			if !yield(item, err) {
				return
			}
		}
	}
}

func (m *meter) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	return counted(m, m.Memory.Threads(ctx, q))
}

func (m *meter) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return counted(m, m.Memory.Read(ctx, thread, log, upTo))
}

// wantReads checks how much is read by work, and by what that sets going.
func (m *meter) wantReads(t *testing.T, what string, limit int64, work func()) {
	t.Helper()
	synctest.Wait()
	m.reads.Store(0)
	work()
	synctest.Wait()
	if n := m.reads.Load(); n > limit {
		t.Errorf("%s read %d heads and records, want at most %d", what, n, limit)
	}
}

// metered is like served, on a meter. Its shop also has the graph "survey".
func metered(t *testing.T, test func(*testing.T, *site, *meter)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := new(meter)
		s := shopOn(t, m)
		s.graphs["survey"] = s.survey()
		test(t, s.serve(queue.Config{}, server.Config{}), m)
	})
}

// survey asks count questions at once, and adds their answers to the trail.
func (s *shop) survey() *graph.Graph {
	b := graph.New("survey", trail, count)
	b.Node("split", func(_ context.Context, t *graph.Task) error {
		for i := range count.Get(t) {
			t.Send("ask", count.Of(i))
		}
		return nil
	})
	b.Node("ask", func(_ context.Context, t *graph.Task) error {
		answer, err := colour.Ask(t, fmt.Sprint(count.Get(t)))
		trail.Append(t, answer)
		return err
	})
	b.Edge(graph.Start, "split")
	g, err := b.Compile(graph.Config{Checkpointer: s.saver})
	must(s.t, err)
	return g
}

// invoke runs a graph on a thread without the queue.
func (s *shop) invoke(name, thread string, in graph.Input) *graph.Snapshot {
	s.t.Helper()
	opts := graph.Options{Thread: thread, Metadata: map[string]string{"graph_id": name}}
	snap, err := s.graphs[name].Invoke(s.t.Context(), in, opts)
	must(s.t, err)
	return snap
}

// leave stores a thread that has only a status, a second after the last.
func (s *shop) leave(thread string, status checkpoint.Status) {
	s.t.Helper()
	time.Sleep(time.Second)
	claim, err := s.saver.Claim(s.t.Context(), thread, checkpoint.Token{})
	must(s.t, err)
	must(s.t, claim.Write(s.t.Context(), checkpoint.Batch{Status: status}))
	must(s.t, claim.Release(s.t.Context()))
}

func (s *site) search(query string) string {
	s.t.Helper()
	var ids []string
	for _, found := range as[[]wire.Thread](s.ok("POST /threads/search", query)) {
		ids = append(ids, found.ThreadID)
	}
	return strings.Join(ids, " ")
}

func TestSearchByStatusFollowsTheMatches(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		s.leave("old", checkpoint.Done)
		for i := range 500 {
			s.leave(fmt.Sprint(i), checkpoint.Done)
		}
		for _, status := range []string{"busy", "interrupted", "error"} {
			m.wantReads(t, status, 0, func() { equal(t, status, s.search(`{"status":"`+status+`"}`), "") })
		}

		s.leave("paused", checkpoint.Paused)
		s.leave("died", checkpoint.Running)
		s.leave("stopped", checkpoint.Stopped)
		s.leave("paused2", checkpoint.Paused)
		s.leave("new", checkpoint.Done)
		s.leave("running", checkpoint.Done)
		s.ok("POST /threads/running/runs", do("hold")+"}")
		// These two have a run that cannot start, so their heads still say done.
		for _, thread := range []string{"old", "new"} {
			_, err := m.Claim(t.Context(), thread, checkpoint.Token{})
			must(t, err)
			s.ok("POST /threads/"+thread+"/runs", do("")+"}")
		}
		m.wantReads(t, "searches with matches", 60, func() {
			equal(t, "interrupted", s.search(`{"status":"interrupted"}`), "paused2 stopped died paused")
			equal(t, "busy", s.search(`{"status":"busy"}`), "running new old")
		})
		equal(t, "second page", s.search(`{"status":"interrupted","offset":1,"limit":2}`), "stopped died")
		equal(t, "other metadata", s.search(`{"status":"busy","metadata":{"graph_id":"agent"}}`), "")
	})
}

func TestRefusalsDoNotListEveryQuestion(t *testing.T) {
	metered(t, func(t *testing.T, s *site, _ *meter) {
		s.invoke("survey", "t", graph.With(count.Of(500)))
		for resume, status := range map[string]int{`{"` + strings.Repeat("0", 32) + `":"red"}`: 409, `"red"`: 422} {
			text := s.call(status, "POST /threads/t/runs", `{"assistant_id":"survey","command":{"resume":`+resume+`}}`).text()
			contains(t, text, "and 490 more")
			equal(t, "short", len(text) < 600, "true")
		}
	})
}

// answerQueued answers a survey's question through the queue, and returns the run.
func (s *site) answerQueued(in graph.Interrupt) queue.Run {
	s.t.Helper()
	run, err := s.queue.Submit(s.t.Context(), queue.Request{
		Graph: "survey", Input: graph.Resume(colour.Answer(in.ID, "red")), Options: graph.Options{Thread: "t"},
	})
	must(s.t, err)
	synctest.Wait()
	return run
}

func TestQueuedAnswerDoesNotStoreTheOtherQuestions(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		waiting := s.invoke("survey", "t", graph.With(count.Of(500))).Interrupts
		wantLeft := func(run queue.Run, want []graph.Interrupt) {
			t.Helper()
			snap, err := s.queue.Wait(t.Context(), "t", run.ID)
			must(t, err)
			equal(t, "the run's interrupts are those that it left", reflect.DeepEqual(snap.Interrupts, want), "true")
		}
		var first queue.Run
		m.wantReads(t, "an answer", 30, func() {
			first = s.answerQueued(waiting[0])
			wantLeft(first, waiting[1:])
		})
		size := 0
		for r, err := range m.Read(t.Context(), "t", "run-"+first.ID, 0) {
			must(t, err)
			size += len(r.Data)
		}
		equal(t, "its events are small", 0 < size && size < 2000, "true")

		wantLeft(s.answerQueued(waiting[1]), waiting[2:])
		wantLeft(first, waiting[1:])
		rest := make([]graph.Answer, 498)
		for i := range rest {
			rest[i] = colour.Answer(waiting[2+i].ID, "red")
		}
		s.invoke("survey", "t", graph.Resume(rest...))
		wantLeft(first, waiting[1:])
	})
}

func TestLateWaitDoesNotLoadTheThread(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		for range 200 {
			s.invoke("agent", "t", agent.Ask("hello"))
		}
		run := s.start(say("last"))
		m.wantReads(t, "joining a run that has ended", 20, func() { contains(t, s.ok("GET "+run+"/join", "").text(), "You said last") })
	})
}

// refunding pauses the thread "t" in n subagents, and returns their interrupts.
func (s *site) refunding(n int) []graph.Interrupt {
	request := "refund"
	for i := range n {
		request += fmt.Sprint(" ", i)
	}
	return s.invoke("agent", "t", agent.Ask(request)).Interrupts
}

func TestOneApprovalDoesNotReadTheOtherSubagents(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		waiting := s.refunding(100)
		m.wantReads(t, "an approval", 50, func() {
			s.finish(`{"assistant_id":"agent","command":{"resume":{"` + waiting[7].ID + `":{"decisions":[{"type":"approve"}]}}}`)
		})
		equal(t, "refunds", s.refunded(), "[7]")
	})
}

func TestPollOfManyCardsReadsTheirParentOnce(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		for range 100 {
			s.invoke("agent", "t", agent.Ask("write /a"))
		}
		s.refunding(50)
		s.detail("")
		m.wantReads(t, "a poll", 8*50, func() { equal(t, "cards", len(s.detail("").Asks), "50") })
	})
}

func TestPollFollowsWhatItShows(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		const turns = 400
		for i := range turns {
			snap := s.invoke("agent", "t", agent.Ask(fmt.Sprint("refund ", i)))
			s.invoke("agent", "t", graph.Resume(agent.Approvals(snap)[0].Approve()))
		}
		var got pageThread
		m.wantReads(t, "a poll", 500, func() { got = s.detail(`,"conversations":{"":20}`) })
		equal(t, "title", got.Title, "refund 0")
		equal(t, "messages left out", got.Conversations[""].Earlier, fmt.Sprint(4*turns-20))
		equal(t, "children", len(got.Children), "50")
		equal(t, "decisions", len(got.Decisions), "100")

		// A longer window has the child of each call, and the decisions in the oldest.
		got = s.detail(`,"conversations":{"":600}`)
		equal(t, "children of 150 calls", len(got.Children), "150")
		text := s.ok("POST /page/thread", fmt.Sprintf(`{"thread":"t","conversations":{"":600,%q:9}}`, got.Children[0].Namespace)).text()
		_, conversations, _ := strings.Cut(text, `"conversations"`)
		contains(t, conversations, `"refunded 250"`, `"decision":"approve"`)
	})
}

// This counts all of the process's allocations, so it must not be parallel.
func TestPollDoesNotCopyTheConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t).another()
		allocated := func(more int) uint64 {
			messages := slices.Repeat([]model.Message{model.User("hello")}, more)
			s.invoke("agent", "t", graph.With(state.Messages.Of(messages...)))
			s.invoke("agent", "t", agent.Ask("hello"))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			s.detail(`,"conversations":{"":50}`)
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		short := allocated(1000)
		if long := allocated(9000); long > 2*short {
			t.Errorf("a poll allocated %d bytes with 1,000 messages, and %d with 10,000", short, long)
		}
	})
}

func TestHistoryFollowsItsPage(t *testing.T) {
	metered(t, func(t *testing.T, s *site, m *meter) {
		var early uint64
		for i := range 500 {
			snap := s.invoke("flow", "t", graph.With(count.Of(i)))
			if i == 5 {
				early = snap.Checkpoint
			}
		}
		m.wantReads(t, "an early page", 60, func() {
			page := as[[]wire.State](s.ok("POST /threads/t/history", fmt.Sprintf(`{"limit":10,"before":%q}`, wire.CheckpointID(early))))
			equal(t, "states", len(page), "10")
			equal(t, "the first", page[0].Metadata["step"], "16")
		})
	})
}
