package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

const maxPrompt = 16 << 20

func (a *app) runCommand() *cobra.Command {
	var (
		thread  string
		abandon bool
	)
	cmd := &cobra.Command{
		Use:   "run [--thread ID] PROMPT",
		Short: "Give the agent a prompt",
		Long: "Give the agent a prompt. A PROMPT of - is read from standard input.\n\n" +
			"An existing thread continues its conversation. One with unfinished work is\n" +
			"refused, unless --abandon is given.",
		Args:              one("PROMPT"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("thread") {
				thread = strings.ToLower(rand.Text()[:12])
			}
			if err := threads.CheckID("thread", thread); err != nil {
				return refusal{err}
			}
			prompt, err := a.readPrompt(args[0])
			if err != nil {
				return err
			}
			return a.execute(cmd.Context(), thread, toCreate, func(ctx context.Context, s *store) (start, error) {
				if !abandon {
					if err := a.refuseUnfinished(ctx, s, thread); err != nil {
						return start{}, err
					}
				}
				return start{input: agent.Ask(prompt), abandon: abandon}, nil
			})
		},
	}
	cmd.Flags().StringVar(&thread, "thread", "", "the `ID` of the thread to start or continue (default: a new one)")
	cmd.Flags().BoolVar(&abandon, "abandon", false, "drop the thread's unfinished work")
	_ = cmd.RegisterFlagCompletionFunc("thread", a.completeThreads) // The flag exists.
	return cmd
}

func (a *app) readPrompt(prompt string) (string, error) {
	if prompt == "-" {
		data, err := io.ReadAll(io.LimitReader(transform.NewReader(a.Stdin, unicode.BOMOverride(transform.Nop)), maxPrompt+1))
		if err != nil {
			return "", fmt.Errorf("reading the prompt: %w", err)
		}
		if len(data) > maxPrompt {
			return "", refusef("a prompt may be at most %d MiB", maxPrompt>>20)
		}
		prompt = strings.TrimRight(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")
	}
	switch {
	case strings.TrimSpace(prompt) == "":
		return "", refusef("the prompt is empty")
	case !utf8.ValidString(prompt):
		return "", refusef("the prompt is not UTF-8 text")
	}
	return prompt, nil
}

// refuseUnfinished keeps a prompt from dropping a thread's unfinished work.
func (a *app) refuseUnfinished(ctx context.Context, s *store, id string) error {
	t, err := s.threads().Get(ctx, id)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil || len(snap.Tasks) == 0 {
		return err
	}
	return refusef("thread %q has unfinished work (%s). Drop that with --abandon, or continue it: %s",
		id, t.Status, a.commandFor("resume", id, a.file))
}

// threadOf returns the thread that a run or resume command names, if any.
func threadOf(cmd *cobra.Command) string {
	if flag := cmd.Flags().Lookup("thread"); flag != nil {
		return flag.Value.String()
	}
	return cmd.Flags().Arg(0)
}
