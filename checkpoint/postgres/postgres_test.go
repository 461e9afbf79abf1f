package postgres

import (
	"errors"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/checkpointtest"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

func TestContract(t *testing.T) {
	servicetest.Database(t) // one line for a skip, not one for each case
	var url string
	checkpointtest.Run(t, checkpointtest.Config{
		New: func(t testing.TB) checkpoint.Saver {
			url = servicetest.Database(t)
			return mustOpen(t, url)
		},
		Reopen: func(t testing.TB, s checkpoint.Saver) checkpoint.Saver {
			must(t, s.(*DB).Close())
			return mustOpen(t, url)
		},
		Damage: func(t testing.TB, _ checkpoint.Saver, thread string) {
			servicetest.Exec(t, url, `UPDATE deepgraph_threads SET metadata = '[1]' WHERE id = $1`, []byte(thread))
		},
	})
}

func mustOpen(t testing.TB, url string) *DB {
	t.Helper()
	db, err := Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
