package files_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

func dump(res tool.Result) agent.Middleware {
	return agent.Middleware{Tools: []tool.Tool{tool.New("dump", "", func(context.Context, struct{}) (tool.Result, error) { return res, nil })}}
}

func numbered(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "line %d of the result\n", i+1)
	}
	return b.String()
}

func offloaded(req model.Request) string {
	for _, m := range req.Messages {
		if p := resultPath.FindString(m.Text()); p != "" {
			return p
		}
	}
	return ""
}

func TestOffloadedResultsCanBeReadBack(t *testing.T) {
	text := strings.Repeat(`{"k":"é"},`, 10_000) + "\n" + numbered(200) + "end"
	for _, mode := range []files.Mode{files.Deny, files.Interrupt} {
		eachBackend(t, func(t *testing.T, open opener) {
			var got strings.Builder
			m := pager(&got, func(req model.Request) (model.Call, string) {
				if p := offloaded(req); p != "" {
					return read(p), p
				}
				return call("dump"), ""
			})
			s := open(t, nil)
			snap := s.start(t, build(t, m, files.Permissions(rule(mode, both, "/**")), s.tools(), dump(tool.Text(text))))
			if got.String() != text {
				t.Errorf("read back %d bytes of %d: %.200q", got.Len(), len(text), got.String())
			}
			if s.all != nil {
				s.holds(t, snap, tree{})
			}
		})
	}
}

func TestPreview(t *testing.T) {
	image := model.Part{Kind: model.PartImage, Image: &model.Image{URL: "image"}}
	res := tool.Result{IsError: true, Parts: []model.Part{image, model.Text("a\x00\xff\n"), model.Text(numbered(5000))}}
	snap := store{}.start(t, build(t, script(together(call("dump"))), files.New(files.Config{}), dump(res)))
	got := results(snap)[0]
	check(t, got, "!     5\tline 4 of the result\n[4991 lines left out]\n  4997\tline 4996 of the result\n")
	if len(got.Text()) > 1000 || len(got.Parts) != 2 || got.Parts[1].Image.URL != "image" {
		t.Errorf("got %+v", got)
	}
	if file, _ := files.Channel.Get(snap, resultPath.FindString(got.Text())); string(file) != "a\u2400\ufffd\n"+numbered(5000) {
		t.Errorf("the file starts %.40q", file)
	}
}

func TestWhatIsOffloaded(t *testing.T) {
	for _, c := range []struct{ size, limit, files int }{
		{80_000, 0, 0}, {80_001, 0, 1}, {2001, 2000, 1}, {80_001, -1, 0}, {10<<20 + 1, 0, 2},
	} {
		g, err := agent.New(agent.Config{Model: script(together(call("dump"))), Middleware: []agent.Middleware{
			files.New(files.Config{MaxResult: c.limit}), dump(tool.Text(strings.Repeat("x", c.size))),
		}})
		must(t, err)
		snap, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{})
		must(t, err)
		text, stored := results(snap)[0].Text(), 0
		paths := resultPath.FindAllString(text, -1)
		for _, p := range paths {
			file, _ := files.Channel.Get(snap, p)
			stored += len(file)
		}
		if len(paths) != c.files || c.files == 0 && len(text) != c.size || c.files > 0 && (stored != c.size || len(text) > 2000) {
			t.Errorf("%+v: %d bytes in the result, and %d in %q", c, len(text), stored, paths)
		}
	}
}

func TestOffloadingOpensNoHole(t *testing.T) {
	var p string // of the parent's result
	child := subagent("child", modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
		return echo(read(p)).Generate(ctx, req, func(model.Delta) {})
	}))
	parent := modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
		p = offloaded(req)
		return script(inTurn(call("dump"), grep("line 77 ", "path", p, "output_mode", "count"), task("child"),
			write(p, "x"), del(p), read("/large_tool_results/seeded"), ls("/large_tool_results"))...).Generate(ctx, req, func(model.Delta) {})
	})
	snap := inState(t, tree{"/large_tool_results/seeded": "x"}).start(t, deep(t, deepagent.Config{
		Model: parent, Tools: dump(tool.Text(numbered(5000))).Tools, SubAgents: []deepagent.SubAgent{child},
		Permissions: []files.Rule{rule(files.Deny, both, "/**")},
	}))
	got := results(snap)
	check(t, got[1], p+": 1")
	check(t, got[2], "Error: permission denied: the rules do not let read_file read "+p)
	for _, m := range got[3:] {
		check(t, m, denied)
	}
}

func TestParallelChildrenOffloadApart(t *testing.T) {
	c := family(store{}, [][]model.Call{{{ID: "call_1", Name: "dump"}}, {{ID: "call_1", Name: "dump"}}})
	c.Tools = dump(tool.Text(numbered(5000))).Tools
	if snap := (store{}).start(t, deep(t, c)); files.Channel.Len(snap) != 2 {
		t.Errorf("%d files, want 2", files.Channel.Len(snap))
	}
}
