package deepagent_test

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

var editTurns = flag.Int("edits", 30, "how many turns TestStorageFollowsTheEdits edits its file for")

// An editor makes its calls in so many turns. As a subagent it makes one edit.
type editor struct {
	turns int
	calls []model.Call
}

func (*editor) Info() model.Info { return model.Info{ContextWindow: 1 << 30} }

func (e *editor) Generate(ctx context.Context, req model.Request, _ func(model.Delta)) (model.Message, error) {
	isSubagent := graph.TaskFrom(ctx).Namespace() != ""
	switch {
	case isSubagent && len(req.Messages) == 1:
		return model.Assistant("", addLine("END", false)), nil
	case isSubagent || e.turns == 0:
		return model.Assistant("done"), nil
	}
	e.turns--
	return model.Assistant("", e.calls...), nil
}

var newLine = strings.Repeat("y", 199) + "\n"

// addLine returns the call that adds 200 bytes before a mark.
func addLine(mark string, all bool) model.Call {
	return call("", "edit_file", fmt.Sprintf(`{"file_path":"/f","old_string":%q,"new_string":%q,"replace_all":%t}`, mark, newLine+mark, all))
}

func storedBytes(t *testing.T, db checkpoint.Saver) (n int) {
	logs, err := db.Logs(t.Context(), thread.Thread)
	if err != nil {
		t.Fatal(err)
	}
	for _, log := range logs {
		for r, err := range db.Read(t.Context(), thread.Thread, log, 0) {
			if err != nil {
				t.Fatal(err)
			}
			n += len(r.Data)
		}
	}
	return n
}

func TestStorageFollowsTheEdits(t *testing.T) {
	first := "START, MARK" + strings.Repeat("An old line.\n", 2000) + "MARK, END"
	for name, c := range map[string]struct {
		calls []model.Call
		lines int // that a turn adds
	}{
		"one edit":       {turn(addLine("END", false)), 1},
		"replace all":    {turn(addLine("MARK", true)), 2},
		"parallel edits": {turn(addLine("START", false), addLine("END", false)), 2},
		"subagent":       {turn(task("", "general-purpose", "Edit.")), 1},
	} {
		t.Run(name, func(t *testing.T) {
			db := new(checkpoint.Memory)
			g := build(t, deepagent.Config{Model: &editor{*editTurns, c.calls}, Checkpointer: db})
			invoke(t, g, agent.Ask("go").With(files.Channel.Of("/f", files.Content(first))))
			snap, err := graph.Archive{Saver: db}.State(t.Context(), thread)
			if err != nil {
				t.Fatal(err)
			}
			content, _ := files.Channel.Get(snap, "/f")
			lines := c.lines * *editTurns
			if strings.Count(string(content), newLine) != lines || strings.ReplaceAll(string(content), newLine, "") != first {
				t.Fatalf("the file has %d bytes, and not %d new lines", len(content), lines)
			}
			size := storedBytes(t, db)
			t.Logf("%d bytes are stored for %d edits", size, lines)
			if size > len(first)+5000*lines {
				t.Error("that is over 5,000 an edit")
			}
		})
	}
}
