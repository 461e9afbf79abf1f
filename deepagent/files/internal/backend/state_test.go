package backend_test

import (
	"context"
	"fmt"
	"iter"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestARunAmongManyFilesVisitsFew(t *testing.T) {
	visited, plain := 0, *backend.KeysFrom
	defer func() { *backend.KeysFrom = plain }()
	*backend.KeysFrom = func(r state.Reader, from string) iter.Seq2[string, files.Content] {
		return func(yield func(string, files.Content) bool) {
			for key, content := range plain(r, from) {
				visited++
				if !yield(key, content) {
					return
				}
			}
		}
	}
	g, err := agent.New(agent.Config{
		Middleware: []agent.Middleware{files.New(files.Config{})}, Checkpointer: new(checkpoint.Memory),
		Model: modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
			if last := req.Messages[len(req.Messages)-1]; last.Role == model.RoleTool {
				return model.Assistant(last.Text()), nil
			}
			return model.Assistant("", modeltest.Call("ls", `{}`)), nil
		}),
	})
	if err != nil {
		t.Fatal(err)
	}
	run := func(want string, input ...state.Update) {
		t.Helper()
		visited = 0
		snap, err := g.Invoke(t.Context(), agent.Ask("go").With(input...), graph.Options{Thread: "t"})
		if err != nil {
			t.Fatal(err)
		}
		if got := agent.Answer(snap); got != want {
			t.Errorf("ls gave %q, want %q", got, want)
		}
	}

	// These sort just before and just after what is inside /d.
	seed := []state.Update{files.Channel.Of("/d.md", ""), files.Channel.Of("/d0", "")}
	for i := range 10_000 {
		seed = append(seed, files.Channel.Of(fmt.Sprintf("/d/%d/%d", i%100, i), "text"))
	}
	const listing = "/d/\n/d.md (0 bytes)\n/d0 (0 bytes)"
	run(listing, seed...)
	if visited < 10_000 {
		t.Errorf("only %d keys of the input were visited", visited)
	}
	run(listing)
	if visited > 10 {
		t.Errorf("a run that lists three entries visited %d keys", visited)
	}
	run(listing+"\n/e (0 bytes)", files.Channel.Of("//e", ""))
	run(listing+"\n/f (0 bytes)", files.Channel.Of("f", ""), func(w state.Writer) { files.Channel.Delete(w, "/e") })
	run(listing+"\n/g (0 bytes)", files.Channel.Of("./g", ""), func(w state.Writer) { files.Channel.Delete(w, "/f") })
}
