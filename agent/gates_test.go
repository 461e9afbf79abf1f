package agent_test

import (
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestWhichKeyOfGatesApplies(t *testing.T) {
	keys := []string{"fs_write", "fs_writ?", "*_write", "f[a-z]_*", agent.Writes, "*"}
	for i, want := range keys {
		gates := agent.Gates{"other_*": {}}
		for _, key := range keys[i:] {
			gates[key] = agent.Review{Description: key}
		}
		if got, _ := gates.For(tool.Tool{Name: "fs_write"}); got.Description != want {
			t.Errorf("of %q, %q applies", keys[i:], got.Description)
		}
	}
	tied := agent.Gates{"*_b": {Exempt: true}, "a_*": {}}
	if got, _ := tied.For(tool.Tool{Name: "a_b"}); got.Exempt {
		t.Error("an exemption beat an equal gate")
	}
}

func TestPatternsAndWritesHoldCalls(t *testing.T) {
	var r recorder
	reader := func(name string) tool.Tool {
		read := r.tool(name)
		read.ReadOnly = true
		return read
	}
	g := build(t, agent.Config{
		Model: calling(
			call("1", "refund", `{"order":1}`), call("2", "lookup", `{"order":2}`),
			call("3", "vault_read", `{"order":3}`), call("4", "note", `{"order":4}`),
		),
		Tools:        []tool.Tool{r.tool("refund"), reader("lookup"), reader("vault_read"), r.tool("note")},
		InterruptOn:  agent.Gates{agent.Writes: {}, "vault_*": {}, "note": {Exempt: true}},
		Checkpointer: new(checkpoint.Memory),
	})
	var held []string
	for _, a := range agent.Approvals(invoke(t, g, agent.Ask("go"), thread)) {
		held = append(held, a.Tool)
	}
	slices.Sort(held)
	slices.Sort(r.orders)
	if !slices.Equal(held, []string{"refund", "vault_read"}) || !slices.Equal(r.orders, []int{2, 4}) {
		t.Errorf("held %q and ran %v", held, r.orders)
	}
}

func TestKeysThatMatchNothing(t *testing.T) {
	for key, fails := range map[string]bool{"fs_*": true, "[": true, "@write": true, agent.Writes: false} {
		_, err := agent.New(agent.Config{Model: calling(), InterruptOn: agent.Gate(key)})
		if (err != nil) != fails {
			t.Errorf("%q: %v", key, err)
		}
	}
}
