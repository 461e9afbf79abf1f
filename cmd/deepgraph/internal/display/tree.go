package display

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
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
	declined // by a person, or by a deadline
)

// A verdict follows a call's label, and says what became of its request.
type verdict string

const (
	edited          verdict = " (edited)"
	answered        verdict = " (answered, not run)"
	answeredInDoubt verdict = " (answered, not run again)"
	rejected        verdict = " (rejected)"
	expired         verdict = " (expired)"
)

// clipBeforeVerdict is [Clip] for a call's line, whose verdict must stay in sight.
func clipBeforeVerdict(line string, n int) string {
	for _, v := range []verdict{edited, answered, answeredInDoubt, rejected, expired} {
		start, found := strings.CutSuffix(line, string(v))
		if found && n > len(v) {
			return Clip(start, n-len(v)) + string(v)
		}
	}
	return Clip(line, n)
}

// A call is a node of the tree. A call that delegates has the subagent's calls
// as its children. Its texts are already escaped.
type call struct {
	id       string
	path     []string // the ids of the calls above it, and its own
	label    string
	agent    string // the name of the agent that made it
	asks     bool   // whether it is a question to the user
	verdict  verdict
	deadline time.Time // that of its request, if the run does not answer that
	stage    stage
	note     string // why it failed
	output   string // the last line that it has printed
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
	i := slices.IndexFunc(c.children, func(child *call) bool { return child.stage == waiting })
	switch {
	case i >= 0:
		return c.children[i].awaited()
	case c.asks:
		return "an answer"
	}
	return "approval"
}

// row returns the call's own line, with spin as its mark if it is running.
func (c *call) row(spin string) row {
	whole := c.label + string(c.verdict)
	short := Clip(c.label, 48) + string(c.verdict)
	switch c.stage {
	case waiting:
		return row{"? ", yellow, whole + " (waiting for " + c.awaited() + ")", plain}
	case stopped:
		return row{"- ", dim, whole + " (stopped)", plain}
	case succeeded:
		return row{"✓ ", green, whole, plain}
	case declined:
		return row{"- ", dim, whole, plain}
	case failed:
		return row{"✗ ", red, short + ": " + c.note, plain}
	}
	if c.output != "" {
		return row{spin + " ", cyan, short + ": " + c.output, plain}
	}
	return row{spin + " ", cyan, whole, plain}
}

// rows returns the call and its children, of which the finished ones before
// the last few are only counted. An unfinished child is followed by its own.
func (c *call) rows(spin string, keep int) []row {
	var branches [][]row
	hide := -keep
	for _, child := range c.children {
		if child.finished() {
			hide++
		}
	}
	if hide > 0 && keep > 0 {
		branches = append(branches, []row{{"", dim, fmt.Sprintf("%d earlier", hide), dim}})
	}
	for _, child := range c.children {
		switch {
		case !child.finished():
			branches = append(branches, child.rows(spin, keep))
		case hide > 0:
			hide--
		default:
			branches = append(branches, []row{child.row(spin)})
		}
	}
	rows := []row{c.row(spin)}
	for i, branch := range branches {
		indent, below := "  ├ ", "  │ "
		if i == len(branches)-1 {
			indent, below = "  └ ", "    "
		}
		for _, r := range branch {
			r.margin = indent + r.margin
			rows = append(rows, r)
			indent = below
		}
	}
	return rows
}

const maxLabel = 160

// brief returns the start of any text, as one escaped line.
func brief(s string) string {
	words := strings.Fields(text.Head(s, 8*maxLabel))
	return Clip(Line(strings.Join(words, " ")), maxLabel)
}

// decide makes the call show what a person has answered for it.
func (c *call) decide(made model.Call, answer graph.Answer, inDoubt bool) {
	var ruling struct {
		Type agent.Decision
		Args json.RawMessage
	}
	_ = json.Unmarshal(answer.Value, &ruling) // The answer to a question is no ruling, and leaves it empty.
	switch ruling.Type {
	case agent.Edit:
		made.Args = string(ruling.Args)
		c.label = label(made)
		c.verdict = edited
	case agent.Respond:
		c.verdict = answered
		if inDoubt {
			c.verdict = answeredInDoubt
		}
	case agent.Reject:
		c.verdict = rejected
	}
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
	if command, ok := all.text("command"); ok && c.Name == shell.ExecuteTool {
		return brief(c.Name + " " + command)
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
