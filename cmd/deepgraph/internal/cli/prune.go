package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/duration"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// A pruning is the arguments and flags of prune.
type pruning struct {
	names                        []string
	all, delete, abandon, dryRun bool
	age                          age
	keep                         int
}

func (a *app) pruneCommand() *cobra.Command {
	var p pruning
	cmd := &cobra.Command{
		Use:   "prune [THREAD...]",
		Short: "Drop old checkpoints, or delete threads",
		Long: "Drop the old checkpoints of threads, and the transcripts of their finished\n" +
			"subagents. The conversation, files and unfinished work stay.\n\n" +
			"Give the threads' whole ids, or choose finished ones with --all or --older-than.\n" +
			"With none of these, prune changes nothing and lists what --all would take.",
		ValidArgsFunction: a.completeThreads,
		RunE: func(cmd *cobra.Command, args []string) error {
			p.names = args
			return a.prune(cmd.Context(), p)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&p.all, "all", false, "take every finished thread")
	flags.Var(&p.age, "older-than", "take the finished threads not updated for this long, such as 30d or 12h")
	flags.IntVar(&p.keep, "keep", 1, "keep the `N` newest checkpoints of each")
	flags.BoolVar(&p.delete, "delete", false, "delete the threads wholly")
	flags.BoolVar(&p.abandon, "abandon", false, "let --delete take a named thread that has unfinished work")
	flags.BoolVar(&p.dryRun, "dry-run", false, "list the threads, and change nothing")
	cmd.MarkFlagsMutuallyExclusive("keep", "delete")
	return cmd
}

func (a *app) prune(ctx context.Context, p pruning) error {
	sweep := p.all || p.age > 0
	unchosen := !sweep && len(p.names) == 0
	switch {
	case p.keep < 1:
		return refusef("--keep must be at least 1: to keep nothing, use --delete")
	case sweep && len(p.names) > 0:
		return refusef("name threads, or use --all or --older-than, but not both")
	case p.abandon && (!p.delete || len(p.names) == 0):
		return refusef("--abandon goes with --delete and named threads")
	case p.delete && unchosen:
		return refusef("--delete needs the threads to be named, or --all or --older-than")
	}
	how := toWrite
	p.dryRun = p.dryRun || unchosen
	if p.dryRun {
		how = toRead
	}
	s, err := a.openStore(how)
	if err != nil {
		return err
	}
	defer s.close()
	if !p.dryRun {
		if err := refusePrefixes(ctx, s, p.names); err != nil {
			return err
		}
	}
	p.names, err = a.findAll(ctx, s, p.names)
	if err != nil {
		return err
	}
	ids, err := p.choose(ctx, s)
	if err != nil {
		return err
	}
	if !p.dryRun && len(ids) > 0 {
		ids, err = p.apply(ctx, s, ids)
		if err == nil && len(ids) > 0 {
			err = s.compact()
		}
	}

	if a.json {
		return cmp.Or(a.reply(struct {
			Threads []string `json:"threads"`
			Deleted bool     `json:"deleted"`
			DryRun  bool     `json:"dry_run"`
			failure
		}{list(ids), p.delete, p.dryRun, failureOf(err)}), err)
	}
	a.out.Printf("%s %s.", p.verb(), count(len(ids), "thread"))
	for _, id := range ids {
		a.out.Printf("  %s", display.Line(id))
	}
	if unchosen {
		a.log.Printf("Nothing was changed. Name the threads to prune, or use --all or --older-than.")
	}
	return err
}

// refusePrefixes accepts only whole ids. The id of a thread that is gone may start another's,
// which a repeated command would then take.
func refusePrefixes(ctx context.Context, s *store, names []string) error {
	for _, name := range names {
		id, err := s.threads().Find(ctx, name)
		if err == nil && id != name {
			return refusef("%w, and prune takes only whole ids: did you mean %q?", errNoThread(name, s.name), id)
		}
	}
	return nil // Finding the threads reports any other problem.
}

func (p pruning) verb() string {
	switch {
	case p.dryRun && p.delete:
		return "Would delete"
	case p.dryRun:
		return "Would prune"
	case p.delete:
		return "Deleted"
	}
	return "Pruned"
}

// choose returns the threads to take. It checks all that are named, so that a refusal changes nothing.
func (p pruning) choose(ctx context.Context, s *store) (ids []string, err error) {
	for _, id := range p.names {
		t, err := s.thread(ctx, id)
		if err != nil {
			return nil, err
		}
		if p.delete && !p.abandon && t.Status != checkpoint.Done {
			return nil, refusef("thread %q has unfinished work (%s): to delete it even so, add --abandon", id, t.Status)
		}
		if !p.delete || p.abandon {
			continue
		}
		err = withAdvice(s.ties().CheckUnneeded(ctx, id))
		if errors.Is(err, errUnfinished) {
			return nil, refusal{err}
		}
		if err != nil {
			return nil, err
		}
	}
	if len(p.names) > 0 {
		return p.names, nil
	}
	for t, err := range s.threads().List(ctx, threads.Query{Statuses: []checkpoint.Status{checkpoint.Done}}) {
		if err != nil {
			return nil, err
		}
		if p.oldEnough(t.Head) {
			ids = append(ids, t.Head.ID)
		}
	}
	if !p.delete {
		return ids, nil
	}
	return p.withoutSpared(ctx, s, ids)
}

// apply returns those of ids that it has done. It passes over a thread that has
// come into use, unless that was named.
func (p pruning) apply(ctx context.Context, s *store, ids []string) (done []string, err error) {
	for _, id := range ids {
		if p.delete {
			err = p.remove(ctx, s, id)
		} else {
			err = s.Prune(ctx, id, p.keep)
		}
		busy := errors.Is(err, checkpoint.ErrClaimed) || errors.Is(err, errUnfinished)
		switch {
		case err == nil:
			done = append(done, id)
		case !busy || len(p.names) > 0:
			return done, err
		}
	}
	return done, nil
}

func (p pruning) oldEnough(t checkpoint.Thread) bool {
	return p.age == 0 || time.Since(t.Updated) > time.Duration(p.age)
}

// An age is a flag for a positive duration, which may be given in days.
type age time.Duration

func (*age) Type() string { return "age" }

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (a *age) Set(text string) error {
	d, ok := duration.Parse(text)
	if !ok {
		return errors.New("use a positive age such as 30d or 12h")
	}
	*a = age(d)
	return nil
}
