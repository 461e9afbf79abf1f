package graph

import (
	"fmt"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// ErrNewerBuild is the [ErrChanged] of a thread or a queued input that a later build has
// saved: one with a higher [Config.Version], or with a channel renamed or at a higher
// version. A cluster leaves such a run to another worker.
var ErrNewerBuild = channel.ErrNewerBuild

// Version returns the [Config.Version] that the outermost graph had when the run began,
// so that new logic can pass over runs that began under the old.
func (t *Task) Version() int { return t.run.session.settings.Version }

// checkNotNewer refuses what was saved by the given version of g, if that is a later one.
func (g *Graph) checkNotNewer(saved int) error {
	if saved <= g.config.Version {
		return nil
	}
	return fmt.Errorf("%w: graph %q is at version %d there, and at version %d here: use the newer build, or give this one a higher Version",
		ErrNewerBuild, g.Name(), saved, g.config.Version)
}

// checkVersion refuses a thread that a later version of g has worked on.
func (l *ledger) checkVersion(g *Graph) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return g.checkNotNewer(l.books.Versions[g.Name()])
}

// noteVersion has the thread's next write say that g has worked on it. Earlier builds
// look that up under the names that they know.
func (l *ledger) noteVersion(g *Graph) {
	version := g.config.Version
	if version == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range append([]string{g.Name()}, g.program.Formerly...) {
		if l.books.Versions[name] >= version {
			continue
		}
		if l.books.Versions == nil {
			l.books.Versions = map[string]int{}
		}
		l.books.Versions[name] = version
		l.dirty = true
	}
}
