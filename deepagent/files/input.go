package files

import (
	"context"
	"path"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// cleaned is how many files there were when the last run ended.
var cleaned = state.Value[int]("files_cleaned").Private()

// cleanKeys moves a file that was given as "notes.md", where no tool would find
// it, to "/notes.md". Input comes in at the outermost graph. Unless it changed
// the number of files, the keys that start with a slash are not looked at again.
func cleanKeys(_ context.Context, t *graph.Task) error {
	if t.Namespace() != "" {
		return nil
	}
	all := Channel.Len(t) != cleaned.Get(t)
	for key, content := range keysFrom(t, "") {
		if key >= "/" && !all || key >= afterSlash {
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
	if p, err := clean(strings.ReplaceAll(key, `\`, "/")); err == nil && p != "/" {
		Channel.Delete(w, key)
		Channel.Put(w, p, content)
	}
}

func countKeys(_ context.Context, t *graph.Task) error {
	if n := Channel.Len(t); t.Namespace() == "" && n != cleaned.Get(t) {
		cleaned.Set(t, n)
	}
	return nil
}
