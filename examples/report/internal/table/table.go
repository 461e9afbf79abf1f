// Package table reads a CSV file as people save it, into typed columns.
//
// What it cannot read with certainty it refuses, naming the line, the value
// and the fix. What it leaves out it lists in [Table.Notes].
package table

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The largest table that Parse takes.
const (
	MaxBytes   = 8 << 20
	MaxColumns = 200
)

// Options settle what a file leaves open. Errors name them as the flags of
// the report command.
type Options struct {
	Decimal string   // Decimal is "point" or "comma".
	Dates   string   // Dates is "dmy" or "mdy".
	Text    []string // Text names the columns to read as text, whatever they hold.
}

// A Table is a file's rows, by column.
type Table struct {
	Columns []*Column
	Lines   []int // Lines has each row's line number in the file.
	Notes   []string

	separator rune
}

// Of returns the columns of one kind.
func (t *Table) Of(kind Kind) []*Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c *Column) bool { return c.Kind != kind })
}

// Column returns the column with the given name, in any letter case, or nil.
func (t *Table) Column(name string) *Column {
	for _, c := range t.Columns {
		if strings.EqualFold(c.Name, name) {
			return c
		}
	}
	return nil
}

// Parse reads a table that has a header.
func Parse(data []byte, opts Options) (*Table, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	t := &Table{separator: separator(text)}
	rows, err := split(text, t.separator, -1)
	if err != nil {
		return nil, err
	}
	header, rows, err := t.findHeader(rows)
	if err != nil {
		return nil, err
	}
	var totals *row
	if last := len(rows) - 1; last > 0 && rows[last].totalLabel() != "" {
		totals = &rows[last]
		rows = rows[:last]
	}
	if err := t.fill(header, rows); err != nil {
		return nil, err
	}
	if err := t.classify(opts); err != nil {
		return nil, err
	}
	if err := t.checkHeader(header); err != nil {
		return nil, err
	}
	if err := t.checkTotals(rows, totals); err != nil {
		return nil, err
	}
	return t, nil
}

func decode(data []byte) (string, error) {
	if len(data) > MaxBytes {
		return "", fmt.Errorf("the file is over the limit of %d MiB; export fewer rows or columns", MaxBytes>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", err
	}
	if i := bytes.IndexByte(data, 0); i >= 0 {
		return "", fmt.Errorf("line %d has a NUL byte, so this is not a text file; save the table as CSV in UTF-8", 1+bytes.Count(data[:i], []byte("\n")))
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	n := 0
	for line := range strings.Lines(text) {
		n++
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("line %d is not UTF-8: %.40q; save the table as CSV in UTF-8", n, strings.TrimSpace(line))
		}
	}
	if strings.TrimSpace(text) == "" {
		return "", errors.New("the file is empty")
	}
	return text, nil
}

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// Clip shortens s to fit a heading or a cell of a report.
func Clip(s string) string {
	const limit = 60
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:limit-1]) + "…"
}
