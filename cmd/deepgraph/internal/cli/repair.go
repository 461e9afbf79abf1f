package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
)

func (a *app) repairCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "repair --to FILE",
		Short: "Save what is left of a damaged database in a new file",
		Long: "Write all that can be read of a database file to a new one, and list what is lost.\n" +
			"The old file is not changed. The exit status is 1 if anything is lost.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if isURL(a.db) {
				return refusef("repair is for database files: restore PostgreSQL from a backup, or take what is readable with copy")
			}
			if err := checkNewFile(cmd, to); err != nil {
				return err
			}
			return a.repair(cmd.Context(), to)
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the `file` to make, which must not exist")
	return cmd
}

// A repairReport is what repair prints with --json.
type repairReport struct {
	File    string `json:"file"`
	Threads int    `json:"threads"`
	Items   int    `json:"items"`
	Lost    []loss `json:"lost"`
	failure
}

type loss struct {
	Thread string `json:"thread"` // It is empty if the loss is not one thread's.
	What   string `json:"what"`
}

func (a *app) repair(ctx context.Context, to string) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	saved, err := bolt.Repair(ctx, a.db, to)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return refusef("there is no database at %s: name one with --db", a.db)
	case errors.Is(err, bolt.ErrLocked):
		return fmt.Errorf("%s: %w: stop it first", a.db, errInUse)
	case err != nil:
		return err
	}

	r := repairReport{File: to, Threads: saved.Threads, Items: saved.Items, Lost: []loss{}}
	for _, l := range saved.Losses {
		if l.Thread == checkpoint.ScheduleInbox {
			l = bolt.Loss{What: "of the schedules, " + l.What}
		}
		r.Lost = append(r.Lost, loss(l))
	}
	if len(r.Lost) > 0 {
		err = fmt.Errorf("not all could be saved: read the list before you use %s", to)
	}
	r.failure = failureOf(err)
	if a.json {
		return cmp.Or(a.reply(r), err)
	}
	a.out.Printf("Saved %s and %s in %s.", count(r.Threads, "thread"), count(r.Items, "item"), display.Line(to))
	if len(r.Lost) == 0 {
		a.out.Printf("Nothing was lost.")
		return nil
	}
	rows := [][]string{{"THREAD", "LOST OR CHANGED"}}
	for _, l := range r.Lost {
		rows = append(rows, []string{cmp.Or(l.Thread, "-"), l.What})
	}
	return cmp.Or(a.table("", rows), err)
}
