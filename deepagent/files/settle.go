package files

import (
	"fmt"
	"path"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// changes is written for each path that a tool changes and for the directories
// above it. That makes parallel work collide, and so get settled, where Channel
// alone would not: outside state, and for a file against a directory.
var changes = state.Map[change]("files_changes")

type change struct {
	Inside bool `json:"inside,omitempty"` // only something inside the path changed
	Dir    bool `json:"dir,omitempty"`    // it has been settled as a directory

	// Edit lets the edit of the call with this key be made again, on top of
	// an earlier call's.
	Edit *editArgs `json:"edit,omitempty"`
	Call string    `json:"call,omitempty"`
}

func mark(t *graph.Task, at place, c change) {
	changes.Put(t, at.real, c)
	for dir := path.Dir(at.real); dir != "/"; dir = path.Dir(dir) {
		changes.Put(t, dir, change{Inside: true})
	}
}

// setAside keeps a version of the file at p, and returns where.
func setAside(call agent.ToolCall, p string, content Content) string {
	kept := path.Join(conflictsDir, digest(call.Key(), string(content))[:10], p)
	Channel.Put(call.Task, kept, content)
	return kept
}

// origin returns the path that setAside was given for kept.
func origin(kept string) string {
	_, rest, _ := strings.Cut(kept, conflictsDir+"/")
	_, p, _ := strings.Cut(rest, "/")
	return "/" + p
}

// settle decides what becomes of a key that call and an earlier one both wrote.
// Every outcome is written out, even if it is what the call wrote, because what
// an earlier settlement wrote would otherwise be applied after it.
func (w *workspace) settle(call agent.ToolCall, c graph.Conflict, res *tool.Result) bool {
	var note string
	switch c.Channel {
	case seen.Name():
		mine, _ := seen.Get(call.Task, c.Key)
		theirs, _ := seen.Get(c.Earlier, c.Key)
		seen.Put(call.Task, c.Key, mine.union(theirs))
	case Channel.Name():
		if c.Key == "" {
			return false // both overwrote the whole channel
		}
		note = settleFile(call, c, res)
	case changes.Name():
		if w.inState(c.Key) {
			note = settleDir(call, c)
		} else {
			note = settleShared(call, c)
		}
	default:
		return false
	}
	if note != "" {
		*res = res.WithNote(note)
	}
	return true
}

func settleFile(call agent.ToolCall, c graph.Conflict, res *tool.Result) (note string) {
	t, p := call.Task, c.Key
	mine, has := Channel.Get(t, p)
	theirs, had := Channel.Get(c.Earlier, p)
	switch made, _ := changes.Get(t, p); {
	case made.Edit != nil && made.Call == call.Key():
		file, _, err := made.Edit.apply([]byte(theirs), nil)
		if mine, has = Content(file), had; err != nil || !had {
			mine, *res = theirs, tool.Errorf("Error: %v", failed("edit", p, errDependent))
		}
	case has && had && mine != theirs:
		note = fmt.Sprintf("an earlier call in this reply also changed %s. This call's version replaced that one, which is kept at %s. Merge them if both are needed.", p, setAside(call, p, theirs))
	case has && !had:
		note = fmt.Sprintf("an earlier call in this reply deleted %s, but this call changed it, so it is there again.", p)
	case !has && had:
		mine, has = theirs, true
		note = fmt.Sprintf("%s was not deleted after all, because an earlier call in this reply changed it.", p)
	}
	if has {
		Channel.Put(t, p, mine)
	} else {
		Channel.Delete(t, p)
	}
	return note
}

// settleDir sets a file aside if parallel work needs its path for a directory.
func settleDir(call agent.ToolCall, c graph.Conflict) (note string) {
	t, p := call.Task, c.Key
	if earlier, _ := changes.Get(c.Earlier, p); !earlier.Dir && !holdsFiles(c.Earlier, p) && !holdsFiles(t, p) {
		return ""
	}
	changes.Put(t, p, change{Dir: true})
	file, ok := Channel.Get(t, p)
	if !ok {
		if file, ok = Channel.Get(c.Earlier, p); !ok {
			return ""
		}
	}
	Channel.Delete(t, p)
	return fmt.Sprintf("calls in this reply made %s both a file and a directory. It is now the directory, and the file is kept at %s.", p, setAside(call, p, file))
}

// settleShared tells of parallel work on a file outside state, where it has
// already taken effect.
func settleShared(call agent.ToolCall, c graph.Conflict) (note string) {
	mine, _ := changes.Get(call.Task, c.Key)
	theirs, _ := changes.Get(c.Earlier, c.Key)
	if mine.Inside && theirs.Inside || call.Name == toolEdit {
		return ""
	}
	note = fmt.Sprintf("an earlier call in this reply worked on %s at the same time as this one, so check what is there now.", c.Key)
	for _, r := range []state.Reader{c.Earlier, call.Task} {
		for kept := range Channel.Prefix(r, inside(conflictsDir)) {
			if within(origin(kept), c.Key) && !strings.Contains(note, kept) {
				note += fmt.Sprintf(" Another version is kept at %s.", kept)
			}
		}
	}
	return note
}
