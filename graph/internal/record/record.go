// Package record is the stored form of a thread: what its records hold, how
// they are written, and how a checkpoint is read back from them. It needs no
// graph. docs/durability.md describes the format.
package record

import (
	"encoding/binary"
	"encoding/hex"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A Record is a [Commit], a [Task], a [Run], a [Decision] or [Items]. The Seq of
// each is its number in the thread, which the saver keeps beside it.
type Record interface {
	code(*codec)
	kind() byte
}

// A Field is a tagged field of a record. This release knows a task's stamp, and due
// times. It keeps the others as they are, and refuses a record with one that is Required.
type Field struct {
	Tag      uint64
	Required bool
	Data     []byte
}

// A Commit is the record of a checkpoint: one step's changes, and what runs next.
type Commit struct {
	Seq    uint64
	Parent uint64
	Step   int
	Source Source
	Time   int64  // Time is in Unix microseconds.
	Salt   uint64 // Salt is random. With an index, it identifies a task of Next.
	Break  bool   // Break is set if a breakpoint stops the run here.

	// Run identifies the run that an outermost graph's commit belongs to. It is
	// the Seq of the commit that began the run, or 0 for a run of format 1.
	Run uint64

	// The state is the parent's, then the writes of the Merged task records,
	// then Changes. A Full commit starts from nothing instead. Deltas in any of
	// them are against the parent's state or, in a Full commit, that of its Base.
	Full    bool
	Merged  []uint64
	Changes []channel.Change

	// Next is followed by the Sends of the Merged records, unless DropSends.
	Next      []Target
	DropSends bool
	Joins     []Join
	Deferred  []string
	Exit      *Exit

	// A child's Full commit also has its Base, and in Handback the writes that
	// it has made so far for its parent.
	Base     *Base
	Handback []channel.Change

	Fields []Field
}

// Source says what made a commit.
type Source uint8

// The sources.
const (
	Input Source = iota
	Step
	Update
	Fork
)

// A Target is a node to run.
type Target struct {
	Node string
	Send bool
	Args []channel.Change
}

// A Join is the progress of the Nth join into a node.
type Join struct {
	Node    string
	N       int
	Arrived []string
}

// An Exit ends a child run and routes in its parent.
type Exit struct{ Targets []Target }

// A Base ties a child run to the task that started it.
type Base struct {
	// Log and At name the parent's commit, which Inherit changes refer to. Salt
	// and Index identify the task.
	Log   string
	At    uint64
	Salt  uint64
	Index int

	Graph     string
	Arguments []string // Arguments are the channels that the input made the child's own.

	// Carries is set if the child passes on the channels that it does not
	// declare. Children of format 1 do not.
	Carries bool
}

// A Task record adds to what is known of one task of a commit.
type Task struct {
	Seq   uint64
	At    uint64 // At is the Seq of the commit.
	Index int

	Status Status
	Error  string
	Open   []string // Open has the ids of the notes that the task paused on.
	Notes  []Note

	// The rest are set if the task is Done. Next comes from Goto, Send and
	// routes, since edges are in the graph. Handled is set if the error handler
	// finished the task, so that the node's edges do not fire. Deltas in Writes
	// are against the state of the commit At.
	Writes  []channel.Change
	Next    []Target
	Exit    *Exit
	Handled bool

	Fields []Field
}

// TaskID returns the id of a commit's task.
func TaskID(salt uint64, index int) string {
	var id [12]byte
	binary.BigEndian.PutUint64(id[:], salt)
	binary.BigEndian.PutUint32(id[8:], uint32(index))
	return hex.EncodeToString(id[:])
}

// Status says how a task stands.
type Status uint8

// The statuses. Pending is also that of a task with no record, and Unchanged
// is that of a record which only adds notes.
const (
	Pending Status = iota
	Paused
	Failed
	Done
	Unchanged
)

// A Note is something that a task must find again when it restarts.
type Note struct {
	Kind NoteKind

	// Seq is that of the record which first held the note. It is stored only
	// in copies, which edits and forks make.
	Seq uint64

	Key    string
	N      int
	ID     string
	Data   []byte
	Schema []byte
	Digest []byte

	Fields []Field
}

// NoteKind says what a note holds. A reader passes over a kind that it does not know.
type NoteKind uint8

// The kinds of note.
const (
	// Question has a Key, an ID, what it shows in Data, and the answer's Schema.
	Question NoteKind = iota

	// Answer has the question's ID, and the answer in Data.
	Answer

	// Result has a durable step's Key, and its result in Data. Digest has the ids of
	// the waits that ended inside the step, with spaces between.
	Result

	// Child has a child run's Key and ID, its name in Data, and the Digest of
	// its input. N is its place among the children with that key. It replaces an
	// earlier child in that place.
	Child

	// Failure has in Data the text of the error that the node's handler is to
	// get. If a resume could get past that error, Key names its cause. Digest has
	// the fingerprints of the errors in its chain.
	Failure

	// Effect is the only note of a record in an effect's own log. It has the
	// number of starts that stand in N, and the latest one's detail in Data.
	Effect

	// Withdrawal takes back the answer to the question with its ID.
	Withdrawal

	// ChildEffect says that the child with its ID, or a run below that, has
	// started the effect whose log is Key.
	ChildEffect

	// ChildFailure says that the child with its ID has failed at least once.
	ChildFailure

	// FailureDropped takes back a Failure, so that the node runs again.
	FailureDropped

	// ChildEffectWithdrawn takes back one ChildEffect with its ID and Key.
	ChildEffectWithdrawn

	// Sleep, SignalWait and RetryWait are awaited as a Question is, and have an ID.
	// Any of the four may have a due time. The Key of a SignalWait is the signal's
	// name, and the N of a RetryWait counts the attempts so far. In the others, N is
	// 1 if the node's error handler is what waits.
	Sleep
	SignalWait
	RetryWait

	// Expiry says that the due time has ended the wait with its ID.
	Expiry

	// Signal ends the SignalWait with its ID, and has the value in Data. In
	// [SignalLog] it has the message's key, address and time of sending instead.
	Signal

	// Steering has in Data an input that the task has taken from the inbox, where
	// its key was ID.
	Steering

	// Doubt says that the task may have started effects whose records are lost.
	Doubt

	// ChildDiscarded says that the child with its ID is not to be continued. N counts the
	// task's attempts so far, or is 0 if they are used up.
	ChildDiscarded

	// ChildPinned says that the child with its ID must not be replaced.
	ChildPinned
)

// Awaited reports whether a task can pause on a note of the kind.
func (k NoteKind) Awaited() bool {
	return k == Question || k == Sleep || k == SignalWait || k == RetryWait
}

func (k NoteKind) endsWait() bool { return k == Answer || k == Signal || k == Expiry }

// A Run record holds the settings of a run, as JSON. It replaces any earlier
// record with its ID, which is what the run's commits have in [Commit.Run]. In
// [UsageLog] it holds some of the run's usage instead.
type Run struct {
	Seq  uint64
	ID   uint64
	Data []byte

	Fields []Field
}

// A Decision record is one event in the life of the question with its ID.
type Decision struct {
	Seq   uint64
	Event Event
	ID    string
	Time  int64 // Time is in Unix microseconds, or 0 if it is not known.

	Namespace, Node, Key string
	By                   string
	Data                 []byte

	Fields []Field
}

// Event says what a [Decision] record reports. A reader passes over an event
// that it does not know.
type Event uint8

// The events.
const (
	Asked          Event = iota // It has Namespace, Node and Key, and what was shown in Data.
	Answered                    // It has By, and the answer in Data.
	Withdrawn                   // The answer was taken back before anything used it.
	Started                     // The task started the effect whose log is Key, with the detail in Data.
	Finished                    // The task finished.
	StartWithdrawn              // The task took back its latest start of the effect whose log is Key.
	Expired                     // The deadline came before any answer.
)
