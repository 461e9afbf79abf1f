package graph_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

type report struct {
	Count int
	Lines []string
	Index map[string]int
}

var (
	draft   = state.Value[string]("draft")
	summary = state.Value[report]("summary")
	diary   = state.Reduce("diary", func(cur, in string) string { return cur + in })
	longest = state.Reduce("longest", func(cur, in string) string { return max(cur, in) })

	// documents are the channels that the shapes below edit, besides those of every plan.
	documents = []state.Channel{draft, summary, diary, longest}
)

const documentLines = 100

var (
	line     = strings.Repeat("y", 99) + "\n"
	document = strings.Repeat(line, documentLines)
)

func insertAt(text string, at, n int) string { return fmt.Sprint(text[:at], "edit ", n, text[at:]) }

// A shape is a large item, and a small edit to it that is made many times.
type shape struct {
	first state.Update
	edit  func(w state.Writer, n int)
}

func draftShape(edit func(text string, n int) string) shape {
	return shape{draft.Of(document), func(w state.Writer, n int) { draft.Set(w, edit(draft.Get(w), n)) }}
}

func shelved(r state.Reader) string {
	text, _ := shelf.Get(r, "k")
	return text
}

var shapes = map[string]shape{
	"append":    draftShape(func(text string, _ int) string { return text + line }),
	"prepend":   draftShape(func(text string, n int) string { return insertAt(text, 0, n) }),
	"window":    draftShape(func(text string, n int) string { return insertAt(text, len(text), n)[7:] }),
	"far apart": draftShape(func(text string, n int) string { return insertAt(insertAt(text, len(text)-31*n, n), 17*n, n) }),
	"unchanged": draftShape(func(text string, _ int) string { return text }),
	"struct": {summary.Of(report{Lines: slices.Repeat([]string{line}, documentLines)}), func(w state.Writer, n int) {
		r := summary.Get(w)
		index := map[string]int{fmt.Sprint(n * 7919 % 1000): n}
		maps.Copy(index, r.Index)
		summary.Set(w, report{n, append(slices.Clip(r.Lines), line), index})
	}},
	"map item": {shelf.Of("k", document), func(w state.Writer, n int) {
		shelf.Put(w, "k", insertAt(shelved(w), 5000, n))
	}},
	"overwritten map": {shelf.Of("k", document), func(w state.Writer, _ int) {
		shelf.Overwrite(w, map[string]string{"k": shelved(w) + line})
	}},
	"reducer":            {diary.Of(document), func(w state.Writer, _ int) { diary.Add(w, line) }},
	"reducer, given all": {longest.Of(document), func(w state.Writer, _ int) { longest.Add(w, longest.Get(w)+line) }},
	"message": {state.Messages.Of(note("1", document), note("2", "last")), func(w state.Writer, _ int) {
		state.Messages.Add(w, note("1", state.Messages.Get(w)[0].Text()+line))
	}},
}

// next makes the next edit, which the level counts.
func (s shape) next(w state.Writer) {
	level.Set(w, level.Get(w)+1)
	s.edit(w, level.Get(w))
}

// editing returns a plan whose node "edit" makes one edit. Nothing leads to it yet.
func (s shape) editing(t *testing.T) plan {
	p := newPlan(t, documents...)
	p.does("edit", func(t *graph.Task) { s.next(t) })
	return p
}

func (s shape) once(t *testing.T) plan {
	p := s.editing(t)
	p.chain("edit")
	return p
}

func (s shape) loop(t *testing.T, edits int) plan {
	p := s.once(t)
	p.Route("edit", until(edits, "edit"), "edit", graph.End)
	return p
}

// around returns a plan that runs child until the level is edits.
func around(child plan, edits int) plan {
	p := child.child("outer", documents...)
	p.Subgraph("sub", child.bare())
	p.chain("sub")
	p.Route("sub", until(edits, "sub"), "sub", graph.End)
	return p
}

// beside returns a loop in which another node runs in parallel with each edit.
func (s shape) beside(t *testing.T, edits int, other nodeFunc) plan {
	p := s.editing(t)
	p.node("other", other)
	p.does("split", func(*graph.Task) {})
	p.chain("split")
	p.fork("split", "edit", "other")
	p.Route("edit", until(edits, "split"), "split", graph.End)
	return p
}

func askOnly(_ context.Context, t *graph.Task) error {
	_, err := query.Ask(t, "")
	return err
}

// answerAll runs a plan to its end, with a new graph for each answer.
func answerAll(t *testing.T, p plan, db checkpoint.Saver, in graph.Input) {
	snap := invoke(t, p.on(db), in)
	for snap.Status == checkpoint.Paused {
		snap = invoke(t, p.on(db), answering(snap, ""))
	}
}

// ways has ways to make a number of edits on the thread "t".
var ways = map[string]func(t *testing.T, s shape, edits int, db checkpoint.Saver){
	"steps": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		invoke(t, s.loop(t, edits).on(db), graph.With(s.first))
	},
	"one task": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		p := newPlan(t, documents...)
		p.does("all", func(t *graph.Task) {
			s.first(t)
			for range edits {
				s.next(t)
			}
		})
		p.chain("all")
		invoke(t, p.on(db), graph.Input{})
	},
	"runs": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		g := s.once(t).on(db)
		invoke(t, g, graph.With(s.first))
		for range edits - 1 {
			invoke(t, g, graph.Input{})
		}
	},
	"restarts and updates": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		update(t, s.once(t).on(db), onThread, s.first)
		for range edits / 2 {
			invoke(t, s.once(t).on(db), graph.Input{})
			update(t, s.once(t).on(db), onThread, s.next)
		}
	},
	"parallel": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		idle := func(context.Context, *graph.Task) error { return nil }
		invoke(t, s.beside(t, edits, idle).on(db), graph.With(s.first))
	},
	"parallel with a pause": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		answerAll(t, s.beside(t, edits, askOnly), db, graph.With(s.first))
	},
	"one child": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		invoke(t, around(around(s.loop(t, edits), 0), 0).on(db), graph.With(s.first))
	},
	"one child that pauses": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		answerAll(t, around(s.beside(t, edits, askOnly), 0), db, graph.With(s.first))
	},
	"a child for each": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		invoke(t, around(s.once(t), edits).on(db), graph.With(s.first))
	},
	"a task and then its child": func(t *testing.T, s shape, edits int, db checkpoint.Saver) {
		p, child := newPlan(t, documents...), s.once(t).bare()
		p.node("call", func(ctx context.Context, t *graph.Task) error {
			s.next(t)
			_, err := child.Invoke(ctx, graph.Input{}, graph.Options{})
			return err
		})
		p.chain("call")
		p.Route("call", until(edits, "call"), "call", graph.End)
		invoke(t, p.on(db), graph.With(s.first))
	},
}

// after returns the state after some edits, from a run that stores nothing.
func (s shape) after(t *testing.T, edits int) string {
	return dump(t, invoke(t, s.loop(t, edits).bare(), graph.With(s.first)))
}

func archived(t *testing.T, db checkpoint.Saver) *graph.Snapshot {
	t.Helper()
	snap, err := graph.Archive{Saver: db}.State(t.Context(), onThread)
	noError(t, err)
	return snap
}

func TestStorageFollowsTheEdits(t *testing.T) {
	const edits = 20
	for name, s := range shapes {
		want := s.after(t, edits)
		for way, run := range ways {
			t.Run(name+"/"+way, func(t *testing.T) {
				db := new(spy)
				run(t, s, edits, db)
				atMost(t, "bytes", db.bytes.Load(), int64(len(document)+edits*1000))
				equal(t, dump(t, archived(t, db)), want)
				g := s.once(t).on(db)
				equal(t, dump(t, stateOf(t, g, innermost(t, g))), want)
				noError(t, archiveOf(g).Prune(t.Context(), "t", 2))
				equal(t, dump(t, archived(t, db)), want)
			})
		}
	}
}

func TestStorageIsLinearInGrowth(t *testing.T) {
	for _, name := range []string{"append", "reducer"} {
		for _, way := range []string{"steps", "one child", "a child for each"} {
			bytesFor := func(edits int) int64 {
				db := new(spy)
				ways[way](t, shape{edit: shapes[name].edit, first: level.Of(0)}, edits, db)
				return db.bytes.Load()
			}
			atMost(t, name+", "+way+": bytes for ten times the steps", bytesFor(400), 12*bytesFor(40))
		}
	}
}

func TestHistoryOfEdits(t *testing.T) {
	s := shapes["far apart"]
	g := s.loop(t, 400).saved() // That is long enough for some commits to be whole.
	var want []string
	for _, e := range eventsOf(t, g, graph.With(s.first), graph.EventValues) {
		want = append(want, draft.Get(e.State))
	}
	history := historyOf(t, g)
	equal(t, len(history), 401)
	for i, snap := range history {
		equal(t, draft.Get(snap), want[i])
	}
}

func allocatedBy(f func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestLoadingBuildsNoEarlierVersion(t *testing.T) {
	const edits = 100
	for _, name := range []string{"window", "overwritten map", "message"} {
		s := shapes[name]
		s.first = func(w state.Writer) {
			draft.Set(w, largeText)
			shelf.Put(w, "k", largeText)
			state.Messages.Add(w, note("1", largeText))
		}
		g := around(s.loop(t, edits), 0).saved()
		invoke(t, g, graph.With(s.first))
		child := innermost(t, g)
		atMost(t, name+": bytes allocated", allocatedBy(func() { stateOf(t, g, child) }), edits*large/5)
	}
}

func TestLoadingFollowsTheStateAndNotItsEdits(t *testing.T) {
	s, db := shapes["window"], new(spy)
	s.first = draft.Of(document[:1000])
	g := s.loop(t, 1000).on(db)
	invoke(t, g, graph.With(s.first))
	db.reads.Store(0)
	stateOf(t, g)
	atMost(t, "records read", db.reads.Load(), 50)
}

func TestForksStoreTheirEdits(t *testing.T) {
	s, db := shapes["append"], new(spy)
	g := s.loop(t, 5).on(db)
	invoke(t, g, graph.With(s.first))
	for i, at := range historyOf(t, g) {
		fork := update(t, g, at.At(), draft.Of("fork"+draft.Get(at)))
		equal(t, draft.Get(fork), "fork"+document+strings.Repeat(line, i))
		equal(t, draft.Get(invoke(t, g, graph.Resume())), "fork"+document+strings.Repeat(line, 5))
	}
	atMost(t, "bytes", db.bytes.Load(), int64(len(document)+10_000))
}

// Reading the other forks would look like a cost that a whole state could spare.
func TestManyForksOfOneCheckpoint(t *testing.T) {
	const forks = 300
	s, db := shapes["append"], new(spy)
	g := s.once(t).on(db)
	invoke(t, g, graph.With(s.first))
	first := before(t, g, "edit")
	for range forks {
		invoke(t, g, graph.Replay(), first)
	}
	atMost(t, "bytes", db.bytes.Load(), int64(len(document)+forks*300))

	db.reads.Store(0)
	equal(t, draft.Get(stateOf(t, g)), document+line)
	atMost(t, "records read", db.reads.Load(), 40)
	for _, snap := range historyOf(t, g) {
		equal(t, draft.Get(snap), document+strings.Repeat(line, level.Get(snap)))
	}
}

func TestEditsToAKeptState(t *testing.T) {
	s, db := shapes["append"], new(spy)
	g := s.beside(t, 10, askOnly).on(db)
	snap := invoke(t, g, bulky(s.first))
	before := db.bytes.Load()
	for snap.Status == checkpoint.Paused {
		snap = invoke(t, g, answering(snap, ""))
	}
	equal(t, draft.Get(archived(t, db)), document+strings.Repeat(line, 10))
	atMost(t, "bytes", db.bytes.Load()-before, 10*1000)
}

func TestEditAfterARollback(t *testing.T) {
	s, db := shapes["prepend"], new(spy)
	g := s.once(t).on(db)
	invoke(t, g, bulky(s.first))
	head, err := db.Thread(t.Context(), "t")
	noError(t, err)
	invoke(t, g, graph.With(level.Of(100)))
	noError(t, graph.Archive{Saver: db}.Rollback(t.Context(), head, nil))
	invoke(t, g, graph.Input{})
	equal(t, draft.Get(archived(t, db)), "edit 2edit 1"+document)
}

func TestParallelEditsToOneItem(t *testing.T) {
	p, db := newPlan(t, draft), new(spy)
	p.does("work", func(t *graph.Task) { draft.Set(t, t.ID()+draft.Get(t)) }, graph.NodeOptions{
		OnConflict: func(t *graph.Task, c graph.Conflict) error {
			draft.Set(t, draft.Get(c.Earlier)+line)
			return nil
		},
	})
	p.scatter("work", 10)
	snap := invoke(t, p.on(db), graph.With(draft.Of(document)))
	equal(t, strings.Count(draft.Get(snap), line), documentLines+9)
	equal(t, draft.Get(archived(t, db)), draft.Get(snap))
	atMost(t, "bytes", db.bytes.Load(), int64(len(document)+5000))
}

// A finished task's delta was made against the state before the update.
func TestUpdateUnderAFinishedEdit(t *testing.T) {
	s, db := shapes["reducer, given all"], new(spy)
	p := s.beside(t, 1, askOnly)
	paused := invoke(t, p.on(db), graph.With(s.first))
	update(t, p.on(db), onThread, longest.Of("z"+document))
	equal(t, longest.Get(stateOf(t, p.on(db))), "z"+document)
	equal(t, longest.Get(invoke(t, p.on(db), answering(paused, ""))), "z"+document)
	atMost(t, "bytes", db.bytes.Load(), int64(len(document)+2000))
}

// Encoding the loaded value again would not give the bytes that are stored.
func TestEditsAfterAFieldIsAdded(t *testing.T) {
	type oldReport struct{ Lines []string }
	old, db := state.Value[oldReport]("summary"), new(spy)
	p := newPlan(t, old)
	p.signs("a")
	p.chain("a")
	update(t, p.on(db), onThread, old.Of(oldReport{slices.Repeat([]string{line}, documentLines)}))

	s := shapes["struct"]
	invoke(t, s.loop(t, 10).on(db), graph.Input{})
	equal(t, dump(t, archived(t, db)), s.after(t, 10))
	atMost(t, "bytes", db.bytes.Load(), int64(len(document)+10*300))
}

// A stamped is encoded differently each time.
type stamped struct{ text string }

func (s stamped) MarshalJSON() ([]byte, error) {
	return json.Marshal([]string{fmt.Sprint(encodings.Add(1)), s.text})
}

func (s *stamped) UnmarshalJSON(data []byte) error {
	var parts [2]string
	err := json.Unmarshal(data, &parts)
	s.text = parts[1]
	return err
}

func TestEditsToAValueWhoseJSONVaries(t *testing.T) {
	value, db := state.Value[stamped]("stamped"), new(spy)
	p := newPlan(t, value)
	p.does("edit", func(t *graph.Task) {
		level.Set(t, level.Get(t)+1)
		value.Set(t, stamped{value.Get(t).text + "."})
	})
	p.chain("edit")
	p.Route("edit", until(100, "edit"), "edit", graph.End)
	g := p.on(db)
	invoke(t, g, graph.With(value.Of(stamped{document[:2000]})))
	atMost(t, "bytes", db.bytes.Load(), 25_000)
	for i, snap := range historyOf(t, g) {
		equal(t, value.Get(snap).text, document[:2000]+strings.Repeat(".", i))
	}
}
