package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/internal/threads"
)

func (a *app) historyCommand() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:               "history THREAD",
		Short:             "List a thread's checkpoints, newest first",
		Long:              "List a thread's checkpoints, newest first. To see the state at one, use\n\"show --checkpoint\".",
		Args:              one("THREAD"),
		ValidArgsFunction: a.completeThread,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, history, err := viewThread(cmd.Context(), a, args[0], func(from viewer, id string) (threads.History, error) {
				return from.History(cmd.Context(), id, uint64(limit))
			})
			if err != nil {
				return err
			}
			views := history.Checkpoints
			damage := problemOf(history.Problem)
			if a.json {
				return cmp.Or(a.reply(struct {
					Thread      string                   `json:"thread"`
					Checkpoints []threads.CheckpointView `json:"checkpoints"`
					failure
				}{id, views, failureOf(damage)}), damage)
			}
			rows := [][]string{{"CHECKPOINT", "PARENT", "STEP", "SOURCE", "TIME", "NEXT"}}
			for _, p := range views {
				rows = append(rows, []string{
					fmt.Sprint(p.Checkpoint), fmt.Sprint(p.Parent), fmt.Sprint(p.Step), string(p.Source), localTime(p.Time), tally(p.Next),
				})
			}
			return cmp.Or(a.table("", rows), damage)
		},
	}
	cmd.Flags().UintVar(&limit, "limit", 0, "list at most `N` checkpoints (default: all)")
	return cmd
}

// tally returns names with their repeats counted.
func tally(names []string) string {
	times := map[string]int{}
	for _, name := range names {
		times[name]++
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for i, name := range names {
		if times[name] > 1 {
			names[i] = fmt.Sprintf("%s ×%d", name, times[name])
		}
	}
	return cmp.Or(join(names), "-")
}
