package page

import (
	"encoding/json"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// A diffLine is a sign ("-", "+" or " ") and a line without its end.
type diffLine [2]string

// diffOf returns the change that a call with old_string and new_string makes, or
// nil for any other call.
func diffOf(args string) []diffLine {
	// A struct would also match names in another case, which the page shows as other arguments.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(args), &fields); err != nil {
		return nil
	}
	var before, after string
	badBefore := json.Unmarshal(fields["old_string"], &before)
	badAfter := json.Unmarshal(fields["new_string"], &after)
	if badBefore != nil || badAfter != nil {
		return nil
	}
	return diff(before, after)
}

// diff returns every line of both texts, in order. If only one of them ends with
// a line break, that shows as an empty last line.
func diff(before, after string) []diffLine {
	if !strings.HasSuffix(before, "\n") || !strings.HasSuffix(after, "\n") {
		before, after = endLine(before), endLine(after)
	}
	var lines []diffLine
	add := func(sign, text string) {
		for line := range strings.Lines(text) {
			lines = append(lines, diffLine{sign, strings.TrimSuffix(line, "\n")})
		}
	}
	at := 0
	for _, edit := range udiff.Lines(before, after) {
		add(" ", before[at:edit.Start])
		add("-", before[edit.Start:edit.End])
		add("+", edit.New)
		at = edit.End
	}
	add(" ", before[at:])
	return lines
}

func endLine(text string) string {
	if text == "" {
		return ""
	}
	return text + "\n"
}
