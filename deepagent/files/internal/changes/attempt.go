package changes

import (
	"context"
	"encoding/json"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A plan is what a call is about to do to a shared file.
type plan struct {
	step

	// Task is the id of the call's task, if the file is in the store.
	Task string `json:"task,omitempty"`

	// The rest is for an edit. Known says that the agent knew the version From.
	// The matches are those of [textfile.Edit.Matches] in the two versions.
	Known       bool   `json:"known,omitempty"`
	Places      int    `json:"places,omitempty"`
	MatchesFrom [2]int `json:"matches_from,omitzero"`
	MatchesTo   [2]int `json:"matches_to,omitzero"`
}

// An attempt is a call's latest plan. It is stored before the file is touched,
// so that a task that is repeated after a kill can tell its own earlier work
// from other people's.
type attempt struct {
	plan
	effect *graph.Effect
}

func loadAttempt(ctx context.Context, call agent.ToolCall) (*attempt, error) {
	effect, err := call.Task.Effect(ctx, "file change "+author(call))
	if err != nil {
		return nil, err
	}
	a := &attempt{effect: effect}
	if !a.started() {
		return a, nil
	}
	return a, json.Unmarshal([]byte(effect.Detail), &a.plan)
}

// author identifies a call. A hook or a reviewer may run it with other
// arguments, which makes it another change.
func author(call agent.ToolCall) string { return Digest(call.Key(), call.Args) }

func (a *attempt) started() bool { return a.effect.Starts > 0 }

// start stores the plan.
func (a *attempt) start() error {
	detail, err := json.Marshal(a.plan)
	if err != nil {
		return err
	}
	return a.effect.Start(string(detail))
}
