package graph_test

import (
	"context"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func idle(context.Context, *graph.Task) error { return nil }

func TestCompileReportsEveryMistake(t *testing.T) {
	child := newPlan(t)
	child.Builder = graph.New("child", state.Value[string]("shared"))
	child.Edge(graph.Start, graph.End)

	b := graph.New("",
		level, state.List[int]("level"), trail, trail.Private(), tally, state.Reduce("tally", func(int, int) int { return 0 }),
		state.Value[int](""), nil, state.Value[int]("shared"), state.Value[any]("anything"))
	for _, name := range []string{"a", "a", graph.Start, graph.End, "*", "", "x:y", "x|y"} {
		b.Node(name, idle)
	}
	b.Node("empty", nil)
	b.Node("twice", idle, graph.NodeOptions{}, graph.NodeOptions{})
	b.Node("hasty", idle, graph.NodeOptions{Timeout: -1})
	b.Node("eager", idle, graph.NodeOptions{Retry: graph.Retry{Attempts: -1}})
	b.Node("lost", idle, graph.NodeOptions{Goto: []string{"no1"}})
	b.Subgraph("hollow", nil)
	b.Subgraph("sub", child.bare())
	b.Edge("no2", "no3")
	b.Edge(graph.End, "a")
	b.Edge("a", graph.Start)
	b.Route("a", nil, "no4")
	b.Fanout("no5", func(state.Reader) []graph.Target { return nil })
	b.Join([]string{"no6"}, "no7")
	b.Join(nil, "a")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory), StepLimit: -1, PauseBefore: []string{"no8"}, PauseAfter: []string{"no9"}})

	mistakes := []string{
		"has no name", "no entry", "must not be negative",
		`"level" is declared as a value of int and as a list of int`, "private list", `"tally" is declared with two reducers`,
		"channel 7 has no name", "channel 8 has no name", `"anything" cannot be saved`, `"shared" is a value of string in the child`,
		`"a" is added twice`, `"__start__" is reserved`, `"__end__" is reserved`, `"*" is reserved`, `name "" must`, `"x:y"`, `"x|y"`,
		`"empty" has no function`, `"twice" has 2 sets`, `"hasty"`, `"eager"`, `"hollow" has a nil graph`,
		"nothing can follow", "nothing can lead to", `route from "a" has no function`, "lists no targets", `join into "a" needs sources`,
	}
	for n := '1'; n <= '9'; n++ {
		mistakes = append(mistakes, `unknown node "no`+string(n)+`"`)
	}
	wantError(t, err, nil, mistakes...)
	equal(t, strings.Count(err.Error(), "\n")+1, len(mistakes))
	equal(t, g, nil)
}

func TestCompiledGraphIsIndependentOfItsBuilder(t *testing.T) {
	p := newPlan(t).child("twice declared", trail, state.List[string]("trail"))
	p.signs("a")
	p.chain("a")
	pauses := []string{"a"}
	g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), PauseAfter: pauses})
	p.signs("b")
	p.Edge("a", "b")
	pauses[0] = "typo"
	wantTrail(t, invoke(t, p.bare(), graph.Input{}), "a b")
	wantTrail(t, invoke(t, g, graph.Input{}), "a")
	equal(t, g.Name(), "twice declared")
	equal(t, []bool{g.Declares(state.Messages), g.Declares(state.Value[string]("level")), g.Declares(nil)}, []bool{true, false, false})
}

func TestInvalidOptions(t *testing.T) {
	p := newPlan(t).lineOf("a")
	for word, opts := range map[string]graph.Options{
		"needs Options.Thread": {},
		"256 bytes":            {Thread: strings.Repeat("x", 257)},
		"UTF-8":                {Thread: "\xff"},
		"NUL":                  {Thread: "a\x00"},
		"Durability":           {Thread: "t", Durability: 9},
		"negative":             {Thread: "t", Concurrency: -1},
	} {
		_, err := p.saved().Invoke(t.Context(), graph.Input{}, opts)
		wantError(t, err, nil, word)
	}
	g := p.bare()
	_, invoked := g.Invoke(t.Context(), graph.Input{}, onThread)
	_, read := g.State(t.Context(), onThread)
	_, edited := g.Update(t.Context(), onThread)
	for _, err := range []error{invoked, read, edited, graph.Archive{}.Delete(t.Context(), "t")} {
		wantError(t, err, graph.ErrNoCheckpointer)
	}
	p.wantRan("")
}

func TestMermaid(t *testing.T) {
	p := newPlan(t)
	p.signs("end")
	p.does(`<b>"x"</b>`+"\n%%`#;]", sign, graph.NodeOptions{Goto: []string{"end"}, Calls: []*graph.Graph{p.lineOf("größe").bare()}})
	p.does("last", sign, graph.NodeOptions{Defer: true})
	p.Subgraph("sub", p.lineOf("a").bare())
	p.chain("sub", "end")
	p.Route("sub", until(0, "last"), "last", graph.End)
	p.Join([]string{"sub", "end"}, "last")
	equal(t, p.bare().Mermaid(), `flowchart TD
  nstart(["start"])
  n0["#60;b#62;#34;x#34;#60;/b#62;#10;#37;#37;#96;#35;#59;#93;"]
  subgraph n0c0 ["line of größe"]
    n0c0_start(["start"])
    n0c0_0["größe"]
    n0c0_end(["end"])
    n0c0_start --> n0c0_0
    n0c0_0 --> n0c0_end
  end
  n0 -. calls .-> n0c0
  n1["end"]
  n2["last (deferred)"]
  subgraph n3 ["sub"]
    n3_start(["start"])
    n3_0["a"]
    n3_end(["end"])
    n3_start --> n3_0
    n3_0 --> n3_end
  end
  nend(["end"])
  nstart --> n3
  n0 -.-> n1
  n1 ==> n2
  n2 --> nend
  n3 --> n1
  n3 ==> n2
  n3 -.-> n2
  n3 -.-> nend
`)
}
