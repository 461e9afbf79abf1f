package cli

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// answerable returns the approvals that wait in a snapshot and have not expired.
func answerable(snap *graph.Snapshot) []agent.Approval {
	return slices.DeleteFunc(agent.Approvals(snap), func(a agent.Approval) bool { return threads.Overdue(a.Deadline) })
}

// openQuestions returns those that agents put to the user in a snapshot, and that have not expired.
func openQuestions(snap *graph.Snapshot) []agent.Question {
	return slices.DeleteFunc(agent.Questions(snap), func(q agent.Question) bool { return threads.Overdue(q.Deadline) })
}

// describePause says in a line all that a thread waits for.
func describePause(p threads.Pause) string {
	var parts []string
	for _, in := range p.Interrupts {
		parts = append(parts, describeInterrupt(in))
	}
	for _, w := range p.Waits {
		parts = append(parts, describeWait(w))
	}
	const most = 3
	if len(parts) > most {
		parts = append(parts[:most], count(len(parts)-most, "other"))
	}
	return strings.Join(parts, "; ")
}

func describeInterrupt(in graph.Interrupt) string {
	what := "an answer to " + display.Clip(in.Key, 40)
	if a, ok := agent.ApprovalOf(in); ok {
		what = "approval of " + a.Tool
	}
	if q, ok := agent.QuestionOf(in); ok {
		what = "an answer to " + strconv.Quote(display.Clip(q.Text, 40))
	}
	if threads.Overdue(in.Deadline) {
		return what + ", which expired at " + localTime(in.Deadline)
	}
	return what + until(in.Deadline)
}

// isDelay reports whether a wait is that of a delayed run, which is no part of a pause.
func isDelay(w threads.Pending) bool { return w.Kind == threads.PendingStart }

func describeWait(w threads.Pending) string {
	if isDelay(w) {
		return "the start of run " + display.Clip(w.Key, 40) + until(w.Until)
	}
	switch graph.WaitKind(w.Kind) {
	case graph.WaitSignal:
		return "the signal " + w.Key + until(w.Until)
	case graph.WaitRetry:
		return "a retry of " + w.Node + until(w.Until)
	}
	return "the sleep " + display.Clip(w.Key, 40) + until(w.Until)
}

func until(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return ", until " + localTime(t)
}

// printTiming says what a thread waits for besides answers, and what will come of that.
func printTiming(to *display.Screen, t threads.Timing) {
	for _, w := range t.Waits {
		to.Printf("Waiting for %s.", display.Line(describeWait(w)))
	}
	if slices.ContainsFunc(t.Waits, func(w threads.Pending) bool { return w.Kind == string(graph.WaitSignal) }) {
		to.Printf("A server takes signals at POST /threads/THREAD/signals/NAME, and then continues the thread.")
	}
	if slices.ContainsFunc(t.Waits, isDelay) {
		to.Printf("Only a server or a worker starts a delayed run.")
	}
	switch {
	case threads.Overdue(t.Due):
		to.Printf("The thread has been due since %s, and goes on when it is resumed or served.", localTime(t.Due))
	case !t.Due.IsZero():
		to.Printf("The thread is due at %s. A server then continues it unasked; otherwise resume it from then on.", localTime(t.Due))
	}
}

// A threadRow is one row of threads.
type threadRow struct {
	threads.Heading
	threads.Timing
	Prompt string `json:"prompt"`
	pause  string
}
