package checkpoint

import "errors"

// Errors from claiming and writing a thread. Savers wrap them with detail.
var (
	// ErrClaimed means that another run is working on the thread.
	ErrClaimed = errors.New("another run holds the thread")

	// ErrFenced means that the claim was taken over or released.
	ErrFenced = errors.New("the claim on the thread is lost")

	// ErrOutOfOrder means that a record's Seq is not above its log's last.
	ErrOutOfOrder = errors.New("the record is out of order")

	// ErrExists means that the thread already has a run with that id, or a swap's receipt.
	ErrExists = errors.New("already exists")

	// ErrVersion means that an item is not at the version that a write expects.
	ErrVersion = errors.New("it is not at the expected version")

	// ErrFull means that the storage has no room left.
	ErrFull = errors.New("the storage is full")

	// ErrReadOnly means that the storage cannot be written.
	ErrReadOnly = errors.New("the storage is read-only")
)

// ErrUnavailable means that the storage could not be reached, and that a later
// call may succeed. A write that fails with it may have been applied.
var ErrUnavailable = errors.New("the storage is unavailable")

// Errors from reading.
var (
	// ErrNotFound means that there is no such thread, or no such checkpoint.
	ErrNotFound = errors.New("not found")

	// ErrCorrupt means that stored data is damaged.
	ErrCorrupt = errors.New("stored data is damaged")

	// ErrNewerFormat means that a later release wrote the data.
	ErrNewerFormat = errors.New("stored by a newer version of deepgraph")
)
