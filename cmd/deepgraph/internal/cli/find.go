package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// This file works out which thread a command line means.

// find returns the id that starts with prefix, and says which it took unless that was given whole.
func (a *app) find(ctx context.Context, from viewer, place, prefix string) (string, error) {
	id, err := from.Find(ctx, prefix)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return "", errNoThread(prefix, place)
	}
	if err != nil {
		return "", asRefusal(err)
	}
	if id != prefix {
		a.log.Printf("Taking %s to mean thread %s.", display.Line(prefix), display.Line(id))
	}
	return id, nil
}

// findAll is find for several prefixes. It returns each id once, sorted.
func (a *app) findAll(ctx context.Context, s *store, prefixes []string) ([]string, error) {
	var ids []string
	for _, prefix := range prefixes {
		id, err := a.find(ctx, s.threads(), s.name, prefix)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// viewThread is view for the thread whose id starts with prefix. It also returns the id.
func viewThread[T any](ctx context.Context, a *app, prefix string, get func(from viewer, id string) (T, error)) (id string, v T, err error) {
	from, place, done, err := a.openViewer()
	if err != nil {
		return "", v, err
	}
	defer done()
	id, err = a.find(ctx, from, place, prefix)
	if err != nil {
		return "", v, err
	}
	v, err = get(from, id)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return id, v, errNoThread(id, place)
	}
	return id, v, asRefusal(err)
}

// latest is the value of a bare --continue.
const latest = "latest"

// A threadChoice is the flags with which run and chat choose their thread.
type threadChoice struct{ exact, earlier string }

func (a *app) addThreadFlags(cmd *cobra.Command, c *threadChoice) {
	flags := cmd.Flags()
	flags.StringVar(&c.exact, "thread", "", "the whole `ID` of the thread to start or continue (default: a new one)")
	flags.StringVarP(&c.earlier, "continue", "c", "", "continue the agent file's latest thread, or the one whose id starts with `PREFIX`")
	flags.Lookup("continue").NoOptDefVal = latest
	cmd.MarkFlagsMutuallyExclusive("thread", "continue")
	_ = cmd.RegisterFlagCompletionFunc("thread", a.completeThreads) // The flags exist.
	_ = cmd.RegisterFlagCompletionFunc("continue", a.completeThreads)
}

func (a *app) addModelFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.model, "model", "", "use this `provider:model` in place of the agent file's, until the run ends")
}

// chooseThread returns the id of the chosen thread. Only one that --continue names is sure to exist.
func (a *app) chooseThread(cmd *cobra.Command, c threadChoice) (string, error) {
	switch {
	case cmd.Flags().Changed("thread"):
		return c.exact, asRefusal(threads.CheckID("thread", c.exact))
	case !cmd.Flags().Changed("continue"):
		return strings.ToLower(rand.Text()[:12]), nil
	}
	s, err := a.openStore(toRead)
	if err != nil {
		return "", err
	}
	defer s.close()
	if c.earlier == latest {
		return a.latestThread(cmd.Context(), s)
	}
	return a.find(cmd.Context(), s.threads(), s.name, c.earlier)
}

// latestThread returns the thread that the agent file last worked on. It passes over
// background tasks, and the threads of a server's users.
func (a *app) latestThread(ctx context.Context, s *store) (string, error) {
	file, err := filepath.Abs(a.file)
	if err != nil {
		return "", err
	}
	var newest checkpoint.Thread
	for head, err := range s.threads().Heads(ctx, checkpoint.Query{}) {
		if err != nil && !threads.IsDamage(err) {
			return "", err
		}
		own := head.Metadata[background.ParentKey] == "" && head.Metadata[checkpoint.OwnerKey] == ""
		if own && head.Updated.After(newest.Updated) && (head.Metadata[fileKey] == file || sameFile(head.Metadata[fileKey], file)) {
			newest = head
		}
	}
	if newest.ID == "" {
		return "", refusef("%s has no thread of %s to continue: name one with --continue=PREFIX, or leave the flag out", s.name, a.file)
	}
	return newest.ID, nil
}

// findToResume returns the id that starts with prefix. Unless --model is given, it chooses
// the model that the thread's latest run was given.
func (a *app) findToResume(ctx context.Context, prefix string) (string, error) {
	s, err := a.openStore(toRead)
	if err != nil {
		return "", err
	}
	defer s.close()
	id, err := a.find(ctx, s.threads(), s.name, prefix)
	if err != nil {
		return "", err
	}
	t, err := s.thread(ctx, id)
	if err != nil {
		return "", err
	}
	snap, err := t.State(ctx, "")
	if snap != nil {
		a.model = cmp.Or(a.model, snap.Run.Labels[agentfile.ModelLabel])
	}
	return id, err
}
