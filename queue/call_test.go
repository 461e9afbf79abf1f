package queue

import (
	"reflect"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/graph"
)

// A field that is added to graph.Options would otherwise be dropped in silence.
func TestEveryOptionIsStoredOrAccountedFor(t *testing.T) {
	storedWithTheRun := []string{"Thread", "Metadata"}
	refused := []string{"Durability", "Drain", "Claim", "Tracer", "Key", "Formerly", "Private", "FromState"}
	opts := graph.Options{
		Namespace: "n", Checkpoint: 1, Abandon: true, Name: "name", StepLimit: 2, Concurrency: 3,
		Budget:      graph.Budget{Tokens: 4, Calls: 5, Cost: 6},
		PauseBefore: []string{"a"}, PauseAfter: []string{"b"}, Labels: map[string]string{"k": "v"},
		Events: graph.EventToken, Principal: "ana", Context: graph.Context[int]().Of(7), KeepUsage: true,
	}
	for _, v := range []reflect.Value{reflect.ValueOf(opts), reflect.ValueOf(opts.Budget)} {
		for field, value := range v.Fields() {
			if value.IsZero() && !slices.Contains(storedWithTheRun, field.Name) && !slices.Contains(refused, field.Name) {
				t.Errorf("store %s in a call and set it here, or refuse it in Request.check", field.Name)
			}
		}
	}
	if got := newCall(nil, &opts).options(); !reflect.DeepEqual(got, opts) {
		t.Errorf("got  %+v\nwant %+v", got, opts)
	}
}
