// Package text shortens strings without splitting a character, and lists for messages.
package text

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Mark ends a string that [Truncate] has shortened.
const Mark = "…"

// Truncate returns s if it has at most n bytes. Otherwise it returns the start
// of s and [Mark], in at most n bytes. If n leaves no room for the mark, it is
// left off.
func Truncate(s string, n int) string {
	if len(s) <= n || n < len(Mark) {
		return Head(s, n)
	}
	return Head(s, n-len(Mark)) + Mark
}

// Head returns as much of the start of s as fits in n bytes.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	// Invalid UTF-8 may have no boundary nearby, and is then cut at n.
	n = max(n, 0)
	for end := n; end >= 0 && end > n-utf8.UTFMax; end-- {
		if utf8.RuneStart(s[end]) {
			return s[:end]
		}
	}
	return s[:n]
}

// Tail returns as much of the end of s as fits in n bytes.
func Tail(s string, n int) string {
	if len(s) <= n {
		return s
	}
	cut := len(s) - max(n, 0)
	for start := cut; start < cut+utf8.UTFMax; start++ {
		if start == len(s) || utf8.RuneStart(s[start]) {
			return s[start:]
		}
	}
	return s[cut:]
}

// maxListed is how many items [Some] names.
const maxListed = 10

// Some joins the first few items with commas, and counts the rest.
func Some(items []string) string {
	if len(items) <= maxListed {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
}
