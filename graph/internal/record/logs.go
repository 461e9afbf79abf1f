package record

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// The logs that every thread may have. Each child run also has one, named by
// its id, and so has each effect.
const (
	RootLog     = ""
	RunLog      = undonePrefix + "runs"
	SignalLog   = undonePrefix + "signals"
	DecisionLog = "decisions"
	UsageLog    = "usage"
)

const undonePrefix = "undone:"

// A LogKind says what pruning and a rollback do to a log. A log declares its
// kind in its name, so that a release can tidy logs that it cannot read.
type LogKind uint8

// The kinds of log.
const (
	// Kept logs hold what cannot be taken back, such as effects and decisions,
	// or belong to another package. A rollback leaves them. So does pruning,
	// except for the usage of runs that it drops.
	Kept LogKind = iota

	// Undone logs, whose names start with "undone:", are cut by a rollback.
	Undone

	// Checkpoints logs belong to a graph's run. A rollback cuts them, and
	// pruning drops what no unfinished work needs.
	Checkpoints
)

// KindOf returns the kind of the named log.
func KindOf(log string) LogKind {
	switch {
	case log == RootLog, len(log) == 32 && strings.Trim(log, "0123456789abcdef") == "":
		return Checkpoints
	case strings.HasPrefix(log, undonePrefix):
		return Undone
	}
	return Kept
}

// HoldsCheckpoints reports whether the named log is of the kind [Checkpoints].
func HoldsCheckpoints(log string) bool { return KindOf(log) == Checkpoints }

const effectPrefix = "effect-"

// IsEffectLog reports whether the named log is that of an effect.
func IsEffectLog(log string) bool { return strings.HasPrefix(log, effectPrefix) }

// EffectLog returns the name of the log of the effect with the given key.
func EffectLog(key string) string {
	return fmt.Sprintf("%s%x", effectPrefix, sha256.Sum256([]byte(key)))
}

// ChildNamespace returns the namespace of the child run with the given id,
// which a task of node started in the namespace parent.
func ChildNamespace(parent, node, id string) string {
	if parent == "" {
		return node + ":" + id
	}
	return parent + "|" + node + ":" + id
}

// LogOf returns the log of the run with the given namespace.
func LogOf(namespace string) string {
	id := namespace[strings.LastIndexByte(namespace, ':')+1:]
	if id == "" {
		return namespace
	}
	return id
}
