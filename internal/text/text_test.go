package text

import (
	"strings"
	"testing"
)

func TestCutsFallBetweenCharacters(t *testing.T) {
	for _, c := range []struct {
		s                     string
		n                     int
		head, tail, truncated string
	}{
		{"short", 5, "short", "short", "short"},
		{"longer", 5, "longe", "onger", "lo…"},
		{"日本語です", 8, "日本", "です", "日…"},
		{"😀😀", 3, "", "", "…"},
		{"abcd", 2, "ab", "cd", "ab"},
		{"abcd", -1, "", "", ""},
		{"\x80\x80\x80\x80\x80\x80\x80\x80", 4, "\x80\x80\x80\x80", "\x80\x80\x80\x80", "\x80…"},
	} {
		got := [3]string{Head(c.s, c.n), Tail(c.s, c.n), Truncate(c.s, c.n)}
		want := [3]string{c.head, c.tail, c.truncated}
		if got != want {
			t.Errorf("%q in %d bytes: got %q, want %q", c.s, c.n, got, want)
		}
	}
}

func TestSome(t *testing.T) {
	for items, want := range map[string]string{
		"":             "",
		"abcdefghij":   "a, b, c, d, e, f, g, h, i, j",
		"abcdefghijkl": "a, b, c, d, e, f, g, h, i, j and 2 more",
	} {
		if got := Some(strings.Split(items, "")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
