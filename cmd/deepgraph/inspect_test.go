package main

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A shownThread is the JSON of show.
type shownThread struct {
	runResult
	Messages  []model.Message
	Values    map[string]json.RawMessage
	Questions []struct{ ID string }
	Subagents []struct{ Call, Agent string }
}

func (p *project) show(args ...string) shownThread {
	p.t.Helper()
	return decode[shownThread](p.run(0, append([]string{"show", "--json"}, args...)...))
}

// threads returns "id:status" for each thread.
func (p *project) threads(args ...string) (all []string) {
	p.t.Helper()
	for _, t := range decode[struct{ Threads []runResult }](p.run(0, append([]string{"threads", "--json"}, args...)...)).Threads {
		all = append(all, t.Thread+":"+t.Status)
	}
	return all
}

func (p *project) checkpoints(args ...string) (ids []int) {
	p.t.Helper()
	out := p.run(0, append([]string{"history", "--json"}, args...)...)
	for _, c := range decode[struct{ Checkpoints []struct{ Checkpoint int } }](out).Checkpoints {
		ids = append(ids, c.Checkpoint)
	}
	return ids
}

func TestShowAnAgentsThread(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "1 2")
	p.run(3, "resume", "t", "--approve", pending[0].ID)
	file := p.read("agent.yaml")
	p.write("agent.yaml", "not: [needed")

	out := p.run(0, "show", "t").prints("Thread t: paused", "[user]\n  │ 1 2", "→ task", "billing wants to call refund", "order: 2", "--approve "+pending[1].ID)
	equal(t, "a waiting call is also listed as a task", strings.Contains(out.stdout, "Unfinished tasks"), false)
	v := p.show("t")
	equal(t, "approvals", v.Approvals, pending[1:])
	equal(t, "calls by agent", []int{v.Usage.Agents["agent"].Calls, v.Usage.Agents["billing"].Calls}, []int{1, 3})
	equal(t, "subagents", len(v.Subagents), 2)

	p.run(0, "show", "t", "--call", v.Subagents[0].Call).prints("→ refund", "refunded 1")
	equal(t, "messages of the waiting subagent", len(p.show("t", "--call", v.Subagents[1].Call).Messages), 2)
	p.run(2, "show", "t", "--call", "nope").logs("nope")

	p.run(0, "prune", "t")
	p.write("agent.yaml", file)
	p.run(0, "resume", "t", "--approve", pending[1].ID).prints("refunded 1 | refunded 2")
	equal(t, "refunds", shop.refunds(), []int{1, 2})
}

var (
	drafts  = state.List[struct{ Title string }]("drafts")
	total   = state.Value[int]("total")
	cleaned = state.Value[int]("cleaned").Internal()
	publish = graph.Question[string, bool]{Key: "publish"}
)

// workflowProject has no agent file, and a database in which a Go program
// has left the finished thread "old" and the paused thread "new".
func workflowProject(t *testing.T) *project {
	p := newProject(t)
	db, err := bolt.Open(p.path("deepgraph.db"))
	must(t, err)
	b := graph.New("press", drafts, total, cleaned)
	b.Node("draft", func(_ context.Context, task *graph.Task) error {
		drafts.Append(task, struct{ Title string }{"Spring"})
		total.Set(task, 42)
		cleaned.Set(task, 1)
		return nil
	})
	b.Node("ask", func(_ context.Context, task *graph.Task) error {
		_, err := publish.Ask(task, "Publish it?")
		return err
	})
	b.Edge(graph.Start, "draft")
	b.Edge("draft", "ask")
	g, err := b.Compile(graph.Config{Checkpointer: db})
	must(t, err)

	snap, err := g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "old"})
	must(t, err)
	_, err = g.Invoke(t.Context(), graph.Resume(publish.Answer(snap.Interrupts[0].ID, true)), graph.Options{Thread: "old"})
	must(t, err)
	_, err = g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "new"})
	must(t, err)
	must(t, db.Close())
	return p
}

func TestInspectAGoProgramsFile(t *testing.T) {
	p := workflowProject(t)
	before := p.read("deepgraph.db")

	equal(t, "threads", p.threads(), []string{"new:paused", "old:done"})
	equal(t, "paused threads", p.threads("--status", "paused"), []string{"new:paused"})
	p.run(0, "threads").prints("THREAD", "new     paused")

	p.run(0, "show", "new").prints(`[{"Title":"Spring"}]`, "42", "Publish it?", "Another program")
	v := p.show("new")
	equal(t, "values", len(v.Values), 2)
	equal(t, "total", string(v.Values["total"]), "42")
	equal(t, "questions and approvals", []int{len(v.Questions), len(v.Approvals)}, []int{1, 0})

	p.run(0, "history", "old").prints("input", "draft", "ask")
	ids := p.checkpoints("old")
	equal(t, "checkpoints", len(ids), 3)
	equal(t, "the newest two", p.checkpoints("old", "--limit", "2"), ids[:2])
	equal(t, "values at the start", len(p.show("old", "--checkpoint", strconv.Itoa(ids[2])).Values), 0)

	p.run(2, "show", "old", "--checkpoint", "999").logs("no checkpoint 999")
	p.run(2, "show", "none").logs(`no thread "none"`)
	p.run(2, "history", "none").logs(`no thread "none"`)
	equal(t, "reading changed the file", p.read("deepgraph.db") != before, false)

	p.write("agent.yaml", plainAgent)
	p.model(echo)
	p.run(2, "resume", "new").logs("agent.yaml does not describe")
	equal(t, "threads", p.threads(), []string{"new:paused", "old:done"})
}

func TestPrune(t *testing.T) {
	p := workflowProject(t)
	p.run(0, "prune").prints("Would prune 1 thread", "old")
	p.run(0, "prune", "--all", "--delete", "--dry-run").prints("Would delete 1 thread")
	p.run(0, "prune", "--older-than", "30d").prints("Pruned 0 threads")
	for _, args := range []string{"--delete", "old --all", "old none", "old --keep 0", "old new --delete", "old --keep 2 --delete"} {
		p.run(2, append([]string{"prune"}, strings.Fields(args)...)...)
	}
	equal(t, "checkpoints so far", len(p.checkpoints("old")), 3)

	p.run(0, "prune", "old", "--keep", "2")
	equal(t, "checkpoints", len(p.checkpoints("old")), 2)
	p.run(0, "prune", "--all", "--json").prints(`"threads":["old"]`)
	equal(t, "checkpoints", []int{len(p.checkpoints("old")), len(p.checkpoints("new"))}, []int{1, 2})
	equal(t, "total", string(p.show("old").Values["total"]), "42")

	p.run(0, "prune", "--older-than", "1us", "--delete")
	equal(t, "threads", p.threads(), []string{"new:paused"})
	p.run(0, "prune", "new", "--delete", "--abandon")
	p.run(0, "threads", "--json").prints(`{"threads":[]}`)
}

func TestOtherFileIsLeftAlone(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(echo)
	for _, args := range []string{"threads", "prune --all", "run hi"} {
		p.run(1, append(strings.Fields(args), "--db", "agent.yaml")...).logs("not a deepgraph database")
	}
	equal(t, "the file", p.read("agent.yaml"), plainAgent)
}

func TestShowPutsANoteBesideItsResult(t *testing.T) {
	p := newProject(t)
	db, err := bolt.Open(p.path("deepgraph.db"))
	must(t, err)
	b := graph.New("report", state.Messages)
	b.Node("report", func(_ context.Context, task *graph.Task) error {
		parts := []model.Part{model.Text(`{"paid":true}`), {Kind: model.PartNote, Text: "It was edited."}}
		state.Messages.Of(model.Message{Role: model.RoleTool, CallID: "c", Parts: parts})(task)
		return nil
	})
	b.Edge(graph.Start, "report")
	g, err := b.Compile(graph.Config{Checkpointer: db})
	must(t, err)
	_, err = g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "t"})
	must(t, err)
	must(t, db.Close())
	p.run(0, "show", "t").prints("│ {\"paid\":true}\n  Note to the model:\n    │ It was edited.")
}
