package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file checks what models and the readers of a stream are told.

func jobOf(work string) string {
	job, _, _ := strings.Cut(work, ":")
	return job
}

// within reports whether a piece of work belongs to a job or to one below it.
func within(work, job string) bool {
	rest, ok := strings.CutPrefix(work, job)
	return ok && strings.IndexAny(rest, "/>:") == 0
}

// doom records that a model call fails in a way that ends its subagent.
func (l *ledger) doom(id string, how failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  the model %s at %s", how, id)
	l.doomed[jobOf(id)] = true
}

// told checks that a model is given the true result of a call.
func (l *ledger) told(c *toolCall, result model.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := result.Text()
	answer := l.latestAnswer(c.work())
	switch {
	case c.kind == askCall && strings.Contains(text, expiredText):
		l.checkExpired(c.work())
		l.counts["question: expired"]++
	case c.kind == askCall:
		l.checkAnswer(c, text)
	case strings.Contains(text, expiredText):
		l.checkExpiredCall(c.work(), text)
	case c.kind == taskCall && answer != nil && answer.amount == 0:
		if receiptIn(text) != "" {
			l.violate("%s was declined, and its result is %q", c.work(), text)
		}
	case c.kind == taskCall && result.IsError:
		l.checkFailure(c, text)
	case c.kind == taskCall:
		l.checkReceipt(reportOf(c.subjob()), text)
	case c.kind == searchCall && result.IsError:
		l.violate("%s could not search for tools: %s", c.work(), text)
	case c.kind == searchCall:
	case c.kind == readCall:
		l.lastRead[c.job] = strings.TrimSpace(text)
	case c.kind == replaceCall:
		l.checkReplaced(c, text, result.IsError)
	case c.kind == writeCall && result.IsError:
		l.violate("%s could not write its file: %s", c.work(), text)
	case c.kind == writeCall:
		l.run(c.job).written[c] = time.Now()
	case c.kind != lookupCall && receiptIn(text) == "":
		l.checkDeclined(c.work(), text)
	default:
		l.checkReceipt(c.work(), text)
	}
}

// offered checks that a model has the tools that it has found, and no others.
func (l *ledger) offered(job string, specs []model.ToolSpec, found bool) {
	for _, kind := range ownTools {
		has := slices.ContainsFunc(specs, func(spec model.ToolSpec) bool { return spec.Name == l.layout.today(string(kind)) })
		if has != found {
			l.fail("%s is offered the tool %s: %t, but has found it: %t", job, kind, has, found)
		}
	}
}

func (l *ledger) checkReceipt(id, text string) {
	if w := l.current[id]; w == nil || receiptIn(text) != w.receipt {
		l.violate("the model is told %.200q, which is not the result of %s", text, id)
	}
}

// checkFailure checks that a subagent which is said to have failed could not
// finish, and that its parent learns what must not be done again.
func (l *ledger) checkFailure(c *toolCall, text string) {
	job := c.subjob()
	l.failedJobs = append(l.failedJobs, job)
	plan := c.subagent.agent
	overBudget := plan != nil && plan.budget > 0 && l.run(job).begun(job) >= plan.budget
	if !l.doomed[job] && !overBudget {
		l.violate("the model is told that %s failed, though it could have gone on: %q", job, text)
	}
	for _, m := range l.payments {
		byTool := m.invoice == m.work
		_, call, _ := strings.Cut(m.work, ":")
		if byTool && within(m.work, job) && l.current[m.work] != nil && !strings.Contains(original(text), call) {
			l.violate("the model is told that %s failed, but not that it paid %s: %q", job, m.work, text)
		}
	}
}

// A reader follows a stream as a user's screen does.
type reader struct {
	ledger *ledger
	texts  map[string]string // by message id
}

// read checks that the tokens left standing when a reply is saved are its own.
func (r *reader) read(e *graph.Event) {
	switch {
	case e.Kind == graph.EventToken && e.Delta.Withdraw:
		delete(r.texts, e.MessageID)
	case e.Kind == graph.EventToken:
		r.texts[e.MessageID] += e.Delta.Text
	case e.Kind == graph.EventUpdate:
		r.ledger.checkUpdate(e.Update)
		if text, ok := r.texts[e.MessageID]; ok && text != streamedText {
			r.ledger.fail("the tokens of a reply add up to %q, not to %q", text, streamedText)
		}
	}
}
