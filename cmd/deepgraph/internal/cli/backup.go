package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

func (a *app) backupCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "backup --to FILE",
		Short: "Copy the database, as it is at one moment, to a new file",
		Long: "Copy a database file, as it is at one moment, to a new file. With --server, runs go\n" +
			"on meanwhile. The copy appears only once all its checksums have been verified.\n\n" +
			"To restore it, stop the server and start it again with the copy as --db.",
		Example:           "  deepgraph backup --server http://" + defaultAddr + " --to monday.db",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkNewFile(cmd, to); err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			if err := a.backup(ctx, to); err != nil {
				return err
			}
			info, err := os.Stat(to)
			if err != nil {
				return err
			}
			if a.json {
				return a.reply(backupReport{to, info.Size()})
			}
			a.out.Printf("Backed up %s to %s.", count(info.Size(), "byte"), display.Line(to))
			return nil
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the `file` to make, which must not exist")
	return cmd
}

// A backupReport is what backup prints with --json.
type backupReport struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
}

// checkNewFile refuses a --to that cannot be made.
func checkNewFile(cmd *cobra.Command, to string) error {
	if to == "" || isURL(to) {
		return refusef("%s needs --to, with the name of a new file", cmd.Name())
	}
	if _, err := os.Lstat(to); err == nil {
		return refusef("%s exists, and is never replaced: remove it, or choose another name", to)
	}
	if _, err := os.Stat(filepath.Dir(to)); errors.Is(err, fs.ErrNotExist) {
		return refusef("%s cannot be made: there is no directory %s", to, filepath.Dir(to))
	}
	return nil
}

func (a *app) backup(ctx context.Context, to string) error {
	if a.server != "" {
		return a.backupServer(ctx, to)
	}
	if isURL(a.db) {
		return refusal{threads.ErrNoBackup}
	}
	s, err := a.openStore(toRead)
	if err != nil {
		return err
	}
	defer s.close()
	return s.Saver.(*bolt.DB).Backup(ctx, to)
}

func (a *app) backupServer(ctx context.Context, to string) error {
	c, err := newClient(a.server)
	if err != nil {
		return err
	}
	backup, err := c.send(ctx, "GET /backup", nil, nil)
	if err != nil {
		return asRefusal(err)
	}
	defer func() { _ = backup.Close() }() // Nothing was written.
	return bolt.SaveBackup(ctx, to, backup)
}
