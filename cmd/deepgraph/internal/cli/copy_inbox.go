package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A transaction copies at most this many messages, and ends with the one that
// brings it to this many bytes.
const (
	messagesAtOnce = 500
	bytesAtOnce    = 16 << 20
)

// copySchedules copies the schedules of the threads that have reached the target.
func (r *copyReport) copySchedules(ctx context.Context, source, target *store) error {
	for _, id := range slices.Concat(r.Copied, r.Present) {
		schedules, err := source.ties().Schedules(ctx, id)
		if err != nil {
			return err
		}
		if err := r.addMessages(ctx, target, checkpoint.ScheduleInbox, schedules); err != nil {
			return err
		}
	}
	return nil
}

// copyLoneInboxes copies the inboxes that belong to none of the threads. It can
// find only that of the schedules, and those that have a message with a due time.
func (r *copyReport) copyLoneInboxes(ctx context.Context, source, target *store, threads []string) error {
	seen := map[string]bool{checkpoint.ScheduleInbox: true}
	for _, id := range threads {
		seen[id] = true
	}
	for _, skipped := range r.Skipped {
		seen[skipped.Thread] = true
	}
	names := []string{checkpoint.ScheduleInbox}
	for m, err := range source.inboxSaver().Due(ctx) {
		switch {
		case errors.Is(err, checkpoint.ErrCorrupt):
			r.Skipped = append(r.Skipped, skippedThread{"", err.Error()})
		case err != nil:
			return err
		case !seen[m.Thread]:
			seen[m.Thread] = true
			names = append(names, m.Thread)
		}
	}
	for _, name := range names {
		err := r.copyLoneInbox(ctx, source, target, name)
		switch {
		case endsCopy(err):
			return err
		case err != nil:
			r.Skipped = append(r.Skipped, skippedThread{name, err.Error()})
		}
	}
	return nil
}

// copyLoneInbox copies an inbox in parts, since it may be very large. It goes on
// past a damaged message.
func (r *copyReport) copyLoneInbox(ctx context.Context, source, target *store, name string) error {
	var part []checkpoint.Message
	size := 0
	for m, err := range source.inboxSaver().Messages(ctx, name, "") {
		switch {
		case errors.Is(err, checkpoint.ErrCorrupt):
			r.Skipped = append(r.Skipped, skippedThread{name, err.Error()})
			continue
		case err != nil:
			return err
		}
		part = append(part, m)
		size += len(m.Data)
		if len(part) < messagesAtOnce && size < bytesAtOnce {
			continue
		}
		if err := r.addMessages(ctx, target, name, part); err != nil {
			return err
		}
		part = nil
		size = 0
	}
	return r.addMessages(ctx, target, name, part)
}

// addMessages posts those of the messages whose keys are free in the named inbox.
func (r *copyReport) addMessages(ctx context.Context, target *store, name string, messages []checkpoint.Message) error {
	if len(messages) == 0 {
		return nil
	}
	var keys []string
	for _, m := range messages {
		keys = append(keys, m.Key)
	}
	var found map[string]checkpoint.Message
	err := target.inboxSaver().AmendInbox(ctx, name, keys, func(agenda checkpoint.Agenda, shown checkpoint.Inbox) (checkpoint.Amendment, error) {
		if agenda.Exists() { // It may have started there, and taken these very messages.
			return checkpoint.Amendment{}, threadConflict(target, name)
		}
		found = shown.Found
		missing := slices.DeleteFunc(slices.Clone(messages), func(m checkpoint.Message) bool {
			_, present := found[m.Key]
			return present
		})
		return checkpoint.Amendment{Batch: checkpoint.Batch{Post: missing}}, nil
	})
	if err != nil {
		return err
	}
	for _, m := range messages {
		there, present := found[m.Key]
		switch {
		case !present:
			r.Messages++
		case !sameMessage(there, m):
			r.Skipped = append(r.Skipped, skippedThread{name, messageConflict(target, m).Error()})
		}
	}
	return nil
}

// checkMessagesFit fails if posting one thread's messages would replace others,
// which the target can have although it lacks the thread.
func checkMessagesFit(ctx context.Context, target *store, messages []checkpoint.Message) error {
	if len(messages) == 0 {
		return nil
	}
	early, err := collect(target.inboxSaver().Messages(ctx, messages[0].Thread, ""))
	if err != nil {
		return err
	}
	for _, there := range early {
		i := slices.IndexFunc(messages, func(m checkpoint.Message) bool { return m.Key == there.Key })
		if i >= 0 && !sameMessage(there, messages[i]) {
			return messageConflict(target, there)
		}
	}
	return nil
}

func messageConflict(target *store, m checkpoint.Message) error {
	return fmt.Errorf("%s already has a different message %q in the inbox of %q", target.name, m.Key, m.Thread)
}

func sameMessage(a, b checkpoint.Message) bool {
	return a.Key == b.Key && a.To == b.To && a.Sent.Equal(b.Sent) && a.Due.Equal(b.Due) && bytes.Equal(a.Data, b.Data)
}
