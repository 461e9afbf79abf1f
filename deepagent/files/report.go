package files

import (
	"fmt"
	"io/fs"
	"strings"
)

const maxSkipsNamed = 3

// A report collects the result of a listing or a search.
type report struct {
	room    int // how many more bytes fit
	lines   []string
	stopped string // why it is incomplete
	skipped []error
}

func (w *workspace) newReport() *report { return &report{room: w.maxResult - footerRoom} }

// add returns [fs.SkipAll] once the report is full.
func (r *report) add(line string) error {
	r.room -= len(line) + 1
	if r.room < 0 {
		return r.stop("there is too much to show")
	}
	r.lines = append(r.lines, line)
	return nil
}

// stop marks the report as incomplete, and returns [fs.SkipAll].
func (r *report) stop(reason string) error {
	r.stopped = reason
	return fs.SkipAll
}

// text returns the lines, or ifEmpty, and then notes on what is missing.
func (r *report) text(ifEmpty string) string {
	lines := r.lines
	if len(lines) == 0 {
		lines = []string{ifEmpty}
	}
	if r.stopped != "" {
		lines = append(lines, fmt.Sprintf("[Stopped early: %s. Narrow the search to see the rest.]", r.stopped))
	}
	unnamed := len(r.skipped)
	for _, err := range r.skipped[:min(len(r.skipped), maxSkipsNamed)] {
		note := fmt.Sprintf("[Skipped: %v.]", err)
		if len(note) < r.room {
			lines = append(lines, note)
			r.room -= len(note) + 1
			unnamed--
		}
	}
	if unnamed > 0 {
		lines = append(lines, fmt.Sprintf("[Skipped %d more that are binary or unreadable.]", unnamed))
	}
	return strings.Join(lines, "\n")
}
