//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

// office is an agent that starts a background task for each word of its prompt. The
// ledger hears of the task's model call as "work:" and the word.
func (s settings) office(saver checkpoint.Saver) (*graph.Graph, error) {
	boss := func(_ context.Context, req model.Request) (model.Message, error) {
		if len(req.Messages) > 1 {
			return model.Assistant("noted"), nil
		}
		var calls []model.Call
		for word := range strings.FieldsSeq(req.Messages[0].Text()) {
			calls = append(calls, modeltest.Call(background.StartTool, fmt.Sprintf(`{"subagent_type":"clerk","description":%q}`, word)))
		}
		return model.Assistant("", calls...), nil
	}
	clerk := func(ctx context.Context, req model.Request) (model.Message, error) {
		return model.Assistant("finished"), s.report(ctx, "work:"+req.Messages[0].Text())
	}
	return deepagent.New(deepagent.Config{
		Model:      modeltest.Func(boss),
		SubAgents:  []deepagent.SubAgent{{Name: "clerk", Description: "Works.", SystemPrompt: "You work.", Model: modeltest.Func(clerk)}},
		Background: []string{"clerk"}, Budget: graph.Budget{Calls: 100}, Checkpointer: saver,
	})
}

func TestBackgroundTasksOutliveAWorkerAndAreEachReportedOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Timeout: quick, Office: true})
	var words, cut []string
	for i := range 20 {
		words = append(words, fmt.Sprint(i))
		cut = append(cut, fmt.Sprintf("work:%d@one", i))
	}
	f.hold(cut...)
	one := f.worker("one")
	f.wantAnswer(f.ask(strings.Join(words, " ")), "noted")
	f.awaitCalls(cut...)
	f.worker("two")
	f.worker("three")
	one.kill()

	var reported []string
	var snap *graph.Snapshot
	await(t, "every report", func() bool {
		var err error
		snap, err = graph.Archive{Saver: f.db}.State(f.context(), graph.Options{Thread: "t"})
		noError(t, err)
		reported = nil
		for _, m := range state.Messages.Get(snap) {
			if strings.Contains(m.Text(), `"result":"finished"`) {
				reported = append(reported, background.Ended(m))
			}
		}
		return len(reported) >= len(words) && snap.Status == checkpoint.Done
	})
	equal(t, len(reported), len(words))
	equal(t, len(slices.Compact(slices.Sorted(slices.Values(reported)))), len(words))
	equal(t, snap.Usage["clerk"].Calls, int64(len(words)))
}
