package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// This file has the hooks of the tools node.

// resolveConflict tells the model that a call's write collided with an earlier call's.
func (a *agent) resolveConflict(t *graph.Task, c graph.Conflict) error {
	call, _ := callOf(t)
	messages := state.Messages.Get(t)
	i := len(messages) - 1
	for i >= 0 && messages[i].CallID != call.ID {
		i--
	}
	if i < 0 {
		return fmt.Errorf("%w on channel %q", graph.ErrConflict, c.Channel)
	}
	m := messages[i]
	call.Name = a.currentName(call.Name)
	res := a.settle(call, c, tool.Result{Parts: slices.Clone(m.Parts), IsError: m.IsError})
	m.Parts = res.Parts
	m.IsError = res.IsError
	state.Messages.Add(t, m)
	return nil
}

// settle returns a result as the first middleware that settles the conflict
// leaves it, or else with a note that the later write stands.
func (a *agent) settle(call ToolCall, c graph.Conflict, res tool.Result) tool.Result {
	for _, m := range a.middleware {
		if m.Settle == nil {
			continue
		}
		settled := m.Settle(call, c, &res)
		if settled {
			return res
		}
	}
	what := fmt.Sprintf("%q", c.Channel)
	if c.Key != "" {
		what = fmt.Sprintf("%q in %q", c.Key, c.Channel)
	}
	return res.WithNote("an earlier call in the same reply also wrote " + what + ". This call's write replaced it.")
}

// abandon tells the model what became of a call that new input has dropped.
func (a *agent) abandon(ctx context.Context, t *graph.Task) error {
	call, ok := callOf(t)
	if !ok || state.Messages.Answered(t, call.ID) {
		return nil
	}
	res := tool.Errorf("This call was abandoned before it gave a result. It may have run, wholly or in part, so check before you repeat it.")
	if a.recordsStarts(call) {
		effect, err := t.Effect(ctx, call.Key())
		if err != nil {
			return err
		}
		if effect.Starts == 0 {
			res = tool.Errorf("This call was abandoned before it started. It never ran.")
		}
	}
	res, err := noteChildEffects(ctx, t, res)
	addResult(t, call.Call, res)
	return err
}

// recordsStarts reports whether a call cannot have started without the thread's knowing.
func (a *agent) recordsStarts(call ToolCall) bool {
	if _, asked := approval.Last(call.Task); asked {
		return true
	}
	t := a.tools[call.Name]
	return t != nil && (t.NotRepeatable || t.gate != nil && t.gate.When == nil)
}
