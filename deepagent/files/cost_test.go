package files_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// during calls fn inside the task of one call, in an agent that holds n files.
func during(t testing.TB, n int, c model.Call, fn func(context.Context, agent.ToolCall, agent.ToolFunc)) {
	seed := tree{"/a": "one\ntwo\n", "/d/b": "b"}
	for i := range n {
		seed[fmt.Sprintf("/many/%d/%d", i%100, i)] = "text"
	}
	hook := agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		fn(ctx, c, next)
		return agent.ToolResult{}, nil
	}}
	g, err := agent.New(agent.Config{Model: script(together(c)), Middleware: []agent.Middleware{hook, files.New(files.Config{})}})
	must(t, err)
	_, err = g.Invoke(t.Context(), agent.Ask("go").With(inState(t, seed).seed...), graph.Options{})
	must(t, err)
}

// hooks returns what the two middleware do around a call of some other tool.
func hooks(ctx context.Context, c agent.ToolCall) func() {
	m, rules := files.New(files.Config{}), files.Permissions(rule(files.Deny, both, "/**"))
	res := agent.ToolResult{Result: tool.Text(strings.Repeat("x", 1024))}
	next := func(ctx context.Context, c agent.ToolCall) (agent.ToolResult, error) {
		_, _ = rules.Guard(ctx, c)
		_, _ = m.Guard(ctx, c)
		return res, nil
	}
	return func() { _, _ = m.Tool(ctx, c, next) }
}

func TestOtherToolsCostNoAllocation(t *testing.T) {
	allocs := -1.0
	during(t, 0, call("other"), func(ctx context.Context, c agent.ToolCall, _ agent.ToolFunc) {
		allocs = testing.AllocsPerRun(100, hooks(ctx, c))
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestCostDoesNotGrowWithTheNumberOfFiles(t *testing.T) {
	const calls = 50
	for _, c := range []model.Call{read("/a"), write("/d/c", "c"), ls("/d"), ls("/")} {
		bytesAmong := func(n int) (bytes uint64) {
			during(t, n, c, func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for range calls {
					if res, err := next(ctx, c); err != nil || res.IsError {
						t.Error(res.Text(), err)
					}
				}
				runtime.ReadMemStats(&after)
				bytes = (after.TotalAlloc - before.TotalAlloc) / calls
			})
			return bytes
		}
		if few, many := bytesAmong(100), bytesAmong(10_000); few == 0 || many > 2*few {
			t.Errorf("%s %s allocates %d bytes among 100 files, and %d among 10,000", c.Name, c.Args, few, many)
		}
	}
}

func BenchmarkOtherTool(b *testing.B) {
	during(b, 0, call("other"), func(ctx context.Context, c agent.ToolCall, _ agent.ToolFunc) {
		for run := hooks(ctx, c); b.Loop(); {
			run()
		}
	})
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		files.New(files.Config{})
	}
}

func BenchmarkState(b *testing.B) {
	for i, c := range []model.Call{read("/a"), write("/d/c", "c"), ls("/d"), ls("/"), grep("two")} {
		for _, n := range []int{100, 10_000} {
			b.Run(fmt.Sprintf("%d-%s/%d", i, c.Name, n), func(b *testing.B) {
				during(b, n, c, func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) {
					for b.Loop() {
						if res, err := next(ctx, c); err != nil || res.IsError {
							b.Error(res.Text(), err)
						}
					}
				})
			})
		}
	}
}
