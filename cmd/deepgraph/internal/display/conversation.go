package display

import (
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
)

// Conversation prints messages, and with each call what became of it.
func (s *Screen) Conversation(c threads.Conversation) {
	calls := map[string]threads.Call{}
	for _, call := range c.Calls {
		calls[call.ID] = call
	}
	for _, m := range c.Messages {
		s.Printf("\n[%s]", Line(titleOf(m, calls[m.CallID].Status)))
		text := m.Text()
		if strings.TrimSpace(text) != "" {
			s.Block("  │ ", text)
		}
		for _, p := range m.Parts {
			switch {
			case p.Kind == model.PartNote:
				s.Printf("  Note to the model:")
				s.Block("    │ ", p.Text)
			case p.Image != nil:
				s.Printf("  (an image)")
			case p.Call != nil:
				s.call(calls[p.Call.ID])
			}
		}
	}
}

// titleOf names a message. For a result, status is that of its call.
func titleOf(m model.Message, status threads.CallStatus) string {
	call := m.Name + " " + m.CallID
	switch {
	case m.Role != model.RoleTool:
		return string(m.Role)
	case status == threads.CallResponded:
		return "a reviewer's response to " + call
	case status != "" && status != threads.CallDone && status != threads.CallFailed:
		return "what the model was told of " + call
	case m.IsError:
		return "error from " + call
	}
	return "result of " + call
}

var callStatuses = map[threads.CallStatus]string{
	threads.CallWaiting:   "waiting for an answer",
	threads.CallQueued:    "its answer is queued",
	threads.CallRunning:   "running",
	threads.CallSleeping:  "sleeping",
	threads.CallStopped:   "no result",
	threads.CallDone:      "done",
	threads.CallFailed:    "error",
	threads.CallRejected:  "rejected",
	threads.CallResponded: "answered by a reviewer",
	threads.CallExpired:   "expired",
	threads.CallWithdrawn: "withdrawn",
	threads.CallRefused:   "approved, but kept from starting",
}

func describeCall(c threads.Call) string {
	words := callStatuses[c.Status]
	if c.Edited {
		words += ", edited"
	}
	switch c.Status {
	case threads.CallRejected, threads.CallResponded, threads.CallExpired, threads.CallWithdrawn:
		if !c.InDoubt {
			words += ", not run"
		}
	}
	if c.InDoubt {
		words += "; a start left no result, and may have taken effect"
	}
	return words
}

func (s *Screen) call(c threads.Call) {
	s.Printf("  → %s %s (%s)", Line(c.Tool), Line(c.ID), describeCall(c))
	s.Block("    │ ", c.Args)
	if c.Proposed != "" {
		s.Printf("    The model had asked for:")
		s.Block("    │ ", c.Proposed)
	}
	for _, d := range c.Decisions {
		s.decision(d)
	}
}

var decisionWords = map[agent.Decision]string{
	agent.Approve: "Approved", agent.Edit: "Edited", agent.Reject: "Rejected", agent.Respond: "Answered",
}

func (s *Screen) decision(d threads.Decision) {
	line := decisionWords[d.Decision]
	if d.Answer != nil {
		line = "Answered"
	}
	switch {
	case d.Under != "":
		line = "Allowed without asking, by decision " + Line(d.Under) + ": always allowed"
	case d.Always:
		line = "Approved, and always allowed"
	}
	if line == "" {
		return // No one has answered, as the call's status says.
	}
	if d.By != "" {
		line += " by " + Line(d.By)
	}
	if !d.Answered.IsZero() {
		line += " at " + d.Answered.Local().Format(time.DateTime)
	}
	if d.Stage == threads.StageQueued {
		line += ", and queued until the thread is free"
	}
	if d.Message == "" || d.Decision == agent.Respond && d.Stage != threads.StageQueued {
		s.Printf("    %s.", line)
		return
	}
	s.Printf("    %s:", line)
	s.Block("    │ ", d.Message)
}
