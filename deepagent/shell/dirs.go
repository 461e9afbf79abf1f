package shell

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/layout"
)

// hostDirs are the routes of a backend that commands on this machine can reach. The Host of a
// read-only one, such as embedded skills, is where its copy is kept.
type hostDirs struct {
	backend files.Backend
	routes  []files.Route // The first is "/".
}

var errNotOnDisk = errors.New("a shell needs a workspace on disk, since commands cannot reach files that are kept in a thread: set Backend to files.Disk(dir)")

func findHostDirs(b files.Backend) (hostDirs, error) {
	routes := files.Routes(b)
	root := routes[0].Host
	if root == "" {
		return hostDirs{}, errNotOnDisk
	}
	for i, r := range routes {
		if !r.ReadOnly {
			continue
		}
		cache, err := os.UserCacheDir()
		if err != nil {
			return hostDirs{}, fmt.Errorf("there is nowhere to keep a copy of %s for commands: %w", r.Path, err)
		}
		// The name stays the same across restarts and deploys, since a paused run's prompt has it.
		sum := sha256.Sum256([]byte(root + "\x00" + r.Path))
		routes[i].Host = filepath.Join(layout.Resolve(cache), "deepgraph", "shell", hex.EncodeToString(sum[:8]))
	}
	return hostDirs{b, slices.DeleteFunc(routes, func(r files.Route) bool { return r.Host == "" })}, nil
}

// names returns them as [Terms.Dirs] does.
func (h hostDirs) names() map[string]string {
	names := map[string]string{}
	for _, r := range h.routes {
		names[r.Path] = filepath.ToSlash(r.Host)
	}
	return names
}

// checkNoDatabase returns an error if a database that this process has open is in one of them.
func (h hostDirs) checkNoDatabase() error {
	for _, name := range checkpoint.OpenFiles() {
		if slices.ContainsFunc(h.routes, func(r files.Route) bool { return layout.LeadsThrough(name, r.Host) }) {
			return fmt.Errorf("the database %s cannot be hidden from commands behind a prefix: move it out of the workspace", name)
		}
	}
	return nil
}

// refresh brings the copies up to date.
func (h hostDirs) refresh(ctx context.Context) error {
	for _, r := range h.routes {
		if !r.ReadOnly {
			continue
		}
		if err := mirror(ctx, h.backend, r); err != nil {
			return fmt.Errorf("nothing ran, since %s cannot be copied to %s for commands: %w", r.Path, r.Host, err)
		}
	}
	return nil
}
