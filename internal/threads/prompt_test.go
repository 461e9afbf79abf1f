package threads_test

import (
	"context"
	"fmt"
	"iter"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

// A countingSaver counts the records that are read.
type countingSaver struct {
	checkpoint.Saver
	records int
}

func (s *countingSaver) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return func(yield func(checkpoint.Record, error) bool) {
		for record, err := range s.Saver.Read(ctx, thread, log, upTo) {
			s.records++
			if !yield(record, err) {
				return
			}
		}
	}
}

func TestAListReadsOnlyTheStartOfAConversation(t *testing.T) {
	saver := &countingSaver{Saver: new(checkpoint.Memory)}
	reply := func(context.Context, model.Request) (model.Message, error) { return model.Assistant("Yes."), nil }
	g, err := agent.New(agent.Config{Model: modeltest.Func(reply), Checkpointer: saver})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 100 {
		if _, err := g.Invoke(t.Context(), agent.Ask(fmt.Sprint("Prompt\n", i)), graph.Options{Thread: "t"}); err != nil {
			t.Fatal(err)
		}
	}
	for _, stage := range []string{"whole", "pruned"} {
		saver.records = 0
		list, err := threads.Direct(saver).Summaries(t.Context(), "")
		if err != nil || list.Threads[0].Prompt != "Prompt 0" || saver.records > 5 {
			t.Errorf("%s: got %+v from %d records: %v", stage, list, saver.records, err)
		}
		if err := (graph.Archive{Saver: saver}).Prune(t.Context(), "t", 1); err != nil {
			t.Fatal(err)
		}
	}
}
