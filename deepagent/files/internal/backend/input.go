package backend

import (
	"context"
	"path"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// KeyCount is how many files were in [Channel] when the last run ended.
var KeyCount = state.Value[int]("files_cleaned").Private().Internal()

// CleanKeys moves a file that the run's input gave as "notes.md", where no tool
// would find it, to "/notes.md". Input comes in at the outermost graph only.
//
// Nearly all keys start with a slash. So that a run does not cost time for each
// file, those are looked at only if the input changed the number of files.
func CleanKeys(_ context.Context, t *graph.Task) error {
	if t.Namespace() != "" {
		return nil
	}
	skipFrom := "/"
	if Channel.Len(t) != KeyCount.Get(t) {
		skipFrom = afterSlash
	}
	for key, content := range keysFrom(t, "") {
		if key >= skipFrom {
			break
		}
		cleanKey(t, key, content)
	}
	for key, content := range keysFrom(t, afterSlash) {
		cleanKey(t, key, content)
	}
	return nil
}

func cleanKey(w state.Writer, key string, content Content) {
	if path.IsAbs(key) && path.Clean(key) == key {
		return
	}
	p, err := paths.Clean(strings.ReplaceAll(key, `\`, "/"))
	if err == nil && p != "/" {
		Channel.Delete(w, key)
		Channel.Put(w, p, content)
	}
}

// CountKeys sets [KeyCount] at the end of a run.
func CountKeys(_ context.Context, t *graph.Task) error {
	n := Channel.Len(t)
	if t.Namespace() == "" && n != KeyCount.Get(t) {
		KeyCount.Set(t, n)
	}
	return nil
}
