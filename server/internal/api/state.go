package api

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
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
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

// parentOf returns the address of the checkpoint before a state. Clients edit a message by
// branching from there, so the thread's first checkpoint has one too.
func parentOf(snap *graph.Snapshot) *wire.Checkpoint {
	if snap.Parent == 0 && snap.Namespace == "" {
		return addressOf(snap, graph.Origin)
	}
	return addressOf(snap, snap.Parent)
}

// showState takes nil for a thread that has never run.
func showState(snap *graph.Snapshot) (shown *wire.State, err error) {
	shown = &wire.State{Values: wire.Object{}, Next: []string{}, Tasks: []wire.Task{}, Metadata: wire.Object{"step": json.RawMessage("0")}, Interrupts: []wire.Interrupt{}}
	if snap == nil {
		return shown, nil
	}
	shown.Checkpoint = addressOf(snap, snap.Checkpoint)
	shown.Parent = parentOf(snap)
	shown.Metadata = metadataOf(snap, queue.Run{})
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
		task := wire.Task{ID: t.ID, Name: t.Node, Path: []json.RawMessage{wire.Quote(t.Node)}, Interrupts: []wire.Interrupt{}}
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
	addCalls(shown, snap)
	shown.Values, err = showValues(&snap.Values)
	return shown, err
}

// addChildren gives each task the state of its child run, at every depth.
func addChildren(ctx context.Context, t *threads.Thread, authors *authors, shown *wire.State) error {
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
		shown.Tasks[i].State, err = authors.showState(snap)
		if err != nil {
			return err
		}
		if err := addChildren(ctx, t, authors, shown.Tasks[i].State); err != nil {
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
	if err != nil {
		return nil, at, err
	}
	at.Namespace, err = resolveNamespace(r.Context(), t, at.Namespace)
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
	authors := authorsOf(r.Context(), t)
	defer authors.close()
	shown, err := authors.showState(snap)
	if err == nil && subgraphs {
		err = addChildren(r.Context(), t, authors, shown)
	}
	if err != nil {
		return err
	}
	// With no next node, a front end that has just loaded would not follow the run.
	run, busy := t.Current()
	if busy && run.UpTo == 0 && at.Namespace == "" && at.Checkpoint == 0 && len(shown.Tasks) == 0 {
		shown.Next = []string{graph.Start}
	}
	if at.Checkpoint == graph.Origin {
		shown.Checkpoint = &wire.Checkpoint{ThreadID: at.Thread, ID: wire.CheckpointID(graph.Origin)}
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
