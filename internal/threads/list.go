package threads

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A Query selects threads. The zero Query selects all.
type Query struct {
	Statuses []checkpoint.Status // Statuses, unless it is empty, selects by [Thread.Status].
	Metadata map[string]string   // Metadata selects the threads that have all these pairs.
}

// A listing yields heads in the order of [newestFirst].
type listing = iter.Seq2[checkpoint.Thread, error]

// newestFirst is the order in which a saver lists threads.
func newestFirst(a, b checkpoint.Thread) int {
	return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID))
}

// List yields the threads that q selects, the most recently created first. Its
// cost follows the runs that are awake and the threads with q's statuses, not the
// number of all threads or of parked runs. A damaged thread is yielded as an error,
// and the rest follow.
func (s *Service) List(ctx context.Context, q Query) iter.Seq2[*Thread, error] {
	return func(yield func(*Thread, error) bool) {
		if !PrincipalOf(ctx).isAdmin() || q.Metadata[checkpoint.OwnerKey] != "" {
			s.listOwned(ctx, q)(yield)
			return
		}
		open, err := s.collect(ctx, queue.Query{Open: true, Awake: true})
		if err != nil {
			yield(nil, err)
			return
		}
		byThread := map[string][]queue.Run{}
		for _, run := range open {
			byThread[run.Thread] = append(byThread[run.Thread], run)
		}
		for head, err := range s.candidates(ctx, q, open) {
			var t *Thread
			if err == nil {
				t, err = s.newThread(ctx, head, byThread[head.ID])
			}
			if err == nil && len(q.Statuses) > 0 && !slices.Contains(q.Statuses, t.Status) {
				continue
			}
			if err == nil {
				t.listed = true
			}
			if !yield(t, err) {
				return
			}
		}
	}
}

// listOwned is List for one owner's threads. It reads the runs of each, so that other
// people's cost it nothing.
func (s *Service) listOwned(ctx context.Context, q Query) iter.Seq2[*Thread, error] {
	return func(yield func(*Thread, error) bool) {
		for head, err := range s.Heads(ctx, checkpoint.Query{Metadata: q.Metadata}) {
			var open []queue.Run
			var t *Thread
			if err == nil {
				open, err = s.collect(ctx, queue.Query{Thread: head.ID, Open: true})
			}
			if err == nil {
				t, err = s.newThread(ctx, head, open)
			}
			if err == nil && len(q.Statuses) > 0 && !slices.Contains(q.Statuses, t.Status) {
				continue
			}
			if !yield(t, err) {
				return
			}
		}
	}
}

// candidates lists heads that include those of all the threads which q selects.
func (s *Service) candidates(ctx context.Context, q Query, open []queue.Run) listing {
	if len(q.Statuses) == 0 {
		return s.Heads(ctx, checkpoint.Query{Metadata: q.Metadata})
	}
	found := s.headsWithRuns(ctx, q, open)
	for _, status := range storedAs(q.Statuses) {
		found = merge(found, s.Heads(ctx, checkpoint.Query{Status: status, Metadata: q.Metadata}))
	}
	return found
}

// scanRatio is how many listed heads cost as much as one that is read by its id.
const scanRatio = 8

// headsWithRuns lists the threads that q selects because a queued run makes them
// busy, whatever their heads say. Most are new, so it looks among the newest
// threads first, and reads only the rest one by one.
func (s *Service) headsWithRuns(ctx context.Context, q Query, open []queue.Run) listing {
	return func(yield func(checkpoint.Thread, error) bool) {
		missing := map[string]bool{}
		for _, run := range open {
			if isActive(run) && slices.Contains(q.Statuses, checkpoint.Running) {
				missing[run.Thread] = true
			}
		}
		if len(missing) == 0 {
			return
		}
		selects := checkpoint.Query{Metadata: q.Metadata}.Match
		left := scanRatio * len(missing)
		for head, err := range s.Heads(ctx, checkpoint.Query{}) {
			if err == nil && missing[head.ID] {
				delete(missing, head.ID)
				if selects(head) && !yield(head, nil) {
					return
				}
			}
			left--
			if left == 0 || len(missing) == 0 {
				break
			}
		}
		for head, err := range s.headsByID(ctx, slices.Collect(maps.Keys(missing))) {
			if (err != nil || selects(head)) && !yield(head, err) {
				return
			}
		}
	}
}

// headsByID lists those of the given threads that exist.
func (s *Service) headsByID(ctx context.Context, ids []string) listing {
	return func(yield func(checkpoint.Thread, error) bool) {
		var heads []checkpoint.Thread
		for _, id := range ids {
			head, err := s.archive.Saver.Thread(ctx, id)
			switch {
			case err == nil:
				heads = append(heads, head)
			case errors.Is(err, checkpoint.ErrNotFound):
			case !yield(head, err) || !IsDamage(err):
				return
			}
		}
		slices.SortFunc(heads, newestFirst)
		for _, head := range heads {
			if !yield(head, nil) {
				return
			}
		}
	}
}

// merge lists the threads of two listings, each once. Errors pass as they come.
func merge(first, second listing) listing {
	return func(yield func(checkpoint.Thread, error) bool) {
		next, stop := iter.Pull2(second)
		defer stop()
		other, otherErr, more := next()
		for head, err := range first {
			for err == nil && more && (otherErr != nil || newestFirst(other, head) <= 0) {
				repeated := otherErr == nil && other.ID == head.ID
				if !repeated && !yield(other, otherErr) {
					return
				}
				other, otherErr, more = next()
			}
			if !yield(head, err) {
				return
			}
		}
		for more && yield(other, otherErr) {
			other, otherErr, more = next()
		}
	}
}
