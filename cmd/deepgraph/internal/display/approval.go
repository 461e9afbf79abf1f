package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/deepgraph-go/deepgraph/agent"
)

// A Request is an approval as it is put to a person.
type Request struct {
	agent.Approval

	// Replaces is the text that a write_file would replace, if that is known.
	Replaces *string
}

const gutter = "  │ "

// Request prints all that an approval would run.
func (s *Screen) Request(r Request) { s.print(s.request(r)...) }

func (s *Screen) request(r Request) []row {
	var who string
	for _, d := range r.Chain {
		who += Line(d.Agent) + " › "
	}
	rows := s.hang(fmt.Sprintf("Approval %s: %s%s wants to call %s", Line(r.ID), who, Line(r.Agent), Line(r.Tool)), bold)
	if r.InDoubt {
		rows = append(rows, s.hang("IN DOUBT: this call may already have run. Check before you approve, which runs it again.", alarm)...)
	}
	if r.Description != "" {
		rows = append(rows, s.block("  ", r.Description)...)
	}
	fields, ok := fieldsOf(r.Args)
	switch {
	case !ok:
		return append(rows, s.exact("", Line(string(r.Args)), plain)...)
	case len(fields) == 0:
		return append(rows, row{gutter, dim, "no arguments", dim})
	}
	before, isOld := fields.text("old_string")
	after, isNew := fields.text("new_string")
	content, isContent := fields.text("content")
	edit := r.Tool == "edit_file" && isOld && isNew
	for _, f := range fields {
		switch {
		case edit && f.name == "new_string":
		case edit && f.name == "old_string":
			rows = append(rows, s.exact("", "old_string → new_string:", plain)...)
			rows = append(rows, s.diff(before, after)...)
		case r.Replaces != nil && isContent && f.name == "content":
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
	for _, part := range wrap(line, s.room(gutter+sign), false) {
		rows, margin = append(rows, row{margin, dim, sign + part, st}), "  ┆ "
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

func (s *Screen) field(f field) (rows []row) {
	name := literal(f.name) + ":"
	text, isText := f.text()
	if isText && !strings.Contains(text, "\n") {
		return s.exact("", name+" "+literal(text), plain)
	}
	if !isText {
		var b bytes.Buffer
		if _ = json.Compact(&b, f.value); b.Len() <= 60 { // it has been decoded
			return s.exact("", name+" "+Line(b.String()), plain)
		}
		b.Reset()
		_ = json.Indent(&b, f.value, "", "  ")
		text = b.String()
	}
	rows = s.exact("", name, plain)
	for line := range strings.Lines(text) {
		rows = append(rows, s.textLine("  ", line, plain)...)
	}
	return rows
}

// literal returns text bare, or in quotes if it could be taken for other text
// or for another type.
func literal(text string) string {
	if text == "" || Line(text) != text || strings.TrimSpace(text) != text || strings.Contains(text, `\`) || json.Valid([]byte(text)) {
		return Line(strconv.Quote(text))
	}
	return text
}

// around is how many unchanged lines are shown on each side of a change.
const around = 3

// diff shows every line that changes, so that nothing is approved unseen.
func (s *Screen) diff(before, after string) (rows []row) {
	lines := func(sign string, lines []string, st style) {
		for _, line := range lines {
			rows = append(rows, s.textLine(sign, line, st)...)
			if st != plain && !strings.HasSuffix(line, "\n") && strings.HasSuffix(before, "\n") != strings.HasSuffix(after, "\n") {
				rows = append(rows, s.exact(`\ `, "no line end", dim)...)
			}
		}
	}
	split := func(text string) []string { return slices.Collect(strings.Lines(text)) }
	unchanged := func(text string, head, tail int) {
		same := split(text)
		if hidden := len(same) - head - tail; hidden > around {
			lines("  ", same[:head], plain)
			rows = append(rows, s.exact("⋯ ", fmt.Sprintf("%d unchanged lines", hidden), dim)...)
			same = same[head+hidden:]
		}
		lines("  ", same, plain)
	}
	at, head := 0, 0
	for _, e := range udiff.Lines(before, after) {
		unchanged(before[at:e.Start], head, around)
		lines("- ", split(before[e.Start:e.End]), red)
		lines("+ ", split(e.New), green)
		at, head = e.End, around
	}
	unchanged(before[at:], head, 0)
	return rows
}

// A field is a member of a JSON object.
type field struct {
	name  string
	value json.RawMessage
}

func (f field) text() (text string, ok bool) {
	if f.value[0] != '"' {
		return "", false
	}
	err := json.Unmarshal(f.value, &text)
	return text, err == nil
}

type fields []field

// fieldsOf returns the members of an object in order. It keeps those of one
// name, since a tool might take either.
func fieldsOf(args []byte) (all fields, ok bool) {
	d := json.NewDecoder(bytes.NewReader(args))
	if open, _ := d.Token(); open != json.Delim('{') || !json.Valid(args) {
		return nil, false
	}
	for d.More() {
		var f field
		name, err := d.Token()
		if err != nil || d.Decode(&f.value) != nil {
			return nil, false
		}
		f.name, _ = name.(string)
		all = append(all, f)
	}
	return all, true
}

// text returns the text of the field called name, if there is just one.
func (all fields) text(name string) (text string, ok bool) {
	n := 0
	for _, f := range all {
		if f.name == name {
			n++
			text, ok = f.text()
		}
	}
	return text, ok && n == 1
}
