// The race detector allocates.

//go:build !race

package deepagent_test

import (
	"context"
	"runtime"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A looper calls a tool for so many turns. Unlike a scripted model, it keeps
// no copy of its requests.
type looper int

func (looper) Info() model.Info { return model.Info{ContextWindow: 1 << 30} }

func (n looper) Generate(_ context.Context, req model.Request, _ func(model.Delta)) (model.Message, error) {
	if len(req.Messages)/2 == int(n) {
		return model.Assistant("done"), nil
	}
	return model.Assistant("", call("", "work", `{"text":"x"}`)), nil
}

func TestAllocationsPerTurn(t *testing.T) {
	result := strings.Repeat("x", 1024)
	work := tool.New("work", "Works.", func(context.Context, textArgs) (string, error) { return result, nil })
	for _, turns := range []uint64{200, 2000} {
		g := build(t, deepagent.Config{Model: looper(turns), Tools: []tool.Tool{work}})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		answer := agent.Answer(invoke(t, g, agent.Ask("go")))
		runtime.ReadMemStats(&after)
		objects, bytes := (after.Mallocs-before.Mallocs)/turns, (after.TotalAlloc-before.TotalAlloc)/turns
		if answer != "done" || objects > 48 || bytes > 4500 {
			t.Errorf("answer %q after %d turns, with %d objects and %d bytes a turn; want at most 48 and 4,500", answer, turns, objects, bytes)
		}
	}
}
