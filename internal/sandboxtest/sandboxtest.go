// Package sandboxtest skips the tests that need a way of confining commands which this machine lacks.
package sandboxtest

import (
	"errors"
	"os"
	"testing"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
)

// requireVar turns a skip into a failure. CI sets it.
const requireVar = "DEEPGRAPH_TEST_REQUIRE_SANDBOX"

// Need skips the test unless a mechanism works here. The empty one stands for any.
func Need(t testing.TB, by shell.Mechanism) {
	t.Helper()
	_, err := shell.Confined{By: by}.Open(shell.Workspace{Backend: files.Disk(t.TempDir())})
	switch {
	case err == nil:
	case errors.Is(err, shell.ErrNoConfinement) && os.Getenv(requireVar) == "":
		t.Skipf("this test needs confinement: %v", err)
	default:
		t.Fatal(err)
	}
}
