package agent_test

import (
	"context"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestTheStrictestRoleHoldsACall(t *testing.T) {
	guard := func(name string, role agent.Role) agent.Middleware {
		return agent.Middleware{Name: name, Guard: func(context.Context, agent.ToolCall) (*agent.Review, error) {
			return &agent.Review{Role: role}, nil
		}}
	}
	var r recorder
	g := build(t, agent.Config{
		Model: calling(call("1", "refund", `{"order":1}`)), Tools: []tool.Tool{r.tool("refund")},
		InterruptOn:  agent.Gates{"refund": {Description: "the gate's"}},
		Middleware:   []agent.Middleware{guard("a", agent.RoleReviewer), guard("b", agent.RoleAdmin), guard("c", "")},
		Checkpointer: new(checkpoint.Memory),
	})
	held := agent.Approvals(invoke(t, g, agent.Ask("go"), thread))
	if len(held) != 1 || held[0].Role != agent.RoleAdmin || held[0].Description != "the gate's" {
		t.Errorf("held %+v", held)
	}
}

func TestAnUnknownRoleFailsTheBuild(t *testing.T) {
	_, err := agent.New(agent.Config{Model: calling(), InterruptOn: agent.Gates{agent.Writes: {Role: "boss"}}})
	if err == nil || !strings.Contains(err.Error(), `unknown role "boss"`) {
		t.Errorf("got %v", err)
	}
}
