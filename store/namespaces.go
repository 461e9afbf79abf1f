package store

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A NamespaceQuery selects namespaces. In Prefix and Suffix, "*" is any one label.
type NamespaceQuery struct {
	Prefix []string // Prefix has the labels that come after those of the space.
	Suffix []string // Suffix has the labels that a namespace ends with, before it is cut.

	// MaxDepth, if set, cuts each namespace to that many labels, counted from the root.
	MaxDepth int

	Limit  int // Limit is 100 by default, and at most 1,000.
	Offset int
}

const (
	defaultNamespaces = 100
	anyLabel          = "*"
)

// Namespaces returns, in order, the namespaces at and below s that hold an item and match q.
func (s Space[T]) Namespaces(ctx context.Context, q NamespaceQuery) ([][]string, error) {
	p, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	if err := q.check(); err != nil {
		return nil, err
	}
	known := slices.Index(append(slices.Clone(q.Prefix), anyLabel), anyLabel)
	prefix := slices.Concat(p.namespace, q.Prefix[:known])
	depth := 0 // With a suffix, the labels below MaxDepth matter too.
	if len(q.Suffix) == 0 && q.MaxDepth > 0 {
		depth = max(q.MaxDepth, len(p.namespace)+len(q.Prefix))
	}

	var found [][]string
	var last []string
	skip := q.Offset
	for labels, err := range p.namespaces(ctx, prefix, depth) {
		if err != nil {
			return nil, err
		}
		ending := labels[max(len(labels)-len(q.Suffix), 0):]
		if !startsWith(labels[len(p.namespace):], q.Prefix) || !startsWith(ending, q.Suffix) {
			continue
		}
		labels = cut(labels, q.MaxDepth)
		if slices.Equal(labels, last) {
			continue
		}
		last = labels
		if skip > 0 {
			skip--
			continue
		}
		found = append(found, labels)
		if len(found) == cmp.Or(q.Limit, defaultNamespaces) {
			break
		}
	}
	return found, nil
}

func (q NamespaceQuery) check() error {
	if q.MaxDepth < 0 {
		return invalid("the depth may not be negative")
	}
	return cmp.Or(checkLabels(q.Prefix), checkLabels(q.Suffix), checkPage(q.Limit, q.Offset))
}

func startsWith(labels, pattern []string) bool {
	matches := func(label, want string) bool { return want == anyLabel || want == label }
	return len(labels) >= len(pattern) && slices.EqualFunc(labels[:len(pattern)], pattern, matches)
}

// cut returns at most depth labels. Zero means all.
func cut(labels []string, depth int) []string {
	if depth == 0 || depth >= len(labels) {
		return labels
	}
	return labels[:depth:depth]
}

// seekAfter is how many items of one namespace are passed before a new listing, which
// costs a round trip, starts beyond them.
const seekAfter = 16

// namespaces yields in order those under prefix that hold an item, cut to depth labels.
// Its cost follows their number, and not that of the items.
func (p place) namespaces(ctx context.Context, prefix []string, depth int) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		q := checkpoint.ItemQuery{Prefix: prefix, SkipData: true}
		var last []string
		for passed := seekAfter; passed == seekAfter; q.From = after(last, depth) {
			passed = 0
			for item, err := range p.saver.Items(ctx, q) {
				if err != nil {
					yield(nil, p.failed(ctx, err))
					return
				}
				labels := cut(item.Namespace, depth)
				if slices.Equal(labels, last) {
					passed++
				} else {
					last = labels
					passed = 0
					if !yield(labels, nil) {
						return
					}
				}
				if passed == seekAfter {
					break
				}
			}
		}
	}
}

// after returns the first address beyond a namespace's items. If it has been cut to
// depth, that is beyond the namespaces below it too.
func after(labels []string, depth int) checkpoint.Address {
	const lowest = "\x01"
	next := slices.Clone(labels)
	if depth > 0 && len(labels) == depth {
		next[depth-1] += lowest
	} else {
		next = append(next, lowest)
	}
	return checkpoint.Address{Namespace: next}
}
