// Package eventlog has what packages graph and queue share about the stored events
// of queued runs. Their updates refer to the thread, so pruning has to know of them.
package eventlog

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Prefix followed by a run's id names the run's log. The first record of that is
// the request, and each other is a JSON array of events.
const Prefix = "run-"

// Items names the log that has the items which updates refer to, once their records
// are gone. Its newest record has the thread's Seq as of its writing, so runs that
// began from that Seq or later have nothing in it.
const Items = "event-items"

// Updates yields the updates in a run's log, in no set order, decoded as Us. It passes
// over damage, which the run's own readers report.
func Updates[U any](ctx context.Context, saver checkpoint.Saver, thread, log string) iter.Seq2[*U, error] {
	return func(yield func(*U, error) bool) {
		for rec, err := range saver.Read(ctx, thread, log, 0) {
			if errors.Is(err, checkpoint.ErrCorrupt) || rec.Seq == 1 {
				return
			}
			if err != nil {
				yield(nil, err)
				return
			}
			var events []struct {
				Update *U `json:"update"`
			}
			err = json.Unmarshal(rec.Data, &events)
			if err != nil {
				continue
			}
			for _, e := range events {
				if e.Update != nil && !yield(e.Update, nil) {
					return
				}
			}
		}
	}
}
