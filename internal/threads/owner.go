package threads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file decides which threads a principal sees: all for an admin, their own for a
// user, and for a reviewer also those that have asked for an approval. A thread that
// someone does not see is missing to them. What they may do to one is in permit.go.

// head returns that of a thread which the principal sees, or [checkpoint.ErrNotFound].
func (s *Service) head(ctx context.Context, id string) (checkpoint.Thread, error) {
	head, err := s.archive.Saver.Thread(ctx, id)
	if errors.Is(err, checkpoint.ErrNotFound) || hidesDamage(ctx, err) {
		return checkpoint.Thread{}, notFound(id)
	}
	if err != nil {
		return checkpoint.Thread{}, err
	}
	seen, err := s.sees(ctx, head)
	if err == nil && !seen {
		return checkpoint.Thread{}, notFound(id)
	}
	return head, err
}

// hidesDamage reports whether an error is about something whose owner cannot be read,
// and so must be kept from the principal.
func hidesDamage(ctx context.Context, err error) bool {
	return IsDamage(err) && !PrincipalOf(ctx).isAdmin()
}

func (s *Service) sees(ctx context.Context, head checkpoint.Thread) (bool, error) {
	p := PrincipalOf(ctx)
	if p.controls(head.Metadata) {
		return true, nil
	}
	if !p.Role.Includes(agent.RoleReviewer) {
		return false, nil
	}
	for d, err := range s.archive.RecentDecisions(ctx, head.ID) {
		if IsDamage(err) {
			return false, nil
		}
		_, isApproval := agent.ApprovalOf(d.Interrupt)
		if err != nil || isApproval {
			return err == nil, err
		}
	}
	return false, nil
}

// checkSees fails with [checkpoint.ErrNotFound] if the principal does not see a thread.
// It reads nothing for an admin, and so does not say that the thread exists.
func (s *Service) checkSees(ctx context.Context, id string) error {
	if PrincipalOf(ctx).isAdmin() {
		return nil
	}
	_, err := s.head(ctx, id)
	return err
}

// checkControls is like checkSees, and also refuses a reviewer who may only look.
func (s *Service) checkControls(ctx context.Context, id string) error {
	if PrincipalOf(ctx).isAdmin() {
		return nil
	}
	head, err := s.head(ctx, id)
	if err == nil && !PrincipalOf(ctx).controls(head.Metadata) {
		return errNotOwner(id)
	}
	return err
}

func errNotOwner(id string) error {
	return forbidden("thread %q is not yours: a reviewer may read it and answer its approvals, and nothing else", id)
}

// withOwner returns metadata that names an owner, or with "" names none.
func withOwner(metadata map[string]string, owner string) map[string]string {
	owned := map[string]string{}
	maps.Copy(owned, metadata)
	owned[checkpoint.OwnerKey] = owner
	if owner == "" {
		delete(owned, checkpoint.OwnerKey)
	}
	return owned
}

// actsFor returns the principal of new work on what has the given owner. That is the owner
// whoever sends the work, since the owner's words are in the thread and can join any run.
func actsFor(ctx context.Context, owner string) string {
	return cmp.Or(owner, PrincipalOf(ctx).Name)
}

// checkOwnerKept refuses a change of metadata that would give a thread another owner.
// Clients may send back the metadata that they were given.
func checkOwnerKept(change map[string]string, owner string) error {
	given, ok := change[checkpoint.OwnerKey]
	if ok && given != owner {
		return invalid("the metadata %q cannot be set or changed: a thread belongs to whoever creates it, and only an admin's PATCH gives an owner to one that has none", checkpoint.OwnerKey)
	}
	return nil
}

// checkGift refuses an owner for a thread that has none, if work in it could go on for
// someone else, within reach of the new owner's words.
func (s *Service) checkGift(ctx context.Context, id, owner string) error {
	t, err := s.Get(ctx, id)
	if err != nil || t.Head.Metadata[checkpoint.OwnerKey] != "" {
		return err
	}
	err = Principal{Name: owner}.Err()
	if err != nil {
		return invalid("%w", err)
	}
	if slices.ContainsFunc(t.Open, func(run queue.Run) bool { return !Sleeps(run) }) {
		return fmt.Errorf("thread %q: %w: wait for its runs, or cancel them", id, queue.ErrBusy)
	}
	snap, err := t.State(ctx, "")
	if err != nil {
		return err
	}
	if snap != nil && len(snap.Tasks) > 0 && cmp.Or(snap.Run.Principal, owner) != owner {
		return invalid("thread %q has unfinished work that acts for %q: finish or end that first", id, snap.Run.Principal)
	}
	return s.checkSchedulesActFor(ctx, id, owner)
}

// giveTasks gives the owner that a change of a thread's metadata names to the thread's
// background tasks, or to none of them if one is refused. A task's report starts a run on
// its parent for the task's principal, so its work counts as the parent's.
func (s *Service) giveTasks(ctx context.Context, parent string, change map[string]string) error {
	owner := change[checkpoint.OwnerKey]
	head, err := s.archive.Saver.Thread(ctx, parent)
	if err != nil {
		return err
	}
	err = cmp.Or(checkMetadata(head.Metadata, change), checkOwnerKept(change, cmp.Or(head.Metadata[checkpoint.OwnerKey], owner)))
	if err != nil {
		return err
	}
	tasks, err := s.BackgroundTasks(ctx, parent)
	if err != nil {
		return err
	}
	for _, task := range tasks {
		have := task.Head.Metadata[checkpoint.OwnerKey]
		if have != "" && have != owner {
			return invalid("thread %q has the background task %q, which belongs to %q", parent, task.Head.ID, have)
		}
		if err := s.checkGift(ctx, task.Head.ID, owner); err != nil {
			return err
		}
	}
	for _, task := range tasks {
		if err := s.MergeMetadata(ctx, task.Head.ID, withOwner(nil, owner)); err != nil {
			return err
		}
	}
	return nil
}

// unfinished lists the statuses of a thread in which an approval may wait. Running comes
// first, so that listing them in turn finds a thread that comes to rest meanwhile.
var unfinished = []checkpoint.Status{checkpoint.Running, checkpoint.Paused, checkpoint.Failed, checkpoint.Stopped}

// Heads yields heads as they are stored. It reads no runs, so it is a cheap way
// to see which threads have changed. Show people [Thread.Status], not a head's.
//
// Of the threads that a reviewer sees and does not own, it leaves out those that are
// done or asleep, so that its cost follows what may need them.
func (s *Service) Heads(ctx context.Context, q checkpoint.Query) listing {
	p := PrincipalOf(ctx)
	if p.isAdmin() {
		return s.archive.Saver.Threads(ctx, q)
	}
	own := q
	own.Metadata = withOwner(q.Metadata, p.Name)
	found := s.seenHeads(ctx, own, q)
	for _, status := range unfinished {
		if p.Role.Includes(agent.RoleReviewer) && (q.Status == "" || q.Status == status) {
			found = merge(found, s.seenHeads(ctx, checkpoint.Query{Status: status, Metadata: q.Metadata, SkipAsleep: true}, q))
		}
	}
	return found
}

// seenHeads lists those of the heads that stored selects which wanted selects too, and
// which the principal sees.
func (s *Service) seenHeads(ctx context.Context, stored, wanted checkpoint.Query) listing {
	return func(yield func(checkpoint.Thread, error) bool) {
		for head, err := range s.archive.Saver.Threads(ctx, stored) {
			seen := false
			if err == nil && wanted.Match(head) {
				seen, err = s.sees(ctx, head)
			}
			if (seen || err != nil && !IsDamage(err)) && !yield(head, err) {
				return
			}
		}
	}
}

// ownOpenRuns returns the unfinished runs of the principal's threads, each thread's newest first.
func (s *Service) ownOpenRuns(ctx context.Context) ([]queue.Run, error) {
	var all []queue.Run
	for head, err := range s.Heads(ctx, checkpoint.Query{Metadata: withOwner(nil, PrincipalOf(ctx).Name)}) {
		if err != nil {
			return nil, err
		}
		open, err := s.collect(ctx, queue.Query{Thread: head.ID, Open: true})
		if err != nil {
			return nil, err
		}
		all = append(all, open...)
	}
	return all, nil
}
