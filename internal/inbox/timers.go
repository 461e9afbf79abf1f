package inbox

import (
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// These are the keys of the messages that only tell a queue to look at a thread.
const (
	TimerPrefix = "run/" // A run's id follows.
	RetireKey   = "retire"
	UnreadKey   = "unread"
	WithdrawKey = "withdraw"
)

// Rebuild returns a message to stand in for one that is damaged, given the due time
// that the index has for it. It reports false if the message held what nothing else does.
func Rebuild(key string, due time.Time) (checkpoint.Message, bool) {
	if key == WakeKey {
		return Wake{}.Message(Now()), true // The graph works it out again as it pauses.
	}
	isTimer := strings.HasPrefix(key, TimerPrefix) || key == RetireKey || key == UnreadKey || key == WithdrawKey
	return checkpoint.Message{Key: key, Sent: due, Due: due}, isTimer && !due.IsZero()
}
