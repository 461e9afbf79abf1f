package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

func (a *app) runCommand() *cobra.Command {
	var (
		choice  threadChoice
		abandon bool
	)
	cmd := &cobra.Command{
		Use:   "run [--thread ID | --continue] PROMPT [-]",
		Short: "Give the agent a prompt",
		Long: "Give the agent a prompt. Piped input is added to it. A - in place of the PROMPT,\n" +
			"or after it, reads standard input however long that takes.\n\n" +
			"An existing thread continues its conversation. One with unfinished work is\n" +
			"refused, unless --abandon is given.",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New(`run needs a PROMPT, or "-" to read it from standard input`)
			}
			if len(args) == 2 && args[1] == "-" {
				return nil
			}
			return one("PROMPT")(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			// The prompt comes first, since what is piped may be another command's on the same database.
			prompt, err := a.readPrompt(args)
			if err != nil {
				return err
			}
			thread, err := a.chooseThread(cmd, choice)
			if err != nil {
				return err
			}
			return a.execute(cmd.Context(), thread, toCreate, func(ctx context.Context, s *store) (start, error) {
				return a.planRun(ctx, s, thread, prompt, abandon)
			})
		},
	}
	a.addThreadFlags(cmd, &choice)
	a.addModelFlag(cmd)
	cmd.Flags().BoolVar(&abandon, "abandon", false, "drop the thread's unfinished work")
	return cmd
}

// askFor returns the start of a run with a prompt, which may be its thread's first.
func askFor(prompt string, first bool) start {
	next := start{input: agent.Ask(prompt)}
	if first {
		next.headline = threads.Headline(prompt)
	}
	return next
}

// planRun keeps a prompt from dropping a thread's unfinished work unasked.
func (a *app) planRun(ctx context.Context, s *store, id, prompt string, abandon bool) (start, error) {
	t, err := s.threads().Get(ctx, id)
	isNew := errors.Is(err, checkpoint.ErrNotFound)
	next := askFor(prompt, isNew)
	next.abandon = abandon
	if isNew || abandon {
		return next, nil
	}
	if err != nil {
		return start{}, err
	}
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil || len(snap.Tasks) == 0 {
		return next, err
	}
	return start{}, refusef("thread %q has unfinished work (%s). Drop that with --abandon, or continue it: %s",
		id, t.Status, a.commandFor("resume", id, a.file))
}

// threadOf returns the thread that a run or resume command names, if any.
func threadOf(cmd *cobra.Command) string {
	if flag := cmd.Flags().Lookup("thread"); flag != nil {
		return flag.Value.String()
	}
	return cmd.Flags().Arg(0)
}
