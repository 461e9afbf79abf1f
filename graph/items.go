package graph

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/eventlog"
)

// keepEventItems adds to a batch that drops records the items that the stored
// events of queued runs need from them. It writes the log of items anew, without
// those of events that have gone. A caller with its own claim is undoing an open
// run, whose events will go too, so nothing more is kept for open runs.
func keepEventItems(ctx context.Context, thread *record.Thread, batch *checkpoint.Batch, ownClaim bool) error {
	logs, err := thread.Saver.Logs(ctx, thread.ID)
	if err != nil {
		return err
	}
	if slices.Contains(logs, eventlog.Items) {
		batch.Truncate[eventlog.Items] = 0
	}
	var undone []string
	if ownClaim {
		undone, err = openRunLogs(ctx, thread)
	}
	if err != nil {
		return err
	}
	updates, err := referringUpdates(ctx, thread, logs)
	if err != nil || len(updates) == 0 {
		return err
	}
	head, err := thread.Saver.Thread(ctx, thread.ID)
	if err != nil {
		return err
	}

	var items record.ItemWriter
	u := Unpacker{Saver: thread.Saver, Thread: thread.ID}
	drops := dropsRecord(batch)
	for _, update := range updates {
		writes, err := u.expandFromItems(ctx, update.storedChanges)
		if goneOrDamaged(err) && update.needs(drops) && !slices.Contains(undone, update.log) {
			writes, err = u.expand(ctx, update.storedChanges)
		}
		if goneOrDamaged(err) {
			continue // Its records stay, or it is past saving. Dropping records is a way to be rid of damage.
		}
		if err != nil {
			return err
		}
		for i, w := range update.Writes {
			if w.refers() {
				items.Add(update.itemRef(&w), w.place(), writes[i].Data)
			}
		}
	}
	last := head.Seq
	for _, r := range batch.Append {
		last = max(last, r.Seq)
	}
	batch.Append = append(batch.Append, items.Records(last+1)...)
	return nil
}

// openRunLogs returns the logs of the thread's open runs.
func openRunLogs(ctx context.Context, thread *record.Thread) ([]string, error) {
	saver, ok := thread.Saver.(checkpoint.RunSaver)
	if !ok {
		return nil, nil
	}
	var logs []string
	for run, err := range saver.Runs(ctx, checkpoint.RunQuery{Thread: thread.ID, Stage: checkpoint.Open}) {
		if errors.Is(err, checkpoint.ErrCorrupt) {
			continue
		}
		if err != nil {
			return nil, err
		}
		logs = append(logs, eventlog.Prefix+run.ID)
	}
	return logs, nil
}

// A loggedUpdate is the update of a stored event, with the log of its run.
type loggedUpdate struct {
	*storedChanges
	log string
}

// referringUpdates returns the updates in runs' logs that refer to the thread, oldest first.
func referringUpdates(ctx context.Context, thread *record.Thread, logs []string) ([]loggedUpdate, error) {
	var updates []loggedUpdate
	for _, log := range logs {
		if !strings.HasPrefix(log, eventlog.Prefix) {
			continue
		}
		for update, err := range eventlog.Updates[storedChanges](ctx, thread.Saver, thread.ID, log) {
			if err != nil {
				return nil, err
			}
			if update.source() != 0 {
				updates = append(updates, loggedUpdate{update, log})
			}
		}
	}
	slices.SortStableFunc(updates, func(a, b loggedUpdate) int { return cmp.Compare(a.source(), b.source()) })
	return updates, nil
}

// dropsRecord returns a function that reports whether batch removes a record for good.
func dropsRecord(batch *checkpoint.Batch) func(log string, seq uint64) bool {
	type position struct {
		log string
		seq uint64
	}
	restored := map[position]bool{}
	for _, r := range batch.Append {
		restored[position{r.Log, r.Seq}] = true
	}
	return func(log string, seq uint64) bool {
		from, truncated := batch.Truncate[log]
		return truncated && seq >= from && !restored[position{log, seq}]
	}
}

// source returns the newest record that the changes refer to, or 0.
func (s *storedChanges) source() uint64 {
	return cmp.Or(s.Holder, s.Base.Seq)
}

// needs reports whether the changes need a record that matches. A holder needs
// its base, since pruning rewrites a commit whose parent goes.
func (s *storedChanges) needs(matches func(log string, seq uint64) bool) bool {
	return matches(s.Base.Log, s.Base.Seq) || matches(s.Base.Log, s.source())
}

// itemRef returns where the log of items has the value of one of the writes.
func (s *storedChanges) itemRef(w *storedWrite) record.ItemRef {
	held := cmp.Or(w.Held, &heldValue{})
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %d %d %s", s.Base.Salt, w.Channel, w.Key, held.Index, held.Sum, w.Delta))
	return record.ItemRef{Seq: s.source(), ID: binary.LittleEndian.Uint64(sum[:])}
}

// refers reports whether the write's value depends on the thread.
func (w *storedWrite) refers() bool {
	return w.Held != nil || w.Delta != nil
}

func (w *storedWrite) place() record.ItemPlace {
	return record.ItemPlace{Channel: w.Channel, Key: w.Key}
}

// expandFromAnywhere tries the thread's records, and then its log of items. Records
// that are pruned while they are being read may look damaged.
func (u *Unpacker) expandFromAnywhere(ctx context.Context, stored *storedChanges) ([]channel.Change, error) {
	writes, err := u.expand(ctx, stored)
	if !goneOrDamaged(err) {
		return writes, err
	}
	writes, itemsErr := u.expandFromItems(ctx, stored)
	if errors.Is(itemsErr, checkpoint.ErrNotFound) {
		return nil, err
	}
	return writes, itemsErr
}

func goneOrDamaged(err error) bool {
	return errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, checkpoint.ErrCorrupt)
}

// expandFromItems is [Unpacker.expand] for changes whose records have been dropped.
func (u *Unpacker) expandFromItems(ctx context.Context, stored *storedChanges) ([]channel.Change, error) {
	thread, err := Archive{u.Saver}.thread(u.Thread)
	if err != nil {
		return nil, err
	}
	writes := stored.writes()
	for i, w := range stored.Writes {
		if !w.refers() {
			continue
		}
		writes[i].Delta = false
		writes[i].Data, err = u.items.Read(ctx, thread, stored.itemRef(&w), w.place())
		if err != nil {
			return nil, err
		}
	}
	return writes, nil
}
