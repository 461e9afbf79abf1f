package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
)

// completionCommand replaces cobra's own, which succeeds for an unknown shell.
func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "completion bash|zsh|fish|powershell",
		Short:     "Print a shell's completion script",
		Example:   "  source <(deepgraph completion bash)",
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(one("shell"), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			root, out := cmd.Root(), cmd.OutOrStdout()
			switch args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			}
			return root.GenPowerShellCompletionWithDesc(out)
		},
	}
}

// completeThread completes a command's only argument.
func (a *app) completeThread(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeThreads(cmd, args, prefix)
}

func (a *app) completeThreads(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	s, err := a.openStore(toRead)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer s.close()
	// Completion scripts expand what they are given, so offer only plain words.
	ids := slices.DeleteFunc(s.threadsLike(cmd.Context(), prefix), func(id string) bool { return display.Command(id) != id })
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// completeIDs completes the value of the flag for a kind of decision.
func (a *app) completeIDs(kind agent.Decision) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (ids []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		s, err := a.openStore(toRead)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer s.close()
		snap, _ := s.State(cmd.Context(), graph.Options{Thread: args[0]}) // Nothing waits in a nil snapshot.
		for _, c := range candidatesFor(kind, snap) {
			if strings.HasPrefix(c.id, prefix) {
				ids = append(ids, cobra.CompletionWithDesc(c.id, display.Line(c.about)))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
