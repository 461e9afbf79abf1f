package state

import "github.com/deepgraph-go/deepgraph/internal/channel"

// A ValueChannel holds the last value written. Two tasks of one step may not
// both write it.
type ValueChannel[T any] struct{ handle }

// Value returns a channel that holds one T.
func Value[T any](name string) ValueChannel[T] {
	return ValueChannel[T]{channel.NewHandle(channel.NewValue[T](name))}
}

// Private returns the channel as one that is never shared with a parent or
// child graph, and that clients cannot write.
func (c ValueChannel[T]) Private() ValueChannel[T] {
	return ValueChannel[T]{restrict(c, channel.Private)}
}

// Internal returns the channel as one that clients can neither see nor write.
func (c ValueChannel[T]) Internal() ValueChannel[T] {
	return ValueChannel[T]{restrict(c, channel.Internal)}
}

// ReadOnly returns the channel as one that clients can see but not write.
func (c ValueChannel[T]) ReadOnly() ValueChannel[T] {
	return ValueChannel[T]{restrict(c, channel.ReadOnly)}
}

// Get returns the value, or the zero T if none was written.
func (c ValueChannel[T]) Get(r Reader) T {
	v, _ := channel.Scalar[T](channel.Read(r, c.handle))
	return v
}

// Lookup returns the value and whether one was written.
func (c ValueChannel[T]) Lookup(r Reader) (T, bool) {
	return channel.Scalar[T](channel.Read(r, c.handle))
}

// Set writes v.
func (c ValueChannel[T]) Set(w Writer, v T) { channel.Write(w, c.handle, channel.Set, "", &v) }

// Of returns the update that sets v.
func (c ValueChannel[T]) Of(v T) Update { return func(w Writer) { c.Set(w, v) } }

// A ReduceChannel folds every write into one value.
type ReduceChannel[T any] struct{ handle }

// Reduce returns a channel that starts at the zero T and becomes fold(cur, in)
// with each write. Fold may be called more than once for a write, so it must
// be pure. If T is a map, cur is a fresh shallow copy that fold may change.
//
// It is the result that is stored, so that a thread can be read without fold.
func Reduce[T any](name string, fold func(cur, in T) T) ReduceChannel[T] {
	return ReduceChannel[T]{channel.NewHandle(channel.NewReduce(name, fold))}
}

// Private returns the channel as one that is never shared with a parent or
// child graph, and that clients cannot write.
func (c ReduceChannel[T]) Private() ReduceChannel[T] {
	return ReduceChannel[T]{restrict(c, channel.Private)}
}

// Internal returns the channel as one that clients can neither see nor write.
func (c ReduceChannel[T]) Internal() ReduceChannel[T] {
	return ReduceChannel[T]{restrict(c, channel.Internal)}
}

// ReadOnly returns the channel as one that clients can see but not write.
func (c ReduceChannel[T]) ReadOnly() ReduceChannel[T] {
	return ReduceChannel[T]{restrict(c, channel.ReadOnly)}
}

// Get returns the value.
func (c ReduceChannel[T]) Get(r Reader) T {
	v, _ := channel.Scalar[T](channel.Read(r, c.handle))
	return v
}

// Add folds v into the value.
func (c ReduceChannel[T]) Add(w Writer, v T) { channel.Write(w, c.handle, channel.Fold, "", &v) }

// Overwrite makes v the value. What other tasks of the step write to the
// channel is discarded; two of them may not both overwrite it.
func (c ReduceChannel[T]) Overwrite(w Writer, v T) { channel.Write(w, c.handle, channel.Set, "", &v) }

// Of returns the update that adds v.
func (c ReduceChannel[T]) Of(v T) Update { return func(w Writer) { c.Add(w, v) } }
