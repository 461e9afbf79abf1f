package agentfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestGatePatterns(t *testing.T) {
	shop := head + serve(t, "fs_move", "fs_write", "refund")
	for keys, want := range map[string]string{
		`interrupt_on: {fs_*: true}`:                                  "[fs_move fs_write]",
		`interrupt_on: {"@writes": true, fs_*: false, fs_move: true}`: "[fs_move refund]",
		"workspace: new\n" + `interrupt_on: {"@writes": true}`:        "[delete edit_file fs_move fs_write refund write_file]",
	} {
		for _, o := range open(t, shop+keys, Check).Outlines {
			equal(t, keys, fmt.Sprint(slices.Sorted(maps.Keys(o.InterruptOn))), want)
		}
	}
	for keys, want := range map[string]string{
		`interrupt_on: {sf_*: true}`:      `agent.yaml:3: the pattern "sf_*" in interrupt_on matches no tool`,
		`interrupt_on: {"@write": true}`:  `did you mean "@writes"?`,
		"interrupt_on:\n  @writes: true":  `in quotes, as in "@writes"`,
		"interrupt_on:\n  *_write: true":  "put text that starts with * in quotes",
		`interrupt_on: {"fs_[a": true}`:   "matches no tool",
		`interrupt_on: {no_such*: false}`: "accepted",
	} {
		if got := refusal(t, shop+keys); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
	equal(t, "a pattern for a server that is not asked", open(t, shop+"interrupt_on: {fs_*: true}", Draw).Partial, true)
}

func TestUngatedWrites(t *testing.T) {
	shop := serve(t, "refund")
	for keys, want := range map[string]string{
		"todos: true":                            "",
		"workspace: .":                           "write_file, edit_file, delete",
		shop:                                     "refund",
		shop + "interrupt_on: {refund: false}":   "",
		shop + `interrupt_on: {"@writes": true}`: "",
		"workspace: .\npermissions: [{operations: [write], paths: [/**], mode: interrupt}]": "",
	} {
		got := strings.Join(open(t, head+keys, Check).Ungated(), "\n")
		got = strings.TrimPrefix(got, `"agent", "general-purpose" can change things outside the thread without approval, with `)
		got, _, _ = strings.Cut(got, ":")
		equal(t, keys, got, want)
	}
}

func TestLoopholeInAGroup(t *testing.T) {
	a := open(t, head+serve(t, "refund")+`tools: []
interrupt_on: {"@writes": true}
subagents: [{name: a, description: d, system_prompt: s, tools: [refund], interrupt_on: {}}]`, Check)
	equal(t, "warnings", fmt.Sprint(a.Loopholes()), `[subagent "a" is less restricted than its parent: it can call refund without approval]`)
}

func TestDeferredTools(t *testing.T) {
	shop := head + serve(t, "fs_read", "fs_write", "refund") + "interrupt_on: {fs_write: true}\n"
	for value, want := range map[string]string{"true": "[fs_read fs_write refund]", "[fs_*]": "[fs_read fs_write]", "false": "[]"} {
		a := open(t, shop+"defer_tools: "+value, Check)
		for _, o := range a.Outlines {
			equal(t, value, fmt.Sprint(o.Deferred), want)
			equal(t, "gates", fmt.Sprint(slices.Sorted(maps.Keys(o.InterruptOn))), "[fs_write]")
		}
	}
	equal(t, "with a server that is not asked", open(t, shop+"defer_tools: [wiki_*]", Draw).Partial, true)
}
