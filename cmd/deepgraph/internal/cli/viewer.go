package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// A viewer is a thread service: the command's own on --db, or that of --server.
type viewer interface {
	Summaries(ctx context.Context, status checkpoint.Status) (threads.Summaries, error)
	Find(ctx context.Context, prefix string) (string, error)
	View(ctx context.Context, id string, at uint64) (threads.View, error)
	Transcript(ctx context.Context, id string, calls []string) (threads.Conversation, error)
	History(ctx context.Context, id string, limit uint64) (threads.History, error)
}

// withServerFlag lets a command work through a server.
func (a *app) withServerFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.server, "server", "", "work through the server at `URL` instead of --db, with the token in $"+tokenVar)
	return cmd
}

func (a *app) checkServerFlag(cmd *cobra.Command) error {
	switch {
	case !cmd.Flags().Changed("server"):
		return nil
	case a.server == "":
		return errors.New("--server cannot be empty")
	case cmd.Flags().Changed("model"):
		return errors.New("--model does not go with --server: the run keeps the model that it has")
	case cmd.Flags().Changed("db"):
		return errors.New("give --server or --db, but not both: the server has its own database")
	}
	return nil
}

// view returns what get reads. The database is closed again by then, so that a pager
// does not keep a run from opening the file.
func view[T any](a *app, get func(viewer) (T, error)) (v T, err error) {
	from, _, done, err := a.openViewer()
	if err != nil {
		return v, err
	}
	defer done()
	v, err = get(from)
	return v, asRefusal(err)
}

// openViewer also returns how messages refer to it.
func (a *app) openViewer() (_ viewer, name string, done func(), _ error) {
	if a.server != "" {
		c, err := newClient(a.server)
		return c, a.server, func() {}, err
	}
	s, err := a.openStore(toRead)
	if err != nil {
		return nil, "", nil, err
	}
	return s.threads(), s.name, s.close, nil
}

// problemOf returns the error whose text a list has, if it has any.
func problemOf(text string) error {
	if text == "" {
		return nil
	}
	return errors.New(text)
}
