package graph

import "github.com/deepgraph-go/deepgraph/graph/internal/record"

// Pin says that the task's run has done something that starting it afresh would repeat or
// lose, and that is no [Effect], such as starting work on another server. If the run is a
// child, then neither other input nor [Retry.Afresh] replaces it, or any child above it.
// Taking a signal or steering pins a run too.
func (t *Task) Pin() error {
	if err := t.checkRunning(); err != nil {
		return err
	}
	t.pin()
	return t.run.session.thread.Sync()
}

// pin queues the notes of a pin, which are then saved before anything else that t saves.
func (t *Task) pin() {
	for r := t.run; r.caller != nil; r = r.parent() {
		r.caller.pinChild(record.LogOf(r.log.Namespace))
	}
}

func (t *Task) pinChild(id string) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.memo.pinned[id] {
		return
	}
	if t.memo.pinned == nil {
		t.memo.pinned = map[string]bool{}
	}
	t.memo.pinned[id] = true
	t.run.log.SaveNote(int(t.index), record.Note{Kind: record.ChildPinned, ID: id})
}
