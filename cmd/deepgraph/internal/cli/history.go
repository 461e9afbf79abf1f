package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/graph"
)

// A checkpointView is one row of history.
type checkpointView struct {
	Checkpoint uint64       `json:"checkpoint"`
	Parent     uint64       `json:"parent"`
	Step       int          `json:"step"`
	Source     graph.Source `json:"source"`
	Time       time.Time    `json:"time"`
	Next       []string     `json:"next"`
}

func (a *app) historyCommand() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:               "history THREAD",
		Short:             "List a thread's checkpoints, newest first",
		Long:              "List a thread's checkpoints, newest first. To see the state at one, use\n\"show --checkpoint\".",
		Args:              one("THREAD"),
		ValidArgsFunction: a.completeThread,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.openStore(toRead)
			if err != nil {
				return err
			}
			defer s.close()
			thread, err := s.thread(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			views := []checkpointView{}
			var damage error
			for snap, err := range thread.History(cmd.Context(), "", 0) {
				if err != nil {
					damage = errors.Join(damage, err)
					continue
				}
				p := checkpointView{snap.Checkpoint, snap.Parent, snap.Step, snap.Source, snap.Time, []string{}}
				for _, t := range snap.Tasks {
					p.Next = append(p.Next, t.Node)
				}
				views = append(views, p)
				if uint(len(views)) == limit {
					break
				}
			}
			s.close()
			if a.json {
				return cmp.Or(a.reply(struct {
					Thread      string           `json:"thread"`
					Checkpoints []checkpointView `json:"checkpoints"`
					failure
				}{args[0], views, failureOf(damage)}), damage)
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
