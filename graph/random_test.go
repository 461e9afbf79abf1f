package graph_test

import (
	"context"
	"flag"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

var seeds = flag.Int("seeds", 0, "how many seeds each property test tries, if not its usual few")

func eachSeed(t *testing.T, few int, test func(t *testing.T, seed uint64)) {
	for seed := range uint64(max(*seeds, few)) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { t.Parallel(); test(t, seed) })
	}
}

// contents returns every channel of a plan as text.
func contents(r state.Reader) string {
	return fmt.Sprint(trail.Get(r), level.Get(r), tally.Get(r), maps.Collect(shelf.All(r)), texts(r))
}

// digest makes what a node does depend on all that it can see.
func digest(r state.Reader, salt string) uint32 {
	h := fnv.New32a()
	fmt.Fprint(h, salt, contents(r))
	return h.Sum32() >> 4
}

// scribble makes a few writes, which n decides.
func scribble(w state.Writer, n uint32) {
	text, key := fmt.Sprint(n%1000), fmt.Sprint(n%3)
	for rng := rand.New(rand.NewPCG(uint64(n), 0)); ; {
		switch rng.IntN(24) {
		case 0:
			trail.Overwrite(w, text)
		case 1:
			tally.Overwrite(w, 1)
		case 2:
			shelf.Overwrite(w, nil)
		case 3:
			state.Messages.Overwrite(w, note(key, text))
		case 4:
			shelf.Delete(w, key)
		case 5:
			if held := state.Messages.Get(w); len(held) > 0 {
				state.Messages.Remove(w, held[0].ID)
			}
		case 6, 7:
			level.Set(w, int(n%10))
		case 8, 9, 10:
			shelf.Put(w, key, text)
		case 11, 12, 13:
			state.Messages.Add(w, note(fmt.Sprint(n%7), text))
		case 14, 15, 16:
			tally.Add(w, int(n%10))
		default:
			trail.Append(w, text)
			return
		}
	}
}

// No node touches the ballast. It can make a state large enough for its graph to keep.
var ballast = state.Value[string]("ballast").Private()

// A maze is a random graph. It always ends, and in a state that depends only
// on its input and its answers.
type maze struct {
	t   *testing.T
	rng *rand.Rand

	// Work that is known to be saved must never start again, if strict is set.
	strict bool
	saved  sync.Map
}

func newMaze(t *testing.T, seed uint64, saver checkpoint.Saver) (*maze, *graph.Graph) {
	m := &maze{t: t, rng: rand.New(rand.NewPCG(seed, 1))}
	return m, m.graph("g", 0, saver)
}

func (m *maze) starts(work string) {
	if _, again := m.saved.Load(work); again && m.strict {
		m.t.Errorf("%s ran again after it was saved", work)
	}
}

func (m *maze) chance(one int) bool { return m.rng.IntN(one) == 0 }

// graph builds a series of stages, each from one node to the next.
func (m *maze) graph(name string, depth int, saver checkpoint.Saver) *graph.Graph {
	p, config, nodes := newPlan(m.t).child(name, ballast), graph.Config{Checkpointer: saver, Concurrency: m.rng.IntN(3)}, 0
	add := func(opts graph.NodeOptions) string {
		nodes++
		node := fmt.Sprint(name, nodes)
		if m.chance(12) {
			config.PauseBefore = append(config.PauseBefore, node)
		}
		m.node(p, node, depth, opts)
		return node
	}
	plain := func() string { return add(graph.NodeOptions{}) }
	from := graph.Start
	for range 1 + m.rng.IntN(2-min(depth, 1)) {
		kind := m.rng.IntN(7)
		to := add(graph.NodeOptions{Defer: kind == 0})
		switch kind {
		case 0, 1: // uneven branches
			long, longer, short := plain(), plain(), plain()
			p.fork(from, long, short)
			p.Edge(long, longer)
			if kind == 1 {
				p.Join([]string{longer, short}, to)
			} else {
				p.Edge(longer, to)
				p.Edge(short, to)
			}
		case 2:
			ways := []string{plain(), to}
			p.Route(from, func(s state.Reader) string { return ways[digest(s, "")%2] }, ways...)
			p.Edge(ways[0], to)
		case 3, 4:
			work := plain()
			p.Fanout(from, func(s state.Reader) (all []graph.Target) {
				for i := range 1 + digest(s, "")%3 {
					all = append(all, graph.Send(work, level.Of(int(i)), trail.Of(trail.Get(s)[:min(int(i), len(trail.Get(s)))]...)))
				}
				return all
			}, work)
			p.Edge(work, to)
		case 5:
			bad := to + "bad"
			p.node(bad, func(_ context.Context, t *graph.Task) error { sign(t); return errBoom }, graph.NodeOptions{
				OnError: func(_ context.Context, t *graph.Task, err error) error {
					m.starts(t.ID())
					trail.Append(t, err.Error())
					t.Goto(to)
					return nil
				},
			})
			p.Edge(from, bad)
		default:
			p.Edge(from, to)
		}
		from = to
	}
	if depth > 0 && m.chance(3) {
		p.does("exit", func(t *graph.Task) { t.Exit() })
		p.signs("skipped")
		p.Edge(from, "exit")
		p.Edge("exit", "skipped")
	}
	return p.compile(config)
}

func (m *maze) node(p plan, name string, depth int, opts graph.NodeOptions) {
	asks, durable, borrows := m.chance(4), m.chance(4), m.chance(3)
	if name == "g1" || depth < 2 && m.chance(5) { // every maze has a child
		opts.Calls = []*graph.Graph{m.graph(name+"_", depth+1, nil)}
	}
	opts.OnConflict = func(t *graph.Task, c graph.Conflict) error {
		tally.Add(t, int(digest(c.Earlier, c.Channel)%10))
		return nil
	}
	opts.OnAbandon = func(_ context.Context, t *graph.Task) error { sign(t); return nil }
	if opts.Calls != nil && m.chance(3) {
		p.Subgraph(name, opts.Calls[0], opts)
		return
	}
	p.node(name, func(ctx context.Context, t *graph.Task) error {
		m.starts(t.ID())
		scribble(t, digest(t, name))
		if durable {
			work := t.ID() + "/step"
			n, err := graph.Durable(ctx, "step", func(context.Context) (uint32, error) { m.starts(work); return digest(t, "step"), nil })
			if err != nil {
				return err
			}
			m.saved.Store(work, true)
			scribble(t, n)
		}
		for _, child := range opts.Calls {
			var in graph.Input
			if borrows {
				in = graph.With(state.Messages.Of(state.Messages.Get(t)...), tally.Of(1))
			}
			res, err := child.Invoke(ctx, in, graph.Options{})
			if err != nil {
				return err
			}
			scribble(t, digest(res, ""))
		}
		if asks {
			answer, err := query.Ask(t, fmt.Sprint(digest(t, "")))
			trail.Append(t, answer)
			return err
		}
		return nil
	}, opts)
}

// proceed returns the input that answers up to n of snap's interrupts.
func proceed(snap *graph.Snapshot, n int) graph.Input {
	var answers []graph.Answer
	for _, in := range snap.Interrupts[:min(n, len(snap.Interrupts))] {
		shown, _ := query.Read(in)
		answers = append(answers, query.Answer(in.ID, "re"+shown[:2]))
	}
	return graph.Resume(answers...)
}
