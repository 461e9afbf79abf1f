package graph_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// winding returns a random graph that is mostly one task after another.
func winding(t *testing.T, seed uint64, depth int, saver checkpoint.Saver, ids *counter) *graph.Graph {
	rng, p := rand.New(rand.NewPCG(seed, uint64(depth))), newPlan(t)
	from := graph.Start
	for i := range 8 {
		to, opts := fmt.Sprint("n", depth, i), graph.NodeOptions{Defer: rng.IntN(6) == 0}
		if depth == 0 && rng.IntN(4) == 0 {
			p.Subgraph(to, winding(t, seed+uint64(i), 1, nil, ids), opts)
		} else {
			p.does(to, func(task *graph.Task) {
				if ids.add(task.ID()) > 1 {
					t.Errorf("two tasks have the id %s", task.ID())
				}
				scribble(task, digest(task, fmt.Sprint(to, task.Step())))
			}, opts)
		}
		switch rng.IntN(4) {
		case 0:
			p.Route(from, func(s state.Reader) string { digest(s, ""); return to }, to)
		case 1:
			p.Fanout(from, func(state.Reader) []graph.Target { return []graph.Target{graph.Send(to, trail.Of("arg"))} }, to)
		case 2:
			p.Edge(from, to)
			p.Join([]string{to}, to+"after")
			p.does(to+"after", func(*graph.Task) {})
		default:
			p.Edge(from, to)
		}
		from = to
	}
	return p.on(saver)
}

// An unsaved run commits most such steps by a shorter way than a saved one.
func TestSavedAndUnsavedRunsAgree(t *testing.T) {
	eachSeed(t, 100, func(t *testing.T, seed uint64) {
		end := func(saver checkpoint.Saver) string {
			snap := invoke(t, winding(t, seed, 0, saver, new(counter)), graph.With(trail.Of("in")))
			return fmt.Sprint(contents(snap), snap.Step, snap.Source)
		}
		equal(t, end(nil), end(new(checkpoint.Memory)))
	})
}

func TestTaskThatIsKeptCannotReachLaterSteps(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		var kept *graph.Task
		p := newPlan(t)
		p.does("a", func(t *graph.Task) { kept = t; sign(t) })
		p.does("b", func(task *graph.Task) {
			sign(task)
			trail.Append(kept, "late")
			kept.Goto("a")
			if got := trail.Get(kept); got != nil || kept.Node() != "a" {
				t.Errorf("the finished task of %q reads %q", kept.Node(), got)
			}
		})
		p.chain("a", "b")
		wantTrail(t, invoke(t, p.on(saver), graph.Input{}), "a b")
	})
}
