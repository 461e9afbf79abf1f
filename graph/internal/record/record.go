// Package record is the stored form of a run: what its records hold, how they
// are written, and how a checkpoint is read back from them. It needs no graph.
// docs/durability.md describes the format.
package record

import "github.com/deepgraph-go/deepgraph/internal/channel"

// RootLog is the log of a thread's outermost graph. Each child run has its
// own, named by its id.
const RootLog = ""

// A Record is a [Commit] or a [Task].
type Record interface {
	code(*codec)
	kind() byte
}

// A Commit is a checkpoint: one step's changes, and what runs next.
type Commit struct {
	Seq    uint64 // its id; kept by the saver, not in the record
	Parent uint64
	Step   int
	Source Source
	Time   int64  // Unix microseconds
	Salt   uint64 // random; with its index, it identifies a task of Next
	Break  bool   // a breakpoint stops the run here

	// The state is the parent's, then the writes of the Merged task records,
	// then Changes. A Full commit starts from nothing instead.
	Full    bool
	Merged  []uint64
	Changes []channel.Change

	// Next is followed by the Sends of the Merged records, unless DropSends.
	Next      []Target
	DropSends bool
	Joins     []Join
	Deferred  []string
	Exit      *Exit

	// A child's Full commit also has these.
	Base *Base
	Owed []channel.Change // its writes so far, for the parent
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
	Log   string // the parent's
	At    uint64 // the parent's commit that Inherit changes refer to
	Salt  uint64
	Index int

	Graph    string
	Shadowed []string // channels that the input made the child's own
}

// A Task record adds to what is known of one task of a commit.
type Task struct {
	Seq   uint64
	At    uint64 // the commit
	Index int

	Status Status
	Error  string
	Open   []string // if Paused, the ids of the task's own open questions
	Notes  []Note

	// If Done:
	Writes  []channel.Change
	Next    []Target // from Goto, Send and routes; edges are in the graph
	Exit    *Exit
	Handled bool // by the error handler, so the node's edges do not fire
}

// Status says how a task stands.
type Status uint8

// The statuses. Pending is also that of a task with no record.
const (
	Pending Status = iota
	Paused
	Failed
	Done
	Unchanged // the record only adds notes
)

// A Note is something that a task must find again when it restarts.
type Note struct {
	Kind NoteKind
	// Seq is that of the record which first held the note. It is stored only
	// in copies, which edits and forks make.
	Seq    uint64
	Key    string
	N      int
	ID     string
	Data   []byte
	Schema []byte
}

// NoteKind says what a note holds.
type NoteKind uint8

// The kinds of note, and the fields they use.
const (
	Question NoteKind = iota // Key, ID, Data, Schema
	Answer                   // ID, Data
	Result                   // a durable step's: Key, Data
	Child                    // Key, ID, and the name it runs under in Data
	Failure                  // the error that the handler is to get: Data
	Effect                   // in an effect's own log: the number of starts in N, Data
)
