package cli

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A threadView is what show prints.
type threadView struct {
	threadHead
	timing
	Checkpoint uint64                     `json:"checkpoint"`
	Messages   []model.Message            `json:"messages"`
	Values     map[string]json.RawMessage `json:"values"` // Values has the other channels.
	Tasks      []taskView                 `json:"tasks"`  // Tasks has the unfinished tasks.
	Approvals  []approval                 `json:"approvals"`
	Questions  []questionView             `json:"questions"` // These are the interrupts that are not approvals.
	Subagents  []subagentView             `json:"subagents"`
	Decisions  []threads.Decision         `json:"decisions"` // These are the decisions of the whole thread.
	Principal  string                     `json:"principal"` // Principal is who started the latest run.
	Usage      threads.Usage              `json:"usage"`
	RunUsage   threads.Usage              `json:"run_usage"`

	pending []agent.Approval
	past    bool
}

type taskView struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

type questionView struct {
	ID       string          `json:"id"`
	Node     string          `json:"node"`
	Key      string          `json:"key"`
	Value    json.RawMessage `json:"value"`
	Deadline time.Time       `json:"deadline,omitzero"`
}

type subagentView struct {
	Call  string `json:"call"`
	Agent string `json:"agent"`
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
			s, err := a.openStore(toRead)
			if err != nil {
				return err
			}
			defer s.close()
			t, err := s.thread(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if len(calls) > 0 {
				return a.showCall(cmd.Context(), s, t.Head.ID, calls)
			}
			v, err := viewOf(cmd.Context(), t, at)
			// A pager must not keep a run from opening the file.
			s.close()
			switch {
			case err != nil:
				return err
			case a.json:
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

func (a *app) showCall(ctx context.Context, s *store, thread string, calls []string) error {
	messages, err := agent.Transcript(ctx, s.Saver, thread, calls...)
	s.close()
	switch {
	case errors.Is(err, checkpoint.ErrNotFound):
		return refusef("%w; it may have been pruned. To list those there are: %s", err, a.commandFor("show", thread, ""))
	case err != nil:
		return err
	case a.json:
		return a.reply(struct {
			Thread   string          `json:"thread"`
			Call     string          `json:"call"`
			Messages []model.Message `json:"messages"`
		}{thread, calls[len(calls)-1], list(messages)})
	}
	a.out.Printf("Thread %s, call %s", display.Line(thread), display.Line(calls[len(calls)-1]))
	a.printMessages(messages)
	return nil
}

func viewOf(ctx context.Context, t *threads.Thread, at uint64) (*threadView, error) {
	snap, err := t.StateAt(ctx, "", at)
	if at != 0 && errors.Is(err, checkpoint.ErrNotFound) {
		return nil, refusef("thread %q has no checkpoint %d", t.Head.ID, at)
	}
	if err != nil {
		return nil, err
	}
	if snap == nil {
		return nil, refusef("thread %q has never run, so there is nothing to show", t.Head.ID)
	}
	v := &threadView{
		threadHead: headOf(t), timing: timingOf(snap), Checkpoint: snap.Checkpoint, Approvals: approvalsOf(snap),
		Principal: snap.Run.Principal, Usage: threads.ThreadUsage(snap), RunUsage: threads.RunUsage(snap),
		Tasks: []taskView{}, Questions: []questionView{}, Subagents: []subagentView{}, pending: answerable(snap), past: at != 0,
	}
	v.Values, err = snap.JSON()
	if err != nil {
		return nil, err
	}
	// Another program may keep something else under that name.
	v.Messages = list(state.Messages.Get(snap))
	if snap.Err() == nil {
		delete(v.Values, "messages")
	}
	for _, task := range snap.Tasks {
		if !task.Done {
			v.Tasks = append(v.Tasks, taskView{task.Node, task.Error})
		}
	}
	for _, in := range snap.Interrupts {
		if _, ok := agent.ApprovalOf(in); !ok && !threads.Overdue(in.Deadline) {
			v.Questions = append(v.Questions, questionView{in.ID, in.Node, in.Key, in.Value, in.Deadline.UTC()})
		}
	}
	newest := snap
	if at != 0 {
		newest, err = t.State(ctx, "")
		if err != nil {
			return nil, err
		}
	}
	v.Decisions, err = t.Decisions(ctx, newest)
	if err != nil {
		return nil, err
	}
	children, err := t.Children(ctx)
	for _, c := range children {
		v.Subagents = append(v.Subagents, subagentView{c.Key, c.Name})
	}
	return v, err
}
