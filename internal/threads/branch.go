package threads

import (
	"context"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
)

// A branch is the checkpoints that lead to one. Decisions belong to the thread and not to a
// branch, so after a fork a call may have some that led elsewhere. Their times tell them apart.
type branch struct {
	thread *Thread
	tip    *graph.Snapshot

	read    bool
	since   time.Time // since is how far back detours goes.
	detours []period
}

// A period is a time in which the run was on other branches.
type period struct{ from, to time.Time }

// keep returns those of a call's decisions, oldest first, that were asked on the branch. A
// call in doubt also keeps those that started it elsewhere, since starts count on every branch.
func (b *branch) keep(ctx context.Context, decisions []Decision) ([]Decision, error) {
	if decisions[0].Asked.IsZero() {
		return decisions, nil // Format 1 stored no times.
	}
	if err := b.readBackTo(ctx, decisions[0].Asked); err != nil {
		return nil, err
	}
	var kept []Decision
	inDoubt := false
	for _, d := range slices.Backward(decisions) {
		elsewhere := slices.ContainsFunc(b.detours, func(p period) bool { return !d.Asked.Before(p.from) && d.Asked.Before(p.to) })
		if !elsewhere || inDoubt && d.Ran != nil {
			kept = append(kept, d)
			inDoubt = inDoubt || d.inDoubt
		}
	}
	slices.Reverse(kept)
	return kept, nil
}

// readBackTo finds the detours since a time. It reads no state.
func (b *branch) readBackTo(ctx context.Context, since time.Time) error {
	if b.read && !since.Before(b.since) {
		return nil
	}
	*b = branch{thread: b.thread, tip: b.tip, read: true, since: since}
	var child *graph.Snapshot
	skipped := false
	for snap, err := range b.thread.History(ctx, b.tip.Namespace, b.tip.Checkpoint) {
		if IsDamage(err) {
			continue
		}
		if err != nil {
			return err
		}
		if child != nil && snap.Checkpoint != child.Parent {
			skipped = true
			continue
		}
		if child != nil && (skipped || child.Source == graph.SourceFork) {
			b.detours = append(b.detours, period{snap.Time, child.Time})
		}
		if snap.Time.Before(since) {
			break
		}
		child, skipped = snap, false
	}
	return nil
}
