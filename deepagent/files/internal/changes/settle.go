package changes

import (
	"fmt"
	"path"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// marks is written for each path that a tool changes, and for the directories
// above it. That makes parallel work collide, and so get settled, where the
// files' own channel would not: for a shared file, and for a file against a
// directory.
var marks = state.Map[mark]("files_changes").Internal()

// A mark records how a task changed a path, for [Tracker.Settle].
type mark struct {
	// Inside is set if only something inside the path changed.
	Inside bool `json:"inside,omitempty"`
	// Dir is set once the path has been settled as a directory.
	Dir bool `json:"dir,omitempty"`

	// Edit lets the edit of the call with this key be made again, on top of
	// an earlier call's.
	Edit *textfile.Edit `json:"edit,omitempty"`
	Call string         `json:"call,omitempty"`
}

func putMark(t *graph.Task, at paths.Place, m mark) {
	marks.Put(t, at.Real, m)
	for dir := path.Dir(at.Real); dir != "/"; dir = path.Dir(dir) {
		marks.Put(t, dir, mark{Inside: true})
	}
}

// setAside keeps a version of the file at p, and returns where.
func setAside(call agent.ToolCall, p string, content backend.Content) string {
	kept := paths.Kept(Digest(call.Key(), string(content))[:10], p)
	backend.Channel.Put(call.Task, kept, content)
	return kept
}

// Settle decides what becomes of a key that call and an earlier one both wrote.
// It is the middleware's [agent.Middleware.Settle].
//
// Every outcome is written out, even if it is what the call wrote, because what
// an earlier settlement wrote would otherwise be applied after it.
func (tr *Tracker) Settle(call agent.ToolCall, c graph.Conflict, res *tool.Result) bool {
	var note string
	switch c.Channel {
	case views.Name():
		mine, _ := views.Get(call.Task, c.Key)
		theirs, _ := views.Get(c.Earlier, c.Key)
		views.Put(call.Task, c.Key, theirs.merge(mine))
	case backend.Channel.Name():
		if c.Key == "" {
			return false // Both overwrote the whole channel.
		}
		m, _ := marks.Get(call.Task, c.Key)
		if m.Edit != nil && m.Call == call.Key() {
			settleEdit(call.Task, c, *m.Edit, res)
		} else {
			note = settleFile(call, c)
		}
	case marks.Name():
		if backend.InState(tr.Backend, c.Key) {
			note = settleDir(call, c)
		} else {
			note = describeOverlap(call, c)
		}
	default:
		return false
	}
	if note != "" {
		*res = res.WithNote(note)
	}
	return true
}

// settleEdit makes an edit again on top of the earlier call's version. If it no
// longer applies, that version stands and the result becomes an error.
func settleEdit(t *graph.Task, c graph.Conflict, edit textfile.Edit, res *tool.Result) {
	failure := tool.Errorf("Error: %v", backend.Failed("edit", c.Key, textfile.ErrDependent))
	theirs, exists := backend.Channel.Get(c.Earlier, c.Key)
	if !exists {
		*res = failure
		backend.Channel.Delete(t, c.Key)
		return
	}
	edited, _, err := edit.Apply([]byte(theirs), nil, backend.MaxFile)
	if err != nil {
		*res = failure
		backend.Channel.Put(t, c.Key, theirs)
		return
	}
	backend.Channel.Put(t, c.Key, backend.Content(edited))
}

// settleFile chooses between two whole versions of a file in state, either of
// which may be its deletion.
func settleFile(call agent.ToolCall, c graph.Conflict) (note string) {
	t, p := call.Task, c.Key
	mine, mineExists := backend.Channel.Get(t, p)
	theirs, theirsExists := backend.Channel.Get(c.Earlier, p)
	switch {
	case !mineExists && !theirsExists:
		backend.Channel.Delete(t, p)
		return ""
	case !mineExists:
		backend.Channel.Put(t, p, theirs)
		return fmt.Sprintf("%s was not deleted after all, because an earlier call in this reply changed it.", p)
	case !theirsExists:
		note = fmt.Sprintf("an earlier call in this reply deleted %s, but this call changed it, so it is there again.", p)
	case mine != theirs:
		kept := setAside(call, p, theirs)
		note = fmt.Sprintf("an earlier call in this reply also changed %s. This call's version replaced that one, which is kept at %s. Merge them if both are needed.", p, kept)
	}
	backend.Channel.Put(t, p, mine)
	return note
}

// settleDir sets a file aside if parallel work needs its path for a directory.
func settleDir(call agent.ToolCall, c graph.Conflict) (note string) {
	t, p := call.Task, c.Key
	earlier, _ := marks.Get(c.Earlier, p)
	if !earlier.Dir && !backend.HoldsFiles(c.Earlier, p) && !backend.HoldsFiles(t, p) {
		return ""
	}
	marks.Put(t, p, mark{Dir: true})
	content, isFile := backend.Channel.Get(t, p)
	if !isFile {
		content, isFile = backend.Channel.Get(c.Earlier, p)
	}
	if !isFile {
		return ""
	}
	backend.Channel.Delete(t, p)
	kept := setAside(call, p, content)
	return fmt.Sprintf("calls in this reply made %s both a file and a directory. It is now the directory, and the file is kept at %s.", p, kept)
}

// describeOverlap tells of parallel work on a shared file, which has already
// landed. Edits in one reply are meant to go together, and get no note.
func describeOverlap(call agent.ToolCall, c graph.Conflict) (note string) {
	mine, _ := marks.Get(call.Task, c.Key)
	theirs, _ := marks.Get(c.Earlier, c.Key)
	if mine.Inside && theirs.Inside || call.Name == "edit_file" {
		return ""
	}
	note = fmt.Sprintf("an earlier call in this reply worked on %s at the same time as this one, so check what is there now.", c.Key)
	for _, r := range []state.Reader{c.Earlier, call.Task} {
		for kept := range backend.Channel.Prefix(r, paths.Inside(paths.Conflicts)) {
			if paths.Within(paths.Origin(kept), c.Key) && !strings.Contains(note, kept) {
				note += fmt.Sprintf(" Another version is kept at %s.", kept)
			}
		}
	}
	return note
}
