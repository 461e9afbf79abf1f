// Package graph runs durable workflows.
//
// A [Builder] takes nodes and the edges between them, and compiles to a
// [Graph]. A node is a function of a [Task], through which it reads and writes
// the channels of package state. Running a graph gives a [Snapshot].
//
// # Steps
//
// A run is a series of steps. The tasks of a step run in parallel, and each
// sees the state as it was when the step began. When all have finished, their
// writes are applied in a fixed order (nodes by name, then Sends in the order
// they were made), and the result is a checkpoint. The run ends when a step
// leaves nothing to do.
//
// # Durability
//
// With a [Config.Checkpointer], every checkpoint and every finished task is
// saved to the run's thread. A run that paused at a [Question], failed, or was
// killed continues with [Resume], in any process. Finished tasks never run
// again, but an unfinished one starts again from its top, so a node's side
// effects happen at least once. [Durable] and [Effect] narrow that.
//
// # Children
//
// A graph can be a node of another ([Builder.Subgraph]), or be invoked with a
// node's context. Either way it runs as a child: it is saved in the parent's
// thread, its questions and events rise to the top, it reads the parent's
// channels that it also declares, and it hands back only its own writes.
package graph
