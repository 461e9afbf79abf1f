package sim

import (
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// This file checks what an agent hears from its user, and what a subagent remembers.

// The choices of every question to the user.
const (
	yes = "yes"
	no  = "no"
)

// checkAnswer checks that a model is told the answer that its user gave.
func (l *ledger) checkAnswer(c *toolCall, text string) {
	l.counts["question: answered"]++
	if strings.Contains(c.job, ">") {
		l.counts["question: answered, in a subagent"]++
	}
	given := func(a *answer) bool { return a.stands() && string(a.Value) == `"`+text+`"` }
	for _, q := range l.questions {
		if q.Work == c.work() && slices.ContainsFunc(q.answers, given) {
			return
		}
	}
	l.violate("the model is told %q, which no one has answered to %s", text, c.work())
}

// checkRemembered checks the conversation that a follow-up starts from. It must have the
// earlier task once, all that was saved of its replies, and a result for every call.
func (l *ledger) checkRemembered(c *toolCall, conversation []model.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	job := c.follows.subjob()
	tasks := 0
	var said strings.Builder
	for _, m := range conversation {
		said.WriteString(m.Text())
		if m.Role == model.RoleUser && strings.HasSuffix(m.Text(), job) {
			tasks++
		}
		for _, call := range m.Calls() {
			if !slices.ContainsFunc(conversation, func(result model.Message) bool { return result.CallID == call.ID }) {
				l.violate("%s starts with the call %s, which has no result", c.subjob(), call.ID)
			}
		}
	}
	if tasks != 1 {
		l.violate("%s starts with the task %s %d times", c.subjob(), job, tasks)
	}
	for _, w := range l.works {
		isReply := w.model != "" && jobOf(w.id) == job && !strings.Contains(w.id, summaryWork)
		if isReply && !w.lost && !w.undone && !strings.Contains(said.String(), w.receipt) {
			l.violate("%s has forgotten %s", c.subjob(), w.id)
		}
	}
}
