package cli

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
)

// isURL takes in mistyped URLs too. As a file's name, one would be printed with
// its password.
func isURL(db string) bool {
	return strings.Contains(db, "://") || strings.HasPrefix(db, "postgres:") || strings.HasPrefix(db, "postgresql:") ||
		strings.Contains(db, "password=")
}

func openPostgres(url string, how access) (*store, error) {
	ctx := context.Background() // Connecting has a limit of its own.
	var db *postgres.DB
	var err error
	if how != toCreate {
		db, err = postgres.OpenReadOnly(ctx, url) // This makes no tables in a database named by mistake.
	}
	if err == nil && how != toRead {
		if db != nil {
			_ = db.Close() // Nothing was written.
		}
		db, err = postgres.Open(ctx, url)
	}
	switch {
	case errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, postgres.ErrURL):
		return nil, refusal{err}
	case err != nil:
		return nil, err
	}
	return &store{
		Archive: graph.Archive{Saver: db},
		name:    db.String(),
		close:   func() { _ = db.Close() }, // Every write is already committed.
		compact: db.Close,                  // The server vacuums by itself.
	}, nil
}

// withoutPassword returns a file's name, or a URL that has been opened, as it
// may be printed.
func withoutPassword(db string) string {
	scheme, rest, ok := strings.Cut(db, "://")
	if !ok {
		return db
	}
	if credentials, place, ok := strings.Cut(rest, "@"); ok {
		user, _, _ := strings.Cut(credentials, ":")
		rest = user + "@" + place
	}
	rest, query, _ := strings.Cut(rest, "?")
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, err := url.PathUnescape(name)
		return err != nil || strings.Contains(name, "password")
	})
	return strings.TrimSuffix(scheme+"://"+rest+"?"+strings.Join(kept, "&"), "?")
}
