package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

// newest returns the newest state of a thread or of a child run in it, or nil
// if the thread has never run.
func (s *Server) newest(ctx context.Context, head checkpoint.Thread, namespace string) (snap *graph.Snapshot, err error) {
	at, g := graph.Options{Thread: head.ID, Namespace: namespace}, s.threadGraph(head)
	if g != nil {
		snap, err = g.State(ctx, at) // which can apply the reducers of a step that is part-way
	}
	if g == nil || errors.Is(err, graph.ErrChanged) {
		snap, err = s.archive.State(ctx, at)
	}
	if namespace == "" && errors.Is(err, checkpoint.ErrNotFound) {
		return nil, nil
	}
	return snap, err
}

// stateAt is like newest for any checkpoint. Given the newest one's number, it
// still shows the progress of its step.
func (s *Server) stateAt(ctx context.Context, head checkpoint.Thread, at graph.Options) (*graph.Snapshot, error) {
	snap, err := s.newest(ctx, head, at.Namespace)
	if err != nil || at.Checkpoint == 0 || snap != nil && snap.Checkpoint == at.Checkpoint {
		return snap, err
	}
	return s.archive.State(ctx, at)
}

// locate returns the point in a thread that a client gives as an address, an id or both.
func locate(thread string, address *wire.Checkpoint, id string) (at graph.Options, err error) {
	if at.Thread = thread; address != nil {
		at.Namespace, id = address.Namespace, cmp.Or(address.ID, id)
	}
	var ok bool
	if at.Checkpoint, ok = wire.ParseCheckpointID(id); !ok && id != "" {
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
	shown.Checkpoint, shown.Parent = addressOf(snap, snap.Checkpoint), addressOf(snap, snap.Parent)
	shown.Metadata, shown.CreatedAt = showSource(snap), new(snap.Time.UTC())
	shown.Next, shown.Interrupts = append(shown.Next, snap.Next()...), wire.FromInterrupts(snap.Interrupts)
	byID := map[string]wire.Interrupt{}
	for _, in := range shown.Interrupts {
		byID[in.ID] = in
	}
	for _, t := range snap.Tasks {
		task := wire.Task{ID: t.ID, Name: t.Node, Path: []string{t.Node}, Interrupts: []wire.Interrupt{}}
		for _, id := range t.Interrupts {
			task.Interrupts = append(task.Interrupts, byID[id])
		}
		if t.Error != "" {
			task.Error = &t.Error
		}
		if t.Done {
			task.Result = wire.Object{} // its writes are among the values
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
func (s *Server) addChildren(ctx context.Context, head checkpoint.Thread, shown *wire.State) error {
	for i, task := range shown.Tasks {
		if task.Checkpoint == nil {
			continue
		}
		snap, err := s.newest(ctx, head, task.Checkpoint.Namespace)
		if errors.Is(err, checkpoint.ErrNotFound) {
			continue // pruned
		} else if err != nil {
			return err
		}
		if shown.Tasks[i].State, err = showState(snap); err != nil {
			return err
		}
		if err := s.addChildren(ctx, head, shown.Tasks[i].State); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) getState(w http.ResponseWriter, r *http.Request) error {
	subgraphs, err := queryBool(r, "subgraphs")
	if err != nil {
		return err
	}
	return s.writeState(w, r, &wire.Checkpoint{ID: r.PathValue("checkpoint")}, subgraphs)
}

func (s *Server) findState(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Checkpoint *wire.Checkpoint `json:"checkpoint"`
		Subgraphs  bool             `json:"subgraphs"`
	}
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	return s.writeState(w, r, req.Checkpoint, req.Subgraphs)
}

// locateIn is locate for the thread in a request's path, which must exist.
func (s *Server) locateIn(r *http.Request, address *wire.Checkpoint, id string) (head checkpoint.Thread, at graph.Options, err error) {
	if head, err = s.threadHead(r.Context(), r.PathValue("thread")); err == nil {
		at, err = locate(head.ID, address, id)
	}
	return head, at, err
}

func (s *Server) writeState(w http.ResponseWriter, r *http.Request, address *wire.Checkpoint, subgraphs bool) error {
	head, at, err := s.locateIn(r, address, "")
	if err != nil {
		return err
	}
	snap, err := s.stateAt(r.Context(), head, at)
	if err != nil {
		return err
	}
	shown, err := showState(snap)
	if err == nil && subgraphs {
		err = s.addChildren(r.Context(), head, shown)
	}
	if err != nil {
		return err
	}
	return writeJSON(w, shown)
}

func (s *Server) updateState(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Values       json.RawMessage  `json:"values"`
		AsNode       string           `json:"as_node"`
		Checkpoint   *wire.Checkpoint `json:"checkpoint"`
		CheckpointID string           `json:"checkpoint_id"`
	}
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	head, at, err := s.locateIn(r, req.Checkpoint, req.CheckpointID)
	if err != nil {
		return err
	}
	g := s.threadGraph(head)
	if g == nil {
		return refuse(http.StatusBadRequest, "thread %q has no graph here: set graph_id in its metadata to one of %q", head.ID, s.graphNames())
	}
	updates, err := decodeUpdates(g, "values", req.Values)
	if err != nil {
		return err
	}
	if open, err := s.openRuns(r.Context(), head.ID); err != nil || len(open) > 0 {
		return cmp.Or(err, fmt.Errorf("thread %q: %w: wait for its runs, or cancel them", head.ID, queue.ErrBusy))
	}
	var snap *graph.Snapshot
	if req.AsNode == "" {
		snap, err = g.Update(r.Context(), at, updates...)
	} else {
		snap, err = g.UpdateAs(r.Context(), at, req.AsNode, updates...)
	}
	if err != nil {
		return blameEdit(err)
	}
	return writeJSON(w, map[string]*wire.Checkpoint{"checkpoint": addressOf(snap, snap.Checkpoint)})
}

// blameEdit takes an error that is not the storage's to be the edit's own, such
// as an unknown node or message.
func blameEdit(err error) error {
	storage := []error{checkpoint.ErrCorrupt, checkpoint.ErrNewerFormat, checkpoint.ErrReadOnly, context.Canceled}
	if statusOf(err) != http.StatusInternalServerError || slices.ContainsFunc(storage, func(e error) bool { return errors.Is(err, e) }) {
		return err
	}
	return invalid("%w", err)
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

func (s *Server) history(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		window
		Before     bound            `json:"before"`
		Metadata   wire.Object      `json:"metadata"`
		Checkpoint *wire.Checkpoint `json:"checkpoint"`
	}
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	head, from, err := s.locateIn(r, req.Checkpoint, "")
	before, badBefore := locate(head.ID, nil, string(req.Before))
	if err := cmp.Or(err, badBefore, req.check()); err != nil {
		return err
	}
	// Only this shows what the thread waits for, and clients look in the history.
	newest, err := s.newest(r.Context(), head, from.Namespace)
	if err != nil {
		return err
	}
	from.Checkpoint = cmp.Or(from.Checkpoint, before.Checkpoint)
	return writeList(s, w, r, func(yield func(*wire.State, error) bool) {
		left := req.Limit
		for snap, err := range s.archive.History(r.Context(), from) {
			if err != nil {
				yield(nil, err)
				return
			}
			source, _ := objectOf(showSource(snap)) // a string and a number always encode
			if before.Checkpoint != 0 && snap.Checkpoint >= before.Checkpoint || !holds(source, req.Metadata) {
				continue
			}
			if newest != nil && snap.Checkpoint == newest.Checkpoint {
				snap = newest
			}
			if left--; !yield(showState(snap)) || left == 0 {
				return
			}
		}
	})
}
