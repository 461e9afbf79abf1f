package checkpoint

import (
	"context"
	"iter"
)

// A RunSaver is a [Saver] that also keeps the runs submitted to each thread,
// for package queue. A run's request and events are an ordinary log.
//
// [Batch.Delete] removes a thread's runs along with the rest of it.
type RunSaver interface {
	Saver

	// Amend shows plan the thread and applies what it returns, as one
	// transaction that no other write to the thread overlaps. It returns once
	// that would survive a crash. If plan fails, Amend returns its error as it
	// is and stores nothing.
	//
	// With a nil claim it writes whoever holds the thread. Otherwise the claim
	// must be this saver's on this thread, and is checked as by [Claim.Write].
	//
	// Plan may be called more than once, from any goroutine, but not after
	// Amend returns. It must be quick, and must not use the saver. The agenda
	// is its own to change or keep. If it panics, no other call is affected.
	Amend(ctx context.Context, thread string, claim Claim, plan func(Agenda) (Amendment, error)) error

	// Run returns one of a thread's runs, or [ErrNotFound].
	Run(ctx context.Context, thread, id string) (Run, error)

	// Runs yields the runs that match q, by descending Seq unless it honours
	// [RunQuery.OldestFirst]. Like [Saver.Read] it is lazy. A damaged run is
	// yielded as an error, with all but its Data if that is known, and the rest
	// follow; any other error ends the sequence. For the stages Open and Ended,
	// its cost follows the number of runs at that stage.
	Runs(ctx context.Context, q RunQuery) iter.Seq2[Run, error]

	// Backlog returns the number of Open runs in all threads that are not parked.
	Backlog(ctx context.Context) (int, error)

	// Watch returns a channel that receives, until ctx ends, some time after
	// each Amend that stores anything and each delete of the thread, by any
	// process. Signals may be merged, and may come for no reason.
	Watch(ctx context.Context, thread string) <-chan struct{}
}

// A Run is the stored form of a submitted run.
type Run struct {
	Thread string
	ID     string // ID is unique in its thread.

	// Seq is given by the saver, and is above every one that it has ever
	// given, in any thread.
	Seq uint64

	Stage Stage
	Data  []byte // Data is a few opaque bytes.

	// Parked is set on an Open run that needs no attention until a message is due.
	// Only an [InboxSaver] is given one. At any other stage it is not kept.
	Parked bool
}

// A Stage says how much attention a run still needs. The numbers are stored.
type Stage uint8

// The stages, in the order that a run goes through them.
const (
	Open   Stage = iota + 1 // The run is queued or executing.
	Ended                   // The run is over, and its events have yet to expire.
	Closed                  // Only the record of the run is left.
)

// A RunQuery selects runs. The zero RunQuery selects all.
type RunQuery struct {
	Thread string // Thread, unless it is empty, selects that thread's runs.
	Stage  Stage  // Stage, unless it is zero, selects the runs at that stage.

	// OldestFirst asks for the runs by ascending Seq. A saver may ignore it, and
	// a queue then has to read all ended runs to find those that have expired.
	OldestFirst bool

	// SkipParked leaves out parked runs. With the stage Open and no Thread, the
	// cost then does not follow their number.
	SkipParked bool
}

// Match reports whether q selects r.
func (q RunQuery) Match(r Run) bool {
	if q.SkipParked && r.Parked {
		return false
	}
	return (q.Thread == "" || q.Thread == r.Thread) && (q.Stage == 0 || q.Stage == r.Stage)
}

// An Agenda is a thread as [RunSaver.Amend] finds it.
type Agenda struct {
	Head Thread // Head has only its ID set if the thread does not exist.
	Open []Run  // Open has the open runs, by ascending Seq. One that is damaged has no Data.

	// CanRelease is set if there is a claim, and the saver honours
	// [Amendment.Release]. It need not.
	CanRelease bool
}

// Exists reports whether the thread exists.
func (a Agenda) Exists() bool { return a.Head.Status != "" }

// An Amendment is one atomic change to a thread and its runs. Its fields apply
// in this order.
type Amendment struct {
	Batch Batch

	// Remove lists runs to remove, if they are there.
	Remove []string

	// Put stores runs, whose Thread is ignored. One whose Seq is 0 is added,
	// and fails the amendment with [ErrExists] if its id is in use. Any other
	// replaces the run with its id and Seq, and fails with [ErrNotFound] if
	// there is none. One whose Stage is none of the three fails it too.
	//
	// Runs leave the head alone, except that adding one to a thread that does
	// not exist creates it, as a batch with only Time would.
	Put []Run

	// Release gives up the claim in the same transaction, so that whoever sees the
	// change finds the thread free. It counts only if the agenda had CanRelease,
	// and something else is set. The holder still calls [Claim.Release].
	Release bool
}

// Changes reports whether a sets anything but Release.
func (a Amendment) Changes() bool {
	return a.Batch.Changes() || len(a.Remove)+len(a.Put) > 0
}
