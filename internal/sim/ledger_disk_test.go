package sim

import (
	"fmt"
	"slices"
	"strings"
)

// This file checks that a file on disk is not overwritten unseen. An agent
// always reads the file in the turn before it replaces it, and the content that
// it writes is the id of its work.

// sharedFile returns the file's content.
func (l *ledger) sharedFile() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.versions[len(l.versions)-1]
}

// editShared is a person's change to the file.
func (l *ledger) editShared() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.versions = append(l.versions, fmt.Sprintf("edit %d by a person", len(l.versions)))
	l.tracef("  a person edits the file on disk")
}

// replaceShared is an agent's change to the file.
func (l *ledger) replaceShared(work string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  %s replaces the file on disk", work)
	if old := l.versions[len(l.versions)-1]; !l.knows(jobOf(work), old) {
		l.violate("%s overwrites %q, which its agent has not seen", work, old)
	}
	l.versions = append(l.versions, work)
}

// knows reports whether an agent has just read a version, or made it itself or
// through a subagent.
func (l *ledger) knows(job, version string) bool {
	return strings.HasSuffix(l.lastRead[job], "\t"+version) || within(version, job)
}

// checkReplaced checks that an agent is told truly whether it replaced the file.
func (l *ledger) checkReplaced(c *toolCall, result string, failed bool) {
	written := slices.Contains(l.versions, c.work())
	changed := !strings.HasSuffix(l.lastRead[c.job], "\t"+l.versions[len(l.versions)-1])
	if failed && !changed || !failed && !written {
		l.violate("%s is told %q, though the file's versions are %q", c.work(), result, l.versions)
	}
}
