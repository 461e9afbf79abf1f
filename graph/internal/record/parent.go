package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A parent is the state of a commit that child runs inherit from.
type parent struct {
	seq, salt uint64
	values    channel.Stored
	size      int // size is the cost of reading it.
}

// inherited returns the state that a child with the given base started from.
func (t *Thread) inherited(ctx context.Context, b *Base) (channel.Stored, error) {
	if p, ok := t.parents.Load(b.At); ok {
		return p.(*parent).values, nil
	}
	p, err := t.findParent(ctx, b)
	if err != nil {
		return nil, fmt.Errorf("the parent's state: %w", err)
	}
	t.parents.Store(b.At, p)
	return p.values, nil
}

func (t *Thread) findParent(ctx context.Context, b *Base) (*parent, error) {
	for _, p := range t.cachedParents {
		if p.seq == b.At && p.salt == b.Salt {
			return p, nil
		}
	}
	at, err := t.Load(ctx, b.Log, b.At)
	if errors.Is(err, checkpoint.ErrNotFound) { // The caller's address is not at fault.
		return nil, fmt.Errorf("%w: checkpoint %d is missing", checkpoint.ErrCorrupt, b.At)
	}
	if err != nil {
		return nil, err
	}
	return &parent{seq: at.Seq, salt: at.Salt, values: at.State.Values, size: at.Cost}, nil
}

func (t *Thread) usedParents() []*parent {
	var used []*parent
	for _, p := range t.parents.Range {
		used = append(used, p.(*parent))
	}
	return used
}
