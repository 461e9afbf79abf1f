package main

import (
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
)

func TestTheLeadFixesTheTestAndTheReviewerChangesNothing(t *testing.T) {
	sandboxtest.Need(t, "")
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	const want = `lead$ sh test.sh
  FAIL: add 2 3 gave -1
lead$ sh test.sh
  PASS
reviewer$ sh test.sh
  PASS
reviewer$ rm -f test.sh 2>/dev/null || echo refused
  refused
lead$ echo *
  add.sh test.sh
add subtracted. It now adds, and the reviewer agrees.
`
	if out.String() != want {
		t.Errorf("it printed:\n%s", out.String())
	}
}
