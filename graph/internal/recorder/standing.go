package recorder

import "github.com/deepgraph-go/deepgraph/graph/internal/record"

// StandingEntry returns a [DecisionEntry] about a standing answer, for the log of its question's scope.
func (t *Thread) StandingEntry(question *record.Note, event record.Entry) record.Entry {
	event.Log = t.StandingLog(question.Scope())
	return event
}

// SaveAnswered queues a running task's new question, together with the standing answer that it gets.
func (l *Log) SaveAnswered(index int, question record.Note, standing *record.Decision) {
	answer := record.Note{Kind: record.Answer, ID: question.ID, Data: standing.Data}
	answered := record.Entry{Log: record.DecisionLog, Record: standing.RepeatFor(question.ID)}
	_, cost := l.thread.journal.Add("", l.noteEntry(index, question, answer), l.askedEntry(index, &question), answered)
	l.size.replay.Add(int64(cost))
}
