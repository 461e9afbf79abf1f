package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

var statuses = []string{
	string(checkpoint.Running), string(checkpoint.Paused), string(checkpoint.Stopped), string(checkpoint.Failed), string(checkpoint.Done),
}

func (a *app) threadsCommand() *cobra.Command {
	var status string
	cmd := &cobra.Command{
		Use:               "threads",
		Short:             "List the threads, newest first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if status != "" && !slices.Contains(statuses, status) {
				return refusef("unknown status %q: use one of %s", status, join(statuses))
			}
			found, err := view(a, func(from viewer) (threads.Summaries, error) {
				return from.Summaries(cmd.Context(), checkpoint.Status(status))
			})
			if err != nil {
				return err
			}
			listed := []threadRow{}
			for _, t := range found.Threads {
				listed = append(listed, threadRow{t.Heading, t.Timing, t.Prompt, describePause(t.Pause)})
			}
			damage := problemOf(found.Problem)
			if a.json {
				return cmp.Or(a.reply(struct {
					Threads []threadRow `json:"threads"`
					failure
				}{listed, failureOf(damage)}), damage)
			}
			rows := [][]string{{"THREAD", "STATUS", "CREATED", "UPDATED", "WAITS FOR", "FIRST PROMPT"}}
			for _, h := range listed {
				name := h.Thread
				parent := h.Metadata[background.ParentKey]
				if parent != "" {
					name += " (task of " + parent + ")"
				}
				rows = append(rows, []string{name, string(h.Status), localTime(h.Created), localTime(h.Updated), cmp.Or(h.pause, "-"), cmp.Or(display.Clip(display.Line(h.Prompt), 60), "-")})
			}
			return cmp.Or(a.table("", rows), damage)
		},
	}
	cmd.Flags().StringVar(&status, "status", "", "list only threads of this `status`: "+join(statuses))
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(statuses, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return cmd
}

// A failure goes in the JSON of a command that did part of its work.
type failure struct {
	Error string `json:"error,omitempty"`
}

func failureOf(err error) failure {
	if err == nil {
		return failure{}
	}
	return failure{err.Error()}
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// table prints rows of any text in columns.
func (a *app) table(indent string, rows [][]string) error {
	w := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = display.Line(cell)
		}
		fmt.Fprintln(w, indent+strings.Join(cells, "\t"))
	}
	return w.Flush()
}
