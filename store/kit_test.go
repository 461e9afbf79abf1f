package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/store"
)

var plain store.Options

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

func onEverySaver(t *testing.T, test func(*testing.T, checkpoint.StoreSaver)) {
	t.Run("memory", func(t *testing.T) { test(t, new(checkpoint.Memory)) })
	t.Run("bolt", func(t *testing.T) {
		db, err := bolt.Open(filepath.Join(t.TempDir(), "store.db"))
		must(t, err)
		t.Cleanup(func() { must(t, db.Close()) })
		test(t, db)
	})
	t.Run("postgres", func(t *testing.T) {
		db, err := postgres.Open(t.Context(), servicetest.Database(t))
		must(t, err)
		t.Cleanup(func() { must(t, db.Close()) })
		test(t, db)
	})
}

func raw(saver checkpoint.Saver, labels ...string) store.Space[json.RawMessage] {
	return store.At[json.RawMessage](labels...).In(saver)
}

// fill puts items that are each written as "key JSON".
func fill(t *testing.T, s store.Space[json.RawMessage], items ...string) {
	t.Helper()
	for _, item := range items {
		key, value, _ := strings.Cut(item, " ")
		must(t, s.Put(t.Context(), key, json.RawMessage(value), plain))
	}
}

func search[T any](t *testing.T, s store.Space[T], q store.Query) (keys []string) {
	t.Helper()
	items, err := s.Search(t.Context(), q)
	must(t, err)
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

func wantKeys(t *testing.T, what string, got []string, want string) {
	t.Helper()
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("%s gives %q, want %s", what, got, want)
	}
}

func wantValue[T comparable](t *testing.T, s store.Space[T], key string, want T) {
	t.Helper()
	item, err := s.Get(t.Context(), key)
	must(t, err)
	if item.Value != want {
		t.Fatalf("%s is %v, want %v", key, item.Value, want)
	}
}

func increment(n *int) error {
	*n++
	return nil
}

// oneNode returns a graph whose only node is fn.
func oneNode(t *testing.T, saver checkpoint.Saver, fn func(context.Context, *graph.Task) error) *graph.Graph {
	t.Helper()
	b := graph.New("g")
	b.Node("n", fn)
	b.Edge(graph.Start, "n")
	g, err := b.Compile(graph.Config{Checkpointer: saver})
	must(t, err)
	return g
}
