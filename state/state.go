// Package state defines the typed channels that hold a graph's state.
//
// A channel is a name, a Go type and a rule for merging the writes of one
// step. It holds no data itself, so it is usually a package-level variable
// that any number of graphs and runs share:
//
//	var round = state.Value[int]("round")
//
//	round.Set(t, round.Get(t)+1) // in a node; t is its *graph.Task
//
// A task reads the state as it was when its step began, plus its own writes.
//
// # Ownership
//
// What a channel returns is shared with other readers and must not be changed
// in place. Appending to a returned slice is safe: it always copies. What is
// written to a channel becomes the channel's, and the writer must not change
// it afterwards.
//
// # Access
//
// By default a channel is shared with the parent and child graphs that also
// declare it, and a server's clients can see and write it. The methods Private,
// Internal and ReadOnly restrict that, and can be combined. None of them limits
// the program's own reads and writes.
//
// # Lifetime
//
// A channel keeps what it holds from one run of a thread to the next. One made with
// PerRun is emptied by new input, before that is written, and not by a resume.
//
// # Saving
//
// With a checkpointer, each write is encoded as JSON and decoded again at
// once, so a run holds exactly what a new process would load. (Invalid UTF-8
// in a string becomes U+FFFD; keep binary data in a []byte.) A type that JSON
// would silently change, one with unexported fields, interfaces or two fields of
// one JSON name, is refused unless it marshals itself. Without a checkpointer
// nothing is encoded and any type will do.
//
// # Upgrades
//
// To rename a channel that threads hold, list its old name in Formerly. To change
// its type, raise its Version and give a conversion; see [From]. A channel keeps its
// kind. Every graph that shares the channel must declare it in the same way.
package state

import "github.com/deepgraph-go/deepgraph/internal/channel"

// A Channel is any of this package's channels.
type Channel interface {
	channel.Channel
	Name() string
}

// A Reader is a state that channels can be read from: a task, a route's
// argument or a snapshot.
//
// A task that reads a channel which its graph does not declare fails, and the
// read does not return: the node unwinds as in a panic, and a goroutine that
// the node started ends as by [runtime.Goexit].
type Reader interface{ channel.Reader }

// A Writer is a state that can also be written: a task, or the argument of an
// [Update]. A write that cannot be made fails the task and names the channel.
type Writer interface{ channel.Writer }

// An Update is a set of writes made outside a node: a run's input, an edit of
// a thread, or the arguments of a Send. Each channel's Of method makes the
// usual one; a function literal can make any.
type Update func(Writer)

// handle is embedded under this name to keep it out of the API.
type handle = channel.Handle

func restrict(c channel.Channel, access channel.Access) handle {
	return channel.NewHandle(channel.DefOf(c).Restrict(access))
}
