// Package threads is the one service under the HTTP API, the page and
// the command. It decides what a thread's status is, and turns what people say
// into answers, so that all three agree. Reading a thread never claims or
// writes it.
//
// An adapter reaches a thread or a run only through a [Service], and names the
// caller only through [WithPrincipal]. The rules about who may reach what are
// therefore here, in owner.go and permit.go.
package threads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A Service gives access to the threads of one saver. It keeps nothing itself.
type Service struct {
	archive graph.Archive
	queue   *queue.Queue            // queue is nil for a service made by Direct.
	graphs  map[string]*graph.Graph // graphs has the queue's graphs and those of their background tasks, by name.
	names   []string                // names are those of the former, sorted.
}

// New returns a service for the threads and runs of a queue.
func New(q *queue.Queue) *Service {
	graphs := q.Graphs()
	names := slices.Sorted(maps.Keys(graphs))
	return &Service{archive: graph.Archive{Saver: q.Checkpointer()}, queue: q, names: names, graphs: withTaskGraphs(graphs)}
}

// Direct returns a service for a program that invokes its graph itself. It sees
// no queued runs, and its methods that submit, find or stop runs must not be called.
func Direct(saver checkpoint.Saver) *Service {
	return &Service{archive: graph.Archive{Saver: saver}}
}

// GraphNames returns the sorted names of the graphs that the service can start a thread with.
func (s *Service) GraphNames() []string { return slices.Clone(s.names) }

// Graph returns the graph with the given name, or nil.
func (s *Service) Graph(name string) *graph.Graph { return s.graphs[name] }

// Get returns a thread that the principal sees, or [checkpoint.ErrNotFound].
func (s *Service) Get(ctx context.Context, id string) (*Thread, error) {
	if err := CheckID("thread", id); err != nil {
		return nil, err
	}
	// The runs are read first. Otherwise one could end between the two reads,
	// and leave a head that is out of date with no run to explain it.
	open, runsErr := s.collect(ctx, queue.Query{Thread: id, Open: true})
	head, err := s.head(ctx, id)
	if err := cmp.Or(err, runsErr); err != nil {
		return nil, err
	}
	return s.newThread(ctx, head, open)
}

func notFound(id string) error {
	return fmt.Errorf("thread %q: %w", id, checkpoint.ErrNotFound)
}

// IsDamage reports whether an error is about one thread that cannot be read,
// which must not hide the rest of a list.
func IsDamage(err error) bool {
	return errors.Is(err, checkpoint.ErrCorrupt) || errors.Is(err, checkpoint.ErrNewerFormat)
}
