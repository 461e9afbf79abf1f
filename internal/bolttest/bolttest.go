// Package bolttest lets tests come back to a bbolt file as a new process would.
package bolttest

import (
	"path/filepath"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
)

// Reopener returns a function that closes the file, if open, and opens it again.
func Reopener(t *testing.T) func() *bolt.DB {
	path := filepath.Join(t.TempDir(), "runs.db")
	var db *bolt.DB
	closeDB := func() {
		if db != nil {
			if err := db.Close(); err != nil {
				t.Error(err)
			}
		}
	}
	t.Cleanup(closeDB)
	return func() *bolt.DB {
		closeDB()
		var err error
		db, err = bolt.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		return db
	}
}
