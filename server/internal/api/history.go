package api

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"sync"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A bound is a checkpoint's id, which clients give alone, in an address or in a config.
type bound string

func (b *bound) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(b))
	}
	var forms struct {
		wire.Checkpoint
		Configurable wire.Checkpoint `json:"configurable"`
	}
	err := json.Unmarshal(data, &forms)
	*b = bound(cmp.Or(forms.ID, forms.Configurable.ID))
	return err
}

// A historyQuery selects the states of one run in a thread.
type historyQuery struct {
	from     graph.Options // from has the namespace, and the checkpoint to start at or 0.
	before   uint64
	metadata wire.Object
	limit    int

	// newest loads the only state that shows what the thread waits for.
	newest func() (*graph.Snapshot, error)
}

func (s *server) history(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		window
		Before     bound            `json:"before"`
		Metadata   wire.Object      `json:"metadata"`
		Checkpoint *wire.Checkpoint `json:"checkpoint"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	t, from, err := s.locateIn(r, req.Checkpoint, "")
	before, badBefore := locate(from.Thread, nil, string(req.Before))
	if err := cmp.Or(err, badBefore, req.check()); err != nil {
		return err
	}
	if from.Checkpoint == graph.Origin || before.Checkpoint == graph.Origin {
		return web.WriteJSON(w, []wire.State{})
	}
	from.Checkpoint = cmp.Or(from.Checkpoint, before.Checkpoint)
	q := historyQuery{from: from, before: before.Checkpoint, metadata: req.Metadata, limit: req.Limit}
	q.newest = sync.OnceValues(func() (*graph.Snapshot, error) { return t.State(r.Context(), from.Namespace) })
	if q.before == 0 { // A later page does not have that state, and so need not load it.
		if _, err := q.newest(); err != nil {
			return err
		}
	}
	return web.WriteList(s.mux, w, r, q.states(r.Context(), t))
}

// states yields those that q selects, newest first. An error ends the sequence.
func (q *historyQuery) states(ctx context.Context, t *threads.Thread) iter.Seq2[*wire.State, error] {
	return func(yield func(*wire.State, error) bool) {
		authors := authorsOf(ctx, t)
		defer authors.close()
		left := q.limit
		var later *graph.Snapshot
		for snap, err := range t.History(ctx, q.from.Namespace, q.from.Checkpoint) {
			var shown *wire.State
			if err == nil {
				shown, err = q.show(authors, snap, later)
			}
			later = snap
			if shown == nil && err == nil {
				continue
			}
			left--
			if !yield(shown, err) || err != nil || left == 0 {
				return
			}
		}
	}
}

// show returns nil for a state that q does not select. Later is the one just after it, or nil.
func (q *historyQuery) show(authors *authors, snap, later *graph.Snapshot) (*wire.State, error) {
	if q.before != 0 && snap.Checkpoint >= q.before {
		return nil, nil
	}
	run, err := authors.of(snap)
	if err != nil || !holds(metadataOf(snap, run), q.metadata) {
		return nil, err
	}
	if later == nil {
		newest, err := q.newest()
		if err != nil {
			return nil, err
		}
		if newest != nil && snap.Checkpoint == newest.Checkpoint {
			snap = newest
		}
	}
	shown, err := authors.showState(snap)
	if err == nil && later != nil && later.Parent == snap.Checkpoint && later.Source == graph.SourceStep {
		addResults(shown, snap, later)
	}
	return shown, err
}
