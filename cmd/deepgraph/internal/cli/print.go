package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// printThread prints the text form of show.
func (a *app) printThread(v *threadView) error {
	out := a.out
	status := display.Line(string(v.Status))
	if v.past {
		status = fmt.Sprintf("at checkpoint %d", v.Checkpoint)
	}
	out.Printf("Thread %s: %s; updated %s", display.Line(v.Thread), status, localTime(v.Updated))
	parent := v.Metadata[background.ParentKey]
	if parent != "" {
		out.Printf("It is a background task of thread %s, for the subagent %s.", display.Line(parent), display.Line(v.Metadata[background.SubAgentKey]))
	}
	if v.Principal != "" {
		out.Printf("The run acts for %s.", display.Line(v.Principal))
	}
	out.Conversation(v.Conversation)

	for _, section := range []struct {
		title string
		rows  [][]string
	}{
		{"State", v.valueRows()},
		{"Subagents and child runs (see one with --call)", v.subagentRows()},
		{"Decisions", v.decisionRows()},
		{"Usage", usageRows("AGENT", v.Usage.Agents, v.Usage.Account)},
		{"Usage in the latest run", usageRows("MODEL", v.RunUsage.Models, v.RunUsage.Account)},
		{"Unfinished tasks and their errors", v.taskRows()},
		{"Questions", v.questionRows()},
	} {
		if len(section.rows) == 0 {
			continue
		}
		out.Printf("\n%s", section.title)
		if err := a.table("  ", section.rows); err != nil {
			return err
		}
	}
	for _, q := range openQuestions(v.pause.Snapshot()) {
		out.Printf("")
		out.Question(q)
	}
	for _, p := range answerable(v.pause.Snapshot()) {
		out.Printf("")
		out.Request(display.Request{Approval: p})
	}

	if len(v.Waits) > 0 || !v.Due.IsZero() {
		out.Printf("")
		printTiming(out, v.Timing)
	}

	file := v.Metadata[fileKey]
	switch {
	case len(v.Tasks) == 0 || v.past:
	case file == "" && a.server == "":
		out.Printf("\nAnother program wrote this thread. Continue it there.")
	default:
		if sameFile(file, a.file) {
			file = a.file
		}
		out.Printf("")
		a.adviseResume(out, v.Thread, file, v.pause)
	}
	return nil
}

func (v *threadView) valueRows() (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(v.Values)) {
		value := string(v.Values[name])
		if len(v.Messages) > 0 {
			value = display.Clip(value, 100) // The conversation is what matters.
		}
		rows = append(rows, []string{name, value})
	}
	return rows
}

func (v *threadView) subagentRows() (rows [][]string) {
	for _, s := range v.Subagents {
		rows = append(rows, []string{s.Call, s.Agent})
	}
	return rows
}

func (v *threadView) taskRows() (rows [][]string) {
	asks := len(v.Approvals)+len(openQuestions(v.pause.Snapshot())) > 0
	for _, t := range v.Tasks {
		if t.Error != "" || !asks { // Otherwise the requests say more.
			rows = append(rows, []string{t.Node, cmp.Or(t.Error, "-")})
		}
	}
	return rows
}

// questionRows leaves out agents' questions, which are printed in full.
func (v *threadView) questionRows() (rows [][]string) {
	for _, q := range v.Questions {
		if _, ok := agent.QuestionOf(graph.Interrupt{Key: q.Key, Value: q.Value}); !ok {
			rows = append(rows, []string{q.ID, q.Node, q.Key, string(q.Value) + until(q.Deadline)})
		}
	}
	return rows
}

// decisionRows leaves out what still waits, which is printed in full.
func (v *threadView) decisionRows() [][]string {
	var rows [][]string
	for _, d := range v.Decisions {
		if d.Stage == threads.StageWaiting {
			continue
		}
		when := "-"
		if !d.Answered.IsZero() {
			when = localTime(d.Answered)
		}
		request, answer := d.Node+" "+d.Key, string(d.Answer)
		if d.Tool != "" {
			request, answer = d.Agent+" "+d.Tool+" "+string(d.Args), string(d.Decision)
		}
		switch {
		case d.Under != "":
			answer = "allowed by " + d.Under
		case d.Always:
			answer = "always allow"
		}
		if q, said, ok := d.Question(); ok {
			request, answer = q.Agent+" asked: "+q.Text, said
		}
		if d.Stage == threads.StageExpired {
			when, answer = localTime(d.Deadline), "expired"
		}
		rows = append(rows, []string{when, cmp.Or(d.By, "-"), display.Clip(request, 100), display.Clip(cmp.Or(answer, "-"), 100), sequelOf(d)})
	}
	if rows == nil {
		return nil
	}
	return append([][]string{{"WHEN", "BY", "REQUEST", "ANSWER", "THEN"}}, rows...)
}

// sequelOf says what followed a decision.
func sequelOf(d threads.Decision) string {
	edited := ""
	if d.Decision == agent.Edit {
		edited = " with " + display.Clip(string(d.Ran), 100)
	}
	switch {
	case d.Stage == threads.StageDropped:
		return "dropped"
	case d.Stage == threads.StageQueued:
		return "queued"
	case d.Stage == threads.StageStarted:
		return "started" + edited + ", and has no result"
	case d.Stage == threads.StageFinished:
		return "ran" + edited
	case d.Message != "":
		return "not run: " + display.Clip(d.Message, 100)
	case d.Decision == agent.Reject, d.Decision == agent.Expired:
		return "not run"
	}
	return "-"
}
