package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
)

// AllowAlways approves the call, and also the thread's later calls with the same
// [Approval.Scope], whatever their arguments. Each of those still starts once, and has a
// decision that names this one. Requests that already wait keep waiting.
//
// For an approval with no Scope it fails the Resume.
func (a Approval) AllowAlways() graph.Answer {
	return approval.Answer(a.ID, verdict{Type: Approve, Always: true})
}

// scopeOf returns a digest of all that an [Approval.AllowAlways] is bound to.
func scopeOf(ctx context.Context, call ToolCall, t *boundTool, review *Review) string {
	// Agents may share a name, so an agent is known by the nodes and the calls that lead to it.
	var callers []string
	for _, d := range chainOf(ctx) {
		if d.Tool == "follow_up" { // In package deepagent, it reaches the same subagents as task.
			d.Tool = "task"
		}
		callers = append(callers, d.Agent, d.Tool)
	}
	subject := []string{agentName(call.Task), t.Name, schema.Canonical(t.Spec().Schema), string(review.Role), review.Covers}
	data, _ := json.Marshal([][]string{call.Task.Path(), callers, subject}) // Strings always encode.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
