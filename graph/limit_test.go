// These take many seconds under the race detector, and give it nothing new.

//go:build !race

package graph_test

import (
	"encoding/json"
	"testing"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestWriteLimit(t *testing.T) {
	blob := state.Value[[]byte]("blob")
	over := make([]byte, 64<<20+1)
	p, db := newPlan(t, blob), new(spy)
	p.node("ask", ask)
	p.does("write", func(t *graph.Task) { blob.Set(t, over[:48<<20]) }) // 64 MiB as base64, and two quotes
	p.chain("ask", "write")
	g := p.on(db)
	id := invoke(t, g, graph.Input{}).Interrupts[0].ID
	fails(t, g, graph.Resume(graph.Answer{ID: id, Value: json.RawMessage(over)}), graph.ErrLimit, "64 MiB")
	fails(t, g, graph.Resume(query.Answer(id, "x")), graph.ErrLimit, `node "write"`, `"blob"`, "64 MiB")
	atMost(t, "bytes", db.bytes.Load(), 1000)
}

func TestTaskLimit(t *testing.T) {
	run := func(a, b int) error {
		p := newPlan(t)
		p.Node("work", idle)
		for name, n := range map[string]int{"a": a, "b": b} {
			p.does(name, func(t *graph.Task) {
				for range n {
					t.Send("work")
				}
			})
			p.chain(name)
		}
		_, err := p.bare().Invoke(t.Context(), graph.Input{}, graph.Options{StepLimit: 1})
		return err
	}
	wantError(t, run(100_000, 0), graph.ErrStepLimit) // the step was accepted
	wantError(t, run(100_001, 0), graph.ErrLimit, `node "a"`, "100,000")
	wantError(t, run(100_000, 1), graph.ErrLimit, `node "b"`, "100,000")
}
