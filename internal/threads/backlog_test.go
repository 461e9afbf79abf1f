package threads_test

import (
	"context"
	"iter"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// A shiftingSaver lists its threads under one status for some listings, and then under another.
type shiftingSaver struct {
	checkpoint.Saver
	before, after checkpoint.Status
	left          int
}

func (s *shiftingSaver) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	status := s.after
	if s.left > 0 {
		status = s.before
	}
	s.left--
	if q.Status != status {
		return func(func(checkpoint.Thread, error) bool) {}
	}
	return s.Saver.Threads(ctx, checkpoint.Query{})
}

func TestAQuestionStaysListedThoughItsThreadPausesOrResumesMeanwhile(t *testing.T) {
	saver := new(checkpoint.Memory)
	b := graph.New("asker")
	b.Node("ask", func(_ context.Context, t *graph.Task) error {
		_, err := graph.Question[string, bool]{Key: "sure"}.Ask(t, "Sure?")
		return err
	})
	b.Edge(graph.Start, "ask")
	g, err := b.Compile(graph.Config{Checkpointer: saver})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := g.Invoke(t.Context(), graph.With(), graph.Options{Thread: "t"}); err != nil {
		t.Fatal(err)
	}
	for _, shift := range [][2]checkpoint.Status{{checkpoint.Running, checkpoint.Paused}, {checkpoint.Paused, checkpoint.Running}} {
		for listings := range 6 {
			shifting := &shiftingSaver{saver, shift[0], shift[1], 100}
			backlog := threads.Direct(shifting).NewBacklog()
			if _, _, err := backlog.Asks(t.Context()); err != nil {
				t.Fatal(err)
			}
			shifting.left = listings
			asks, _, err := backlog.Asks(t.Context())
			if err != nil || len(asks) != 1 {
				t.Errorf("%v after %d listings: got %d questions: %v", shift, listings, len(asks), err)
			}
		}
	}
}
