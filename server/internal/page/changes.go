package page

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/state"
)

// maxChanges is how many changes of one checkpoint are sent.
const maxChanges = 200

// A changeList says how a checkpoint differs from the one before it on its branch.
type changeList struct {
	Changes []change `json:"changes"`
	More    int      `json:"more"`   // More counts those that are left out.
	Pruned  bool     `json:"pruned"` // Pruned is set if the one before is gone, so that all is new.
}

// A change is to a channel, or to one of its items. With no Before it adds, and with no After it removes.
type change struct {
	Channel string `json:"channel"`
	Item    string `json:"item,omitempty"` // Item is a key, or a position from 1.

	Before *value     `json:"before,omitempty"`
	After  *value     `json:"after,omitempty"`
	Diff   []diffLine `json:"diff,omitempty"` // Diff is set for a change to a text of several lines.

	// Message is set in their place for a conversation, and Removed if that has lost it.
	Message *message `json:"message,omitempty"`
	Removed bool     `json:"removed,omitempty"`
}

func (s *server) showChanges(w http.ResponseWriter, r *http.Request) error {
	id, err := strconv.ParseUint(r.FormValue("checkpoint"), 10, 64)
	if err != nil || id == 0 {
		return web.Invalid("checkpoint must be the id of one")
	}
	t, err := s.read(r.Context(), r.FormValue("thread"))
	if err != nil {
		return err
	}
	namespace := r.FormValue("namespace")
	after, err := t.committed(r.Context(), namespace, id)
	if err != nil {
		return err
	}
	var list changeList
	var before *graph.Snapshot
	if after.Parent != 0 {
		before, err = t.committed(r.Context(), namespace, after.Parent)
		list.Pruned = errors.Is(err, checkpoint.ErrNotFound)
	}
	if err != nil && !list.Pruned {
		return err
	}
	all, err := changesBetween(before, after)
	if err != nil {
		return err
	}
	list.Changes = all[:min(len(all), maxChanges)]
	list.More = len(all) - len(list.Changes)
	return web.WriteJSON(w, list)
}

// committed returns a checkpoint as it was saved, before its tasks had results.
func (t *reading) committed(ctx context.Context, namespace string, id uint64) (*graph.Snapshot, error) {
	for snap, err := range t.History(ctx, namespace, id) {
		if err != nil || snap.Checkpoint == id {
			return snap, err
		}
		break
	}
	return nil, checkpoint.ErrNotFound
}

// changesBetween takes a before that may be nil.
func changesBetween(before, after *graph.Snapshot) ([]change, error) {
	old, oldMessages, err := contentsOf(before)
	if err != nil {
		return nil, err
	}
	now, messages, err := contentsOf(after)
	if err != nil {
		return nil, err
	}
	changes := messageChanges(oldMessages, messages)
	for _, name := range keysOfEither(old, now) {
		changes = append(changes, channelChanges(name, old[name], now[name])...)
	}
	return changes, nil
}

// contentsOf returns the conversation of a snapshot, which may be nil, and its other channels.
func contentsOf(snap *graph.Snapshot) (map[string]json.RawMessage, []model.Message, error) {
	if snap == nil {
		return nil, nil, nil
	}
	values, err := snap.JSON()
	messages := threads.Messages(snap)
	if len(messages) > 0 {
		delete(values, state.Messages.Name())
	}
	return values, messages, err
}

func keysOfEither(a, b map[string]json.RawMessage) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func messageChanges(before, after []model.Message) []change {
	old, kept := map[string]model.Message{}, map[string]bool{}
	for _, m := range before {
		old[m.ID] = m
	}
	changes := []change{}
	for _, m := range after {
		kept[m.ID] = true
		if !reflect.DeepEqual(m, old[m.ID]) {
			changes = append(changes, change{Channel: state.Messages.Name(), Message: new(messageOf(m))})
		}
	}
	for _, m := range before {
		if !kept[m.ID] {
			changes = append(changes, change{Channel: state.Messages.Name(), Message: new(messageOf(m)), Removed: true})
		}
	}
	return changes
}

// channelChanges compares objects by key and lists by position. Either side may be nil.
func channelChanges(name string, before, after json.RawMessage) []change {
	if bytes.Equal(before, after) {
		return nil
	}
	var changes []change
	add := func(item string, old, now json.RawMessage) {
		if !bytes.Equal(old, now) {
			changes = append(changes, change{Channel: name, Item: item, Before: valueOf(old), After: valueOf(now), Diff: textDiff(old, now)})
		}
	}
	oldEntries, entries, areObjects := decodeBoth[map[string]json.RawMessage](before, after)
	oldItems, items, areLists := decodeBoth[[]json.RawMessage](before, after)
	switch {
	case areObjects:
		for _, key := range keysOfEither(oldEntries, entries) {
			add(key, oldEntries[key], entries[key])
		}
	case areLists:
		for i := range max(len(oldItems), len(items)) {
			add(strconv.Itoa(i+1), itemAt(oldItems, i), itemAt(items, i))
		}
	}
	if changes == nil {
		add("", before, after)
	}
	return changes
}

// decodeBoth reports whether each of two values is a T, or nil.
func decodeBoth[T any](a, b json.RawMessage) (first, second T, ok bool) {
	firstFits := a == nil || json.Unmarshal(a, &first) == nil
	secondFits := b == nil || json.Unmarshal(b, &second) == nil
	return first, second, firstFits && secondFits
}

func itemAt(items []json.RawMessage, i int) json.RawMessage {
	if i >= len(items) {
		return nil
	}
	return items[i]
}

// textDiff returns nil unless both values are strings that are sent whole, and one has several lines.
func textDiff(before, after json.RawMessage) []diffLine {
	if before == nil || after == nil || max(len(before), len(after)) > maxValue {
		return nil
	}
	old, now, areTexts := decodeBoth[string](before, after)
	if !areTexts || !strings.Contains(old+now, "\n") {
		return nil
	}
	return diff(old, now)
}
