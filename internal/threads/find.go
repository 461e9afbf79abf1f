package threads

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/text"
)

// Find returns the id of the thread that a person means: the one with that id, or else the
// only one whose id starts so. Threads that the principal does not see count for nothing.
// The error is [checkpoint.ErrNotFound] if none fits, and an [ErrInvalid] if several do.
func (s *Service) Find(ctx context.Context, prefix string) (string, error) {
	if err := CheckID("thread", prefix); err != nil {
		return "", err
	}
	_, err := s.head(ctx, prefix)
	if err == nil || IsDamage(err) {
		return prefix, nil
	}
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return "", err
	}

	var ids []string
	for head, err := range s.Heads(ctx, checkpoint.Query{}) {
		if err != nil && !IsDamage(err) {
			return "", err
		}
		if strings.HasPrefix(head.ID, prefix) {
			ids = append(ids, head.ID)
		}
	}
	switch len(ids) {
	case 0:
		return "", notFound(prefix)
	case 1:
		return ids[0], nil
	}
	slices.Sort(ids)
	return "", invalid("the prefix %q is ambiguous: it matches the threads %s", prefix, text.Some(ids))
}
