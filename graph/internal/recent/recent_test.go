package recent_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/graph/internal/recent"
)

func TestOldestAreDropped(t *testing.T) {
	var m recent.Map[int]
	put := func(key string, size int, want string) {
		t.Helper()
		m.Put(key, &size, size, 10)
		got := ""
		for _, key := range []string{"a", "b", "c"} {
			if m.Get(key) != nil {
				got += key
			}
		}
		if got != want {
			t.Fatalf("after putting %q it has %q, want %q", key, got, want)
		}
	}
	put("a", 4, "a")
	put("b", 4, "ab")
	put("a", 6, "ab")
	put("c", 4, "ac")
	put("b", 20, "b")
	m.Remove("b")
	put("a", 10, "a")
}
