package compat

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// A scenario is a set of threads: how to write them, the graphs that a queue
// needs for them, and how to resume them.
type scenario struct {
	fill, resume func(*testing.T, checkpoint.RunSaver)
	graphs       func(*testing.T, checkpoint.Saver) map[string]*graph.Graph

	since string                                                         // This is the first format that has it.
	list  func(*testing.T, io.Writer, *queue.Queue, checkpoint.RunSaver) // If set, it adds to [contents].
}

// scenarios are keyed by what follows the format in their fixtures' names.
var scenarios = map[string]scenario{
	"":         {fill: fill, resume: resumeAll, graphs: programGraphs},
	"-harness": {fill: fillHarness, resume: resumeHarness, graphs: harnessGraphs},
	"-tools":   {fill: fillTools, resume: resumeTools, graphs: toolsGraphs},
	"-waits":   {fill: fillWaits, resume: resumeWaits, graphs: deskGraphs, since: "v2", list: listWaits},
}

var formats = []string{"v1", "v2"}

// eachFixture runs test on every scenario in every format.
func eachFixture(t *testing.T, test func(t *testing.T, name string, s scenario)) {
	for _, format := range formats {
		for suffix, s := range scenarios {
			if format < s.since {
				continue
			}
			t.Run(format+suffix, func(t *testing.T) { test(t, format+suffix, s) })
		}
	}
}

func TestBoltFixtures(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string, s scenario) {
		path := filepath.Join(t.TempDir(), "runs.db")
		if err := os.WriteFile(path, []byte(fixture(t, name+".bolt.gz")), 0o600); err != nil {
			t.Fatal(err)
		}
		db := must(bolt.Open(path))(t)
		t.Cleanup(func() { _ = db.Close() })
		sameLines(t, contents(t, db, s), fixture(t, name+".bolt.txt.gz"))
		checkChildLists(t, db)
		s.resume(t, db)
		checkChildLists(t, db)
	})
}

func TestPostgresFixtures(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string, s scenario) {
		url := servicetest.Database(t)
		servicetest.Exec(t, url, fixture(t, name+".postgres.gz"))
		db := must(postgres.Open(t.Context(), url))(t)
		t.Cleanup(func() { _ = db.Close() })
		sameLines(t, contents(t, db, s), fixture(t, name+".postgres.txt.gz"))
		s.resume(t, db)
	})
}

func fixture(t *testing.T, name string) string {
	t.Helper()
	packed := must(os.ReadFile(filepath.Join("testdata", name)))(t)
	return string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(string(packed))))(t)))(t))
}

func sameLines(t *testing.T, got, want string) {
	t.Helper()
	g, w := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range min(len(g), len(w)) {
		if g[i] != w[i] {
			t.Fatalf("line %d:\ngot  %s\nwant %s", i+1, g[i], w[i])
		}
	}
	same(t, len(g), len(w))
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

type idle struct{}

func (idle) Wake(context.Context, string) error   { return nil }
func (idle) Revive(context.Context, string) error { return nil }

func newQueue(t *testing.T, graphs map[string]*graph.Graph, executor queue.Executor) *queue.Queue {
	t.Helper()
	q := must(queue.New(queue.Config{Graphs: graphs, Executor: executor, Retention: math.MaxInt64}))(t)
	t.Cleanup(func() { _ = q.Shutdown(context.Background()) })
	return q
}

// allValues returns every channel of a state, as format 1's release listed them.
// Today internal channels are not listed, and are read by name.
func allValues(t *testing.T, v *graph.Values) map[string]json.RawMessage {
	t.Helper()
	values := must(v.JSON())(t)
	for _, name := range []string{"agent_starting", "agent_strikes", "files_cleaned", "files_own_backend", "fork_history", "fork_system"} {
		same(t, values[name] == nil, true)
		if value := state.Value[json.RawMessage](name).Get(v); value != nil {
			values[name] = value
		}
	}
	for _, name := range []string{"files_changes", "files_seen", "prompt_sections"} {
		same(t, values[name] == nil, true)
		if entries := maps.Collect(state.Map[json.RawMessage](name).All(v)); len(entries) > 0 {
			values[name] = must(json.Marshal(entries))(t)
		}
	}
	return values
}

// checkChildLists checks that each child of every thread is in its parent's list, once.
func checkChildLists(t *testing.T, db checkpoint.Saver) {
	t.Helper()
	ctx, archive := t.Context(), graph.Archive{Saver: db}
	for head, err := range db.Threads(ctx, checkpoint.Query{}) {
		must(head, err)(t)
		var want, got []string
		for _, run := range append([]graph.Child{{}}, must(archive.Children(ctx, head.ID))(t)...) {
			want = append(want, fmt.Sprint(run))
			for child, err := range archive.RecentChildren(ctx, graph.Options{Thread: head.ID, Namespace: run.Namespace}) {
				got = append(got, fmt.Sprint(must(child, err)(t)))
			}
		}
		slices.Sort(got)
		slices.Sort(want[1:])
		same(t, fmt.Sprint(got), fmt.Sprint(want[1:]))
	}
}

// contents lists all that can be read. It names each field, so that structs
// may gain others.
func contents(t *testing.T, db checkpoint.RunSaver, s scenario) string {
	t.Helper()
	var out strings.Builder
	ctx, archive := t.Context(), graph.Archive{Saver: db}
	show := func(s *graph.Snapshot) {
		fmt.Fprintln(&out, "checkpoint", s.Namespace, s.Checkpoint, s.Parent, s.Step, s.Source, s.Time.UnixMicro(), s.Status)
		values := allValues(t, &s.Values)
		for _, name := range slices.Sorted(maps.Keys(values)) {
			fmt.Fprintln(&out, " ", name, string(values[name]))
		}
		for _, task := range s.Tasks {
			fmt.Fprintln(&out, "  task", task.ID, task.Node, task.Done, task.Error, len(task.Children))
		}
		for _, in := range s.Interrupts {
			fmt.Fprintln(&out, "  interrupt", in.ID, in.Namespace, in.Node, in.Key, string(in.Value), string(in.Schema))
		}
		used := s.ThreadUsage.Total()
		fmt.Fprintln(&out, "  usage", used.Calls, used.Input, used.Output, used.CacheRead)
	}
	for head, err := range db.Threads(ctx, checkpoint.Query{}) {
		must(head, err)(t)
		fmt.Fprintln(&out, "thread", head.ID, head.Status, head.Metadata, head.Created.UnixMicro(), head.Updated.UnixMicro())
		newest, err := archive.State(ctx, on(head.ID))
		if errors.Is(err, checkpoint.ErrNotFound) {
			continue // its first run is still queued
		}
		show(must(newest, err)(t))
		for _, run := range append([]graph.Child{{}}, must(archive.Children(ctx, head.ID))(t)...) {
			fmt.Fprintln(&out, "graph", run.Namespace, run.Name, run.Key)
			for snap, err := range archive.History(ctx, graph.Options{Thread: head.ID, Namespace: run.Namespace}) {
				show(must(snap, err)(t))
			}
		}
	}
	q := newQueue(t, s.graphs(t, db), idle{})
	for run, err := range q.Runs(ctx, queue.Query{}) {
		must(run, err)(t)
		fmt.Fprintln(&out, "run", run.Thread, run.ID, run.Graph, run.Status, run.IfBusy, run.Attempt, string(run.Data), run.Created.UnixMicro())
	}
	if s.list != nil {
		s.list(t, &out, q, db)
	}
	for e, err := range q.Stream(ctx, "queued", "ended", queue.StreamOptions{}) {
		must(e, err)(t)
		fmt.Fprintln(&out, "event", e.Seq, e.Attempt, e.Kind, e.Node, e.TaskID, e.MessageID, e.Labels, e.Delta.Kind, e.Delta.Text, e.Err)
		if e.State != nil {
			show(e.State)
		}
		if e.Update != nil {
			fmt.Fprintln(&out, " ", string(must(json.Marshal(allValues(t, &e.Update.Values)))(t)))
		}
	}
	return out.String()
}

// resumeAll takes every thread to its end, and checks that only the work that
// was left gets done.
func resumeAll(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	p, ctx := newProgram(t, db), t.Context()
	approve := func(thread string) *graph.Snapshot {
		return must(p.agent.Invoke(ctx, approveAll(must(p.agent.State(ctx, on(thread)))(t)), on(thread)))(t)
	}
	note := func(snap *graph.Snapshot) string {
		text, _ := files.Channel.Get(snap, "/note.md")
		return string(text)
	}

	snap := must(p.agent.Invoke(ctx, agent.Ask("anything else?"), on("finished")))(t)
	same(t, agent.Answer(snap), "6 seen: ")
	same(t, note(snap)+" "+todo.Channel.Get(snap)[0].Content, "héllo tidy up")
	same(t, snap.ThreadUsage.Total().Calls, 5)
	same(t, p.work(), "reply")

	snap = approve("paused")
	same(t, strings.HasPrefix(agent.Answer(snap), "5 seen: 3 seen: paid a + 3 seen: paid b + 3 seen: "), true)
	same(t, note(snap), "finished meanwhile")
	same(t, p.work(), "pay a, pay b, reply, reply, reply")

	// The branch has the first exchange and not the second, and so has its twin.
	same(t, agent.Answer(approve("forked")), "5 seen: 6 seen: paid c")
	same(t, p.work(), "pay c, reply, reply")

	doubts := agent.Approvals(must(p.agent.Invoke(ctx, graph.Resume(), on("in doubt")))(t))
	if len(doubts) != 1 || !doubts[0].InDoubt {
		t.Fatalf("got %+v, want one approval in doubt", doubts)
	}
	snap = must(p.agent.Invoke(ctx, graph.Resume(doubts[0].Respond("it went through")), on("in doubt")))(t)
	same(t, agent.Answer(snap), "3 seen: 3 seen: it went through")
	same(t, p.work(), "reply, reply")

	for _, thread := range []string{"workflow", "pruned"} {
		question := must(p.workflow.State(ctx, on(thread)))(t).Interrupts[0]
		snap = must(p.workflow.Invoke(ctx, graph.Resume(markup.Answer(question.ID, 20)), on(thread)))(t)
		same(t, fmt.Sprint(trail.Get(snap), maps.Collect(prices.All(snap)), total.Get(snap)), "[open sum close] map[figs:4 pears:25] 129")
		same(t, p.work(), "")
	}

	same(t, agent.Answer(must(newQueue(t, p.graphs(), nil).Wait(ctx, "queued", "next"))(t)), "5 seen: ")
	same(t, p.work(), "pay e, reply, reply")
}

func TestPreflightPassesEveryFixture(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string, s scenario) {
		path := filepath.Join(t.TempDir(), "runs.db")
		if err := os.WriteFile(path, []byte(fixture(t, name+".bolt.gz")), 0o600); err != nil {
			t.Fatal(err)
		}
		db := must(bolt.OpenReadOnly(path))(t)
		t.Cleanup(func() { _ = db.Close() })
		graphs := s.graphs(t, db)
		graphs["never queued"] = newProgram(t, db).workflow
		for _, stranded := range must(queue.Preflight(t.Context(), graphs))(t) {
			t.Errorf("%s: %v", stranded.Thread, stranded.Err)
		}
	})
}
