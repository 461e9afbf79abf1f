package cli

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// A threadView is what show prints.
type threadView struct {
	threads.Heading
	threads.Timing
	threads.Conversation
	Checkpoint uint64                     `json:"checkpoint"`
	Values     map[string]json.RawMessage `json:"values"` // Values has the other channels.
	Tasks      []threads.TaskView         `json:"tasks"`  // Tasks has the unfinished tasks.
	Approvals  []approval                 `json:"approvals"`
	Questions  []questionView             `json:"questions"` // These are the interrupts that are not approvals.
	Subagents  []threads.SubagentView     `json:"subagents"`
	Decisions  []threads.Decision         `json:"decisions"` // These are the decisions of the whole thread.
	Principal  string                     `json:"principal"` // Principal is who the latest run acts for.
	Usage      threads.Usage              `json:"usage"`
	RunUsage   threads.Usage              `json:"run_usage"`

	pause threads.Pause
	past  bool
}

type questionView struct {
	ID       string          `json:"id"`
	Node     string          `json:"node"`
	Key      string          `json:"key"`
	Value    json.RawMessage `json:"value"`
	Deadline time.Time       `json:"deadline,omitzero"`
}

func (a *app) showCommand() *cobra.Command {
	var (
		calls []string
		at    uint64
	)
	cmd := &cobra.Command{
		Use:               "show THREAD",
		Short:             "Show a thread's conversation, approvals, decisions and usage",
		Args:              one("THREAD"),
		ValidArgsFunction: a.completeThread,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if len(calls) > 0 {
				return a.showCall(ctx, args[0], calls)
			}
			_, found, err := viewThread(ctx, a, args[0], func(from viewer, id string) (threads.View, error) { return from.View(ctx, id, at) })
			if err != nil {
				return err
			}
			v := newThreadView(found, at != 0)
			if a.json {
				return a.reply(v)
			}
			return a.printThread(v)
		},
	}
	cmd.Flags().StringArrayVar(&calls, "call", nil, "show the subagent that the call `ID` ran; repeat it to go deeper")
	cmd.Flags().Uint64Var(&at, "checkpoint", 0, "show the state at checkpoint `N` of the history")
	cmd.MarkFlagsMutuallyExclusive("call", "checkpoint")
	return cmd
}

func (a *app) showCall(ctx context.Context, prefix string, calls []string) error {
	thread, found, err := viewThread(ctx, a, prefix, func(from viewer, id string) (threads.Conversation, error) {
		return from.Transcript(ctx, id, calls)
	})
	switch {
	case errors.Is(err, threads.ErrInvalid):
		return refusef("%w. To list those there are: %s", err, a.commandFor("show", thread, ""))
	case err != nil:
		return err
	case a.json:
		return a.reply(struct {
			Thread string `json:"thread"`
			Call   string `json:"call"`
			threads.Conversation
		}{thread, calls[len(calls)-1], found})
	}
	a.out.Printf("Thread %s, call %s", display.Line(thread), display.Line(calls[len(calls)-1]))
	a.out.Conversation(found)
	return nil
}

func newThreadView(found threads.View, past bool) *threadView {
	for _, d := range found.Decisions {
		if d.Stage == threads.StageQueued { // It takes no other answer.
			found.Interrupts = slices.DeleteFunc(found.Interrupts, func(in graph.Interrupt) bool { return in.ID == d.ID })
		}
	}
	snap := found.Snapshot()
	return &threadView{
		Heading: found.Heading, Timing: found.Timing, Checkpoint: found.Checkpoint, Conversation: found.Conversation, Values: found.Values,
		Tasks: found.Tasks, Approvals: approvalsOf(snap), Questions: questionsOf(snap), Subagents: found.Subagents, Decisions: found.Decisions,
		Principal: found.Principal, Usage: found.Usage, RunUsage: found.RunUsage, pause: found.Pause, past: past,
	}
}

// questionsOf returns the interrupts that are not approvals, and have not expired.
func questionsOf(snap *graph.Snapshot) []questionView {
	all := []questionView{}
	for _, in := range snap.Interrupts {
		if _, ok := agent.ApprovalOf(in); !ok && !threads.Overdue(in.Deadline) {
			all = append(all, questionView{in.ID, in.Node, in.Key, in.Value, in.Deadline.UTC()})
		}
	}
	return all
}
