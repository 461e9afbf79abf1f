package graph

import (
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/state"
)

// An Input says how a call starts. The zero Input starts a new run from
// [Start] and writes nothing.
type Input struct {
	mode    inputMode
	edit    editor.Edit
	answers []Answer
	at      time.Time
}

// An inputMode says which constructor made an input. The numbers are stored.
type inputMode uint8

const (
	newRun inputMode = iota
	resume
	replay
	wake
)

// With starts a new run from [Start], after writing updates to the thread's
// state.
//
// For a child run, updates are its arguments: a channel that they write starts
// empty instead of with the parent's value, and is not handed back.
func With(updates ...state.Update) Input { return Input{edit: editor.Edit{Updates: updates}} }

// Resume continues a thread's unfinished work, answering any subset of its
// interrupts. With no answers it continues after a crash, failure, drain or
// breakpoint, and wakes the tasks whose time or signal has come.
// If one answer is invalid, nothing changes. The run goes on with
// the settings that it was started with; see [Run].
//
// On a finished thread it runs nothing and returns the final state, so it is
// safe to call after a crash that may have come too late to matter.
func Resume(answers ...Answer) Input { return Input{mode: resume, answers: answers} }

// Wake is a [Resume] that continues a paused thread only if the time or the signal
// of some task has come, and that passes no breakpoint. A queue uses it.
func Wake() Input { return Input{mode: wake} }

// At returns the input as if it were given at an earlier time. Deadlines and sleeps
// are judged at that time, so that an answer which waits its turn is not too late.
func (in Input) At(given time.Time) Input {
	in.at = given
	return in
}

// Replay runs again from [Options.Checkpoint], on a new branch that becomes
// the thread's newest. Results and answers after that point are forgotten, and
// the old branch stays in the history.
func Replay() Input { return Input{mode: replay} }

// With returns the input with more updates, which are written before anything runs.
func (in Input) With(updates ...state.Update) Input {
	in.edit.Updates = slices.Concat(in.edit.Updates, updates)
	return in
}

// And returns the input with more targets, which run in its first step. If that
// step is already planned, their writes apply after those of its tasks.
func (in Input) And(targets ...Target) Input {
	in.edit.Targets = slices.Clip(in.edit.Targets)
	for _, to := range targets {
		in.edit.Targets = append(in.edit.Targets, to.spec)
	}
	return in
}

// Answers returns the answers that were given to [Resume].
func (in Input) Answers() []Answer { return slices.Clone(in.answers) }
