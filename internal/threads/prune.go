package threads

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// DeleteAll deletes the threads with the given ids, and returns how many it has.
func (s *Service) DeleteAll(ctx context.Context, ids []string) (int, error) {
	found, err := s.controlled(ctx, ids)
	if err != nil {
		return 0, err
	}
	for i, t := range found {
		// A task may have gone with its parent.
		if err := t.Delete(ctx); err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
			return i, err
		}
	}
	return len(found), nil
}

// PruneAll drops all but the newest checkpoint of the threads with the given ids, and returns
// how many it has pruned. If one is running, it prunes none. See [graph.Archive.Prune].
func (s *Service) PruneAll(ctx context.Context, ids []string) (int, error) {
	found, err := s.controlled(ctx, ids)
	if err != nil {
		return 0, err
	}
	for _, t := range found {
		if err := t.checkIdle(); err != nil {
			return 0, err
		}
	}
	for i, t := range found {
		if err := s.archive.Prune(ctx, t.Head.ID, 1); err != nil {
			return i, err
		}
	}
	return len(found), nil
}

// controlled returns those of some threads that the principal sees, each once. It fails
// if there is one that they may not change.
func (s *Service) controlled(ctx context.Context, ids []string) ([]*Thread, error) {
	var found []*Thread
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		t, err := s.Get(ctx, id)
		switch {
		case errors.Is(err, checkpoint.ErrNotFound):
		case err != nil:
			return nil, err
		case !PrincipalOf(ctx).controls(t.Head.Metadata):
			return nil, errNotOwner(id)
		default:
			found = append(found, t)
		}
	}
	return found, nil
}
