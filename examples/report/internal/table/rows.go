package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A row is a line of the file that is not blank, with its cells trimmed.
type row struct {
	line  int
	cells []string
}

// filled counts the cells that hold something.
func (r row) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// width counts the cells up to the last that holds something.
func (r row) width() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

// split returns up to limit rows that are not blank, or all if it is negative.
func split(text string, separator rune, limit int) (rows []row, _ error) {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t'
	for len(rows) != limit {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			line := strings.SplitN(text, "\n", bad.StartLine+1)[bad.StartLine-1]
			return rows, fmt.Errorf(`line %d has a stray or unclosed quote: %.60q; put the whole value in quotes, and write a quote inside it as ""`, bad.StartLine, line)
		} else if err != nil {
			return rows, err
		}
		for i, cell := range cells {
			cells[i] = norm.NFC.String(strings.Join(strings.Fields(cell), " "))
		}
		line, _ := r.FieldPos(0)
		if next := (row{line, cells}); next.filled() > 0 {
			rows = append(rows, next)
		}
	}
	return rows, nil
}

// separator returns the one that gives the most of the first rows the same
// number of cells. The comma is tried last, since it is also found in numbers.
func separator(text string) rune {
	best := ','
	most := 0
	for _, candidate := range "\t;|," {
		rows, _ := split(text, candidate, 50) // An error only ends the sample early.
		widths := map[int]int{}
		for _, r := range rows {
			n := len(r.cells)
			widths[n]++
			if n > 1 && widths[n] > most {
				best = candidate
				most = widths[n]
			}
		}
	}
	return best
}

// findHeader skips titles, which fill no more than half of the table's width.
func (t *Table) findHeader(rows []row) (header row, body []row, _ error) {
	if len(rows) == 0 {
		return header, nil, errors.New("the file has only empty cells")
	}
	counts := map[int]int{}
	usual := 0
	for _, r := range rows {
		n := r.filled()
		counts[n]++
		if counts[n] > counts[usual] {
			usual = n
		}
	}
	if counts[usual] == 1 {
		usual = rows[len(rows)-1].filled()
	}
	i := slices.IndexFunc(rows, func(r row) bool { return 2*r.filled() > usual })
	header = rows[i]
	body = rows[i+1:]
	switch {
	case header.width() > MaxColumns:
		return header, nil, fmt.Errorf("line %d has %d columns, over the limit of %d; export fewer", header.line, header.width(), MaxColumns)
	case len(body) == 0:
		return header, nil, fmt.Errorf("there are no rows below the header on line %d", header.line)
	case i > 0:
		t.note("The header is on line %d. What is above it was left out.", header.line)
	}
	return header, body, nil
}

// fill makes the columns, as text.
func (t *Table) fill(header row, rows []row) error {
	// Some programs end every row with a separator, and not the header.
	width := header.width()
	want := len(header.cells)
	if n := len(rows[0].cells); n >= width && !slices.ContainsFunc(rows, func(r row) bool { return len(r.cells) != n }) {
		want = n
	}
	for _, r := range rows {
		if len(r.cells) != want || r.width() > width {
			return fmt.Errorf("line %d (%.60q) does not fit the %d columns of the header on line %d; "+
				"give each row one cell for each name, quote values that hold the separator, and delete lines that are not part of the table",
				r.line, strings.Join(r.cells, string(t.separator)), width, header.line)
		}
		t.Lines = append(t.Lines, r.line)
	}
	for i, name := range header.cells[:width] {
		c := &Column{Name: Clip(name), Kind: Text, Cells: make([]string, len(rows))}
		if name == "" {
			c.Name = fmt.Sprint("column ", i+1)
			c.Kind = Identifier // A data frame's index has no name.
		}
		base := c.Name
		for n := 2; t.Column(c.Name) != nil; n++ {
			c.Name = fmt.Sprintf("%s (%d)", base, n)
		}
		for j, r := range rows {
			c.Cells[j] = r.cells[i]
		}
		t.Columns = append(t.Columns, c)
	}
	return nil
}

// checkHeader refuses a header that reads like the rows below it. Years may
// name columns of numbers.
func (t *Table) checkHeader(header row) error {
	for i, c := range t.Columns {
		name := header.cells[i]
		if c.Kind == Date && readDate(name).fits() || c.Kind == Number && readNumber(name).fits() && !year.MatchString(name) {
			return fmt.Errorf("line %d has the value %.40q where a column's name should be; add a header line above it", header.line, name)
		}
	}
	return nil
}

var (
	total     = regexp.MustCompile(`(?i)^((grand |sub[- ]?)?totals?|sum):?$`)
	partTotal = regexp.MustCompile(`(?i)^(sub[- ]?)?total | (sub[- ]?)?total:?$`)
)

// totalLabel returns the cell that marks r as a row of totals, if one does.
// "North total" counts only beside an empty cell, since "Total Recall" is data.
func (r row) totalLabel() string {
	i := slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" })
	for _, cell := range r.cells {
		if len(cell) <= len("grand totals:") && total.MatchString(cell) {
			return cell
		}
	}
	if r.filled() < r.width() && partTotal.MatchString(r.cells[i]) {
		return r.cells[i]
	}
	return ""
}

// checkTotals keeps rows of totals from being counted twice. Last is the one
// that was taken off the end of the file, if any.
func (t *Table) checkTotals(rows []row, last *row) error {
	const fix = "delete the line if it holds totals, which would be counted twice, or else"
	numbers := t.Of(Number)
	for _, r := range rows {
		if label := r.totalLabel(); label != "" && len(numbers) > 0 {
			return fmt.Errorf("line %d is labelled %.40q; %s change the label", r.line, label, fix)
		}
	}
	if last != nil {
		for i, c := range t.Columns {
			if c.Kind != Number || i >= len(last.cells) {
				continue
			}
			sum := Sum(c.Values)
			r := readNumber(last.cells[i])
			if c.same(sum, r.as[0]) || c.same(sum, r.as[1]) {
				t.note("Line %d holds totals, and was left out.", last.line)
				return nil
			}
		}
		return fmt.Errorf("line %d is labelled %.40q, but is not the sum of the rows above; %s change the label", last.line, last.totalLabel(), fix)
	}

	// Totals under another label, or none, are recognised by being the sum of the rest.
	n := len(rows) - 1
	matches := 0
	for _, c := range numbers {
		if v := c.Values[n]; v != 0 && c.same(v, Sum(c.Values[:n])) {
			matches++
		}
	}
	if n > 1 && matches > 1 || n > 2 && matches == 1 && (len(numbers) == 1 || rows[n].filled() < rows[0].filled()) {
		return fmt.Errorf("line %d (%.60q) is the sum of the rows above; %s move it up", rows[n].line, strings.Join(rows[n].cells, string(t.separator)), fix)
	}
	return nil
}

// same reports whether a and b are equal to the column's last decimal place.
func (c *Column) same(a, b float64) bool { return math.Abs(a-b) < math.Pow10(-c.places)/2 }
