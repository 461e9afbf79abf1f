package graph_test

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

func marshal(t *testing.T, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	noError(t, err)
	return data
}

// packedUpdates runs a graph, and returns the JSON of each update, plain and packed.
func packedUpdates(t *testing.T, g *graph.Graph, in graph.Input) (plain, packed [][]byte) {
	for _, e := range eventsOf(t, g, in, graph.EventUpdate) {
		if e.Update != nil {
			plain = append(plain, marshal(t, e.Update))
			packed = append(packed, marshal(t, e.Update.Pack()))
		}
	}
	return plain, packed
}

func unpack(t *testing.T, u *graph.Unpacker, data []byte) (*graph.Changes, error) {
	t.Helper()
	var p graph.PackedChanges
	noError(t, json.Unmarshal(data, &p))
	equal(t, string(marshal(t, &p)), string(data))
	return u.Unpack(t.Context(), &p)
}

func wantUnpacked(t *testing.T, u *graph.Unpacker, data, want []byte) {
	t.Helper()
	c, err := unpack(t, u, data)
	noError(t, err)
	equal(t, string(marshal(t, c)), string(want))
}

func TestPackedUpdatesFollowTheEdits(t *testing.T) {
	const edits = 4
	idle := func(context.Context, *graph.Task) error { return nil }
	for name, s := range shapes {
		for way, p := range map[string]plan{"steps": s.loop(t, edits), "parallel": s.beside(t, edits, idle), "children": around(s.once(t), edits)} {
			t.Run(name+"/"+way, func(t *testing.T) {
				db := new(checkpoint.Memory)
				plain, packed := packedUpdates(t, p.on(db), graph.With(s.first))
				inOrder := &graph.Unpacker{Saver: db, Thread: "t"}
				for i := range packed {
					atMost(t, "bytes", int64(len(packed[i])), 700)
					wantUnpacked(t, inOrder, packed[i], plain[i])
					wantUnpacked(t, &graph.Unpacker{Saver: db, Thread: "t"}, packed[i], plain[i])
					wantUnpacked(t, new(graph.Unpacker), plain[i], plain[i])
				}
			})
		}
	}
}

func TestPackedUpdatesLeaveNewItemsToTheRecords(t *testing.T) {
	p := newPlan(t)
	for _, name := range []string{"a", "b", "c"} {
		p.does(name, func(t *graph.Task) {
			trail.Append(t, "short", name+document[:2000], document[:2000]+name)
			tally.Add(t, 1)
			state.Messages.Add(t, model.User(name+document[:2000]))
		})
	}
	p.chain("a")
	p.fork("a", "b", "c")
	db := new(checkpoint.Memory)
	g := p.nested(1).on(db)
	plain, packed := packedUpdates(t, g, graph.Input{})
	equal(t, len(packed), 4)
	u := &graph.Unpacker{Saver: db, Thread: "t"}
	for i := range packed {
		atMost(t, "bytes", int64(len(packed[i])), 1500)
		wantUnpacked(t, u, packed[i], plain[i])
	}
	wantError(t, json.Unmarshal(packed[0], new(graph.Changes)), nil, "graph.Unpacker")

	noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
	for i := range packed {
		c, err := unpack(t, u, packed[i])
		if err == nil {
			equal(t, marshal(t, c), plain[i])
		} else {
			wantError(t, err, checkpoint.ErrNotFound)
		}
	}
}

func TestUnpackingInOrderLoadsOnce(t *testing.T) {
	s, db := shapes["map item"], new(spy)
	plain, packed := packedUpdates(t, s.loop(t, 50).on(db), graph.With(s.first))
	db.reads.Store(0)
	u := &graph.Unpacker{Saver: db, Thread: "t"}
	for i := range packed {
		wantUnpacked(t, u, packed[i], plain[i])
	}
	equal(t, db.reads.Load(), 1)
}

func TestUnpackingFails(t *testing.T) {
	s, db := shapes["append"], new(checkpoint.Memory)
	g := s.loop(t, 2).on(db)
	_, packed := packedUpdates(t, g, graph.With(s.first))
	u := &graph.Unpacker{Saver: db, Thread: "t"}
	wantError(t, json.Unmarshal(packed[0], new(graph.Changes)), nil, "graph.Unpacker")

	_, err := unpack(t, u, bytes.Replace(packed[0], []byte(`"delta":"`), []byte(`"delta":"AAAA`), 1))
	wantError(t, err, checkpoint.ErrCorrupt)

	noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
	_, err = unpack(t, u, packed[0])
	wantError(t, err, checkpoint.ErrNotFound)

	noError(t, archiveOf(g).Delete(t.Context(), "t"))
	invoke(t, g, graph.With(draft.Of("another "+document)))
	_, err = unpack(t, u, packed[0])
	wantError(t, err, checkpoint.ErrNotFound)
}

func TestPackedUpdatesOfAnUnsavedRun(t *testing.T) {
	s := shapes["append"]
	plain, packed := packedUpdates(t, s.loop(t, 2).bare(), graph.With(s.first))
	equal(t, packed, plain)
}

func TestUnpackingWhatWasNeverStored(t *testing.T) {
	for _, c := range []*graph.Changes{nil, new(graph.Changes)} {
		got, err := new(graph.Unpacker).Unpack(t.Context(), c.Pack())
		noError(t, err)
		equal(t, got == c, true)
	}
}
