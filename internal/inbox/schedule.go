package inbox

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// SchedulePrefix begins the key of a schedule, and of its mark in a thread.
const SchedulePrefix = "schedule/"

// A scheduleTie is the part of a schedule's data that names its thread and its mark there.
type scheduleTie struct {
	Thread string `json:"thread"`
	Anchor string `json:"anchor"`
}

// Schedules returns the stored schedules that a thread has the marks of. It leaves out any
// that is damaged, and reads none if the thread has no mark.
func Schedules(ctx context.Context, saver checkpoint.InboxSaver, thread string) (found []checkpoint.Message, err error) {
	var marks []string
	for m, err := range saver.Messages(ctx, thread, "") {
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return nil, err
		}
		if strings.HasPrefix(m.Key, SchedulePrefix) {
			marks = append(marks, m.Key)
		}
	}
	if marks == nil {
		return nil, nil
	}
	for m, err := range saver.Messages(ctx, checkpoint.ScheduleInbox, "") {
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return nil, err
		}
		tie, err := Decode[scheduleTie](m)
		if err == nil && tie.Thread == thread && slices.Contains(marks, tie.Anchor) {
			found = append(found, m)
		}
	}
	return found, nil
}

// dropSchedules removes the schedules of a thread that is about to be deleted. Without its
// mark a schedule never fires, but its input would stay stored until a queue next read it.
func dropSchedules(ctx context.Context, saver checkpoint.InboxSaver, thread string) error {
	schedules, err := Schedules(ctx, saver, thread)
	if err != nil || len(schedules) == 0 {
		return err
	}
	var keys []string
	for _, m := range schedules {
		keys = append(keys, m.Key)
	}
	return saver.AmendInbox(ctx, checkpoint.ScheduleInbox, keys, func(_ checkpoint.Agenda, in checkpoint.Inbox) (a checkpoint.Amendment, err error) {
		for _, key := range keys {
			tie, err := Decode[scheduleTie](in.Found[key])
			if err == nil && tie.Thread == thread { // It may have been moved to another meanwhile.
				Drop(&a.Batch, key)
			}
		}
		return a, nil
	})
}
