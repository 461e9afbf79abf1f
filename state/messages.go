package state

import (
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
)

// Messages is the conversation, the channel named "messages". A graph that
// declares it can be used as a subagent.
var Messages = Conversation("messages")

// Conversation returns another channel of messages. If a child run is given messages that
// any such channel of its parent holds, they are stored as references and not again.
func Conversation(name string) MessagesChannel {
	return MessagesChannel{channel.NewHandle(channel.NewMessages(name))}
}

// A MessagesChannel is a list of messages that can be replaced and removed by
// id. See [Messages].
type MessagesChannel struct{ handle }

// Private returns the channel as one that is never shared with a parent or
// child graph, and that clients cannot write.
func (c MessagesChannel) Private() MessagesChannel {
	return MessagesChannel{restrict(c, channel.Private)}
}

// Internal returns the channel as one that clients can neither see nor write.
func (c MessagesChannel) Internal() MessagesChannel {
	return MessagesChannel{restrict(c, channel.Internal)}
}

// ReadOnly returns the channel as one that clients can see but not write.
func (c MessagesChannel) ReadOnly() MessagesChannel {
	return MessagesChannel{restrict(c, channel.ReadOnly)}
}

// Get returns the messages, without copying them.
func (c MessagesChannel) Get(r Reader) []model.Message {
	return channel.Conversation(channel.Read(r, c.handle))
}

// Answered reports whether some message is the result of the call with the
// given id. For a new id it takes constant time.
func (c MessagesChannel) Answered(r Reader, callID string) bool {
	return channel.Answered(channel.Read(r, c.handle), callID)
}

// Add appends each message, or puts it in the place of the one with its id.
// A message without an id is given a new one.
func (c MessagesChannel) Add(w Writer, messages ...model.Message) {
	for _, m := range messages {
		if m.ID == "" {
			m.ID = id.New()
		}
		m.ID = strings.ToValidUTF8(m.ID, "\uFFFD") // JSON would do this to the id, but not to its stored key.
		channel.Write(w, c.handle, channel.Put, m.ID, &m)
	}
}

// Remove removes the messages with the given ids. An unknown id fails the task.
func (c MessagesChannel) Remove(w Writer, ids ...string) {
	for _, id := range ids {
		channel.Write(w, c.handle, channel.Delete, id, nil)
	}
}

// Overwrite makes messages the whole conversation. What other tasks of the
// step write to the channel is discarded; two of them may not both overwrite it.
func (c MessagesChannel) Overwrite(w Writer, messages ...model.Message) {
	channel.Write(w, c.handle, channel.Clear, "", nil)
	c.Add(w, messages...)
}

// Of returns the update that adds messages.
func (c MessagesChannel) Of(messages ...model.Message) Update {
	return func(w Writer) {
		if len(messages) == 0 {
			channel.Write(w, c.handle, channel.Touch, "", nil)
		}
		c.Add(w, messages...)
	}
}
