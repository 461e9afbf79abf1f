// Package tag lets package deepagent see how a middleware was made. A tag is a
// channel that the middleware declares and nothing writes, so none is stored.
package tag

import "github.com/deepgraph-go/deepgraph/state"

// OwnBackend marks file middleware whose config names a backend.
var OwnBackend = state.Value[bool]("files_own_backend").Private()
