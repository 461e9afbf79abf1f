package queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/eventlog"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// formatVersion is that of the runs that this release stores. Version 1 had no
// roles, waits or crash counts, and reads as a run that has none.
const formatVersion = 2

// An entry is a run as it is stored. This is its state machine, and the methods
// in this file are the only way through it:
//
//	          start               decide              end           close
//	pending ---------> executing --------> decided -------> ended ---------> closed
//	  |  ^                 |                  ^
//	  |  +-----------------+                  |
//	  |   suspend, sleep, crashed             |
//	  +---------------------------------------+
//	   decide: cancelled unstarted, or continued to its end by another run
//
// A pending run may have a wait, which says why it is not executing. A decided
// run has an outcome but is still open, and shows as Running. It ends once the
// thread is free or the next run starts, so whoever sees the outcome does not
// find the thread claimed by the run. A run that is rolled back is removed
// where it would have ended.
type entry struct {
	stored checkpoint.Run

	// changed is set if the entry must be stored again, along with newEvents.
	changed   bool
	newEvents []checkpoint.Record

	// was has what the run's messages were made from when the entry was read.
	was struct {
		timer   time.Time
		offered bool
		noticed string
	}

	Version   int             `json:"v"`
	Graph     string          `json:"graph"`
	IfBusy    Strategy        `json:"if_busy"`
	Data      json.RawMessage `json:"data,omitempty"`
	Temporary bool            `json:"temporary,omitempty"`
	Created   time.Time       `json:"created"`
	Updated   time.Time       `json:"updated"`

	// Role says what the run does about a pause. Answers lists the interrupts
	// that it answers, and Abandons is the one pause that it may drop.
	Role     role     `json:"role,omitempty"`
	Answers  []string `json:"answers,omitempty"`
	Abandons *pause   `json:"abandons,omitempty"`

	// Offered is set while the run's input is in the inbox as steering. Joined is
	// the run that has taken it from there.
	Offered bool   `json:"offered,omitempty"`
	Joined  string `json:"joined,omitempty"`

	// Schedule is the id of the schedule that started the run, if one did.
	Schedule string `json:"schedule,omitempty"`

	// Parent is set if the run's graph starts background tasks, and Reads if the run was
	// started to read their reports.
	Parent bool `json:"parent,omitempty"`
	Reads  bool `json:"reads,omitempty"`

	// Task is set if the run is that of a background task. Ordered is set if its parent
	// sent it, and Hushed if its parent has stopped it.
	Task    bool `json:"task,omitempty"`
	Ordered bool `json:"ordered,omitempty"`
	Hushed  bool `json:"hushed,omitempty"`

	// Slept is set once the run has waited for a time or a signal. Wakes is set if
	// the queue added it to wake a thread that had no such run.
	Slept bool `json:"slept,omitempty"`
	Wakes bool `json:"wakes,omitempty"`

	// Behind is set once a delayed run has joined the line. It is the Seq of the last
	// run there, and Nth counts the delayed runs that have joined behind that one.
	Behind uint64 `json:"behind,omitempty"`
	Nth    int    `json:"nth,omitempty"`

	// Overtook is set if the run has started ahead of one that was stored before it.
	Overtook bool `json:"overtook,omitempty"`

	// Quiet is set if the run's outcome needs no notice. Noticed is a digest of the interrupts of
	// the last notice that was given while the run waited out an outage.
	Quiet   bool   `json:"quiet,omitempty"`
	Noticed string `json:"noticed,omitempty"`

	// Generations counts those given out while this was the thread's oldest
	// run with no outcome.
	Generations uint64 `json:"generations,omitempty"`

	Attempt   int         `json:"attempt,omitempty"`
	Executing bool        `json:"executing,omitempty"`
	Wait      *storedWait `json:"wait,omitempty"`

	// Events is how many events the run's log holds.
	Events int `json:"events,omitempty"`

	// Live is set if the latest attempt shows events before they are stored.
	Live bool `json:"live,omitempty"`

	// Crashes counts the attempts that have died with their process since the
	// run last saved anything. CrashesAlone counts those of them that had the
	// process to themselves, as the current attempt has while Alone is set.
	Crashes      int  `json:"crashes,omitempty"`
	CrashesAlone int  `json:"crashes_alone,omitempty"`
	Alone        bool `json:"alone,omitempty"`

	// Reprieves counts the times that saving has cleared those counts, in attempts
	// that began at the outermost graph's checkpoint ReprievedAt.
	Reprieves   int    `json:"reprieves,omitempty"`
	ReprievedAt uint64 `json:"reprieved_at,omitempty"`

	// Outages counts the attempts in a row that an outage has ended at the same
	// point, which Checkpoint and ModelCalls identify.
	Outages    int   `json:"outages,omitempty"`
	ModelCalls int64 `json:"model_calls,omitempty"`

	// Applied is set by the write that stores the run's input, so that a later
	// attempt resumes instead. The other two are the thread's head before that.
	Applied      bool              `json:"applied,omitempty"`
	SeqBefore    uint64            `json:"seq_before,omitempty"`
	StatusBefore checkpoint.Status `json:"status_before,omitempty"`

	// Cancel and Rollback are set when someone has asked for them.
	Cancel   bool `json:"cancel,omitempty"`
	Rollback bool `json:"rollback,omitempty"`

	Outcome Status       `json:"outcome,omitempty"`
	Error   *storedError `json:"error,omitempty"`

	// GaveBack is set if the run has failed by giving an answer back, so its question still waits.
	GaveBack bool `json:"gave_back,omitempty"`

	// Checkpoint is where the last attempt that was suspended or decided left
	// the thread.
	Checkpoint uint64 `json:"checkpoint,omitempty"`

	// PartWay is the Seq of the snapshot that the run ended with, if that is past Checkpoint.
	PartWay uint64 `json:"part_way,omitempty"`
}

// A storedWait is a [Wait] as an entry keeps it.
type storedWait struct {
	Reason Reason       `json:"reason"`
	Until  time.Time    `json:"until,omitzero"`
	Error  *storedError `json:"error,omitempty"`
}

// threadStatus gives the status in which each outcome leaves a thread.
var threadStatus = map[Status]checkpoint.Status{
	Paused: checkpoint.Paused, Done: checkpoint.Done, Failed: checkpoint.Failed, Cancelled: checkpoint.Stopped,
}

// decodeEntry reads a damaged record as that of a run that has failed. It can
// then be listed and deleted, and does not hold up the rest of its thread.
func decodeEntry(stored checkpoint.Run) (*entry, error) {
	e := &entry{stored: stored}
	err := json.Unmarshal(stored.Data, e)
	if e.Version > formatVersion {
		return nil, e.wrap(checkpoint.ErrNewerFormat)
	}
	if err != nil || !e.plausible() {
		damage := e.wrap(fmt.Errorf("its record cannot be read: %w", checkpoint.ErrCorrupt))
		return &entry{stored: stored, Version: formatVersion, Outcome: Failed, Error: storeError(damage)}, nil
	}
	e.was.timer = e.timer()
	e.was.offered = e.Offered
	e.was.noticed = e.Noticed
	return e, nil
}

func (e *entry) plausible() bool {
	if e.Version <= 0 || e.Events < 0 || e.Crashes < 0 {
		return false
	}
	if e.Outcome == "" {
		return e.stored.Stage == checkpoint.Open
	}
	_, known := threadStatus[e.Outcome]
	return known
}

func (e *entry) wrap(err error) error {
	return fmt.Errorf("thread %q: run %q: %w", e.stored.Thread, e.stored.ID, err)
}

// log names the run's log. Its first record is the request, and each other
// holds some events.
func (e *entry) log() string { return eventlog.Prefix + e.stored.ID }

// waitsFor reports whether the run has a wait with the given reason.
func (e *entry) waitsFor(reason Reason) bool { return e.Wait != nil && e.Wait.Reason == reason }

// due returns the time before which the run must not start, or the zero time.
func (e *entry) due() time.Time {
	if e.Wait == nil {
		return time.Time{}
	}
	return e.Wait.Until
}

// sleeps reports whether the run waits until its graph's time or signal has come.
func (e *entry) sleeps() bool { return e.waitsFor(ForTime) || e.waitsFor(ForSignal) }

// timer returns when the run's own timer is due, or the zero time if it has none.
func (e *entry) timer() time.Time {
	if e.sleeps() {
		return time.Time{}
	}
	return e.due()
}

// compare orders stored runs as they stand in line.
func (e *entry) compare(other *entry) int {
	return cmp.Or(cmp.Compare(e.place(), other.place()), cmp.Compare(e.Nth, other.Nth))
}

func (e *entry) place() uint64 { return max(e.stored.Seq, e.Behind) }

// overtakes reports whether the other run is older, and may yet execute.
func (e *entry) overtakes(other *entry) bool {
	return other.stored.Seq < e.stored.Seq && !other.decided()
}

// decided reports whether the run has an outcome.
func (e *entry) decided() bool { return e.Outcome != "" }

// started reports whether the run has saved anything or may be about to.
func (e *entry) started() bool { return e.Applied || e.Executing }

// setWait replaces the run's wait, which may be nil.
func (e *entry) setWait(w *storedWait) {
	e.Wait = w
	e.changed = true
}

// setRole settles what the run does about a pause.
func (e *entry) setRole(r role) {
	e.Role = r
	e.changed = true
}

// keepPause withdraws the run's leave to abandon a pause, which is over.
func (e *entry) keepPause() {
	e.Abandons = nil
	e.changed = true
}

// start begins an attempt on a thread with the given head.
func (e *entry) start(head checkpoint.Thread, alone, live bool) {
	if !e.Applied {
		e.SeqBefore = head.Seq
		e.StatusBefore = head.Status
	}
	e.Attempt++
	e.Executing = true
	e.Alone = alone
	e.Live = live
	e.Updated = now()
	e.setWait(nil)
}

// apply notes that the run's input is stored.
func (e *entry) apply() {
	e.Applied = true
	e.Offered = false
	e.changed = true
}

// join notes that another run has applied this one's input.
func (e *entry) join(other *entry) {
	e.Joined = other.stored.ID
	e.Offered = false
	e.setWait(nil)
}

// sleep ends an attempt whose graph has paused at the given state, for a time or a signal.
func (e *entry) sleep(snap *graph.Snapshot, w *storedWait) {
	e.Slept = true
	e.Checkpoint = snap.Checkpoint
	e.Outages = 0
	e.suspend(w)
}

// mayBeReprieved reports whether saving something would clear the run of
// suspicion, in an attempt that begins at the given checkpoint.
func (e *entry) mayBeReprieved(at uint64) bool {
	return e.Crashes > 0 && (at != e.ReprievedAt || e.Reprieves < maxReprieves)
}

// reprieve clears the run of suspicion, since such an attempt has saved something.
func (e *entry) reprieve(at uint64) {
	if at != e.ReprievedAt {
		e.ReprievedAt = at
		e.Reprieves = 0
	}
	e.Reprieves++
	e.Crashes = 0
	e.CrashesAlone = 0
	e.Alone = false
	e.changed = true
}

// endIsolation notes that other runs are about to share the process again.
func (e *entry) endIsolation() {
	e.Alone = false
	e.changed = true
}

// suspend ends an attempt that leaves work for another. The wait may be nil.
func (e *entry) suspend(w *storedWait) {
	e.Executing = false
	e.Alone = false
	e.Updated = now()
	e.setWait(w)
}

// crashed ends an attempt that never said how it ended.
func (e *entry) crashed() {
	e.Crashes++
	if e.Alone {
		e.CrashesAlone++
	}
	e.skipEvents(maxUnsaved)
	e.suspend(nil)
}

// decide gives the run its outcome.
func (e *entry) decide(outcome Status, err *storedError) {
	e.Outcome = outcome
	e.Error = err
	e.Offered = false
	e.setWait(nil)
}

// stop cancels the run. One that has started is left to its executor, which
// alone can tell when it has stopped.
func (e *entry) stop(rollback bool) {
	e.Cancel = true
	e.Rollback = e.Rollback || rollback
	e.setWait(nil)
	if !e.started() {
		e.decide(Cancelled, storeError(errCancelled))
		e.end()
	}
}

// end shows the outcome of a decided run.
func (e *entry) end() {
	e.stored.Stage = checkpoint.Ended
	e.Updated = now()
	e.Answers, e.Abandons = nil, nil
	e.changed = true
}

// close leaves only the record of a run that has ended.
func (e *entry) close() {
	e.stored.Stage = checkpoint.Closed
	e.changed = true
}

// record adds batches of events to the run's log.
func (e *entry) record(batches ...eventBatch) {
	for _, b := range batches {
		e.Events += b.count
		e.newEvents = append(e.newEvents, checkpoint.Record{Log: e.log(), Seq: uint64(e.Events) + 1, Data: b.data})
		e.changed = true
	}
}

// skipEvents uses up the numbers of n events that readers may have had, but that
// were never stored.
func (e *entry) skipEvents(n int) {
	if e.Live {
		e.record(blankEvents(n)...)
	}
}

// store adds the entry's changes, if it has any, to an amendment.
func (e *entry) store(a *checkpoint.Amendment) {
	if !e.changed {
		return
	}
	if e.Rollback && e.stored.Stage != checkpoint.Open {
		e.remove(a)
		return
	}
	if e.stored.Stage == checkpoint.Closed {
		e.dropLog(a)
	}
	a.Batch.Append = append(a.Batch.Append, e.newEvents...)
	stored := e.stored
	stored.Parked = e.sleeps() || e.waitsFor(ForStart)
	stored.Data, _ = json.Marshal(e) // Submit has checked Data, and nothing else can fail.
	a.Put = append(a.Put, stored)
}

// storeMessages adds to a batch what the entry's changes mean for the inbox.
func (e *entry) storeMessages(b *checkpoint.Batch, notify bool) {
	timer := checkpoint.Message{Key: timerPrefix + e.stored.ID, Sent: e.timer(), Due: e.timer()}
	switch {
	case timer.Due.Equal(e.was.timer):
	case timer.Due.IsZero():
		inbox.Drop(b, timer.Key)
	default:
		inbox.Post(b, timer)
	}
	if e.was.offered && !e.Offered {
		inbox.Drop(b, e.steeringKey())
	}
	ended := e.stored.Stage == checkpoint.Ended && !e.Rollback && !e.Quiet && e.Joined == ""
	if notify && (ended || e.Noticed != e.was.noticed) {
		inbox.Post(b, e.notice())
	}
}

// remove adds the removal of the run and its log to an amendment.
func (e *entry) remove(a *checkpoint.Amendment) {
	a.Remove = append(a.Remove, e.stored.ID)
	e.dropLog(a)
}

func (e *entry) dropLog(a *checkpoint.Amendment) {
	if a.Batch.Truncate == nil {
		a.Batch.Truncate = map[string]uint64{}
	}
	a.Batch.Truncate[e.log()] = 0
}

// now returns the time as precisely as every saver keeps it.
func now() time.Time { return inbox.Now() }
