package state

import "github.com/deepgraph-go/deepgraph/internal/channel"

// A Conversion makes a T from what an older version of a channel held. See [From].
type Conversion[T any] struct{ conversion channel.Conversion }

// From returns the conversion from the given version of a channel, which held Olds.
// A channel that was never given a version has version 1.
//
//	var total = state.Value[Money]("total").Version(2, state.From(1, func(cents int) (Money, error) {
//		return Money{Cents: cents, Currency: "USD"}, nil
//	}))
//
// Convert is given each stored item: a value, an item of a list or a map, or a
// reducer's result or input. It is called at each load until the run next saves, so it
// must be pure. If it fails or panics, the thread is refused and stays as it was.
func From[Old, T any](version int, convert func(Old) (T, error)) Conversion[T] {
	return Conversion[T]{channel.NewConversion(version, convert)}
}

func renamed(c channel.Channel, formerly []string) handle {
	return channel.NewHandle(channel.DefOf(c).Renamed(formerly))
}

func versioned[T any](c channel.Channel, version int, from []Conversion[T]) handle {
	conversions := make([]channel.Conversion, len(from))
	for i := range from {
		conversions[i] = from[i].conversion
	}
	return channel.NewHandle(channel.DefOf(c).Versioned(version, conversions))
}

// Formerly returns the channel as one that also loads what was saved under the given
// names. List the most recent first.
func (c ValueChannel[T]) Formerly(names ...string) ValueChannel[T] {
	return ValueChannel[T]{renamed(c, names)}
}

// Version returns the channel with a version, and a conversion from each older one
// that threads may still hold.
func (c ValueChannel[T]) Version(version int, from ...Conversion[T]) ValueChannel[T] {
	return ValueChannel[T]{versioned(c, version, from)}
}

// Formerly returns the channel as one that also loads what was saved under the given
// names. List the most recent first.
func (c ReduceChannel[T]) Formerly(names ...string) ReduceChannel[T] {
	return ReduceChannel[T]{renamed(c, names)}
}

// Version returns the channel with a version, and a conversion from each older one
// that threads may still hold.
func (c ReduceChannel[T]) Version(version int, from ...Conversion[T]) ReduceChannel[T] {
	return ReduceChannel[T]{versioned(c, version, from)}
}

// Formerly returns the channel as one that also loads what was saved under the given
// names. List the most recent first.
func (c ListChannel[T]) Formerly(names ...string) ListChannel[T] {
	return ListChannel[T]{renamed(c, names)}
}

// Version returns the channel with a version, and a conversion from each older one
// that threads may still hold.
func (c ListChannel[T]) Version(version int, from ...Conversion[T]) ListChannel[T] {
	return ListChannel[T]{versioned(c, version, from)}
}

// Formerly returns the channel as one that also loads what was saved under the given
// names. List the most recent first.
func (c MapChannel[V]) Formerly(names ...string) MapChannel[V] {
	return MapChannel[V]{renamed(c, names)}
}

// Version returns the channel with a version, and a conversion from each older one
// that threads may still hold.
func (c MapChannel[V]) Version(version int, from ...Conversion[V]) MapChannel[V] {
	return MapChannel[V]{versioned(c, version, from)}
}
