// Package checkpoint defines where runs are stored.
//
// A [Saver] holds threads. A thread is a small head ([Thread]) and any number
// of named, append-only logs of opaque records. Anyone may read; to write, a
// run takes the thread's [Claim], and every write checks that it still holds.
//
// A [RunSaver] also keeps a queue of runs for each thread, in the same
// transactions and under the same claims, and an [InboxSaver] an inbox as well.
// A [StoreSaver] adds items that threads share. None of these interfaces will grow.
package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"time"
)

// A Saver stores threads. It is safe for concurrent use. What it returns
// belongs to the caller, and it keeps no reference to what it is given.
// Its methods, and [Claim.Write], fail if their context has already ended.
type Saver interface {
	// Claim makes the caller the thread's only writer, without waiting. The
	// thread need not exist; its first write creates it.
	//
	// With the zero token, Claim fails with [ErrClaimed] while another claim
	// is held. A claim frees itself when its process dies.
	//
	// Any other token is a takeover. It displaces the holder, if the token is
	// higher than every one that the thread has been claimed with, and fails
	// with [ErrFenced] if not.
	Claim(ctx context.Context, thread string, token Token) (Claim, error)

	// Thread returns a thread's head, or [ErrNotFound].
	Thread(ctx context.Context, id string) (Thread, error)

	// Threads yields the heads that match q, the most recently created first
	// and by descending id among equals. Its cost follows the number of
	// threads with q's status, not the number of all. A damaged head is
	// yielded as an error, and the rest follow.
	//
	// An [InboxSaver] also passes over, without reading them, the paused threads
	// that q.SkipAsleep leaves out, and other owners' if q.Metadata has [OwnerKey].
	Threads(ctx context.Context, q Query) iter.Seq2[Thread, error]

	// Logs returns the sorted names of the thread's logs that hold records.
	Logs(ctx context.Context, thread string) ([]string, error)

	// Read yields a log's records with Seq at most upTo, newest first; 0 means
	// all. It reads lazily, and holds nothing that would block a write while
	// the caller has control. A missing thread or log yields nothing. An
	// error ends the sequence.
	//
	// Records added or removed meanwhile may or may not be yielded. All others
	// are, and Seq always descends.
	Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[Record, error]
}

// A ClaimReader is a [Saver] that can say whether a thread is claimed, without
// claiming it. That tells a [Running] thread that is in progress from one whose
// process has died.
type ClaimReader interface {
	Claimed(ctx context.Context, thread string) (bool, error)
}

// A Claim is the right to write one thread. It is safe for concurrent use.
type Claim interface {
	// Write applies all of b or none of it, and returns once it would survive
	// a crash. It fails with [ErrFenced] after a takeover or Release. The
	// zero Batch stores nothing, and so only checks the claim. If the context
	// ends during the call, b may still be applied.
	Write(ctx context.Context, b Batch) error

	// Release gives the thread up, even if the context has ended. It does
	// nothing if the claim is already released or was displaced.
	Release(ctx context.Context) error
}

// A Token orders takeovers, by Generation and then by Attempt.
type Token struct {
	Generation uint64
	Attempt    uint64
}

// Compare returns -1, 0 or +1 as t is lower than, equal to or higher than u.
func (t Token) Compare(u Token) int {
	return cmp.Or(cmp.Compare(t.Generation, u.Generation), cmp.Compare(t.Attempt, u.Attempt))
}

// A Record is one entry of a log.
type Record struct {
	Log  string // Log is the log's name, which may be empty.
	Seq  uint64 // Seq is the writer's choice. It must be above 0 and above every Seq in the log.
	Data []byte
}

// A Batch is one atomic change to a thread. Its fields apply in this order.
// An empty map or Append counts as not set.
type Batch struct {
	// Delete removes all of the thread. The claim stays held, and
	// the highest token is remembered. If no other field is set, the thread
	// then does not exist.
	Delete bool

	// Truncate removes from each named log the records with at least the
	// given Seq.
	Truncate map[string]uint64

	// Append adds records. One out of order fails the batch with
	// [ErrOutOfOrder].
	Append []Record

	Status   Status            // Status replaces the head's, unless it is empty.
	Asleep   bool              // Asleep replaces the head's along with Status. It counts only with [Paused].
	Metadata map[string]string // Metadata is merged into the head's. An empty value removes its key.
	Data     []byte            // Data replaces the head's, unless it is nil.

	// Time becomes the head's Updated, and its Created if the thread is new.
	// It is kept to the microsecond. Zero means now.
	Time time.Time

	// Created and Seq let one batch rebuild a thread from another saver.
	Created time.Time // Created, unless it is zero, is used for a new thread in place of Time.
	Seq     uint64    // Seq raises the head's to at least this.

	// These change the inbox, and only an [InboxSaver] is given them.
	Drop []string  // Drop removes the messages with these keys, if they are there.
	Post []Message // Post adds messages, each in place of any with its key. Thread is ignored.
}

// Changes reports whether any field is set.
func (b Batch) Changes() bool { return b.Delete || b.Stores() || len(b.Drop)+len(b.Post) > 0 }

// Stores reports whether any field but Delete, Drop and Post is set, and so
// whether the thread is sure to exist after b.
func (b Batch) Stores() bool {
	return len(b.Truncate) > 0 || len(b.Append) > 0 || b.Status != "" ||
		len(b.Metadata) > 0 || b.Data != nil || !b.Time.IsZero() || !b.Created.IsZero() || b.Seq > 0
}

// A Thread is the head of a thread. Its times are in UTC.
type Thread struct {
	ID       string
	Status   Status
	Metadata map[string]string
	Created  time.Time
	Updated  time.Time

	// Asleep says that a [Paused] thread waits only for times and signals, and so
	// needs no person. A saver with no inbox need not keep it.
	Asleep bool

	// Seq is the highest Seq ever appended to any log. Truncating does not
	// lower it, so a writer that counts on from it never reuses one. Delete
	// starts it again.
	Seq uint64

	// Data is a few opaque bytes that the writer replaces as it goes.
	Data []byte
}

// OwnerKey is the key in a thread's metadata whose value names the principal who
// owns the thread. A thread without it has no owner.
const OwnerKey = "deepgraph.owner"

// Apply makes the changes to the head that b asks for, other than Delete. It
// is for Savers, which start a new thread from one that has only its ID.
func (t *Thread) Apply(b Batch) {
	if b.Time.IsZero() {
		b.Time = time.Now()
	}
	t.Updated = time.UnixMicro(b.Time.UnixMicro()).UTC()
	if t.Status == "" {
		t.Created = t.Updated
		if !b.Created.IsZero() {
			t.Created = time.UnixMicro(b.Created.UnixMicro()).UTC()
		}
	}
	t.Status = cmp.Or(b.Status, t.Status, Done)
	if b.Status != "" {
		t.Asleep = b.Asleep && b.Status == Paused
	}
	t.Seq = max(t.Seq, b.Seq)
	for _, r := range b.Append {
		t.Seq = max(t.Seq, r.Seq)
	}
	for k, v := range b.Metadata {
		switch {
		case v == "":
			delete(t.Metadata, k)
		case t.Metadata == nil:
			t.Metadata = map[string]string{k: v}
		default:
			t.Metadata[k] = v
		}
	}
	if b.Data != nil {
		t.Data = bytes.Clone(b.Data)
	}
}

// Status says how a thread's latest run stands.
type Status string

// The statuses. A new thread is Done until a write says otherwise.
const (
	Running Status = "running" // The run is in progress, or its process died.
	Paused  Status = "paused"  // The run waits for an answer, a time or a signal, or at a breakpoint.
	Stopped Status = "stopped" // The run was cancelled or drained.
	Failed  Status = "failed"  // The run ended with an error.
	Done    Status = "done"    // Nothing is left to run.
)

// A Query selects threads. The zero Query selects all.
type Query struct {
	Status   Status            // Status, unless it is empty, selects the threads that have it.
	Metadata map[string]string // Metadata selects the threads that have all these pairs.

	// SkipAsleep leaves out the threads that are asleep.
	SkipAsleep bool
}

// Match reports whether q selects t.
func (q Query) Match(t Thread) bool {
	for k, want := range q.Metadata {
		if got, ok := t.Metadata[k]; !ok || got != want {
			return false
		}
	}
	if q.SkipAsleep && t.Asleep {
		return false
	}
	return q.Status == "" || q.Status == t.Status
}
