package checkpoint

import (
	"context"
	"iter"
	"time"
)

// An InboxSaver is a [RunSaver] that also keeps an inbox for each thread, and one
// index of all messages by due time. Sleeps, deadlines, signals, steering and
// schedules need one. It honours [Batch.Post], [Batch.Drop], [Run.Parked] and
// [RunQuery.SkipParked].
//
// An inbox does not need its thread to exist, and changing it leaves the head
// alone. [Batch.Delete] empties it.
type InboxSaver interface {
	RunSaver

	// AmendInbox is like [RunSaver.Amend] with no claim, except that plan is also
	// shown the thread's inbox, with the messages that have the given keys.
	AmendInbox(ctx context.Context, thread string, keys []string, plan func(Agenda, Inbox) (Amendment, error)) error

	// Message returns one of a thread's messages, or [ErrNotFound].
	Message(ctx context.Context, thread, key string) (Message, error)

	// Messages yields a thread's messages with the given address, by Sent and then
	// by key. Its cost does not follow the number that have no address. If to is
	// empty it yields them all, by key. Like [Saver.Read] it is lazy. A damaged
	// message is yielded as an error, and the rest follow; any other error ends
	// the sequence.
	Messages(ctx context.Context, thread, to string) iter.Seq2[Message, error]

	// Due yields the messages of all threads that have a due time, earliest first,
	// and then by thread and key. Only those three fields are set. It is lazy, and
	// its cost follows the number that it yields. Errors are as for Messages.
	Due(ctx context.Context) iter.Seq2[Message, error]
}

// ScheduleInbox names the inbox that holds all of a queue's schedules, for programs
// that move a saver's contents. The NUL keeps it apart from threads' ids.
const ScheduleInbox = "\x00schedules"

// A Message is an item of an inbox. Its times are kept to the microsecond, and
// come back in UTC. They are zero, or lie between the years 1970 and 9999.
type Message struct {
	Thread string
	Key    string // Key is unique in the thread, and has 1 to 1,024 bytes.

	// To is the address, of up to 256 bytes, at which a task of the thread finds
	// the message. It is empty if the message is for no task.
	To   string
	Sent time.Time

	// Due, unless it is zero, lists the message in [InboxSaver.Due].
	Due time.Time

	Data []byte
}

// An Inbox is a thread's inbox as [InboxSaver.AmendInbox] finds it.
type Inbox struct {
	// Found has those of the messages that were asked for and exist, by key.
	Found map[string]Message

	// Addressed counts the messages that have an address, and LastSent is the
	// latest Sent among them.
	Addressed int
	LastSent  time.Time
}
