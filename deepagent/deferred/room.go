package deferred

import (
	"cmp"
	"math"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

const (
	// maxOffered bounds how many deferred tools one request has. Some providers
	// refuse more than 128 tools, which would stop a long thread for good.
	maxOffered = 64

	// Deferred tools take at most one part in windowShare of the model's window,
	// since no summary makes them shorter.
	windowShare   = 3
	bytesPerToken = 4
)

// room is how many bytes of deferred tools a request of this run may have, or 0
// if no limit is known.
var room = state.Value[int]("deferred_room").Private().Internal()

func roomOf(r state.Reader) int { return cmp.Or(room.Get(r), math.MaxInt) }

// limitRoom lowers the room to size, if it is larger.
func limitRoom(t *graph.Task, size int) {
	if size < roomOf(t) {
		room.Set(t, max(size, 1))
	}
}

// newest returns the tools that were loaded last, oldest first, up to a count and
// a size. It passes over those that the agent no longer has or has no room for.
func (c *catalog) newest(r state.Reader, count, size int) []string {
	var names []string
	whole := roomOf(r)
	for _, name := range slices.Backward(loaded.Get(r)) {
		name = cmp.Or(c.renamed[name], name)
		e := c.byName[name]
		if e == nil || e.size > whole || slices.Contains(names, name) {
			continue
		}
		size -= e.size
		if size < 0 || len(names) == count {
			break
		}
		names = append(names, name)
	}
	slices.Reverse(names)
	return names
}

// admit returns those of a search's matches, best first, that there is room for.
// Only the first may take over half of it, so that none pushes out another.
func (c *catalog) admit(r state.Reader, matches []string) []string {
	var taken []string
	limit := roomOf(r)
	for _, name := range matches {
		if c.sizeOf(taken)+c.byName[name].size <= limit {
			taken = append(taken, name)
			limit = roomOf(r) / 2
		}
	}
	return taken
}

func (c *catalog) sizeOf(names []string) (size int) {
	for _, name := range names {
		size += c.byName[name].size
	}
	return size
}
