package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
)

func TestAnOldThreadIsCopiedWithItsDecisions(t *testing.T) {
	for _, format := range formats {
		path := filepath.Join(t.TempDir(), "runs.db")
		if err := os.WriteFile(path, []byte(fixture(t, format+".bolt.gz")), 0o600); err != nil {
			t.Fatal(err)
		}
		db := must(bolt.Open(path))(t)
		t.Cleanup(func() { _ = db.Close() })
		ctx, archive, g := t.Context(), graph.Archive{Saver: db}, newProgram(t, db).agent

		asking := 0
		for head, err := range db.Threads(ctx, checkpoint.Query{Status: checkpoint.Paused}) {
			original := must(archive.State(ctx, on(must(head, err)(t).ID)))(t)
			if g.CheckThread(ctx, head.ID) != nil || len(original.Interrupts) == 0 {
				continue // It is the workflow's, or has asked nothing.
			}
			asking++
			id := "copy of " + head.ID
			if err := g.Copy(ctx, head.ID, id, nil); err != nil {
				t.Fatal(err)
			}
			same(t, must(g.Invoke(ctx, graph.Resume(), on(id)))(t).Status, checkpoint.Done)
			same(t, len(must(archive.Decisions(ctx, id))(t)), len(must(archive.Decisions(ctx, head.ID))(t)))
			same(t, len(must(archive.Children(ctx, id))(t)), len(must(archive.Children(ctx, head.ID))(t)))
		}
		same(t, asking > 0, true)
	}
}
