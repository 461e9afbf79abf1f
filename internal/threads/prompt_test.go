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

// listCosts returns how many records a list reads of a conversation, whole and then pruned.
func listCosts(t *testing.T, turns int) (costs [2]int) {
	saver := &countingSaver{Saver: new(checkpoint.Memory)}
	reply := func(context.Context, model.Request) (model.Message, error) { return model.Assistant("Yes."), nil }
	g, err := agent.New(agent.Config{Model: modeltest.Func(reply), Checkpointer: saver})
	if err != nil {
		t.Fatal(err)
	}
	for i := range turns {
		if _, err := g.Invoke(t.Context(), agent.Ask(fmt.Sprint("Prompt\n", i)), graph.Options{Thread: "t"}); err != nil {
			t.Fatal(err)
		}
	}
	for stage := range costs {
		saver.records = 0
		list, err := threads.Direct(saver).Summaries(t.Context(), "")
		if err != nil || list.Threads[0].Prompt != "Prompt 0" {
			t.Fatalf("stage %d: got %+v: %v", stage, list, err)
		}
		costs[stage] = saver.records
		if err := (graph.Archive{Saver: saver}).Prune(t.Context(), "t", 1); err != nil {
			t.Fatal(err)
		}
	}
	return costs
}

func TestAListReadsOnlyTheStartOfAConversation(t *testing.T) {
	short, long := listCosts(t, 10), listCosts(t, 200)
	if short != long {
		t.Errorf("read %v records of 10 turns, and %v of 200", short, long)
	}
}
