// The race detector allocates, and empties pools at random.

//go:build !race

package graph_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// allocated returns the objects and bytes that run allocates, for each of n.
func allocated(n int, run func()) (objects, bytes int64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int64(after.Mallocs-before.Mallocs) / int64(n), int64(after.TotalAlloc-before.TotalAlloc) / int64(n)
}

func TestAllocationsPerStep(t *testing.T) {
	g := counting(t, 1000).bare()
	objects, bytes := allocated(1000, func() { invoke(t, g, graph.Input{}) })
	atMost(t, "objects a step", objects, 2) // They are the Task and the value written.
	atMost(t, "bytes a step", bytes, 140)
}

func TestCostDoesNotGrowWithSize(t *testing.T) {
	talk := func(n int) plan {
		p := newPlan(t)
		p.Node("talk", func(_ context.Context, t *graph.Task) error {
			state.Messages.Add(t, model.User("hello"))
			return nil
		})
		p.chain("talk")
		p.Route("talk", func(s state.Reader) string {
			if len(state.Messages.Get(s)) < n {
				return "talk"
			}
			return graph.End
		}, "talk", graph.End)
		return p
	}
	scatter := func(n int) plan {
		p := newPlan(t)
		p.signs("work")
		p.scatter("work", n)
		return p
	}
	for name, work := range map[string]func(n int){
		"conversation": func(n int) { invoke(t, talk(n).bare(), graph.Input{}) },
		"saved":        func(n int) { invoke(t, talk(n).saved(), graph.Input{}) },
		"streamed": func(n int) {
			for _, err := range talk(n).bare().Stream(t.Context(), graph.Input{}, graph.Options{}) {
				noError(t, err)
			}
		},
		"wide Send":       func(n int) { invoke(t, scatter(n).bare(), graph.Input{}) },
		"saved wide Send": func(n int) { invoke(t, scatter(n).on(new(checkpoint.Memory)), graph.Input{}) },
	} {
		_, small := allocated(1000, func() { work(1000) })
		_, large := allocated(10_000, func() { work(10_000) })
		atMost(t, name+": bytes each, at ten times the size", large, 2*small)
	}
}
