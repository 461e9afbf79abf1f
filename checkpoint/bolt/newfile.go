package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// newFile makes a database at path, where there must be nothing. Fill writes it under
// another name, and it takes its own only once it is on disk and has been verified.
func newFile(ctx context.Context, path string, fill func(*os.File) error) error {
	if err := checkAbsent(path); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, filepath.Base(path)+".partial-*")
	if err != nil {
		return classify(err)
	}
	defer func() { _ = os.Remove(temp.Name()) }() // It may have been renamed.
	err = fill(temp)
	if err == nil {
		err = temp.Sync()
	}
	err = errors.Join(err, temp.Close())
	if err != nil {
		return classify(err)
	}
	if err := verify(ctx, temp.Name()); err != nil {
		return fmt.Errorf("the copy was discarded: %w", err)
	}
	if err := publishFile(temp.Name(), path); err != nil {
		return err
	}
	return syncDir(dir)
}

func checkAbsent(path string) error {
	_, err := os.Lstat(path)
	switch {
	case err == nil:
		return fmt.Errorf("%w, and is never replaced: remove it, or choose another name", fs.ErrExist)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

// publishFile gives a file its name. Unlike a rename, a link cannot replace what has
// appeared there meanwhile, but not every file system has links.
func publishFile(temp, path string) error {
	if os.Link(temp, path) == nil {
		return nil
	}
	if err := checkAbsent(path); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
