package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	Checkpoint uint64                     `json:"checkpoint"`
	Messages   []model.Message            `json:"messages"`
	Values     map[string]json.RawMessage `json:"values"` // the other channels
	Tasks      []taskView                 `json:"tasks"`  // unfinished
	Approvals  []approval                 `json:"approvals"`
	Questions  []questionView             `json:"questions"` // interrupts that are not approvals
	Subagents  []subagentView             `json:"subagents"`
	Usage      usage                      `json:"usage"`

	pending []agent.Approval
	past    bool
}

type taskView struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

type questionView struct {
	ID    string          `json:"id"`
	Node  string          `json:"node"`
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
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
		Short:             "Show a thread's conversation, pending approvals and usage",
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
	} else if err != nil {
		return nil, err
	}
	if snap == nil {
		return nil, refusef("thread %q has never run, so there is nothing to show", t.Head.ID)
	}
	v := &threadView{
		threadHead: headOf(t), Checkpoint: snap.Checkpoint, Approvals: approvalsOf(snap), Usage: usageOf(snap.ThreadUsage),
		Tasks: []taskView{}, Questions: []questionView{}, Subagents: []subagentView{}, pending: agent.Approvals(snap), past: at != 0,
	}
	v.Values, err = snap.JSON()
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(v.Values, func(name string, _ json.RawMessage) bool { return agent.IsBookkeeping(name) })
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
		if _, ok := agent.ApprovalOf(in); !ok {
			v.Questions = append(v.Questions, questionView{in.ID, in.Node, in.Key, in.Value})
		}
	}
	children, err := t.Children(ctx)
	for _, c := range children {
		v.Subagents = append(v.Subagents, subagentView{c.Key, c.Name})
	}
	return v, err
}

func (a *app) printThread(v *threadView) error {
	out := a.out
	status := display.Line(string(v.Status))
	if v.past {
		status = fmt.Sprintf("at checkpoint %d", v.Checkpoint)
	}
	out.Printf("Thread %s: %s; updated %s", display.Line(v.Thread), status, localTime(v.Updated))
	a.printMessages(v.Messages)

	var rows [][]string
	var errs []error
	section := func(title string) {
		if len(rows) > 0 {
			out.Printf("\n%s", title)
			errs, rows = append(errs, a.table("  ", rows)), nil
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.Values)) {
		value := string(v.Values[name])
		if len(v.Messages) > 0 {
			value = display.Clip(value, 100) // the conversation is what matters
		}
		rows = append(rows, []string{name, value})
	}
	section("State")
	for _, s := range v.Subagents {
		rows = append(rows, []string{s.Call, s.Agent})
	}
	section("Subagents and child runs (see one with --call)")
	if len(v.Usage.Agents) > 0 {
		add := func(name string, u account) {
			rows = append(rows, []string{name, fmt.Sprint(u.Calls), fmt.Sprint(u.Input), fmt.Sprint(u.CacheRead), fmt.Sprint(u.Output)})
		}
		rows = [][]string{{"AGENT", "CALLS", "INPUT", "CACHED", "OUTPUT"}}
		for _, name := range slices.Sorted(maps.Keys(v.Usage.Agents)) {
			add(name, v.Usage.Agents[name])
		}
		add("(total)", v.Usage.account)
	}
	section("Usage")
	for _, t := range v.Tasks {
		if t.Error != "" || len(v.pending) == 0 { // else the approvals say more
			rows = append(rows, []string{t.Node, cmp.Or(t.Error, "-")})
		}
	}
	section("Unfinished tasks and their errors")
	for _, q := range v.Questions {
		rows = append(rows, []string{q.ID, q.Node, q.Key, string(q.Value)})
	}
	section("Questions")
	for _, p := range v.pending {
		out.Printf("")
		out.Request(display.Request{Approval: p})
	}

	switch file := v.Metadata[fileKey]; {
	case len(v.Tasks) == 0 || v.past:
	case file == "":
		out.Printf("\nAnother program wrote this thread. Continue it there.")
	default:
		if sameFile(file, a.file) {
			file = a.file
		}
		out.Printf("")
		a.adviseResume(out, v.Thread, file, v.pending)
	}
	return errors.Join(errs...)
}

func (a *app) printMessages(messages []model.Message) {
	for _, m := range messages {
		title := string(m.Role)
		if m.Role == model.RoleTool {
			title = "result of " + m.Name + " " + m.CallID
			if m.IsError {
				title = "error from " + m.Name + " " + m.CallID
			}
		}
		a.out.Printf("\n[%s]", display.Line(title))
		if text := m.Text(); strings.TrimSpace(text) != "" {
			a.out.Block("  │ ", text)
		}
		for _, p := range m.Parts {
			switch {
			case p.Image != nil:
				a.out.Printf("  (an image)")
			case p.Call != nil:
				a.out.Printf("  → %s %s", display.Line(p.Call.Name), display.Line(p.Call.ID))
				a.out.Block("    │ ", p.Call.Args)
			}
		}
	}
}
