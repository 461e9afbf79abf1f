package recorder

import "github.com/deepgraph-go/deepgraph/graph/internal/record"

// StandingEntry returns the entry of an event that happens now to a standing answer.
func (t *Thread) StandingEntry(question *record.Note, event record.Decision) record.Entry {
	entry := DecisionEntry(event)
	entry.Log = t.StandingLog(question.Scope())
	return entry
}

// SaveAnswered queues a running task's new question, together with the standing answer that it gets.
func (l *Log) SaveAnswered(index int, question record.Note, standing *record.Decision) {
	answer := record.Note{Kind: record.Answer, ID: question.ID, Data: standing.Data}
	answered := record.Entry{Log: record.DecisionLog, Record: standing.RepeatFor(question.ID)}
	_, cost := l.thread.journal.Add("", l.noteEntry(index, question, answer), l.askedEntry(index, &question), answered)
	l.size.replay.Add(int64(cost))
}
