package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
)

// A Request is an approval as it is put to a person.
type Request struct {
	agent.Approval

	// Replaces is the text that a write_file would replace, if that is known.
	Replaces *string
}

// gutter is the margin of a call's arguments.
const gutter = "  │ "

// Request prints all that an approval would run.
func (s *Screen) Request(r Request) { s.print(s.request(r)...) }

// asker names an agent, after those that led to it.
func asker(chain []agent.Delegation, name string) string {
	var who string
	for _, d := range chain {
		who += Line(d.Agent) + " › "
	}
	return who + Line(name)
}

func (s *Screen) request(r Request) []row {
	rows := s.hang(fmt.Sprintf("Approval %s: %s wants to call %s", Line(r.ID), asker(r.Chain, r.Agent), Line(r.Tool)), bold)
	if r.InDoubt {
		rows = append(rows, s.hang("IN DOUBT: this call may already have run. Check before you approve, which runs it again.", alarm)...)
	}
	if r.Role != "" {
		rows = append(rows, s.hang("It needs the role "+Line(string(r.Role))+".", yellow)...)
	}
	if !r.Deadline.IsZero() {
		rows = append(rows, s.hang("It expires at "+r.Deadline.Local().Format(time.DateTime)+", and the call is then not run.", yellow)...)
	}
	if r.Description != "" {
		rows = append(rows, s.block("  ", r.Description)...)
	}
	return append(rows, s.arguments(r)...)
}

// arguments shows each argument of a call, and a change to a file as a diff.
func (s *Screen) arguments(r Request) []row {
	fields, ok := fieldsOf(r.Args)
	switch {
	case !ok:
		return s.exact("", Line(string(r.Args)), plain)
	case len(fields) == 0:
		return []row{{gutter, dim, "no arguments", dim}}
	}
	var rows []row
	before, hasOld := fields.text("old_string")
	after, hasNew := fields.text("new_string")
	content, hasContent := fields.text("content")
	isEdit := r.Tool == "edit_file" && hasOld && hasNew
	for _, f := range fields {
		switch {
		case isEdit && f.name == "new_string":
		case isEdit && f.name == "old_string":
			rows = append(rows, s.exact("", "old_string → new_string:", plain)...)
			rows = append(rows, s.diff(before, after)...)
		case r.Replaces != nil && hasContent && f.name == "content":
			rows = append(rows, s.exact("", "content, against the file that it replaces:", plain)...)
			rows = append(rows, s.diff(*r.Replaces, content)...)
		default:
			rows = append(rows, s.field(f)...)
		}
	}
	return rows
}

// exact wraps an escaped line of arguments, and marks the rows that go on.
func (s *Screen) exact(sign, line string, st style) (rows []row) {
	margin := gutter
	for _, part := range wrapExactly(line, s.room(gutter+sign)) {
		rows = append(rows, row{margin, dim, sign + part, st})
		margin = "  ┆ "
	}
	return rows
}

// textLine shows a line of a longer text, with its tabs told from spaces.
func (s *Screen) textLine(sign, line string, st style) []row {
	parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
	for i := range parts {
		parts[i] = Line(parts[i])
	}
	return s.exact(sign, strings.Join(parts, "⇥   "), st)
}

// maxInline is the longest JSON value that is shown beside its name.
const maxInline = 60

// field shows one argument, on one line if it is short and otherwise below its name.
func (s *Screen) field(f field) []row {
	name := literal(f.name) + ":"
	text, isText := f.text()
	if isText && !strings.Contains(text, "\n") {
		return s.exact("", name+" "+literal(text), plain)
	}
	if !isText {
		// The value has been decoded, so neither Compact nor Indent can fail.
		var b bytes.Buffer
		_ = json.Compact(&b, f.value)
		if b.Len() <= maxInline {
			return s.exact("", name+" "+Line(b.String()), plain)
		}
		b.Reset()
		_ = json.Indent(&b, f.value, "", "  ")
		text = b.String()
	}
	rows := s.exact("", name, plain)
	for line := range strings.Lines(text) {
		rows = append(rows, s.textLine("  ", line, plain)...)
	}
	return rows
}

// literal returns text bare, or in quotes if it could be taken for other text
// or for another type.
func literal(text string) string {
	hardToSee := text == "" || Line(text) != text || strings.TrimSpace(text) != text
	ambiguous := strings.Contains(text, `\`) || json.Valid([]byte(text))
	if hardToSee || ambiguous {
		return Line(strconv.Quote(text))
	}
	return text
}
