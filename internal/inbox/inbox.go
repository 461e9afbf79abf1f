// Package inbox has what the engine and the queue agree on about a thread's
// inbox: the keys and addresses of its messages, and its limits. All are stored.
// docs/waiting.md lists the messages.
package inbox

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Steering is the address of input for a run that is under way. Such a message
// holds the input as the graph encodes it.
const Steering = "steering"

// These limit the messages that wait for a thread's tasks.
const (
	MaxMessages = 1000
	MaxData     = 1 << 20
)

// ErrFull means that a thread has [MaxMessages].
var ErrFull = errors.New("the thread's inbox is full")

// Add adds a message with an address to a batch, behind those that the inbox has.
func Add(b *checkpoint.Batch, inbox checkpoint.Inbox, m checkpoint.Message) error {
	if inbox.Addressed >= MaxMessages {
		return fmt.Errorf("%w: %d signals and messages wait for its run to take them; try again later", ErrFull, inbox.Addressed)
	}
	m.Sent = Now()
	if !m.Sent.After(inbox.LastSent) { // The order must survive a clock that steps back.
		m.Sent = inbox.LastSent.Add(time.Microsecond)
	}
	Post(b, m)
	return nil
}

// Post adds a message to a batch, in place of what that says of its key.
func Post(b *checkpoint.Batch, m checkpoint.Message) {
	forget(b, m.Key)
	b.Post = append(b.Post, m)
}

// Drop adds the removal of a message to a batch, in place of what that says of its key.
func Drop(b *checkpoint.Batch, key string) {
	forget(b, key)
	b.Drop = append(b.Drop, key)
}

// forget leaves b with slices of its own, since it may be a copy of another batch.
func forget(b *checkpoint.Batch, key string) {
	b.Post = slices.DeleteFunc(slices.Clone(b.Post), func(m checkpoint.Message) bool { return m.Key == key })
	b.Drop = slices.DeleteFunc(slices.Clone(b.Drop), func(other string) bool { return other == key })
}

// Now returns the time as precisely as every saver keeps it.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// CheckDue returns why a time is too late to be stored, if it is.
func CheckDue(due time.Time) error {
	if due.UTC().Year() > 9999 {
		return fmt.Errorf("the time %v is past the year 9999", due)
	}
	return nil
}
