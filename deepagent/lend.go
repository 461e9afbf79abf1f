package deepagent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Files in state belong to one thread. So a background task gets a copy of its parent's,
// and what it changes is copied back when the parent's model learns that it has ended.

// lentFiles has, by task and then by path, the digests of the files as the task got them
// or last gave them back.
var lentFiles = state.Map[map[string]string]("async_task_files").Private().Internal()

func digests(contents map[string]files.Content) map[string]string {
	sums := make(map[string]string, len(contents))
	for path, content := range contents {
		sum := sha256.Sum256([]byte(content))
		sums[path] = hex.EncodeToString(sum[:12])
	}
	return sums
}

// lendFiles returns the update that gives a task a copy of its parent's files.
func lendFiles(parent *graph.Task, id string) state.Update {
	contents := maps.Collect(files.Channel.All(parent))
	lentFiles.Put(parent, id, digests(contents))
	return func(w state.Writer) { files.Channel.Overwrite(w, contents) }
}

// returnFiles returns the middleware that brings tasks' files back.
func returnFiles() agent.Middleware {
	return agent.Middleware{
		Channels: []state.Channel{lentFiles, files.Channel},
		Model: func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
			if err := collectFiles(ctx, &call); err != nil {
				return model.Message{}, err
			}
			return next(ctx, call)
		},
	}
}

// collectFiles copies back the files of each task whose end the model is about to read
// of, and says so in that message. The model's task does it, since it runs alone.
func collectFiles(ctx context.Context, call *agent.ModelCall) error {
	messages := state.Messages.Get(call.Task)
	unread := len(messages)
	for unread > 0 && messages[unread-1].Role != model.RoleAssistant {
		unread--
	}
	for _, m := range messages[unread:] {
		id := background.Ended(m)
		if id == "" {
			continue
		}
		note, err := takeFiles(ctx, call.Task, id)
		if graph.IsOutage(err) || ctx.Err() != nil {
			return err
		}
		if err != nil {
			note = "Its files could not be read, so none were copied to yours: " + err.Error()
		}
		if note != "" {
			annotate(call, m, note)
		}
	}
	return nil
}

// takeFiles copies back the files of one task, and returns what the model should know of that.
func takeFiles(ctx context.Context, parent *graph.Task, id string) (string, error) {
	snap, err := background.State(ctx, id)
	if err != nil || snap == nil {
		return "", err
	}
	contents := maps.Collect(files.Channel.All(snap))
	lent, found := lentFiles.Get(parent, id)
	if !found { // Another branch may have started the task.
		first, err := background.FirstState(ctx, id)
		if err != nil {
			return "", err
		}
		if first != nil { // Otherwise all its files count as new, and so overwrite none.
			lent = digests(maps.Collect(files.Channel.All(first)))
		}
	}
	return mergeFiles(parent, id, lent, contents), nil
}

// mergeFiles makes a task's changes to the parent's files, except to those that the parent
// has changed too. It returns what the model should know of that.
func mergeFiles(parent *graph.Task, id string, lent map[string]string, contents map[string]files.Content) string {
	theirs := digests(contents)
	if maps.Equal(lent, theirs) {
		return ""
	}
	ours := digests(maps.Collect(files.Channel.All(parent)))
	var written, deleted, clashing []string
	for _, path := range sorted(slices.Concat(slices.Collect(maps.Keys(lent)), slices.Collect(maps.Keys(theirs)))) {
		switch {
		case theirs[path] == lent[path] || theirs[path] == ours[path]:
		case ours[path] != lent[path] || theirs[path] != "" && obstructed(path, ours, lent):
			clashing = append(clashing, path)
		case theirs[path] == "":
			files.Channel.Delete(parent, path)
			deleted = append(deleted, path)
		default:
			files.Channel.Put(parent, path, contents[path])
			written = append(written, path)
		}
	}
	lentFiles.Put(parent, id, theirs)

	var lines []string
	list := func(format string, paths []string) {
		if len(paths) > 0 {
			lines = append(lines, fmt.Sprintf(format, text.Some(quoted(paths))))
		}
	}
	list("It wrote these files, which are now among yours: %s.", written)
	list("It deleted these files: %s.", deleted)
	list("Its changes to these files were not applied, since yours have changed too: %s. "+
		"It still has its versions. To get one, use update_async_task to have it written under a new name.", clashing)
	return strings.Join(lines, "\n")
}

// obstructed reports whether the parent has made a file that needs path to be a
// directory, or that stands where path needs one.
func obstructed(path string, ours, lent map[string]string) bool {
	for other, digest := range ours {
		nested := strings.HasPrefix(other, path+"/") || strings.HasPrefix(path, other+"/")
		if nested && digest != lent[other] {
			return true
		}
	}
	return false
}

func quoted(paths []string) []string {
	all := make([]string, len(paths))
	for i, path := range paths {
		all[i] = fmt.Sprintf("%q", path)
	}
	return all
}

// annotate adds a note to a message, in the conversation and in the call.
func annotate(call *agent.ModelCall, m model.Message, note string) {
	part := model.User("\n" + note).Parts
	m.Parts = slices.Concat(m.Parts, part)
	state.Messages.Add(call.Task, m)
	i := slices.IndexFunc(call.Messages, func(sent model.Message) bool { return sent.ID == m.ID })
	if i >= 0 {
		call.Messages = slices.Clone(call.Messages)
		call.Messages[i].Parts = slices.Concat(call.Messages[i].Parts, part)
	}
}
