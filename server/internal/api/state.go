package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// locate returns the point in a thread that a client gives as an address, an id or both.
func locate(thread string, address *wire.Checkpoint, id string) (at graph.Options, err error) {
	at.Thread = thread
	if address != nil {
		at.Namespace, id = address.Namespace, cmp.Or(address.ID, id)
	}
	var ok bool
	at.Checkpoint, ok = wire.ParseCheckpointID(id)
	if !ok && id != "" {
		return at, fmt.Errorf("thread %q: checkpoint %.64q: %w", thread, id, checkpoint.ErrNotFound)
	}
	return at, nil
}

func addressOf(snap *graph.Snapshot, n uint64) *wire.Checkpoint {
	if n == 0 {
		return nil
	}
	return &wire.Checkpoint{ThreadID: snap.Thread, Namespace: snap.Namespace, ID: wire.CheckpointID(n)}
}

func showSource(snap *graph.Snapshot) wire.StateMetadata {
	if snap.Source == graph.SourceStep {
		return wire.StateMetadata{Source: "loop", Step: snap.Step}
	}
	return wire.StateMetadata{Source: string(snap.Source), Step: snap.Step}
}

// showState takes nil for a thread that has never run.
func showState(snap *graph.Snapshot) (shown *wire.State, err error) {
	shown = &wire.State{Values: wire.Object{}, Next: []string{}, Tasks: []wire.Task{}, Interrupts: []wire.Interrupt{}}
	if snap == nil {
		return shown, nil
	}
	shown.Checkpoint = addressOf(snap, snap.Checkpoint)
	shown.Parent = addressOf(snap, snap.Parent)
	shown.Metadata = showSource(snap)
	shown.CreatedAt = new(snap.Time.UTC())
	shown.Waits = threads.TaskWaits(snap)
	// Clients take a state with a next node and no interrupt for a breakpoint, and offer to continue it.
	if len(shown.Waits) == 0 || len(snap.Interrupts) > 0 {
		shown.Next = append(shown.Next, snap.Next()...)
	}
	byLeader := map[string]wire.Interrupt{} // A group is listed under the task of its first member.
	for _, group := range wire.Groups(snap.Interrupts) {
		in := group.Interrupt()
		byLeader[group[0].ID] = in
		shown.Interrupts = append(shown.Interrupts, in)
	}
	for _, t := range snap.Tasks {
		task := wire.Task{ID: t.ID, Name: t.Node, Path: []string{t.Node}, Interrupts: []wire.Interrupt{}}
		for _, id := range t.Interrupts {
			if in, leads := byLeader[id]; leads {
				task.Interrupts = append(task.Interrupts, in)
			}
		}
		if t.Error != "" {
			task.Error = &t.Error
		}
		if t.Done {
			task.Result = wire.Object{} // Its writes are among the values.
		}
		if n := len(t.Children); n > 0 {
			task.Checkpoint = &wire.Checkpoint{ThreadID: snap.Thread, Namespace: t.Children[n-1].Namespace}
		}
		shown.Tasks = append(shown.Tasks, task)
	}
	shown.Values, err = showValues(&snap.Values)
	return shown, err
}

// addChildren gives each task the state of its child run, at every depth.
func addChildren(ctx context.Context, t *threads.Thread, shown *wire.State) error {
	for i, task := range shown.Tasks {
		if task.Checkpoint == nil {
			continue
		}
		snap, err := t.State(ctx, task.Checkpoint.Namespace)
		if errors.Is(err, checkpoint.ErrNotFound) {
			continue // The state has been pruned.
		}
		if err != nil {
			return err
		}
		shown.Tasks[i].State, err = showState(snap)
		if err != nil {
			return err
		}
		if err := addChildren(ctx, t, shown.Tasks[i].State); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) getState(w http.ResponseWriter, r *http.Request) error {
	subgraphs, err := queryBool(r, "subgraphs")
	if err != nil {
		return err
	}
	return s.writeState(w, r, &wire.Checkpoint{ID: r.PathValue("checkpoint")}, subgraphs)
}

func (s *server) findState(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Checkpoint *wire.Checkpoint `json:"checkpoint"`
		Subgraphs  bool             `json:"subgraphs"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	return s.writeState(w, r, req.Checkpoint, req.Subgraphs)
}

// locateIn is locate for the thread in a request's path, which must exist.
func (s *server) locateIn(r *http.Request, address *wire.Checkpoint, id string) (*threads.Thread, graph.Options, error) {
	t, err := s.namedThread(r)
	if err != nil {
		return nil, graph.Options{}, err
	}
	at, err := locate(t.Head.ID, address, id)
	return t, at, err
}

func (s *server) writeState(w http.ResponseWriter, r *http.Request, address *wire.Checkpoint, subgraphs bool) error {
	t, at, err := s.locateIn(r, address, "")
	if err != nil {
		return err
	}
	snap, err := t.StateAt(r.Context(), at.Namespace, at.Checkpoint)
	if err != nil {
		return err
	}
	shown, err := showState(snap)
	if err == nil && subgraphs {
		err = addChildren(r.Context(), t, shown)
	}
	if err != nil {
		return err
	}
	if snap == nil || snap.Status == "" || at.Namespace != "" {
		return web.WriteJSON(w, shown)
	}
	// Only the thread's newest state knows what has been spent.
	return web.WriteJSON(w, struct {
		*wire.State
		Usage    threads.Usage `json:"usage"`
		RunUsage threads.Usage `json:"run_usage"`
	}{shown, threads.ThreadUsage(snap), threads.RunUsage(snap)})
}

func (s *server) updateState(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Values       json.RawMessage  `json:"values"`
		AsNode       string           `json:"as_node"`
		Checkpoint   *wire.Checkpoint `json:"checkpoint"`
		CheckpointID string           `json:"checkpoint_id"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	t, at, err := s.locateIn(r, req.Checkpoint, req.CheckpointID)
	if err != nil {
		return err
	}
	name, err := t.GraphName(r.Context())
	if err != nil {
		return err
	}
	g := s.threads.Graph(name)
	if g == nil {
		return web.Refuse(http.StatusBadRequest, "thread %q has no graph here: set graph_id in its metadata to one of %q", t.Head.ID, s.threads.GraphNames())
	}
	updates, err := s.newDecoder(g, at).decode(r.Context(), "values", req.Values)
	if err != nil {
		return err
	}
	snap, err := t.Update(r.Context(), g, threads.Edit{Namespace: at.Namespace, Checkpoint: at.Checkpoint, AsNode: req.AsNode, Updates: updates})
	if err != nil {
		return asInvalidEdit(err)
	}
	return web.WriteJSON(w, map[string]*wire.Checkpoint{"checkpoint": addressOf(snap, snap.Checkpoint)})
}

// asInvalidEdit takes an error that is not the storage's to be the edit's own, such
// as an unknown node or message.
func asInvalidEdit(err error) error {
	storage := []error{checkpoint.ErrCorrupt, checkpoint.ErrNewerFormat, checkpoint.ErrReadOnly, context.Canceled}
	if web.StatusOf(err) != http.StatusInternalServerError || slices.ContainsFunc(storage, func(e error) bool { return errors.Is(err, e) }) {
		return err
	}
	return web.Invalid("%w", err)
}

// A bound is a checkpoint's id, which clients give alone, in an address or in a config.
type bound string

func (b *bound) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(b))
	}
	var forms struct {
		wire.Checkpoint
		Configurable wire.Checkpoint `json:"configurable"`
	}
	err := json.Unmarshal(data, &forms)
	*b = bound(cmp.Or(forms.ID, forms.Configurable.ID))
	return err
}

func (s *server) history(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		window
		Before     bound            `json:"before"`
		Metadata   wire.Object      `json:"metadata"`
		Checkpoint *wire.Checkpoint `json:"checkpoint"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	t, from, err := s.locateIn(r, req.Checkpoint, "")
	before, badBefore := locate(from.Thread, nil, string(req.Before))
	if err := cmp.Or(err, badBefore, req.check()); err != nil {
		return err
	}
	// Only this shows what the thread waits for, and clients look in the history. A
	// later page does not have it, and so need not load it.
	loadNewest := sync.OnceValues(func() (*graph.Snapshot, error) { return t.State(r.Context(), from.Namespace) })
	if before.Checkpoint == 0 {
		if _, err := loadNewest(); err != nil {
			return err
		}
	}
	from.Checkpoint = cmp.Or(from.Checkpoint, before.Checkpoint)
	return web.WriteList(s.mux, w, r, func(yield func(*wire.State, error) bool) {
		left := req.Limit
		seen := 0
		for snap, err := range t.History(r.Context(), from.Namespace, from.Checkpoint) {
			if err != nil {
				yield(nil, err)
				return
			}
			seen++
			source, _ := objectOf(showSource(snap)) // A string and a number always encode.
			if before.Checkpoint != 0 && snap.Checkpoint >= before.Checkpoint || !holds(source, req.Metadata) {
				continue
			}
			if seen == 1 {
				newest, err := loadNewest()
				if err != nil {
					yield(nil, err)
					return
				}
				if newest != nil && snap.Checkpoint == newest.Checkpoint {
					snap = newest
				}
			}
			left--
			if !yield(showState(snap)) || left == 0 {
				return
			}
		}
	})
}
