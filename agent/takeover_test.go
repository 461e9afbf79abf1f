package agent_test

import (
	"context"
	"errors"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// The thread is taken over after the run's last write, so that only the check
// before the call can stop it.
func TestNoToolStartsAfterATakeover(t *testing.T) {
	for name, needsApproval := range map[string]bool{"ordinary": false, "approved": true} {
		t.Run(name, func(t *testing.T) {
			var r recorder
			config, _ := gated(&r)
			in := agent.Ask("go")
			if needsApproval {
				in = graph.Resume(onlyApproval(t, invoke(t, build(t, config), in, thread)).Approve())
			} else {
				config.InterruptOn = nil
			}
			config.Middleware = []agent.Middleware{{Guard: func(ctx context.Context, _ agent.ToolCall) (*agent.Review, error) {
				_, err := config.Checkpointer.Claim(ctx, thread.Thread, checkpoint.Token{Generation: 1})
				return nil, err
			}}}
			if _, err := build(t, config).Invoke(t.Context(), in, thread); !errors.Is(err, checkpoint.ErrFenced) {
				t.Errorf("got error %v, want %v", err, checkpoint.ErrFenced)
			}
			if len(r.orders) != 0 {
				t.Errorf("the displaced run made the calls %v", r.orders)
			}
		})
	}
}
