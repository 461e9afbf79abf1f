package api

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

// The stream modes.
const (
	modeValues      = "values"
	modeUpdates     = "updates"
	modeTuples      = "messages-tuple"
	modeMessages    = "messages"
	modeCustom      = "custom"
	modeTasks       = "tasks"
	modeCheckpoints = "checkpoints"
	modeDebug       = "debug"
)

const (
	messageKinds = graph.EventToken | graph.EventUpdate
	taskKinds    = graph.EventTaskStart | graph.EventUpdate | graph.EventInterrupt | graph.EventTaskEnd
)

// modeKinds is the events that each mode is made from.
var modeKinds = map[string]graph.EventKind{
	modeValues: graph.EventValues, modeUpdates: graph.EventUpdate, modeTuples: messageKinds, modeMessages: messageKinds,
	modeCustom: graph.EventProgress, modeTasks: taskKinds, modeCheckpoints: graph.EventValues, modeDebug: taskKinds | graph.EventValues,

	// Front ends ask for these along with the others, and do without.
	"events": 0, "tools": 0, "lifecycle": 0,
}

func checkModes(modes []string) error {
	for _, mode := range modes {
		if _, ok := modeKinds[mode]; !ok {
			return oneOf("stream_mode", cmp.Or(mode, " "), slices.Sorted(maps.Keys(modeKinds))...)
		}
	}
	return nil
}

// An encoder turns a run's events into the frames that one client wants.
type encoder struct {
	run  queue.Run
	view runData

	kinds    graph.EventKind // kinds are the events that the encoder needs.
	stateful graph.EventKind // stateful are the kinds whose frames depend on earlier events.

	drafts     map[string]*draft      // drafts has the unfinished messages, by id.
	sent       map[string]bool        // sent has the ids of the finished messages.
	tasks      map[string]*taskResult // tasks has those under way, by id.
	checkpoint uint64                 // checkpoint is that of the outermost values that were sent last.

	frames []frame // frames collects those of the current event.
}

func newEncoder(run queue.Run, view runData) *encoder {
	enc := &encoder{
		run: run, view: view, kinds: graph.EventEnd,
		drafts: map[string]*draft{}, sent: map[string]bool{}, tasks: map[string]*taskResult{},
	}
	for _, mode := range view.Modes {
		enc.kinds |= modeKinds[mode]
		if mode != modeUpdates {
			enc.stateful |= modeKinds[mode] & (messageKinds | taskKinds)
		}
	}
	return enc
}

func (enc *encoder) wants(modes ...string) bool {
	return slices.ContainsFunc(modes, func(mode string) bool { return slices.Contains(enc.view.Modes, mode) })
}

// emit adds a frame, under the event's namespace.
func (enc *encoder) emit(name string, e *queue.Event, data any) {
	if e.Namespace != "" {
		name += "|" + e.Namespace
	}
	enc.frames = append(enc.frames, frame{name: name, data: data})
}

// emitIf is emit for a mode whose frames have its name.
func (enc *encoder) emitIf(mode string, e *queue.Event, data any) {
	if enc.wants(mode) {
		enc.emit(mode, e, data)
	}
}

// emitDebug is emitIf for a mode that debug also carries.
func (enc *encoder) emitDebug(mode, kind string, e *queue.Event, payload any) {
	enc.emitIf(mode, e, payload)
	enc.emitIf(modeDebug, e, struct {
		Type    string    `json:"type"`
		Step    int       `json:"step"`
		Time    time.Time `json:"timestamp"`
		Payload any       `json:"payload"`
	}{kind, e.Step, time.Now().UTC(), payload})
}

func (enc *encoder) encode(e queue.Event) (_ []frame, err error) {
	enc.frames = nil
	switch e.Kind {
	case graph.EventValues:
		err = enc.values(&e)
	case graph.EventToken:
		enc.token(&e)
	case graph.EventUpdate:
		enc.finishMessages(&e)
		err = enc.update(&e)
	case graph.EventProgress:
		enc.emitIf(modeCustom, &e, e.Progress)
	case graph.EventTaskStart:
		enc.emitDebug(modeTasks, "task", &e, taskStart{ID: e.TaskID, Name: e.Node, Interrupts: []wire.Interrupt{}, Triggers: []string{}})
	case graph.EventInterrupt:
		task := enc.task(&e)
		task.Interrupts = append(task.Interrupts, wire.FromInterrupt(*e.Interrupt))
	case graph.EventTaskEnd:
		task := enc.task(&e)
		delete(enc.tasks, e.TaskID)
		if e.Err != nil && !errors.Is(e.Err, graph.ErrPaused) {
			task.Error = e.Err.Error()
		}
		enc.emitDebug(modeTasks, "task_result", &e, task)
	case graph.EventEnd:
		err = enc.end(&e)
	}
	return enc.frames, err
}

type taskStart struct {
	ID         string           `json:"id"`
	Name       string           `json:"name"`
	Input      struct{}         `json:"input"` // Clients recognise a start by this key.
	Triggers   []string         `json:"triggers"`
	Interrupts []wire.Interrupt `json:"interrupts"`
}

type taskResult struct {
	ID         string           `json:"id"`
	Name       string           `json:"name"`
	Result     wire.Object      `json:"result"`
	Error      string           `json:"error,omitempty"`
	Interrupts []wire.Interrupt `json:"interrupts"`
}

func (enc *encoder) task(e *queue.Event) *taskResult {
	if enc.tasks[e.TaskID] == nil {
		enc.tasks[e.TaskID] = &taskResult{ID: e.TaskID, Name: e.Node, Result: wire.Object{}, Interrupts: []wire.Interrupt{}}
	}
	return enc.tasks[e.TaskID]
}

func (enc *encoder) update(e *queue.Event) error {
	if !enc.wants(modeUpdates, modeTasks, modeDebug) {
		return nil
	}
	changes, err := showChanges(e.Update)
	if enc.wants(modeTasks, modeDebug) {
		enc.task(e).Result = changes
	}
	enc.emitIf(modeUpdates, e, map[string]wire.Object{e.Node: changes})
	return err
}

// A config is how a checkpoint's event gives an address.
type config struct {
	Configurable *wire.Checkpoint `json:"configurable"`
}

func (enc *encoder) values(e *queue.Event) error {
	shown, err := showState(e.State)
	if err != nil {
		return err
	}
	shown.Metadata = metadataOf(e.State, enc.run)
	if e.Namespace == "" {
		enc.checkpoint = e.State.Checkpoint
	}
	enc.emitIf(modeValues, e, shown.Values)
	payload := struct {
		*wire.State
		Config config  `json:"config"`
		Parent *config `json:"parent_config"`
	}{State: shown, Config: config{shown.Checkpoint}}
	if shown.Parent != nil {
		payload.Parent = &config{shown.Parent}
	}
	enc.emitDebug(modeCheckpoints, "checkpoint", e, payload)
	return nil
}

func (enc *encoder) end(e *queue.Event) error {
	snap := e.State
	paused := snap != nil && snap.Status == checkpoint.Paused
	if snap != nil && enc.wants(modeValues) {
		// Clients read nothing else from values that have interrupts, so what a
		// step has written part-way goes first.
		if snap.Checkpoint != enc.checkpoint || len(snap.Next()) < len(snap.Tasks) {
			values, err := showValues(&snap.Values)
			if err != nil {
				return err
			}
			enc.emit(modeValues, e, values)
		}
		if paused {
			values, err := result(snap)
			if err != nil {
				return err
			}
			enc.emit(modeValues, e, values)
		}
	}
	if paused {
		enc.emitIf(modeUpdates, e, map[string][]wire.Interrupt{wire.InterruptKey: wire.FromInterrupts(snap.Interrupts)})
	}
	enc.frames = append(enc.frames, enc.ending(snap, e.Err)...)
	return nil
}

func (enc *encoder) metadata(attempt int) frame {
	return frame{name: "metadata", data: struct {
		Run     string `json:"run_id"`
		Thread  string `json:"thread_id"`
		Attempt int    `json:"attempt"`
	}{enc.run.ID, enc.run.Thread, attempt}}
}

// ending returns the last frames of a run that ended with err, or nil.
func (enc *encoder) ending(last *graph.Snapshot, err error) (frames []frame) {
	status := wire.RunSuccess
	if err != nil {
		failure := failureOf(last, err)
		status = wire.RunInterrupted
		if failure.Error != cancelled {
			status, frames = wire.RunError, []frame{{name: "error", data: failure}}
		}
	}
	return append(frames, frame{name: "end", data: struct {
		Run      string `json:"run_id"`
		Status   string `json:"status"`
		Steering string `json:"steering,omitempty"`
		Joined   string `json:"joined_run_id,omitempty"`
	}{enc.run.ID, status, steeringOf(enc.run), enc.run.Joined}})
}
