package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// Delete removes a thread, if there is one. It fails with
// [checkpoint.ErrClaimed] while a run is working on it.
func (a Archive) Delete(ctx context.Context, threadID string) error {
	return a.rewrite(ctx, threadID, nil, func(*record.Thread) (checkpoint.Batch, error) {
		return checkpoint.Batch{Delete: true}, nil
	})
}

// Prune drops a thread's history, all but its keep newest checkpoints, and the
// child runs that have finished. Those that stay load as before, and
// unfinished work at any depth still resumes, so a checkpoint that a child of
// it started from stays too. If no checkpoint that stays has a step to run, the
// thread's effects are forgotten. Like Delete, Prune takes the claim.
func (a Archive) Prune(ctx context.Context, threadID string, keep int) error {
	if keep < 1 {
		return fmt.Errorf("prune must keep at least 1 checkpoint, not %d: to keep none, delete the thread", keep)
	}
	return a.rewrite(ctx, threadID, nil, func(thread *record.Thread) (checkpoint.Batch, error) {
		return prune(ctx, thread, keep)
	})
}

// Rollback removes what was saved since the thread's head was to, at any
// depth, and restores that status. Usage stays counted and effects stay
// started, since neither can be taken back. If claim is nil it takes one.
func (a Archive) Rollback(ctx context.Context, to checkpoint.Thread, claim checkpoint.Claim) error {
	return a.rewrite(ctx, to.ID, claim, func(*record.Thread) (checkpoint.Batch, error) {
		logs, err := a.Saver.Logs(ctx, to.ID)
		b := checkpoint.Batch{Status: cmp.Or(to.Status, checkpoint.Done), Truncate: map[string]uint64{}}
		for _, name := range logs {
			if holdsCheckpoints(name) {
				b.Truncate[name] = to.Seq + 1
			}
		}
		return b, err
	})
}

// holdsCheckpoints tells the log of a graph from that of an effect, and from
// those that other packages keep in the thread.
func holdsCheckpoints(log string) bool {
	return log == record.RootLog || len(log) == 32 && strings.Trim(log, "0123456789abcdef") == ""
}

func (a Archive) rewrite(ctx context.Context, threadID string, claim checkpoint.Claim, plan func(*record.Thread) (checkpoint.Batch, error)) error {
	thread, err := a.thread(threadID)
	if err != nil {
		return err
	}
	s := session{}
	if err := s.hold(ctx, a.Saver, threadID, claim); err != nil {
		return err
	}
	defer s.release(ctx)
	batch, err := plan(thread)
	if err == nil {
		err = s.claim.Write(ctx, batch)
	}
	return inThread(threadID, err)
}

func prune(ctx context.Context, thread *record.Thread, keep int) (b checkpoint.Batch, err error) {
	head, err := thread.Saver.Thread(ctx, thread.ID)
	if err != nil {
		return b, err
	}
	log := thread.Open(ctx, record.RootLog, 0)
	defer log.Close()
	newest, err := log.Next()
	if newest == nil {
		return b, err
	}
	children, bases, err := liveChildren(ctx, thread, newest)
	if err != nil {
		return b, err
	}
	kept := []*record.Point{newest}
	for n := 1; n < keep || len(bases) > 0 && kept[len(kept)-1].Seq > slices.Min(bases); n++ {
		at, err := log.Next()
		if err != nil {
			return b, err
		}
		if at == nil {
			break
		}
		if n < keep || slices.Contains(bases, at.Seq) {
			kept = append(kept, at)
		}
	}

	b = checkpoint.Batch{Time: head.Updated, Truncate: map[string]uint64{record.RootLog: 0}}
	if b.Append, err = log.Keep(ctx, record.RootLog, kept); err != nil {
		return b, err
	}
	logs, err := thread.Saver.Logs(ctx, thread.ID)
	// An effect matters for as long as some kept task could enter it again.
	enterable := slices.ContainsFunc(kept, func(at *record.Point) bool { return len(at.Tasks) > 0 })
	for _, name := range logs {
		if holdsCheckpoints(name) && !children[name] || strings.HasPrefix(name, effectLogPrefix) && !enterable {
			b.Truncate[name] = 0
		}
	}
	return b, err
}

// liveChildren returns the logs that the thread's unfinished tasks will come
// back to, and the outermost run's commits that those inherit from.
func liveChildren(ctx context.Context, thread *record.Thread, newest *record.Point) (logs map[string]bool, bases []uint64, err error) {
	sites, err := unfinished(ctx, thread, "", record.RootLog, newest)
	if err != nil {
		return nil, nil, err
	}
	logs = map[string]bool{}
	for _, s := range sites {
		for _, c := range s.Children() {
			if logs[c.ID] = true; s.log != record.RootLog {
				continue
			}
			saved, err := thread.Load(ctx, c.ID, 0)
			if err != nil {
				return nil, nil, err
			}
			if saved != nil && saved.State.Base != nil {
				bases = append(bases, saved.State.Base.At)
			}
		}
	}
	return logs, bases, nil
}
