package files

import (
	"bytes"
	"context"
	"encoding/json"
	"path"
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// recall looks in the conversation for the last time that the agent read or
// wrote a file, and reports whether the file still agrees with that.
//
// It serves where no version was recorded: in a thread stored in format 1, in a
// workspace that has moved, and in a workflow that passes only messages from
// one agent node to the next.
func (w *workspace) recall(ctx context.Context, t *graph.Task, at paths.Place) (shown, current bool) {
	results := map[string]string{}
	for _, m := range slices.Backward(state.Messages.Get(t)) {
		if m.Role == model.RoleTool && !m.IsError && (m.Name == toolRead || m.Name == toolWrite) {
			results[m.CallID] = m.Text()
		}
		for _, c := range slices.Backward(m.Calls()) {
			result, succeeded := results[c.ID]
			if !succeeded {
				continue
			}
			var args recalledArgs
			err := json.Unmarshal([]byte(c.Args), &args)
			if err == nil && path.Join("/", aliasesOf(t).resolve(args.FilePath)) == at.Path {
				return true, w.agrees(ctx, at, c.Name, args, result)
			}
		}
	}
	return false, false
}

// recalledArgs are those of either read_file or write_file.
type recalledArgs struct {
	readArgs
	Content string `json:"content"`
}

// agrees reports whether a file has the content that a call wrote, or would give
// the result that it read.
func (w *workspace) agrees(ctx context.Context, at paths.Place, tool string, args recalledArgs, result string) bool {
	content, err := backend.ReadAll(ctx, w.backend, at.Path, backend.MaxFile)
	if err != nil {
		return false
	}
	if tool == toolWrite {
		return string(content) == args.Content
	}
	again, err := w.show(ctx, bytes.NewReader(content), args.readArgs)
	return err == nil && again.Text() == result
}
