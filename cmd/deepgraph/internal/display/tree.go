package display

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
)

// A stage is how far a call has got.
type stage int

const (
	running stage = iota
	waiting       // for a person
	stopped       // the run ended first
	succeeded
	failed
)

// A call is a node of the tree. A call that delegates has the subagent's calls
// as its children. Its texts are already escaped.
type call struct {
	id       string
	label    string
	agent    string // the name of the agent that made it
	asks     bool   // whether it is a question to the user
	stage    stage
	note     string // why it failed
	children []*call
}

func (c *call) child(id string) *call {
	for _, child := range slices.Backward(c.children) {
		if child.id == id {
			return child
		}
	}
	return nil
}

func (c *call) finished() bool { return c.stage >= succeeded }

// stop marks what is still running when the run ends. A call waits if any of its
// children does.
func (c *call) stop() {
	if c.stage == running {
		c.stage = stopped
	}
	for _, child := range c.children {
		child.stop()
		if child.stage == waiting {
			c.stage = waiting
		}
	}
}

// awaited says what a waiting call needs from a person.
func (c *call) awaited() string {
	asks := func(child *call) bool { return child.stage == waiting && child.asks }
	if c.asks || slices.ContainsFunc(c.children, asks) {
		return "an answer"
	}
	return "approval"
}

// row returns the call's own line, with spin as its mark if it is running.
func (c *call) row(indent, spin string) row {
	switch c.stage {
	case waiting:
		return row{indent + "? ", yellow, c.label + " (waiting for " + c.awaited() + ")", plain}
	case stopped:
		return row{indent + "- ", dim, c.label + " (stopped)", plain}
	case succeeded:
		return row{indent + "✓ ", green, c.label, plain}
	case failed:
		return row{indent + "✗ ", red, Clip(c.label, 48) + ": " + c.note, plain}
	}
	return row{indent + spin + " ", cyan, c.label, plain}
}

// rows returns the call and its children, of which the finished ones before
// the last few are only counted.
func (c *call) rows(spin string, keep int) []row {
	rows := []row{c.row("", spin)}
	hide := -keep
	for _, child := range c.children {
		if child.finished() {
			hide++
		}
	}
	if hide > 0 && keep > 0 {
		rows = append(rows, row{"  ├ ", dim, fmt.Sprintf("%d earlier", hide), dim})
	}
	for _, child := range c.children {
		if hide > 0 && child.finished() {
			hide--
		} else {
			rows = append(rows, child.row("  ├ ", spin))
		}
	}
	if len(rows) > 1 {
		last := &rows[len(rows)-1]
		last.margin = strings.Replace(last.margin, "├", "└", 1)
	}
	return rows
}

const maxLabel = 160

// brief returns the start of any text, as one escaped line.
func brief(s string) string {
	words := strings.Fields(text.Head(s, 8*maxLabel))
	return Clip(Line(strings.Join(words, " ")), maxLabel)
}

// decidedLabel says what a call does, now that a person has answered for it.
func decidedLabel(c model.Call, answer graph.Answer) string {
	var ruling struct {
		Type agent.Decision
		Args json.RawMessage
	}
	_ = json.Unmarshal(answer.Value, &ruling) // The agent package wrote it.
	switch ruling.Type {
	case agent.Edit:
		c.Args = string(ruling.Args)
		return label(c) + " (edited)"
	case agent.Respond:
		return label(c) + " (answered, not run)"
	}
	return label(c)
}

// label says in a line what a call does.
func label(c model.Call) string {
	all, ok := fieldsOf([]byte(cmp.Or(strings.TrimSpace(c.Args), "{}")))
	if !ok {
		return brief(c.Name + " " + c.Args)
	}
	if c.Name == deepagent.TaskTool || c.Name == deepagent.FollowUpTool {
		var task deepagent.TaskArgs
		err := json.Unmarshal([]byte(c.Args), &task)
		if err == nil && task.SubAgent != "" {
			return brief(task.SubAgent + ": " + task.Description)
		}
	}
	if path, ok := all.text("file_path"); ok {
		return brief(c.Name + " " + path)
	}
	if question, ok := all.text("question"); ok && c.Name == agent.AskUserTool {
		return brief(c.Name + " " + question)
	}
	if c.Name == "write_todos" {
		var plan struct{ Todos []todo.Item }
		if err := json.Unmarshal([]byte(c.Args), &plan); err == nil {
			return brief(c.Name + " " + describePlan(plan.Todos))
		}
	}
	words := []string{c.Name}
	for _, f := range all {
		words = append(words, f.name+"="+string(f.value))
	}
	return brief(strings.Join(words, " "))
}

// describePlan counts the items that are done, and names the one in progress.
func describePlan(items []todo.Item) string {
	done, now := 0, ""
	for _, item := range items {
		switch item.Status {
		case todo.Completed:
			done++
		case todo.InProgress:
			now = cmp.Or(now, ", now: "+item.Content)
		}
	}
	return fmt.Sprintf("%d of %d done%s", done, len(items), now)
}
