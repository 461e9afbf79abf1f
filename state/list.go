package state

import "github.com/deepgraph-go/deepgraph/internal/channel"

// A ListChannel collects what is appended to it, in the step's write order.
type ListChannel[T any] struct{ handle }

// List returns a channel that holds a list of T.
func List[T any](name string) ListChannel[T] {
	return ListChannel[T]{channel.NewHandle(channel.NewList[T](name))}
}

// Private returns the channel as one that is never shared with a parent or
// child graph, and that clients cannot write.
func (c ListChannel[T]) Private() ListChannel[T] {
	return ListChannel[T]{restrict(c, channel.Private)}
}

// Internal returns the channel as one that clients can neither see nor write.
func (c ListChannel[T]) Internal() ListChannel[T] {
	return ListChannel[T]{restrict(c, channel.Internal)}
}

// ReadOnly returns the channel as one that clients can see but not write.
func (c ListChannel[T]) ReadOnly() ListChannel[T] {
	return ListChannel[T]{restrict(c, channel.ReadOnly)}
}

// Get returns the items, without copying them.
func (c ListChannel[T]) Get(r Reader) []T { return channel.Items[T](channel.Read(r, c.handle)) }

// Append adds items to the end.
func (c ListChannel[T]) Append(w Writer, items ...T) {
	for _, item := range items {
		channel.Write(w, c.handle, channel.Put, "", &item)
	}
}

// Overwrite makes items the whole list. What other tasks of the step write to
// the channel is discarded; two of them may not both overwrite it.
func (c ListChannel[T]) Overwrite(w Writer, items ...T) {
	channel.Write(w, c.handle, channel.Clear, "", nil)
	c.Append(w, items...)
}

// Of returns the update that appends items.
func (c ListChannel[T]) Of(items ...T) Update {
	return func(w Writer) {
		if len(items) == 0 {
			channel.Write(w, c.handle, channel.Touch, "", nil)
		}
		c.Append(w, items...)
	}
}
