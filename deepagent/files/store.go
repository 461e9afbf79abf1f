package files

import "github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"

// UserStore returns a backend that keeps each principal's files in the store of the
// run's checkpointer, where all their threads find them. In a run with no principal,
// every call fails with store.ErrNoPrincipal.
//
// A file is an item of store.User[Content](labels...), whose key is its path, and
// which may have 1 MiB as JSON. Edits from any number of threads and processes each
// land once. The backend works only with the context of a node or a tool.
func UserStore(labels ...string) Backend { return backend.UserStore(labels) }

// AgentStore is like [UserStore] for files that all runs share, whoever they are for.
// Its namespace is "agent" and then the labels.
func AgentStore(labels ...string) Backend { return backend.AgentStore(labels) }
