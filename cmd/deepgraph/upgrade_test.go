package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// renamedAgent is billingAgent with another name for its subagent, and a prefix on its tools.
const renamedAgent = plainAgent + `tools: []
version: 2
subagents:
  - name: accounts
    formerly: [billing]
    description: Refunds orders.
    system_prompt: You refund.
    tools: [shop_lookup, shop_refund]
    interrupt_on: {shop_refund: true}
renamed_tools: {refund: shop_refund}
` + shopProgram + "    prefix: shop_\n"

type preflightResult struct {
	Stranded []struct{ Thread, Reason string }
	Error    string
}

func TestCheckListsTheThreadsThatAFileWouldStrand(t *testing.T) {
	p, _, _ := pausedRefunds(t, "1")
	stored := p.read("deepgraph.db")
	p.run(0, "check", "--db", "deepgraph.db").prints("Every unfinished thread in deepgraph.db can go on.")

	for line, reason := range map[string]string{
		"    formerly: [billing]\n":              `subagent "billing" has unfinished work`,
		"renamed_tools: {refund: shop_refund}\n": `tool "refund" is under way`,
	} {
		p.write("next.yaml", strings.Replace(renamedAgent, line, "", 1))
		p.run(0, "check", "-f", "next.yaml")
		p.run(1, "check", "-f", "next.yaml", "--db", "deepgraph.db").prints("This work in deepgraph.db could not go on:", "  t: ", reason)
		r := decode[preflightResult](p.run(1, "check", "-f", "next.yaml", "--db", "deepgraph.db", "--json"))
		equal(t, "stranded threads", len(r.Stranded), 1)
		equal(t, "thread", r.Stranded[0].Thread, "t")
		contains(t, r.Stranded[0].Reason, reason)
	}
	equal(t, "the database is as it was", p.read("deepgraph.db") == stored, true)
}

func TestCheckSaysWhenItCannotLookAtTheThreads(t *testing.T) {
	p, _, _ := pausedRefunds(t, "1")
	p.run(2, "check", "--db", "other.db").logs("there is no database at other.db")
	equal(t, "a database was made", p.exists("other.db"), false)

	p.write("agent.yaml", strings.Replace(renamedAgent, "${SHOP_ADDRESS}", "${NOT_SET}", 1))
	r := decode[preflightResult](p.run(1, "check", "--db", "deepgraph.db", "--json"))
	contains(t, r.Error, "the threads were not checked", "NOT_SET")
	equal(t, "stranded threads", r.Stranded, nil)
}

func TestAnApprovalOutlivesRenamesInTheFile(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "1 2")
	p.write("old.yaml", p.read("agent.yaml"))
	p.write("agent.yaml", renamedAgent)
	p.run(0, "check", "--db", "deepgraph.db")
	equal(t, "still waiting", p.result(3, "resume", "t", "--approve", pending[0].ID).Approvals, pending[1:])

	contains(t, p.result(2, "resume", "t", "-f", "old.yaml", "--approve", pending[1].ID).Error, "a newer build", "version 2")
	contains(t, p.result(0, "resume", "t", "--approve", pending[1].ID).Answer, "refunded 1", "refunded 2")
	equal(t, "refunds", shop.refunds(), []int{1, 2})
}

func TestMistakenRenamesAreReportedWithTheirLines(t *testing.T) {
	p := newProject(t)
	p.shop()
	for want, edit := range map[string][2]string{
		"version must be a whole number":        {"version: 2", "version: 1.5"},
		"a subagent already answers to":         {"[billing]", "[general-purpose]"},
		"formerly must be a list":               {"[billing]", "billing"},
		`no MCP server has a tool "shop_refnd"`: {"refund: shop_refund}", "refund: shop_refnd}"},
		"write OLD: NEW":                        {"{refund: shop_refund}", "{shop_refund: refund}"},
	} {
		p.write("agent.yaml", strings.Replace(renamedAgent, edit[0], edit[1], 1))
		p.run(2, "check").logs("agent.yaml:", want)
	}
}

func TestACopyOfAThreadSpansItsUpgrade(t *testing.T) {
	p := newProject(t)
	cents := state.Value[int]("cents")
	price := state.Value[string]("price").Formerly("cents").Version(2, state.From(1, func(n int) (string, error) { return fmt.Sprint(n, "c"), nil }))
	run := func(channel state.Channel, in graph.Input) {
		p.withSaver("deepgraph.db", func(db checkpoint.RunSaver) {
			b := graph.New("g", channel)
			b.Edge(graph.Start, graph.End)
			g, err := b.Compile(graph.Config{Checkpointer: db})
			must(t, err)
			_, err = g.Invoke(t.Context(), in, graph.Options{Thread: "t"})
			must(t, err)
		})
	}
	run(cents, graph.With(cents.Of(7)))
	run(price, graph.Input{})

	p.copy(0, "deepgraph.db", "copy.db")
	p.withSaver("copy.db", func(db checkpoint.RunSaver) {
		var seen []string
		for snap, err := range (graph.Archive{Saver: db}).History(t.Context(), graph.Options{Thread: "t"}) {
			must(t, err)
			seen = append(seen, fmt.Sprint(snap.Channels(), price.Get(snap)))
		}
		equal(t, "history", seen, []string{"[price]7c", "[cents]7c"})
	})
}
