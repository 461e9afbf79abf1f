package graph_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestLiveEqualsLoaded(t *testing.T) {
	type inner struct{ N *int }
	type record struct {
		Text    string
		Bytes   []byte
		Empty   []int `json:",omitempty"`
		Skipped int   `json:"-"`
		Nil     *inner
		Inner   inner
		When    time.Time
		Big     *big.Int
		Raw     json.RawMessage
	}
	value, pointer := state.Value[record]("value"), state.Value[*record]("pointer")
	sum := state.Reduce("sum", func(cur, in record) record { cur.Text += in.Text + "\xff"; cur.Skipped++; return cur })
	build := func() plan {
		p := newPlan(t, value, pointer, sum)
		p.does("a", func(t *graph.Task) {
			r := record{"a\xff<", []byte{0xff}, []int{}, 1, nil, inner{new(0)}, time.Now(), big.NewInt(math.MaxInt64), json.RawMessage(`{ "a": 1 }`)}
			value.Set(t, r)
			sum.Add(t, r)
			pointer.Set(t, nil)
			shelf.Put(t, "\xff", "v")
			state.Messages.Add(t, note("\xff", "1"), note("\xff", "2"))
			r.Bytes[0] = 0 // too late to matter
		})
		p.chain("a")
		return p
	}
	db := new(checkpoint.Memory)
	live := invoke(t, build().on(db), graph.Input{})
	equal(t, value.Get(live).Text, "a\uFFFD<")
	equal(t, value.Get(live).Bytes, []byte{0xff})
	for _, loaded := range []*graph.Snapshot{stateOf(t, build().on(db)), historyOf(t, build().on(db))[1]} {
		equal(t, value.Get(loaded), value.Get(live))
		equal(t, sum.Get(loaded), sum.Get(live))
		equal(t, state.Messages.Get(loaded), state.Messages.Get(live))
		_, written := pointer.Lookup(loaded)
		_, found := shelf.Get(loaded, "\xff")
		_, unwritten := level.Lookup(loaded)
		equal(t, [3]bool{written, found, unwritten}, [3]bool{true, true, false})
	}
}

func TestUnencodableWriteFailsItsTask(t *testing.T) {
	ratio := state.Value[float64]("ratio")
	product := state.Reduce("product", func(cur, in float64) float64 { return max(cur, 1) * in })
	for word, write := range map[string]func(*graph.Task){
		`"ratio"`:   func(t *graph.Task) { ratio.Set(t, math.NaN()) },
		`"product"`: func(t *graph.Task) { product.Add(t, math.MaxFloat64) },
	} {
		p := newPlan(t, ratio, product)
		p.does("a", func(t *graph.Task) { sign(t); product.Add(t, 2) })
		p.does("b", write)
		p.fork(graph.Start, "a", "b")
		invoke(t, p.bare(), graph.Input{})
		g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), Concurrency: 1})
		fails(t, g, graph.Input{}, nil, `node "b"`, word)
		wantNext(t, stateOf(t, g), checkpoint.Failed, "b")
		wantTrail(t, stateOf(t, g), "a")
	}
}

func TestUnstorableChannelWorksOnlyUnsaved(t *testing.T) {
	hook := state.Value[func() int]("hook")
	p := newPlan(t)
	c := p.child("child", hook)
	c.does("a", func(t *graph.Task) { hook.Set(t, func() int { return 7 }) })
	c.chain("a")
	equal(t, hook.Get(invoke(t, c.bare(), graph.Input{}))(), 7)

	for _, p := range []plan{c, c.nested(2)} {
		_, err := p.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
		wantError(t, err, nil, `"hook" cannot be saved`)
	}
	p.node("call", calling(c.bare()))
	p.chain("call")
	fails(t, p.saved(), graph.Input{}, nil, `"hook" cannot be saved`)
}

func TestTasksCannotAppendIntoSharedMemory(t *testing.T) {
	plain := state.Value[[]int]("plain")
	joined := state.Reduce("joined", func(cur, in []int) []int { return append(cur, in...) })
	counts := state.Reduce("counts", func(cur, in map[int]int) map[int]int { cur[in[0]]++; return cur })
	p := newPlan(t, plain, joined, counts)
	p.does("work", func(t *graph.Task) {
		n := level.Get(t)
		joined.Add(t, []int{n})
		counts.Add(t, map[int]int{0: n})
		trail.Append(t, "own")
		shelf.Put(t, fmt.Sprint(n), fmt.Sprint(
			append(plain.Get(t), n), append(joined.Get(t), n), append(trail.Get(t), fmt.Sprint(n)),
			len(append(state.Messages.Get(t), note("", ""))), counts.Get(t)))
	})
	p.scatter("work", 20)
	roomy := make([]int, 1, 100)
	in := graph.With(plain.Of(roomy), func(w state.Writer) { joined.Overwrite(w, roomy) }, counts.Of(map[int]int{0: -1}),
		trail.Of("a", "b", "c"), state.Messages.Of(note("1", ""), note("2", ""), note("3", "")))
	snap := invoke(t, p.bare(), in)
	for n, got := range shelf.All(snap) {
		equal(t, got, fmt.Sprintf("[0 %s] [0 %[1]s %[1]s] [a b c own %[1]s] 4 map[-1:1 %[1]s:1]", n))
	}
	equal(t, [3]int{shelf.Len(snap), len(counts.Get(snap)), roomy[:2][1]}, [3]int{20, 21, 0})
}

func TestMessages(t *testing.T) {
	start := graph.With(state.Messages.Of(note("1", "one"), note("2", "two")))
	edited := func(edit state.Update) string {
		p := writers(t, graph.NodeOptions{}, edit)
		g := p.saved()
		equal(t, texts(invoke(t, p.bare(), start)), texts(invoke(t, g, start)))
		return texts(stateOf(t, g))
	}
	equal(t, edited(func(w state.Writer) {
		state.Messages.Add(w, note("1", "new"))
		state.Messages.Remove(w, "2", "2")
		state.Messages.Add(w, note("3", "three"))
	}), "new three")
	equal(t, edited(func(w state.Writer) {
		state.Messages.Add(w, note("", "x"))
		state.Messages.Overwrite(w, note("", "y"))
	}), "y")

	absent := writers(t, graph.NodeOptions{}, func(w state.Writer) { state.Messages.Remove(w, "9") })
	fails(t, absent.bare(), start, nil, `node "a"`, `"9"`)
}
