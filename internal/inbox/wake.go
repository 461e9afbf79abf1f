package inbox

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// WakeKey is the key of the message that a thread has while it is paused for a
// time or a signal. It is due when some task can go on, and was sent at the time
// for which it was first set.
const WakeKey = "wake"

// PauseEnded returns the message that takes its place to tell a queue that something
// else has ended such a pause. It has no data.
func PauseEnded() checkpoint.Message {
	now := Now()
	return checkpoint.Message{Key: WakeKey, Sent: now, Due: now}
}

// A Wake is the data of that message.
type Wake struct {
	Graph   string   `json:"graph,omitempty"`   // Graph is the name of the one that paused.
	Signals []string `json:"signals,omitempty"` // Signals names those that tasks wait for.
}

// Message returns the message, with a due time that may be zero.
func (w Wake) Message(due time.Time) checkpoint.Message {
	data, _ := json.Marshal(w) // Strings always encode.
	return checkpoint.Message{Key: WakeKey, Sent: due, Due: due, Data: data}
}

// WakeOf returns the data of a message, which is empty if there is none.
func WakeOf(m checkpoint.Message) Wake {
	var w Wake
	_ = json.Unmarshal(m.Data, &w) // The thread's records have the truth, and this is only a summary.
	return w
}

// Awaits reports whether a task waits for the named signal.
func (w Wake) Awaits(signal string) bool { return slices.Contains(w.Signals, signal) }

// SignalAddress returns the address of the signals with the given name.
func SignalAddress(name string) string { return "signal/" + name }

// SignalKey returns the key of a signal that its sender has given an id. It stays
// in the inbox after the signal is taken, so that the id counts once.
func SignalKey(name, id string) string { return SignalAddress(name) + "/" + id }

// Take adds to a batch that a task has taken the message with the given key.
func Take(b *checkpoint.Batch, key string) {
	if strings.HasPrefix(key, SignalAddress("")) {
		Post(b, checkpoint.Message{Key: key})
	} else {
		Drop(b, key)
	}
}
