package files_test

import (
	"context"
	"io"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

// scripts/api cannot see through an alias of an internal type. These
// declarations stop compiling if such a type loses what the release gave it.

type releasedBackend interface {
	Stat(ctx context.Context, path string) (files.Entry, error)
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	ReadDir(ctx context.Context, path string) ([]files.Entry, error)
	WriteFile(ctx context.Context, path string, data []byte) error
	RemoveAll(ctx context.Context, path string) error
	Resolve(ctx context.Context, path string) (string, error)
}

var (
	_ files.Backend   = releasedBackend(nil)
	_ releasedBackend = files.Backend(nil)

	_ = map[files.Entry]files.Content{{Name: string("a"), Size: int64(1), Dir: false, Link: false}: "text"}
	_ = files.Rule{Operations: []files.Operation{"read"}, Paths: []string{"/**"}, Mode: files.Mode("deny")}
)
