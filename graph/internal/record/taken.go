package record

import (
	"context"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// TakenSignal returns the entry that keeps a signal which a task has taken from the
// inbox, so that a rollback can put it back.
func TakenSignal(m checkpoint.Message) Entry {
	note := Note{Kind: Signal, ID: m.Key, Key: m.To, Data: m.Data, Fields: DueFields(m.Sent)}
	return Entry{Log: SignalLog, Record: &Task{Status: Unchanged, Notes: []Note{note}}}
}

// SignalsTakenSince returns the signals that were taken after the record seq, as
// they were in the inbox.
func (t *Thread) SignalsTakenSince(ctx context.Context, seq uint64) ([]checkpoint.Message, error) {
	var taken []checkpoint.Message
	for rec, err := range Records[*Task](ctx, t, SignalLog) {
		if err != nil || rec.Seq <= seq {
			return taken, err
		}
		for _, n := range rec.Notes {
			taken = append(taken, checkpoint.Message{Key: n.ID, To: n.Key, Sent: n.Due(), Data: n.Data})
		}
	}
	return taken, nil
}
