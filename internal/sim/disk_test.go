package sim

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

// The disk holds one file, which agents and a person all change.
const diskRoot = "/disk"

// sharedName returns that file's name. Each history has its own, since file
// tools lock a path across the process, and so across histories.
func (w *world) sharedName() string { return fmt.Sprintf("shared%d.txt", w.seed) }

func (w *world) sharedPath() string { return diskRoot + "/" + w.sharedName() }

// A disk is one process's way to that file. The ledger keeps its versions.
type disk struct{ *process }

func (d disk) entry() files.Entry {
	return files.Entry{Name: d.sharedName(), Size: int64(len(d.ledger.sharedFile()))}
}

func (d disk) Stat(_ context.Context, path string) (files.Entry, error) {
	switch path {
	case "/":
		return files.Entry{Name: "/", Dir: true}, nil
	case "/" + d.sharedName():
		return d.entry(), nil
	}
	return files.Entry{}, fs.ErrNotExist
}

func (d disk) Open(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(d.ledger.sharedFile())), nil
}

func (d disk) ReadDir(context.Context, string) ([]files.Entry, error) {
	return []files.Entry{d.entry()}, nil
}

func (d disk) WriteFile(_ context.Context, _ string, data []byte) error {
	if d.dead() {
		return errKilled
	}
	d.ledger.replaceShared(string(data))
	return nil
}

func (disk) RemoveAll(context.Context, string) error { return fs.ErrPermission }

func (disk) Resolve(_ context.Context, path string) (string, error) { return path, nil }
