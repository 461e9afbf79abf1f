package display

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Widths are counted rune by rune. A terminal that joins runes into one glyph
// needs less room, so a row that fits by this count fits on either kind.

// columns returns the width of an escaped line.
func columns(line string) int { return ansi.StringWidthWc(line) }

// Clip shortens an escaped line to n columns.
func Clip(line string, n int) string { return ansi.TruncateWc(line, n, "…") }

// wrapExactly cuts an escaped line into rows of n columns, and keeps every space.
func wrapExactly(line string, n int) []string {
	return strings.Split(ansi.HardwrapWc(escapeWider(line, n), n, true), "\n")
}

// wrapWords cuts an escaped line into rows of n columns, between words if it can.
func wrapWords(line string, n int) []string {
	// The emoji selector has no width, yet widens the rune before it.
	line = strings.ReplaceAll(line, "\ufe0f", "")
	var rows []string
	for row := range strings.SplitSeq(ansi.WrapWc(line, n, ""), "\n") {
		rows = append(rows, wrapExactly(row, n)...) // WrapWc can overrun at a hyphen.
	}
	return rows
}

// escapeWider escapes each grapheme that is wider than n columns. A grapheme can
// be made of any width and is never split, so it would run on to a new line.
func escapeWider(line string, n int) string {
	if columns(line) <= n {
		return line
	}
	var b strings.Builder
	for line != "" {
		grapheme, _ := ansi.FirstGraphemeCluster(line, ansi.WcWidth)
		line = line[len(grapheme):]
		if columns(grapheme) > n {
			grapheme = quoteASCII(grapheme)
		}
		b.WriteString(grapheme)
	}
	return b.String()
}
