package queue

import (
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A role says what a run does on a paused thread. The values are stored. A run
// of format 1 has none until it meets a pause.
type role string

const (
	roleInput   role = "input"   // It waits for the paused work to end.
	roleAbandon role = "abandon" // It drops the paused work.
	roleResume  role = "resume"  // It continues the paused work.
	roleFork    role = "fork"    // It leaves the paused work on another branch.
)

// A pause tells one pause of a thread from the next.
type pause struct {
	Checkpoint uint64   `json:"checkpoint"`
	Interrupts []string `json:"interrupts,omitempty"`
}

// currentPause returns the pause that a thread is in, or nil. A sleep does not count.
func (q *Queue) currentPause(ctx context.Context, thread string) (*pause, error) {
	head, err := q.saver.Thread(ctx, thread)
	if err != nil || head.Status != checkpoint.Paused {
		return nil, ignore(err, checkpoint.ErrNotFound)
	}
	snap, err := q.archive().State(ctx, graph.Options{Thread: thread})
	if err != nil || snap.Status != checkpoint.Paused || sleepOf(snap) != nil {
		return nil, ignore(err, checkpoint.ErrNotFound)
	}
	p := &pause{Checkpoint: snap.Checkpoint}
	for _, in := range snap.Interrupts {
		p.Interrupts = append(p.Interrupts, in.ID)
	}
	slices.Sort(p.Interrupts)
	return p, nil
}

// covers reports whether a later look at the thread shows nothing that p did
// not: no new question, or else the same breakpoint.
func (p *pause) covers(later *pause) bool {
	if len(later.Interrupts) == 0 {
		return later.Checkpoint == p.Checkpoint
	}
	for _, id := range later.Interrupts {
		_, known := slices.BinarySearch(p.Interrupts, id)
		if !known {
			return false
		}
	}
	return true
}

// uncertain reports whether the line's next turn depends on more than its
// entries say, so that reviewPause must come first.
func (l *line) uncertain() bool {
	if l.head.Status != checkpoint.Paused || l.current() != nil {
		return false
	}
	return slices.ContainsFunc(l.unfinished(), func(e *entry) bool { return e.Role == "" || e.Abandons != nil })
}

// reviewPause settles what each run may do about the pause of a thread whose
// claim the caller holds. It withdraws permissions to abandon some earlier
// pause, and gives runs of format 1 their roles.
func (q *Queue) reviewPause(ctx context.Context, thread string, claim checkpoint.Claim) error {
	current, err := q.currentPause(ctx, thread)
	if err != nil && !damaged(err) {
		return err
	}
	roles := map[string]role{}
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: thread, Stage: checkpoint.Open}) {
		var c *call
		if err == nil && e.Role == "" {
			c, err = q.readCall(ctx, e)
		}
		if err != nil && !damaged(err) {
			return err
		}
		if c != nil {
			roles[e.stored.ID] = c.role()
		}
	}
	// Whatever is damaged is left as it was, so that its run starts and fails by name.
	return q.amend(ctx, thread, claim, func(l *line) error {
		for _, e := range l.unfinished() {
			if r, found := roles[e.stored.ID]; found {
				e.setRole(r)
			}
			if e.Abandons != nil && current != nil && !e.Abandons.covers(current) {
				e.keepPause()
			}
		}
		return nil
	})
}
