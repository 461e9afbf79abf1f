//go:build !unix

package backend

import (
	"context"
	"io/fs"
	"os"
)

// These systems have no lock on a directory, and no numeric owner.

func lockDir(context.Context, *os.File) error { return nil }

func copyOwner(*os.File, fs.FileInfo) {}
