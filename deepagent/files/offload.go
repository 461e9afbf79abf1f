package files

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/changes"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

const (
	// previewLines is how many lines a preview shows from each end.
	previewLines = 5
	previewWidth = 1000
)

func textSize(parts []model.Part) int {
	n := 0
	for i := range parts {
		n += len(parts[i].Text)
	}
	return n
}

// resultPrefix starts the path of an offloaded result. The rest tells apart the
// calls of agents whose models chose the same id.
func resultPrefix(callID string) string { return paths.Results + "/" + changes.Digest(callID)[:8] }

// offload moves a result's text to files, and leaves a preview in its place.
func (w *workspace) offload(call agent.ToolCall, res tool.Result) tool.Result {
	// Whatever the tool gave, read_file must take the file for text.
	content := strings.ToValidUTF8(res.Text(), "\ufffd")
	content = strings.ReplaceAll(content, "\x00", "\u2400")

	files := storeResult(call, content)
	notice := fmt.Sprintf("This result is too long to show (%d bytes), so it is in the file %s - page through it with read_file.",
		len(content), strings.Join(files, " and then "))
	preview := textfile.Preview(content, previewLines, min(previewWidth, w.maxResult/(4*previewLines)))
	if res.Structured {
		res.IsError = true
		notice = "The work is done, so do not ask for it again. " + notice
	}
	if !res.IsError && json.Valid([]byte(content)) {
		// Whoever was promised JSON still gets it.
		data, _ := json.Marshal(map[string]string{"notice": notice, "preview": preview}) // Strings always encode.
		notice = string(data)
	} else {
		notice += " A preview:\n\n" + preview
	}

	others := slices.DeleteFunc(slices.Clone(res.Parts), func(p model.Part) bool { return p.Kind == model.PartText })
	res.Parts = append([]model.Part{model.Text(notice)}, others...)
	return res
}

// storeResult puts content in as many files as it needs, and returns their paths.
func storeResult(call agent.ToolCall, content string) []string {
	var files []string
	for content != "" {
		p := resultPrefix(call.ID) + call.Key()[:12]
		if len(files) > 0 {
			p = fmt.Sprintf("%s-%d", p, len(files)+1)
		}
		part := text.Head(content, backend.MaxFile)
		Channel.Put(call.Task, p, Content(part))
		files = append(files, p)
		content = content[len(part):]
	}
	return files
}

// ownResult reports whether p holds the result of a call in this conversation.
// The agent would have seen that but for its length, so no rule keeps it away.
// Another agent's results are files like any other.
func ownResult(r state.Reader, p string) bool {
	if !paths.Within(p, paths.Results) {
		return false
	}
	for _, m := range slices.Backward(state.Messages.Get(r)) {
		if m.Role == model.RoleTool && strings.Contains(m.Text(), " "+p+" ") && strings.HasPrefix(p, resultPrefix(m.CallID)) {
			return true
		}
	}
	return false
}
