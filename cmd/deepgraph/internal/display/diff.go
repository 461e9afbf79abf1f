package display

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// contextLines is how many unchanged lines are shown on each side of a change.
const contextLines = 3

// diff shows every line that changes, so that nothing is approved unseen.
func (s *Screen) diff(before, after string) []row {
	d := diffWriter{screen: s, endDiffers: strings.HasSuffix(before, "\n") != strings.HasSuffix(after, "\n")}
	shown := 0 // how much of before has been dealt with
	head := 0  // there is no change above the first unchanged lines
	for _, e := range udiff.Lines(before, after) {
		d.unchanged(before[shown:e.Start], head, contextLines)
		d.changed("- ", before[e.Start:e.End], red)
		d.changed("+ ", e.New, green)
		shown = e.End
		head = contextLines
	}
	d.unchanged(before[shown:], head, 0)
	return d.rows
}

// A diffWriter collects the rows of a diff.
type diffWriter struct {
	screen     *Screen
	endDiffers bool // only one of the two texts ends in a newline
	rows       []row
}

func (d *diffWriter) changed(sign, text string, st style) {
	for line := range strings.Lines(text) {
		d.rows = append(d.rows, d.screen.textLine(sign, line, st)...)
		if d.endDiffers && !strings.HasSuffix(line, "\n") {
			d.rows = append(d.rows, d.screen.exact(`\ `, "no line end", dim)...)
		}
	}
}

// unchanged shows so many lines at the head and the tail of text, and counts the
// rest unless they are few.
func (d *diffWriter) unchanged(text string, head, tail int) {
	lines := slices.Collect(strings.Lines(text))
	hidden := len(lines) - head - tail
	if hidden <= contextLines {
		d.context(lines)
		return
	}
	d.context(lines[:head])
	d.rows = append(d.rows, d.screen.exact("⋯ ", fmt.Sprintf("%d unchanged lines", hidden), dim)...)
	d.context(lines[head+hidden:])
}

func (d *diffWriter) context(lines []string) {
	for _, line := range lines {
		d.rows = append(d.rows, d.screen.textLine("  ", line, plain)...)
	}
}
