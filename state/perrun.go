package state

import "github.com/deepgraph-go/deepgraph/internal/channel"

func perRun(c channel.Channel) handle { return channel.NewHandle(channel.DefOf(c).ClearedPerRun()) }

// PerRun returns the channel as one that each run starts without.
func (c ValueChannel[T]) PerRun() ValueChannel[T] { return ValueChannel[T]{perRun(c)} }

// PerRun returns the channel as one that each run starts without.
func (c ReduceChannel[T]) PerRun() ReduceChannel[T] { return ReduceChannel[T]{perRun(c)} }

// PerRun returns the channel as one that each run starts without.
func (c ListChannel[T]) PerRun() ListChannel[T] { return ListChannel[T]{perRun(c)} }

// PerRun returns the channel as one that each run starts without.
func (c MapChannel[V]) PerRun() MapChannel[V] { return MapChannel[V]{perRun(c)} }

// PerRun returns the channel as one that each run starts without.
func (c MessagesChannel) PerRun() MessagesChannel { return MessagesChannel{perRun(c)} }
