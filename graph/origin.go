package graph

import "github.com/deepgraph-go/deepgraph/graph/internal/editor"

// Origin is the [Options.Checkpoint] of the empty state before a thread's first
// checkpoint. New input or an update there begins a branch that has nothing of
// the others, as editing a conversation's first message needs.
const Origin uint64 = editor.Origin
