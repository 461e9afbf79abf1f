package queue

import (
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A notOwnerError refuses a request for another's thread. It reads as if there were none.
type notOwnerError struct{ thread string }

func (e notOwnerError) Error() string { return fmt.Sprintf("thread %q: %v", e.thread, e.Unwrap()) }
func (e notOwnerError) Unwrap() error { return checkpoint.ErrNotFound }

func isNotOwner(err error) bool {
	_, is := errors.AsType[notOwnerError](err)
	return is
}

// takenByAnother reports whether a thread exists, and has another owner than the
// metadata names. No owner counts as one.
func takenByAnother(head checkpoint.Thread, metadata map[string]string) bool {
	return head.Status != "" && head.Metadata[checkpoint.OwnerKey] != metadata[checkpoint.OwnerKey]
}

// checkOwner refuses metadata that would take a thread from its owner, or give one to
// a thread that has none.
func checkOwner(head checkpoint.Thread, metadata map[string]string) error {
	_, named := metadata[checkpoint.OwnerKey]
	if named && takenByAnother(head, metadata) {
		return notOwnerError{head.ID}
	}
	return nil
}
