package graph_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// wide returns a plan that runs p as n subgraphs at once.
func (p plan) wide(n int, more ...state.Channel) plan {
	outer := p.child(fmt.Sprint("wide", n), more...)
	outer.Subgraph("sub", p.bare())
	outer.scatter("sub", n)
	return outer
}

// askingTwice returns a plan with a question in each of two steps.
func askingTwice(t *testing.T, more ...state.Channel) plan {
	p := newPlan(t, more...)
	p.node("first", ask)
	p.node("second", ask)
	p.chain("first", "second")
	return p
}

func answerOne(in graph.Interrupt, answer string) graph.Input {
	return graph.Resume(query.Answer(in.ID, answer))
}

func TestOneAnswerReadsOnlyItsOwnTask(t *testing.T) {
	const n = 200
	questions := newPlan(t)
	questions.node("ask", ask)
	questions.scatter("ask", n)
	for name, p := range map[string]plan{
		"questions":        questions,
		"children":         askingTwice(t).wide(n),
		"inside one child": askingTwice(t).wide(n).nested(2),
	} {
		t.Run(name, func(t *testing.T) {
			db := new(spy)
			g := p.on(db)
			snap := invoke(t, g, graph.Input{})
			for left := 2 * n; left > 0 && len(snap.Interrupts) > 0; left-- {
				answer := query.Answer(snap.Interrupts[len(snap.Interrupts)/2].ID, "yes")
				db.reads.Store(0)
				noError(t, g.CheckAnswers(t.Context(), "t", answer))
				snap = invoke(t, g, graph.Resume(answer))
				if len(snap.Interrupts) > 0 {
					equal(t, stateOf(t, g).Interrupts, snap.Interrupts)
					atMost(t, "records read", db.reads.Load(), 60)
				}
			}
			equal(t, snap.Status, checkpoint.Done)
		})
	}
}

func TestReaderCatchesUpWithAnswersGivenElsewhere(t *testing.T) {
	db := new(spy)
	p := askingTwice(t).wide(200)
	reader, worker := p.on(db), p.on(db)
	snap := invoke(t, worker, graph.Input{})
	stateOf(t, reader)
	snap = invoke(t, worker, answerOne(snap.Interrupts[7], "yes"))
	db.reads.Store(0)
	equal(t, stateOf(t, reader).Interrupts, snap.Interrupts)
	atMost(t, "records read", db.reads.Load(), 15)
}

// A decoded is a value that counts how often it is decoded.
type decoded struct{}

var decodings atomic.Int64

func (decoded) MarshalJSON() ([]byte, error) { return []byte(`"x"`), nil }

func (*decoded) UnmarshalJSON([]byte) error {
	decodings.Add(1)
	return nil
}

func TestOneAnswerDoesNotDecodeWhatEachChildInherits(t *testing.T) {
	inherited := state.Value[decoded]("inherited")
	db := new(checkpoint.Memory)
	p := askingTwice(t, inherited).wide(50, inherited)
	snap := invoke(t, p.on(db), graph.With(inherited.Of(decoded{})))
	decodings.Store(0)
	invoke(t, p.on(db), answerOne(snap.Interrupts[0], "yes")) // This graph has not seen the thread.
	atMost(t, "decodings", decodings.Load(), 3)
}

func TestAnswersInAChildDoNotReadItsParentAgain(t *testing.T) {
	p, db := newPlan(t), new(spy)
	p.does("grow", func(t *graph.Task) { trail.Append(t, strings.Repeat("x", 500)) })
	p.Subgraph("sub", askingTwice(t).bare())
	p.chain("grow")
	p.Route("grow", func(s state.Reader) string {
		if len(trail.Get(s)) < 200 {
			return "grow"
		}
		return "sub"
	}, "grow", "sub")
	g := p.on(db)
	snap := invoke(t, g, answering(invoke(t, g, graph.Input{}), "yes"))
	db.reads.Store(0)
	equal(t, len(trail.Get(invoke(t, g, answering(snap, "yes")))), 202)
	atMost(t, "records read", db.reads.Load(), 40)
}

func TestAnswerIsRefusedIfAChildBesideItHasChanged(t *testing.T) {
	db := new(checkpoint.Memory)
	build := func(own state.Channel, write func(*graph.Task)) *graph.Graph {
		p := newPlan(t, own)
		p.node("first", ask)
		p.does("write", write)
		p.node("second", ask)
		p.chain("first", "write", "second")
		return p.wide(20).on(db)
	}
	text := state.Value[string]("own")
	old := build(text, func(t *graph.Task) { text.Set(t, "x") })
	snap := invoke(t, old, graph.Input{})
	snap = invoke(t, old, answerOne(snap.Interrupts[0], "yes"))

	changed := build(state.Value[int]("own"), sign)
	stateOf(t, changed) // Having read the children is not having checked them.
	for range 2 {
		fails(t, changed, answerOne(snap.Interrupts[1], "yes"), graph.ErrChanged, `"own"`)
	}
}

func TestInterruptsOfAnEarlierMoment(t *testing.T) {
	g := askingTwice(t).wide(3).saved()
	archive := graph.Archive{Saver: g.Checkpointer()}
	_, err := archive.Interrupts(t.Context(), "t", 0)
	wantError(t, err, checkpoint.ErrNotFound)
	wantError(t, g.CheckAnswers(t.Context(), "t"), checkpoint.ErrNotFound)

	snaps := []*graph.Snapshot{invoke(t, g, graph.Input{})}
	for i := range 6 {
		snaps = append(snaps, invoke(t, g, answerOne(snaps[i].Interrupts[0], "yes")))
	}
	for _, snap := range snaps {
		got, err := archive.Interrupts(t.Context(), "t", snap.Seq)
		noError(t, err)
		equal(t, got, snap.Interrupts)
	}
}

func TestManyStaleAnswersGiveAShortError(t *testing.T) {
	g := askingTwice(t).wide(100).saved()
	snap := invoke(t, g, graph.Input{})
	invoke(t, g, answering(snap, "yes"))
	_, err := g.Invoke(t.Context(), answering(snap, "yes"), onThread)
	wantError(t, err, graph.ErrAnswer, "and 90 more")
	atMost(t, "bytes of the error", int64(len(err.Error())), 6000)
}

func TestKeptStepIsDroppedAfterARestore(t *testing.T) {
	db := new(checkpoint.Memory)
	p := askingTwice(t).wide(10)
	g := p.on(db)
	first := invoke(t, g, graph.Input{}).Interrupts[0]
	backup := copyThread(t, db)
	lost := invoke(t, g, answerOne(first, "yes"))

	// The same answer makes records with the same numbers, and another question.
	restoreThread(t, db, backup)
	again := invoke(t, p.on(db), answerOne(first, "yes"))
	equal(t, again.Seq, lost.Seq)
	equal(t, stateOf(t, g).Interrupts, again.Interrupts)
}

// Two graphs take turns at whatever can change a wide step. What each has kept of
// it must always agree with the saver.
func TestKeptStepAgreesWithTheSaver(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		db := new(spy)
		archive := graph.Archive{Saver: db}
		p := askingTwice(t).wide(3).wide(4)
		graphs := []*graph.Graph{p.on(db), p.on(db)}
		invoke(t, graphs[0], graph.Input{})
		var heads []checkpoint.Thread
		for range 40 {
			head, err := db.Thread(t.Context(), "t")
			noError(t, err)
			heads = append(heads, head)
			changeAtRandom(t, random, db, graphs[random.IntN(2)], heads)

			want, err := archive.State(t.Context(), onThread)
			noError(t, err)
			got := stateOf(t, graphs[random.IntN(2)])
			equal(t, got.Interrupts, want.Interrupts)
			equal(t, got.Tasks, want.Tasks)
			equal(t, got.Seq, want.Seq)
			wantTrail(t, got, strings.Join(trail.Get(want), " "))
			wantRecentListsAgree(t, archive)
		}
	})
}

// wantRecentListsAgree checks that the lazy listings have what the whole ones do.
func wantRecentListsAgree(t *testing.T, archive graph.Archive) {
	t.Helper()
	children, err := archive.Children(t.Context(), "t")
	noError(t, err)
	unlisted := map[graph.Child]bool{}
	for _, c := range children {
		unlisted[c] = true
	}
	for _, parent := range append(children, graph.Child{}) {
		for c, err := range archive.RecentChildren(t.Context(), graph.Options{Thread: "t", Namespace: parent.Namespace}) {
			noError(t, err)
			equal(t, unlisted[c] && strings.HasPrefix(c.Namespace, parent.Namespace), true)
			delete(unlisted, c)
		}
	}
	equal(t, len(unlisted), 0)

	decisions, err := archive.Decisions(t.Context(), "t")
	noError(t, err)
	want, got := map[string][]graph.Decision{}, map[string][]graph.Decision{}
	for _, d := range slices.Backward(decisions) {
		want[d.ID] = append(want[d.ID], d)
	}
	for d, err := range archive.RecentDecisions(t.Context(), "t") {
		noError(t, err)
		got[d.ID] = append(got[d.ID], d)
	}
	equal(t, got, want)
}

// changeAtRandom makes one move on a thread. It may be refused, or cut short.
func changeAtRandom(t *testing.T, random *rand.Rand, db *spy, g *graph.Graph, heads []checkpoint.Thread) {
	ctx := t.Context()
	archive := graph.Archive{Saver: db}
	snap, err := archive.State(ctx, onThread)
	noError(t, err)
	if len(snap.Interrupts) == 0 {
		_, _ = g.Invoke(ctx, graph.Input{}, graph.Options{Thread: "t", Abandon: true})
		return
	}
	in := snap.Interrupts[random.IntN(len(snap.Interrupts))]
	child := graph.Options{Thread: "t", Namespace: in.Namespace}
	switch random.IntN(10) {
	case 0:
		_, _ = g.Update(ctx, child, trail.Of("edit"))
	case 1:
		_, _ = g.UpdateAs(ctx, child, in.Node)
	case 2:
		_, _ = g.Invoke(ctx, graph.Replay(), historyOf(t, g, child)[0].At())
	case 3:
		_ = archive.Rollback(ctx, heads[random.IntN(len(heads))], nil)
	case 4:
		noError(t, archive.Prune(ctx, "t", 1))
	case 5:
		_, _ = g.Invoke(ctx, answerOne(in, "edited").With(level.Of(2)), onThread)
	case 6:
		db.failAt("write", 2+random.Int64N(3))
		_, _ = g.Invoke(ctx, answerOne(in, "cut short"), onThread)
		db.hook = nil
	default:
		invoke(t, g, answerOne(in, "yes"))
	}
}
