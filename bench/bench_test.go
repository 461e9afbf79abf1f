package main

import (
	"testing"

	"github.com/cloudwego/eino/compose"

	"github.com/deepgraph-go/deepgraph/deepagent"
)

// Each workload checks its own result, and panics if it is wrong.
var workloads = []struct {
	name       string
	ours, eino func() func()
}{
	{"loop", ourLoop, einoLoop},
	{"fanout", ourFanout, func() func() { return einoFanout(compose.AnyPredecessor) }},
	{"turns", ourTurns, einoTurns},
	{"delegation", ourDelegation, einoDelegation},
}

func TestWorkloadsGiveTheRightResults(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(*testing.T) {
			w.ours()()
			w.eino()()
		})
	}
}

func TestBytesPerTurn(t *testing.T) {
	if _, bytes := durableTurns(1, agentTurns, deepagent.Profile{}); bytes < 1024 || bytes > 5000 {
		t.Errorf("a turn with a 1 KiB result takes %.0f bytes, want at most 5,000", bytes)
	}
}

// BenchmarkOurs is for profiling.
func BenchmarkOurs(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			run := w.ours()
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
	b.Run("durable", func(b *testing.B) {
		for b.Loop() {
			durableTurns(64, agentTurns, deepagent.Profile{})
		}
	})
}
