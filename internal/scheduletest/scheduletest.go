// Package scheduletest lets tests on a real clock fire schedules without waiting.
package scheduletest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// Backdate leaves a stored schedule as it would be if nothing had run since the given time.
func Backdate(t testing.TB, saver checkpoint.InboxSaver, id string, since time.Time) {
	t.Helper()
	key := "schedule/" + id
	err := saver.AmendInbox(t.Context(), checkpoint.ScheduleInbox, []string{key}, func(_ checkpoint.Agenda, in checkpoint.Inbox) (a checkpoint.Amendment, err error) {
		m := in.Found[key]
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(m.Data, &fields); err != nil {
			return a, err
		}
		fields["next"], err = json.Marshal(since)
		if err != nil {
			return a, err
		}
		m.Due = since
		m.Data, err = json.Marshal(fields)
		inbox.Post(&a.Batch, m)
		return a, err
	})
	if err != nil {
		t.Fatal(err)
	}
}
