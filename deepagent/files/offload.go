package files

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

const (
	previewLines = 5 // from each end
	previewWidth = 1000
)

func textSize(parts []model.Part) (n int) {
	for i := range parts {
		n += len(parts[i].Text)
	}
	return n
}

// resultPrefix starts the path of an offloaded result. The rest tells apart the
// calls of agents whose models chose the same id.
func resultPrefix(callID string) string { return resultsDir + "/" + digest(callID)[:8] }

// offload moves a result's text to a file, and leaves a preview in its place.
func (w *workspace) offload(call agent.ToolCall, res tool.Result) tool.Result {
	// Whatever the tool gave, read_file must take the file for text.
	text := strings.ReplaceAll(strings.ToValidUTF8(res.Text(), "\ufffd"), "\x00", "\u2400")
	first := resultPrefix(call.ID) + call.Key()[:12]
	notice := fmt.Sprintf("This result is too long to show (%d bytes), so it is in the file %s", len(text), first)
	for n, rest := 1, text; rest != ""; n++ {
		part, p := head(rest, maxFile), first
		if n > 1 {
			p = fmt.Sprintf("%s-%d", first, n)
			notice += " and then " + p
		}
		Channel.Put(call.Task, p, Content(part))
		rest = rest[len(part):]
	}
	notice += " - page through it with read_file."
	shown := preview(text, min(previewWidth, w.maxResult/(4*previewLines)))
	if !res.IsError && json.Valid([]byte(text)) { // whoever was promised JSON still gets it
		data, _ := json.Marshal(map[string]string{"notice": notice, "preview": shown}) // strings always encode
		notice = string(data)
	} else {
		notice += " A preview:\n\n" + shown
	}

	others := slices.DeleteFunc(slices.Clone(res.Parts), func(p model.Part) bool { return p.Kind == model.PartText })
	res.Parts = append([]model.Part{model.Text(notice)}, others...)
	return res
}

func preview(text string, width int) string {
	text = strings.TrimSuffix(withLF(text), "\n")
	total := strings.Count(text, "\n") + 1
	var b []byte
	n := 0
	for line := range strings.SplitSeq(text, "\n") {
		switch {
		case n < previewLines || n >= total-previewLines:
			if len(line) > width {
				line = head(line, width) + "..."
			}
			b = appendLine(b, n, []byte(line))
		case n == previewLines:
			b = fmt.Appendf(b, "[%s left out]\n", count(total-2*previewLines, "line"))
		}
		n++
	}
	return strings.TrimSuffix(string(b), "\n")
}

// ownResult reports whether p holds the result of a call in this conversation.
// The agent would have seen that but for its length, so no rule keeps it away.
// Another agent's results are files like any other.
func ownResult(r state.Reader, p string) bool {
	if !within(p, resultsDir) {
		return false
	}
	for _, m := range slices.Backward(state.Messages.Get(r)) {
		if m.Role == model.RoleTool && strings.Contains(m.Text(), " "+p+" ") && strings.HasPrefix(p, resultPrefix(m.CallID)) {
			return true
		}
	}
	return false
}
